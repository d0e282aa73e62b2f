/* A def compiled alone, as a function that C or CUDA C calls. Its body is ordinary code for one thread, so the CPU
 * generator serves for a GPU too. */
#include "compiler/cpu/cpu.h"
#include "compiler/cpu/generator.h"
#include "compiler/llvm/host.h"
#include "compiler/spec/signature.h"

#include <string.h>

enum { MAX_STACK_BYTES = 65536, WORD = 8, INTEGER_REGISTERS = 6, FLOAT_REGISTERS = 8 };

/* How one C value crosses the call. */
struct passing {
    const struct element_type *type;
    int scalar_count;
    struct scalar {
        enum dtype dtype;
        int64_t offset;
    } * scalars;
    int64_t alignment;
    int piece_count;       /* 0 if it goes through memory */
    LLVMTypeRef pieces[2]; /* each holds the next eight bytes, but on a GPU the first holds all */
};

static void list_scalars(struct unit *unit, struct passing *p, const struct element_type *type, int64_t offset)
{
    int parts = type->kind == ELEMENT_COMPLEX ? 2 : type->kind == ELEMENT_SCALAR;
    for (int i = 0; i < parts; i++) {
        struct scalar scalar = { type->dtype, offset + (int64_t)i * dtype_size(type->dtype) };
        ARENA_PUSH(unit->arena, p->scalars, p->scalar_count, scalar);
    }
    /* CUDA aligns a complex number to its whole size. */
    int64_t alignment = parts ? dtype_size(type->dtype) * (unit->job->target.kind == TARGET_PTX ? parts : 1) : 1;
    if (parts == 2 && (offset | p->type->size) % alignment != 0)
        alignment = dtype_size(type->dtype); /* laid out as a pair of its parts */
    if (alignment > p->alignment && offset % alignment == 0 && p->type->size % alignment == 0)
        p->alignment = alignment;
    for (int i = 0; i < type->field_count; i++)
        list_scalars(unit, p, type->fields[i].type, offset + type->fields[i].offset);
}

static bool in_float_register(enum dtype dtype)
{
    return dtype_is_float(dtype) && dtype_size(dtype) >= 4;
}

/* The System V rules for x86-64. */
static void classify_struct(struct unit *unit, struct passing *p)
{
    if (strncmp(unit->host->triple, "x86_64", strlen("x86_64")) != 0)
        job_fail(unit->job, NULL, "on this processor, a function compiled alone takes and returns only numbers");
    if (p->type->size > (int64_t)WORD * 2)
        return;
    p->pieces[0] = p->pieces[1] = unit->f64;
    int64_t covered[2] = { 0 };
    for (int i = 0; i < p->scalar_count; i++) {
        const struct scalar *scalar = &p->scalars[i];
        if (scalar->offset % dtype_size(scalar->dtype))
            return;
        covered[scalar->offset / WORD]++;
        if (!in_float_register(scalar->dtype))
            p->pieces[scalar->offset / WORD] = unit->i64;
    }
    p->piece_count = (int)((p->type->size + WORD - 1) / WORD);
    for (int i = 0; i < p->piece_count; i++)
        p->pieces[i] = covered[i] ? p->pieces[i] : unit->i64;
}

static struct passing classify(struct unit *unit, const struct element_type *type)
{
    struct passing p = { .type = type, .alignment = 1 };
    list_scalars(unit, &p, type, 0);
    bool gpu = unit->job->target.kind == TARGET_PTX;
    /* To CUDA C, a narrow float is a struct. */
    if (type->kind == ELEMENT_SCALAR && (!gpu || !dtype_is_float(type->dtype) || in_float_register(type->dtype))) {
        p.piece_count = 1;
        p.pieces[0] = lower_carrier(unit, type->dtype == DT_BOOL ? DT_U8 : type->dtype);
    } else if (gpu) {
        p.piece_count = 1;
        p.pieces[0] = LLVMArrayType2(LLVMIntTypeInContext(unit->context, 8 * (unsigned)p.alignment),
                                     (uint64_t)(type->size / p.alignment));
    } else {
        classify_struct(unit, &p);
    }
    return p;
}

/* A struct goes wholly in registers or wholly in memory. */
static void claim_registers(struct unit *unit, struct passing *p, int *integers, int *floats)
{
    int in_floats = 0;
    for (int i = 0; i < p->piece_count; i++)
        in_floats += p->pieces[i] == unit->f32 || p->pieces[i] == unit->f64;
    if (in_floats <= *floats && p->piece_count - in_floats <= *integers) {
        *floats -= in_floats;
        *integers -= p->piece_count - in_floats;
    } else if (p->type->kind != ELEMENT_SCALAR && unit->job->target.kind != TARGET_PTX) {
        p->piece_count = 0;
    }
}

static const char *symbol_of(struct unit *unit)
{
    const char *name = unit->job->kernel->name;
    if (unit->job->target.kind != TARGET_PTX)
        return unit_safe_name(unit, name, "_function");
    if (strcmp(unit_safe_name(unit, name, ""), name) != 0 || strcmp(name, "_") == 0 || strcmp(name, "WARP_SZ") == 0 ||
        strncmp(name, "__", 2) == 0)
        job_fail(unit->job, NULL, "'%s' cannot be the name of a function in PTX", name);
    return name;
}

static void pass_in_memory(struct unit *unit, unsigned parameter, const char *how, const struct passing *p)
{
    LLVMTypeRef bytes = LLVMArrayType2(unit->i8, (uint64_t)p->type->size);
    unsigned kind = LLVMGetEnumAttributeKindForName(how, strlen(how));
    LLVMAddAttributeAtIndex(unit->function, 1 + parameter, LLVMCreateTypeAttribute(unit->context, kind, bytes));
    unit_attribute(unit, unit->function, 1 + parameter, "align", (uint64_t)p->alignment);
}

static LLVMTypeRef returned_type(struct unit *unit, struct passing *result)
{
    if (result->piece_count == 2)
        return LLVMStructTypeInContext(unit->context, result->pieces, 2, false);
    return result->piece_count ? result->pieces[0] : unit->void_type;
}

static void declare(struct unit *unit, struct passing *parameters, int count, struct passing *result)
{
    LLVMTypeRef *types = ARENA_ARRAY(unit->arena, LLVMTypeRef, 2 * (size_t)count + 1);
    bool hidden_result = result->type && !result->piece_count;
    int integers = INTEGER_REGISTERS - hidden_result, floats = FLOAT_REGISTERS;
    unsigned used = 0;
    if (hidden_result)
        types[used++] = unit->ptr;
    for (struct passing *p = parameters; p < parameters + count; p++) {
        claim_registers(unit, p, &integers, &floats);
        for (int i = 0; i < p->piece_count; i++)
            types[used++] = p->pieces[i];
        if (!p->piece_count)
            types[used++] = unit->ptr;
    }
    unit_begin_function(unit, symbol_of(unit), LLVMFunctionType(returned_type(unit, result), types, used, false));
    if (hidden_result)
        pass_in_memory(unit, 0, "sret", result);
    else if (result->type && (result->pieces[0] == unit->i8 || result->pieces[0] == unit->i16))
        unit_attribute(unit, unit->function, LLVMAttributeReturnIndex, extension_of(result->type->dtype), 0);
}

static LLVMValueRef new_storage(struct generator *g, int64_t bytes)
{
    return unit_alloca(g->unit, LLVMArrayType2(g->unit->i64, (uint64_t)(bytes + WORD - 1) / WORD));
}

static LLVMValueRef at_offset(struct generator *g, LLVMValueRef storage, int64_t offset)
{
    return offset_pointer(g, storage, word(g, offset));
}

/* Lays the parameters out as a launch would, for the body to read. */
static void fill_slots(struct generator *g, const struct passing *parameters, int count, unsigned next)
{
    int64_t offset = sizeof(struct launch_header);
    for (const struct passing *p = parameters; p < parameters + count; p++) {
        LLVMValueRef storage = p->piece_count ? new_storage(g, p->type->size) : LLVMGetParam(g->unit->function, next);
        if (!p->piece_count)
            pass_in_memory(g->unit, next++, "byval", p);
        for (int i = 0; i < p->piece_count; i++)
            store_elements(g, at_offset(g, storage, (int64_t)i * WORD), DT_U8, LLVMGetParam(g->unit->function, next++));
        for (int i = 0; i < p->scalar_count; i++, offset += WORD) {
            enum dtype dtype = p->scalars[i].dtype;
            LLVMValueRef value = load_elements(g, at_offset(g, storage, p->scalars[i].offset), dtype, 1);
            LLVMSetAlignment(value, 1);
            store_elements(g, at_offset(g, g->header, offset), dtype, value);
        }
    }
}

static void return_result(struct generator *g, struct passing *result, const struct ir_op *yield)
{
    struct unit *unit = g->unit;
    LLVMValueRef storage = NULL;
    if (result->type)
        storage = result->piece_count ? new_storage(g, result->type->size) : LLVMGetParam(unit->function, 0);
    for (int i = 0; i < result->scalar_count; i++) {
        LLVMValueRef value = to_memory(g, tile_of(g, yield->operands[i])->scalar, result->scalars[i].dtype);
        store_elements(g, at_offset(g, storage, result->scalars[i].offset), DT_U8, value);
    }
    if (!result->piece_count) {
        LLVMBuildRetVoid(unit->builder);
        return;
    }
    LLVMValueRef value = LLVMBuildLoad2(unit->builder, returned_type(unit, result), storage, "");
    LLVMSetAlignment(value, 1);
    LLVMBuildRet(unit->builder, value);
}

static void check_self_contained(struct job *job)
{
    IR_WALK(op, job->kernel->body)
        if (op->code == IR_BID || op->code == IR_NUM_BLOCKS || op->code == IR_REPORTS || op->code == IR_WORKSPACE ||
            op->code == IR_CALL || ir_op_class(op) == IR_ACCESS)
            job_fail(job, op,
                     "a function compiled alone has no grid or arrays, and cannot print, assert or call the host");
}

void cpu_generate_function(struct unit *unit)
{
    struct job *job = unit->job;
    const struct job_function *function = job->function;
    check_self_contained(job);
    struct passing *parameters = ARENA_ARRAY(unit->arena, struct passing, (size_t)function->parameter_count);
    int64_t slots = 0;
    for (int i = 0; i < function->parameter_count; i++) {
        parameters[i] = classify(unit, function->parameters[i]);
        slots += parameters[i].scalar_count;
    }
    struct passing result = function->result ? classify(unit, function->result) : (struct passing){ 0 };
    declare(unit, parameters, function->parameter_count, &result);

    struct generator g = generator_new(unit);
    g.header = new_storage(&g, (int64_t)sizeof(struct launch_header) + slots * WORD);
    g.scratch = new_storage(&g, WORD); /* a stand-in, until its size is known */
    fill_slots(&g, parameters, function->parameter_count, result.type && !result.piece_count);
    emit_cpu_block(&g, job->kernel->body);
    return_result(&g, &result, job->kernel->body->last);
    if (g.scratch_bytes > MAX_STACK_BYTES)
        job_fail(job, NULL, "a function compiled alone has %d bytes for tiles, but '%s' needs %lld", MAX_STACK_BYTES,
                 job->kernel->name, (long long)g.scratch_bytes);
    LLVMReplaceAllUsesWith(g.scratch, new_storage(&g, g.scratch_bytes));
    unit_finish(unit, "default<O2>");
}

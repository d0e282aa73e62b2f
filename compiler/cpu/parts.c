/* LLVM's time grows faster than a function does, so a long kernel is cut into parts: functions with the kernel's own
 * parameters, each of which runs some consecutive ops of one block. They are built as if they shared their values.
 * Those that they do share are afterwards sent through scratch memory. */
#include "compiler/cpu/generator.h"

/* In the units of weight_of. A part is so long that calling it costs next to nothing. */
enum { PART_WEIGHT = 2500, MAX_PARAMETERS = 8 };

struct part {
    struct unit_place call; /* where the caller goes on */
    struct part *caller;
    LLVMValueRef function;
    int64_t callers_weight;
};

/* Roughly how many instructions the op becomes, without its regions but with fetching its operands. */
static int weight_of(const struct ir_op *op)
{
    switch (op->code) {
    case IR_MMA:
        return 500;
    case IR_MATH:
    case IR_FLOOR_DIV:
    case IR_MOD:
        return 16;
    default:
        if (ir_op_class(op) == IR_ACCESS)
            return ir_shape_size(&op->as.access.shape) > 1 ? 50 : 10;
        return op->nregions || op->code == IR_TAKE ? 30 : op->noperands > 0 ? 4 : 0;
    }
}

static void open_part(struct generator *g, const struct ir_op *op)
{
    struct unit *unit = g->unit;
    struct part *part = ARENA_NEW(unit->arena, struct part);
    LLVMValueRef arguments[MAX_PARAMETERS];
    LLVMGetParams(unit->function, arguments);
    unit_locate(unit, op->location);
    *part = (struct part){ .call = unit_call_new_function(unit, arguments), .caller = g->part };
    part->function = unit->function;
    part->callers_weight = g->weight;
    unit_locate(unit, op->location);
    g->weight = 0;
    g->part = part;
    ARENA_PUSH(unit->arena, g->parts, g->part_count, part);
}

struct stretch stretch_begin(const struct generator *g)
{
    return (struct stretch){ .first_weight = g->weight };
}

void stretch_end(struct generator *g, const struct stretch *stretch)
{
    fusion_flush(g);
    if (!stretch->has_part)
        return;
    unit_return_to(g->unit, g->part->call);
    g->weight = g->part->callers_weight;
    g->part = g->part->caller;
}

void stretch_extend(struct generator *g, struct stretch *stretch, const struct ir_op *op, int weight)
{
    /* The body of a short loop stays whole, unless its function is far too long already. */
    bool is_full = g->weight - stretch->first_weight > PART_WEIGHT || g->weight > 2 * (int64_t)PART_WEIGHT;
    if (is_full && !g->unit->job->function) {
        stretch_end(g, stretch);
        open_part(g, op);
        *stretch = (struct stretch){ .has_part = true };
    }
    g->weight += weight;
}

void stretch_add_op(struct generator *g, struct stretch *stretch, const struct ir_op *op)
{
    if (op->code != IR_YIELD)
        stretch_extend(g, stretch, op, weight_of(op));
}

static LLVMValueRef function_of(LLVMValueRef instruction)
{
    return LLVMGetBasicBlockParent(LLVMGetInstructionParent(instruction));
}

static bool is_within(const struct part *part, LLVMValueRef function)
{
    for (; part; part = part->caller)
        if (LLVMGetBasicBlockParent(part->call.block) == function)
            return true;
    return false;
}

/* Builds before `instruction`, and gives that place in the scratch memory. */
static LLVMValueRef scratch_before(struct generator *g, LLVMValueRef instruction, LLVMValueRef offset)
{
    while (LLVMIsAPHINode(instruction))
        instruction = LLVMGetNextInstruction(instruction);
    LLVMPositionBuilderBefore(g->unit->builder, instruction);
    LLVMSetCurrentDebugLocation2(g->unit->builder, NULL);
    return offset_pointer(g, LLVMGetParam(function_of(instruction), SCRATCH_PARAMETER), offset);
}

/* NULL unless `value` is the address of a buffer, which any function can work out for itself. */
static LLVMValueRef buffer_offset(LLVMValueRef value)
{
    bool in_scratch = LLVMIsAGetElementPtrInst(value) &&
                      LLVMGetOperand(value, 0) == LLVMGetParam(function_of(value), SCRATCH_PARAMETER);
    return in_scratch ? LLVMIsAConstantInt(LLVMGetOperand(value, 1)) : NULL;
}

static LLVMValueRef save(struct generator *g, LLVMValueRef value)
{
    LLVMValueRef offset = word(g, g->scratch_bytes);
    g->scratch_bytes += (int64_t)sizeof(int64_t); /* only scalars and pointers outlive an op */
    LLVMBuildStore(g->unit->builder, value, scratch_before(g, LLVMGetNextInstruction(value), offset));
    return offset;
}

/* Ahead of any loop, since a value cannot change while a function runs, unless one that it calls makes the value. */
static LLVMValueRef place_to_fetch(const struct part *maker, LLVMValueRef user, unsigned operand)
{
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(function_of(user));
    if (!is_within(maker, function_of(user)) && LLVMGetInstructionParent(user) != entry)
        return LLVMGetBasicBlockTerminator(entry);
    return LLVMIsAPHINode(user) ? LLVMGetBasicBlockTerminator(LLVMGetIncomingBlock(user, operand)) : user;
}

static void share(struct generator *g, const struct part *maker, LLVMValueRef value)
{
    LLVMValueRef *users = NULL;
    int count = 0;
    for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use))
        if (function_of(LLVMGetUser(use)) != function_of(value))
            ARENA_PUSH(g->unit->arena, users, count, LLVMGetUser(use));
    if (!count)
        return;
    LLVMValueRef buffer = buffer_offset(value), offset = buffer ? buffer : save(g, value);
    for (int i = 0; i < count; i++) {
        for (unsigned operand = 0; operand < (unsigned)LLVMGetNumOperands(users[i]); operand++) {
            if (LLVMGetOperand(users[i], operand) != value)
                continue;
            LLVMValueRef place = scratch_before(g, place_to_fetch(maker, users[i], operand), offset);
            LLVMSetOperand(users[i], operand,
                           buffer ? place : LLVMBuildLoad2(g->unit->builder, LLVMTypeOf(value), place, ""));
        }
    }
}

static void use_own_parameters(LLVMValueRef instruction)
{
    for (unsigned operand = 0; operand < (unsigned)LLVMGetNumOperands(instruction); operand++) {
        LLVMValueRef parameter = LLVMIsAArgument(LLVMGetOperand(instruction, operand));
        for (unsigned i = 0; parameter && i < LLVMCountParams(function_of(instruction)); i++)
            if (LLVMGetParam(LLVMGetParamParent(parameter), i) == parameter)
                LLVMSetOperand(instruction, operand, LLVMGetParam(function_of(instruction), i));
    }
}

static void connect(struct generator *g, const struct part *part, LLVMValueRef function)
{
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block)) {
        for (LLVMValueRef value = LLVMGetFirstInstruction(block); value; value = LLVMGetNextInstruction(value)) {
            use_own_parameters(value);
            share(g, part, value);
        }
    }
}

void parts_connect(struct generator *g)
{
    if (g->part_count)
        connect(g, NULL, g->unit->function);
    for (int i = 0; i < g->part_count; i++)
        connect(g, g->parts[i], g->parts[i]->function);
}

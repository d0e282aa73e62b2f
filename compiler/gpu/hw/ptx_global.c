#include "compiler/gpu/hw/ptx_global.h"

#include "compiler/gpu/hw/assembly.h"

#include <string.h>

const char *ptx_access_type(int bytes)
{
    static const char *const types[] = { [1] = ".u8", [2] = ".u16", [4] = ".b32", [8] = ".v2.b32", [16] = ".v4.b32" };
    return types[bytes];
}

/* ".acquire.gpu" */
static const char *ordering(struct hw *hw, bool acquire, bool release, enum ir_scope scope)
{
    static const char *const orders[2][2] = { { "relaxed", "release" }, { "acquire", "acq_rel" } };
    static const char *const scopes[] = {
        [SCOPE_NONE] = "gpu", [SCOPE_BLOCK] = "cta", [SCOPE_DEVICE] = "gpu", [SCOPE_SYSTEM] = "sys"
    };
    return arena_printf(hw->unit->arena, ".%s.%s", orders[acquire][release], scopes[scope]);
}

void ptx_fence(struct hw *hw, enum ir_scope scope)
{
    assembly_emit(&(struct assembly){ .hw = hw }, "fence%s;", ordering(hw, true, true, scope));
}

static LLVMValueRef global_pointer(struct unit *unit, LLVMValueRef address)
{
    return LLVMBuildIntToPtr(unit->builder, address, LLVMPointerTypeInContext(unit->context, PTX_GLOBAL_SPACE), "");
}

static void load_plainly(struct hw *hw, const struct hw_access *access, LLVMValueRef *words)
{
    static const char invariant[] = "invariant.load";
    LLVMContextRef context = hw->unit->context;
    LLVMValueRef load = hw_load_words(hw, global_pointer(hw->unit, access->address), access->bytes, words);
    if (access->read_only)
        LLVMSetMetadata(load, LLVMGetMDKindIDInContext(context, invariant, strlen(invariant)),
                        LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, NULL, 0)));
}

/* A vector access is not atomic as a whole, so an ordered one of eight bytes goes through one register. */
static bool needs_wide_register(const struct hw_access *access)
{
    return access->order != ORDER_WEAK && access->bytes == 8;
}

static const char *space_of(const struct hw_access *access)
{
    return access->is_shared ? ".shared" : ".global";
}

static const char *place_of(struct assembly *assembly, const struct hw_access *access)
{
    return (access->is_shared ? assembly_shared : assembly_global)(assembly, access->address);
}

void ptx_global_load(struct hw *hw, const struct hw_access *access, LLVMValueRef *words)
{
    bool weak = access->order == ORDER_WEAK;
    if (weak && !access->predicate && !access->is_shared) {
        load_plainly(hw, access, words);
        return;
    }
    /* Never marked pure, or LLVM would sink it to its first use. */
    struct assembly load = { .hw = hw,
                             .results = words,
                             .result_count = hw_word_count(access->bytes),
                             .result_type = access->predicate ? NULL : hw->unit->i32 };
    const char *guard = assembly_guard(&load, access->predicate), *source = place_of(&load, access);
    const char *order = weak ? "" : ordering(hw, ir_order_acquires(access->order), false, access->scope);
    if (needs_wide_register(access))
        assembly_emit(&load, "{ .reg .b64 wide; %sld%s%s.b64 wide, %s; %smov.b64 {$0, $1}, wide; }", guard, order,
                      space_of(access), source, guard);
    else
        assembly_emit(&load, "%sld%s%s%s%s %s, %s;", guard, order, space_of(access),
                      weak && access->read_only ? ".nc" : "", ptx_access_type(access->bytes), assembly_results(&load),
                      source);
}

void ptx_global_store(struct hw *hw, const struct hw_access *access, const LLVMValueRef *words)
{
    bool weak = access->order == ORDER_WEAK;
    if (weak && !access->predicate && !access->is_shared) {
        hw_store_words(hw, global_pointer(hw->unit, access->address), access->bytes, words);
        return;
    }
    struct assembly store = { .hw = hw };
    const char *guard = assembly_guard(&store, access->predicate), *target = place_of(&store, access);
    const char *values = assembly_inputs(&store, words, hw_word_count(access->bytes));
    const char *order = weak ? "" : ordering(hw, false, ir_order_releases(access->order), access->scope);
    if (needs_wide_register(access))
        assembly_emit(&store, "{ .reg .b64 wide; mov.b64 wide, %s; %sst%s%s.b64 %s, wide; }", values, guard, order,
                      space_of(access), target);
    else
        assembly_emit(&store, "%sst%s%s%s %s, %s;", guard, order, space_of(access), ptx_access_type(access->bytes),
                      target, values);
}

/* "add.f32" */
static const char *operation_name(struct hw *hw, enum ir_atomic atomic, enum dtype dtype)
{
    static const char *const names[] = {
        [ATOMIC_ADD] = "add", [ATOMIC_MIN] = "min", [ATOMIC_MAX] = "max",   [ATOMIC_AND] = "and",
        [ATOMIC_OR] = "or",   [ATOMIC_XOR] = "xor", [ATOMIC_XCHG] = "exch", [ATOMIC_CAS] = "cas",
    };
    const char *kind = "b";
    if (atomic == ATOMIC_ADD)
        kind = dtype_is_float(dtype) ? "f" : "u";
    else if (atomic == ATOMIC_MIN || atomic == ATOMIC_MAX)
        kind = dtype_is_signed(dtype) ? "s" : "u";
    return arena_printf(hw->unit->arena, "%s.%s%d", names[atomic], kind, 8 * dtype_size(dtype));
}

LLVMValueRef ptx_global_atomic(struct hw *hw, const struct hw_access *access, enum ir_atomic atomic, enum dtype dtype,
                               LLVMValueRef value, LLVMValueRef expected, bool want_old)
{
    hw_check_atomic(hw, atomic, dtype);
    const char *operation = operation_name(hw, atomic, dtype);
    bool reduces = !want_old && !ir_order_acquires(access->order) && atomic != ATOMIC_XCHG && atomic != ATOMIC_CAS;
    LLVMValueRef old = expected;
    struct assembly update = { .hw = hw,
                               .results = &old,
                               .result_count = !reduces,
                               .result_type = access->predicate && want_old ? NULL : LLVMTypeOf(value) };
    const char *guard = assembly_guard(&update, access->predicate), *target = place_of(&update, access);
    const char *operands = assembly_input(&update, value);
    if (atomic == ATOMIC_CAS)
        operands = arena_printf(hw->unit->arena, "%s, %s", assembly_input(&update, expected), operands);
    assembly_emit(&update, "%s%s%s%s.%s %s%s, %s;", guard, reduces ? "red" : "atom",
                  ordering(hw, ir_order_acquires(access->order), ir_order_releases(access->order), access->scope),
                  space_of(access), operation, reduces ? "" : "$0, ", target, operands);
    return want_old ? old : NULL;
}

void ptx_global_add(struct hw *hw, const struct hw_access *access, enum dtype dtype, const LLVMValueRef *words)
{
    static const char *const vectors[] = { [1] = "", [2] = ".v2", [4] = ".v4" };
    int count = hw_word_count(access->bytes);
    hw_check_global_add(hw, access, dtype);
    unit_need_ptx(hw->unit, count > 1 ? 81 : dtype == DT_BF16 ? 78 : 70);
    struct assembly add = { .hw = hw };
    const char *guard = assembly_guard(&add, access->predicate), *target = assembly_global(&add, access->address);
    const char *values = count > 1 ? assembly_inputs(&add, words, count) : assembly_input(&add, words[0]);
    assembly_emit(&add, "%sred%s.global.add%s%s.%s %s, %s;", guard, ordering(hw, false, false, access->scope),
                  dtype == DT_F32 ? "" : ".noftz", vectors[count],
                  dtype == DT_F32   ? "f32"
                  : dtype == DT_F16 ? "f16x2"
                                    : "bf16x2",
                  target, values);
}

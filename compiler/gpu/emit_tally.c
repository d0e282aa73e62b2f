/* The counts that tally.c gathers in shared memory. An array with more bins than there is room for takes them directly.
 */
#include "compiler/gpu/accessor.h"

enum { BIN_BYTES = 4 };

static LLVMValueRef extent_of(struct emitter *e)
{
    return scalar_of(e, ir_view_extent(ir_access_view(e->plan->tallied), 0));
}

static LLVMValueRef bins_fit(struct emitter *e)
{
    return compare_int(e->unit, LLVMIntULE, extent_of(e), e->plan->tally_bins);
}

static LLVMValueRef bin_offset(const struct emitter *e, LLVMValueRef bin)
{
    bin = LLVMBuildTruncOrBitCast(e->builder, bin, e->unit->i32, "");
    return compute_const(e, LLVMAdd, compute_const(e, LLVMMul, bin, BIN_BYTES), e->tally);
}

static void for_each_bin(struct emitter *e, void (*visit)(struct emitter *, LLVMValueRef bin))
{
    LLVMValueRef first = LLVMBuildZExt(e->builder, e->thread, e->unit->i64, ""), extent = extent_of(e);
    LLVMBasicBlockRef after = begin_when(e, both(e, bins_fit(e), compare(e->unit, LLVMIntULT, first, extent)));
    struct cycle cycle = begin_cycle(e, &first, 1);
    visit(e, cycle.values[0]);
    LLVMValueRef next = compute_const(e, LLVMAdd, cycle.values[0], 1 << e->plan->thread_bits);
    end_cycle(e, &cycle, &next, compare(e->unit, LLVMIntULT, next, extent));
    end_when(e, after);
}

static void clear_bin(struct emitter *e, LLVMValueRef bin)
{
    HW(e, shared_store, bin_offset(e, bin), BIN_BYTES, (LLVMValueRef[]){ int32(e, 0) }, NULL);
}

void begin_tally(struct emitter *e)
{
    e->tally = claim_shared(e, e->plan->tally_bins * BIN_BYTES, BIN_BYTES);
    for_each_bin(e, clear_bin);
    emit_barrier(e);
}

LLVMValueRef add_to_tally(struct accessor *a)
{
    struct emitter *e = a->e;
    LLVMValueRef fits = bins_fit(e);
    for (int reg = 0; reg < layout_register_count(a->layout); reg++)
        HW(e, shared_add, bin_offset(e, a->axes[0].indices[reg]), a->values[reg],
           both(e, fits, is_active(a, layout_index_of(a->layout, reg))));
    return LLVMBuildNot(e->builder, fits, "");
}

static void send_bin(struct emitter *e, LLVMValueRef bin)
{
    const struct ir_op *op = e->plan->tallied, *view = ir_access_view(op);
    LLVMValueRef count, offset = compute(e, LLVMMul, bin, scalar_of(e, ir_view_stride(view, 0)));
    HW(e, shared_load, bin_offset(e, bin), BIN_BYTES, &count);
    struct hw_access access = { .address = compute(e, LLVMAdd, scalar_of(e, view->operands[0]), offset),
                                .predicate = compare_int(e->unit, LLVMIntNE, count, 0),
                                .bytes = BIN_BYTES,
                                .order = ORDER_RELAXED,
                                .scope = op->as.access.scope };
    HW(e, global_atomic, &access, ATOMIC_ADD, access_dtype(op), count, NULL, false);
}

void end_tally(struct emitter *e)
{
    const struct ir_access *access = &e->plan->tallied->as.access;
    emit_barrier(e);
    if (access->order >= ORDER_RELEASE)
        HW(e, fence, access->scope);
    for_each_bin(e, send_bin);
    e->shared_was_read = true;
    release_shared(e, e->tally);
}

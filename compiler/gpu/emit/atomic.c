/* Atomics on single elements: by one instruction where the target has it, else by compare-and-swap. */
#include "compiler/gpu/emit/accessor.h"

enum { SWAPS_IN_FLIGHT = 4, WORD_BYTES = 4 };

/* What compare-and-swap works on: the element's bits, or the aligned word that holds a narrower one. */
struct cell {
    struct hw_access access;
    LLVMValueRef shift; /* of a narrow element; else NULL */
};

static struct cell find_cell(struct accessor *a, uint32_t index)
{
    const struct emitter *e = a->e;
    struct cell cell = { describe_access(a, index, 1), NULL };
    if (cell.access.bytes < WORD_BYTES) {
        LLVMValueRef low = LLVMBuildTrunc(e->builder, cell.access.address, e->unit->i32, "");
        cell.shift = compute_const(e, LLVMMul, compute_const(e, LLVMAnd, low, WORD_BYTES - 1), 8);
        cell.access.address = compute_const(e, LLVMAnd, cell.access.address, -WORD_BYTES);
        cell.access.bytes = WORD_BYTES;
    }
    return cell;
}

static LLVMValueRef element_in(const struct accessor *a, const struct cell *cell, LLVMValueRef bits)
{
    LLVMTypeRef carrier = lower_carrier(a->e->unit, access_dtype(a->op));
    return LLVMBuildTruncOrBitCast(a->e->builder, cell->shift ? compute(a->e, LLVMLShr, bits, cell->shift) : bits,
                                   carrier, "");
}

static LLVMValueRef cell_after(const struct accessor *a, const struct cell *cell, LLVMValueRef bits, LLVMValueRef value)
{
    const struct emitter *e = a->e;
    LLVMValueRef old = element_in(a, cell, bits), next = lanes_bits(e->unit, lower_update(e->unit, a->op, old, value));
    if (!cell->shift)
        return next;
    LLVMValueRef change = LLVMBuildZExt(e->builder, compute(e, LLVMXor, old, next), e->unit->i32, "");
    return compute(e, LLVMXor, bits, compute(e, LLVMShl, change, cell->shift));
}

/* Retries `count` registers from `first` in one loop. An update that changes nothing writes nothing, which spares a
 * contended minimum or maximum most of its retries. `old` comes with what inactive elements give. */
static void swap_until_updated(struct accessor *a, int first, int count, LLVMValueRef *old)
{
    struct emitter *e = a->e;
    enum dtype dtype = dtype_size(access_dtype(a->op)) > WORD_BYTES ? DT_U64 : DT_U32;
    struct cell cells[SWAPS_IN_FLIGHT];
    LLVMValueRef state[2 * SWAPS_IN_FLIGHT], *seen = state, *pending = state + count, active[SWAPS_IN_FLIGHT];
    for (int i = 0; i < count; i++) {
        LLVMValueRef words[] = { int32(e, 0), int32(e, 0) };
        cells[i] = find_cell(a, layout_index_of(a->layout, first + i));
        HW(e, global_load, &cells[i].access, words);
        unpack_words(e, dtype, words, 1, &seen[i]);
        pending[i] = active[i] = or_true(e, cells[i].access.predicate);
    }
    struct cycle cycle = begin_cycle(e, state, 2 * count);
    for (int i = 0; i < count; i++) {
        LLVMValueRef before = cycle.values[i];
        LLVMValueRef after = cell_after(a, &cells[i], before, a->values[first + i]);
        cells[i].access.predicate = both(e, cycle.values[count + i], compare(e->unit, LLVMIntNE, before, after));
        seen[i] = HW(e, global_atomic, &cells[i].access, ATOMIC_CAS, dtype, after, before, true);
    }
    LLVMValueRef again = LLVMConstNull(e->unit->i1);
    for (int i = 0; i < count; i++) {
        pending[i] = compare(e->unit, LLVMIntNE, seen[i], cycle.values[i]);
        again = compute(e, LLVMOr, again, pending[i]);
    }
    /* The lanes leave together. The assembler does not always gather them again before the next barrier. */
    end_cycle(e, &cycle, state, HW(e, any, again));
    for (int i = 0; i < count; i++)
        old[first + i] = choose(e->unit, active[i], element_in(a, &cells[i], seen[i]), old[first + i]);
}

LLVMValueRef *update_elements(struct accessor *a, const LLVMValueRef *expected, bool want_old)
{
    enum ir_atomic atomic = a->op->as.access.atomic;
    int count = layout_register_count(a->layout), together = (int)lesser(count, SWAPS_IN_FLIGHT);
    LLVMValueRef *old = arena_copy(a->e->arena, expected, count, sizeof(LLVMValueRef));
    if (!hw_has_atomic(atomic, access_dtype(a->op))) {
        for (int reg = 0; reg < count; reg += together)
            swap_until_updated(a, reg, together, old);
        return old;
    }
    for (int reg = 0; reg < count; reg++) {
        if (!access_is_live(a->op, layout_index_of(a->layout, reg)))
            continue;
        struct hw_access access = describe_access(a, layout_index_of(a->layout, reg), 1);
        old[reg] =
            HW(a->e, global_atomic, &access, atomic, access_dtype(a->op), a->values[reg], expected[reg], want_old);
    }
    return old;
}

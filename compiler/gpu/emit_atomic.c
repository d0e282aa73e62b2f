/* Atomics on single elements: by one instruction where the target has it, else by compare-and-swap. */
#include "compiler/gpu/accessor.h"

enum { SWAPS_IN_FLIGHT = 8 };

static LLVMValueRef updated(const struct accessor *a, LLVMValueRef old, LLVMValueRef value)
{
    enum ir_atomic atomic = a->op->as.access.atomic;
    struct ir_value *typed[] = { a->op->results[0], a->op->results[0] };
    struct ir_op op = { .code = atomic == ATOMIC_ADD   ? IR_ADD
                                : atomic == ATOMIC_MIN ? IR_MIN
                                                       : IR_MAX,
                        .noperands = 2,
                        .nresults = 1,
                        .operands = typed,
                        .results = typed };
    return lower_elementwise(a->e->unit, &op, (LLVMValueRef[]){ old, value });
}

static LLVMValueRef bits_differ(struct unit *unit, LLVMValueRef x, LLVMValueRef y)
{
    return compare(unit, LLVMIntNE, lanes_bits(unit, x), lanes_bits(unit, y));
}

/* Retries `count` registers from `first` in one loop. An update that changes nothing writes nothing, which spares a
 * contended minimum or maximum most of its retries. `old` comes with what inactive elements give. */
static void swap_until_updated(struct accessor *a, int first, int count, LLVMValueRef *old)
{
    struct emitter *e = a->e;
    enum dtype dtype = access_dtype(a->op);
    struct hw_access accesses[SWAPS_IN_FLIGHT];
    LLVMValueRef state[2 * SWAPS_IN_FLIGHT], *seen = state, *pending = state + count,
                                             again = LLVMConstNull(e->unit->i1);
    for (int i = 0; i < count; i++) {
        LLVMValueRef words[2];
        accesses[i] = describe_access(a, layout_index_of(a->layout, first + i), 1);
        pack_words(e, dtype, &old[first + i], 1, words);
        HW(e, global_load, &accesses[i], words);
        unpack_words(e, dtype, words, 1, &seen[i]);
        pending[i] = or_true(e, accesses[i].predicate);
    }
    struct cycle cycle = begin_cycle(e, state, 2 * count);
    for (int i = 0; i < count; i++) {
        LLVMValueRef before = cycle.values[i], after = updated(a, before, a->values[first + i]);
        accesses[i].predicate = both(e, cycle.values[count + i], bits_differ(e->unit, before, after));
        old[first + i] = seen[i] = HW(e, global_atomic, &accesses[i], ATOMIC_CAS, dtype, after, before, true);
    }
    for (int i = 0; i < count; i++) {
        pending[i] = bits_differ(e->unit, seen[i], cycle.values[i]);
        again = compute(e, LLVMOr, again, pending[i]);
    }
    end_cycle(e, &cycle, state, again);
}

LLVMValueRef *update_elements(struct accessor *a, const LLVMValueRef *expected, bool want_old)
{
    enum ir_atomic atomic = a->op->as.access.atomic;
    int count = layout_register_count(a->layout), together = (int)lesser(count, SWAPS_IN_FLIGHT);
    LLVMValueRef *old = arena_copy(a->e->arena, expected, count, sizeof(LLVMValueRef));
    if (!hw_has_atomic(&a->e->hw, atomic, access_dtype(a->op))) {
        for (int reg = 0; reg < count; reg += together)
            swap_until_updated(a, reg, together, old);
        return old;
    }
    for (int reg = 0; reg < count; reg++) {
        struct hw_access access = describe_access(a, layout_index_of(a->layout, reg), 1);
        old[reg] =
            HW(a->e, global_atomic, &access, atomic, access_dtype(a->op), a->values[reg], expected[reg], want_old);
    }
    return old;
}

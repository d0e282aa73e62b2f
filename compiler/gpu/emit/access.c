/* Loads, stores and atomics that each thread makes for its own elements. */
#include "compiler/gpu/emit/accessor.h"

/* Gives the loaded registers, packed in register order; nothing for a store or an atomic addition. */
static LLVMValueRef *move_vectors(struct accessor *a, const struct vector *vector)
{
    struct emitter *e = a->e;
    enum dtype dtype = access_dtype(a->op);
    int count = layout_register_count(a->layout);
    LLVMValueRef *registers = arena_copy(e->arena, a->values, count, sizeof(LLVMValueRef));
    LLVMValueRef *packed = new_values(e, word_count(dtype, count));
    uint32_t index = 0;
    reset_accessor(a);
    if (a->op->code == IR_ATOMIC && vector->count == 1)
        return update_elements(a, a->values, false);
    do {
        if (!takes_vector(a, index))
            continue;
        LLVMValueRef elements[VECTOR_BYTES], words[4];
        struct hw_access access = describe_access(a, index, vector->count);
        for (int i = 0; i < vector->count; i++)
            elements[i] = a->values[layout_register_of(a->layout, index | vector_index(vector, i))];
        pack_words(e, dtype, elements, vector->count, words);
        if (a->op->code == IR_STORE)
            HW(e, global_store, &access, words);
        else if (a->op->code == IR_ATOMIC)
            HW(e, global_add, &access, dtype, words);
        if (ir_has_effect(a->op, FX_WRITE))
            continue;
        HW(e, global_load, &access, words);
        unpack_words(e, dtype, words, vector->count, elements);
        for (int i = 0; i < vector->count; i++)
            registers[layout_register_of(a->layout, index | vector_index(vector, i))] = elements[i];
    } while ((index = next_subset(index, layout_register_bits(a->layout) & ~vector->bits)));
    if (!ir_has_effect(a->op, FX_WRITE))
        pack_words(e, dtype, registers, count, packed);
    return packed;
}

static LLVMValueRef in_all_lanes(struct emitter *e, LLVMValueRef holds)
{
    return LLVMBuildNot(e->builder, HW(e, any, LLVMBuildNot(e->builder, holds, "")), "");
}

/* A warp at the array's edge goes by the vectors that are proven, and one beyond it has nothing to do. */
static LLVMValueRef *load_inside_or_at_edge(struct accessor *a, const struct vector *proven)
{
    struct emitter *e = a->e;
    struct vector vector = access_vector_of(a->op, false);
    int count = layout_register_count(a->layout), words = word_count(access_dtype(a->op), count);
    LLVMValueRef all = NULL, any = LLVMConstNull(e->unit->i1), *padding = new_values(e, words);
    uint32_t index = 0;
    reset_accessor(a);
    do {
        if (!takes_vector(a, index))
            continue;
        all = both(e, all, both(e, in_bounds(a, index | vector.bits, index), mask_of(a, index)));
        any = compute(e, LLVMOr, any, or_true(e, both(e, in_bounds(a, index, index | vector.bits), mask_of(a, index))));
    } while ((index = next_subset(index, layout_register_bits(a->layout) & ~vector.bits)));
    if (!all)
        return load_realigned(a);
    struct branch inside = begin_branch(e, in_all_lanes(e, all));
    begin_otherwise(e, &inside, load_realigned(a));
    struct branch at_edge = begin_branch(e, any);
    begin_otherwise(e, &at_edge, move_vectors(a, proven));
    pack_words(e, access_dtype(a->op), a->values, count, padding);
    return end_branch(e, &inside, end_branch(e, &at_edge, padding, words), words);
}

static LLVMValueRef *move_unaligned(struct accessor *a)
{
    struct vector proven = access_vector_of(a->op, true);
    if (!a->op->gpu->granule)
        return move_vectors(a, &proven);
    if (a->op->code == IR_LOAD)
        return load_inside_or_at_edge(a, &proven);
    store_realigned(a);
    return NULL;
}

static LLVMValueRef *move_elements(struct accessor *a)
{
    struct emitter *e = a->e;
    enum dtype dtype = access_dtype(a->op);
    int count = a->op->code == IR_LOAD ? layout_register_count(a->layout) : 0;
    struct vector hoped = access_vector_of(a->op, false);
    LLVMValueRef *words, *registers = new_values(e, count);
    if (!a->op->gpu->unproven || a->op->gpu->misaligned) {
        words = move_unaligned(a);
    } else {
        LLVMValueRef whole = or_true(e, vectors_are_whole(a, &hoped));
        /* Realigning, and the loops of atomics, need a whole warp. */
        if (a->op->gpu->granule || (a->op->code == IR_ATOMIC && !hw_has_atomic(a->op->as.access.atomic, dtype)))
            whole = in_all_lanes(e, whole);
        struct branch branch = begin_branch(e, whole);
        begin_otherwise(e, &branch, move_vectors(a, &hoped));
        words = end_branch(e, &branch, move_unaligned(a), word_count(dtype, count));
    }
    unpack_words(e, dtype, words, count, registers);
    return registers;
}

/* The end of what is live must not slow the rest of its row, so the vectors there are loaded apart. */
static LLVMValueRef *load_in_two_parts(struct accessor *a)
{
    a->taken = INNER_VECTORS;
    a->values = move_elements(a);
    a->taken = LAST_VECTORS;
    reset_accessor(a);
    return move_elements(a);
}

static bool ends_in_padding(const struct ir_op *access)
{
    int axis = access->gpu->unproven ? access_axis_of(access, access_vector_of(access, false).bits) : -1;
    return access->code == IR_LOAD && axis >= 0 && access_is_padded(access, axis);
}

LLVMValueRef *load_narrowly(struct accessor *a)
{
    struct vector proven = access_vector_of(a->op, true);
    LLVMValueRef *registers = new_values(a->e, layout_register_count(a->layout));
    unpack_words(a->e, access_dtype(a->op), move_vectors(a, &proven), layout_register_count(a->layout), registers);
    return registers;
}

void emit_access(struct emitter *e, const struct ir_op *access)
{
    struct layout layout = access_layout_of(access);
    struct accessor a = open_accessor(e, access, &layout);
    a.owner = access->code != IR_LOAD || access->gpu->owners_only ? owns_elements(e, &layout) : NULL;
    bool one_by_one = access->code == IR_ATOMIC && access_max_count(e->s, access) == 1;
    LLVMValueRef *results = one_by_one
                                ? update_elements(&a, registers_of(e, access->operands[ACCESS_EXPECTED], &layout),
                                                  access_gives_tile(e->s, access))
                                : (ends_in_padding(access) ? load_in_two_parts : move_elements)(&a);
    if (access->nresults)
        define(e, access->results[0], results);
}

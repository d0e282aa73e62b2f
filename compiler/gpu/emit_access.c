/* Loads, stores and atomics that each thread makes for its own elements. */
#include "compiler/gpu/accessor.h"

/* Gives the loaded registers, packed in register order; nothing for a store or an atomic addition. */
static LLVMValueRef *move_vectors(struct accessor *a, const struct vector *vector)
{
    struct emitter *e = a->e;
    enum dtype dtype = access_dtype(a->op);
    int count = layout_register_count(a->layout);
    LLVMValueRef *registers = new_values(e, count), *packed = new_values(e, word_count(dtype, count));
    uint32_t index = 0;
    reset_accessor(a);
    if (a->op->code == IR_ATOMIC && vector->count == 1)
        return update_elements(a, a->values, false);
    do {
        LLVMValueRef elements[VECTOR_BYTES], words[4];
        struct hw_access access = describe_access(a, index, vector->count);
        for (int i = 0; i < vector->count; i++)
            elements[i] = a->values[layout_register_of(a->layout, index | vector_index(vector, i))];
        pack_words(e, dtype, elements, vector->count, words);
        if (a->op->code == IR_STORE)
            HW(e, global_store, &access, words);
        else if (a->op->code == IR_ATOMIC)
            HW(e, global_add, &access, dtype, words);
        if (a->op->code != IR_LOAD)
            continue;
        HW(e, global_load, &access, words);
        unpack_words(e, dtype, words, vector->count, elements);
        for (int i = 0; i < vector->count; i++)
            registers[layout_register_of(a->layout, index | vector_index(vector, i))] = elements[i];
    } while ((index = next_subset(index, layout_register_bits(a->layout) & ~vector->bits)));
    if (a->op->code == IR_LOAD)
        pack_words(e, dtype, registers, count, packed);
    return packed;
}

/* What cannot be proven is tested, so that only threads at a ragged edge take narrow accesses. */
static LLVMValueRef *move_elements(struct accessor *a)
{
    struct emitter *e = a->e;
    enum dtype dtype = access_dtype(a->op);
    int count = a->op->code == IR_LOAD ? layout_register_count(a->layout) : 0;
    struct vector hoped = access_vector(e->plan, a->op, layout_register_bits(a->layout), VECTOR_PLAUSIBLE);
    struct vector proven = access_vector(e->plan, a->op, layout_register_bits(a->layout), VECTOR_CERTAIN);
    LLVMValueRef *words, *registers = new_values(e, count);
    if (hoped.count == proven.count) {
        words = move_vectors(a, &proven);
    } else {
        LLVMValueRef whole = vectors_are_whole(a, &hoped);
        if (a->op->code == IR_ATOMIC &&
            !hw_has_atomic(a->op->as.access.atomic, dtype)) /* its loops need a whole warp */
            whole = LLVMBuildNot(e->builder, HW(e, any, LLVMBuildNot(e->builder, whole, "")), "");
        struct branch branch = begin_branch(e, whole);
        begin_otherwise(e, &branch, move_vectors(a, &hoped));
        words = end_branch(e, &branch, move_vectors(a, &proven), word_count(dtype, count));
    }
    unpack_words(e, dtype, words, count, registers);
    return registers;
}

LLVMValueRef *emit_load(struct emitter *e, const struct ir_op *load, const struct layout *layout)
{
    struct accessor a = open_accessor(e, load, layout);
    return move_elements(&a);
}

/* Whether the block may have made any access that a release would have to order. */
static bool has_earlier_accesses(const struct emitter *e, const struct ir_op *access)
{
    for (int i = 0; i < plan_of(access)->position; i++)
        if (ir_op_class(e->plan->ops[i]) == IR_ACCESS)
            return true;
    return e->loop_depth;
}

static void fence_owners(const struct accessor *a)
{
    LLVMBasicBlockRef after = begin_when(a->e, a->owner);
    HW(a->e, fence, a->op->as.access.scope);
    end_when(a->e, after);
}

/* Orders belong to the block: a barrier gathers its threads, and one fence serves all of a thread's elements. */
void emit_thread_access(struct emitter *e, const struct ir_op *access)
{
    const struct layout *layout = &plan_of(access)->layout;
    enum ir_order order = access->as.access.order;
    bool is_used = access_gives_tile(e->plan, access);
    struct accessor a = open_accessor(e, access, layout);
    const LLVMValueRef *expected = operand_registers(e, access->operands[ACCESS_EXPECTED], layout);

    /* Copies of an element must agree, though another block may write between two threads' loads. */
    bool only_owners = access->code != IR_LOAD || order != ORDER_WEAK ||
                       (ir_access_view(access)->as.view.regions & e->plan->atomic_regions);
    a.owner = only_owners ? owns_elements(e, layout) : NULL;
    if (is_tallied_view(e->plan, ir_access_view(access)))
        a.owner = both(e, a.owner, add_to_tally(&a));
    if (ir_order_releases(order) && has_earlier_accesses(e, access)) {
        emit_barrier(e);
        fence_owners(&a);
    }
    order_access(e, access);
    bool one_by_one = access->code == IR_ATOMIC && access_max_count(e->plan, access) == 1;
    LLVMValueRef *results = one_by_one ? update_elements(&a, expected, is_used) : move_elements(&a);
    if (!is_used)
        return;
    if (plan_of(access)->acquires) {
        if (!acquires_by_itself(&a))
            fence_owners(&a);
        emit_barrier(e);
    }
    if (plan_value(e->plan, access->results[0])->user_count)
        define(e, access->results[0], a.owner ? exchange(e, access_dtype(access), results, layout, layout) : results,
               layout);
}

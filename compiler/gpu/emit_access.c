/* Loads, stores and atomics that each thread makes for its own elements. */
#include "compiler/gpu/addressing.h"
#include "compiler/gpu/emit.h"

/* Beyond any tile's extent, and small enough for 32-bit comparisons. */
enum { FAR = 1 << 24 };

/* What one view axis adds, worked out again only when its index changes from one register to the next. */
struct axis_state {
    const LLVMValueRef *indices;
    uint32_t along;
    LLVMValueRef extent, stride, thread_part;
    LLVMValueRef index, offset;
    LLVMValueRef first, end; /* of the in-range steps from the thread's coordinate; `first` may be NULL */
};

struct accessor {
    struct emitter *e;
    const struct ir_op *op;
    const struct layout *layout;
    int rank;
    struct axis_state axes[IR_MAX_RANK];
    const LLVMValueRef *masks, *values;
    LLVMValueRef base, origin, owner;
};

/* An operand that is a scalar or has the access's shape. */
static const LLVMValueRef *operand_registers(struct emitter *e, const struct ir_value *value,
                                             const struct layout *layout)
{
    if (!is_uniform(value))
        return tile_in(e, value, layout);
    LLVMValueRef *registers = new_values(e, layout_register_count(layout)), scalar = scalar_of(e, value);
    for (int i = 0; i < layout_register_count(layout); i++)
        registers[i] = scalar;
    return registers;
}

static struct accessor open_accessor(struct emitter *e, const struct ir_op *op, const struct layout *layout)
{
    const struct ir_op *view = ir_access_view(op);
    struct accessor a = { .e = e, .op = op, .layout = layout, .rank = view->as.view.rank };
    a.base = scalar_of(e, view->operands[0]);
    a.masks = operand_registers(e, op->operands[ACCESS_MASK], layout);
    a.values = operand_registers(e, op->operands[ACCESS_VALUE], layout);
    for (int i = 0; i < a.rank; i++) {
        struct axis_state *axis = &a.axes[i];
        axis->indices = operand_registers(e, access_index(op, i), layout);
        axis->along = access_along(op, i);
        axis->extent = scalar_of(e, ir_view_extent(view, i));
        axis->stride = scalar_of(e, ir_view_stride(view, i));
        axis->thread_part = thread_coordinate(e, layout, axis->along);
    }
    return a;
}

/* Values made in one arm of a branch are of no use in the other. */
static void reset_accessor(struct accessor *a)
{
    for (int i = 0; i < a->rank; i++)
        a->axes[i].index = NULL;
}

static LLVMValueRef steps_until(const struct accessor *a, const struct axis_state *axis, LLVMValueRef distance)
{
    const struct emitter *e = a->e;
    distance = smaller(e, larger(e, distance, int_like(distance, 0)), int_like(distance, FAR));
    return compute(e, LLVMSub, LLVMBuildTrunc(e->builder, distance, e->unit->i32, ""), axis->thread_part);
}

static void move_axis(const struct accessor *a, int view_axis, struct axis_state *axis)
{
    const struct emitter *e = a->e;
    LLVMValueRef thread_part = LLVMBuildZExt(e->builder, axis->thread_part, e->unit->i64, "");
    axis->offset = compute(e, LLVMMul, compute(e, LLVMAdd, axis->index, thread_part), axis->stride);
    if (!axis->along || !(a->op->as.access.checked & bit(view_axis)))
        return;
    LLVMValueRef index = axis->index;
    if (e->plan->facts[access_index(a->op, view_axis)->id].min < 0) {
        index = larger(e, index, int_like(index, -FAR));
        axis->first = steps_until(a, axis, LLVMBuildNeg(e->builder, index, ""));
    }
    axis->end = steps_until(a, axis, compute(e, LLVMSub, axis->extent, index));
}

static void move_to(struct accessor *a, uint32_t index)
{
    int reg = layout_register_of(a->layout, index);
    for (int i = 0; i < a->rank; i++) {
        if (a->axes[i].index != a->axes[i].indices[reg]) {
            a->axes[i].index = a->axes[i].indices[reg];
            move_axis(a, i, &a->axes[i]);
            a->origin = NULL;
        }
    }
    if (a->origin)
        return;
    a->origin = a->base;
    for (int i = 0; i < a->rank; i++)
        a->origin = compute(a->e, LLVMAdd, a->origin, a->axes[i].offset);
}

static LLVMValueRef address_of(struct accessor *a, uint32_t index)
{
    move_to(a, index);
    LLVMValueRef address = a->origin, constant = int_like(address, 0);
    for (int i = 0; i < a->rank; i++) {
        uint32_t steps = coordinate_of(index, a->axes[i].along);
        if (!steps)
            continue;
        LLVMValueRef bytes = compute_const(a->e, LLVMMul, a->axes[i].stride, steps);
        LLVMValueRef *sum = LLVMIsConstant(bytes) ? &constant : &address;
        *sum = compute(a->e, LLVMAdd, *sum, bytes);
    }
    return compute(a->e, LLVMAdd, address, constant);
}

/* Whether the axis has a coordinate in range at or after that of `low`, and one at or before that of `high`. */
static LLVMValueRef axis_covers(const struct accessor *a, int view_axis, uint32_t low, uint32_t high)
{
    const struct axis_state *axis = &a->axes[view_axis];
    if (!(a->op->as.access.checked & bit(view_axis)))
        return NULL;
    if (!axis->along)
        return compare(a->e->unit, LLVMIntULT, axis->index, axis->extent);
    LLVMValueRef inside = compare_int(a->e->unit, LLVMIntSGT, axis->end, coordinate_of(low, axis->along));
    return axis->first
               ? both(a->e, inside, compare_int(a->e->unit, LLVMIntSLE, axis->first, coordinate_of(high, axis->along)))
               : inside;
}

static LLVMValueRef mask_of(const struct accessor *a, uint32_t index)
{
    LLVMValueRef mask = a->masks[layout_register_of(a->layout, index)];
    return LLVMIsAConstantInt(mask) && !LLVMIsNull(mask) ? NULL : mask;
}

static LLVMValueRef in_bounds(struct accessor *a, uint32_t low, uint32_t high)
{
    LLVMValueRef inside = a->owner;
    move_to(a, low);
    for (int i = 0; i < a->rank; i++)
        inside = both(a->e, inside, axis_covers(a, i, low, high));
    return inside;
}

static LLVMValueRef is_active(struct accessor *a, uint32_t index)
{
    return both(a->e, in_bounds(a, index, index), mask_of(a, index));
}

static LLVMValueRef or_true(const struct emitter *e, LLVMValueRef condition)
{
    return condition ? condition : LLVMConstAllOnes(e->unit->i1);
}

/* Whether each of this thread's vectors is either inactive, or aligned and active as a whole. */
static LLVMValueRef vectors_are_whole(struct accessor *a, const struct vector *vector)
{
    struct emitter *e = a->e;
    int bytes = vector->count * dtype_size(access_dtype(a->op));
    bool is_aligned = access_alignment(e->plan, a->op, vector->bits) >= bytes;
    bool mask_varies = e->plan->varying[a->op->operands[ACCESS_MASK]->id] & vector->bits;
    LLVMValueRef whole = NULL;
    uint32_t index = 0;
    do {
        LLVMValueRef all = both(e, in_bounds(a, index | vector->bits, index), mask_of(a, index));
        LLVMValueRef any = or_true(e, mask_of(a, index));
        for (int i = 1; i < vector->count && mask_varies; i++) {
            all = both(e, all, mask_of(a, index | vector_index(vector, i)));
            any = compute(e, LLVMOr, any, or_true(e, mask_of(a, index | vector_index(vector, i))));
        }
        any = both(e, any, in_bounds(a, index, index | vector->bits));
        if (!is_aligned)
            all = both(e, all,
                       compare_int(e->unit, LLVMIntEQ, compute_const(e, LLVMAnd, address_of(a, index), bytes - 1), 0));
        whole = both(e, whole, compute(e, LLVMOr, or_true(e, all), LLVMBuildNot(e->builder, any, "")));
    } while ((index = next_subset(index, layout_register_bits(a->layout) & ~vector->bits)));
    return whole;
}

static struct hw_access describe(struct accessor *a, uint32_t index, int count)
{
    const struct ir_access *access = &a->op->as.access;
    return (struct hw_access){ .address = address_of(a, index),
                               .predicate = is_active(a, index),
                               .bytes = count * dtype_size(access_dtype(a->op)),
                               .order = access->order == ORDER_WEAK ? ORDER_WEAK : ORDER_RELAXED,
                               .scope = access->scope,
                               .read_only = plan_of(a->op)->is_stable && !a->e->plan->synchronizes };
}

/* Gives the loaded registers, packed in register order; nothing for a store. */
static LLVMValueRef *move_vectors(struct accessor *a, const struct vector *vector)
{
    struct emitter *e = a->e;
    enum dtype dtype = access_dtype(a->op);
    int count = layout_register_count(a->layout);
    LLVMValueRef *registers = new_values(e, count), *packed = new_values(e, word_count(dtype, count));
    uint32_t index = 0;
    reset_accessor(a);
    do {
        LLVMValueRef elements[VECTOR_BYTES], words[4];
        struct hw_access access = describe(a, index, vector->count);
        for (int i = 0; i < vector->count; i++)
            elements[i] = a->values[layout_register_of(a->layout, index | vector_index(vector, i))];
        pack_words(e, dtype, elements, vector->count, words);
        if (a->op->code == IR_STORE) {
            HW(e, global_store, &access, words);
            continue;
        }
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
        struct branch branch = begin_branch(e, vectors_are_whole(a, &hoped));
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

static LLVMValueRef *update_elements(struct accessor *a, const LLVMValueRef *expected, bool want_old)
{
    int count = layout_register_count(a->layout);
    LLVMValueRef *old = new_values(a->e, count);
    for (int reg = 0; reg < count; reg++) {
        struct hw_access access = describe(a, layout_index_of(a->layout, reg), 1);
        access.order = ORDER_RELAXED;
        old[reg] = HW(a->e, global_atomic, &access, a->op->as.access.atomic, access_dtype(a->op), a->values[reg],
                      expected[reg], want_old);
    }
    return old;
}

/* Whether the block may have done anything that a release would have to publish. */
static bool has_earlier_effects(const struct plan *plan, const struct ir_op *access)
{
    int end = plan_of(access)->position;
    for (const struct ir_op *loop = enclosing_loop(access->block); loop; loop = enclosing_loop(loop->block))
        end = plan_of(loop)->end;
    for (int i = 0; i < end; i++)
        if (ir_op_class(plan->ops[i]) == IR_ACCESS && !plan_of(plan->ops[i])->is_stable)
            return true;
    return false;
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
    bool is_used = access->nresults && plan_value(e->plan, access->results[0])->user_count;
    struct accessor a = open_accessor(e, access, layout);
    const LLVMValueRef *expected = operand_registers(e, access->operands[ACCESS_EXPECTED], layout);

    /* Copies of an element must agree, though another block may write between two threads' loads. */
    bool only_owners = access->code != IR_LOAD || order != ORDER_WEAK ||
                       (ir_access_view(access)->as.view.regions & e->plan->atomic_regions);
    a.owner = only_owners ? owns_elements(e, layout) : NULL;
    if ((order == ORDER_RELEASE || order == ORDER_ACQ_REL) && has_earlier_effects(e->plan, access)) {
        emit_barrier(e);
        fence_owners(&a);
    }
    order_access(e, access);
    LLVMValueRef *results = access->code == IR_ATOMIC ? update_elements(&a, expected, is_used) : move_elements(&a);
    if (!is_used)
        return;
    if (order == ORDER_ACQUIRE || order == ORDER_ACQ_REL) {
        fence_owners(&a);
        emit_barrier(e);
    }
    define(e, access->results[0], a.owner ? exchange(e, access_dtype(access), results, layout, layout) : results,
           layout);
}

static LLVMValueRef valid_bytes(struct accessor *a, uint32_t index, const struct vector *vector)
{
    struct emitter *e = a->e;
    LLVMValueRef active = is_active(a, index), count = int32(e, vector->count);
    for (int i = 0; i < a->rank; i++)
        if (access_is_ragged(e->plan, a->op, i, vector->bits))
            count =
                smaller(e, count, compute_const(e, LLVMSub, a->axes[i].end, coordinate_of(index, a->axes[i].along)));
    return choose(e->unit, or_true(e, active), compute_const(e, LLVMMul, count, dtype_size(access_dtype(a->op))),
                  int32(e, 0));
}

void emit_copy(struct emitter *e, const struct ir_op *load, const struct shared_tile *tile, const struct layout *layout)
{
    struct accessor a = open_accessor(e, load, layout);
    uint32_t usable = layout_register_bits(layout), index = 0;
    struct vector vector = access_vector(e->plan, load, usable & access_inner_axis(e->plan, load), VECTOR_PREFIX);
    LLVMValueRef thread_offset = shared_thread_offset(e, tile, layout);
    LLVMBasicBlockRef after = begin_when(e, owns_elements(e, layout));
    do {
        HW(e, copy_async, shared_register_offset(e, tile, layout, thread_offset, index), address_of(&a, index),
           vector.count * dtype_size(tile->dtype), valid_bytes(&a, index, &vector));
    } while ((index = next_subset(index, usable & ~vector.bits)));
    end_when(e, after);
}

#include "compiler/gpu/emit/accessor.h"

static bool lies_within(const struct emitter *e, const struct ir_value *value, int64_t min, int64_t max)
{
    return e->s->facts[value->id].min >= min && e->s->facts[value->id].max <= max;
}

static LLVMValueRef low_half(const struct emitter *e, LLVMValueRef value)
{
    return LLVMBuildTruncOrBitCast(e->builder, value, e->unit->i32, "");
}

static LLVMValueRef zero_extended(const struct emitter *e, LLVMValueRef value)
{
    return LLVMBuildZExt(e->builder, low_half(e, value), e->unit->i64, "");
}

static struct axis_state open_axis(struct emitter *e, const struct ir_op *op, int view_axis,
                                   const struct layout *layout)
{
    const struct ir_value *index = access_index(op, view_axis), *extent = ir_view_extent(ir_access_view(op), view_axis);
    const struct ir_value *stride = ir_view_stride(ir_access_view(op), view_axis);
    struct axis_state axis = { .view_axis = view_axis,
                               .indices = registers_of(e, index, layout),
                               .along = access_along(op, view_axis),
                               .extent = scalar_of(e, extent),
                               .stride = scalar_of(e, stride) };
    axis.thread_part = thread_coordinate(e, layout, axis.along);
    bool is_short = lies_within(e, extent, 0, INT32_MAX);
    axis.is_narrow = is_short && lies_within(e, index, INT32_MIN, INT32_MAX);
    if (axis.is_narrow)
        axis.extent = low_half(e, axis.extent);
    if (lies_within(e, stride, 0, UINT32_MAX)) {
        axis.stride = zero_extended(e, axis.stride);
        /* Steps along the tile may lead from a negative coordinate into the array. */
        axis.offset_is_u32 = is_short && (op->as.access.checked & bit(view_axis)) &&
                             (!axis.along || lies_within(e, index, 0, INT64_MAX));
    }
    return axis;
}

struct accessor open_axes(struct emitter *e, const struct ir_op *op, const struct layout *layout, uint32_t axes)
{
    struct accessor a = { .e = e, .op = op, .layout = layout, .base = LLVMConstNull(e->unit->i64) };
    for (; axes; axes &= axes - 1)
        a.axes[a.axis_count++] = open_axis(e, op, log2_of(axes), layout);
    return a;
}

struct accessor open_accessor(struct emitter *e, const struct ir_op *op, const struct layout *layout)
{
    struct accessor a = open_axes(e, op, layout, low_bits(ir_access_view(op)->as.view.rank));
    a.base = scalar_of(e, ir_access_view(op)->operands[0]);
    a.masks = registers_of(e, op->operands[ACCESS_MASK], layout);
    a.values = registers_of(e, op->operands[ACCESS_VALUE], layout);
    return a;
}

void reset_accessor(struct accessor *a)
{
    for (int i = 0; i < a->axis_count; i++)
        a->axes[i].index = NULL;
}

bool takes_vector(const struct accessor *a, uint32_t index)
{
    if (a->taken == ALL_VECTORS || !access_is_live(a->op, index))
        return access_is_live(a->op, index);
    uint32_t vector = access_vector_of(a->op, false).bits, row = access_along(a->op, access_axis_of(a->op, vector));
    return access_is_live(a->op, (index | vector | map_reach(&a->layout->threads)) & row) ==
           (a->taken == INNER_VECTORS);
}

static LLVMValueRef steps_until(const struct accessor *a, const struct axis_state *axis, LLVMValueRef distance)
{
    const struct emitter *e = a->e;
    distance = larger(e, distance, int_like(distance, 0));
    if (!axis->is_narrow)
        distance = smaller(e, distance, int_like(distance, FAR));
    return compute(e, LLVMSub, low_half(e, distance), axis->thread_part);
}

/* In the type of the axis's extent. */
static LLVMValueRef comparable_index(const struct emitter *e, const struct axis_state *axis)
{
    return axis->is_narrow ? low_half(e, axis->index) : axis->index;
}

static void find_bounds(const struct accessor *a, struct axis_state *axis)
{
    const struct emitter *e = a->e;
    LLVMValueRef index = comparable_index(e, axis), extent = axis->extent;
    if (e->s->facts[access_index(a->op, axis->view_axis)->id].min < 0) {
        index = larger(e, index, int_like(index, -FAR));
        axis->first = steps_until(a, axis, LLVMBuildNeg(e->builder, index, ""));
        if (axis->is_narrow) /* or the difference could overflow */
            extent =
                choose(e->unit, compare_int(e->unit, LLVMIntSLT, index, 0), smaller(e, extent, int32(e, FAR)), extent);
    }
    axis->end = steps_until(a, axis, compute(e, LLVMSub, extent, index));
}

static void move_axis(const struct accessor *a, struct axis_state *axis)
{
    const struct emitter *e = a->e;
    LLVMValueRef coordinate = axis->offset_is_u32
                                  ? zero_extended(e, compute(e, LLVMAdd, low_half(e, axis->index), axis->thread_part))
                                  : compute(e, LLVMAdd, axis->index, zero_extended(e, axis->thread_part));
    axis->offset = compute(e, LLVMMul, coordinate, axis->stride);
    axis->end = NULL;
    if (axis->along && (a->op->as.access.checked & bit(axis->view_axis)))
        find_bounds(a, axis);
    if (access_is_padded(a->op, axis->view_axis)) {
        LLVMValueRef live = compute(e, LLVMSub, int32(e, access_length(a->op, axis->view_axis)), axis->thread_part);
        axis->end = axis->end ? smaller(e, axis->end, live) : live;
    }
}

static void move_to(struct accessor *a, uint32_t index)
{
    int reg = layout_register_of(a->layout, index);
    for (int i = 0; i < a->axis_count; i++) {
        if (a->axes[i].index != a->axes[i].indices[reg]) {
            a->axes[i].index = a->axes[i].indices[reg];
            move_axis(a, &a->axes[i]);
            a->origin = NULL;
        }
    }
    if (a->origin)
        return;
    a->origin = a->base;
    for (int i = 0; i < a->axis_count; i++)
        a->origin = compute(a->e, LLVMAdd, a->origin, a->axes[i].offset);
}

LLVMValueRef address_of(struct accessor *a, uint32_t index)
{
    move_to(a, index);
    LLVMValueRef address = a->origin, constant = int_like(address, 0);
    for (int i = 0; i < a->axis_count; i++) {
        uint32_t steps = coordinate_of(index, a->axes[i].along);
        if (!steps)
            continue;
        LLVMValueRef bytes = compute_const(a->e, LLVMMul, a->axes[i].stride, steps);
        LLVMValueRef *sum = LLVMIsConstant(bytes) ? &constant : &address;
        *sum = compute(a->e, LLVMAdd, *sum, bytes);
    }
    return compute(a->e, LLVMAdd, address, constant);
}

static LLVMValueRef axis_covers(const struct accessor *a, const struct axis_state *axis, uint32_t low, uint32_t high)
{
    if (!(a->op->as.access.checked & bit(axis->view_axis)) && !axis->end)
        return NULL;
    if (!axis->along)
        return compare(a->e->unit, LLVMIntULT, comparable_index(a->e, axis), axis->extent);
    LLVMValueRef inside = compare_int(a->e->unit, LLVMIntSGT, axis->end, coordinate_of(low, axis->along));
    return axis->first
               ? both(a->e, inside, compare_int(a->e->unit, LLVMIntSLE, axis->first, coordinate_of(high, axis->along)))
               : inside;
}

LLVMValueRef mask_of(const struct accessor *a, uint32_t index)
{
    LLVMValueRef mask = a->masks[layout_register_of(a->layout, index)];
    return LLVMIsAConstantInt(mask) && !LLVMIsNull(mask) ? NULL : mask;
}

LLVMValueRef in_bounds(struct accessor *a, uint32_t low, uint32_t high)
{
    LLVMValueRef inside = a->owner;
    move_to(a, low);
    for (int i = 0; i < a->axis_count; i++)
        inside = both(a->e, inside, axis_covers(a, &a->axes[i], low, high));
    return inside;
}

LLVMValueRef in_other_bounds(struct accessor *a, uint32_t index, const struct axis_state *skipped)
{
    LLVMValueRef inside = a->owner;
    move_to(a, index);
    for (const struct axis_state *axis = a->axes; axis < a->axes + a->axis_count; axis++)
        inside = axis == skipped ? inside : both(a->e, inside, axis_covers(a, axis, index, index));
    return inside;
}

LLVMValueRef is_active(struct accessor *a, uint32_t index)
{
    return both(a->e, in_bounds(a, index, index), mask_of(a, index));
}

struct hw_access describe_access(struct accessor *a, uint32_t index, int count)
{
    const struct ir_access *access = &a->op->as.access;
    enum ir_order order = access->order == ORDER_WEAK && a->op->code != IR_ATOMIC ? ORDER_WEAK : ORDER_RELAXED;
    return (struct hw_access){ .address = address_of(a, index),
                               .predicate = is_active(a, index),
                               .bytes = count * dtype_size(access_dtype(a->op)),
                               .order = a->op->gpu->by_itself ? ORDER_ACQUIRE : order,
                               .scope = ir_uses_scratch(a->op) ? SCOPE_BLOCK : access->scope,
                               .is_shared = ir_uses_scratch(a->op),
                               .read_only = a->op->gpu->read_only,
                               .source_order = access->order,
                               .is_observed = is_observed(a->e->s, a->op) };
}

LLVMValueRef misalignment(struct accessor *a, uint32_t index, const struct vector *vector, int bytes)
{
    const struct emitter *e = a->e;
    const struct ir_op *view = ir_access_view(a->op);
    int64_t known = access_alignment(e->s, a->op, vector->bits);
    move_to(a, index);
    if (known >= bytes)
        return int32(e, 0);
    LLVMValueRef sum = e->s->facts[view->operands[0]->id].divisor < bytes ? low_half(e, a->base) : int32(e, 0);
    for (const struct axis_state *axis = a->axes; axis < a->axes + a->axis_count; axis++) {
        if (e->s->facts[ir_view_stride(view, axis->view_axis)->id].divisor >= bytes)
            continue;
        LLVMValueRef coordinate = low_half(e, axis->index);
        if (!(axis->along & vector->bits))
            coordinate = compute_const(e, LLVMAdd, compute(e, LLVMAdd, coordinate, axis->thread_part),
                                       coordinate_of(index, axis->along));
        sum = compute(e, LLVMAdd, sum, compute(e, LLVMMul, coordinate, low_half(e, axis->stride)));
    }
    return compute_const(e, LLVMAnd, sum, bytes - known);
}

LLVMValueRef vectors_are_whole(struct accessor *a, const struct vector *vector)
{
    struct emitter *e = a->e;
    int bytes = vector->count * dtype_size(access_dtype(a->op));
    bool is_aligned = access_alignment(e->s, a->op, vector->bits) >= bytes;
    bool mask_varies = e->s->varying[a->op->operands[ACCESS_MASK]->id] & vector->bits;
    LLVMValueRef whole = NULL;
    uint32_t index = 0;
    do {
        if (!takes_vector(a, index))
            continue;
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

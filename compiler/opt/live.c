#include "compiler/opt/live.h"

#include "base/bits.h"
#include "compiler/opt/passes.h"

struct ir_value *positions_below(struct ir_builder *b, const struct ir_shape *shape, int axis, struct ir_value *count)
{
    return ir_binary(b, IR_LT, ir_iota(b, shape, axis), count);
}

void set_access_live(struct ir_op *access, const struct ir_shape *live)
{
    access->as.access.live = ir_shape_equal(live, &access->as.access.shape) ? (struct ir_shape){ 0 } : *live;
}

void mask_access(struct ir_builder *b, struct ir_op *access, struct ir_value *mask)
{
    mask = ir_binary(b, IR_AND, access->operands[ACCESS_MASK], mask);
    access->operands[ACCESS_MASK] = ir_spanned_bits(mask) ? mask : ir_unbroadcast(b, mask, NULL);
}

/* The first view axis that runs along `axis` of the tile, or -1. */
static int follower_of(const struct ir_op *access, int axis)
{
    for (int i = 0; i < access->noperands - ACCESS_FIRST_INDEX; i++)
        if (access->as.access.along[i] == axis)
            return i;
    return -1;
}

void limit_access(struct ir_kernel *kernel, struct ir_op *access, int axis, struct ir_value *count)
{
    struct ir_builder b = ir_builder_before(kernel, access);
    int follower = follower_of(access, axis);
    struct ir_value *start = follower < 0 ? NULL : access->operands[ACCESS_FIRST_INDEX + follower];
    bool is_checked = start && (access->as.access.checked & bit(follower));
    int64_t first;
    /* In raw memory, an unchecked coordinate may be negative. */
    if (!start || start->shape.rank || !(is_checked || (ir_const_int(start, &first) && first >= 0))) {
        mask_access(&b, access, positions_below(&b, &access->as.access.shape, axis, count));
        return;
    }
    struct ir_value *end = ir_binary(&b, IR_ADD, start, ir_cast(&b, count, DT_I64));
    end = ir_binary(&b, IR_MAX, end, ir_int(&b, DT_I64, 0));
    if (is_checked)
        end = ir_binary(&b, IR_MIN, ir_view_extent(ir_access_view(access), follower), end);
    struct ir_op *shorter = ir_clone(&b, ir_access_view(access), NULL, 0);
    shorter->operands[1 + follower] = end;
    access->operands[ACCESS_VIEW] = shorter->results[0];
    access->as.access.checked |= bit(follower);
}

bool opt_mask_padding(struct ir_kernel *kernel)
{
    bool changed = false;
    IR_WALK(op, kernel->body) {
        const struct ir_access *access = &op->as.access;
        for (int axis = 0; ir_op_class(op) == IR_ACCESS && axis < access->live.rank; axis++) {
            if (access->live.dims[axis] == access->shape.dims[axis] || follower_of(op, axis) >= 0)
                continue;
            struct ir_builder b = ir_builder_before(kernel, op);
            limit_access(kernel, op, axis, ir_int(&b, DT_I32, access->live.dims[axis]));
            changed = true;
        }
    }
    return changed;
}

/* The axis of a shape op's or a cast's operand that is just `axis` of its result, or -1. */
static int source_axis(const struct ir_op *op, int axis)
{
    const struct ir_shape *from = &op->operands[0]->shape, *to = &op->results[0]->shape;
    if (op->code == IR_PERMUTE)
        return op->as.axes[axis];
    if (op->code == IR_BROADCAST)
        return from->rank && from->dims[axis] == to->dims[axis] ? axis : -1;
    for (int i = 0; i < from->rank; i++)
        if (ir_axis_bits(from, i) == ir_axis_bits(to, axis))
            return i;
    return -1;
}

/* The load that `value` comes from, if it can be made to give zeros from `count` on; `axis` becomes its own. */
static struct ir_op *load_that_pads(struct ir_value *value, int *axis, int count)
{
    while (*axis >= 0 && (opt_is_shape_op(value->op) || ir_defined_by(value, IR_CAST))) {
        if (value->op->operands[0]->dtype == DT_E8M0) /* it has no zero */
            return NULL;
        *axis = source_axis(value->op, *axis);
        value = value->op->operands[0];
    }
    struct ir_op *load = *axis >= 0 ? ir_defined_by(value, IR_LOAD) : NULL;
    return load && ir_is_zero(load->operands[ACCESS_VALUE]) && ir_access_live(load)->dims[*axis] == count ? load : NULL;
}

/* A load gains the axis in its mark. A select goes where the operand is made, which may be outside a loop. */
static void zero_operand(struct ir_kernel *kernel, struct ir_op *mma, int operand, int depth)
{
    struct ir_value *value = mma->operands[operand];
    int axis = value->shape.rank - 1 - operand, load_axis = axis;
    struct ir_op *load = load_that_pads(value, &load_axis, depth);
    if (load) {
        load->mark |= (int)bit(load_axis);
        return;
    }
    struct ir_builder b = ir_builder_before(kernel, value->op ? value->op->next : value->block->first);
    b.location = mma->location;
    struct ir_value *is_live = positions_below(&b, &value->shape, axis, ir_int(&b, DT_I32, depth));
    mma->operands[operand] = ir_select(&b, is_live, value, ir_const(&b, value->dtype, NULL, 0));
}

static void pad_with_zeros(struct ir_kernel *kernel, struct ir_op *load)
{
    struct ir_builder b = ir_builder_before(kernel, load);
    struct ir_shape live = *ir_access_live(load);
    for (uint32_t axes = (uint32_t)load->mark; axes; axes &= axes - 1) {
        int axis = log2_of(axes);
        limit_access(kernel, load, axis, ir_int(&b, DT_I32, live.dims[axis]));
        live.dims[axis] = load->as.access.shape.dims[axis];
    }
    set_access_live(load, &live);
}

bool round_depths(struct ir_kernel *kernel, int (*step)(const struct ir_op *mma, const void *context),
                  const void *context)
{
    bool changed = false;
    IR_WALK(op, kernel->body) {
        op->mark = 0;
        if (op->code != IR_MMA || !op->as.live_depth)
            continue;
        int depth = ir_mma_depth(op);
        op->as.live_depth = (int)round_up(depth, step(op, context));
        op->as.live_depth = ir_mma_depth(op);
        for (int operand = 0; operand < 2 && op->as.live_depth != depth; operand++)
            zero_operand(kernel, op, operand, depth);
        changed |= op->as.live_depth != depth;
    }
    IR_WALK(op, kernel->body)
        if (op->code == IR_LOAD && op->mark)
            pad_with_zeros(kernel, op);
    return changed;
}

/* Shape ops in one form: a broadcast comes last, and constants and iotas absorb whatever they can. */
#include "compiler/ir/build.h"

#include "base/bits.h"

#include <string.h>

static const struct ir_shape scalar_shape;

struct ir_value *ir_iota(struct ir_builder *b, const struct ir_shape *shape, int axis)
{
    if (shape->dims[axis] == 1)
        return ir_const(b, DT_I32, shape, 0);
    struct ir_value *value = ir_build_value(b, IR_IOTA, DT_I32, shape, NULL, 0);
    value->op->as.axis = axis;
    return value;
}

uint32_t ir_spanned_bits(const struct ir_value *x)
{
    if (ir_defined_by(x, IR_CONST))
        return 0;
    if (ir_defined_by(x, IR_IOTA))
        return ir_axis_bits(&x->shape, x->op->as.axis);
    if (!ir_defined_by(x, IR_BROADCAST)) {
        int64_t size = 1;
        for (int axis = 0; axis < x->shape.rank; axis++)
            size *= next_power_of_two(x->shape.dims[axis]);
        return (uint32_t)(size - 1);
    }
    const struct ir_shape *source = &x->op->operands[0]->shape;
    uint32_t bits = 0;
    for (int axis = 0; axis < source->rank; axis++)
        if (source->dims[axis] > 1)
            bits |= ir_axis_bits(&x->shape, axis);
    return bits;
}

struct ir_value *ir_unbroadcast(struct ir_builder *b, struct ir_value *x, const struct ir_shape *shape)
{
    shape = shape ? shape : &scalar_shape;
    if (ir_shape_equal(&x->shape, shape))
        return x;
    if (ir_defined_by(x, IR_CONST))
        return ir_const(b, x->dtype, shape, x->op->as.bits);
    if (ir_defined_by(x, IR_IOTA))
        return shape->rank ? ir_iota(b, shape, x->op->as.axis) : ir_int(b, DT_I32, 0);
    struct ir_value *source = ir_defined_by(x, IR_BROADCAST) ? x->op->operands[0] : x;
    return shape->rank ? ir_broadcast(b, source, shape) : ir_reshape(b, source, shape);
}

static struct ir_shape with_leading_units(const struct ir_shape *shape, int rank)
{
    struct ir_shape padded = { .rank = rank };
    int added = rank - shape->rank;
    for (int axis = 0; axis < rank; axis++)
        padded.dims[axis] = axis < added ? 1 : shape->dims[axis - added];
    return padded;
}

struct ir_value *ir_broadcast(struct ir_builder *b, struct ir_value *x, const struct ir_shape *shape)
{
    shape = shape ? shape : &scalar_shape;
    if (ir_shape_equal(&x->shape, shape))
        return x;
    if (ir_defined_by(x, IR_CONST))
        return ir_const(b, x->dtype, shape, x->op->as.bits);
    if (ir_defined_by(x, IR_IOTA) && x->shape.dims[x->op->as.axis] > 1)
        return ir_iota(b, shape, x->op->as.axis + shape->rank - x->shape.rank);
    if (ir_defined_by(x, IR_BROADCAST))
        x = x->op->operands[0];
    struct ir_shape source = ir_shape_size(&x->shape) == 1 ? scalar_shape : with_leading_units(&x->shape, shape->rank);
    x = ir_reshape(b, x, &source);
    return ir_shape_equal(&source, shape) ? x : ir_build_value(b, IR_BROADCAST, x->dtype, shape, &x, 1);
}

/* Sets the axes of `shape` that lie outside `bits` to 1. Fails if one lies partly within. */
static bool keep_axes(struct ir_shape *shape, uint32_t bits)
{
    for (int axis = 0; axis < shape->rank; axis++) {
        uint32_t axis_bits = ir_axis_bits(shape, axis);
        if (!(axis_bits & bits))
            shape->dims[axis] = 1;
        else if (axis_bits & ~bits)
            return false;
    }
    return true;
}

struct ir_value *ir_reshape(struct ir_builder *b, struct ir_value *x, const struct ir_shape *shape)
{
    shape = shape ? shape : &scalar_shape;
    if (!ir_shape_equal(&x->shape, shape) && ir_defined_by(x, IR_RESHAPE))
        x = x->op->operands[0];
    if (ir_shape_equal(&x->shape, shape))
        return x;
    if (ir_defined_by(x, IR_CONST))
        return ir_const(b, x->dtype, shape, x->op->as.bits);
    if (!x->shape.rank)
        return ir_broadcast(b, x, shape);
    if (ir_spanned_bits(x) && !ir_reshape_keeps_indices(&x->shape, shape))
        return ir_build_value(b, IR_RESHAPE, x->dtype, shape, &x, 1);
    if (ir_defined_by(x, IR_IOTA))
        for (int axis = 0; axis < shape->rank; axis++)
            if (ir_axis_bits(shape, axis) == ir_spanned_bits(x))
                return ir_iota(b, shape, axis);
    struct ir_shape kept = *shape;
    if (ir_defined_by(x, IR_BROADCAST) && keep_axes(&kept, ir_spanned_bits(x))) {
        struct ir_value *source = x->op->operands[0];
        return ir_broadcast(b, source->shape.rank ? ir_reshape(b, source, &kept) : source, shape);
    }
    return ir_build_value(b, IR_RESHAPE, x->dtype, shape, &x, 1);
}

static bool moves_only_unit_axes(const struct ir_shape *shape, const int8_t *axes)
{
    int8_t previous = -1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axes[axis]] == 1)
            continue;
        if (axes[axis] < previous)
            return false;
        previous = axes[axis];
    }
    return true;
}

struct ir_value *ir_permute(struct ir_builder *b, struct ir_value *x, const int8_t *axes)
{
    struct ir_shape shape = { .rank = x->shape.rank };
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = x->shape.dims[axes[axis]];
    if (!ir_spanned_bits(x) || moves_only_unit_axes(&x->shape, axes))
        return ir_reshape(b, x, &shape);
    if (ir_defined_by(x, IR_BROADCAST))
        return ir_broadcast(b, ir_permute(b, x->op->operands[0], axes), &shape);
    if (ir_defined_by(x, IR_IOTA))
        for (int axis = 0; axis < shape.rank; axis++)
            if (axes[axis] == x->op->as.axis)
                return ir_iota(b, &shape, axis);
    if (ir_defined_by(x, IR_PERMUTE)) {
        int8_t composed[IR_MAX_RANK] = { 0 };
        for (int axis = 0; axis < shape.rank; axis++)
            composed[axis] = x->op->as.axes[axes[axis]];
        return ir_permute(b, x->op->operands[0], composed);
    }
    struct ir_value *value = ir_build_value(b, IR_PERMUTE, x->dtype, &shape, &x, 1);
    memcpy(value->op->as.axes, axes, (size_t)shape.rank);
    return value;
}

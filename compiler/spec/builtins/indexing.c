#include "compiler/spec/builtins/indexing.h"

#include <string.h>

/* Beyond any extent, yet far from overflow once a tile's extent is added, or a struct's scalars are counted. */
#define FARTHEST_START (INT64_C(1) << 57)

void want_order(struct spec *s, const struct input *order, int rank, int8_t *axes)
{
    if (order && order->value->kind != VALUE_STRING) {
        want_permutation(s, order, rank, axes);
        return;
    }
    bool reversed = order && strcmp(order->value->string, "F") == 0;
    if (order && !reversed && strcmp(order->value->string, "C") != 0)
        fail_input(s, order, "\"C\", \"F\" or a tuple of axes");
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = (int8_t)(reversed ? rank - 1 - axis : axis);
}

/* "'a' has rank 2" */
static const char *state_rank(struct spec *s, const struct array *array)
{
    bool is_view = array->dropped > 0;
    for (int axis = 0; axis < array->rank; axis++)
        is_view |= !array->traits[axis].origins;
    return arena_printf(s->arena, "%s'%s' has rank %d", is_view ? "this view of " : "", array_name(s, array),
                        array->rank);
}

const struct value *want_per_axis(struct spec *s, const struct input *input, const struct array *array)
{
    const struct value *items = as_tuple(s, input->value);
    if (items->count != array->rank)
        fail_at(s, input->span, "'%s' needs one item for each axis: %s, but got %d", input->name, state_rank(s, array),
                items->count);
    return items;
}

struct ir_value *saturate_to_int64(struct spec *s, struct ir_value *integer)
{
    if (integer->dtype == DT_U64)
        integer = ir_binary(&s->b, IR_MIN, integer, ir_int(&s->b, DT_U64, INT64_MAX));
    return ir_cast(&s->b, integer, DT_I64);
}

struct ir_value *scaled_start(struct spec *s, const struct array *array, int axis, const struct input *index,
                              int64_t step)
{
    struct ir_builder *b = &s->b;
    struct ir_value *given = want_integer_scalar(s, index), *wide = saturate_to_int64(s, given);
    check_index(s, array, guard_index(s, array, axis, index->value, step));
    bool is_scaled = ir_defined_by(given, IR_MUL) && given->op->as.arith.no_wrap && step == 1;
    bool is_widened = ir_defined_by(wide, IR_CAST) && dtype_is_integer(wide->op->operands[0]->dtype) &&
                      dtype_size(wide->op->operands[0]->dtype) < 8;
    if (!is_scaled && !(is_widened && step <= MAX_TILE_ELEMENTS)) {
        wide = ir_binary(b, IR_MAX, wide, ir_int(b, DT_I64, -FARTHEST_START / step));
        wide = ir_binary(b, IR_MIN, wide, ir_int(b, DT_I64, FARTHEST_START / step));
    }
    return exact_binary(s, IR_MUL, wide, ir_int(b, DT_I64, step));
}

void index_tile(struct spec *s, struct access *access, const struct call *call, const struct ir_shape *shape,
                bool counts_tiles)
{
    const struct array *array = access->array;
    if (shape->rank && shape->rank != array->rank)
        fail(s, "a tile of shape %s has rank %d, but %s; %s", repr_shape(s, shape), shape->rank, state_rank(s, array),
             access->code == IR_LOAD ? "give 'shape' an extent for each axis, or load from a view such as a[i]"
                                     : "reshape() the tile, or store to a view such as a[i]");
    const struct value *index = want_per_axis(s, &call->inputs[1], array);
    int8_t order[MAX_RANK];
    want_order(s, input_named(call, "order"), array->rank, order);
    access->how.shape = *shape;
    for (int axis = 0; axis < array->rank; axis++) {
        struct input item = input_part(&call->inputs[1], index->items[axis]);
        if (item.value->kind == VALUE_TILE && ir_shape_size(&item.value->tile->shape) > 1)
            fail_input(s, &item, "a scalar (gather() and scatter() take tiles of indices)");
        access->index[order[axis]] =
            scaled_start(s, array, order[axis], &item, counts_tiles && shape->rank ? shape->dims[axis] : 1);
        access->how.along[order[axis]] = (int8_t)(shape->rank ? axis : -1);
    }
}

static struct ir_value *coordinates(struct spec *s, struct access *access, int axis, const struct input *input)
{
    const struct array *array = access->array;
    struct ir_value *tile = want_integers(s, input);
    if (input->value->kind == VALUE_TILE && dtype_size(tile->dtype) < 8)
        require_narrow_axis(s, array, axis, 1);
    struct ir_value *flags[] = { guard_index(s, array, axis, input->value, 1), access->overflowed };
    if (flags[0])
        access->overflowed = flags[1] ? elementwise(s, IR_OR, flags, 2, NULL) : flags[0];
    tile = ir_cast(&s->b, tile, DT_I64);
    return array->origin ? ir_binary(&s->b, IR_ADD, tile, array->origin) : tile;
}

void index_elements(struct spec *s, struct access *access, const struct input *indices)
{
    const struct value *items = want_per_axis(s, indices, access->array);
    for (int axis = 0; axis < items->count; axis++) {
        struct input item = input_part(indices, items->items[axis]);
        access->index[axis] = coordinates(s, access, axis, &item);
        access->how.along[axis] = -1;
        access->how.shape = broadcast_shapes(s, &access->how.shape, &access->index[axis]->shape);
    }
}

void index_rows(struct spec *s, struct access *access, const struct input *indices)
{
    const struct value *items = want_per_axis(s, indices, access->array);
    const struct record *slice = core_value(s, "Slice")->record;
    struct ir_shape *shape = &access->how.shape;
    int gathered = 0;
    shape->rank = items->count;
    for (int axis = 0; axis < items->count; axis++) {
        const struct value *item = items->items[axis];
        if (item->kind == VALUE_STRUCT && item->record == slice) {
            access->index[axis] = scaled_start(s, access->array, axis,
                                               &(struct input){ "start", item->items[0], indices->span, NULL }, 1);
            access->how.along[axis] = (int8_t)axis;
            shape->dims[axis] = want_extent(s, &(struct input){ "length", item->items[1], indices->span, NULL });
            continue;
        }
        struct input rows = input_part(indices, item);
        if (item->kind != VALUE_TILE || item->tile->shape.rank != 1)
            fail_input(s, &rows, "made of Slices and one 1-D integer tile");
        struct ir_shape column = { .rank = items->count };
        for (int i = 0; i < column.rank; i++)
            column.dims[i] = i == axis ? item->tile->shape.dims[0] : 1;
        access->index[axis] = ir_reshape(&s->b, coordinates(s, access, axis, &rows), &column);
        access->how.along[axis] = -1;
        shape->dims[axis] = column.dims[axis];
        gathered++;
    }
    if (gathered != 1 || items->count < 2)
        fail_at(s, indices->span,
                "advanced indexing takes exactly one 1-D integer tile, and a Slice for each other axis, of which there "
                "is at least one");
    check_shape(s, shape);
}

/* Rearranging tiles. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/lower/compose.h"
#include "compiler/spec/typing/overflow.h"
#include "compiler/spec/value/record.h"

static const struct value *builtin_reshape(struct spec *s, const struct call *call)
{
    struct ir_value *x = want_tile(s, &call->inputs[0]);
    const struct value *given = as_tuple(s, call->inputs[1].value);
    const struct value **extents = arena_copy(s->arena, given->items, given->count, sizeof *extents);
    int inferred = -1;
    for (int axis = 0; axis < given->count; axis++) {
        int64_t extent;
        if (!value_const_int(s, extents[axis], &extent) || extent != -1)
            continue;
        if (inferred >= 0)
            fail_at(s, call->inputs[1].span, "only one extent can be -1");
        extents[inferred = axis] = value_int(s, 1);
    }
    struct input known = input_part(&call->inputs[1], value_tuple(s, extents, given->count));
    struct ir_shape shape = want_shape(s, &known);
    if (inferred >= 0)
        shape.dims[inferred] = (int32_t)(ir_shape_size(&x->shape) / ir_shape_size(&shape));
    if (ir_shape_size(&shape) != ir_shape_size(&x->shape))
        fail(s, "cannot reshape %s to %s: the number of elements must stay %lld", repr_shape(s, &x->shape),
             repr(s, given), (long long)ir_shape_size(&x->shape));
    check_shape(s, &shape);
    return value_tile(s, ir_reshape(&s->b, x, &shape));
}

static const struct value *builtin_item(struct spec *s, const struct call *call)
{
    struct ir_value *x = want_tile(s, &call->inputs[0]);
    if (ir_shape_size(&x->shape) != 1)
        fail(s, ".item() needs a tile of one element, got shape %s", repr_shape(s, &x->shape));
    return value_tile(s, ir_reshape(&s->b, x, NULL));
}

static const struct value *builtin_expand_dims(struct spec *s, const struct call *call)
{
    struct ir_value *x = want_tile(s, &call->inputs[0]);
    struct ir_shape shape = shape_with_axis(&x->shape, want_axis(s, &call->inputs[1], x->shape.rank + 1), 1);
    check_shape(s, &shape);
    return value_tile(s, ir_reshape(&s->b, x, &shape));
}

static const struct value *builtin_broadcast_to(struct spec *s, const struct call *call)
{
    const struct value *x = value_tile(s, want_tile(s, &call->inputs[0]));
    struct ir_shape shape = want_shape(s, &call->inputs[1]);
    return broadcast_value(s, x, &shape, "the tile");
}

static const struct value *builtin_pad(struct spec *s, const struct call *call)
{
    return value_tile(s, pad_tile(s, want_tile(s, &call->inputs[0])));
}

static const struct value *builtin_corner(struct spec *s, const struct call *call)
{
    struct ir_shape shape = want_shape(s, &call->inputs[1]);
    return value_tile(s, corner(s, want_tile(s, &call->inputs[0]), &shape));
}

static const struct value *builtin_permute(struct spec *s, const struct call *call)
{
    struct ir_value *x = want_tile(s, &call->inputs[0]);
    int8_t axes[MAX_RANK];
    want_permutation(s, &call->inputs[1], x->shape.rank, axes);
    return value_tile(s, ir_permute(&s->b, x, axes));
}

static const struct value *builtin_transpose(struct spec *s, const struct call *call)
{
    const struct input *in = call->inputs;
    struct ir_value *x = want_tile(s, &in[0]);
    int rank = x->shape.rank;
    if (is_given(&in[1]) != is_given(&in[2]) || (!is_given(&in[1]) && rank != 2))
        fail(s, "transpose needs both 'axis0' and 'axis1', unless the tile has rank 2; this has shape %s",
             repr_shape(s, &x->shape));
    int first = is_given(&in[1]) ? want_axis(s, &in[1], rank) : 0,
        second = is_given(&in[2]) ? want_axis(s, &in[2], rank) : 1;
    int8_t axes[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = (int8_t)(axis == first ? second : axis == second ? first : axis);
    return value_tile(s, ir_permute(&s->b, x, axes));
}

static const struct value *cat_structs(struct spec *s, const struct call *call, const struct value *tiles)
{
    const struct value *model = tiles->items[0];
    const struct value **fields = value_items(s, model->count);
    for (int field = 0; field < model->count; field++) {
        const struct value **column = value_items(s, tiles->count);
        for (int i = 0; i < tiles->count; i++) {
            const struct value *item = tiles->items[i];
            if (item->kind != VALUE_STRUCT || !records_agree(item->record, model->record))
                fail(s, "cat cannot join %s and %s", describe(s, model), describe(s, item));
            struct ir_shape shape = shape_of(s, item);
            column[i] = broadcast_value(s, materialize(s, read_field(s, item, field)), &shape, "a field");
        }
        struct input inputs[] = { input_part(&call->inputs[0], value_tuple(s, column, tiles->count)), call->inputs[1] };
        fields[field] = run_builtin(s, &(struct call){ call->builtin, inputs, call->count });
    }
    return make_struct(s, model->record, fields);
}

static const struct value *builtin_cat(struct spec *s, const struct call *call)
{
    const struct value *tuple = call->inputs[0].value;
    if (tuple->kind != VALUE_TUPLE || !tuple->count)
        fail_input(s, &call->inputs[0], "a tuple of tiles");
    if (tuple->items[0]->kind == VALUE_STRUCT)
        return cat_structs(s, call, tuple);
    struct ir_value **tiles = ARENA_ARRAY(s->arena, struct ir_value *, tuple->count);
    int64_t total = 0;
    int axis = 0;
    for (int i = 0; i < tuple->count; i++) {
        struct input item = input_part(&call->inputs[0], tuple->items[i]);
        tiles[i] = want_tile(s, &item);
        axis = i ? axis : want_axis(s, &call->inputs[1], tiles[0]->shape.rank);
        struct ir_shape alike = tiles[i]->shape;
        alike.dims[axis] = tiles[0]->shape.dims[axis];
        if (tiles[i]->dtype != tiles[0]->dtype || !ir_shape_equal(&alike, &tiles[0]->shape))
            fail(s, "cat needs one dtype, and one shape apart from axis %d, but got %s and %s", axis,
                 describe(s, tuple->items[0]), describe(s, tuple->items[i]));
        total += tiles[i]->shape.dims[axis];
    }
    struct ir_shape shape = tiles[0]->shape;
    struct input extent = input_part(&call->inputs[0], value_int(s, total));
    shape.dims[axis] = want_extent(s, &extent);
    check_shape(s, &shape);
    return value_tile(s, concatenate(s, tiles, tuple->count, axis));
}

/* Checks that `part` tiles `whole`, a scalar counting as one element, and reads the index of one such sub-tile. */
static struct ir_shape want_sub_tile(struct spec *s, const struct input *input, const struct ir_shape *whole,
                                     const struct ir_shape *part, struct ir_value **index)
{
    struct ir_shape shape = { .rank = whole->rank };
    for (int axis = 0; axis < whole->rank; axis++)
        shape.dims[axis] = part->rank ? part->dims[axis] : 1;
    bool divides = !part->rank || part->rank == whole->rank;
    for (int axis = 0; divides && axis < whole->rank; axis++)
        divides = whole->dims[axis] % shape.dims[axis] == 0;
    if (!divides)
        fail(s, "the shape %s does not divide %s", repr_shape(s, part), repr_shape(s, whole));
    const struct value *items = as_tuple(s, input->value);
    if (items->count != whole->rank)
        fail_input(s, input, arena_printf(s->arena, "a tuple of %d integers, one for each axis", whole->rank));
    for (int axis = 0; axis < whole->rank; axis++) {
        struct input item = input_part(input, items->items[axis]);
        int32_t count = whole->dims[axis] / shape.dims[axis];
        index[axis] = want_integer_scalar(s, &item);
        check_overflow(s, s->checked ? overflow_flags(item.value) : NULL, "an index into a tile");
        if (value_is_loose(item.value) && flag_is(value_tile(s, is_within(s, index[axis], count)), false))
            fail_at(s, input->span, "index %s is out of range: axis %d has %d sub-tiles of %d", repr(s, item.value),
                    axis, count, shape.dims[axis]);
    }
    return shape;
}

static const struct value *builtin_extract(struct spec *s, const struct call *call)
{
    struct ir_value *x = want_tile(s, &call->inputs[0]), *index[MAX_RANK];
    struct ir_shape wanted = want_shape(s, &call->inputs[2]);
    struct ir_shape shape = want_sub_tile(s, &call->inputs[1], &x->shape, &wanted, index);
    return value_tile(s, ir_reshape(&s->b, extract_tile(s, x, &shape, index), &wanted));
}

static const struct value *builtin_insert(struct spec *s, const struct call *call)
{
    struct ir_builder *b = &s->b;
    struct ir_value *x = want_tile(s, &call->inputs[0]), *index[MAX_RANK];
    struct ir_value *part = implicit_cast(s, call->inputs[2].value, element_scalar(x->dtype), "'value'")->tile;
    struct ir_shape shape = want_sub_tile(s, &call->inputs[1], &x->shape, &part->shape, index);
    struct ir_value *inside = ir_int(b, DT_BOOL, 1);
    for (int axis = 0; axis < shape.rank; axis++) {
        enum dtype dtype = dtype_size(index[axis]->dtype) == 8 ? DT_I64 : DT_I32;
        struct ir_value *which =
            ir_binary(b, IR_FLOOR_DIV, ir_iota(b, &x->shape, axis), ir_int(b, DT_I32, shape.dims[axis]));
        inside =
            ir_binary(b, IR_AND, inside, ir_binary(b, IR_EQ, ir_cast(b, which, dtype), ir_cast(b, index[axis], dtype)));
    }
    return value_tile(s, ir_select(b, inside, repeat(s, part, &x->shape), x));
}

const struct builtin shape_builtins[] = {
    { "reshape", "x, /, shape", builtin_reshape, 0, BUILTIN_FIELDWISE | BUILTIN_MOVES },
    { "Tile.item", "self, /", builtin_item, 0, BUILTIN_FIELDWISE | BUILTIN_MOVES },
    { "expand_dims", "x, /, axis", builtin_expand_dims, 0, BUILTIN_FIELDWISE | BUILTIN_MOVES },
    { "broadcast_to", "x, /, shape", builtin_broadcast_to, 0, BUILTIN_FIELDWISE | BUILTIN_MOVES },
    { "_pad", "x, /", builtin_pad, 0, BUILTIN_MOVES },
    { "_corner", "x, shape, /", builtin_corner, 0, BUILTIN_MOVES },
    { "permute", "x, /, axes", builtin_permute, 0, BUILTIN_FIELDWISE | BUILTIN_MOVES },
    { "transpose", "x, /, axis0=None, axis1=None", builtin_transpose, 0, BUILTIN_FIELDWISE | BUILTIN_MOVES },
    { "cat", "tiles, /, axis", builtin_cat, 0, BUILTIN_MOVES },
    { "extract", "x, /, index, shape", builtin_extract, 0, BUILTIN_FIELDWISE | BUILTIN_MOVES },
    { "insert", "x, /, index, value", builtin_insert, 0, BUILTIN_FIELDWISE | BUILTIN_MOVES },
    { 0 },
};

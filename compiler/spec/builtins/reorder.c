/* Moving a tile's elements along an axis. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/lower/compose.h"
#include "compiler/spec/typing/overflow.h"

static const struct value *builtin_take_along_axis(struct spec *s, const struct call *call)
{
    const struct input *in = call->inputs;
    struct ir_value *x = want_tile(s, &in[0]), *indices = want_integers(s, &in[1]);
    x = is_given(&in[2]) ? x : flatten(s, x);
    int axis = is_given(&in[2]) ? want_axis(s, &in[2], x->shape.rank) : 0;
    if (indices->shape.rank != x->shape.rank)
        fail_input(
            s, &in[1],
            arena_printf(s->arena, "of rank %d, %s", x->shape.rank,
                         is_given(&in[2]) ? "like 'x' (None in a subscript adds an axis)" : "if 'axis' is None"));
    struct ir_shape shape = indices->shape;
    for (int i = 0; i < shape.rank; i++) {
        if (i != axis && shape.dims[i] != x->shape.dims[i] && shape.dims[i] != 1 && x->shape.dims[i] != 1)
            fail_at(s, in[1].span,
                    "apart from axis %d, the shapes of 'x' and 'indices' must broadcast, but are %s and %s", axis,
                    repr_shape(s, &x->shape), repr_shape(s, &indices->shape));
        shape.dims[i] = i != axis && shape.dims[i] == 1 ? x->shape.dims[i] : shape.dims[i];
    }
    check_shape(s, &shape);
    check_overflow(s, s->checked ? overflow_flags(in[1].value) : NULL, "an index into a tile");
    struct ir_value *inside = is_within(s, indices, x->shape.dims[axis]);
    struct ir_value *positions = zero_unless(s, inside, ir_cast(&s->b, indices, DT_I32));
    struct ir_value *taken = take_along(s, x, axis, ir_broadcast(&s->b, positions, &shape));
    return value_tile(s, zero_unless(s, ir_broadcast(&s->b, inside, &shape), taken));
}

static struct ir_value *roll_along(struct spec *s, struct ir_value *x, const struct input *shift, int axis)
{
    struct ir_builder *b = &s->b;
    int32_t extent = x->shape.dims[axis];
    struct ir_value *by = want_integer_scalar(s, shift), *length = ir_int(b, DT_I32, extent);
    by = dtype_size(by->dtype) < 4 ? ir_cast(b, by, DT_I32) : by;
    by = ir_cast(b, ir_binary(b, IR_MOD, by, ir_int(b, by->dtype, extent)), DT_I32);
    if (ir_is_zero(by) || extent == 1)
        return x;
    struct ir_value *from = ir_binary(b, IR_SUB, ir_iota(b, &x->shape, axis), by);
    return take_along(s, x, axis, ir_binary(b, IR_MOD, from, length));
}

static const struct value *builtin_roll(struct spec *s, const struct call *call)
{
    const struct input *in = call->inputs;
    struct ir_value *given = want_tile(s, &in[0]), *x = is_given(&in[2]) ? given : flatten(s, given);
    const struct value *shifts = as_tuple(s, in[1].value);
    const struct value *axes = as_tuple(s, is_given(&in[2]) ? in[2].value : value_int(s, 0));
    if (shifts->count != axes->count && shifts->count != 1 && axes->count != 1)
        fail_input(s, &in[1], arena_printf(s->arena, "an integer, or one for each of the %d axes", axes->count));
    for (int i = 0; i < (axes->count == 1 ? shifts : axes)->count; i++) {
        struct input shift = input_part(&in[1], shifts->items[i % shifts->count]);
        struct input axis = input_part(&in[2], axes->items[i % axes->count]);
        x = roll_along(s, x, &shift, want_axis(s, &axis, x->shape.rank));
    }
    return value_tile(s, ir_reshape(&s->b, x, &given->shape));
}

const struct builtin reorder_builtins[] = {
    { "take_along_axis", "x, indices, axis=-1", builtin_take_along_axis, 0, BUILTIN_FIELDWISE | BUILTIN_MOVES },
    { "roll", "x, shift, axis=None", builtin_roll, 0, BUILTIN_FIELDWISE | BUILTIN_MOVES },
    { 0 },
};

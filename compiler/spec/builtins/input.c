/* Checks on the arguments of builtins. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/lower/compose.h"
#include "compiler/spec/lower/message.h"
#include "compiler/spec/value/record.h"

#include <string.h>

const struct value *as_tuple(struct spec *s, const struct value *value)
{
    if (value->kind == VALUE_TUPLE || value->kind == VALUE_RANGE || value->kind == VALUE_ITERATOR)
        return items_of(s, value);
    const struct value **item = value_items(s, 1);
    *item = value;
    return value_tuple(s, item, 1);
}

const struct input *input_named(const struct call *call, const char *name)
{
    for (int i = 0; i < call->count; i++)
        if (strcmp(call->inputs[i].name, name) == 0)
            return &call->inputs[i];
    return NULL;
}

bool is_given(const struct input *input)
{
    return input && input->value->kind != VALUE_NONE;
}

struct input input_part(const struct input *input, const struct value *value)
{
    return (struct input){ input->name, value, input->span, NULL };
}

void fail_input(struct spec *s, const struct input *input, const char *expected)
{
    fail_at(s, input->span, "'%s' must be %s, got %s", input->name, expected, describe(s, input->value));
}

static const struct value *want_constant(struct spec *s, const struct input *input)
{
    const struct value *value = value_loosen(s, input->value);
    if (value->kind == VALUE_TILE && !value->tile->shape.rank)
        fail_at(s, input->span, "'%s' must be constant, but %s", input->name, explain_run_time(s, value));
    return value;
}

int64_t want_int(struct spec *s, const struct input *input)
{
    int64_t integer;
    const struct value *value = want_constant(s, input);
    if (!value_const_int(s, value, &integer))
        fail_input(s, input, value->kind == VALUE_INT ? "smaller" : "a constant integer");
    return integer;
}

bool want_bool(struct spec *s, const struct input *input)
{
    if (!input)
        return false;
    const struct value *value = want_constant(s, input);
    if (value->kind != VALUE_BOOL && value->kind != VALUE_INT)
        fail_input(s, input, "True or False");
    return truth_of(s, value)->truth;
}

const char *want_string(struct spec *s, const struct input *input)
{
    if ((input->value->kind != VALUE_STRING && input->value->kind != VALUE_FORMAT) ||
        !value_is_constant(s, input->value))
        fail_input(s, input, "a constant string");
    return constant_text(s, input->value);
}

int want_member(struct spec *s, const struct input *input, const char *enum_name)
{
    const struct enumeration *enumeration = core_value(s, enum_name)->enumeration;
    if (input->value->kind != VALUE_MEMBER || input->value->enumeration != enumeration)
        fail_input(s, input,
                   arena_printf(s->arena, "a member of %s, such as %s.%s", enum_name, enum_name,
                                enumeration->decl->record.members[1].name));
    return input->value->member;
}

const struct element_type *want_dtype(struct spec *s, const struct input *input)
{
    const struct element_type *type = as_dtype(s, input->value);
    if (!type)
        fail_input(s, input,
                   input->value->kind == VALUE_STRUCT_TYPE
                       ? "a dtype, which a struct is only if all its fields are typed"
                       : "a dtype");
    require_usable(s, type);
    return type;
}

enum dtype want_scalar_dtype(struct spec *s, const struct input *input)
{
    const struct element_type *type = want_dtype(s, input);
    if (type->kind != ELEMENT_SCALAR)
        fail_input(s, input, "a real dtype");
    return type->dtype;
}

int32_t want_extent(struct spec *s, const struct input *input)
{
    const struct value *value = want_constant(s, input);
    int64_t extent = 0;
    bool fits = value->kind == VALUE_INT && value_const_int(s, value, &extent);
    if (value->kind == VALUE_INT && !value->integer.negative && (!fits || extent > MAX_TILE_ELEMENTS))
        fail_at(s, input->span, "a tile dimension of %s is too large: the limit is 2^20 (%d) elements", repr(s, value),
                MAX_TILE_ELEMENTS);
    if (extent < 1)
        fail_at(s, input->span, "tile dimension must be a constant positive integer, got %s%s", repr(s, value),
                value->kind == VALUE_FLOAT ? "; '/' gives a float, and '//' an integer" : "");
    return (int32_t)extent;
}

struct ir_shape want_shape(struct spec *s, const struct input *input)
{
    const struct value *extents = as_tuple(s, input->value);
    struct ir_shape shape = { .rank = extents->count };
    for (int axis = 0; axis < shape.rank && axis < MAX_RANK; axis++) {
        struct input extent = input_part(input, extents->items[axis]);
        shape.dims[axis] = want_extent(s, &extent);
    }
    struct span call = s->span;
    s->span = input->span;
    check_shape(s, &shape);
    s->span = call;
    return shape;
}

int want_axis(struct spec *s, const struct input *input, int rank)
{
    int64_t axis = want_int(s, input);
    if (axis < -rank || axis >= rank)
        fail_at(s, input->span, "axis %lld is out of range for rank %d", (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

void want_permutation(struct spec *s, const struct input *input, int rank, int8_t *axes)
{
    const struct value *items = as_tuple(s, input->value);
    uint32_t seen = 0;
    for (int i = 0; i < rank && items->count == rank; i++) {
        struct input axis = input_part(input, items->items[i]);
        axes[i] = (int8_t)want_axis(s, &axis, rank);
        seen |= 1U << axes[i];
    }
    if (items->count != rank || seen != (1U << rank) - 1)
        fail_input(s, input, arena_printf(s->arena, "a permutation of %d axes", rank));
}

struct ir_value *want_tile(struct spec *s, const struct input *input)
{
    if (!value_is_numeric(input->value))
        fail_input(s, input,
                   input->value->kind == VALUE_ARRAY ? "a tile, which load() reads from an array"
                                                     : "a tile or a number");
    return tile_of(s, input->value);
}

struct ir_value *want_integers(struct spec *s, const struct input *input)
{
    if (!value_is_numeric(input->value) || !dtype_is_integer(dtype_of(s, input->value)))
        fail_input(s, input, "of an integer dtype");
    return tile_of(s, input->value);
}

struct ir_value *want_integer_scalar(struct spec *s, const struct input *input)
{
    struct ir_value *tile = want_integers(s, input);
    if (tile->shape.rank)
        fail_input(s, input, ir_shape_size(&tile->shape) == 1 ? "a scalar, which .item() gives" : "a scalar");
    return tile;
}

const struct array *want_array(struct spec *s, const struct input *input)
{
    const struct value *value = input->value;
    bool is_element = value->kind == VALUE_TILE && !value->tile->shape.rank && ir_defined_by(value->tile, IR_LOAD);
    if (value->kind != VALUE_ARRAY)
        fail_input(s, input,
                   value->kind == VALUE_NONE ? "an array (test an optional one with 'is not None')"
                   : is_element              ? "an array (a[i] reads an element, and a[i, ...] is a view of it)"
                                             : "an array");
    return value->array;
}

struct ir_arith want_controls(struct spec *s, const struct call *call, unsigned roundings)
{
    struct ir_arith arith = { .flush_to_zero = want_bool(s, input_named(call, "flush_to_zero")),
                              .propagate_nan = want_bool(s, input_named(call, "propagate_nan")) };
    const struct input *rounding = input_named(call, "rounding_mode");
    if (!is_given(rounding))
        return arith;
    int mode = want_member(s, rounding, "RoundingMode"); /* in the order of enum ir_rounding */
    if (!(roundings & ROUNDING_BIT(mode))) {
        struct text allowed = { .arena = s->arena };
        for (int i = 0; roundings >> i; i++)
            if (roundings & ROUNDING_BIT(i))
                text_printf(&allowed, "%s%s", allowed.length ? ", " : "one of ",
                            rounding->value->enumeration->decl->record.members[i].name);
        fail_input(s, rounding, text_string(&allowed));
    }
    arith.rounding = mode;
    return arith;
}

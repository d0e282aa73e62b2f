/* Python's own builtins, apart from those that also work on tiles. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/eval/iterator.h"
#include "compiler/spec/lower/message.h"
#include "compiler/spec/value/array.h"
#include "compiler/spec/value/record.h"
#include "lang/unicode.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct value *range_bound(struct spec *s, const struct input *input)
{
    if (input->value->kind == VALUE_BOOL || input->value->kind == VALUE_INT)
        return value_bigint(s, loose_integer(s, input->value));
    want_integer_scalar(s, input);
    return input->value;
}

static const struct value *builtin_range(struct spec *s, const struct call *call)
{
    const struct input *in = call->inputs;
    bool has_start = in[1].value->kind != VALUE_ELLIPSIS;
    struct input stop = in[has_start];
    stop.name = "stop";
    const struct value **items = value_items(s, 3);
    items[0] = has_start ? range_bound(s, &in[0]) : value_int(s, 0);
    items[1] = range_bound(s, &stop);
    items[2] = range_bound(s, &in[2]);
    if (items[2]->kind == VALUE_INT && !items[2]->integer.count)
        fail_at(s, in[2].span, "a range's step cannot be zero");
    return value_group(s, VALUE_RANGE, items, 3);
}

static const struct value *builtin_len(struct spec *s, const struct call *call)
{
    const struct value *x = call->inputs[0].value;
    if (x->kind == VALUE_LIST)
        return list_length(s, x->array);
    if (x->kind == VALUE_RANGE && range_length(s, x) >= 0)
        return value_int(s, range_length(s, x));
    if (x->kind == VALUE_TILE || x->kind == VALUE_ARRAY)
        fail(s, "len() does not take %s%s", describe(s, x),
             (x->kind == VALUE_TILE ? x->tile->shape.rank : x->array->rank) ? "; use .shape[0]" : "");
    if (x->kind != VALUE_STRING)
        return value_int(s, items_of(s, x)->count);
    int64_t characters = 0;
    for (const char *c = x->string; *c; c++)
        characters += !utf8_is_continuation(*c);
    charge(s, characters / 16);
    return value_int(s, characters);
}

static const struct value *parse_number(struct spec *s, const char *text, bool is_float)
{
    char *end;
    double number = is_float ? strtod(text, &end) : 0;
    long long integer = is_float ? 0 : strtoll(text, &end, 10);
    if (end == text || end[strspn(end, " \t\n")] || strpbrk(text, "xX(") || integer == INT64_MIN ||
        integer == INT64_MAX)
        fail(s, "'%s' is not %s", text, is_float ? "a number" : "a decimal integer of at most 63 bits");
    return is_float ? value_float(s, number) : value_int(s, integer);
}

static const struct value *builtin_number(struct spec *s, const struct call *call)
{
    bool is_float = call->builtin->variant;
    const struct value *x = value_loosen(s, call->inputs[0].value);
    if (x->kind == VALUE_STRING)
        return parse_number(s, x->string, is_float);
    if (x->kind == VALUE_TILE && s->mode.at_launch)
        return value_tile(s, convert(s, x, is_float ? DT_F64 : DT_I64));
    if (x->kind == VALUE_TILE)
        fail(s, "%s() takes a constant, but %s (to cast at run time, use .astype(%s))", call->builtin->name,
             explain_run_time(s, x), is_float ? "float32" : "int32");
    if (!value_is_loose(x))
        fail_input(s, &call->inputs[0], "a number or a string");
    if (is_float)
        return value_float(s, loose_double(s, x));
    if (x->kind == VALUE_FLOAT && !isfinite(x->number))
        fail(s, "%s cannot be converted to an integer", repr(s, x));
    return value_bigint(s, x->kind == VALUE_FLOAT ? bigint_from_double(s->arena, x->number) : loose_integer(s, x));
}

static const struct value *builtin_repr(struct spec *s, const struct call *call)
{
    const struct value *format = value_pair(s, VALUE_FORMAT, call->inputs[0].value, value_string(s, REPR_FORMAT));
    return s->mode.is_static ? value_string(s, constant_text(s, format)) : format;
}

static const struct value *builtin_tuple(struct spec *s, const struct call *call)
{
    return items_of(s, call->inputs[0].value);
}

static const struct value *builtin_enumerate(struct spec *s, const struct call *call)
{
    return make_enumeration(s, call->inputs[0].value, call->inputs[1].value);
}

static const struct value *builtin_zip(struct spec *s, const struct call *call)
{
    return make_zip(s, call->inputs[0].value, want_bool(s, &call->inputs[1]));
}

/* The bare name: element-wise on several arguments, and core's reduction on one. */
static const struct value *builtin_extremum(struct spec *s, const struct call *call)
{
    const char *name = strchr(call->builtin->name, '.') + 1;
    if (call->count < 2 || call->inputs[1].name)
        return call_value(s, find_builtin(s, name), call->inputs, call->count);
    const struct value **items = value_items(s, call->count);
    for (int i = 0; i < call->count; i++) {
        if (call->inputs[i].name)
            fail_at(s, call->inputs[i].span,
                    "%s(a, b) is element-wise and takes no keywords; to reduce, write %s(x, axis=...)", name, name);
        items[i] = call->inputs[i].value;
    }
    return CALL(s, find_builtin(s, name), value_tuple(s, items, call->count));
}

const struct builtin python_builtins[] = {
    { "range", "start, stop=..., step=1, /", builtin_range, 0, 0 },
    { "len", "x, /", builtin_len, 0, 0 },
    { "int", "x=0, /", builtin_number, false, 0 },
    { "float", "x=0.0, /", builtin_number, true, 0 },
    { "repr", "x, /", builtin_repr, 0, BUILTIN_ON_STRUCTS },
    { "tuple", "iterable=(), /", builtin_tuple, 0, 0 },
    { "enumerate", "iterable, start=0", builtin_enumerate, 0, BUILTIN_ITERATES },
    { "zip", "*iterables, strict=False", builtin_zip, 0, BUILTIN_ITERATES },
    { "python.min", "*values", builtin_extremum, 0, BUILTIN_KEYWORDS },
    { "python.max", "*values", builtin_extremum, 0, BUILTIN_KEYWORDS },
    { 0 },
};

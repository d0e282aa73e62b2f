#include "compiler/spec/value/value.h"

#include "compiler/ir/fold.h"
#include "compiler/spec/state.h"
#include "compiler/spec/typing/shadow.h"

#include <math.h>
#include <string.h>

const struct value none_value = { .kind = VALUE_NONE };
const struct value ellipsis_value = { .kind = VALUE_ELLIPSIS };
const struct value absent_value = { .kind = VALUE_ABSENT };

struct value *value_new(struct spec *s, enum value_kind kind)
{
    struct value *value = ARENA_NEW(s->arena, struct value);
    value->kind = kind;
    return value;
}

const struct value *value_bool(bool truth)
{
    static const struct value bools[] = { { .kind = VALUE_BOOL }, { .kind = VALUE_BOOL, .truth = true } };
    return &bools[truth];
}

const struct value *value_bigint(struct spec *s, struct bigint integer)
{
    if (bigint_bit_length(integer) > MAX_INTEGER_BITS)
        fail(s, "this integer is too large: the limit is %d bits", MAX_INTEGER_BITS);
    struct value *value = value_new(s, VALUE_INT);
    value->integer = integer;
    return value;
}

const struct value *value_int(struct spec *s, int64_t integer)
{
    return value_bigint(s, bigint_from_int(s->arena, integer));
}

const struct value *value_float(struct spec *s, double number)
{
    struct value *value = value_new(s, VALUE_FLOAT);
    value->number = number;
    return value;
}

const struct value *value_tile(struct spec *s, struct ir_value *tile)
{
    struct value *value = value_new(s, VALUE_TILE);
    value->tile = tile;
    return value;
}

const struct value *value_string(struct spec *s, const char *string)
{
    struct value *value = value_new(s, VALUE_STRING);
    value->string = string;
    return value;
}

const struct value *value_dtype(struct spec *s, const struct element_type *dtype)
{
    struct value *value = value_new(s, VALUE_DTYPE);
    value->dtype = dtype;
    return value;
}

const struct value *value_unusable(struct spec *s, const char *format, ...)
{
    struct text text = { .arena = s->arena };
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    struct value *value = value_new(s, VALUE_UNUSABLE);
    value->string = text_string(&text);
    return value;
}

const struct value **value_items(struct spec *s, int64_t count)
{
    charge(s, count / ITEMS_PER_STEP);
    return ARENA_ARRAY(s->arena, const struct value *, count);
}

struct value *value_group(struct spec *s, enum value_kind kind, const struct value *const *items, int count)
{
    struct value *value = value_new(s, kind);
    value->items = items;
    value->count = count;
    for (int i = 0; i < count; i++) {
        const struct value *item = items[i];
        if (item->depth >= value->depth)
            value->depth = (int16_t)(item->depth + 1);
        value->holds_tiles |=
            item->holds_tiles || item->kind == VALUE_TILE || item->kind == VALUE_ARRAY || item->kind == VALUE_LIST;
    }
    if (value->depth > MAX_VALUE_DEPTH)
        fail(s, "tuples and structs nest more than %d deep here", MAX_VALUE_DEPTH);
    return value;
}

const struct value *value_tuple(struct spec *s, const struct value *const *items, int count)
{
    return value_group(s, VALUE_TUPLE, items, count);
}

const struct value *value_pair(struct spec *s, enum value_kind kind, const struct value *a, const struct value *b)
{
    const struct value **items = value_items(s, 2);
    items[0] = a;
    items[1] = b;
    return value_group(s, kind, items, 2);
}

const struct value *value_regroup(struct spec *s, const struct value *group, const struct value *const *items)
{
    int same = 0;
    while (same < group->count && items[same] == group->items[same])
        same++;
    if (same == group->count)
        return group;
    struct value *value = value_group(s, group->kind, items, group->count);
    value->record = group->record;
    return value;
}

const struct value *value_from_shape(struct spec *s, const struct ir_shape *shape)
{
    const struct value **items = value_items(s, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++)
        items[axis] = value_int(s, shape->dims[axis]);
    return value_tuple(s, items, shape->rank);
}

bool value_is_a(const struct value *value, const char *name)
{
    const struct decl *decl = value->kind == VALUE_STRUCT ? value->record->decl : NULL;
    return decl && decl->span.source->in_library && strcmp(decl->name, name) == 0;
}

const struct value *value_loosen(struct spec *s, const struct value *value)
{
    if (value->kind != VALUE_TILE || value->tile->shape.rank || !ir_defined_by(value->tile, IR_CONST))
        return value;
    if (value_is_untyped(value))
        return ir_defined_by(value->shadow, IR_CONST) ? value_loosen(s, value_tile(s, value->shadow)) : value;
    enum dtype dtype = value->tile->dtype;
    uint64_t bits = value->tile->op->as.bits;
    if (dtype == DT_BOOL)
        return value_bool(bits);
    if (dtype_is_float(dtype))
        return value_float(s, fold_to_double(dtype, bits));
    return dtype_is_signed(dtype) ? value_int(s, fold_to_int(dtype, bits))
                                  : value_bigint(s, bigint_from_unsigned(s->arena, bits));
}

bool value_const_int(struct spec *s, const struct value *value, int64_t *result)
{
    value = value_loosen(s, value);
    if (value->kind == VALUE_BOOL)
        *result = value->truth;
    else if (value->kind == VALUE_INT && bigint_fits(value->integer, 64, true))
        *result = (int64_t)bigint_wrap(value->integer);
    else
        return false;
    return true;
}

bool value_is_constant(struct spec *s, const struct value *value)
{
    charge(s, 1);
    if (value->kind == VALUE_TILE) {
        const struct ir_value *tile = value_is_untyped(value) ? value->shadow : value->tile;
        return ir_defined_by(tile, IR_CONST) || ir_defined_by(tile, IR_TABLE);
    }
    for (int i = 0; value->holds_tiles && i < value->count; i++)
        if (!value_is_constant(s, value->items[i]))
            return false;
    return value->kind != VALUE_ARRAY && value->kind != VALUE_LIST;
}

static bool tiles_identical(const struct ir_value *a, const struct ir_value *b)
{
    return a == b || (ir_defined_by(a, IR_CONST) && ir_defined_by(b, IR_CONST) && a->dtype == b->dtype &&
                      ir_shape_equal(&a->shape, &b->shape) && a->op->as.bits == b->op->as.bits);
}

static bool items_identical(struct spec *s, const struct value *a, const struct value *b)
{
    if (a->count != b->count || a->record != b->record)
        return false;
    for (int i = 0; i < a->count; i++)
        if (!value_identical(s, a->items[i], b->items[i]))
            return false;
    return true;
}

bool value_identical(struct spec *s, const struct value *a, const struct value *b)
{
    charge(s, 1);
    if (a == b || a->kind != b->kind)
        return a == b;
    switch (a->kind) {
    case VALUE_INT:
        return bigint_compare(a->integer, b->integer) == 0;
    case VALUE_FLOAT:
        return isnan(a->number) ? isnan(b->number)
                                : a->number == b->number && !signbit(a->number) == !signbit(b->number);
    case VALUE_TILE:
        return tiles_identical(a->tile, b->tile) && a->narrows_to == b->narrows_to &&
               (a->shadow && b->shadow ? tiles_identical(a->shadow, b->shadow) : a->shadow == b->shadow);
    case VALUE_STRING:
    case VALUE_UNUSABLE:
        return strcmp(a->string, b->string) == 0;
    case VALUE_DTYPE:
        return element_equal(a->dtype, b->dtype);
    case VALUE_MODULE:
        return a->module == b->module;
    default: /* the other kinds are made once each */
        return value_has_items(a) && items_identical(s, a, b);
    }
}

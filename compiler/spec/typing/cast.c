#include "compiler/spec/typing/overflow.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/typing/typing.h"
#include "compiler/spec/value/record.h"

#include <math.h>

struct cast {
    const char *what; /* names the value of an implicit cast; NULL in an explicit one */
    enum ir_rounding rounding;
};

void require_usable(struct spec *s, const struct element_type *type)
{
    if (type->kind == ELEMENT_OPAQUE)
        fail(s, "elements of dtype %s cannot be computed on", element_name(s->arena, type));
}

static _Noreturn void fail_cast(struct spec *s, const struct value *value, const struct element_type *type,
                                const struct cast *cast)
{
    const char *name = element_name(s->arena, type);
    if (!cast->what)
        fail(s, "cannot cast %s to %s%s", describe(s, value), name,
             value_has_role(value, RECORD_COMPLEX) ? "; take .real, .imag or abs()" : "");
    const char *fix = type->kind == ELEMENT_STRUCT ? "; give a struct or a tuple, with a value for each field"
                      : value->kind == VALUE_TILE  ? arena_printf(s->arena, "; use .astype(%s)", name)
                      : value_is_loose(value)      ? arena_printf(s->arena, "; write %s(%s)", name, repr(s, value))
                                                   : "";
    fail(s, "%s is %s, which does not cast implicitly to %s%s", cast->what, describe(s, value), name, fix);
}

static struct ir_value *cast_number(struct spec *s, const struct value *value, enum dtype dtype,
                                    enum ir_rounding rounding)
{
    if (value_is_loose(value) &&
        (float_has_sign(dtype) ? !float_has_nan(dtype) && isnan(loose_double(s, value)) : loose_double(s, value) < 0))
        fail(s, "%s does not fit in %s, which has no %s", describe(s, value), dtype_name(dtype),
             float_has_sign(dtype) ? "NaN" : "sign");
    if (value->kind == VALUE_INT && dtype == DT_BOOL)
        return ir_int(&s->b, dtype, value->integer.count != 0);
    if (value->kind == VALUE_INT && dtype_is_integer(dtype))
        return ir_const(&s->b, dtype, NULL, bigint_wrap(value->integer));
    if (rounding == ROUND_NEAREST)
        return convert(s, value, dtype);
    struct ir_value *source = dtype == DT_F64 && value_is_untyped(value) ? value->shadow : shown_tile(s, value);
    if (!dtype_is_float(source->dtype) || !dtype_is_float(dtype))
        fail(s, "'rounding_mode' is only for casts between floats, and this is from %s to %s",
             dtype_name(source->dtype), dtype_name(dtype));
    return ir_elementwise(&s->b, IR_CAST, dtype, &source, 1, &(struct ir_arith){ .rounding = rounding });
}

/* What `value` has for a field of the struct `type`; NULL if it has nothing. */
static const struct value *source_field(struct spec *s, const struct value *value, const struct element_type *type,
                                        int field)
{
    if (type->kind == ELEMENT_COMPLEX && value_is_numeric(value))
        return field ? value_int(s, 0) : value;
    if (type->kind == ELEMENT_MASKED && value_has_role(value, RECORD_NA))
        return zero_element(s, type->fields[field].type);
    if (type->kind == ELEMENT_MASKED && value_is_numeric(value))
        return field ? value_bool(true) : value;
    const struct record *record = record_of(s, type);
    if ((value->kind != VALUE_STRUCT && value->kind != VALUE_TUPLE) || value->count != record->count)
        return NULL;
    if (value->kind == VALUE_TUPLE)
        return type->kind == ELEMENT_COMPLEX ? NULL : value->items[field];
    int position = record_field(value->record, record->names[field]);
    return position < 0 ? NULL : read_field(s, value, position);
}

static const struct value *cast_value(struct spec *s, const struct value *value, const struct element_type *type,
                                      const struct cast *cast)
{
    require_usable(s, type);
    if (type->kind == ELEMENT_SCALAR) {
        if (type->dtype == DT_BOOL && !cast->what && value_has_role(value, RECORD_COMPLEX))
            value = apply_comparison(s, AST_NE, value, value_int(s, 0));
        if (cast->what ? !casts_implicitly(s, value, type->dtype) : !value_is_numeric(value))
            fail_cast(s, value, type, cast);
        return track_cast_overflow(s, value, cast_number(s, value, type->dtype, cast->rounding));
    }
    const struct record *record = record_of(s, type);
    const struct value **fields = value_items(s, record->count);
    for (int i = 0; i < record->count; i++) {
        const struct value *field = source_field(s, value, type, i);
        if (!field)
            fail_cast(s, value, type, cast);
        if (type->kind == ELEMENT_COMPLEX && cast->what && !casts_implicitly(s, field, type->dtype))
            fail(s, "%s is %s, which does not cast implicitly to %s; use .astype()", cast->what, describe(s, value),
                 element_name(s->arena, type));
        struct cast inner = *cast;
        if (cast->what)
            inner.what = arena_printf(s->arena, "field '%s' of %s", record->names[i], cast->what);
        fields[i] = cast_value(
            s, field, type->kind == ELEMENT_COMPLEX ? element_scalar(type->dtype) : type->fields[i].type, &inner);
    }
    return make_struct(s, record, fields);
}

const struct value *implicit_cast(struct spec *s, const struct value *value, const struct element_type *type,
                                  const char *what)
{
    return cast_value(s, value, type, &(struct cast){ .what = what });
}

const struct value *explicit_cast(struct spec *s, const struct value *value, const struct element_type *type,
                                  enum ir_rounding rounding)
{
    return cast_value(s, value, type, &(struct cast){ .rounding = rounding });
}

#include "compiler/spec/typing/shadow.h"

#include "compiler/spec/lower/compose.h"
#include "compiler/spec/typing/overflow.h"
#include "compiler/spec/typing/typing.h"
#include "compiler/spec/value/record.h"

const struct value *value_untyped(struct spec *s, struct ir_value *f32, struct ir_value *f64, bool is_scalar_work)
{
    struct value *value = value_new(s, VALUE_TILE);
    value->tile = f32;
    value->shadow = f64;
    value->is_scalar_work = is_scalar_work;
    return value;
}

bool is_cheap_in_float64(const struct spec *s, const struct value *value)
{
    if (s->mode.in_combiner || s->is_function) /* whose scalars are elements */
        return false;
    return value->kind != VALUE_TILE ||
           (!ir_spanned_bits(value->tile) && (!value_is_untyped(value) || value->is_scalar_work));
}

const struct value *as_untyped(struct spec *s, const struct value *value)
{
    if (default_float(s) == DT_F64)
        return value_tile(s, convert(s, value, DT_F64));
    if (value_is_untyped(value))
        return value;
    struct ir_value *f32 = convert(s, value, DT_F32);
    return value_untyped(s, f32, convert(s, value, DT_F64), is_cheap_in_float64(s, value));
}

struct ir_value *shown_tile(struct spec *s, const struct value *value)
{
    bool is_f64 = value->kind == VALUE_FLOAT || (value_is_untyped(value) && is_cheap_in_float64(s, value));
    return is_f64 ? convert(s, value, DT_F64) : tile_of(s, value);
}

unsigned implicit_dtypes(struct spec *s, const struct value *value)
{
    unsigned dtypes = 0;
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        dtypes |= casts_implicitly(s, value, dtype) ? DTYPE_BIT(dtype) : 0;
    return dtypes;
}

const struct value *narrowing_to(struct spec *s, const struct value *value, unsigned dtypes)
{
    enum dtype own = value->tile->dtype;
    dtypes &= ~implicit_dtypes(s, value_tile(s, value->tile));
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (dtype_is_float(dtype) != dtype_is_float(own) || dtype == DT_BOOL || dtype_is_restricted(dtype))
            dtypes &= ~DTYPE_BIT(dtype);
    if (dtypes == value->narrows_to || value_is_untyped(value))
        return value;
    struct value *copy = arena_copy(s->arena, value, 1, sizeof *value);
    copy->narrows_to = dtypes;
    return copy;
}

const struct value *map_numbers(struct spec *s, const struct value *value, number_mapper *mapper)
{
    if (value_is_numeric(value))
        return mapper(s, value);
    if (!value_has_items(value) || value->kind == VALUE_SLICE || value_is_a(value, "_TiledView")) /* stay constant */
        return value;
    charge(s, value->count);
    const struct value **items = value_items(s, value->count);
    for (int i = 0; i < value->count; i++)
        items[i] = map_numbers(s, value->items[i], mapper);
    return value_regroup(s, value, items);
}

static const struct value *only_tile(struct spec *s, const struct value *number)
{
    return number->kind == VALUE_TILE && (number->shadow || number->narrows_to) ? value_tile(s, number->tile) : number;
}

const struct value *without_shadows(struct spec *s, const struct value *value)
{
    return value->kind == VALUE_TILE || value->holds_tiles ? map_numbers(s, value, only_tile) : value;
}

/* What holds for some of an operation's operands. */
struct operand_summary {
    bool is_other, is_typed_float, is_untyped, is_costly, is_inexact, narrows, overflows;
};

static void summarize_operands(struct spec *s, const struct value *value, struct operand_summary *some)
{
    for (int i = 0; value_has_items(value) && i < value->count; i++)
        summarize_operands(s, value->items[i], some);
    if (!value_is_numeric(value)) {
        some->is_other |= value->kind == VALUE_STRUCT;
        return;
    }
    some->is_typed_float |= value_is_typed_float(value);
    some->is_untyped |= value_is_untyped(value);
    some->is_costly |= !is_cheap_in_float64(s, value);
    some->is_inexact |= value->kind == VALUE_FLOAT && (float)value->number != value->number;
    some->narrows |= value->kind == VALUE_TILE && value->narrows_to;
    some->overflows |= overflow_flags(value) != NULL;
}

static unsigned shared_dtypes(struct spec *s, const struct value *value)
{
    unsigned dtypes = value_is_numeric(value) ? implicit_dtypes(s, value) : ~0U;
    for (int i = 0; value->kind == VALUE_TUPLE && i < value->count; i++)
        dtypes &= shared_dtypes(s, value->items[i]);
    return dtypes;
}

static const struct value *in_float64(struct spec *s, const struct value *number)
{
    return value_is_untyped(number) ? value_tile(s, number->shadow) : number;
}

static const struct value *only_flags(struct spec *s, const struct value *number)
{
    struct ir_value *flags = overflow_flags(number);
    struct ir_shape shape = shape_of(s, number);
    return value_tile(s, flags ? flags : ir_const(&s->b, DT_BOOL, &shape, false));
}

static const struct value *propagate_overflow(struct spec *s, const struct value *result, const struct value *operands,
                                              bool folds)
{
    for (int i = 0; i < operands->count; i++) {
        struct ir_value *flags = overflow_flags(operands->items[i]);
        if (flags)
            result = add_overflow(s, result, folds ? reduce_all(s, flags, IR_OR) : flags);
    }
    return result;
}

static const struct value *run_in_float64(struct spec *s, operation *run, const struct value *operands,
                                          const void *context)
{
    s->mode.in_float64 = true;
    const struct value *result = run(s, map_numbers(s, operands, in_float64), context);
    s->mode.in_float64 = false;
    return result;
}

static const struct value *untyped_complex(struct spec *s, const struct value *f32, const struct value *f64)
{
    const struct value *real = value_untyped(s, f32->items[0]->tile, f64->items[0]->tile, false);
    return make_complex(s, real, value_untyped(s, f32->items[1]->tile, f64->items[1]->tile, false));
}

const struct value *run_operation(struct spec *s, enum operation_kind kind, operation *run,
                                  const struct value *operands, const void *context)
{
    struct operand_summary some = { 0 };
    summarize_operands(s, operands, &some);
    const struct value *result = run(s, operands, context);
    if (kind == OPERATION_CALLS && !some.is_typed_float && value_has_role(result, RECORD_COMPLEX) &&
        result->items[0]->kind == VALUE_TILE && result->items[0]->tile->dtype == DT_F32)
        return untyped_complex(s, result, run_in_float64(s, run, operands, context));
    if (result->kind != VALUE_TILE || some.is_other || result->tile->dtype == DT_BOOL)
        return result;
    if (result->tile->dtype == DT_F32 && !some.is_typed_float && kind != OPERATION_ROUNDS) {
        struct ir_value *f64 = run_in_float64(s, run, operands, context)->tile;
        bool is_cheap = !some.is_costly && kind < OPERATION_FOLDS && !ir_spanned_bits(f64);
        bool is_right = kind == OPERATION_MOVES || (kind == OPERATION_SCALES && !some.is_untyped && !some.is_inexact);
        return value_untyped(s, is_cheap && !is_right ? ir_cast(&s->b, f64, DT_F32) : result->tile,
                             ir_cast(&s->b, f64, DT_F64), is_cheap);
    }
    if (some.overflows && dtype_is_integer(result->tile->dtype))
        result = kind == OPERATION_MOVES
                     ? add_overflow(s, result, run(s, map_numbers(s, operands, only_flags), context)->tile)
                     : propagate_overflow(s, result, operands, kind == OPERATION_FOLDS);
    return some.narrows || some.is_untyped ? narrowing_to(s, result, shared_dtypes(s, operands)) : result;
}

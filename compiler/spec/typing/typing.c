/* Promotion and broadcasting. */
#include "compiler/spec/typing/typing.h"

#include "compiler/ir/fold.h"
#include "compiler/spec/flow/flow.h"
#include "compiler/spec/typing/shadow.h"

#include <math.h>

enum category { CATEGORY_BOOL, CATEGORY_INTEGER, CATEGORY_FLOAT };

bool dtype_is_restricted(enum dtype dtype)
{
    return dtype == DT_TF32 || (dtype_is_float(dtype) && dtype_size(dtype) == 1);
}

enum dtype dtype_widened(enum dtype dtype)
{
    return dtype_is_float(dtype) && dtype != DT_F64 ? DT_F32 : dtype;
}

enum dtype dtype_unsigned_of_size(int64_t size)
{
    return size == 1 ? DT_U8 : size == 2 ? DT_U16 : size == 4 ? DT_U32 : DT_U64;
}

enum dtype default_float(const struct spec *s)
{
    return s->mode.at_launch || s->mode.in_float64 ? DT_F64 : DT_F32;
}

static enum category dtype_category(enum dtype dtype)
{
    return dtype == DT_BOOL ? CATEGORY_BOOL : dtype_is_float(dtype) ? CATEGORY_FLOAT : CATEGORY_INTEGER;
}

static enum category loose_category(const struct value *value)
{
    return value->kind == VALUE_BOOL ? CATEGORY_BOOL : value->kind == VALUE_INT ? CATEGORY_INTEGER : CATEGORY_FLOAT;
}

void require_numeric(struct spec *s, const struct value *value, const char *user)
{
    if (!value_is_numeric(value))
        fail(s, "'%s' takes numbers and tiles, got %s%s", user, describe(s, value),
             value->kind == VALUE_ARRAY ? "; load a tile from it first" : "");
}

void require_arithmetic(struct spec *s, enum dtype dtype, const char *user)
{
    if (dtype_is_restricted(dtype))
        fail(s, "'%s' is not defined on %s, which is only for storage and matrix products; use .astype(float32) first",
             user, dtype_name(dtype));
}

static bool integer_fits(struct bigint integer, enum dtype dtype)
{
    if (dtype == DT_BOOL)
        return bigint_fits(integer, 1, false);
    return dtype_is_float(dtype) || bigint_fits(integer, 8 * dtype_size(dtype), dtype_is_signed(dtype));
}

enum dtype dtype_of(struct spec *s, const struct value *value)
{
    if (value->kind == VALUE_TILE)
        return value->tile->dtype;
    if (value->kind != VALUE_INT)
        return value->kind == VALUE_BOOL ? DT_BOOL : default_float(s);
    static const enum dtype candidates[] = { DT_I32, DT_I64, DT_U64 };
    for (size_t i = s->mode.at_launch; i < COUNT_OF(candidates); i++)
        if (integer_fits(value->integer, candidates[i]))
            return candidates[i];
    fail(s, "%s does not fit in 64 bits", describe(s, value));
}

static bool promote_dtypes(enum dtype a, enum dtype b, enum dtype *result)
{
    if (a != b && (dtype_is_restricted(a) || dtype_is_restricted(b)))
        return false;
    if (dtype_category(a) != dtype_category(b)) {
        *result = dtype_category(a) > dtype_category(b) ? a : b;
        return true;
    }
    *result = dtype_size(a) > dtype_size(b) ? a : b;
    return a == b || (dtype_table[a].kind == dtype_table[b].kind && dtype_size(a) != dtype_size(b));
}

bool can_promote(struct spec *s, const struct value *a, const struct value *b)
{
    enum dtype common;
    if (value_is_loose(a) || value_is_loose(b) || promote_dtypes(a->tile->dtype, b->tile->dtype, &common))
        return true;
    /* What counts an unsigned range is an int64 that also goes with unsigned operands. */
    return implicit_dtypes(s, a) & implicit_dtypes(s, b) & DTYPE_BIT(DT_U64);
}

enum dtype promote(struct spec *s, const struct value *a, const struct value *b, const char *user)
{
    require_numeric(s, a, user);
    require_numeric(s, b, user);
    if (value_is_loose(a) != value_is_loose(b)) {
        const struct value *loose = value_is_loose(a) ? a : b;
        enum dtype typed = (value_is_loose(a) ? b : a)->tile->dtype;
        return loose_category(loose) > dtype_category(typed) ? dtype_of(s, loose) : typed;
    }
    if (value_is_loose(a) && (a->kind == VALUE_FLOAT || b->kind == VALUE_FLOAT))
        return default_float(s);
    enum dtype x = dtype_of(s, a), y = dtype_of(s, b), result;
    if (value_is_loose(a) && (x == DT_U64 || y == DT_U64))
        return DT_U64;
    if (promote_dtypes(x, y, &result))
        return result;
    if (!can_promote(s, a, b))
        fail(s, "'%s' cannot mix %s and %s, which have no common dtype; cast one with .astype()", user, dtype_name(x),
             dtype_name(y));
    return x == DT_U64 || y == DT_U64 ? DT_U64 : DT_I64;
}

static bool is_in_range(double number, enum dtype dtype)
{
    double rounded = fold_to_double(dtype, fold_from_double(dtype, number));
    if (rounded == number || isnan(number) || (number < 0 && !float_has_sign(dtype)))
        return rounded == number || isnan(rounded);
    bool saturated = dtype_size(dtype) == 1 && fabs(number) > fold_to_double(dtype, fold_from_double(dtype, 1e9));
    return isfinite(rounded) && !saturated && ilogb(rounded) >= 2 - (1 << (dtype_table[dtype].exponent_bits - 1));
}

enum dtype dtype_reaching(enum dtype dtype, const struct value *operand)
{
    if (!dtype_is_float(dtype) || (operand->kind != VALUE_INT && operand->kind != VALUE_FLOAT))
        return dtype;
    double number = operand->kind == VALUE_INT ? bigint_to_double(operand->integer) : operand->number;
    return is_in_range(number, dtype) ? dtype : is_in_range(number, DT_F32) ? DT_F32 : DT_F64;
}

bool casts_implicitly(struct spec *s, const struct value *value, enum dtype dtype)
{
    enum dtype common;
    if (value_is_untyped(value))
        return dtype_is_float(dtype) && !dtype_is_restricted(dtype);
    if (value->kind == VALUE_TILE)
        return value->narrows_to & DTYPE_BIT(dtype) ||
               (promote_dtypes(value->tile->dtype, dtype, &common) && common == dtype);
    if (value->kind == VALUE_FLOAT)
        return dtype_is_float(dtype);
    return value_is_loose(value) && integer_fits(loose_integer(s, value), dtype);
}

static struct ir_value *number_tile(struct spec *s, enum dtype dtype, double number)
{
    return ir_const(&s->b, dtype, NULL, fold_from_double(dtype, number));
}

struct ir_value *convert(struct spec *s, const struct value *value, enum dtype dtype)
{
    if (value_is_untyped(value) && dtype != DT_F32 && (dtype == DT_F64 || is_cheap_in_float64(s, value)))
        return ir_cast(&s->b, value->shadow, dtype);
    if (value->kind == VALUE_TILE)
        return ir_cast(&s->b, value->tile, dtype);
    if (value->kind == VALUE_FLOAT)
        return number_tile(s, dtype, value->number);
    struct bigint integer = loose_integer(s, value);
    if (!integer_fits(integer, dtype))
        fail(s, "%s does not fit in %s; cast it, as in %s(...), to wrap it, or widen the other operand",
             describe(s, value), dtype_name(dtype), dtype_name(dtype));
    if (!bigint_fits(integer, 64, integer.negative))
        return number_tile(s, dtype,
                           dtype == DT_F64 ? bigint_to_double(integer) : bigint_to_odd_double(s->arena, integer));
    return ir_const(&s->b, dtype, NULL,
                    fold_cast(integer.negative ? DT_I64 : DT_U64, dtype, bigint_wrap(integer), ROUND_NEAREST));
}

struct ir_value *tile_of(struct spec *s, const struct value *value)
{
    return convert(s, value, dtype_of(s, value));
}

void check_shape(struct spec *s, const struct ir_shape *shape)
{
    if (shape->rank > MAX_RANK)
        fail(s, "a tile of rank %d is past the limit of %d", shape->rank, MAX_RANK);
    struct ir_shape padded = ir_padded_shape(shape);
    int bits = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        bits += __builtin_ctz((unsigned)padded.dims[axis]);
    if (bits > __builtin_ctz(MAX_TILE_ELEMENTS))
        fail(s, "a tile of shape %s is too large: the limit is 2^20 (%d) elements%s", repr_shape(s, shape),
             MAX_TILE_ELEMENTS,
             ir_shape_equal(shape, &padded) ? "" : ", with each extent rounded up to a power of two");
}

struct ir_shape broadcast_shapes(struct spec *s, const struct ir_shape *a, const struct ir_shape *b)
{
    const struct ir_shape *shorter = a->rank < b->rank ? a : b;
    struct ir_shape result = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int32_t *extent = &result.dims[result.rank - shorter->rank + axis], other = shorter->dims[axis];
        if (*extent != other && *extent != 1 && other != 1)
            fail(s, "the shapes %s and %s do not broadcast together", repr_shape(s, a), repr_shape(s, b));
        *extent = *extent > other ? *extent : other;
    }
    if (!ir_shape_equal(&result, a) && !ir_shape_equal(&result, b))
        check_shape(s, &result);
    return result;
}

struct ir_shape shape_of(struct spec *s, const struct value *value)
{
    struct ir_shape shape = value->kind == VALUE_TILE ? value->tile->shape : (struct ir_shape){ 0 };
    charge(s, 1);
    for (int i = 0; value_has_items(value) && i < value->count; i++) {
        struct ir_shape item = shape_of(s, value->items[i]);
        shape = broadcast_shapes(s, &shape, &item);
    }
    return shape;
}

static struct ir_value *broadcast_tile(struct spec *s, void *shape, struct ir_value *tile, struct ir_value *same)
{
    (void)same;
    return ir_broadcast(&s->b, tile, shape);
}

const struct value *broadcast_value(struct spec *s, const struct value *value, const struct ir_shape *shape,
                                    const char *what)
{
    struct ir_shape from = shape_of(s, value);
    bool fits = from.rank <= shape->rank;
    for (int axis = 0; fits && axis < from.rank; axis++)
        fits = from.dims[axis] == 1 || from.dims[axis] == shape->dims[shape->rank - from.rank + axis];
    if (!fits)
        fail(s, "%s has shape %s, which does not broadcast to %s", what, repr_shape(s, &from), repr_shape(s, shape));
    return zip_tiles(s, value, value, broadcast_tile, (void *)shape);
}

struct ir_value *elementwise(struct spec *s, enum ir_opcode code, struct ir_value *const *operands, int count,
                             const struct ir_arith *arith)
{
    struct ir_shape shape = operands[0]->shape;
    for (int i = 1; i < count; i++)
        shape = broadcast_shapes(s, &shape, &operands[i]->shape);
    struct ir_value *alike[3];
    for (int i = 0; i < count; i++)
        alike[i] = operands[i]->shape.rank ? ir_broadcast(&s->b, operands[i], &shape) : operands[i];
    enum dtype dtype = ir_is_comparison(code) ? DT_BOOL : operands[count - 1]->dtype;
    return ir_elementwise(&s->b, code, dtype, alike, count, arith);
}

struct ir_value *negation(struct spec *s, struct ir_value *truth)
{
    return ir_binary(&s->b, IR_XOR, truth, ir_int(&s->b, DT_BOOL, 1));
}

struct ir_value *exact_binary(struct spec *s, enum ir_opcode code, struct ir_value *x, struct ir_value *y)
{
    return elementwise(s, code, (struct ir_value *[]){ x, y }, 2, &(struct ir_arith){ .no_wrap = true });
}

struct ir_value *bitcast(struct spec *s, struct ir_value *x, enum dtype dtype)
{
    if (x->dtype == DT_BOOL || dtype == DT_BOOL)
        return ir_cast(&s->b, x, dtype);
    return ir_elementwise(&s->b, IR_BITCAST, dtype, &x, 1, NULL);
}

struct ir_value *math_function(struct spec *s, struct ir_value *const *operands, struct ir_arith arith)
{
    enum dtype dtype = operands[0]->dtype;
    int count = ir_math_table[arith.function].operands;
    struct ir_value *wide[2];
    for (int i = 0; i < count; i++)
        wide[i] = ir_cast(&s->b, operands[i], dtype_widened(dtype));
    struct ir_value *result = elementwise(s, IR_MATH, wide, count, &arith);
    return ir_elementwise(&s->b, IR_CAST, dtype, &result, 1,
                          &(struct ir_arith){ .rounding = dtype == result->dtype ? ROUND_NEAREST : arith.rounding });
}

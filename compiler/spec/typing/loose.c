/* Arithmetic on loose constants, which follows Python's. */
#include "compiler/spec/typing/typing.h"

#include <math.h>

double loose_double(struct spec *s, const struct value *value)
{
    if (value->kind != VALUE_INT)
        return value->kind == VALUE_BOOL ? value->truth : value->number;
    double number = bigint_to_double(value->integer);
    if (isinf(number))
        fail(s, "this integer is too large to convert to a float");
    return number;
}

struct bigint loose_integer(struct spec *s, const struct value *value)
{
    return value->kind == VALUE_BOOL ? bigint_from_int(s->arena, value->truth) : value->integer;
}

static double floor_remainder(double x, double y)
{
    double remainder = fmod(x, y);
    if (remainder == 0)
        return copysign(0, y);
    return (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

static double floor_quotient(double x, double y)
{
    double remainder = fmod(x, y);
    double quotient = (x - remainder) / y - (remainder != 0 && (remainder < 0) != (y < 0));
    return quotient == 0 ? copysign(0, x / y) : rint(quotient);
}

static double float_binary(struct spec *s, enum ast_operator op, double x, double y)
{
    switch (op) {
    case AST_ADD:
        return x + y;
    case AST_SUB:
        return x - y;
    case AST_MUL:
        return x * y;
    case AST_DIV:
        return x / y;
    case AST_FLOORDIV:
        return floor_quotient(x, y);
    case AST_MOD:
        return floor_remainder(x, y);
    case AST_POW:
        if (x == 0 && y < 0 && isfinite(y))
            fail(s, "division by zero: zero has no negative power");
        return pow(x, y);
    default:
        fail(s, "'%s' takes integers, not floats", ast_operator_spelling(op));
    }
}

static const struct value *integer_power(struct spec *s, const struct value *base, struct bigint exponent)
{
    const struct value *result = value_int(s, 1);
    for (int bit = bigint_bit_length(exponent) - 1; bit >= 0; bit--) {
        result = loose_binary(s, AST_MUL, result, result);
        if (exponent.limbs[bit / 32] >> bit % 32 & 1)
            result = loose_binary(s, AST_MUL, result, base);
    }
    return result;
}

static struct bigint integer_shift(struct spec *s, enum ast_operator op, struct bigint x, struct bigint count)
{
    if (count.negative)
        fail(s, "a constant cannot be shifted by a negative count");
    bool is_huge = !bigint_fits(count, 32, true) || bigint_wrap(count) > MAX_INTEGER_BITS;
    int bits = is_huge ? MAX_INTEGER_BITS + 1 : (int)bigint_wrap(count);
    charge(s, op == AST_SHL ? bits / 256 : 0);
    return (op == AST_SHL ? bigint_shift_left : bigint_shift_right)(s->arena, x, bits);
}

static struct bigint integer_binary(struct spec *s, enum ast_operator op, struct bigint x, struct bigint y)
{
    struct bigint quotient, remainder;
    switch (op) {
    case AST_ADD:
    case AST_SUB:
        return bigint_add(s->arena, x, op == AST_ADD ? y : bigint_negate(y));
    case AST_MUL:
        return bigint_multiply(s->arena, x, y);
    case AST_FLOORDIV:
    case AST_MOD:
        quotient = bigint_divide(s->arena, x, y, &remainder);
        return op == AST_MOD ? remainder : quotient;
    case AST_SHL:
    case AST_SHR:
        return integer_shift(s, op, x, y);
    default:
        return bigint_logic(s->arena, op == AST_BITAND ? BIGINT_AND : op == AST_BITOR ? BIGINT_OR : BIGINT_XOR, x, y);
    }
}

const struct value *loose_binary(struct spec *s, enum ast_operator op, const struct value *a, const struct value *b)
{
    bool divides = op == AST_DIV || op == AST_FLOORDIV || op == AST_MOD;
    if (divides && !truth_of(s, b)->truth)
        fail(s, "division by zero");
    if (a->kind == VALUE_FLOAT || b->kind == VALUE_FLOAT || (op == AST_POW && loose_integer(s, b).negative))
        return value_float(s, float_binary(s, op, loose_double(s, a), loose_double(s, b)));
    struct bigint x = loose_integer(s, a), y = loose_integer(s, b);
    charge(s, (x.count + 1) * (y.count + 1) / (divides ? 1 : 8));
    if (op == AST_DIV)
        return value_float(s, bigint_ratio(s->arena, x, y));
    if (op == AST_POW)
        return integer_power(s, a, y);
    struct bigint result = integer_binary(s, op, x, y);
    bool is_logic = op == AST_BITAND || op == AST_BITOR || op == AST_BITXOR;
    return is_logic && a->kind == VALUE_BOOL && b->kind == VALUE_BOOL ? value_bool(result.count)
                                                                      : value_bigint(s, result);
}

#include "compiler/ir/fold.h"

#include <fenv.h>
#include <math.h>

/* Holds every value of every integer dtype. */
__extension__ typedef __int128 wide_int;
__extension__ typedef unsigned __int128 wide_uint;

static wide_int widen(enum dtype dtype, uint64_t bits)
{
    return dtype_is_signed(dtype) ? (wide_int)fold_to_int(dtype, bits) : (wide_int)bits;
}

static wide_int floor_divide(wide_int x, wide_int y)
{
    return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

/* Only as many low bits of the result count as the dtype has. */
static wide_int integer_arithmetic(enum ir_opcode code, int width, wide_int x, wide_int y)
{
    bool shifts_all_out = y < 0 || y >= width;
    switch (code) {
    case IR_ADD:
        return x + y;
    case IR_SUB:
        return x - y;
    case IR_MUL:
        return (uint64_t)((wide_uint)x * (wide_uint)y);
    case IR_MUL_HIGH:
        return (wide_int)((wide_uint)x * (wide_uint)y >> width);
    case IR_FLOOR_DIV:
        return y ? floor_divide(x, y) : 0;
    case IR_MOD:
        return y ? x - floor_divide(x, y) * y : 0;
    case IR_MIN:
        return x < y ? x : y;
    case IR_MAX:
        return x > y ? x : y;
    case IR_NEG:
        return -x;
    case IR_ABS:
        return x < 0 ? -x : x;
    case IR_AND:
        return x & y;
    case IR_OR:
        return x | y;
    case IR_XOR:
        return x ^ y;
    case IR_SHL:
        return shifts_all_out ? 0 : (uint64_t)x << y;
    case IR_SHR:
        return x >> (shifts_all_out ? width : y);
    case IR_POPCOUNT:
        return __builtin_popcountll((uint64_t)x << (64 - width));
    case IR_LEADING_ZEROS:
        return x ? __builtin_clzll((uint64_t)x << (64 - width)) : width;
    case IR_EQ:
        return x == y;
    case IR_NE:
        return x != y;
    case IR_LT:
        return x < y;
    case IR_LE:
        return x <= y;
    default:
        return x;
    }
}

static double reciprocal_sqrt(double x)
{
    return 1 / sqrt(x);
}

static const union {
    double (*unary)(double);
    double (*binary)(double, double);
} math_functions[] = {
    [MATH_SQRT] = { sqrt },
    [MATH_RSQRT] = { reciprocal_sqrt },
    [MATH_CBRT] = { cbrt },
    [MATH_EXP] = { exp },
    [MATH_EXP2] = { exp2 },
    [MATH_EXPM1] = { expm1 },
    [MATH_LOG] = { log },
    [MATH_LOG2] = { log2 },
    [MATH_LOG10] = { log10 },
    [MATH_LOG1P] = { log1p },
    [MATH_SIN] = { sin },
    [MATH_COS] = { cos },
    [MATH_TAN] = { tan },
    [MATH_ASIN] = { asin },
    [MATH_ACOS] = { acos },
    [MATH_ATAN] = { atan },
    [MATH_SINH] = { sinh },
    [MATH_COSH] = { cosh },
    [MATH_TANH] = { tanh },
    [MATH_ERF] = { erf },
    [MATH_ERFC] = { erfc },
    [MATH_FLOOR] = { floor },
    [MATH_CEIL] = { ceil },
    [MATH_TRUNC] = { trunc },
    [MATH_RINT] = { rint },
    [MATH_ATAN2] = { .binary = atan2 },
    [MATH_HYPOT] = { .binary = hypot },
    [MATH_POW] = { .binary = pow },
    [MATH_FMOD] = { .binary = fmod },
};

static double extremum(bool greatest, double x, double y, bool propagate_nan)
{
    if (isnan(x) || isnan(y))
        return (isnan(x) != 0) == propagate_nan ? x : y;
    bool below = x < y || (x == y && signbit(x));
    return below == greatest ? y : x;
}

/* The operands are volatile so that the work stays between the changes of rounding mode around it. */
static double float_arithmetic(enum ir_opcode code, const volatile double *x, const struct ir_arith *arith)
{
    switch (code) {
    case IR_ADD:
        return x[0] + x[1];
    case IR_SUB:
        return x[0] - x[1];
    case IR_MUL:
        return x[0] * x[1];
    case IR_DIV:
        return x[0] / x[1];
    case IR_FMA:
        return fma(x[0], x[1], x[2]);
    case IR_MIN:
    case IR_MAX:
        return extremum(code == IR_MAX, x[0], x[1], arith->propagate_nan);
    case IR_EQ:
        return x[0] == x[1];
    case IR_NE:
        return x[0] != x[1];
    case IR_LT:
        return x[0] < x[1];
    case IR_LE:
        return x[0] <= x[1];
    default:
        if (ir_math_table[arith->function].operands == 2)
            return math_functions[arith->function].binary(x[0], x[1]);
        return math_functions[arith->function].unary(x[0]);
    }
}

static int host_rounding(enum ir_rounding rounding)
{
    static const int modes[] = { [ROUND_ZERO] = FE_TOWARDZERO, [ROUND_DOWN] = FE_DOWNWARD, [ROUND_UP] = FE_UPWARD };
    return rounding >= ROUND_ZERO && rounding <= ROUND_UP ? modes[rounding] : FE_TONEAREST;
}

/* Works in float64. For a narrower result an inexact one is rounded to odd, which a second rounding cannot spoil. */
static uint64_t fold_float(enum ir_opcode code, enum dtype result, const double *x, const struct ir_arith *arith)
{
    bool correctly_rounded = code != IR_MATH || arith->function == MATH_SQRT;
    enum ir_rounding rounding = correctly_rounded ? arith->rounding : ROUND_NEAREST;
    fenv_t host;
    (void)fegetenv(&host);
    (void)fesetenv(FE_DFL_ENV); /* the host program may flush subnormals, or trap */
    (void)fesetround(host_rounding(rounding));
    volatile double value = float_arithmetic(code, x, arith);
    bool to_odd = correctly_rounded && result != DT_F64 && fetestexcept(FE_INEXACT);
    if (to_odd) {
        (void)fesetround(FE_TOWARDZERO);
        value = float_arithmetic(code, x, arith);
    }
    (void)fesetenv(&host);
    return fold_cast(DT_F64, result, fold_from_double(DT_F64, value) | to_odd, rounding);
}

static uint64_t sign_bit(enum dtype dtype)
{
    return UINT64_C(1) << (8 * dtype_size(dtype) - 1);
}

static uint64_t flush(enum dtype dtype, uint64_t bits, const struct ir_arith *arith)
{
    if (!arith->flush_to_zero || !dtype_is_float(dtype))
        return bits;
    uint64_t smallest_normal = sign_bit(dtype) >> dtype_table[dtype].exponent_bits;
    return (bits & ~sign_bit(dtype)) < smallest_normal ? bits & sign_bit(dtype) : bits;
}

uint64_t fold_elementwise(enum ir_opcode code, enum dtype result, enum dtype input, const uint64_t *operands,
                          const struct ir_arith *arith)
{
    static const struct ir_arith default_arith;
    arith = arith ? arith : &default_arith;
    if (code == IR_SELECT)
        return operands[operands[0] ? 1 : 2];
    if (code == IR_BITCAST || code == IR_ASSUME)
        return operands[0];
    uint64_t first = flush(input, operands[0], arith);
    if (code == IR_CAST)
        return flush(result, fold_cast(input, result, first, arith->rounding), arith);
    int count = code == IR_MATH ? ir_math_table[arith->function].operands : ir_op_table[code].operands;
    if (!dtype_is_float(input)) {
        wide_int second = count > 1 ? widen(input, operands[1]) : 0;
        return fold_from_int(result,
                             (int64_t)integer_arithmetic(code, 8 * dtype_size(input), widen(input, first), second));
    }
    if (code == IR_NEG)
        return first ^ sign_bit(input);
    if (code == IR_ABS)
        return first & ~sign_bit(input);
    double x[IR_MAX_ELEMENTWISE_OPERANDS] = { 0 };
    for (int i = 0; i < count; i++)
        x[i] = fold_to_double(input, flush(input, operands[i], arith));
    return flush(result, fold_float(code, result, x, arith), arith);
}

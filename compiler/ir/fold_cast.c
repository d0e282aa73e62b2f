/* Casts in integer arithmetic alone, so that the host's floating-point modes cannot affect them. */
#include "compiler/ir/fold.h"

#include <string.h>

/* A value of any dtype, exactly: a finite one is magnitude * 2^exponent. */
struct number {
    enum { FINITE, INFINITE, NOT_A_NUMBER } kind;
    bool negative;
    uint64_t magnitude;
    int exponent;
};

static uint64_t low_bits(int count)
{
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

static int exponent_bias(const struct dtype_info *info)
{
    return (1 << (info->exponent_bits - 1)) - 1;
}

static struct number decode_float(enum dtype dtype, uint64_t bits)
{
    const struct dtype_info *info = &dtype_table[dtype];
    if (dtype == DT_TF32)
        bits >>= TF32_IGNORED_BITS;
    uint64_t fraction = bits & low_bits(info->fraction_bits);
    uint64_t field = (bits >> info->fraction_bits) & low_bits(info->exponent_bits);
    struct number x = { .negative =
                            float_has_sign(dtype) && (bits >> (info->fraction_bits + info->exponent_bits)) & 1 };
    if ((field << info->fraction_bits | fraction) > float_largest_code(dtype)) {
        x.kind = fraction || !float_has_infinity(dtype) ? NOT_A_NUMBER : INFINITE;
        return x;
    }
    bool is_normal = field || dtype == DT_E8M0;
    x.magnitude = is_normal ? fraction | UINT64_C(1) << info->fraction_bits : fraction;
    x.exponent = (is_normal ? (int)field : 1) - exponent_bias(info) - info->fraction_bits;
    return x;
}

static struct number decode(enum dtype dtype, uint64_t bits)
{
    if (dtype_is_float(dtype))
        return decode_float(dtype, bits);
    int width = 8 * dtype_size(dtype);
    bool negative = dtype_is_signed(dtype) && (bits >> (width - 1)) & 1;
    return (struct number){ .negative = negative, .magnitude = (negative ? -bits : bits) & low_bits(width) };
}

static bool rounds_toward_zero(enum ir_rounding rounding, bool negative)
{
    return rounding == ROUND_ZERO || rounding == (negative ? ROUND_UP : ROUND_DOWN);
}

/* The magnitude divided by 2^shift. */
static uint64_t shift_rounded(struct number x, int shift, enum ir_rounding rounding)
{
    if (shift <= 0)
        return x.magnitude << -shift;
    uint64_t kept = shift < 64 ? x.magnitude >> shift : 0;
    uint64_t lost = x.magnitude & low_bits(shift);
    if (!lost || rounds_toward_zero(rounding, x.negative))
        return kept;
    if (rounding == ROUND_UP || rounding == ROUND_DOWN)
        return kept + 1;
    if (shift > 64)
        return kept;
    uint64_t half = UINT64_C(1) << (shift - 1);
    return kept + (lost > half || (lost == half && (rounding == ROUND_AWAY || kept & 1)));
}

static uint64_t encode_magnitude(enum dtype dtype, struct number x, enum ir_rounding rounding)
{
    const struct dtype_info *info = &dtype_table[dtype];
    uint64_t infinity = low_bits(info->exponent_bits) << info->fraction_bits;
    uint64_t all_ones = infinity | low_bits(info->fraction_bits);
    uint64_t largest = float_largest_code(dtype);
    if (x.kind == NOT_A_NUMBER)
        return info->size == 1 ? all_ones : infinity | UINT64_C(1) << (info->fraction_bits - 1);
    if (x.kind == INFINITE)
        return float_has_infinity(dtype) ? infinity : largest;
    if (!x.magnitude)
        return 0;
    int lowest = (dtype != DT_E8M0) - exponent_bias(info);
    int leading = x.exponent + 63 - __builtin_clzll(x.magnitude);
    leading = leading < lowest ? lowest : leading;
    /* The significand's leading bit, and any carry out of it, add to the exponent field. */
    uint64_t bits = ((uint64_t)(leading - lowest) << info->fraction_bits) +
                    shift_rounded(x, leading - info->fraction_bits - x.exponent, rounding);
    if (dtype == DT_E8M0 && bits) /* it has no zero, so its codes start at the lowest normal value */
        bits--;
    if (bits <= largest)
        return bits;
    return info->size == 1 || rounds_toward_zero(rounding, x.negative) ? largest : infinity;
}

static uint64_t encode_float(enum dtype dtype, struct number x, enum ir_rounding rounding)
{
    const struct dtype_info *info = &dtype_table[dtype];
    x.negative &= float_has_sign(dtype) && (x.kind != NOT_A_NUMBER || float_has_nan(dtype));
    uint64_t sign = (uint64_t)x.negative << (info->exponent_bits + info->fraction_bits);
    return (sign | encode_magnitude(dtype, x, rounding)) << (dtype == DT_TF32 ? TF32_IGNORED_BITS : 0);
}

static uint64_t truncate_saturating(enum dtype dtype, struct number x)
{
    if (x.kind == NOT_A_NUMBER || (x.kind == FINITE && !x.magnitude))
        return 0;
    int width = 8 * dtype_size(dtype);
    uint64_t limit = x.negative ? 0 : low_bits(width);
    if (dtype_is_signed(dtype))
        limit = low_bits(width - 1) + x.negative;
    bool huge = x.kind == INFINITE || x.exponent > __builtin_clzll(x.magnitude);
    uint64_t magnitude = huge ? limit : shift_rounded(x, -x.exponent, ROUND_ZERO);
    magnitude = magnitude > limit ? limit : magnitude;
    return (x.negative ? -magnitude : magnitude) & low_bits(width);
}

uint64_t fold_cast(enum dtype from, enum dtype to, uint64_t bits, enum ir_rounding rounding)
{
    if (from == to)
        return bits;
    struct number x = decode(from, bits);
    if (to == DT_BOOL)
        return x.kind != FINITE || x.magnitude;
    if (dtype_is_float(to))
        return encode_float(to, x, dtype_is_float(from) ? rounding : ROUND_NEAREST);
    if (dtype_is_float(from))
        return truncate_saturating(to, x);
    return (x.negative ? -x.magnitude : x.magnitude) & low_bits(8 * dtype_size(to));
}

uint64_t fold_from_double(enum dtype dtype, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return fold_cast(DT_F64, dtype, bits, ROUND_NEAREST);
}

uint64_t fold_from_int(enum dtype dtype, int64_t value)
{
    return fold_cast(DT_I64, dtype, (uint64_t)value, ROUND_NEAREST);
}

double fold_to_double(enum dtype dtype, uint64_t bits)
{
    double value;
    bits = fold_cast(dtype, DT_F64, bits, ROUND_NEAREST);
    memcpy(&value, &bits, sizeof value);
    return value;
}

int64_t fold_to_int(enum dtype dtype, uint64_t bits)
{
    return (int64_t)fold_cast(dtype, DT_I64, bits, ROUND_NEAREST);
}

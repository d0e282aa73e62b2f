#include "compiler/spec/value/bigint.h"

#include <math.h>

enum { LIMB_BITS = 32, WORD_BITS = 64, MANTISSA_BITS = 53, DIGITS_PER_LIMB = 10 };

static struct bigint trimmed(const uint32_t *limbs, int count, bool negative)
{
    while (count && !limbs[count - 1])
        count--;
    return (struct bigint){ limbs, count, negative && count };
}

static uint32_t limb(struct bigint x, int index)
{
    return index >= 0 && index < x.count ? x.limbs[index] : 0;
}

/* The 32 bits of the magnitude from bit `first` up, which may lie below bit 0. */
static uint32_t window(struct bigint x, int first)
{
    int offset = first & (LIMB_BITS - 1);
    int index = (first - offset) / LIMB_BITS;
    return (uint32_t)(((uint64_t)limb(x, index + 1) << LIMB_BITS | limb(x, index)) >> offset);
}

static bool has_bits_below(struct bigint x, int bit)
{
    for (int i = 0; i < x.count; i++)
        if (x.limbs[i])
            return i * LIMB_BITS + __builtin_ctz(x.limbs[i]) < bit;
    return false;
}

struct bigint bigint_from_unsigned(struct arena *arena, uint64_t value)
{
    uint32_t limbs[] = { (uint32_t)value, (uint32_t)(value >> LIMB_BITS) };
    return trimmed(arena_copy(arena, limbs, 2, sizeof *limbs), 2, false);
}

struct bigint bigint_from_int(struct arena *arena, int64_t value)
{
    struct bigint x = bigint_from_unsigned(arena, value < 0 ? -(uint64_t)value : (uint64_t)value);
    return value < 0 ? bigint_negate(x) : x;
}

struct bigint bigint_from_double(struct arena *arena, double value)
{
    int exponent;
    double fraction = frexp(value, &exponent);
    if (exponent <= MANTISSA_BITS)
        return bigint_from_int(arena, (int64_t)value);
    struct bigint mantissa = bigint_from_int(arena, (int64_t)ldexp(fraction, MANTISSA_BITS));
    return bigint_shift_left(arena, mantissa, exponent - MANTISSA_BITS);
}

int bigint_bit_length(struct bigint x)
{
    return x.count ? x.count * LIMB_BITS - __builtin_clz(x.limbs[x.count - 1]) : 0;
}

bool bigint_fits(struct bigint x, int bits, bool is_signed)
{
    int length = bigint_bit_length(x);
    if (!is_signed)
        return !x.negative && length <= bits;
    return length < bits || (x.negative && length == bits && !has_bits_below(x, bits - 1));
}

uint64_t bigint_wrap(struct bigint x)
{
    uint64_t magnitude = (uint64_t)limb(x, 1) << LIMB_BITS | limb(x, 0);
    return x.negative ? -magnitude : magnitude;
}

/* `inexact` says that a fraction lies below x, which then has more bits than a double keeps. */
static double scaled_to_double(struct bigint x, bool inexact, int exponent)
{
    int dropped = bigint_bit_length(x) - WORD_BITS;
    uint64_t top = (uint64_t)window(x, dropped + LIMB_BITS) << LIMB_BITS | window(x, dropped);
    double magnitude = ldexp((double)(top | (inexact || has_bits_below(x, dropped))), dropped + exponent);
    return x.negative ? -magnitude : magnitude;
}

double bigint_to_double(struct bigint x)
{
    return scaled_to_double(x, false, 0);
}

double bigint_to_odd_double(struct arena *arena, struct bigint x)
{
    int dropped = bigint_bit_length(x) - MANTISSA_BITS;
    struct bigint kept = bigint_shift_right(arena, x, dropped);
    return ldexp((double)((int64_t)bigint_wrap(kept) | has_bits_below(x, dropped)), dropped);
}

double bigint_ratio(struct arena *arena, struct bigint x, struct bigint y)
{
    bool negative = x.negative != y.negative;
    int scale = WORD_BITS + bigint_bit_length(y);
    struct bigint remainder;
    x.negative = y.negative = false;
    struct bigint quotient = bigint_divide(arena, bigint_shift_left(arena, x, scale), y, &remainder);
    double magnitude = scaled_to_double(quotient, remainder.count, -scale);
    return negative ? -magnitude : magnitude;
}

/* Divides in place, and gives the remainder. */
static uint32_t divide_by_limb(uint32_t *limbs, int count, uint32_t divisor)
{
    uint64_t rest = 0;
    for (int i = count - 1; i >= 0; i--) {
        rest = rest << LIMB_BITS | limbs[i];
        limbs[i] = (uint32_t)(rest / divisor);
        rest %= divisor;
    }
    return (uint32_t)rest;
}

const char *bigint_text(struct arena *arena, struct bigint x)
{
    uint32_t *limbs = arena_copy(arena, x.limbs, x.count, sizeof *limbs);
    size_t size = (size_t)x.count * DIGITS_PER_LIMB + sizeof "-0";
    char *text = ARENA_ARRAY(arena, char, size) + size - 1;
    int count = x.count;
    do {
        *--text = (char)('0' + divide_by_limb(limbs, count, 10));
        count = trimmed(limbs, count, false).count;
    } while (count);
    if (x.negative)
        *--text = '-';
    return text;
}

static int compare_magnitudes(struct bigint x, struct bigint y)
{
    for (int i = (x.count > y.count ? x.count : y.count) - 1; i >= 0; i--)
        if (limb(x, i) != limb(y, i))
            return limb(x, i) < limb(y, i) ? -1 : 1;
    return 0;
}

int bigint_compare(struct bigint x, struct bigint y)
{
    if (x.negative != y.negative)
        return x.negative ? -1 : 1;
    return x.negative ? compare_magnitudes(y, x) : compare_magnitudes(x, y);
}

struct bigint bigint_negate(struct bigint x)
{
    return trimmed(x.limbs, x.count, !x.negative);
}

/* sum = |x| + sign * |y|, which is not negative. `sum` may be x's own limbs. */
static void accumulate(uint32_t *sum, int count, struct bigint x, int sign, struct bigint y)
{
    int64_t carry = 0;
    for (int i = 0; i < count; i++) {
        carry += (int64_t)limb(x, i) + sign * (int64_t)limb(y, i);
        sum[i] = (uint32_t)carry;
        carry >>= LIMB_BITS;
    }
}

struct bigint bigint_add(struct arena *arena, struct bigint x, struct bigint y)
{
    if (compare_magnitudes(x, y) < 0)
        return bigint_add(arena, y, x);
    uint32_t *sum = ARENA_ARRAY(arena, uint32_t, x.count + 1);
    accumulate(sum, x.count + 1, x, x.negative == y.negative ? 1 : -1, y);
    return trimmed(sum, x.count + 1, x.negative);
}

struct bigint bigint_multiply(struct arena *arena, struct bigint x, struct bigint y)
{
    uint32_t *product = ARENA_ARRAY(arena, uint32_t, x.count + y.count);
    for (int i = 0; i < x.count; i++) {
        uint64_t carry = 0;
        for (int j = 0; j <= y.count; j++) {
            carry += product[i + j] + (uint64_t)x.limbs[i] * limb(y, j);
            product[i + j] = (uint32_t)carry;
            carry >>= LIMB_BITS;
        }
    }
    return trimmed(product, x.count + y.count, x.negative != y.negative);
}

/* Turns the dividend in `limbs` into the quotient, a bit at a time. `rest` has one limb more than y. */
static void divide_by_bits(uint32_t *limbs, int count, struct bigint y, uint32_t *rest)
{
    struct bigint running = { rest, y.count + 1, false };
    for (int bit = count * LIMB_BITS - 1; bit >= 0; bit--) {
        uint32_t *word = &limbs[bit / LIMB_BITS], mask = 1U << bit % LIMB_BITS;
        accumulate(rest, running.count, running, 1, running);
        rest[0] |= (*word & mask) != 0;
        *word &= ~mask;
        if (compare_magnitudes(running, y) >= 0) {
            accumulate(rest, running.count, running, -1, y);
            *word |= mask;
        }
    }
}

struct bigint bigint_divide(struct arena *arena, struct bigint x, struct bigint y, struct bigint *remainder)
{
    uint32_t *limbs = arena_copy(arena, x.limbs, x.count, sizeof *limbs);
    uint32_t *rest = ARENA_ARRAY(arena, uint32_t, y.count + 1);
    if (y.count == 1)
        rest[0] = divide_by_limb(limbs, x.count, y.limbs[0]);
    else
        divide_by_bits(limbs, x.count, y, rest);
    struct bigint quotient = trimmed(limbs, x.count, x.negative != y.negative);
    *remainder = trimmed(rest, y.count + 1, x.negative);
    if (!remainder->count || x.negative == y.negative)
        return quotient;
    *remainder = bigint_add(arena, *remainder, y);
    return bigint_add(arena, quotient, bigint_from_int(arena, -1));
}

/* Moves the magnitude up by `bits`, which may be negative. */
static struct bigint shifted(struct arena *arena, struct bigint x, int bits)
{
    int length = bigint_bit_length(x) + bits;
    int count = length > 0 ? length / LIMB_BITS + 1 : 0;
    uint32_t *limbs = ARENA_ARRAY(arena, uint32_t, count);
    for (int i = 0; i < count; i++)
        limbs[i] = window(x, i * LIMB_BITS - bits);
    return trimmed(limbs, count, x.negative);
}

struct bigint bigint_shift_left(struct arena *arena, struct bigint x, int bits)
{
    return shifted(arena, x, bits);
}

struct bigint bigint_shift_right(struct arena *arena, struct bigint x, int bits)
{
    struct bigint truncated = shifted(arena, x, -bits);
    return x.negative && has_bits_below(x, bits) ? bigint_add(arena, truncated, bigint_from_int(arena, -1)) : truncated;
}

/* Between a magnitude and its two's complement, in either direction. */
static uint32_t *complement(struct arena *arena, struct bigint x, int count)
{
    uint32_t *limbs = ARENA_ARRAY(arena, uint32_t, count);
    accumulate(limbs, count, (struct bigint){ 0 }, x.negative ? -1 : 1, x);
    return limbs;
}

struct bigint bigint_logic(struct arena *arena, enum bigint_logic op, struct bigint x, struct bigint y)
{
    int count = (x.count > y.count ? x.count : y.count) + 1;
    uint32_t *a = complement(arena, x, count);
    const uint32_t *b = complement(arena, y, count);
    for (int i = 0; i < count; i++)
        a[i] = op == BIGINT_AND ? a[i] & b[i] : op == BIGINT_OR ? a[i] | b[i] : a[i] ^ b[i];
    bool negative = a[count - 1] >> (LIMB_BITS - 1);
    return trimmed(complement(arena, (struct bigint){ a, count, negative }, count), count, negative);
}

/* Small functions of integers and bit masks. */
#ifndef TILE_BASE_BITS_H
#define TILE_BASE_BITS_H

#include <stdint.h>

static inline uint32_t bit(int position)
{
    return 1U << position;
}

static inline uint32_t low_bits(int count)
{
    return bit(count) - 1;
}

static inline uint32_t lowest_bit(uint32_t mask)
{
    return mask & -mask;
}

static inline uint32_t highest_bit(uint32_t mask)
{
    return mask ? bit(31 - __builtin_clz(mask)) : 0;
}

/* The position of the lowest bit that is set. */
static inline int log2_of(uint64_t power)
{
    return __builtin_ctzll(power);
}

/* The least one that is at least `count`, which is positive. */
static inline int64_t next_power_of_two(int64_t count)
{
    return count == 1 ? 1 : INT64_C(2) << (63 - __builtin_clzll((uint64_t)count - 1));
}

static inline int64_t ceil_div(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

static inline int64_t round_up(int64_t count, int64_t size)
{
    return ceil_div(count, size) * size;
}

static inline int64_t lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* The subset of `mask` after `subset` in counting order; zero after the last. */
static inline uint32_t next_subset(uint32_t subset, uint32_t mask)
{
    return (subset - mask) & mask;
}

#endif

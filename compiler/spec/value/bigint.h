/* Integers of any size, with Python's arithmetic. They are immutable, and their limbs live in an arena. */
#ifndef TILE_SPEC_VALUE_BIGINT_H
#define TILE_SPEC_VALUE_BIGINT_H

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

struct bigint {
    const uint32_t *limbs; /* the magnitude, lowest first, with no zero on top */
    int count;
    bool negative;
};

enum bigint_logic { BIGINT_AND, BIGINT_OR, BIGINT_XOR };

struct bigint bigint_from_int(struct arena *arena, int64_t value);
struct bigint bigint_from_unsigned(struct arena *arena, uint64_t value);
/* Truncates a finite `value`. */
struct bigint bigint_from_double(struct arena *arena, double value);

/* Of the magnitude. */
int bigint_bit_length(struct bigint x);
bool bigint_fits(struct bigint x, int bits, bool is_signed);
/* The low bits, in two's complement. */
uint64_t bigint_wrap(struct bigint x);
/* The nearest double, or an infinity. */
double bigint_to_double(struct bigint x);
/* For an x that a double may have to round: it goes to the odd neighbour, which a second rounding cannot spoil. */
double bigint_to_odd_double(struct arena *arena, struct bigint x);
/* The double nearest to x / y. */
double bigint_ratio(struct arena *arena, struct bigint x, struct bigint y);
const char *bigint_text(struct arena *arena, struct bigint x);

int bigint_compare(struct bigint x, struct bigint y);
struct bigint bigint_negate(struct bigint x);
struct bigint bigint_add(struct arena *arena, struct bigint x, struct bigint y);
struct bigint bigint_multiply(struct arena *arena, struct bigint x, struct bigint y);
/* Rounds down; `y` is not zero. */
struct bigint bigint_divide(struct arena *arena, struct bigint x, struct bigint y, struct bigint *remainder);
struct bigint bigint_shift_left(struct arena *arena, struct bigint x, int bits);
struct bigint bigint_shift_right(struct arena *arena, struct bigint x, int bits);
struct bigint bigint_logic(struct arena *arena, enum bigint_logic op, struct bigint x, struct bigint y);

#endif

/* Scalar arithmetic exactly as a kernel does it. A value is its bits as in memory, zero-extended. */
#ifndef TILE_IR_FOLD_H
#define TILE_IR_FOLD_H

#include "compiler/ir/ir.h"

/* The language's cast, rounded once. Only a cast between floats heeds `rounding`. */
uint64_t fold_cast(enum dtype from, enum dtype to, uint64_t bits, enum ir_rounding rounding);

/* Casts from and to float64 and int64, to nearest even. */
uint64_t fold_from_double(enum dtype dtype, double value);
uint64_t fold_from_int(enum dtype dtype, int64_t value);
double fold_to_double(enum dtype dtype, uint64_t bits);
int64_t fold_to_int(enum dtype dtype, uint64_t bits);

/* Any element-wise op that the verifier accepts. `input` is the dtype of its last operand; `arith` may be NULL.
 * Math functions other than sqrt and the roundings to integers are as accurate as the C library's. */
uint64_t fold_elementwise(enum ir_opcode code, enum dtype result, enum dtype input, const uint64_t *operands,
                          const struct ir_arith *arith);

#endif

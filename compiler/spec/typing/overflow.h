/* Finding indices whose arithmetic has overflowed. Under --checked, and beside an array that 32 bits cannot index, an
 * integer that is computed has a shadow: a bool tile that holds where the integer differs from the exact result. */
#ifndef TILE_SPEC_TYPING_OVERFLOW_H
#define TILE_SPEC_TYPING_OVERFLOW_H

#include "compiler/spec/state.h"

bool tracks_overflow(const struct spec *s, enum dtype dtype);
/* NULL unless `value` is an integer with a shadow. */
struct ir_value *overflow_flags(const struct value *value);
/* The integer tile `value`, which has also overflowed where `flags` hold. */
const struct value *add_overflow(struct spec *s, const struct value *value, struct ir_value *flags);
/* Gives an integer a shadow if it may come to need one. Any other number stays as it is. */
const struct value *with_overflow_flags(struct spec *s, const struct value *number);

/* `result` of `x op y`, with where that step overflowed. */
const struct value *track_overflow(struct spec *s, enum ast_operator op, struct ir_value *x, struct ir_value *y,
                                   struct ir_value *result);
/* `result` of `a op b`, less the operands' overflow where the operator does not depend on the lost bits. */
const struct value *discard_modular_overflow(struct spec *s, enum ast_operator op, const struct value *a,
                                             const struct value *b, const struct value *result);
/* `result`, a cast of `source`. */
const struct value *track_cast_overflow(struct spec *s, const struct value *source, struct ir_value *result);

/* Ends the block where `flags`, which may be NULL, hold. `what` names the index. */
void check_overflow(struct spec *s, struct ir_value *flags, const char *what);

#endif

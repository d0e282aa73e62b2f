/* Questions to ask of what opt_find_facts gives. */
#ifndef TILE_OPT_FACTS_H
#define TILE_OPT_FACTS_H

#include "compiler/ir/ir.h"

/* What zero is taken to be divisible by. */
#define FACTS_MAX_DIVISOR (INT64_C(1) << 62)

/* All that an integer or bool can hold. */
struct ir_facts facts_of_dtype(enum dtype dtype);
struct ir_facts facts_of_constant(int64_t value);
/* Whether the range is the values' own, and not that of a uint64 which may count as negative. */
bool facts_are_exact(struct ir_facts facts, enum dtype dtype);
/* Whether `op` is a cast between integers that keeps every value of its operand. */
bool facts_cast_keeps_value(const struct ir_op *op, const struct ir_facts *facts);
/* Whether an integer add, sub or mul is sure not to wrap. */
bool facts_show_no_wrap(const struct ir_op *op, const struct ir_facts *facts);

#endif

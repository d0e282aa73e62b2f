/* A series is a value for each step of an unrolled loop. Rolling it gives one value that stands for them in a loop. */
#ifndef TILE_OPT_SERIES_H
#define TILE_OPT_SERIES_H

#include "compiler/ir/build.h"

struct series {
    struct ir_value **values, *rolled;
};

/* A load's note is the roller while it may move to the loop, and has not. */
struct roller {
    struct ir_builder b; /* within the loop */
    struct ir_value *counter;
    int steps, budget;
    /* If not NULL, it sees each series first, and returns whether it has set `rolled`, which may be to NULL. */
    bool (*claim)(struct roller *r, struct series *series);
    struct series *known;
    int known_count;
};

/* Rolls an operand of each step's op. NULL if they follow no rule. */
struct ir_value *series_roll_operand(struct roller *r, struct ir_op *const *ops, int operand);
/* Whether two ops differ only in their operands and bounds checks, some of which may have been proven needless. */
bool series_ops_are_alike(const struct ir_op *op, const struct ir_op *other);
/* The same for all ops that are alike. */
uint64_t series_hash_op(const struct ir_op *op);
/* Builds an op that stands for each step's, with its regions empty. NULL if they follow no rule. */
struct ir_op *series_roll_ops(struct roller *r, struct ir_op *const *ops);

#endif

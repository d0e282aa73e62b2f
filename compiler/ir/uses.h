/* Who uses each value. These are snapshots, which a change to the IR outdates. */
#ifndef TILE_IR_USES_H
#define TILE_IR_USES_H

#include "compiler/ir/ir.h"

/* In program order, with an op as often as it has the value as an operand. */
struct ir_users {
    struct ir_op **ops;
    int count;
};

/* Both by id. */
int *ir_count_uses(const struct ir_kernel *kernel);
struct ir_users *ir_find_users(const struct ir_kernel *kernel);

#endif

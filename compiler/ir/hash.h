#ifndef TILE_IR_HASH_H
#define TILE_IR_HASH_H

#include "compiler/ir/ir.h"

struct ir_hash {
    uint64_t low, high;
};

/* XXH3-128 of all that code depends on, the kernel's name and hints included. Value ids and the names of views never
 * count, and locations only if asked. */
struct ir_hash ir_hash(const struct ir_kernel *kernel, bool with_locations);

/* An op's attributes without padding or names, so that they can be compared. A table's contents are left out. */
struct ir_attribute_key {
    int count;
    int64_t words[3 * IR_MAX_RANK + 8];
};

void ir_attribute_key(const struct ir_op *op, struct ir_attribute_key *key);

#endif

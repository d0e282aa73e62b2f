/* What ops do beside giving their results. The op table has each op's; this adds what its attributes say. */
#ifndef TILE_IR_EFFECTS_H
#define TILE_IR_EFFECTS_H

#include "compiler/ir/ir.h"

/* An op with none of these can go if nothing uses it. */
enum { FX_KEPT = FX_WRITE | FX_WRITE_SHARED | FX_ORDER | FX_ORDERED_ACCESS };

struct ir_effects {
    unsigned flags;
    uint64_t read, written; /* alias classes */
};

/* Without those of its regions. */
struct ir_effects ir_own_effects(const struct ir_op *op);
struct ir_effects ir_op_effects(const struct ir_op *op);
struct ir_effects ir_block_effects(const struct ir_block *block);

/* The alias classes that a load before these effects may no longer find as they were. After a release, anyone may
 * overwrite what has been read; and the host may write anything. */
uint64_t ir_aliases_changed(struct ir_effects effects);
/* Whether two ops with these effects must keep their order. */
bool ir_effects_conflict(struct ir_effects a, struct ir_effects b);

static inline bool ir_has_effect(const struct ir_op *op, unsigned flags)
{
    return ir_own_effects(op).flags & flags;
}

#endif

#include "compiler/ir/effects.h"

struct ir_effects ir_own_effects(const struct ir_op *op)
{
    struct ir_effects effects = { .flags = ir_op_table[op->code].effects };
    uint64_t aliases = UINT64_MAX;
    if (ir_op_class(op) == IR_ACCESS) {
        enum ir_order order = op->as.access.order;
        aliases = ir_access_view(op)->as.view.aliases;
        effects.flags |= (order != ORDER_WEAK ? FX_ORDERED_ACCESS : 0) | (ir_order_acquires(order) ? FX_ACQUIRE : 0) |
                         (ir_order_releases(order) ? FX_RELEASE : 0);
    }
    effects.read = effects.flags & FX_READ ? aliases : 0;
    effects.written = effects.flags & FX_WRITE ? aliases : 0;
    return effects;
}

static struct ir_effects joined(struct ir_effects a, struct ir_effects b)
{
    return (struct ir_effects){ a.flags | b.flags, a.read | b.read, a.written | b.written };
}

struct ir_effects ir_block_effects(const struct ir_block *block)
{
    struct ir_effects effects = { 0 };
    IR_WALK(op, block)
        effects = joined(effects, ir_own_effects(op));
    return effects;
}

struct ir_effects ir_op_effects(const struct ir_op *op)
{
    struct ir_effects effects = ir_own_effects(op);
    for (int i = 0; i < op->nregions; i++)
        effects = joined(effects, ir_block_effects(op->regions[i]));
    return effects;
}

uint64_t ir_aliases_changed(struct ir_effects effects)
{
    return effects.flags & FX_RELEASE ? UINT64_MAX : effects.written;
}

static bool orders_all(struct ir_effects effects)
{
    return effects.flags & (FX_ORDER | FX_ACQUIRE | FX_RELEASE);
}

bool ir_effects_conflict(struct ir_effects a, struct ir_effects b)
{
    return (orders_all(a) && b.flags) || (orders_all(b) && a.flags) || (a.written & (b.read | b.written)) ||
           (b.written & a.read) || ((a.flags & b.flags & FX_ORDERED_ACCESS) && (a.read & b.read));
}

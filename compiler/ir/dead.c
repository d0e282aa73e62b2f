/* Keeps only what an effect depends on, so that values which merely feed each other round a loop go too. */
#include "compiler/ir/dead.h"

#include "compiler/ir/effects.h"

struct liveness {
    bool *live; /* by id; an op's own mark says whether it stays */
    struct ir_value **pending;
    int pending_count;
};

static void need(struct liveness *l, struct ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        if (!l->live[values[i]->id]) {
            l->live[values[i]->id] = true;
            l->pending[l->pending_count++] = values[i];
        }
    }
}

static void keep(struct liveness *l, struct ir_op *op)
{
    for (; op && !op->mark; op = op->block->owner) {
        op->mark = true;
        if (ir_op_class(op) == IR_CONTROL) {
            need(l, op->code == IR_LOOP ? op->regions[0]->last->operands : op->operands, 1);
            continue;
        }
        need(l, op->operands, op->noperands);
        if (op->nregions)
            need(l, op->regions[0]->last->operands, op->regions[0]->last->noperands);
    }
}

static void follow(struct liveness *l, const struct ir_value *value)
{
    struct ir_op *op = value->op ? value->op : value->block->owner;
    keep(l, op);
    int index = value->index - (!value->op && op->code == IR_FOR);
    if (ir_op_class(op) != IR_CONTROL || index < 0)
        return;
    need(l, &op->results[index], 1);
    for (int i = 0; i < op->nregions; i++)
        need(l, ir_yielded(op->regions[i], index), 1);
    if (ir_is_loop(op))
        need(l, ir_carried_first(op, index), 1);
}

/* Drops from `values`, which end with one for each of `op`'s results, those for the dead ones. */
static void drop_slots(const struct ir_op *op, const bool *live, struct ir_value **values, int *count)
{
    int first = *count - op->nresults;
    int kept = first;
    for (int i = 0; i < op->nresults; i++)
        if (live[op->results[i]->id])
            values[kept++] = values[first + i];
    *count = kept;
}

static bool drop_dead_results(struct ir_op *op, const bool *live)
{
    int before = op->nresults;
    struct ir_block *body = op->regions[0];
    for (int i = 0; i < op->nregions; i++)
        drop_slots(op, live, op->regions[i]->last->operands, &op->regions[i]->last->noperands);
    if (ir_is_loop(op)) {
        drop_slots(op, live, op->operands, &op->noperands);
        drop_slots(op, live, body->args, &body->nargs);
    }
    drop_slots(op, live, op->results, &op->nresults);
    for (int i = 0; i < op->nresults; i++)
        op->results[i]->index = i;
    for (int i = 0; i < body->nargs; i++)
        body->args[i]->index = i;
    return op->nresults != before;
}

bool ir_remove_dead(struct ir_kernel *kernel)
{
    struct liveness l = { .live = ARENA_ARRAY(kernel->arena, bool, kernel->value_count),
                          .pending = ARENA_ARRAY(kernel->arena, struct ir_value *, kernel->value_count) };
    IR_WALK(op, kernel->body) {
        op->mark = false;
        if (ir_has_effect(op, FX_KEPT) || op == kernel->body->last)
            keep(&l, op);
    }
    while (l.pending_count)
        follow(&l, l.pending[--l.pending_count]);

    bool changed = false;
    for (struct ir_op *op = kernel->body->first; op;) {
        bool dead = !op->mark && op->code != IR_YIELD;
        if (dead)
            ir_op_erase(op);
        changed |= dead || (ir_op_class(op) == IR_CONTROL && drop_dead_results(op, l.live));
        op = dead ? ir_walk_past(op, kernel->body) : ir_walk_next(op, kernel->body);
    }
    return changed;
}

#include "compiler/opt/passes.h"

/* A level counts the regions around a place. Each open loop's mark holds the level of the loop itself. */
struct hoister {
    int *levels; /* by id */
    struct ir_op **loops;
    int loop_count;
};

/* A promise may hold only where it is made, so it stays there, and with it all that rests on it. */
static bool may_move(const struct ir_op *op)
{
    return opt_is_simple(op) && op->code != IR_ASSUME && !op->results[0]->shape.rank;
}

/* The outermost open loop that defines none of `op`'s operands. */
static struct ir_op *loop_to_leave(const struct hoister *h, const struct ir_op *op)
{
    int level = 0;
    for (int i = 0; i < op->noperands; i++)
        if (h->levels[op->operands[i]->id] > level)
            level = h->levels[op->operands[i]->id];
    for (int i = 0; i < h->loop_count; i++)
        if (h->loops[i]->mark >= level)
            return h->loops[i];
    return NULL;
}

static void set_levels(struct hoister *h, struct ir_value *const *values, int count, int level)
{
    for (int i = 0; i < count; i++)
        h->levels[values[i]->id] = level;
}

bool opt_hoist(struct ir_kernel *kernel)
{
    struct hoister h = { .levels = ARENA_ARRAY(kernel->arena, int, kernel->value_count) };
    bool changed = false;
    int level = 0;
    for (struct ir_op *op = kernel->body->first, *next; op; op = next) {
        next = ir_walk_next(op, kernel->body);
        struct ir_op *loop = may_move(op) ? loop_to_leave(&h, op) : NULL;
        set_levels(&h, op->results, op->nresults, loop ? loop->mark : level);
        if (loop) {
            ir_op_move(op, loop);
            if (op->code == IR_FLOOR_DIV || op->code == IR_MOD)
                op->as.arith.plain = false; /* it may now run where it did not; refolding proves it again */
            changed = true;
        }
        if (ir_is_loop(op)) {
            op->mark = level;
            ARENA_PUSH(kernel->arena, h.loops, h.loop_count, op);
        }
        if (op->nregions)
            set_levels(&h, op->regions[0]->args, op->regions[0]->nargs, ++level);
        if (ir_op_ends_owner(op)) {
            h.loop_count -= ir_is_loop(op->block->owner);
            level--;
        }
    }
    return changed;
}

/* Which large values to recompute. Cost is counted in ops, and is capped so that code grows linearly. */
#include "compiler/opt/split/split.h"

enum { MAX_COST = 128, MAX_REPEATED_COST = 24 };

struct usage {
    const struct ir_op *consumer; /* in whose loop the value would be computed */
    bool repeated;                /* there are several, or one that would compute it more than once */
    bool gathered;
    int cost;
    const struct ir_value *counted_for;
};

struct planner {
    const struct splitter *s;
    struct usage *usage; /* by id */
};

bool split_can_recompute(const struct splitter *s, const struct ir_op *op)
{
    if (op->code == IR_LOAD)
        return op->as.access.order == ORDER_WEAK && !(ir_access_view(op)->as.view.regions & s->written_regions);
    return opt_is_simple(op) && op->code != IR_TABLE && op->code != IR_MMA;
}

static uint64_t regions_written_by(const struct ir_op *op)
{
    if (ir_op_class(op) != IR_ACCESS || op->code == IR_LOAD)
        return 0;
    /* After a release, anyone may overwrite what has been read. */
    bool releases = op->as.access.order == ORDER_RELEASE || op->as.access.order == ORDER_ACQ_REL;
    return releases ? UINT64_MAX : ir_access_view(op)->as.view.regions;
}

static bool gives_recomputable_tile(const struct splitter *s, const struct ir_op *op)
{
    return split_can_recompute(s, op) && split_is_large(s, op->results[0]);
}

static void note_uses(const struct planner *p, const struct ir_op *op)
{
    const struct ir_op *consumer = op;
    if (gives_recomputable_tile(p->s, op) && !p->usage[op->results[0]->id].repeated)
        consumer = p->usage[op->results[0]->id].consumer;
    for (int i = 0; i < op->noperands; i++) {
        struct usage *usage = &p->usage[op->operands[i]->id];
        usage->repeated |= (usage->consumer && usage->consumer != consumer) || op->operands[i]->block != op->block ||
                           op->code == IR_BROADCAST || (op->code == IR_MMA && i < 2);
        usage->gathered |= op->code == IR_TAKE && i == 0;
        usage->consumer = consumer;
    }
}

static bool moves_window(const struct ir_op *op)
{
    return op->code == IR_PERMUTE || op->code == IR_BROADCAST || op->code == IR_EXTRACT;
}

/* The ops for one piece of `value` that have not yet been counted for `root`. Only equal windows share work. */
static int count_ops(const struct planner *p, const struct ir_value *value, const struct ir_value *root)
{
    struct usage *usage = &p->usage[value->id];
    if (!split_is_large(p->s, value) || usage->counted_for == root)
        return 0;
    usage->counted_for = root;
    if (value != root && !p->s->plans[value->id].recomputed)
        return 1;
    if (moves_window(value->op))
        return 1 + p->usage[value->op->operands[0]->id].cost;
    int cost = 1;
    for (int i = 0; i < value->op->noperands; i++)
        cost += count_ops(p, value->op->operands[i], root);
    return cost;
}

static void decide(const struct planner *p, const struct ir_value *value)
{
    struct usage *usage = &p->usage[value->id];
    int cost = count_ops(p, value, value);
    bool recomputed = !usage->gathered && cost <= (usage->repeated ? MAX_REPEATED_COST : MAX_COST);
    p->s->plans[value->id].recomputed = recomputed;
    usage->cost = recomputed ? cost : 1;
}

void split_plan(struct splitter *s, struct ir_kernel *kernel)
{
    struct planner p = { .s = s, .usage = ARENA_ARRAY(kernel->arena, struct usage, kernel->value_count) };
    s->plans = ARENA_ARRAY(kernel->arena, struct plan, kernel->value_count);
    s->copies = ARENA_ARRAY(kernel->arena, struct ir_value *, kernel->value_count);
    s->plan_count = kernel->value_count;
    s->written_regions = WORKSPACE_REGION;
    struct ir_op **ops = NULL;
    int count = 0;
    IR_WALK(op, kernel->body) {
        op->mark = count;
        ARENA_PUSH(kernel->arena, ops, count, op);
        s->written_regions |= regions_written_by(op);
    }
    for (int i = count - 1; i >= 0; i--)
        note_uses(&p, ops[i]);
    for (int i = 0; i < count; i++)
        if (gives_recomputable_tile(s, ops[i]))
            decide(&p, ops[i]->results[0]);
}

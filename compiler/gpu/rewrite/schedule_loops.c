/* List scheduling of a loop's step. A wgmma is issued as soon as nothing that it needs is still running, while
 * registers last. Work that needs none of the running ones goes next, and only then is the oldest given up for done.
 * The order of the source counts only among equals. place_waits later puts each wait where this order first needs it.
 */
#include "compiler/gpu/rewrite/dependences.h"
#include "compiler/gpu/rewrite/rewrite.h"

enum state { UNPLACED, RUNNING, DONE };

struct item {
    enum state state;
    bool is_blocked;               /* by a wgmma that is not done */
    bool follows_mma;              /* it uses the result of one */
    bool feeds_mma;                /* without the help of any result of one */
    bool has_user;                 /* in this step */
    int work;                      /* of a wgmma: how many ops on tiles wait for it */
    const struct node *overwrites; /* the wgmma whose carried left operand it gives the next value of */
};

struct scheduler {
    const struct graph *g;
    struct item *items;
    const struct node **issued;
    int issued_count, done_count;
    bool moved;
};

static struct item *item_of(const struct scheduler *s, const struct node *node)
{
    return &s->items[node - s->g->nodes];
}

static bool accumulates_onto(const struct scheduler *s, const struct node *node, const struct node *input)
{
    const struct ir_value *acc = node->is_async ? node->op->operands[MMA_ACC] : NULL;
    return acc && acc->op == input->op && s->g->uses[acc->id] == 1;
}

static void find_blocked(const struct scheduler *s)
{
    for (const struct node *node = s->g->nodes; node < s->g->nodes + s->g->count; node++) {
        struct item *item = item_of(s, node);
        /* A user might be what that wgmma itself waits for. */
        item->is_blocked = item->overwrites && !item->has_user && item_of(s, item->overwrites)->state != DONE;
        for (int i = 0; i < node->input_count; i++) {
            const struct node *input = node->inputs[i];
            const struct item *its = item_of(s, input);
            bool is_pending = its->state == UNPLACED || (its->state == RUNNING && !accumulates_onto(s, node, input));
            item->is_blocked |= input->is_async ? is_pending : its->state == UNPLACED && its->is_blocked;
        }
    }
}

/* Places the node, after whatever it needs that has no place yet. */
static void place(struct scheduler *s, const struct node *wanted)
{
    const struct graph *g = s->g;
    bool *is_needed = ARENA_ARRAY(g->job->kernel->arena, bool, g->count);
    is_needed[wanted - g->nodes] = true;
    for (const struct node *node = wanted; node >= g->nodes; node--)
        for (int i = 0; is_needed[node - g->nodes] && i < node->input_count; i++)
            is_needed[node->inputs[i] - g->nodes] = item_of(s, node->inputs[i])->state == UNPLACED;
    for (const struct node *node = g->nodes; node <= wanted; node++) {
        if (!is_needed[node - g->nodes])
            continue;
        struct ir_block *body = node->op->block;
        s->moved |= body->first != node->op;
        ir_op_move(node->op, body->last);
        item_of(s, node)->state = node->is_async ? RUNNING : DONE;
    }
    if (wanted->is_async)
        s->issued[s->issued_count++] = wanted;
}

/* The longest chain of work goes first, and of equal chains the most work. */
static bool is_more_urgent(const struct scheduler *s, const struct node *a, const struct node *b)
{
    return a->height != b->height ? a->height > b->height : item_of(s, a)->work > item_of(s, b)->work;
}

/* The most urgent of those that can be issued. */
static const struct node *next_mma(const struct scheduler *s)
{
    const struct graph *g = s->g;
    const struct node *best = NULL;
    int live = graph_carried_registers(g);
    for (int i = s->done_count; i < s->issued_count; i++)
        live += graph_fresh_registers(g, s->issued[i]);
    for (const struct node *node = g->nodes; node < g->nodes + g->count; node++) {
        const struct item *item = item_of(s, node);
        int fresh = node->is_async ? graph_fresh_registers(g, node) : 0;
        bool fits = s->done_count == s->issued_count || !fresh || live + fresh <= g->register_budget;
        if (node->is_async && item->state == UNPLACED && !item->is_blocked && fits &&
            (!best || is_more_urgent(s, node, best)))
            best = node;
    }
    return best;
}

/* Work on results frees their registers, so it is never put off. Other work waits for its user, unless it has none or
 * is a load, whose latency can hide. */
static void place_ready(struct scheduler *s, bool only_results)
{
    for (const struct node *node = s->g->nodes; node < s->g->nodes + s->g->count; node++) {
        const struct item *item = item_of(s, node);
        bool is_early = !item->has_user || (node->op->code == IR_LOAD && !item->feeds_mma);
        if (item->state == UNPLACED && !item->is_blocked && !node->is_async &&
            (item->follows_mma || (is_early && !only_results)))
            place(s, node);
    }
}

/* The work on the oldest wgmma's result may have nothing to run under, while another wgmma waits only for the rest of
 * those that are running. Then all are given up for done, and that one goes first. */
static void retire(struct scheduler *s)
{
    const struct node *oldest = s->issued[s->done_count];
    int done = ++s->done_count, issued = s->issued_count;
    for (int i = done; i < issued; i++)
        item_of(s, s->issued[i])->state = DONE;
    find_blocked(s);
    const struct node *mma = done < issued ? next_mma(s) : NULL;
    for (int i = done; i < issued && !mma; i++)
        item_of(s, s->issued[i])->state = RUNNING;
    item_of(s, oldest)->state = DONE;
    if (mma) {
        s->done_count = issued;
        place(s, mma);
    }
}

static int dependent_work(const struct graph *g, const struct node *mma)
{
    const bool *waits = graph_dependents(g, mma->op->results[0]);
    int work = 0;
    for (int i = 0; i < g->count; i++)
        work += waits[i] && g->nodes[i].op->nresults && !is_uniform(g->nodes[i].op->results[0]);
    return work;
}

static void describe_nodes(const struct scheduler *s)
{
    const struct graph *g = s->g;
    for (const struct node *node = g->nodes; node < g->nodes + g->count; node++) {
        for (int i = 0; i < node->input_count; i++) {
            item_of(s, node)->follows_mma |= node->inputs[i]->is_async || item_of(s, node->inputs[i])->follows_mma;
            item_of(s, node->inputs[i])->has_user = true;
        }
        item_of(s, node)->work = node->is_async ? dependent_work(g, node) : 0;
        const struct ir_value *left = node->is_async ? node->op->operands[MMA_A] : NULL;
        if (!left || left->op || left->block != node->op->block)
            continue;
        const struct ir_value *next = *ir_yielded(left->block, left->index - (g->loop->code == IR_FOR));
        if (graph_node(g, next) && !graph_node(g, next)->is_async && g->uses[next->id] == 1)
            item_of(s, graph_node(g, next))->overwrites = node;
    }
    for (const struct node *node = g->nodes + g->count; node-- > g->nodes;)
        for (int i = 0; i < node->input_count; i++)
            item_of(s, node->inputs[i])->feeds_mma |=
                node->is_async || (item_of(s, node)->feeds_mma && !item_of(s, node)->follows_mma);
}

static bool schedule(const struct graph *g)
{
    struct arena *arena = g->job->kernel->arena;
    struct scheduler s = {
        g, ARENA_ARRAY(arena, struct item, g->count), ARENA_ARRAY(arena, const struct node *, g->count), 0, 0, false
    };
    describe_nodes(&s);
    for (;;) {
        find_blocked(&s);
        place_ready(&s, true);
        const struct node *mma = next_mma(&s);
        if (mma) {
            place(&s, mma);
            continue;
        }
        place_ready(&s, false);
        if (s.done_count == s.issued_count)
            return s.moved;
        retire(&s);
    }
}

bool gpu_schedule_loops(struct job *job)
{
    bool changed = false;
    for (struct ir_op *op = job->kernel->body->first, *next; op; op = next) {
        struct graph *g = ir_is_loop(op) ? graph_of(job, op) : NULL;
        next = (g ? ir_walk_past : ir_walk_next)(op, job->kernel->body);
        if (!g)
            continue;
        changed |= schedule(g);
        struct ir_op *delayed = delay_mmas(graph_of(job, op));
        if (delayed)
            schedule(graph_of(job, delayed));
        changed |= delayed != NULL;
    }
    return changed;
}

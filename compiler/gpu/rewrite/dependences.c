#include "compiler/gpu/rewrite/dependences.h"

enum { MAX_NODES = 1024, MAX_LIVE_REGISTERS = 192, BLOCK_LIVE_REGISTERS = 2 * WARPGROUP_SIZE * MAX_LIVE_REGISTERS };

struct node *graph_node(const struct graph *g, const struct ir_value *value)
{
    return value->op && value->op->block == g->loop->regions[0] ? value->op->note : NULL;
}

int graph_carried_registers(const struct graph *g)
{
    int registers = 0;
    for (int i = 0; i < g->loop->nresults; i++)
        registers += tile_registers(g->job->kernel, g->needed, g->loop->results[i]);
    return registers;
}

int graph_fresh_registers(const struct graph *g, const struct node *mma)
{
    const struct ir_value *acc = mma->op->operands[MMA_ACC];
    return ir_defined_by(acc, IR_CONST) ? tile_registers(g->job->kernel, g->needed, mma->op->results[0]) : 0;
}

/* Steps through an op and all in its regions. */
static const struct ir_op *next_within(const struct ir_op *inner, const struct ir_op *op)
{
    const struct ir_op *next = ir_walk_next(inner, op->block);
    return next == op->next ? NULL : next;
}

bool *graph_dependents(const struct graph *g, const struct ir_value *source)
{
    bool *marks = ARENA_ARRAY(g->job->kernel->arena, bool, g->count);
    for (int i = 0; i < g->count; i++) {
        for (const struct ir_op *op = g->nodes[i].op; op; op = next_within(op, g->nodes[i].op)) {
            for (int j = 0; j < op->noperands; j++) {
                const struct node *input = graph_node(g, op->operands[j]);
                marks[i] |= op->operands[j] == source || (input && marks[input - g->nodes]);
            }
        }
    }
    return marks;
}

static void add_input(const struct graph *g, struct node *node, struct node *input)
{
    if (input)
        ARENA_PUSH(g->job->kernel->arena, node->inputs, node->input_count, input);
}

static void add_edges(struct graph *g)
{
    struct ir_effects *effects = ARENA_ARRAY(g->job->kernel->arena, struct ir_effects, g->count);
    for (int i = 0; i < g->count; i++) {
        struct node *node = &g->nodes[i];
        for (const struct ir_op *op = node->op; op; op = next_within(op, node->op))
            for (int j = 0; j < op->noperands; j++)
                add_input(g, node, graph_node(g, op->operands[j]));
        effects[i] = ir_op_effects(node->op);
        for (int j = 0; j < i && effects[i].flags; j++)
            if (ir_effects_conflict(effects[j], effects[i]))
                add_input(g, node, &g->nodes[j]);
    }
    for (struct node *node = g->nodes + g->count; node-- > g->nodes;) {
        node->height += node->op->nresults && !is_uniform(node->op->results[0]);
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i]->height = (int)greater(node->inputs[i]->height, node->height);
    }
}

struct graph *graph_of(struct job *job, struct ir_op *loop)
{
    struct ir_kernel *kernel = job->kernel;
    const struct ir_block *body = loop->regions[0];
    int thread_bits = consumer_thread_bits(kernel), asyncs = 0;
    struct graph g = { job, loop,
                       .register_budget = (int)lesser(MAX_LIVE_REGISTERS, BLOCK_LIVE_REGISTERS >> thread_bits) };
    IR_WALK(op, body) {
        if (ir_is_loop(op) || g.count == MAX_NODES)
            return NULL;
        if (op->block != body || op->code == IR_YIELD)
            continue;
        struct node node = { op,
                             .is_async = op->code == IR_MMA && mma_fits_wgmma(&job->target, op, thread_bits, false) };
        ARENA_PUSH(kernel->arena, g.nodes, g.count, node);
        asyncs += node.is_async;
    }
    if (!asyncs)
        return NULL;
    for (int i = 0; i < g.count; i++)
        g.nodes[i].op->note = &g.nodes[i];
    g.uses = ir_count_uses(kernel);
    g.needed = opt_find_needed(kernel);
    g.effects = ir_block_effects(body);
    add_edges(&g);
    return arena_copy(kernel->arena, &g, 1, sizeof g);
}

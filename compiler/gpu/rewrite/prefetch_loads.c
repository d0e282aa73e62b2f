/* A scalar or a column that each step of an MMA loop loads, such as a block's scales, is loaded a step early. It takes
 * few registers, and TMA could not bring it. */
#include "compiler/gpu/rewrite/dependences.h"
#include "compiler/gpu/rewrite/rewrite.h"

enum { MAX_ELEMENTS = 256, MAX_ROW_BYTES = 8 };

static bool is_column(const struct ir_value *tile)
{
    const struct ir_shape *shape = &tile->shape;
    return is_uniform(tile) || (ir_shape_size(shape) <= MAX_ELEMENTS &&
                                shape->dims[shape->rank - 1] * dtype_size(tile->dtype) <= MAX_ROW_BYTES);
}

/* Marks the load and the scalars that it needs. Returns false if they need more of the loop than its counter. */
static bool mark_slice(const struct graph *g, const struct node *load, bool *is_needed)
{
    const struct ir_block *body = g->loop->regions[0];
    is_needed[load - g->nodes] = true;
    for (const struct node *node = load; node >= g->nodes; node--) {
        if (!is_needed[node - g->nodes])
            continue;
        if (node != load && !(opt_is_simple(node->op) && is_uniform(node->op->results[0])))
            return false;
        for (int i = 0; i < node->op->noperands; i++) {
            const struct ir_value *operand = node->op->operands[i];
            if (graph_node(g, operand))
                is_needed[graph_node(g, operand) - g->nodes] = true;
            else if (!operand->op && operand->block == body && operand != body->args[0])
                return false;
        }
    }
    return true;
}

/* The producer makes its own loads of indices, and an operand is better off in a stage. */
static bool only_scales(const struct graph *g, const struct ir_value *loaded)
{
    const bool *depends = graph_dependents(g, loaded);
    for (int i = 0; i < g->count; i++) {
        const struct ir_op *op = g->nodes[i].op;
        if (depends[i] && (op->code == IR_LOAD || op->nregions))
            return false;
        for (int role = MMA_A; role <= MMA_B && op->code == IR_MMA; role++)
            if (before_shape_ops(op->operands[role]) == loaded)
                return false;
    }
    return true;
}

static struct ir_op *load_for_step(const struct graph *g, struct ir_builder *b, const bool *is_needed,
                                   struct ir_value *counter)
{
    int count = b->kernel->value_count;
    struct ir_value **map = ARENA_ARRAY(b->kernel->arena, struct ir_value *, count);
    struct ir_op *last = NULL;
    map[g->loop->regions[0]->args[0]->id] = counter;
    for (int i = 0; i < g->count; i++)
        last = is_needed[i] ? ir_clone(b, g->nodes[i].op, map, count) : last;
    return last;
}

static void prefetch(const struct graph *g, struct ir_op *load, const bool *is_needed)
{
    struct ir_kernel *kernel = g->job->kernel;
    struct ir_value *trips = g->loop->operands[0], *counter = load->block->args[0];
    struct ir_builder b = ir_builder_before(kernel, g->loop);
    struct ir_value *zero = ir_int(&b, trips->dtype, 0), *one = ir_int(&b, trips->dtype, 1);
    struct ir_value *last = ir_binary(&b, IR_SUB, ir_binary(&b, IR_MAX, trips, one), one);
    struct ir_op *first = load_for_step(g, &b, is_needed, zero);
    b = ir_builder_before(kernel, first);
    first->operands[ACCESS_MASK] =
        ir_binary(&b, IR_AND, first->operands[ACCESS_MASK], ir_binary(&b, IR_LT, zero, trips));
    b = ir_builder_before(kernel, load);
    struct ir_op *next =
        load_for_step(g, &b, is_needed, ir_binary(&b, IR_MIN, ir_binary(&b, IR_ADD, counter, one), last));
    ir_replace(load->results[0], ir_add_carried(kernel, g->loop, first->results[0]));
    ir_add_operand(kernel, load->block->last, next->results[0]);
    ir_op_erase(load);
    ir_apply_replacements(g->loop->regions[0]);
}

static bool prefetch_one(const struct graph *g, int old_values)
{
    for (const struct node *node = g->nodes; node < g->nodes + g->count; node++) {
        struct ir_op *op = node->op;
        if (op->code != IR_LOAD || op->results[0]->id >= old_values || !is_column(op->results[0]) ||
            ir_own_effects(op).flags != FX_READ || ir_effects_conflict(ir_own_effects(op), g->effects))
            continue;
        bool *is_needed = ARENA_ARRAY(g->job->kernel->arena, bool, g->count);
        if (mark_slice(g, node, is_needed) && only_scales(g, op->results[0])) {
            prefetch(g, op, is_needed);
            return true;
        }
    }
    return false;
}

bool gpu_prefetch_loads(struct job *job)
{
    enum { MAX_LOADS = 4 };
    int old_values = job->kernel->value_count;
    IR_WALK(op, job->kernel->body) {
        const struct graph *g;
        for (int i = 0; i < MAX_LOADS && op->code == IR_FOR && (g = graph_of(job, op)) && prefetch_one(g, old_values);
             i++)
            continue;
    }
    return job->kernel->value_count > old_values;
}

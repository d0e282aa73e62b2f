/* A step that starts with a narrow wgmma spends much of its time waiting for it. Two such steps become one, so that the
 * scheduler can run the second's under the first's other work. */
#include "compiler/gpu/rewrite/dependences.h"
#include "compiler/gpu/rewrite/rewrite.h"

enum { NARROW_REGISTERS = 32, MAX_PAIRED_OPS = 160 };
enum { MAX_LOADED_BYTES = 33 * 1024 }; /* or the rings have no room for the next pair */

/* Any other MMA that ends a step can run on into the next as it is. */
static bool rescales(const struct graph *g, const struct ir_op *mma)
{
    const struct node *source = graph_node(g, mma->operands[MMA_ACC]);
    return source && source->op->code == IR_MUL;
}

static bool gains_from_pairing(const struct graph *g)
{
    int fresh = 0, chained = 0, loaded = 0;
    for (const struct node *node = g->nodes; node < g->nodes + g->count; node++) {
        loaded += node->op->code == IR_LOAD ? tile_bytes(node->op->results[0]) : 0;
        if (!node->is_async || !graph_fresh_registers(g, node))
            continue;
        const bool *follows = graph_dependents(g, node->op->results[0]);
        fresh += graph_fresh_registers(g, node);
        for (int i = 0; i < g->count; i++)
            chained += follows[i] && g->nodes[i].is_async && rescales(g, g->nodes[i].op);
    }
    return chained && fresh == NARROW_REGISTERS && g->count <= MAX_PAIRED_OPS && loaded <= MAX_LOADED_BYTES &&
           g->effects.flags == FX_READ && graph_carried_registers(g) + 3 * fresh <= g->register_budget &&
           consumer_thread_bits(g->job->kernel) > WARPGROUP_BITS;
}

/* Gives the carried values after it. */
static struct ir_value **build_step(struct ir_builder *b, const struct ir_op *loop, struct ir_value *counter,
                                    struct ir_value *const *carried)
{
    const struct ir_block *body = loop->regions[0];
    int count = b->kernel->value_count;
    struct ir_value **map = ARENA_ARRAY(b->kernel->arena, struct ir_value *, count);
    struct ir_value **next = ARENA_ARRAY(b->kernel->arena, struct ir_value *, loop->nresults);
    for (int i = 0; i < body->nargs; i++)
        map[body->args[i]->id] = i ? carried[i - 1] : counter;
    for (const struct ir_op *op = body->first; op != body->last; op = op->next)
        ir_clone(b, op, map, count);
    for (int i = 0; i < loop->nresults; i++) {
        struct ir_value *yielded = *ir_yielded(body, i);
        next[i] = map[yielded->id] ? map[yielded->id] : yielded;
    }
    return next;
}

static struct ir_value *exactly(struct ir_builder *b, enum ir_opcode code, struct ir_value *x, int y)
{
    return ir_elementwise(b, code, x->dtype, (struct ir_value *[]){ x, ir_int(b, x->dtype, y) }, 2,
                          &(struct ir_arith){ .no_wrap = true });
}

static void pair(struct ir_kernel *kernel, struct ir_op *old)
{
    struct ir_builder b = ir_builder_before(kernel, old);
    enum dtype dtype = old->operands[0]->dtype;
    struct ir_value *trips = ir_binary(&b, IR_MAX, old->operands[0], ir_int(&b, dtype, 0)), *one = ir_int(&b, dtype, 1);
    struct ir_value *pairs = ir_binary(&b, IR_SHR, trips, one);
    struct ir_op *loop = ir_begin_loop(&b, pairs, old->operands + 1, old->nresults);
    struct ir_value *const *args = loop->regions[0]->args, *even = exactly(&b, IR_MUL, args[0], 2);
    struct ir_value **between = build_step(&b, old, even, args + 1);
    ir_end_region(&b, build_step(&b, old, exactly(&b, IR_ADD, even, 1), between), old->nresults);
    struct ir_value *is_odd = ir_binary(&b, IR_EQ, ir_binary(&b, IR_AND, trips, one), one);
    struct ir_op *rest = ir_begin_if(&b, is_odd, loop->results, old->nresults);
    ir_end_region(&b, build_step(&b, old, exactly(&b, IR_MUL, pairs, 2), loop->results), old->nresults);
    for (int i = 0; i < old->nresults; i++)
        ir_replace(old->results[i], rest->results[i]);
    ir_op_erase(old);
    ir_apply_replacements(kernel->body);
}

bool gpu_pair_steps(struct job *job)
{
    bool changed = false;
    for (struct ir_op *op = job->kernel->body->first, *next; op; op = next) {
        const struct graph *g = op->code == IR_FOR ? graph_of(job, op) : NULL;
        next = (g ? ir_walk_past : ir_walk_next)(op, job->kernel->body);
        if (g && gains_from_pairing(g)) {
            pair(job->kernel, op);
            changed = true;
        }
    }
    return changed;
}

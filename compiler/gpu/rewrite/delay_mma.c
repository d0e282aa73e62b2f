/* An MMA that ends a step has nothing to run beside. If only its own accumulator needs it, it can run a step late. So
 *
 *     s = mma(q, load(j));  p, scale = work(s);  acc = mma(p, load(j), acc * scale)
 *
 * becomes a loop whose step is
 *
 *     acc = mma(p, load(j - 1), acc);  s = mma(q, load(j));  p, scale = work(s);  acc = acc * scale
 *
 * between a first step without it and a last that has nothing else. The same operations meet the same values. */
#include "compiler/gpu/rewrite/dependences.h"

struct delayed_mma {
    struct ir_op *op;
    int place; /* of its accumulator among the carried values */
};

struct delay {
    const struct graph *g;
    struct ir_kernel *kernel;
    int value_count;
    struct delayed_mma *mmas;
    int mma_count;
    bool *is_late;            /* by node: the MMAs, and what makes their right operands */
    struct ir_value **handed; /* what they take from their own step */
    int handed_count;
    int registers;
};

static bool is_inside(const struct delay *d, const struct ir_value *value)
{
    return ir_defining_block(value) == d->g->loop->regions[0];
}

static bool is_marked(const struct graph *g, const bool *marks, const struct ir_value *value)
{
    return graph_node(g, value) && marks[graph_node(g, value) - g->nodes];
}

static bool follows_another_mma(const struct graph *g, const struct ir_value *value)
{
    for (const struct node *node = g->nodes; node < g->nodes + g->count; node++)
        if (node->is_async && is_marked(g, graph_dependents(g, node->op->results[0]), value))
            return true;
    return false;
}

/* The load that gives the right operand, through shape ops alone; NULL if that comes from outside the loop. */
static const char *find_right_load(const struct delay *d, const struct ir_op *mma, struct ir_op **load)
{
    const struct ir_value *value = mma->operands[MMA_B];
    while (is_inside(d, value) && opt_is_shape_op(value->op) && d->g->uses[value->id] == 1)
        value = value->op->operands[0];
    *load = is_inside(d, value) ? ir_defined_by(value, IR_LOAD) : NULL;
    if (is_inside(d, value) && (!*load || d->g->uses[value->id] > 1))
        return "its right operand is not a load of its own";
    if (*load && ir_effects_conflict(ir_own_effects(*load), d->g->effects))
        return "the loop writes or orders the memory that it reads";
    for (int i = 0; *load && i < (*load)->noperands; i++)
        if (is_inside(d, (*load)->operands[i]) && (i == ACCESS_VIEW || !is_uniform((*load)->operands[i])))
            return "its right operand is gathered";
    return NULL;
}

static void hand_on(struct delay *d, struct ir_value *value)
{
    for (int i = 0; i < d->handed_count; i++)
        if (d->handed[i] == value)
            return;
    if (is_inside(d, value) && !ir_defined_by(value, IR_CONST))
        ARENA_PUSH(d->kernel->arena, d->handed, d->handed_count, value);
}

/* Delays it, or returns why not. */
static const char *try_to_delay(struct delay *d, struct ir_op *mma, int place)
{
    const struct graph *g = d->g;
    struct ir_op *load;
    const char *why = find_right_load(d, mma, &load);
    const bool *needs_acc = graph_dependents(g, ir_carried_arg(g->loop, place));
    for (int i = 0; i < g->count && !why; i++)
        if (needs_acc[i] && (g->nodes[i].op == load || g->nodes[i].op == mma->operands[MMA_A]->op ||
                             (g->nodes[i].is_async && !follows_another_mma(g, g->nodes[i].op->operands[MMA_A]))))
            why = "the next step's MMAs need its result";
    bool is_shared = false;
    for (int i = 0; i < d->handed_count; i++)
        is_shared |= d->handed[i] == mma->operands[MMA_A];
    int registers = d->registers + (is_shared ? 0 : tile_registers(g->job->kernel, g->needed, mma->operands[MMA_A]));
    if (why || registers > g->register_budget)
        return why ? why : "its left operand would not fit the registers; use smaller tiles";

    d->registers = registers;
    ARENA_PUSH(d->kernel->arena, d->mmas, d->mma_count, ((struct delayed_mma){ mma, place }));
    d->is_late[(struct node *)mma->note - g->nodes] = true;
    hand_on(d, mma->operands[MMA_A]);
    for (const struct ir_value *value = mma->operands[MMA_B]; is_inside(d, value); value = value->op->operands[0])
        d->is_late[graph_node(g, value) - g->nodes] = true;
    for (int i = 0; load && i < load->noperands; i++)
        hand_on(d, load->operands[i]);
    return NULL;
}

static void choose_mmas(struct delay *d)
{
    const struct graph *g = d->g;
    d->registers = graph_carried_registers(g);
    for (const struct node *node = g->nodes; node < g->nodes + g->count; node++)
        d->registers += node->is_async ? graph_fresh_registers(g, node) : 0;
    for (const struct node *node = g->nodes + g->count; node-- > g->nodes;) {
        struct ir_op *mma = node->op;
        for (int place = 0; node->is_async && place < g->loop->nresults; place++)
            if (*ir_yielded(mma->block, place) == mma->results[0] && g->uses[mma->results[0]->id] == 1 &&
                follows_another_mma(g, mma->operands[MMA_A]))
                ir_edit_gpu(d->kernel, mma)->remark = try_to_delay(d, mma, place);
    }
}

static struct ir_value **new_map(const struct delay *d)
{
    return ARENA_ARRAY(d->kernel->arena, struct ir_value *, d->value_count);
}

static struct ir_value *mapped(struct ir_value *const *map, struct ir_value *value)
{
    return map[value->id] ? map[value->id] : value;
}

/* A state holds the loop's carried values, with each delayed accumulator as its MMA takes it, and then the values that
 * are handed on. This gives the carried values as the original loop has them. */
static struct ir_value **finish_step(const struct delay *d, struct ir_builder *b, struct ir_value *const *state)
{
    const struct graph *g = d->g;
    struct ir_value **map = new_map(d),
                    **carried = arena_copy(d->kernel->arena, state, g->loop->nresults, sizeof *state);
    for (int i = 0; i < d->handed_count; i++)
        map[d->handed[i]->id] = state[g->loop->nresults + i];
    for (int i = 0; i < g->count; i++) {
        const struct ir_op *op = g->nodes[i].op;
        struct ir_op *copy = d->is_late[i] || op->code == IR_CONST ? ir_clone(b, op, map, d->value_count) : NULL;
        for (const struct delayed_mma *mma = d->mmas; mma < d->mmas + d->mma_count; mma++) {
            if (mma->op == op) {
                copy->operands[MMA_ACC] = state[mma->place];
                carried[mma->place] = copy->results[0];
            }
        }
    }
    return carried;
}

static struct ir_value **start_step(const struct delay *d, struct ir_builder *b, struct ir_value *counter,
                                    struct ir_value *const *carried)
{
    const struct graph *g = d->g;
    const struct ir_block *body = g->loop->regions[0];
    struct ir_value **map = new_map(d),
                    **state = ARENA_ARRAY(d->kernel->arena, struct ir_value *, g->loop->nresults + d->handed_count);
    for (int i = 0; i < body->nargs; i++)
        map[body->args[i]->id] = i ? carried[i - 1] : counter;
    for (int i = 0; i < g->count; i++)
        if (!d->is_late[i])
            ir_clone(b, g->nodes[i].op, map, d->value_count);
    for (int i = 0; i < g->loop->nresults; i++)
        state[i] = mapped(map, *ir_yielded(body, i));
    for (int i = 0; i < d->mma_count; i++)
        state[d->mmas[i].place] = mapped(map, d->mmas[i].op->operands[MMA_ACC]);
    for (int i = 0; i < d->handed_count; i++)
        state[g->loop->nresults + i] = mapped(map, d->handed[i]);
    return state;
}

struct ir_op *delay_mmas(const struct graph *g)
{
    struct ir_kernel *kernel = g->job->kernel;
    struct ir_op *old = g->loop;
    struct delay d = { g, kernel, kernel->value_count, .is_late = ARENA_ARRAY(kernel->arena, bool, g->count) };
    if (old->code == IR_FOR)
        choose_mmas(&d);
    if (!d.mma_count)
        return NULL;
    struct ir_builder b = ir_builder_before(kernel, old);
    struct ir_value *trips = old->operands[0], *zero = ir_int(&b, trips->dtype, 0), *one = ir_int(&b, trips->dtype, 1);
    struct ir_op *guard = ir_begin_if(&b, ir_binary(&b, IR_LT, zero, trips), old->operands + 1, old->nresults);
    int count = old->nresults + d.handed_count;
    struct ir_value **first = start_step(&d, &b, zero, old->operands + 1);
    struct ir_op *loop = ir_begin_loop(&b, ir_binary(&b, IR_SUB, ir_binary(&b, IR_MAX, trips, one), one), first, count);
    struct ir_value *const *args = loop->regions[0]->args;
    struct ir_value *counter = ir_elementwise(&b, IR_ADD, trips->dtype, (struct ir_value *[]){ args[0], one }, 2,
                                              &(struct ir_arith){ .no_wrap = true });
    ir_end_region(&b, start_step(&d, &b, counter, finish_step(&d, &b, args + 1)), count);
    ir_end_region(&b, finish_step(&d, &b, loop->results), old->nresults);
    for (int i = 0; i < old->nresults; i++)
        ir_replace(old->results[i], guard->results[i]);
    ir_op_erase(old);
    ir_apply_replacements(kernel->body);
    return loop;
}

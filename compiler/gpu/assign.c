/* Gives each tile that lives in registers a layout.
 *
 * Layouts start at anchors, matrix products first and then accesses from the largest down, and spread along every
 * edge that keeps elements in their threads. Where two meet, the emitter converts. */
#include "compiler/gpu/addressing.h"

enum { LOAD_RUN_BYTES = 16, STORE_RUN_BYTES = 32 };

/* `to` can take the layout that `map` makes of its source's; NULL is the identity. */
struct edge {
    const struct ir_value *to;
    const struct linear_map *map;
    uint32_t needs_registers;
    struct edge *next;
};

struct assigner {
    struct plan *plan;
    struct edge **edges; /* by the source's id */
    const struct ir_value **queue;
    int queued, done;
    int widest[MAP_MAX_BITS]; /* the largest element that accesses move, by the bits of their tile */
};

static bool takes_layout(const struct plan *plan, const struct ir_value *value)
{
    return !is_uniform(value) && plan_value(plan, value)->residence != RECOMPUTED;
}

static struct edge *add_edge(struct assigner *a, const struct ir_value *from, const struct ir_value *to,
                             const struct linear_map *map)
{
    struct edge *edge = ARENA_NEW(a->plan->arena, struct edge);
    edge->to = to;
    edge->map = map ? arena_copy(a->plan->arena, map, 1, sizeof *map) : NULL;
    if (takes_layout(a->plan, from) && takes_layout(a->plan, to)) {
        edge->next = a->edges[from->id];
        a->edges[from->id] = edge;
    }
    return edge;
}

static void join(struct assigner *a, const struct ir_value *x, const struct ir_value *y)
{
    if (takes_layout(a->plan, x) && takes_layout(a->plan, y)) {
        add_edge(a, x, y, NULL);
        add_edge(a, y, x, NULL);
    }
}

static void add_shape_edges(struct assigner *a, const struct ir_op *op)
{
    const struct ir_value *operand = op->operands[0], *result = op->results[0];
    int bits = index_bit_count(&operand->shape);
    struct linear_map map = map_to_operand(op), inverse = map_inverse(&map, bits);
    if (op->code != IR_EXTRACT)
        add_edge(a, result, operand, &map);
    if (bits >= index_bit_count(&result->shape))
        add_edge(a, operand, result, &inverse)->needs_registers = low_bits(bits) & ~map_reach(&map);
}

static void add_fold_edges(struct assigner *a, const struct ir_op *op)
{
    const struct ir_shape *shape = &op->operands[0]->shape;
    struct linear_map map = map_keeping(index_bit_count(shape), ~ir_axis_bits(shape, op->as.fold.axis));
    for (int i = 0; i < op->noperands; i++) {
        join(a, op->operands[0], op->operands[i]);
        join(a, op->results[0], op->results[i]);
        if (op->code == IR_SCAN)
            join(a, op->operands[i], op->results[i]);
        else
            add_edge(a, op->operands[i], op->results[i], &map);
    }
}

static void add_control_edges(struct assigner *a, const struct ir_op *op)
{
    for (int i = 0; i < op->nresults; i++) {
        if (op->code == IR_IF) {
            join(a, op->results[i], op->regions[0]->last->operands[i]);
            join(a, op->results[i], op->regions[1]->last->operands[i]);
            continue;
        }
        struct carried carried = loop_carried(op, i);
        join(a, carried.argument, carried.first);
        join(a, carried.argument, carried.next);
        join(a, carried.argument, carried.result);
    }
}

static void add_edges(struct assigner *a, const struct ir_op *op)
{
    if (ir_op_class(op) == IR_ELEMENTWISE ||
        (ir_op_class(op) == IR_ACCESS && access_gives_tile(a->plan, op) && !plan_of(op)->staged)) {
        for (int i = 0; i < op->noperands; i++)
            join(a, op->results[0], op->operands[i]);
    } else if (opt_is_shape_op(op) || op->code == IR_EXTRACT) {
        add_shape_edges(a, op);
    } else if (op->code == IR_REDUCE || op->code == IR_SCAN) {
        add_fold_edges(a, op);
    } else if (ir_op_class(op) == IR_CONTROL) {
        add_control_edges(a, op);
    } else if (op->code == IR_MMA) {
        join(a, op->results[0], op->operands[MMA_ACC]);
    } else if (op->code == IR_TAKE) {
        join(a, op->results[0], op->operands[1]);
    }
}

/* Whether an access in this layout wastes less than converting would. */
static bool suits(const struct plan *plan, const struct ir_op *access, const struct layout *layout)
{
    struct layout best = access_layout(plan, access, plan->thread_bits, VECTOR_BYTES, NULL);
    int wanted = access->code == IR_LOAD ? LOAD_RUN_BYTES : STORE_RUN_BYTES;
    if (layout->bits <= plan->thread_bits)
        return true;
    return access_run_bytes(plan, access, layout) >= lesser(wanted, access_run_bytes(plan, access, &best));
}

static void offer(struct assigner *a, const struct ir_value *value, const struct layout *layout)
{
    struct value_plan *known = plan_value(a->plan, value);
    if (known->has_layout || !takes_layout(a->plan, value) || known->residence == IN_RING)
        return;
    if (ir_defined_by(value, IR_LOAD) && !suits(a->plan, value->op, layout))
        return;
    known->has_layout = true;
    known->layout = *layout;
    ARENA_PUSH(a->plan->arena, a->queue, a->queued, value);
}

static void spread(struct assigner *a)
{
    while (a->done < a->queued) {
        const struct ir_value *value = a->queue[a->done++];
        const struct layout *layout = &plan_value(a->plan, value)->layout;
        for (const struct edge *edge = a->edges[value->id]; edge; edge = edge->next) {
            struct layout next =
                edge->map ? layout_through(layout, edge->map, index_bit_count(&edge->to->shape)) : *layout;
            if (!(edge->needs_registers & ~layout_register_bits(layout)))
                offer(a, edge->to, &next);
        }
    }
}

static void anchor_products(struct assigner *a)
{
    const struct plan *plan = a->plan;
    for (int i = 0; i < plan->op_count; i++)
        if (plan->ops[i]->code == IR_MMA)
            offer(a, plan->ops[i]->results[0], &plan_of(plan->ops[i])->mma->layouts[MMA_ACC]);
    spread(a);
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (op->code != IR_MMA || plan_of(op)->mma->unit == MMA_SCALAR)
            continue;
        /* A left operand that is computed on the spot never has to leave the registers. */
        struct linear_map map;
        const struct ir_value *origin = plan_origin(plan, op->operands[MMA_A], &map);
        if (enclosing_loop(defining_block(origin)) == enclosing_loop(op->block) && !ir_defined_by(origin, IR_LOAD))
            offer(a, op->operands[MMA_A], &plan_of(op)->mma->layouts[MMA_A]);
        spread(a);
    }
}

static struct layout natural_layout(const struct assigner *a, const struct ir_op *access, const struct layout *near)
{
    int widest = a->widest[index_bit_count(&access->as.access.shape)];
    int max_count = (int)greater(VECTOR_BYTES / widest, 4 / dtype_size(access_dtype(access)));
    return access_layout(a->plan, access, a->plan->thread_bits, near ? VECTOR_BYTES : max_count, near);
}

static void anchor_access(struct assigner *a, const struct ir_op *access)
{
    struct layout layout = natural_layout(a, access, NULL);
    if (plan_of(access)->staged) { /* its users read shared memory along the rows */
        for (const struct edge *edge = a->edges[access->results[0]->id]; edge; edge = edge->next) {
            struct layout next =
                edge->map ? layout_through(&layout, edge->map, index_bit_count(&edge->to->shape)) : layout;
            offer(a, edge->to, &next);
        }
    } else if (access_gives_tile(a->plan, access)) {
        offer(a, access->results[0], &layout);
    } else {
        for (int i = ACCESS_MASK; i < access->noperands; i++)
            offer(a, access->operands[i], &layout);
    }
    spread(a);
}

static struct layout plain_layout(int bits, int thread_bits)
{
    struct layout layout = { bits, { .bits = thread_bits } };
    int in_registers = (int)lesser(greater(bits - thread_bits, 0), 2);
    for (int i = 0; i < thread_bits && in_registers + i < bits; i++)
        layout.threads.image[i] = bit(in_registers + i);
    return layout;
}

static void anchor_plainly(struct assigner *a, const struct ir_value *value, int bits)
{
    if (index_bit_count(&value->shape) != bits)
        return;
    struct layout layout = plain_layout(bits, a->plan->thread_bits);
    offer(a, value, &layout);
    spread(a);
}

/* In a layout made for wider vectors it would write each sector a piece at a time, and no cache joins those up. */
static bool is_misaligned_store(const struct plan *plan, const struct ir_op *access)
{
    int count = access_vector(plan, access, UINT32_MAX, VECTOR_PLAUSIBLE).count;
    return access->code == IR_STORE && count < access_max_count(plan, access) &&
           access_bit_at(plan, access, (int64_t)count * dtype_size(access_dtype(access)));
}

static bool is_access_of_size(const struct ir_op *op, int bits)
{
    return ir_op_class(op) == IR_ACCESS && index_bit_count(&op->as.access.shape) == bits;
}

static void anchor_tiles_of_size(struct assigner *a, int bits)
{
    const struct plan *plan = a->plan;
    for (int i = 0; i < plan->op_count; i++)
        if (is_access_of_size(plan->ops[i], bits) && is_misaligned_store(plan, plan->ops[i]))
            anchor_access(a, plan->ops[i]);
    for (int i = 0; i < plan->op_count; i++)
        if (is_access_of_size(plan->ops[i], bits))
            anchor_access(a, plan->ops[i]);
    for (int i = 0; i < plan->op_count; i++)
        for (int j = 0; j < plan->ops[i]->nresults; j++)
            anchor_plainly(a, plan->ops[i]->results[j], bits);
}

/* Loads refuse layouts that do not suit them, and scalars are never offered one. */
static void settle(struct assigner *a, const struct ir_value *value)
{
    struct value_plan *known = plan_value(a->plan, value);
    if (!known->has_layout)
        known->layout = ir_defined_by(value, IR_LOAD)
                            ? natural_layout(a, value->op, NULL)
                            : plain_layout(index_bit_count(&value->shape), a->plan->thread_bits);
}

/* What is written, unless that is at hand in any layout and the mask or an index is not. */
static const struct ir_value *leading_operand(const struct plan *plan, const struct ir_op *write)
{
    const struct ir_value *leader = write->operands[ACCESS_VALUE];
    for (int i = write->noperands - 1; i >= ACCESS_MASK && !takes_layout(plan, leader); i--)
        if (takes_layout(plan, write->operands[i]))
            leader = write->operands[i];
    return leader;
}

static void choose_access_layout(struct assigner *a, const struct ir_op *access)
{
    const struct plan *plan = a->plan;
    bool gives_tile = access_gives_tile(plan, access);
    const struct value_plan *value = plan_value(plan, gives_tile ? access->results[0] : leading_operand(plan, access));
    if (gives_tile || (value->has_layout && suits(plan, access, &value->layout)))
        plan_of(access)->layout = value->layout;
    else
        plan_of(access)->layout =
            natural_layout(a, access, value->sources & FROM_MMA && value->has_layout ? &value->layout : NULL);
}

void plan_layouts(struct plan *plan)
{
    struct assigner a = { .plan = plan, .edges = ARENA_ARRAY(plan->arena, struct edge *, plan->kernel->value_count) };
    uint32_t sizes = 0;
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        add_edges(&a, op);
        for (int j = 0; j < op->nresults; j++)
            sizes |= bit(index_bit_count(&op->results[j]->shape));
        if (ir_op_class(op) == IR_ACCESS) {
            int bits = index_bit_count(&op->as.access.shape);
            a.widest[bits] = (int)greater(a.widest[bits], dtype_size(access_dtype(op)));
        }
    }
    anchor_products(&a);
    for (int bits = MAP_MAX_BITS - 1; bits > 0; bits--)
        if (sizes & bit(bits))
            anchor_tiles_of_size(&a, bits);
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        for (int j = 0; j < op->nresults; j++)
            settle(&a, op->results[j]);
        for (int j = 0; op->nregions && j < op->regions[0]->nargs; j++)
            settle(&a, op->regions[0]->args[j]);
        if (ir_op_class(op) == IR_ACCESS)
            choose_access_layout(&a, op);
    }
}

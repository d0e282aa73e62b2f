/* What the planner needs to know of every op and value: order, users, dependences, and where a value is kept. */
#include "compiler/gpu/plan.h"

enum { MAX_DEMAND_DEPTH = 24 };

struct ir_block *defining_block(const struct ir_value *value)
{
    return value->op ? value->op->block : value->block;
}

struct ir_op *ancestor_in(const struct ir_block *block, struct ir_op *op)
{
    while (op && op->block != block)
        op = op->block->owner;
    return op;
}

struct ir_op *enclosing_loop(const struct ir_block *block)
{
    struct ir_op *op = block->owner;
    while (op && !ir_is_loop(op))
        op = op->block->owner;
    return op;
}

struct carried loop_carried(const struct ir_op *loop, int i)
{
    return (struct carried){ *ir_carried_first(loop, i), ir_carried_arg(loop, i), *ir_yielded(loop->regions[0], i),
                             loop->results[i] };
}

struct ir_value *plan_origin(const struct plan *plan, struct ir_value *value, struct linear_map *map)
{
    *map = map_identity(index_bit_count(&value->shape));
    for (; plan_value(plan, value)->residence == RENAMED; value = value->op->operands[0]) {
        struct linear_map step = map_to_operand(value->op);
        *map = map_compose(&step, map);
    }
    return value;
}

static void list_ops(struct plan *plan, struct ir_block *block)
{
    IR_FOR_EACH_OP(op, block) {
        op->note = ARENA_NEW(plan->arena, struct op_plan);
        plan_of(op)->position = plan->op_count;
        ARENA_PUSH(plan->arena, plan->ops, plan->op_count, op);
        for (int i = 0; i < op->noperands; i++) {
            struct value_plan *operand = plan_value(plan, op->operands[i]);
            ARENA_PUSH(plan->arena, operand->users, operand->user_count, op);
        }
        if (op->code == IR_STORE || op->code == IR_ATOMIC)
            plan->written_regions |= ir_access_view(op)->as.view.regions;
        if (op->code == IR_ATOMIC)
            plan->atomic_regions |= ir_access_view(op)->as.view.regions;
        for (int i = 0; i < op->nregions; i++)
            list_ops(plan, op->regions[i]);
        plan_of(op)->end = plan->op_count;
    }
}

static bool is_ordered_read(const struct ir_op *op)
{
    return ir_op_class(op) == IR_ACCESS && op->nresults && op->as.access.order != ORDER_WEAK;
}

static bool releases(const struct ir_op *op)
{
    return ir_op_class(op) == IR_ACCESS && ir_order_releases(op->as.access.order);
}

bool may_spin(const struct ir_op *op)
{
    const struct ir_op *loop = is_ordered_read(op) ? enclosing_loop(op->block) : NULL;
    while (loop && loop->code != IR_LOOP)
        loop = enclosing_loop(loop->block);
    return loop;
}

bool is_observed(const struct plan *plan, const struct ir_op *op)
{
    return is_ordered_read(op) && plan_value(plan, op->results[0])->user_count;
}

bool is_ordering_point(const struct ir_op *op)
{
    return plan_of(op)->acquires || releases(op);
}

/* The outermost loop around `op`, or else `op`: all of it may come both before and after `op`. */
static const struct op_plan *reach_of(const struct ir_op *op)
{
    while (enclosing_loop(op->block))
        op = enclosing_loop(op->block);
    return plan_of(op);
}

/* Atomics are acquire-release by default. But a kernel that reads no result of any cannot have waited for a release,
 * so it must be right even if its acquires meet none. Whole tiles of them then stay cheap. */
static void find_acquires(struct plan *plan)
{
    bool observes = false;
    int last_access = 0;
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        observes |= is_observed(plan, op) && ir_access_view(op)->as.view.regions != UINT64_C(1) << REGION_REPORTS;
        last_access = ir_op_class(op) == IR_ACCESS ? i : last_access;
    }
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (is_ordered_read(op) && ir_order_acquires(op->as.access.order)) {
            bool is_meant = observes || op->as.access.order == ORDER_ACQUIRE;
            plan_of(op)->acquires = is_meant || (is_uniform(op->results[0]) && i < last_access);
            plan->synchronizes |= is_meant;
        }
        plan->synchronizes |=
            op->code == IR_GRID_WAIT || (is_observed(plan, op) && (op->code == IR_LOAD || may_spin(op)));
        plan->is_ordered |= plan->synchronizes || is_ordering_point(op);
    }
}

/* Even an array that this kernel never writes may have changed after an acquire. It may also change after a release,
 * by when the producer has made its own copy of a load only if it has no load left to make. */
static void find_stable_loads(struct plan *plan)
{
    int first = 0, end = plan->op_count, last_load = 0;
    for (int i = 0; i < plan->op_count; i++)
        last_load = plan->ops[i]->code == IR_LOAD ? i : last_load;
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (plan_of(op)->acquires)
            end = (int)lesser(end, reach_of(op)->position);
        if (releases(op) && reach_of(op)->position < last_load)
            first = reach_of(op)->end;
    }
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        plan_of(op)->is_unwritten = op->code == IR_LOAD && op->as.access.order == ORDER_WEAK &&
                                    !(ir_access_view(op)->as.view.regions & plan->written_regions);
        plan_of(op)->is_stable = plan_of(op)->is_unwritten && i >= first && i < end;
    }
}

static bool add_sources(struct plan *plan, const struct ir_value *value, unsigned sources)
{
    unsigned *known = &plan_value(plan, value)->sources;
    sources &= is_uniform(value) ? ~FROM_CONSUMERS : ~0;
    bool grows = sources & ~*known;
    *known |= sources;
    return grows;
}

static unsigned sources_of(const struct plan *plan, const struct ir_value *value)
{
    return plan_value(plan, value)->sources;
}

/* The producer carries scalars only. */
static bool merge_sources(struct plan *plan, const struct ir_value *value, unsigned sources)
{
    return add_sources(plan, value, sources | FROM_CONSUMERS);
}

static bool spread_through_control(struct plan *plan, const struct ir_op *op)
{
    const struct ir_op *yield = op->regions[0]->last;
    unsigned control = sources_of(plan, op->code == IR_LOOP ? yield->operands[0] : op->operands[0]);
    bool changed = false;
    for (int i = 0; i < op->nresults; i++) {
        unsigned sources;
        if (op->code == IR_IF) {
            sources = sources_of(plan, yield->operands[i]) | sources_of(plan, op->regions[1]->last->operands[i]);
        } else {
            struct carried carried = loop_carried(op, i);
            sources = sources_of(plan, carried.first) | sources_of(plan, carried.next);
            changed |= merge_sources(plan, carried.argument, sources);
        }
        changed |= merge_sources(plan, op->results[i], sources | control);
    }
    return changed;
}

static unsigned own_sources(const struct ir_op *op)
{
    if (op->code == IR_BID)
        return FROM_BID_X << op->as.axis;
    if (op->code == IR_MMA)
        return FROM_MMA | FROM_CONSUMERS;
    if (ir_op_class(op) == IR_ACCESS)
        return FROM_MEMORY | (plan_of(op)->is_stable ? 0 : FROM_CONSUMERS);
    bool local = ir_op_class(op) == IR_LEAF || ir_op_class(op) == IR_ELEMENTWISE || opt_is_shape_op(op);
    return local || op->code == IR_VIEW ? 0 : FROM_CONSUMERS;
}

static bool spread_sources(struct plan *plan, const struct ir_op *op)
{
    if (ir_op_class(op) == IR_CONTROL)
        return spread_through_control(plan, op);
    unsigned sources = own_sources(op);
    int depth = 0;
    for (int i = 0; i < op->noperands; i++) {
        sources |= sources_of(plan, op->operands[i]);
        depth = (int)greater(depth, plan_value(plan, op->operands[i])->depth);
    }
    plan_of(op)->needs_consumers = sources & FROM_CONSUMERS;
    for (int i = 0; i < op->nresults; i++) {
        plan_value(plan, op->results[i])->depth = is_uniform(op->results[i]) ? 0 : depth + 1;
        add_sources(plan, op->results[i], sources | (depth > MAX_DEMAND_DEPTH ? FROM_CONSUMERS : 0));
    }
    return false;
}

/* Returns whether a loop's arguments gained anything, so that another sweep is needed. */
static bool sweep_sources(struct plan *plan, const struct ir_block *block)
{
    bool changed = false;
    IR_FOR_EACH_OP(op, block) {
        if (ir_is_loop(op))
            spread_sources(plan, op);
        for (int i = 0; i < op->nregions; i++)
            changed |= sweep_sources(plan, op->regions[i]);
        changed |= spread_sources(plan, op) && ir_is_loop(op);
    }
    return changed;
}

void plan_survey(struct plan *plan)
{
    plan->facts = opt_find_facts(plan->kernel);
    plan->varying = opt_find_varying_bits(plan->kernel, plan->facts);
    plan->values = ARENA_ARRAY(plan->arena, struct value_plan, plan->kernel->value_count);
    list_ops(plan, plan->kernel->body);
    find_acquires(plan);
    find_stable_loads(plan);
    while (sweep_sources(plan, plan->kernel->body))
        continue;
}

static bool is_cheap(const struct ir_op *op)
{
    if (op->code == IR_TAKE)
        return ir_defined_by(op->operands[0], IR_TABLE);
    return opt_is_shape_op(op) || ir_op_class(op) == IR_LEAF ||
           (ir_op_class(op) == IR_ELEMENTWISE && op->code != IR_MATH && op->code != IR_DIV);
}

void plan_residences(struct plan *plan)
{
    int *depths = ARENA_ARRAY(plan->arena, int, plan->kernel->value_count);
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (op->nresults != 1 || is_uniform(op->results[0]) || !is_cheap(op))
            continue;
        bool recomputed = true;
        int depth = 0;
        for (int j = 0; j < op->noperands; j++) {
            const struct ir_value *operand = op->operands[j];
            recomputed &= is_uniform(operand) || plan_value(plan, operand)->residence == RECOMPUTED;
            depth = (int)greater(depth, depths[operand->id]);
        }
        if (depth < MAX_DEMAND_DEPTH && (recomputed || opt_is_shape_op(op))) {
            plan_value(plan, op->results[0])->residence = recomputed ? RECOMPUTED : RENAMED;
            depths[op->results[0]->id] = depth + 1;
        }
    }
}

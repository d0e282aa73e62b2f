#include "compiler/gpu/survey.h"

enum { MAX_DEMAND_DEPTH = 24 };

struct ir_value *origin_of(const struct survey *s, struct ir_value *value, struct linear_map *map)
{
    *map = map_identity(index_bit_count(&value->shape));
    for (; s->residences[value->id] == RENAMED; value = value->op->operands[0]) {
        struct linear_map step = map_to_operand(value->op);
        *map = map_compose(&step, map);
    }
    return value;
}

bool is_made_outside(const struct ir_value *value, const struct ir_op *loop)
{
    return loop && !ir_block_within(ir_defining_block(value), loop->regions[0]);
}

static bool is_ordered_read(const struct ir_op *op)
{
    return op->nresults && ir_has_effect(op, FX_ORDERED_ACCESS);
}

bool may_spin(const struct ir_op *op)
{
    const struct ir_op *loop = is_ordered_read(op) ? ir_enclosing_loop(op->block) : NULL;
    while (loop && loop->code != IR_LOOP)
        loop = ir_enclosing_loop(loop->block);
    return loop;
}

bool is_observed(const struct survey *s, const struct ir_op *op)
{
    return is_ordered_read(op) && use_count(s, op->results[0]);
}

bool is_ordering_point(const struct ir_op *op)
{
    return op->gpu->acquires || ir_has_effect(op, FX_RELEASE);
}

static bool add_sources(struct survey *s, const struct ir_value *value, unsigned sources)
{
    sources &= is_uniform(value) ? ~FROM_CONSUMERS : ~0;
    bool grows = sources & ~s->sources[value->id];
    s->sources[value->id] |= sources;
    return grows;
}

/* The producer carries scalars only. */
static bool spread_through_control(struct survey *s, const struct ir_op *op)
{
    unsigned control = s->sources[(op->code == IR_LOOP ? op->regions[0]->last : op)->operands[0]->id];
    bool changed = false;
    for (int i = 0; i < op->nresults; i++) {
        const struct ir_value *other = op->code == IR_IF ? *ir_yielded(op->regions[1], i) : *ir_carried_first(op, i);
        unsigned sources = FROM_CONSUMERS | s->sources[other->id] | s->sources[(*ir_yielded(op->regions[0], i))->id];
        if (ir_is_loop(op))
            changed |= add_sources(s, ir_carried_arg(op, i), sources);
        changed |= add_sources(s, op->results[i], sources | control);
    }
    return changed;
}

static unsigned own_sources(const struct ir_op *op)
{
    if (op->code == IR_BID)
        return FROM_BID_X << op->as.axis;
    if (op->code == IR_CTA_ID)
        return FROM_CTA;
    if (op->code == IR_MMA || op->code == IR_MMA_ASYNC)
        return FROM_MMA | FROM_CONSUMERS;
    if (ir_op_class(op) == IR_ACCESS || op->code == IR_SHARED_TILE)
        return FROM_MEMORY | (op->gpu->stable ? 0 : FROM_CONSUMERS);
    bool is_local = ir_op_class(op) == IR_LEAF || ir_op_class(op) == IR_ELEMENTWISE || opt_is_shape_op(op) ||
                    op->code == IR_VIEW || op->code == IR_CTA_COUNT;
    return is_local ? 0 : FROM_CONSUMERS;
}

static unsigned all_sources(const struct survey *s, const struct ir_op *op)
{
    unsigned sources = own_sources(op);
    for (int i = 0; i < op->noperands; i++)
        sources |= s->sources[op->operands[i]->id];
    return sources;
}

bool needs_consumers(const struct survey *s, const struct ir_op *op)
{
    return all_sources(s, op) & FROM_CONSUMERS;
}

static bool spread_sources(struct survey *s, const struct ir_op *op)
{
    if (ir_op_class(op) == IR_CONTROL)
        return spread_through_control(s, op);
    unsigned sources = all_sources(s, op);
    int depth = 0;
    for (int i = 0; i < op->noperands; i++)
        depth = (int)greater(depth, s->depths[op->operands[i]->id]);
    for (int i = 0; i < op->nresults; i++) {
        s->depths[op->results[i]->id] = is_uniform(op->results[i]) ? 0 : depth + 1;
        add_sources(s, op->results[i], sources | (depth > MAX_DEMAND_DEPTH ? FROM_CONSUMERS : 0));
    }
    return false;
}

/* Returns whether a loop's arguments gained anything, so that another sweep is needed. */
static bool sweep_sources(struct survey *s, const struct ir_block *block)
{
    bool changed = false;
    IR_FOR_EACH_OP(op, block) {
        if (ir_is_loop(op))
            spread_sources(s, op);
        for (int i = 0; i < op->nregions; i++)
            changed |= sweep_sources(s, op->regions[i]);
        changed |= spread_sources(s, op) && ir_is_loop(op);
    }
    return changed;
}

static bool is_cheap(const struct ir_op *op)
{
    if (op->code == IR_TAKE)
        return ir_defined_by(op->operands[0], IR_TABLE);
    return opt_is_shape_op(op) || ir_op_class(op) == IR_LEAF ||
           (ir_op_class(op) == IR_ELEMENTWISE && op->code != IR_MATH && op->code != IR_DIV);
}

static void find_residences(struct survey *s)
{
    int *depths = ARENA_ARRAY(s->arena, int, s->kernel->value_count);
    s->residences = ARENA_ARRAY(s->arena, enum residence, s->kernel->value_count);
    IR_WALK(op, s->kernel->body) {
        if (op->code == IR_SHARED_TILE)
            s->residences[op->results[0]->id] = IN_SHARED;
        if (op->nresults != 1 || is_uniform(op->results[0]) || !is_cheap(op))
            continue;
        bool is_free = true;
        int depth = 0;
        for (int i = 0; i < op->noperands; i++) {
            const struct ir_value *operand = op->operands[i];
            is_free &= is_uniform(operand) || s->residences[operand->id] == REMATERIALIZED;
            depth = (int)greater(depth, depths[operand->id]);
        }
        if (depth < MAX_DEMAND_DEPTH && (is_free || opt_is_shape_op(op))) {
            s->residences[op->results[0]->id] = is_free ? REMATERIALIZED : RENAMED;
            depths[op->results[0]->id] = depth + 1;
        }
    }
}

static void list_ops(struct survey *s)
{
    IR_WALK(op, s->kernel->body) {
        op->mark = s->op_count;
        op->note = NULL;
        s->has_producer |= op->code == IR_RING;
        ARENA_PUSH(s->arena, s->ops, s->op_count, op);
    }
    s->ends = ARENA_ARRAY(s->arena, int, s->op_count);
    for (int i = 0; i < s->op_count; i++)
        s->ends[i] = 1 + (s->ops[i]->nregions ? s->ops[i]->regions[s->ops[i]->nregions - 1]->last->mark : i);
}

struct survey *survey_kernel(struct job *job, unsigned parts)
{
    struct ir_kernel *kernel = job->kernel;
    struct survey *s = ARENA_NEW(kernel->arena, struct survey);
    *s = (struct survey){
        job, kernel, kernel->arena, &job->target, consumer_thread_bits(kernel), .users = ir_find_users(kernel)
    };
    list_ops(s);
    find_residences(s);
    s->needed = opt_find_needed(kernel);
    if (parts & SURVEY_FACTS) {
        s->facts = opt_find_facts(kernel);
        s->varying = opt_find_varying_bits(kernel, s->facts);
    }
    if (parts & SURVEY_SOURCES) {
        s->sources = ARENA_ARRAY(s->arena, unsigned, kernel->value_count);
        s->depths = ARENA_ARRAY(s->arena, int, kernel->value_count);
        while (sweep_sources(s, kernel->body))
            continue;
    }
    return s;
}

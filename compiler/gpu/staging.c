/* Chooses the loads that a producer warpgroup runs ahead of the rest of the kernel, and the rings that they fill.
 *
 * The producer follows the kernel's own control flow, and works out only what those loads depend on. Both sides
 * therefore meet the same loads in the same order, whatever loops and branches lie around them. A scalar that it cannot
 * work out, such as the result of a reduction or an atomic, is handed to it. */
#include "compiler/gpu/addressing.h"

enum { MIN_INDIRECT_BYTES = 64, MAX_SEARCH_STEPS = 144, MIN_COPY_BYTES = 4 };

enum feeding { FEEDS_NOTHING, FEEDS_INDIRECTLY, FEEDS_DIRECTLY };

/* Whether the elements of `value` reach a product's operand, as they are or through arithmetic. */
static enum feeding feeds_product(const struct plan *plan, const struct ir_value *value, int *steps_left)
{
    const struct value_plan *known = plan_value(plan, value);
    enum feeding best = FEEDS_NOTHING;
    for (int i = 0; i < known->user_count && --*steps_left > 0; i++) {
        const struct ir_op *user = known->users[i];
        if (user->code == IR_MMA && (user->operands[MMA_A] == value || user->operands[MMA_B] == value))
            return FEEDS_DIRECTLY;
        if (opt_is_shape_op(user))
            best = greater(best, feeds_product(plan, user->results[0], steps_left));
        else if (ir_op_class(user) == IR_ELEMENTWISE && !(plan_value(plan, user->results[0])->sources & FROM_MMA))
            best = greater(best, lesser(FEEDS_INDIRECTLY, feeds_product(plan, user->results[0], steps_left)));
    }
    return best;
}

/* Whether every use of `value` is a plain cast to tfloat32; with `rename`, makes those casts free. */
static bool only_becomes_tf32(const struct plan *plan, const struct ir_value *value, bool rename)
{
    const struct value_plan *known = plan_value(plan, value);
    for (int i = 0; i < known->user_count; i++) {
        const struct ir_op *user = known->users[i];
        if (user->code == IR_CAST && user->results[0]->dtype == DT_TF32 && user->as.arith.rounding == ROUND_NEAREST) {
            if (rename)
                plan_value(plan, user->results[0])->residence = RENAMED;
        } else if (!opt_is_shape_op(user) || plan_value(plan, user->results[0])->residence != RENAMED ||
                   !only_becomes_tf32(plan, user->results[0], rename)) {
            return false;
        }
    }
    return value->dtype == DT_F32;
}

static const struct ir_value *control_of(const struct ir_op *op)
{
    return op->code == IR_LOOP ? op->regions[0]->last->operands[0] : op->operands[0];
}

static const char *why_producer_cannot_run(const struct plan *plan, const struct ir_op *load)
{
    if (!plan_of(load)->is_unwritten)
        return "its array may change while the kernel runs; keep inputs apart from outputs";
    for (int i = 0; i < load->noperands; i++)
        if (plan_value(plan, load->operands[i])->sources & FROM_CONSUMERS)
            return "its indices depend on tile arithmetic; compute them from scalars and read-only arrays";
    return NULL;
}

static void find_user_range(const struct plan *plan, const struct ir_value *value, struct batch *batch)
{
    const struct value_plan *known = plan_value(plan, value);
    for (int i = 0; i < known->user_count; i++) {
        struct ir_op *user = known->users[i];
        if (user->nresults == 1 && plan_value(plan, user->results[0])->residence == RENAMED) {
            find_user_range(plan, user->results[0], batch);
            continue;
        }
        user = ancestor_in(batch->loads[0]->block, user);
        if (!batch->first_user || plan_of(user)->position < plan_of(batch->first_user)->position)
            batch->first_user = user;
        if (!batch->last_user || plan_of(user)->position > plan_of(batch->last_user)->position)
            batch->last_user = user;
    }
}

static bool is_read_by_threads(const struct plan *plan, const struct ir_value *value)
{
    const struct value_plan *known = plan_value(plan, value);
    for (int i = 0; i < known->user_count; i++) {
        const struct ir_op *user = known->users[i];
        bool renames = user->nresults == 1 && plan_value(plan, user->results[0])->residence == RENAMED;
        for (int role = 0; role < user->noperands; role++)
            if (user->operands[role] == value &&
                (renames ? is_read_by_threads(plan, user->results[0]) : !mma_reads_ring(plan, user, role)))
                return true;
    }
    return false;
}

static void join_batch(struct plan *plan, struct ir_op *load)
{
    struct staged_load *staged = plan_of(load)->staged;
    struct batch own = { .loads = &load, .index = plan->batch_count };
    find_user_range(plan, load->results[0], &own);
    for (int i = plan_of(load)->position; i < plan_of(own.first_user)->position; i++)
        if (is_ordering_point(plan->ops[i])) /* the load must be over by then */
            own.first_user = ancestor_in(load->block, plan->ops[i]);
    struct batch *batch = plan->batch_count ? plan->batches[plan->batch_count - 1] : NULL;
    if (!batch || batch->loads[0]->block != load->block || batch->first_user != own.first_user ||
        batch->last_user != own.last_user || plan_of(batch->loads[0])->staged->fill != staged->fill) {
        own.loads = NULL;
        batch = arena_copy(plan->arena, &own, 1, sizeof own);
        ARENA_PUSH(plan->arena, plan->batches, plan->batch_count, batch);
    }
    ARENA_PUSH(plan->arena, batch->loads, batch->load_count, load);
    staged->batch = batch;
    staged->offset = batch->bytes;
    batch->bytes += (int)greater(tile_bytes(load->results[0]), PANEL_ALIGNMENT);
}

static enum fill fill_without_tma(const struct plan *plan, const struct ir_op *load, uint32_t inner)
{
    int size = dtype_size(access_dtype(load));
    if (!access_pads_with_zero(load))
        return FILL_THROUGH_REGISTERS;
    if (access_vector(plan, load, inner, VECTOR_PREFIX).count * size >= MIN_COPY_BYTES)
        return FILL_COPY;
    /* Narrower vectors may be written by stmatrix, which no lane can skip. */
    bool is_wide = access_vector(plan, load, inner, VECTOR_PLAUSIBLE).count * size > MIN_COPY_BYTES;
    return is_wide ? FILL_TESTED_COPY : FILL_THROUGH_REGISTERS;
}

static void stage(struct plan *plan, struct ir_op *load)
{
    const struct ir_value *tile = load->results[0];
    struct staged_load *staged = plan_of(load)->staged = ARENA_NEW(plan->arena, struct staged_load);
    int size = dtype_size(tile->dtype), bits = index_bit_count(&tile->shape);
    bool rounds = only_becomes_tf32(plan, tile, false);
    const struct tma_plan *tma = plan_of(load)->tma = plan_tma_load(plan, load, rounds);
    if (tma) {
        staged->fill = FILL_TMA;
        staged->panels = tma->panels;
        staged->rounds_to_tf32 = rounds;
    } else {
        uint32_t inner = access_inner_axis(plan, load);
        staged->fill = fill_without_tma(plan, load, inner);
        staged->panels = panels_new(bits, size, inner, ~inner & low_bits(bits));
        plan->producer_uses_threads = true;
    }
    if (staged->rounds_to_tf32)
        only_becomes_tf32(plan, tile, true);
    plan_value(plan, tile)->residence = IN_RING;
    join_batch(plan, load);
}

static bool is_worth_staging(const struct plan *plan, const struct ir_op *load)
{
    const struct ir_value *tile = load->results[0];
    int steps_left = MAX_SEARCH_STEPS;
    enum feeding feeding = is_uniform(tile) ? FEEDS_NOTHING : feeds_product(plan, tile, &steps_left);
    return feeding == FEEDS_DIRECTLY || (feeding == FEEDS_INDIRECTLY && tile_bytes(tile) >= MIN_INDIRECT_BYTES);
}

static bool is_held_across_loop(const struct plan *plan, const struct batch *batch)
{
    for (int i = plan_of(batch->loads[0])->position; i < plan_of(batch->last_user)->end; i++)
        if (ir_is_loop(plan->ops[i]))
            return true;
    return false;
}

/* Batches of one size share a ring, unless one is held while a loop goes round it. */
static void choose_ring(struct plan *plan, struct batch *batch)
{
    struct ring wanted = { .index = plan->ring_count,
                           .fill = plan_of(batch->loads[0])->staged->fill,
                           .slot_bytes = batch->bytes,
                           .is_private = is_held_across_loop(plan, batch) };
    for (int i = 0; i < plan->ring_count && !batch->ring && !wanted.is_private; i++) {
        struct ring *ring = plan->rings[i];
        if (!ring->is_private && ring->fill == wanted.fill && ring->slot_bytes == wanted.slot_bytes)
            batch->ring = ring;
    }
    if (!batch->ring) {
        batch->ring = arena_copy(plan->arena, &wanted, 1, sizeof wanted);
        ARENA_PUSH(plan->arena, plan->rings, plan->ring_count, batch->ring);
    }
    for (int i = 0; i < batch->load_count; i++)
        batch->ring->is_read_by_threads |= is_read_by_threads(plan, batch->loads[i]->results[0]);
    batch->ring->is_cycled |= !wanted.is_private && enclosing_loop(batch->loads[0]->block);
}

/* A slot is held until its last user, and if that is a product, perhaps while the block's next slot is read. */
static void count_live_slots(const struct plan *plan, const struct batch *batch)
{
    int live = 0;
    for (int i = batch->index; i < plan->batch_count; i++) {
        const struct ir_op *load = plan->batches[i]->loads[0];
        bool is_past = plan_of(load)->position >= plan_of(batch->last_user)->end;
        live += plan->batches[i]->ring == batch->ring && (!is_past || load->block == batch->last_user->block);
        if (is_past)
            break;
    }
    batch->ring->live_slots = (int)greater(batch->ring->live_slots, live);
}

/* What the producer still has to take on. */
struct slice {
    struct plan *plan;
    const struct ir_value **values;
    int count;
};

static void need_value(struct slice *slice, const struct ir_value *value)
{
    struct value_plan *known = plan_value(slice->plan, value);
    if (!known->for_producer)
        ARENA_PUSH(slice->plan->arena, slice->values, slice->count, value);
    known->for_producer = true;
}

static void need_op(struct slice *slice, const struct ir_op *op)
{
    for (; op && !plan_of(op)->for_producer; op = op->block->owner) {
        plan_of(op)->for_producer = true;
        if (ir_op_class(op) == IR_CONTROL)
            need_value(slice, control_of(op));
        else if (plan_of(op)->needs_consumers && !plan_of(op)->staged && op->nresults)
            slice->plan->has_mailbox = plan_of(op)->hands_over = true;
        else
            for (int i = 0; i < op->noperands; i++)
                need_value(slice, op->operands[i]);
    }
}

static void need_inputs(struct slice *slice, const struct ir_value *value)
{
    const struct ir_op *op = value->op ? value->op : value->block->owner;
    int place = value->index - (!value->op && op->code == IR_FOR);
    need_op(slice, op);
    if (op->code == IR_IF) {
        need_value(slice, op->regions[0]->last->operands[place]);
        need_value(slice, op->regions[1]->last->operands[place]);
    } else if (ir_is_loop(op) && place >= 0) {
        struct carried carried = loop_carried(op, place);
        need_value(slice, carried.first);
        need_value(slice, carried.next);
        need_value(slice, carried.result);
    }
}

static void slice_producer(struct plan *plan)
{
    struct slice slice = { .plan = plan };
    bool follows_acquires = false;
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (plan_of(op)->staged || op->code == IR_GRID_WAIT)
            need_op(&slice, op);
        follows_acquires |= plan_of(op)->staged && !plan_of(op)->is_stable;
    }
    for (int i = 0; i < plan->op_count && follows_acquires; i++)
        if (plan_of(plan->ops[i])->acquires)
            need_op(&slice, plan->ops[i]);
    for (int done = 0; done < slice.count; done++)
        need_inputs(&slice, slice.values[done]);
}

void plan_staging(struct plan *plan)
{
    bool possible =
        plan->budget.pipeline && plan->thread_bits >= WARPGROUP_BITS && plan->thread_bits <= WARPGROUP_BITS + 2;
    for (int i = 0; i < plan->op_count; i++) {
        struct ir_op *op = plan->ops[i];
        if (op->code != IR_LOAD || !is_worth_staging(plan, op))
            continue;
        plan_of(op)->why_not_tma = possible ? why_producer_cannot_run(plan, op)
                                            : "a pipeline needs 4 to 16 warps, and tiles that fit in shared memory";
        if (!plan_of(op)->why_not_tma)
            stage(plan, op);
    }
    for (int i = 0; i < plan->batch_count; i++)
        choose_ring(plan, plan->batches[i]);
    for (int i = 0; i < plan->batch_count; i++)
        count_live_slots(plan, plan->batches[i]);
    if (plan->batch_count)
        slice_producer(plan);
}

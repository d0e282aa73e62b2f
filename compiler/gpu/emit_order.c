/* Barriers that keep a block's accesses in program order, though different threads make them. */
#include "compiler/gpu/addressing.h"
#include "compiler/gpu/emit.h"

#include <string.h>

void emit_barrier(struct emitter *e)
{
    pass_turn(e); /* the other warpgroup may need its turn to get here */
    if (e->plan->thread_bits == LANE_BITS)
        HW(e, signal, HW_WARP_SYNC);
    else
        HW(e, barrier, int32(e, BARRIER_CONSUMERS), 1 << e->plan->thread_bits, true);
    e->unsynced.count = 0;
    e->shared_was_read = e->running_count > 0;
}

/* Whether any element that both touch is touched by one and the same thread. */
static bool stay_in_threads(const struct plan *plan, const struct ir_op *a, const struct ir_op *b)
{
    const struct ir_op *view = ir_access_view(a);
    const struct layout *layout = &plan_of(a)->layout;
    bool only_owners = a->code != IR_LOAD && b->code != IR_LOAD;
    return view == ir_access_view(b) && !view->as.view.self_overlap && layout_equal(layout, &plan_of(b)->layout) &&
           (only_owners || !layout_copy_bits(layout)) && ir_shape_equal(&a->as.access.shape, &b->as.access.shape) &&
           !memcmp(a->as.access.along, b->as.access.along, view->as.view.rank) && access_is_on_grid(plan, a) &&
           access_is_on_grid(plan, b) && a->as.access.checked == b->as.access.checked;
}

/* Updates whose old values nobody reads, and which give the same result in any order. */
static bool commute(const struct plan *plan, const struct ir_op *a, const struct ir_op *b)
{
    return a->code == IR_ATOMIC && b->code == IR_ATOMIC && a->as.access.atomic == b->as.access.atomic &&
           a->as.access.atomic < ATOMIC_XCHG && access_dtype(a) == access_dtype(b) &&
           dtype_is_integer(access_dtype(a)) && !access_gives_tile(plan, a) && !access_gives_tile(plan, b);
}

static bool must_wait(const struct emitter *e, const struct ir_op *access)
{
    for (int i = 0; i < e->unsynced.count; i++) {
        const struct ir_op *earlier = e->unsynced.ops[i];
        if ((earlier->code != IR_LOAD || access->code != IR_LOAD) && !accesses_are_disjoint(earlier, access) &&
            !stay_in_threads(e->plan, earlier, access) && !commute(e->plan, earlier, access))
            return true;
    }
    return false;
}

static bool needs_order(const struct plan *plan, const struct ir_op *op)
{
    return ir_op_class(op) == IR_ACCESS && !plan_of(op)->tma &&
           (ir_access_view(op)->as.view.regions & plan->written_regions);
}

/* Returns false if there is no room. */
static bool note_unsynced(struct unsynced *unsynced, const struct ir_op *access)
{
    for (int i = 0; i < unsynced->count; i++)
        if (unsynced->ops[i] == access)
            return true;
    if (unsynced->count == MAX_UNSYNCED)
        return false;
    unsynced->ops[unsynced->count++] = access;
    return true;
}

void order_access(struct emitter *e, const struct ir_op *access)
{
    if (!needs_order(e->plan, access))
        return;
    if (must_wait(e, access) || e->unsynced.count == MAX_UNSYNCED)
        emit_barrier(e);
    note_unsynced(&e->unsynced, access);
}

void order_before_loop_body(struct emitter *e, const struct ir_op *loop)
{
    for (int i = plan_of(loop)->position; i < plan_of(loop)->end && e->unsynced.count; i++)
        if (needs_order(e->plan, e->plan->ops[i]) && must_wait(e, e->plan->ops[i]))
            emit_barrier(e);
}

void merge_unsynced(struct emitter *e, const struct unsynced *other)
{
    e->shared_was_read = true;
    for (int i = 0; i < other->count; i++) {
        if (!note_unsynced(&e->unsynced, other->ops[i])) {
            emit_barrier(e);
            return;
        }
    }
}

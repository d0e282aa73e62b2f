/* Counts that scatter over a small array, as a histogram's do, all contend for a few cache lines. A block gathers them
 * in shared memory instead, from where the array's view is made to the end of that region, and then adds them at once.
 */
#include "compiler/gpu/addressing.h"

enum { MAX_BINS = 4096, MIN_TILE_ELEMENTS = 128 };

static bool can_be_tallied(const struct plan *plan, const struct ir_op *op)
{
    return op->code == IR_ATOMIC && op->as.access.atomic == ATOMIC_ADD && !access_gives_tile(plan, op) &&
           (access_dtype(op) == DT_I32 || access_dtype(op) == DT_U32) && ir_access_view(op)->as.view.rank == 1 &&
           op->as.access.checked && !access_along(op, 0) && !is_uniform(access_index(op, 0)) &&
           ir_shape_size(&op->as.access.shape) >= MIN_TILE_ELEMENTS;
}

/* Whether nothing in the kernel can tell that the additions come late. */
static bool may_wait(const struct plan *plan, const struct ir_op *first)
{
    const struct ir_op *view = ir_access_view(first);
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (ir_op_class(op) != IR_ACCESS ||
            (ir_access_view(op) == view && can_be_tallied(plan, op) && op->as.access.scope == first->as.access.scope &&
             op->as.access.order == first->as.access.order))
            continue;
        if (op->as.access.order > ORDER_RELAXED || (ir_access_view(op)->as.view.regions & view->as.view.regions))
            return false;
    }
    return !plan->synchronizes;
}

void plan_tally(struct plan *plan)
{
    int i = 0;
    while (i < plan->op_count && !can_be_tallied(plan, plan->ops[i]))
        i++;
    if (i == plan->op_count || !plan->budget.tally || !may_wait(plan, plan->ops[i]))
        return;
    const struct ir_op *op = plan->tallied = plan->ops[i];
    /* Clearing and adding more bins than there are counts would cost more than it saves. */
    bool repeats = enclosing_loop(op->block) != enclosing_loop(ir_access_view(op)->block);
    plan->tally_bins = repeats ? MAX_BINS : (int)lesser(ir_shape_size(&op->as.access.shape), MAX_BINS);
}

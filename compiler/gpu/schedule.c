/* Whether one hardware block runs many of the grid's blocks, and in what order. */
#include "compiler/gpu/plan.h"

/* What the amount of work in a block depends on. */
static unsigned work_sources(const struct plan *plan)
{
    unsigned sources = 0;
    for (int i = 0; i < plan->batch_count; i++)
        for (const struct ir_op *op = plan->batches[i]->loads[0]->block->owner; op; op = op->block->owner)
            sources |= op->code == IR_LOOP ? FROM_MEMORY : plan_value(plan, op->operands[0])->sources;
    return sources;
}

/* Whether one streamed operand is shared along each of the grid's first two axes. */
static bool shares_along_both_axes(const struct plan *plan)
{
    unsigned alone = 0;
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (!plan_of(op)->staged || !plan_of(op)->staged->batch->ring->is_cycled)
            continue;
        unsigned axes = plan_value(plan, op->results[0])->sources & (FROM_BID_X | FROM_BID_Y);
        if (axes != (FROM_BID_X | FROM_BID_Y))
            alone |= axes;
    }
    return alone == (FROM_BID_X | FROM_BID_Y);
}

void plan_schedule(struct plan *plan)
{
    plan->launch.workspace_bytes = plan->kernel->workspace_bytes;
    if (plan->launch.workspace_bytes) { /* so that the workspace does not grow with the grid */
        plan->launch.schedule = SCHEDULE_PERSISTENT;
        return;
    }
    /* A pipeline that runs on from block to block never drains. But only the hardware can balance work that depends
     * on data, and blocks that wait for each other rely on its order. */
    unsigned work = work_sources(plan);
    if (!plan->batch_count || plan->synchronizes || (work & FROM_MEMORY))
        return;
    plan->launch.schedule = SCHEDULE_PERSISTENT;
    if (shares_along_both_axes(plan))
        plan->block_order = ORDER_GROUPED;
    else if (work & (FROM_BID_X | FROM_BID_Y | FROM_BID_Z))
        plan->block_order = ORDER_BALANCED;
}

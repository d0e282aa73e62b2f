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

/* The bytes that a step streams in, which depend on `axis` and not on the other of the grid's first two. */
static int bytes_private_to(const struct plan *plan, unsigned axis)
{
    int bytes = 0;
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (plan_of(op)->staged && plan_of(op)->staged->batch->ring->is_cycled &&
            (plan_value(plan, op->results[0])->sources & (FROM_BID_X | FROM_BID_Y)) == axis)
            bytes += tile_bytes(op->results[0]);
    }
    return bytes;
}

/* A wave of blocks reads least when its rows and its columns bring in as many bytes as each other. */
static int group_rows(const struct plan *plan)
{
    int row_bytes = bytes_private_to(plan, FROM_BID_X), column_bytes = bytes_private_to(plan, FROM_BID_Y);
    return !row_bytes || !column_bytes ? 0 : row_bytes > column_bytes ? 8 : 16;
}

bool wants_multicast(const struct plan *plan, const struct ir_op *load)
{
    return plan->kernel->hints.num_ctas >= CLUSTER_BLOCKS && enclosing_loop(load->block) &&
           !(plan_value(plan, load->results[0])->sources & FROM_BID_X);
}

/* An odd block out has its cluster's other block repeat it, which must change nothing. */
static bool can_run_twice(const struct plan *plan)
{
    for (int i = 0; i < plan->op_count; i++)
        if (plan->ops[i]->code == IR_ATOMIC || (plan->ops[i]->code == IR_LOAD && !plan_of(plan->ops[i])->is_stable))
            return false;
    return !plan->is_ordered;
}

static void form_clusters(struct plan *plan)
{
    for (int i = 0; i < plan->op_count; i++) {
        const struct op_plan *load = plan_of(plan->ops[i]);
        if (!load->staged || !load->tma || load->tma->box == low_bits(load->tma->panels.plain.bits))
            continue;
        struct ring *ring = load->staged->batch->ring;
        if (wants_multicast(plan, plan->ops[i]) ||
            (ring->is_multicast && !(plan_value(plan, plan->ops[i]->results[0])->sources & FROM_BID_X))) {
            load->staged->is_multicast = ring->is_multicast = true;
            plan->launch.cluster = CLUSTER_BLOCKS;
        }
    }
}

void plan_schedule(struct plan *plan)
{
    plan->launch.cluster = 1;
    plan->launch.workspace_bytes = plan->kernel->workspace_bytes;
    if (plan->launch.workspace_bytes) { /* so that the workspace does not grow with the grid */
        plan->launch.schedule = plan->kernel->is_queued ? SCHEDULE_QUEUE : SCHEDULE_PERSISTENT;
        return;
    }
    /* A pipeline that runs on from block to block never drains. But only the hardware can balance work that depends
     * on data, and blocks that wait for each other rely on its order. */
    unsigned work = work_sources(plan);
    if (!plan->batch_count || plan->synchronizes || (work & FROM_MEMORY))
        return;
    plan->launch.schedule = SCHEDULE_PERSISTENT;
    plan->group_rows = group_rows(plan);
    if (plan->group_rows)
        plan->block_order = ORDER_GROUPED;
    else if (work & (FROM_BID_X | FROM_BID_Y | FROM_BID_Z))
        plan->block_order = ORDER_BALANCED;
    if (!(work & FROM_BID_X) && !plan->producer_uses_threads && can_run_twice(plan))
        form_clusters(plan);
}

/* In a loop that waits for its MMAs at each step, two warpgroups would otherwise use the tensor cores together and then
 * leave them idle together. */
#include "compiler/gpu/lower/edit.h"
#include "compiler/gpu/sync/sync.h"

/* Whether the op takes no time to speak of, and waits for nothing that the other warpgroup might have to do first. */
static bool is_light(const struct ir_op *op)
{
    if (op->nregions || ir_op_class(op) == IR_ACCESS || ir_has_effect(op, FX_WRITE_SHARED))
        return false;
    if (ir_op_class(op) == IR_ELEMENTWISE)
        return is_uniform(op->results[0]);
    return op->code != IR_BARRIER && op->code != IR_MMA_WAIT && op->code != IR_SEND && op->code != IR_YIELD &&
           op->code != IR_MMA && op->code != IR_GRID_WAIT;
}

/* The last of the MMAs that are issued in one go from `first` on. */
static struct ir_op *end_of_run(struct ir_op *first)
{
    struct ir_op *last = first;
    for (struct ir_op *op = first; is_light(op); op = op->next)
        last = op->code == IR_MMA_ASYNC ? op : last;
    return last;
}

static bool is_alone(const struct ir_op *mma)
{
    IR_WALK(op, mma->block)
        if (op != mma && (op->code == IR_MMA || op->code == IR_MMA_ASYNC || ir_is_loop(op) || op->code == IR_SEND))
            return false;
    return true;
}

static bool runs_on(const struct ir_op *mma)
{
    return mma->gpu->in_flight && !mma->operands[2]->op;
}

bool gpu_ping_pong(struct job *job)
{
    struct ir_kernel *kernel = job->kernel;
    bool changed = false;
    if (consumer_thread_bits(kernel) != WARPGROUP_BITS + 1)
        return false;
    IR_WALK(op, kernel->body) {
        if (op->code != IR_MMA_ASYNC || !op->block->owner || ir_enclosing_loop(op->block) != op->block->owner)
            continue;
        struct ir_op *last = end_of_run(op);
        if (!runs_on(op) && (last != op || is_alone(op))) {
            struct ir_builder before = ir_builder_before(kernel, op), after = builder_after(kernel, last);
            build_op(&before, IR_PING_PONG_WAIT, NO_OPERANDS, NULL);
            build_op(&after, IR_PING_PONG_SIGNAL, NO_OPERANDS, NULL);
            changed = true;
        }
        op = last;
    }
    struct ir_builder b = ir_builder_before(kernel, consumer_block(kernel)->first);
    if (changed)
        build_op(&b, IR_PING_PONG_START, NO_OPERANDS, NULL);
    return changed;
}

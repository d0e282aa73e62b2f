#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/lower/edit.h"
#include "compiler/opt/live.h"

/* Zero for all. */
static int needed_extent(const struct survey *s, const struct ir_value *tile, int from_end)
{
    int axis = tile->shape.rank - from_end;
    return opt_needed_shape(s->needed, tile)->dims[axis] % tile->shape.dims[axis];
}

static int depth_step(const struct ir_op *mma, const void *context)
{
    (void)context;
    return mma_depth_step(mma);
}

bool gpu_select_mma(struct job *job)
{
    struct survey *s = survey_kernel(job, SURVEY_SOURCES);
    /* An MMA that feeds a reduction or another MMA does best with whole rows in one warp. */
    bool keep_rows = false, changed = false;
    IR_WALK(op, s->kernel->body)
        if (op->code == IR_MMA || op->code == IR_REDUCE)
            keep_rows |= (s->sources[op->operands[0]->id] & FROM_MMA) != 0;
    IR_WALK(op, s->kernel->body) {
        if (op->code != IR_MMA)
            continue;
        struct ir_gpu *gpu = ir_edit_gpu(s->kernel, op);
        gpu->needed_rows = needed_extent(s, op->results[0], 2);
        gpu->needed_columns = needed_extent(s, op->results[0], 1);
        struct mma_form form = mma_choose_form(s->target, op, s->thread_bits, keep_rows);
        gpu->unit = form.unit;
        gpu->count = form.n_extent;
        gpu->layout = form.layouts[MMA_ACC].threads;
        changed = true;
    }
    round_depths(s->kernel, depth_step, NULL);
    return changed;
}

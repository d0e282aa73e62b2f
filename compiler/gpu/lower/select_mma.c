#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/lower/edit.h"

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
        struct mma_form form = mma_choose_form(s->target, op, s->thread_bits, keep_rows);
        struct ir_gpu *gpu = ir_edit_gpu(s->kernel, op);
        gpu->unit = form.unit;
        gpu->count = form.n_extent;
        gpu->layout = form.layouts[MMA_ACC].threads;
        changed = true;
    }
    return changed;
}

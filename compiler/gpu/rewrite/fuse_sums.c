/* `acc + a @ b` in a loop becomes `mma(a, b, acc)`. That saves a second accumulator, and the wait before the addition.
 */
#include "compiler/gpu/rewrite/rewrite.h"
#include "compiler/ir/build.h"
#include "compiler/ir/uses.h"

static bool is_plain_sum(const struct ir_op *op)
{
    return op && op->code == IR_ADD && !op->as.arith.unfused && !op->as.arith.flush_to_zero &&
           op->as.arith.rounding == ROUND_NEAREST &&
           (op->results[0]->dtype == DT_F32 || op->results[0]->dtype == DT_I32);
}

/* Tensor cores sum fp8 too coarsely, and float32 sums may have been kept apart for their precision. */
static bool starts_from_zero(const struct ir_op *mma)
{
    enum dtype dtype = mma->operands[0]->dtype;
    return ir_is_zero(mma->operands[2]) &&
           (dtype == DT_F16 || dtype == DT_BF16 || dtype == DT_TF32 || dtype_is_integer(dtype));
}

static bool fuse(struct ir_op *sum, const int *uses)
{
    for (int i = 0; i < 2; i++) {
        struct ir_op *mma = ir_defined_by(sum->operands[i], IR_MMA);
        struct ir_value *addend = sum->operands[1 - i];
        if (!mma || mma->block != sum->block || uses[mma->results[0]->id] > 1 || !starts_from_zero(mma) ||
            !ir_shape_equal(&addend->shape, &mma->results[0]->shape))
            continue;
        /* In `acc + a @ b + c @ d`, the addend is such a sum too. */
        if (is_plain_sum(addend->op) && addend->op->block == sum->block && uses[addend->id] == 1)
            fuse(addend->op, uses);
        mma->operands[2] = addend;
        ir_op_move(mma, sum);
        ir_replace(sum->results[0], mma->results[0]);
        ir_op_erase(sum);
        return true;
    }
    return false;
}

bool gpu_fuse_sums(struct job *job)
{
    const int *uses = ir_count_uses(job->kernel);
    bool changed = false;
    IR_WALK(loop, job->kernel->body) {
        for (int i = 0; ir_is_loop(loop) && i < loop->nresults; i++) {
            struct ir_op *sum = ir_resolve(*ir_yielded(loop->regions[0], i))->op;
            changed |= is_plain_sum(sum) && sum->block == loop->regions[0] && fuse(sum, uses);
        }
    }
    ir_apply_replacements(job->kernel->body);
    return changed;
}

#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/rewrite/rewrite.h"
#include "compiler/gpu/survey.h"
#include "compiler/ir/build.h"

static bool is_fp8(enum dtype dtype)
{
    return dtype == DT_E4M3 || dtype == DT_E5M2;
}

/* Whether `operand` is a loaded tile, perhaps converted, in which the tile's `axis` runs along contiguous memory. */
static bool is_contiguous_along(const struct ir_value *operand, int axis)
{
    uint32_t index_bit = lowest_bit(ir_axis_bits(&operand->shape, axis));
    while (operand->op && (opt_is_shape_op(operand->op) || operand->op->code == IR_CAST)) {
        struct linear_map map = map_to_operand(operand->op);
        index_bit = map_apply(&map, index_bit);
        operand = operand->op->operands[0];
    }
    const struct ir_op *load = ir_defined_by(operand, IR_LOAD);
    for (int i = 0; load && i < ir_access_view(load)->as.view.rank; i++) {
        int64_t stride;
        int along = load->as.access.along[i];
        if (along >= 0 && (ir_axis_bits(&operand->shape, along) & index_bit) &&
            ir_const_int(ir_view_stride(ir_access_view(load), i), &stride) && stride == dtype_size(operand->dtype))
            return true;
    }
    return false;
}

static struct ir_value *transposed(struct ir_builder *b, struct ir_value *x)
{
    return ir_permute(b, x, x->shape.rank == 2 ? (const int8_t[]){ 1, 0 } : (const int8_t[]){ 0, 2, 1 });
}

/* wgmma transposes only 16-bit operands, but its left one can come from registers in any order. */
static bool is_better_transposed(const struct ir_op *op)
{
    const struct ir_value *a = op->operands[MMA_A], *b = op->operands[MMA_B];
    int last = a->shape.rank - 1;
    return dtype_size(a->dtype) != 2 && b->shape.dims[last] >= WGMMA_M && is_contiguous_along(a, last) &&
           is_contiguous_along(b, last);
}

static bool is_loaded(const struct ir_value *operand)
{
    return ir_defined_by(before_shape_ops(operand), IR_LOAD);
}

/* Weights that each step of a sum has to unpack would otherwise go back through shared memory. */
static bool computes_right_operand(const struct ir_op *op)
{
    const struct ir_value *a = op->operands[MMA_A], *b = op->operands[MMA_B], *acc = op->operands[MMA_ACC];
    return dtype_size(a->dtype) == 2 && is_loaded(a) && !is_loaded(b) && ir_defining_block(b) == op->block &&
           !acc->op && acc->block == op->block;
}

/* The elements that wgmmas compute. Rows go to the warpgroups by their top bits, and so come in powers of two. */
static int64_t computed_elements(int64_t rows, int64_t columns, int thread_bits)
{
    int64_t padded = next_power_of_two(rows), groups = bit(thread_bits - WARPGROUP_BITS);
    if (groups == 1)
        return round_up(rows, WGMMA_M) * columns;
    return padded * (padded >= groups * WGMMA_M ? columns : next_power_of_two(columns));
}

/* A wgmma may have almost any number of columns. */
static bool pads_less_transposed(const struct ir_op *op, const struct needed *needed, int thread_bits)
{
    const struct ir_value *a = op->operands[MMA_A], *b = op->operands[MMA_B], *acc = op->operands[MMA_ACC];
    const struct ir_shape *part = opt_needed_shape(needed, op->results[0]);
    int last = part->rank - 1, rows = part->dims[last - 1], columns = part->dims[last];
    return is_loaded(a) && is_loaded(b) && !acc->op && acc->block == op->block &&
           (dtype_size(a->dtype) == 2 || (is_contiguous_along(a, last) && is_contiguous_along(b, last - 1))) &&
           computed_elements(columns, rows, thread_bits) < computed_elements(rows, columns, thread_bits);
}

static struct ir_value *build_mma(struct ir_builder *b, const struct ir_op *like, struct ir_value *const *operands)
{
    const struct ir_value *acc = operands[MMA_ACC];
    struct ir_value *result = ir_build_value(b, IR_MMA, acc->dtype, &acc->shape, operands, 3);
    result->op->as = like->as;
    return result;
}

static bool legalize(struct job *job, struct ir_op *op, const struct needed *needed, int thread_bits)
{
    bool on_wgmma = mma_fits_wgmma(&job->target, op, thread_bits, false);
    bool takes_fp8 = on_wgmma || (target_has(&job->target, HAS_FP8_MMA_SYNC) && mma_fits_tensor_cores(op));
    bool widens_operands = is_fp8(op->operands[MMA_A]->dtype) && !takes_fp8;
    bool swaps = (on_wgmma && is_better_transposed(op)) ||
                 (mma_fits_wgmma(&job->target, op, thread_bits, true) &&
                  (computes_right_operand(op) || (needed && pads_less_transposed(op, needed, thread_bits))));
    /* Tensor cores may add fp8 products with only 14 bits, so a long sum is kept outside them. */
    bool adds_outside = is_fp8(op->operands[MMA_A]->dtype) && takes_fp8 && !op->as.fast_accumulate &&
                        !ir_is_zero(op->operands[MMA_ACC]);
    enum dtype dtype = op->results[0]->dtype;
    if (!widens_operands && !swaps && !adds_outside && dtype != DT_F16)
        return false;

    struct ir_builder b = ir_builder_before(job->kernel, op);
    struct ir_value *acc = dtype == DT_F16 ? ir_cast(&b, op->operands[MMA_ACC], DT_F32) : op->operands[MMA_ACC];
    struct ir_value *operands[] = { op->operands[MMA_A], op->operands[MMA_B],
                                    adds_outside ? ir_const(&b, DT_F32, &acc->shape, 0) : acc };
    for (int i = MMA_A; i <= MMA_B && widens_operands; i++)
        operands[i] = ir_cast(&b, operands[i], DT_F16);
    struct ir_value *result;
    if (swaps) {
        struct ir_value *flipped[] = { transposed(&b, operands[MMA_B]), transposed(&b, operands[MMA_A]),
                                       transposed(&b, operands[MMA_ACC]) };
        result = build_mma(&b, op, flipped);
        result->op->note = job->kernel;
        result = transposed(&b, result);
    } else {
        result = build_mma(&b, op, operands);
    }
    if (adds_outside)
        result = ir_binary(&b, IR_ADD, acc, result);
    ir_replace(op->results[0], ir_cast(&b, result, dtype));
    ir_op_erase(op);
    return true;
}

/* A sum that each step transposes there and back is carried transposed, so that its wgmmas can follow each other. */
static void carry_transposed(struct ir_kernel *kernel, struct ir_op *mma, const int *uses)
{
    struct ir_op *there = ir_defined_by(mma->operands[MMA_ACC], IR_PERMUTE);
    struct ir_value *arg = there ? there->operands[0] : NULL;
    struct ir_op *loop = mma->block->owner;
    if (!arg || arg->op || arg->block != mma->block || uses[arg->id] > 1 || mma->note != kernel)
        return;
    int place = arg->index - (loop->code == IR_FOR);
    struct ir_value **yielded = ir_yielded(mma->block, place), *result = loop->results[place];
    if (!ir_defined_by(*yielded, IR_PERMUTE) || (*yielded)->op->operands[0] != mma->results[0] ||
        uses[there->results[0]->id] > 1 || uses[(*yielded)->id] > 1)
        return;
    struct ir_builder b = ir_builder_before(kernel, loop);
    *ir_carried_first(loop, place) = transposed(&b, ir_resolve(*ir_carried_first(loop, place)));
    ir_op_erase(there);
    ir_op_erase((*yielded)->op);
    *yielded = mma->results[0];
    mma->operands[MMA_ACC] = arg;
    arg->shape = mma->results[0]->shape;
    struct ir_value *sum = ir_add_result(kernel, loop, arg->dtype, &arg->shape);
    loop->results[sum->index = place] = sum;
    loop->nresults--;
    b.before = loop->next;
    ir_replace(result, transposed(&b, sum));
}

bool gpu_legalize_mma(struct job *job)
{
    const struct needed *needed = opt_find_needed(job->kernel);
    bool changed = false;
    IR_WALK(op, job->kernel->body) {
        op->note = NULL;
        if (op->code == IR_MMA)
            changed |= legalize(job, op, needed, consumer_thread_bits(job->kernel));
    }
    ir_apply_replacements(job->kernel->body);
    const int *uses = changed ? ir_count_uses(job->kernel) : NULL;
    IR_WALK(op, job->kernel->body)
        if (uses && op->code == IR_MMA)
            carry_transposed(job->kernel, op, uses);
    ir_apply_replacements(job->kernel->body);
    return changed;
}

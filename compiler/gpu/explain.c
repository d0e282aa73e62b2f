/* The plan in plain words, line by line. */
#include "compiler/gpu/addressing.h"

void explain_type(enum dtype dtype, const struct ir_shape *shape, struct text *text)
{
    text_add(text, dtype_name(dtype));
    for (int i = 0; i < shape->rank; i++)
        text_printf(text, "%c%d", i ? ',' : '[', shape->dims[i]);
    text_add(text, shape->rank ? "]" : "");
}

static void explain_tile(const struct ir_op *op, enum dtype dtype, const struct ir_shape *shape, struct text *text)
{
    if (op->location.file)
        text_printf(text, "%s:%d: ", op->location.file, op->location.line);
    text_printf(text, "%s of ", ir_op_table[op->code].text);
    explain_type(dtype, shape, text);
}

static const char *why_not_wider(const struct plan *plan, const struct ir_op *op, const struct vector *used)
{
    int size = dtype_size(access_dtype(op));
    if (access_max_count(plan, op) == used->count)
        return "the target has no wider atomic of this kind; additions of floats whose result is unused are widest";
    if (access_vector(plan, op, UINT32_MAX, VECTOR_PLAUSIBLE).count > used->count)
        return "a thread has no more neighbouring elements; use a larger tile or fewer warps, or align other arrays";
    if (access_bit_at(plan, op, (int64_t)used->count * size))
        return "the array's address or a stride is not a multiple of 16 bytes; pad the rows";
    return "no more elements are known to lie side by side; index a contiguous axis with a start plus a range";
}

static void explain_vectors(const struct plan *plan, const struct ir_op *op, struct text *text)
{
    uint32_t registers = layout_register_bits(&plan_of(op)->layout);
    struct vector used = access_vector(plan, op, registers, VECTOR_PLAUSIBLE);
    int bytes = used.count * dtype_size(access_dtype(op));
    text_printf(text, "%d-byte accesses", bytes);
    if (access_vector(plan, op, registers, VECTOR_CERTAIN).count < used.count)
        text_add(text, " where a run-time test finds them aligned and whole");
    if (bytes < VECTOR_BYTES && plan_of(op)->layout.bits)
        text_printf(text, "; not wider: %s", why_not_wider(plan, op, &used));
}

static void explain_access(const struct plan *plan, const struct ir_op *op, struct text *text)
{
    static const char *const fills[] = {
        [FILL_TMA] = "TMA",
        [FILL_COPY] = "cp.async",
        [FILL_TESTED_COPY] = "cp.async where a run-time test finds vectors aligned and whole",
        [FILL_THROUGH_REGISTERS] = "plain loads",
    };
    const struct op_plan *known = plan_of(op);
    const char *array = ir_access_view(op)->as.view.name;
    explain_tile(op, access_dtype(op), &op->as.access.shape, text);
    text_printf(text, " %s %s: ", op->code == IR_LOAD ? "from" : "to", array ? array : "memory");
    if (known->staged) {
        const struct ring *ring = known->staged->batch->ring;
        text_printf(text, "%s, by the producer, %d stages", fills[ring->fill], ring->stages / ring->live_slots);
        text_add(text, known->staged->is_multicast ? ", multicast" : "");
    } else if (known->tma) {
        text_add(text, known->deferred_into ? "TMA, under the next tile's product" : "TMA");
    } else if (is_tallied_view(plan, ir_access_view(op))) {
        text_printf(text, "gathered in shared memory, if the array has at most %d elements", plan->tally_bins);
    } else {
        explain_vectors(plan, op, text);
    }
    if (!known->tma && known->why_not_tma)
        text_printf(text, "; not %s: %s", known->staged || op->code == IR_STORE ? "TMA" : "pipelined",
                    known->why_not_tma);
    text_add(text, "\n");
}

static void explain_product(const struct ir_op *op, struct text *text)
{
    const struct mma_plan *mma = plan_of(op)->mma;
    enum dtype dtype = op->operands[MMA_A]->dtype;
    int depth = MMA_K_BYTES / dtype_size(dtype);
    explain_tile(op, op->results[0]->dtype, &op->results[0]->shape, text);
    if (mma->unit == MMA_WARPGROUP)
        text_printf(text, ": wgmma m64n%dk%d on %s", mma->n_extent, depth, dtype_name(dtype));
    else if (mma->unit == MMA_WARP)
        text_printf(text, ": mma.sync m16n8k%d on %s", depth, dtype_name(dtype));
    else
        text_printf(text, ": multiply-add, since %s",
                    dtype == DT_F32 ? "tensor cores do not take float32; cast to tfloat32" : "K is under 32 bytes");
    if (mma->stays_running)
        text_add(text, ", running on into the next step");
    if (mma->takes_turn || mma->passes_turn)
        text_add(text, ", overlapped with element-wise work, the warpgroups taking turns");
    text_add(text, "\n");
}

void plan_explain(const struct plan *plan, struct text *text)
{
    const struct launch_plan *launch = &plan->launch;
    text_printf(text, "%s: %d warps%s, %d bytes of shared memory, %d registers a thread at most%s%s\n",
                plan->kernel->name, 1 << (plan->thread_bits - LANE_BITS),
                plan->batch_count ? " and 4 producer warps" : "", launch->shared_bytes,
                plan->consumer_registers ? plan->consumer_registers
                                         : (int)lesser(255, 65536 / launch->threads / greater(plan->min_blocks, 1)),
                plan->consumer_registers ? " with those that the producer gives up" : "",
                launch->schedule == SCHEDULE_GRID ? "" : ", persistent");
    if (launch->workspace_bytes)
        text_printf(text, "tiles too large for registers take %lld bytes of global memory for each block\n",
                    (long long)launch->workspace_bytes);
    for (int i = 0; i < plan->op_count; i++) {
        if (ir_op_class(plan->ops[i]) == IR_ACCESS)
            explain_access(plan, plan->ops[i], text);
        else if (plan->ops[i]->code == IR_MMA)
            explain_product(plan->ops[i], text);
    }
}

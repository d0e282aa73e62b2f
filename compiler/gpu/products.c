/* Which unit runs each matrix product, in what layouts, and what may overlap with it. */
#include "compiler/gpu/plan.h"

enum { WGMMA_MAX_N = 256, WARP_M = 16, WARP_N = 8 };

static int extent_from_end(const struct ir_value *value, int from_end)
{
    return value->shape.dims[value->shape.rank - from_end];
}

static bool fits_tensor_cores(const struct ir_op *mma)
{
    const struct ir_value *a = mma->operands[MMA_A];
    return a->dtype != DT_F32 && extent_from_end(a, 1) * dtype_size(a->dtype) >= MMA_K_BYTES;
}

bool mma_fits_wgmma(const struct target *target, const struct ir_op *mma, int thread_bits, bool transposed)
{
    const struct ir_value *acc = mma->operands[MMA_ACC];
    return fits_tensor_cores(mma) && has_wgmma(target) && thread_bits >= WARPGROUP_BITS && acc->dtype != DT_F64 &&
           extent_from_end(acc, transposed ? 1 : 2) >= WGMMA_M && extent_from_end(acc, transposed ? 2 : 1) >= WARP_N;
}

static uint32_t move_field(uint32_t index, uint32_t from, uint32_t to)
{
    return from && to ? (index & from) / lowest_bit(from) * lowest_bit(to) : 0;
}

uint32_t mma_translate(const struct mma_axes *from, const struct mma_axes *to, uint32_t index)
{
    return move_field(index, from->batch, to->batch) | move_field(index, from->m, to->m) |
           move_field(index, from->n, to->n) | move_field(index, from->k, to->k);
}

uint32_t mma_operand_index(const struct mma_plan *plan, int role, uint32_t index, uint32_t k)
{
    return mma_translate(&plan->axes[MMA_ACC], &plan->axes[role], index) | lowest_bit(plan->axes[role].k) * k;
}

static void find_axes(const struct ir_op *op, struct mma_plan *mma)
{
    uint32_t batches[3], rows[3], columns[3];
    for (int i = 0; i < 3; i++) {
        const struct ir_shape *shape = &op->operands[i]->shape;
        batches[i] = shape->rank == 3 ? ir_axis_bits(shape, 0) : 0;
        rows[i] = ir_axis_bits(shape, shape->rank - 2);
        columns[i] = ir_axis_bits(shape, shape->rank - 1);
    }
    mma->axes[MMA_A] = (struct mma_axes){ .batch = batches[MMA_A], .m = rows[MMA_A], .k = columns[MMA_A] };
    mma->axes[MMA_B] = (struct mma_axes){ .batch = batches[MMA_B], .k = rows[MMA_B], .n = columns[MMA_B] };
    mma->axes[MMA_ACC] = (struct mma_axes){ .batch = batches[MMA_ACC], .m = rows[MMA_ACC], .n = columns[MMA_ACC] };
}

static uint32_t take_highest(uint32_t *mask)
{
    uint32_t highest = highest_bit(*mask);
    *mask &= ~highest;
    return highest;
}

/* Every tensor-core fragment has four lanes along one axis and eight along the other. */
static void set_lanes(struct layout *layout, uint32_t quad_axis, uint32_t quad_step, uint32_t group_axis)
{
    for (int i = 0; i < 2; i++)
        layout->threads.image[i] = step_along(quad_axis, quad_step << i);
    for (int i = 0; i < 3; i++)
        layout->threads.image[2 + i] = step_along(group_axis, bit(i));
}

/* Splits what is left of the accumulator among thread bits from `first` on: squarely, or by rows while it can. */
static void split_among_threads(struct layout *acc, int first, struct mma_axes rest, int row_bias)
{
    for (int i = first; i < acc->threads.bits; i++) {
        bool rows = rest.m && (!rest.n || __builtin_popcount(rest.m) + row_bias >= __builtin_popcount(rest.n));
        acc->threads.image[i] = take_highest(rest.batch ? &rest.batch : rows ? &rest.m : &rest.n);
    }
}

static void lay_out_scalar(struct layout *acc, const struct mma_axes *axes)
{
    /* Up to 4 x 4 neighbours stay in one thread, so that both operands are read as vectors. */
    uint32_t m = axes->m, n = axes->n, batch = axes->batch;
    for (int spare = acc->bits - acc->threads.bits, i = 0; i < 4 && spare > 0; i++) {
        uint32_t *axis = i % 2 ? &m : &n;
        spare -= *axis != 0;
        *axis &= *axis - 1;
    }
    for (int i = 0; i < acc->threads.bits; i++) {
        bool columns = i < 3 || (i >= LANE_BITS && __builtin_popcount(n) > __builtin_popcount(m));
        uint32_t *axis = (columns && n) || !m ? &n : &m;
        if (batch && (i >= LANE_BITS || !*axis))
            axis = &batch;
        acc->threads.image[i] = lowest_bit(*axis);
        *axis &= *axis - 1;
    }
}

static void lay_out_accumulator(struct mma_plan *mma, bool keep_rows)
{
    struct layout *acc = &mma->layouts[MMA_ACC];
    struct mma_axes axes = mma->axes[MMA_ACC], rest = axes;
    if (mma->unit == MMA_SCALAR) {
        lay_out_scalar(acc, &axes);
        return;
    }
    set_lanes(acc, axes.n, 2, axes.m);
    rest.n = steps_from(axes.n, WARP_N);
    if (mma->unit == MMA_WARP) {
        rest.m = steps_from(axes.m, WARP_M);
        split_among_threads(acc, LANE_BITS, rest, keep_rows ? MAP_MAX_BITS : 1);
        return;
    }
    acc->threads.image[LANE_BITS] = step_along(axes.m, WARP_M);
    acc->threads.image[LANE_BITS + 1] = step_along(axes.m, 2 * WARP_M);
    rest.m = steps_from(axes.m, WGMMA_M);
    split_among_threads(acc, WARPGROUP_BITS, rest, MAP_MAX_BITS);
    mma->n_extent = (int)lesser(WGMMA_MAX_N, bit(__builtin_popcount(axes.n & ~layout_warp_bits(acc))));
}

static void plan_product(struct plan *plan, const struct ir_op *op, bool keep_rows)
{
    struct mma_plan *mma = plan_of(op)->mma = ARENA_NEW(plan->arena, struct mma_plan);
    plan->has_products = true;
    mma->unit = mma_fits_wgmma(&plan->job->target, op, plan->thread_bits, false) ? MMA_WARPGROUP
                : fits_tensor_cores(op)                                          ? MMA_WARP
                                                                                 : MMA_SCALAR;
    find_axes(op, mma);
    for (int i = 0; i < 3; i++)
        mma->layouts[i] = (struct layout){ index_bit_count(&op->operands[i]->shape), { .bits = plan->thread_bits } };
    lay_out_accumulator(mma, keep_rows);

    uint32_t per_word = (uint32_t)greater(1, 4 / dtype_size(op->operands[MMA_A]->dtype));
    for (int operand = MMA_A; operand <= MMA_B; operand++) {
        struct layout *layout = &mma->layouts[operand];
        const struct mma_axes *axes = &mma->axes[operand];
        for (int i = 0; i < plan->thread_bits; i++)
            layout->threads.image[i] = mma_translate(&mma->axes[MMA_ACC], axes, mma->layouts[MMA_ACC].threads.image[i]);
        if (mma->unit != MMA_SCALAR)
            set_lanes(layout, axes->k, per_word, axes->m | axes->n);
    }
}

void plan_products(struct plan *plan)
{
    /* A product that feeds a reduction or another product does best with whole rows in one warp. */
    bool keep_rows = false;
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (op->code == IR_MMA || op->code == IR_REDUCE)
            keep_rows |= (plan_value(plan, op->operands[0])->sources & FROM_MMA) != 0;
    }
    for (int i = 0; i < plan->op_count; i++)
        if (plan->ops[i]->code == IR_MMA)
            plan_product(plan, plan->ops[i], keep_rows);
}

bool mma_descriptor_form(const struct ir_op *mma, int role, const struct panels *panels, struct descriptor_form *form)
{
    const struct mma_plan *plan = plan_of(mma)->mma;
    return panels_descriptor_form(panels, dtype_size(mma->operands[role]->dtype), plan->axes[role].k,
                                  plan->axes[role].m | plan->axes[role].n, role == MMA_A ? WGMMA_M : plan->n_extent,
                                  form);
}

static bool is_wgmma(const struct ir_op *op)
{
    return op->code == IR_MMA && plan_of(op)->mma->unit == MMA_WARPGROUP;
}

bool mma_reads_ring(const struct plan *plan, const struct ir_op *op, int role)
{
    struct linear_map map;
    const struct ir_value *origin = plan_origin(plan, op->operands[role], &map);
    if (!is_wgmma(op) || role == MMA_ACC || plan_value(plan, origin)->residence != IN_RING)
        return false;
    struct panels panels = plan_of(origin->op)->staged->panels;
    struct descriptor_form form;
    panels.plain = map_compose(&panels.plain, &map);
    return mma_descriptor_form(op, role, &panels, &form);
}

static bool has_one_user(const struct plan *plan, const struct ir_value *value)
{
    return plan_value(plan, value)->user_count == 1;
}

/* Whether the loop around this product holds no other, no loop, and nothing that the producer waits for. */
static bool is_alone(const struct plan *plan, const struct ir_op *op)
{
    const struct op_plan *loop = plan_of(op->block->owner);
    for (int i = loop->position + 1; i < loop->end; i++)
        if (plan->ops[i] != op &&
            (plan->ops[i]->code == IR_MMA || ir_is_loop(plan->ops[i]) || plan_of(plan->ops[i])->hands_over))
            return false;
    return true;
}

/* Whether the product can run on into the next iteration, while that one's product is issued. */
static bool can_stay_running(const struct plan *plan, const struct ir_op *op)
{
    const struct ir_op *loop = op->block->owner;
    const struct ir_value *acc = op->operands[MMA_ACC];
    if (loop->code != IR_FOR || !is_alone(plan, op) || acc->op || acc->block != op->block || !has_one_user(plan, acc) ||
        !has_one_user(plan, op->results[0]) || loop_carried(loop, acc->index - 1).next != op->results[0])
        return false;
    for (int i = MMA_A; i <= MMA_B; i++) {
        struct linear_map map;
        const struct ir_value *origin = plan_origin(plan, op->operands[i], &map);
        if (!mma_reads_ring(plan, op, i))
            return false;
        const struct batch *batch = plan_of(origin->op)->staged->batch;
        if (origin->op->block == op->block &&
            (batch->last_user != op || batch->ring->stages < 3 * batch->ring->live_slots))
            return false;
    }
    return layout_equal(&plan_value(plan, loop->results[acc->index - 1])->layout,
                        &plan_of(op)->mma->layouts[MMA_ACC]) &&
           layout_equal(&plan_value(plan, acc)->layout, &plan_of(op)->mma->layouts[MMA_ACC]);
}

/* The next product, if it can be issued without waiting for `op`. */
static const struct ir_op *issued_with(const struct plan *plan, const struct ir_op *op)
{
    const struct ir_op *next = op->next;
    while (next->nresults == 1 && !next->nregions &&
           (is_uniform(next->results[0]) || plan_value(plan, next->results[0])->residence != IN_REGISTERS))
        next = next->next;
    if (!is_wgmma(next))
        return NULL;
    for (int i = 0; i < next->noperands; i++) {
        struct linear_map map;
        if (plan_origin(plan, next->operands[i], &map) == op->results[0])
            return NULL;
    }
    return next;
}

void plan_overlap(struct plan *plan)
{
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (!is_wgmma(op) || !op->block->owner || !ir_is_loop(op->block->owner))
            continue;
        struct mma_plan *mma = plan_of(op)->mma;
        mma->stays_running = can_stay_running(plan, op);

        /* Two warpgroups take turns on the tensor cores, so that one's element-wise work hides behind the other's
         * products. */
        const struct ir_op *partner = is_alone(plan, op) ? op : issued_with(plan, op);
        if (partner && !mma->stays_running && !mma->passes_turn && plan->thread_bits == WARPGROUP_BITS + 1) {
            mma->takes_turn = plan_of(partner)->mma->passes_turn = true;
            plan->takes_turns = true;
        }
    }
}

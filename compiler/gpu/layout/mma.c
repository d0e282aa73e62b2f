#include "compiler/gpu/layout/mma.h"

enum { WGMMA_MAX_N = 256, WARP_M = 16, WARP_N = 8, INTEGER_WGMMA_N = 16, FMA_DEPTH_STEP = 32 };

static int extent_from_end(const struct ir_value *value, int from_end)
{
    return value->shape.dims[value->shape.rank - from_end];
}

bool mma_fits_tensor_cores(const struct ir_op *mma)
{
    const struct ir_value *a = mma->operands[MMA_A];
    return a->dtype != DT_F32 && extent_from_end(a, 1) * dtype_size(a->dtype) >= MMA_K_BYTES;
}

bool mma_fits_wgmma(const struct target *target, const struct ir_op *mma, int thread_bits, bool transposed)
{
    const struct ir_value *acc = mma->operands[MMA_ACC];
    return mma_fits_tensor_cores(mma) && target_has(target, HAS_WGMMA) && thread_bits >= WARPGROUP_BITS &&
           acc->dtype != DT_F64 && extent_from_end(acc, transposed ? 1 : 2) >= WGMMA_M &&
           extent_from_end(acc, transposed ? 2 : 1) >= WARP_N;
}

static uint32_t move_field(uint32_t index, uint32_t from, uint32_t to)
{
    return from && to ? (index & from) / lowest_bit(from) * lowest_bit(to) : 0;
}

int mma_depth_step(const struct ir_op *mma)
{
    return mma->gpu->unit == MMA_FMA ? FMA_DEPTH_STEP : MMA_K_BYTES / dtype_size(mma->operands[MMA_A]->dtype);
}

bool mma_is_needed(const struct mma_form *form, uint32_t index)
{
    const struct mma_axes *axes = &form->axes[MMA_ACC];
    return coordinate_of(index, axes->m) < form->rows && coordinate_of(index, axes->n) < form->columns;
}

static int wgmma_width(const struct ir_op *mma)
{
    int step = dtype_is_integer(mma->results[0]->dtype) ? INTEGER_WGMMA_N : WARP_N;
    return mma->gpu->needed_columns ? (int)lesser(mma->gpu->count, round_up(mma->gpu->needed_columns, step))
                                    : mma->gpu->count;
}

uint32_t mma_translate(const struct mma_axes *from, const struct mma_axes *to, uint32_t index)
{
    return move_field(index, from->batch, to->batch) | move_field(index, from->m, to->m) |
           move_field(index, from->n, to->n) | move_field(index, from->k, to->k);
}

uint32_t mma_operand_index(const struct mma_form *form, int role, uint32_t index, uint32_t k)
{
    return mma_translate(&form->axes[MMA_ACC], &form->axes[role], index) | lowest_bit(form->axes[role].k) * k;
}

static void find_axes(const struct ir_op *op, struct mma_form *mma)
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
    mma->rows = op->gpu->needed_rows ? op->gpu->needed_rows : extent_from_end(op->results[0], 2);
    mma->columns = op->gpu->needed_columns ? op->gpu->needed_columns : extent_from_end(op->results[0], 1);
    mma->depth = ir_mma_depth(op);
}

/* One that is not `spared`, if there is any. */
static uint32_t take_highest(uint32_t *mask, uint32_t spared)
{
    uint32_t highest = highest_bit(*mask & ~spared ? *mask & ~spared : *mask);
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
static void split_among_threads(struct layout *acc, int first, struct mma_axes rest, int row_bias, uint32_t spared)
{
    for (int i = first; i < acc->threads.bits; i++) {
        bool rows = rest.m && (!rest.n || __builtin_popcount(rest.m) + row_bias >= __builtin_popcount(rest.n));
        acc->threads.image[i] = take_highest(rest.batch ? &rest.batch : rows ? &rest.m : &rest.n, spared);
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

static void lay_out_accumulator(struct mma_form *mma, bool keep_rows)
{
    struct layout *acc = &mma->layouts[MMA_ACC];
    struct mma_axes axes = mma->axes[MMA_ACC], rest = axes;
    if (mma->unit == MMA_FMA) {
        lay_out_scalar(acc, &axes);
        return;
    }
    set_lanes(acc, axes.n, 2, axes.m);
    rest.n = steps_from(axes.n, WARP_N);
    if (mma->unit == MMA_SYNC) {
        rest.m = steps_from(axes.m, WARP_M);
        /* The bits that tell padding from the rest stay in registers, so that all warps can skip it. */
        uint32_t spared = steps_from(axes.m, lowest_bit(round_up(mma->rows, WARP_M))) |
                          steps_from(axes.n, lowest_bit(round_up(mma->columns, WARP_N)));
        split_among_threads(acc, LANE_BITS, rest, keep_rows ? MAP_MAX_BITS : 1, spared);
        return;
    }
    acc->threads.image[LANE_BITS] = step_along(axes.m, WARP_M);
    acc->threads.image[LANE_BITS + 1] = step_along(axes.m, 2 * WARP_M);
    rest.m = steps_from(axes.m, WGMMA_M);
    split_among_threads(acc, WARPGROUP_BITS, rest, MAP_MAX_BITS, 0);
    mma->n_extent = (int)lesser(WGMMA_MAX_N, bit(__builtin_popcount(axes.n & ~layout_warp_bits(acc))));
}

static void lay_out_operands(const struct ir_op *op, struct mma_form *mma)
{
    const struct linear_map *acc = &mma->layouts[MMA_ACC].threads;
    uint32_t per_word = (uint32_t)greater(1, 4 / dtype_size(op->operands[MMA_A]->dtype));
    for (int role = MMA_A; role <= MMA_B; role++) {
        struct layout *layout = &mma->layouts[role];
        const struct mma_axes *axes = &mma->axes[role];
        *layout = (struct layout){ index_bit_count(&op->operands[role]->shape), { .bits = acc->bits } };
        for (int i = 0; i < acc->bits; i++)
            layout->threads.image[i] = mma_translate(&mma->axes[MMA_ACC], axes, acc->image[i]);
        if (mma->unit != MMA_FMA)
            set_lanes(layout, axes->k, per_word, axes->m | axes->n);
    }
}

struct mma_form mma_choose_form(const struct target *target, const struct ir_op *mma, int thread_bits, bool keep_rows)
{
    struct mma_form form = { .unit = mma_fits_wgmma(target, mma, thread_bits, false) ? MMA_WGMMA
                                     : mma_fits_tensor_cores(mma)                    ? MMA_SYNC
                                                                                     : MMA_FMA };
    find_axes(mma, &form);
    form.layouts[MMA_ACC] = (struct layout){ index_bit_count(&mma->results[0]->shape), { .bits = thread_bits } };
    lay_out_accumulator(&form, keep_rows);
    lay_out_operands(mma, &form);
    return form;
}

struct mma_form mma_form_of(const struct ir_op *mma)
{
    struct mma_form form = { .unit = mma->gpu->unit, .n_extent = mma->gpu->count, .width = wgmma_width(mma) };
    find_axes(mma, &form);
    form.layouts[MMA_ACC] = layout_attribute(mma, &mma->results[0]->shape);
    lay_out_operands(mma, &form);
    return form;
}

struct ir_shape wgmma_reach(const struct ir_op *mma, int role)
{
    struct mma_form form = mma_form_of(mma);
    struct ir_shape reach = mma->operands[role]->shape;
    uint32_t axis = role == MMA_A ? steps_from(form.axes[MMA_ACC].m, WGMMA_M) : form.axes[MMA_ACC].n;
    reach.dims[reach.rank - 1 - role] = (int32_t)form.depth;
    if (!(axis & layout_warp_bits(&form.layouts[MMA_ACC])))
        reach.dims[reach.rank - 2 + role] =
            (int32_t)(role == MMA_A ? round_up(form.rows, WGMMA_M) : round_up(form.columns, form.width));
    return reach;
}

int mma_accumulator_register(const struct mma_form *form, uint32_t first_index, int position)
{
    const struct mma_axes *axes = &form->axes[MMA_ACC];
    uint32_t column = lowest_bit(axes->n) * (position / 4 * 8 + position % 2) & axes->n;
    uint32_t row = lowest_bit(axes->m) * (position / 2 % 2 * 8) & axes->m;
    return layout_register_of(&form->layouts[MMA_ACC], first_index | row | column);
}

bool mma_descriptor_form(const struct ir_op *mma, int role, const struct panels *panels, struct descriptor_form *form)
{
    struct mma_axes axes = mma_form_of(mma).axes[role];
    return panels_descriptor_form(panels, dtype_size(mma->operands[role]->dtype), axes.k, axes.m | axes.n,
                                  role == MMA_A ? WGMMA_M : mma->gpu->count, form);
}

/* How the producer's threads share a copy that TMA cannot make. One warp for each scheduler does all of it, so every
 * instruction counts. */
#include "compiler/gpu/layout/access.h"
#include "compiler/gpu/lower/edit.h"

enum { UNROLLED_COPIES = 16, ELEMENTS_IN_FLIGHT = 32, REALIGNED_IN_FLIGHT = 8 };

/* Its thread bits past the producer's count rounds. */
static struct layout filling_layout(const struct survey *s, const struct ir_op *copy, const struct vector *vector)
{
    /* A small tile uses fewer threads rather than narrower copies. */
    struct layout layout = coalesced_layout(s, copy, WARPGROUP_BITS, vector->count, NULL);
    for (int i = 0; i < WARPGROUP_BITS; i++)
        layout.threads.image[i] &= ~vector->bits;

    uint32_t rest = layout_register_bits(&layout) & ~vector->bits, rolled = 0;
    int unrolled = copy->gpu->fill == FILL_CP_ASYNC ? UNROLLED_COPIES : ELEMENTS_IN_FLIGHT / vector->count;
    if (copy->gpu->misaligned)
        unrolled = REALIGNED_IN_FLIGHT;
    for (int kept = log2_of(unrolled); rest; rest &= rest - 1)
        rolled |= kept-- > 0 ? 0 : lowest_bit(rest);
    roll_register_bits(&layout, rolled);
    return layout;
}

/* The lanes that copy one gathered row also copy several others. Each finds one of them, and tells the rest. */
static void share_rows(const struct survey *s, const struct ir_op *copy, const struct layout *layout,
                       struct ir_gpu *gpu)
{
    struct linear_map finders = layout->threads;
    uint32_t inner = access_inner_axis(s, copy), rows = layout_register_bits(layout) & ~inner, axes = 0, lanes = 0;
    int gathered = 0;
    for (int axis = 0; axis < ir_access_view(copy)->as.view.rank; axis++) {
        const struct ir_value *index = access_index(copy, axis);
        if (!((s->varying[index->id] | access_along(copy, axis)) & inner)) {
            axes |= bit(axis);
            gathered += !is_uniform(index);
        }
    }
    for (int i = 0; i < LANE_BITS && rows; i++) {
        if (layout->threads.image[i] & inner) {
            finders.image[i] = lowest_bit(rows);
            lanes |= bit(i);
            rows &= rows - 1;
        }
    }
    /* One index is cheaper to use than to pass on. */
    if (gathered >= 2 && lanes && !layout_copy_bits(layout)) {
        gpu->row_axes = axes;
        gpu->rows = finders;
        gpu->mask = inner;
    }
}

static void copy_through_registers(struct ir_kernel *kernel, struct ir_op *copy, const struct layout *layout)
{
    struct ir_builder b = ir_builder_before(kernel, copy);
    struct ir_value *tile = copy->operands[ACCESS_EXPECTED];
    copy->code = IR_LOAD;
    copy->operands[ACCESS_EXPECTED] = ir_const(&b, tile->dtype, NULL, 0);
    b = builder_after(kernel, copy);
    build_op(&b, IR_SHARED_STORE, OPERANDS(tile, add_result_like(kernel, copy, tile, layout)),
             WITH(.layout = layout->threads));
}

static void distribute(const struct survey *s, struct ir_op *copy)
{
    enum fill fill = copy->gpu->fill;
    uint32_t inner = access_inner_axis(s, copy);
    struct vector vector = access_vector(s, copy, inner, fill == FILL_CP_ASYNC ? VECTOR_PREFIX : VECTOR_PLAUSIBLE);
    if (fill == FILL_REGISTERS && access_wants_realigning(s, copy)) {
        vector = access_vector(s, copy, inner, VECTOR_REALIGNED);
        ir_edit_gpu(s->kernel, copy)->misaligned = true;
    }
    struct layout layout = filling_layout(s, copy, &vector);
    if (layout.threads.bits > WARPGROUP_BITS) {
        struct ir_builder b = ir_builder_before(s->kernel, copy);
        struct ir_op *rounds =
            build_op(&b, IR_ROUNDS, NO_OPERANDS, WITH(.count = layout.threads.bits - WARPGROUP_BITS));
        ir_op_move(copy, open_empty_region(s->kernel, rounds->regions[0]).before);
    }
    if (fill == FILL_REGISTERS) {
        copy_through_registers(s->kernel, copy, &layout);
        return;
    }
    access_set_vector(s->kernel, copy, &vector,
                      fill == FILL_TESTED ? access_vector(s, copy, inner, VECTOR_CERTAIN).count : vector.count);
    struct ir_gpu *gpu = ir_edit_gpu(s->kernel, copy);
    gpu->layout = layout.threads;
    if (fill == FILL_CP_ASYNC)
        share_rows(s, copy, &layout, gpu);
}

bool gpu_distribute_copies(struct job *job)
{
    struct survey *s = survey_kernel(job, SURVEY_FACTS);
    bool changed = false;
    for (int i = 0; i < s->op_count; i++) {
        if (s->ops[i]->code == IR_ASYNC_COPY && s->ops[i]->gpu->fill != FILL_TMA) {
            distribute(s, s->ops[i]);
            changed = true;
        }
    }
    return changed;
}

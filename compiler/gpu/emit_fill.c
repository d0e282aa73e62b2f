/* Fills a ring's slot where TMA cannot. One warp for each scheduler does all of it, so every instruction counts. */
#include "compiler/gpu/accessor.h"

enum { UNROLLED_COPIES = 16, ELEMENTS_IN_FLIGHT = 32, HOISTED_REGISTERS = 40 };

/* How the producer's threads share a load. Its thread bits past theirs count the rounds of a rolled loop. */
static struct layout filling_layout(const struct emitter *e, const struct ir_op *load)
{
    bool copies = plan_of(load)->staged->fill == FILL_COPY;
    uint32_t inner = access_inner_axis(e->plan, load), rolled = 0;
    struct vector vector = access_vector(e->plan, load, inner, copies ? VECTOR_PREFIX : VECTOR_PLAUSIBLE);
    /* A small tile uses fewer threads rather than narrower copies. */
    struct layout layout = access_layout(e->plan, load, WARPGROUP_BITS, vector.count, NULL);
    for (int i = 0; i < WARPGROUP_BITS; i++)
        layout.threads.image[i] &= ~vector.bits;

    uint32_t rest = layout_register_bits(&layout) & ~vector.bits;
    for (int kept = log2_of(copies ? UNROLLED_COPIES : ELEMENTS_IN_FLIGHT / vector.count); rest; rest &= rest - 1)
        rolled |= kept-- > 0 ? 0 : lowest_bit(rest);
    roll_register_bits(&layout, rolled);
    return layout;
}

/* The lanes that copy one gathered row also copy several others. Each finds one of them, and tells the rest. */
struct row_sharing {
    uint32_t axes;        /* of the view: those that choose the row; zero if nothing is shared */
    struct layout layout; /* in which rows are found */
    uint32_t lanes;
};

static struct row_sharing share_rows(const struct plan *plan, const struct ir_op *load, const struct layout *layout)
{
    struct row_sharing sharing = { .layout = *layout };
    uint32_t inner = access_inner_axis(plan, load), rows = layout_register_bits(layout) & ~inner;
    int gathered = 0;
    for (int axis = 0; axis < ir_access_view(load)->as.view.rank; axis++) {
        const struct ir_value *index = access_index(load, axis);
        if (!((plan->varying[index->id] | access_along(load, axis)) & inner)) {
            sharing.axes |= bit(axis);
            gathered += !is_uniform(index);
        }
    }
    for (int i = 0; i < LANE_BITS && rows; i++) {
        if (layout->threads.image[i] & inner) {
            sharing.layout.threads.image[i] = lowest_bit(rows);
            sharing.lanes |= bit(i);
            rows &= rows - 1;
        }
    }
    /* One index is cheaper to use than to pass on. */
    if (gathered < 2 || !sharing.lanes || plan_of(load)->staged->fill != FILL_COPY || layout_copy_bits(layout))
        sharing = (struct row_sharing){ .layout = *layout };
    return sharing;
}

/* The address of the row that holds `index`; zero if there is no such row. */
static LLVMValueRef find_row(struct accessor *rows, const struct row_sharing *sharing, uint32_t index)
{
    struct emitter *e = rows->e;
    uint32_t own = index & layout_register_bits(&sharing->layout), lane = 0;
    LLVMValueRef address = address_of(rows, own), words[2];
    if (!sharing->axes)
        return address;
    address = choose(e->unit, or_true(e, in_bounds(rows, own, own)), address, int_like(address, 0));
    for (int i = 0; i < LANE_BITS; i++)
        lane |= index & sharing->layout.threads.image[i] ? bit(i) & sharing->lanes : 0;
    LLVMValueRef finder =
        compute_const(e, LLVMOr, compute_const(e, LLVMAnd, e->thread, (WARP_SIZE - 1) & ~sharing->lanes), lane);
    pack_words(e, DT_I64, &address, 1, words);
    for (int i = 0; i < 2; i++)
        words[i] = HW(e, shuffle, HW_SHUFFLE_INDEX, words[i], finder);
    unpack_words(e, DT_I64, words, 1, &address);
    return address;
}

static LLVMValueRef valid_bytes(struct accessor *a, uint32_t index, const struct vector *vector)
{
    struct emitter *e = a->e;
    LLVMValueRef active = is_active(a, index), count = int32(e, vector->count);
    for (const struct axis_state *axis = a->axes; axis < a->axes + a->axis_count; axis++)
        if (access_is_ragged(e->plan, a->op, axis->view_axis, vector->bits))
            count = smaller(e, count, compute_const(e, LLVMSub, axis->end, coordinate_of(index, axis->along)));
    return choose(e->unit, or_true(e, active), compute_const(e, LLVMMul, count, dtype_size(access_dtype(a->op))),
                  int32(e, 0));
}

static void emit_copy(struct emitter *e, const struct ir_op *load, const struct shared_tile *tile,
                      const struct layout *layout)
{
    const struct ir_op *view = ir_access_view(load);
    struct row_sharing sharing = share_rows(e->plan, load, layout);
    struct accessor rows = open_axes(e, load, &sharing.layout, sharing.axes);
    struct accessor a = open_axes(e, load, layout, low_bits(view->as.view.rank) & ~sharing.axes);
    (sharing.axes ? &rows : &a)->base = scalar_of(e, view->operands[0]);
    a.masks = operand_registers(e, load->operands[ACCESS_MASK], layout);

    uint32_t usable = layout_register_bits(layout), inner = access_inner_axis(e->plan, load), index = 0;
    struct vector vector = access_vector(e->plan, load, usable & inner, VECTOR_PREFIX);
    LLVMValueRef thread_offset = shared_thread_offset(e, tile, layout);
    LLVMBasicBlockRef after = begin_when(e, owns_elements(e, layout));
    do {
        LLVMValueRef row = find_row(&rows, &sharing, index & ~inner);
        a.owner = sharing.axes ? compare_int(e->unit, LLVMIntNE, row, 0) : NULL;
        HW(e, copy_async, shared_register_offset(e, tile, layout, thread_offset, index),
           compute(e, LLVMAdd, row, address_of(&a, index)), vector.count * dtype_size(tile->dtype),
           valid_bytes(&a, index, &vector));
    } while ((index = next_subset(index, usable & ~vector.bits)));
    end_when(e, after);
}

static void write_through_registers(struct emitter *e, const struct ir_op *load, const struct shared_tile *tile,
                                    const struct layout *layout)
{
    shared_write(e, tile, layout, &(struct selection){ 0 }, emit_load(e, load, layout));
}

static void copy_where_whole(struct emitter *e, const struct ir_op *load, const struct shared_tile *tile,
                             const struct layout *layout)
{
    struct accessor a = open_accessor(e, load, layout);
    uint32_t usable = layout_register_bits(layout), index = 0;
    struct vector vector = access_vector(e->plan, load, usable & access_inner_axis(e->plan, load), VECTOR_PLAUSIBLE);
    int bytes = vector.count * dtype_size(tile->dtype);
    LLVMValueRef thread_offset = shared_thread_offset(e, tile, layout);
    LLVMBasicBlockRef after = begin_when(e, owns_elements(e, layout));
    struct branch branch = begin_branch(e, vectors_are_whole(&a, &vector));
    do {
        /* An inactive vector is not read, but must still be aligned. */
        LLVMValueRef address = compute_const(e, LLVMAnd, address_of(&a, index), -bytes);
        HW(e, copy_async, shared_register_offset(e, tile, layout, thread_offset, index), address, bytes,
           choose(e->unit, or_true(e, is_active(&a, index)), int32(e, bytes), int32(e, 0)));
    } while ((index = next_subset(index, usable & ~vector.bits)));
    begin_otherwise(e, &branch, NULL);
    write_through_registers(e, load, tile, layout);
    end_branch(e, &branch, NULL, 0);
    end_when(e, after);
}

/* The producer makes tiles on demand, but in a loop it has no time to load or divide them again at every step. */
static void hoist_tile(struct emitter *e, const struct ir_op *loop, const struct ir_value *value,
                       const struct layout *layout, int *registers_left, int *steps_left)
{
    const struct ir_op *op = value->op;
    if (is_uniform(value) || ir_op_class(op) == IR_LEAF || --*steps_left < 0)
        return;
    if (opt_is_shape_op(op)) {
        struct linear_map map = map_to_operand(op);
        struct layout source = layout_through(layout, &map, index_bit_count(&op->operands[0]->shape));
        hoist_tile(e, loop, op->operands[0], &source, registers_left, steps_left);
    } else if (op->code == IR_CAST || ir_block_within(op->block, loop->regions[0])) {
        for (int i = 0; i < op->noperands; i++)
            hoist_tile(e, loop, op->operands[i], layout, registers_left, steps_left);
    } else if (layout_register_count(layout) <= *registers_left) {
        *registers_left -= layout_register_count(layout);
        tile_in(e, value, layout);
    }
}

void hoist_indices(struct emitter *e, const struct ir_op *loop)
{
    int registers_left = HOISTED_REGISTERS;
    for (int i = plan_of(loop)->position; i < plan_of(loop)->end; i++) {
        const struct ir_op *load = e->plan->ops[i];
        if (!plan_of(load)->staged || plan_of(load)->staged->fill == FILL_TMA)
            continue;
        struct layout layout = filling_layout(e, load);
        struct row_sharing sharing = share_rows(e->plan, load, &layout);
        int steps_left = OPT_SEARCH_BUDGET;
        for (int j = ACCESS_MASK; j < load->noperands && layout.threads.bits == WARPGROUP_BITS; j++) {
            bool chooses_row = j >= ACCESS_FIRST_INDEX && (sharing.axes & bit(j - ACCESS_FIRST_INDEX));
            hoist_tile(e, loop, load->operands[j], chooses_row ? &sharing.layout : &layout, &registers_left,
                       &steps_left);
        }
    }
}

void fill_with_threads(struct emitter *e, const struct ir_op *load)
{
    struct shared_operand slot = staged_operand(e, load);
    struct shared_tile tile = { slot.base, panels_offsets(&slot.panels), access_dtype(load) };
    struct layout layout = filling_layout(e, load);
    struct rolled_loop loop = begin_rolled(e, WARPGROUP_BITS, layout.threads.bits - WARPGROUP_BITS, NULL, 0);
    if (plan_of(load)->staged->fill == FILL_COPY)
        emit_copy(e, load, &tile, &layout);
    else if (plan_of(load)->staged->fill == FILL_TESTED_COPY)
        copy_where_whole(e, load, &tile, &layout);
    else
        write_through_registers(e, load, &tile, &layout);
    end_rolled(e, &loop, NULL);
}

/* Fills a stage by cp.async. */
#include "compiler/gpu/emit/accessor.h"

/* The address of the row that holds `index`; zero if there is no such row. */
static LLVMValueRef find_row(struct accessor *rows, const struct layout *layout, uint32_t index)
{
    struct emitter *e = rows->e;
    uint32_t own = index & layout_register_bits(rows->layout), lane = 0, finders = 0;
    LLVMValueRef address = address_of(rows, own), words[2];
    if (!rows->op->gpu->row_axes)
        return address;
    address = choose(e->unit, or_true(e, in_bounds(rows, own, own)), address, int_like(address, 0));
    for (int i = 0; i < LANE_BITS; i++) {
        finders |= rows->layout->threads.image[i] != layout->threads.image[i] ? bit(i) : 0;
        lane |= index & rows->layout->threads.image[i] ? bit(i) & finders : 0;
    }
    LLVMValueRef finder =
        compute_const(e, LLVMOr, compute_const(e, LLVMAnd, e->thread, (WARP_SIZE - 1) & ~finders), lane);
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
        if (access_is_ragged(e->s, a->op, axis->view_axis, vector->bits))
            count = smaller(e, count, compute_const(e, LLVMSub, axis->end, coordinate_of(index, axis->along)));
    return choose(e->unit, or_true(e, active), compute_const(e, LLVMMul, count, dtype_size(access_dtype(a->op))),
                  int32(e, 0));
}

static void emit_copy(struct emitter *e, const struct ir_op *load, const struct shared_tile *tile,
                      const struct layout *layout)
{
    const struct ir_op *view = ir_access_view(load);
    uint32_t row_axes = load->gpu->row_axes;
    struct layout finding = { layout->bits, row_axes ? load->gpu->rows : layout->threads };
    struct accessor rows = open_axes(e, load, &finding, row_axes);
    struct accessor a = open_axes(e, load, layout, low_bits(view->as.view.rank) & ~row_axes);
    (row_axes ? &rows : &a)->base = scalar_of(e, view->operands[0]);
    a.masks = registers_of(e, load->operands[ACCESS_MASK], layout);

    uint32_t usable = layout_register_bits(layout), index = 0;
    struct vector vector = access_vector_of(load, false);
    LLVMValueRef thread_offset = shared_thread_offset(e, tile, layout);
    LLVMBasicBlockRef after = begin_when(e, owns_elements(e, layout));
    /* All the rows first, or the assembler may have each copy wait for its own shuffles. */
    LLVMValueRef *found = new_values(e, layout_register_count(layout));
    do
        found[layout_register_of(layout, index)] = find_row(&rows, layout, index & ~load->gpu->mask);
    while ((index = next_subset(index, usable & ~vector.bits)));
    do {
        LLVMValueRef row = found[layout_register_of(layout, index)];
        a.owner = row_axes ? compare_int(e->unit, LLVMIntNE, row, 0) : NULL;
        HW(e, copy_async, shared_register_offset(e, tile, layout, thread_offset, index),
           compute(e, LLVMAdd, row, address_of(&a, index)), vector.count * dtype_size(tile->dtype),
           valid_bytes(&a, index, &vector));
    } while ((index = next_subset(index, usable & ~vector.bits)));
    end_when(e, after);
}

static void copy_where_whole(struct emitter *e, const struct ir_op *load, const struct shared_tile *tile,
                             const struct layout *layout)
{
    struct accessor a = open_accessor(e, load, layout);
    uint32_t usable = layout_register_bits(layout), index = 0;
    struct vector vector = access_vector_of(load, false);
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
    shared_write(e, tile, layout, &(struct selection){ 0 }, load_narrowly(&a));
    end_branch(e, &branch, NULL, 0);
    end_when(e, after);
}

void emit_cp_async(struct emitter *e, const struct ir_op *copy)
{
    struct shared_tile tile = shared_tile_of(e, copy->operands[ACCESS_EXPECTED]);
    struct layout layout = access_layout_of(copy);
    (copy->gpu->fill == FILL_TESTED ? copy_where_whole : emit_copy)(e, copy, &tile, &layout);
}

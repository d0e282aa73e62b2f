/* Moving tiles between shared memory and registers. */
#include "compiler/gpu/emit/emit.h"

struct shared_tile shared_tile_of(const struct emitter *e, const struct ir_value *value)
{
    struct panels panels = panels_of(value);
    return (struct shared_tile){ scalar_of(e, value), panels_offsets(&panels), value->dtype };
}

static LLVMValueRef offset_of(const struct emitter *e, const struct shared_tile *tile, LLVMValueRef thread_offset,
                              uint32_t thread_reach, uint32_t index)
{
    /* Only the bits that a thread's offset may have need an XOR; the rest fold into the instruction. */
    uint32_t own = map_apply(&tile->offsets, index);
    LLVMValueRef mixed = compute_const(e, LLVMXor, thread_offset, own & thread_reach);
    return compute_const(e, LLVMAdd, compute(e, LLVMAdd, tile->base, mixed), own & ~thread_reach);
}

LLVMValueRef shared_thread_offset(const struct emitter *e, const struct shared_tile *tile, const struct layout *layout)
{
    struct linear_map map = map_compose(&tile->offsets, &layout->threads);
    return emit_map(e, &map, e->thread);
}

LLVMValueRef shared_register_offset(const struct emitter *e, const struct shared_tile *tile,
                                    const struct layout *layout, LLVMValueRef thread_offset, uint32_t index)
{
    struct linear_map map = map_compose(&tile->offsets, &layout->threads);
    return offset_of(e, tile, thread_offset, map_reach(&map), index);
}

/* One instruction's worth of a transfer. */
struct step {
    uint32_t element_bits[4]; /* the register bits that it covers, in the order of its words */
    int bit_count;
    uint32_t covered;
    int matrices; /* zero for a plain vector */
    bool transposes;
    struct linear_map thread_offsets;
};

static void cover(struct step *step, uint32_t index_bit)
{
    step->element_bits[step->bit_count++] = index_bit;
    step->covered |= index_bit;
}

/* Whether the bits of `inside` alone move within aligned runs of `bytes`. */
static bool keeps_runs(const struct shared_tile *tile, uint32_t inside, uint32_t bytes)
{
    for (int i = 0; i < tile->offsets.bits; i++)
        if (!(inside & bit(i)) && tile->offsets.image[i] % bytes)
            return false;
    return true;
}

static struct step vector_step(const struct shared_tile *tile, const struct layout *layout, uint32_t usable,
                               uint32_t max_bytes)
{
    struct step step = { .thread_offsets = map_compose(&tile->offsets, &layout->threads) };
    for (uint32_t bytes = dtype_size(tile->dtype); bytes < max_bytes; bytes *= 2) {
        uint32_t next = map_find(&tile->offsets, bytes) & usable;
        if (!next || !keeps_runs(tile, step.covered | next, 2 * bytes))
            break;
        cover(&step, next);
    }
    return step;
}

static uint32_t next_preferred(const struct selection *selection, uint32_t usable)
{
    for (size_t i = 0; i < COUNT_OF(selection->order); i++)
        if (selection->order[i] & usable)
            return selection->order[i];
    return lowest_bit(usable);
}

/* ldmatrix and stmatrix move 8 x 16-byte matrices, where each lane names a row and gets a word of each matrix. */
static bool matrix_step(const struct shared_tile *tile, const struct layout *layout, const struct selection *selection,
                        struct step *step)
{
    uint32_t usable = layout_register_bits(layout) & ~selection->mask, rows[LANE_BITS] = { 0 }, in_row;
    int size = dtype_size(tile->dtype);
    *step = vector_step(tile, layout, usable, 4);
    const uint32_t *lanes = layout->threads.image, *offsets = step->thread_offsets.image;
    if (size << step->bit_count == 4 && offsets[0] == 4 && offsets[1] == 8) {
        in_row = step->covered | lanes[0] | lanes[1];
        for (int i = 0; i < 3; i++)
            rows[i] = lanes[2 + i];
    } else if (size == 2 && usable && offsets[2] == 2 && offsets[3] == 4 && offsets[4] == 8) {
        in_row = lanes[2] | lanes[3] | lanes[4];
        step->transposes = true;
        cover(step, rows[0] = next_preferred(selection, usable));
        rows[1] = lanes[0];
        rows[2] = lanes[1];
    } else {
        return false;
    }
    for (step->matrices = 1; step->matrices < 4 && (usable & ~step->covered); step->matrices *= 2)
        cover(step, rows[3 + log2_of(step->matrices)] = next_preferred(selection, usable & ~step->covered));
    for (int i = 0; i < LANE_BITS; i++)
        step->thread_offsets.image[i] = map_apply(&tile->offsets, rows[i]);
    return keeps_runs(tile, in_row, VECTOR_BYTES);
}

static void transfer_step(struct emitter *e, const struct shared_tile *tile, const struct step *step,
                          LLVMValueRef offset, LLVMValueRef *elements, bool writes, LLVMValueRef predicate)
{
    int count = 1 << step->bit_count, bytes = count * dtype_size(tile->dtype);
    LLVMValueRef words[4];
    if (writes) {
        pack_words(e, tile->dtype, elements, count, words);
        if (step->matrices)
            HW(e, matrix_store, offset, step->matrices, step->transposes, words);
        else
            HW(e, shared_store, offset, bytes, words, predicate);
        return;
    }
    if (step->matrices)
        HW(e, matrix_load, offset, step->matrices, step->transposes, words);
    else if (dtype_size(tile->dtype) == 8)
        HW(e, shared_load_wide, offset, bytes, words);
    else
        HW(e, shared_load, offset, bytes, words);
    unpack_words(e, tile->dtype, words, count, elements);
}

static void transfer(struct emitter *e, const struct shared_tile *tile, const struct layout *layout,
                     const struct selection *selection, LLVMValueRef *registers, bool writes)
{
    uint32_t usable = layout_register_bits(layout) & ~selection->mask;
    LLVMValueRef predicate = writes ? owns_elements(e, layout) : NULL;
    struct step step;
    if (predicate || (writes && !target_has(e->s->target, HAS_STMATRIX)) ||
        !matrix_step(tile, layout, selection, &step))
        step = vector_step(tile, layout, usable, VECTOR_BYTES);
    LLVMValueRef thread_offset = emit_map(e, &step.thread_offsets, e->thread);
    uint32_t outer = 0;
    do {
        LLVMValueRef elements[VECTOR_BYTES];
        int places[VECTOR_BYTES], count = 1 << step.bit_count;
        for (int i = 0; i < count; i++) {
            uint32_t index = outer | selection->value;
            for (int j = 0; j < step.bit_count; j++)
                index |= i >> j & 1 ? step.element_bits[j] : 0;
            places[i] = layout_register_of(layout, index);
            elements[i] = registers[places[i]];
        }
        LLVMValueRef offset = offset_of(e, tile, thread_offset, map_reach(&step.thread_offsets),
                                        (outer | selection->value) ^ selection->flip);
        bool is_skipped = selection->read && !is_needed(e->s, selection->read, outer | selection->value);
        if (!is_skipped)
            transfer_step(e, tile, &step, offset, elements, writes, predicate);
        for (int i = 0; i < count; i++)
            registers[places[i]] = is_skipped ? lower_constant(e->unit, tile->dtype, 0) : elements[i];
    } while ((outer = next_subset(outer, usable & ~step.covered)));
}

void shared_read(struct emitter *e, const struct shared_tile *tile, const struct layout *layout,
                 const struct selection *selection, LLVMValueRef *registers)
{
    transfer(e, tile, layout, selection, registers, false);
}

void shared_write(struct emitter *e, const struct shared_tile *tile, const struct layout *layout,
                  const struct selection *selection, LLVMValueRef *registers)
{
    transfer(e, tile, layout, selection, registers, true);
}

static LLVMValueRef tile_start(const struct emitter *e, const struct ir_op *tile)
{
    const struct ir_op *ring = ring_of(tile->operands[0]);
    LLVMValueRef start = scalar_of(e, tile->operands[0]);
    if (ring)
        start = compute_const(e, LLVMMul, start, ring->gpu->bytes);
    if (tile->noperands > 1)
        start = compute(e, LLVMAdd, start, scalar_of(e, tile->operands[1]));
    return compute_const(e, LLVMAdd, start, tile->gpu->offset + (ring ? ring->gpu->offset : 0));
}

static void emit_transfer(struct emitter *e, const struct ir_op *op)
{
    struct shared_tile tile = shared_tile_of(e, op->operands[0]);
    struct selection part = { .mask = op->gpu->mask, .value = op->gpu->index, .flip = op->gpu->flip };
    struct layout layout = op->nresults ? layout_of(op->results[0]) : layout_attribute(op, &op->operands[0]->shape);
    int count = layout_register_count(&layout);
    LLVMValueRef *registers =
        op->noperands > 1 ? arena_copy(e->arena, registers_of(e, op->operands[1], &layout), count, sizeof(LLVMValueRef))
                          : new_values(e, count);
    transfer(e, &tile, &layout, &part, registers, !op->nresults);
    if (op->nresults)
        define(e, op->results[0], registers);
}

static LLVMValueRef element_offset(const struct emitter *e, const struct ir_value *tile, LLVMValueRef position)
{
    return compute(e, LLVMAdd, compute_const(e, LLVMMul, position, dtype_size(tile->dtype)), scalar_of(e, tile));
}

static void emit_gather(struct emitter *e, const struct ir_op *op)
{
    const struct ir_value *tile = op->operands[0];
    struct layout layout = layout_of(op->results[0]);
    LLVMValueRef *positions = registers_of(e, op->operands[1], &layout), words[2];
    LLVMValueRef *registers = new_values(e, layout_register_count(&layout));
    for (int reg = 0; reg < layout_register_count(&layout); reg++) {
        HW(e, shared_load, element_offset(e, tile, positions[reg]), dtype_size(tile->dtype), words);
        unpack_words(e, tile->dtype, words, 1, &registers[reg]);
    }
    define(e, op->results[0], registers);
}

static void emit_add(struct emitter *e, const struct ir_op *op)
{
    struct layout layout = layout_attribute(op, &op->operands[1]->shape);
    LLVMValueRef *positions = registers_of(e, op->operands[1], &layout),
                 *terms = registers_of(e, op->operands[2], &layout);
    LLVMValueRef *masks = registers_of(e, op->operands[3], &layout), owner = owns_elements(e, &layout);
    for (int reg = 0; reg < layout_register_count(&layout); reg++)
        HW(e, shared_add, element_offset(e, op->operands[0], positions[reg]), terms[reg], both(e, owner, masks[reg]));
}

void emit_shared_op(struct emitter *e, const struct ir_op *op)
{
    if (op->code == IR_SHARED_ALLOC)
        define_scalar(e, op->results[0], int32(e, op->gpu->offset));
    else if (op->code == IR_SHARED_TILE)
        define_scalar(e, op->results[0], tile_start(e, op));
    else if (op->code == IR_SHARED_GATHER)
        emit_gather(e, op);
    else
        (op->code == IR_SHARED_ADD ? emit_add : emit_transfer)(e, op);
}

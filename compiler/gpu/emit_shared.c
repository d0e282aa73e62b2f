/* Shared memory: who has which bytes, and moving tiles between it and registers. */
#include "compiler/gpu/emit.h"

enum { SMALL_CLAIM = 1024, UNSHARED_BYTES = 4096, EXCHANGE_BYTES = 32768, PIPELINED_EXCHANGE_BYTES = 16384 };

static int align_up(int offset, int alignment)
{
    return (offset + alignment - 1) / alignment * alignment;
}

static int claim_from(struct emitter *e, int offset, int bytes, int alignment)
{
    struct shared_claim **link = &e->claims;
    for (offset = align_up(offset, alignment); *link && (*link)->offset < offset + bytes; link = &(*link)->next)
        offset = align_up((int)greater(offset, (*link)->offset + (*link)->bytes), alignment);
    *link = arena_copy(e->arena, &(struct shared_claim){ offset, bytes, *link }, 1, sizeof **link);
    e->shared_bytes = (int)greater(e->shared_bytes, offset + bytes);
    return offset;
}

int claim_shared(struct emitter *e, int bytes, int alignment)
{
    /* Bytes that nothing has used need no barrier, which is worth a little room. */
    int used = e->shared_bytes, start = e->plan->ring_bytes;
    bool take_fresh = !e->loop_depth && bytes <= SMALL_CLAIM && used - start < UNSHARED_BYTES;
    int offset = claim_from(e, take_fresh ? used : start, bytes, alignment);
    if (e->shared_was_read && (e->loop_depth || offset < used))
        emit_barrier(e);
    return offset;
}

void release_shared(struct emitter *e, int offset)
{
    struct shared_claim **link = &e->claims;
    while ((*link)->offset != offset)
        link = &(*link)->next;
    *link = (*link)->next;
}

int warp_staging(struct emitter *e)
{
    if (!e->warp_staging)
        e->warp_staging =
            claim_from(e, e->shared_bytes, WARP_STAGING_BYTES << (e->plan->thread_bits - LANE_BITS), PANEL_ALIGNMENT);
    return e->warp_staging;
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
    if (predicate || (writes && e->plan->job->target.sm < 90) || !matrix_step(tile, layout, selection, &step))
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
        LLVMValueRef offset =
            offset_of(e, tile, thread_offset, map_reach(&step.thread_offsets), outer | selection->value);
        transfer_step(e, tile, &step, offset, elements, writes, predicate);
        for (int i = 0; i < count; i++)
            registers[places[i]] = elements[i];
    } while ((outer = next_subset(outer, usable & ~step.covered)));
}

void shared_read(struct emitter *e, const struct shared_tile *tile, const struct layout *layout,
                 const struct selection *selection, LLVMValueRef *registers)
{
    transfer(e, tile, layout, selection, registers, false);
    e->shared_was_read = true;
}

void shared_write(struct emitter *e, const struct shared_tile *tile, const struct layout *layout,
                  const struct selection *selection, LLVMValueRef *registers)
{
    transfer(e, tile, layout, selection, registers, true);
}

static bool stays_within_warps(const struct layout *from, const struct layout *to)
{
    for (int i = LANE_BITS; i < from->threads.bits; i++)
        if (!from->threads.image[i] || from->threads.image[i] != to->threads.image[i])
            return false;
    return true;
}

static void synchronize(struct emitter *e, bool within_warps)
{
    if (within_warps)
        HW(e, signal, HW_WARP_SYNC);
    else
        emit_barrier(e);
}

LLVMValueRef *exchange(struct emitter *e, enum dtype dtype, LLVMValueRef *registers, const struct layout *from,
                       const struct layout *to)
{
    /* A large tile goes in rounds, along bits that are registers on both sides. */
    int bytes = dtype_size(dtype) << from->bits,
        limit = e->plan->batch_count ? PIPELINED_EXCHANGE_BYTES : EXCHANGE_BYTES;
    struct selection round = { 0 };
    for (int i = from->bits - 1; i >= 0 && bytes > limit; i--) {
        if (bit(i) & layout_register_bits(from) & layout_register_bits(to)) {
            round.mask |= bit(i);
            bytes /= 2;
        }
    }
    int offset = claim_shared(e, bytes, (int)lesser(greater(bytes, VECTOR_BYTES), BANK_ROW_BYTES));
    struct shared_tile tile = { int32(e, offset), exchange_offsets(from, to, dtype_size(dtype), round.mask), dtype };
    LLVMValueRef *moved = new_values(e, layout_register_count(to));
    do {
        if (round.value)
            synchronize(e, stays_within_warps(from, to));
        shared_write(e, &tile, from, &round, registers);
        synchronize(e, stays_within_warps(from, to));
        shared_read(e, &tile, to, &round, moved);
    } while ((round.value = next_subset(round.value, round.mask)));
    release_shared(e, offset);
    return moved;
}

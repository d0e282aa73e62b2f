/* wgmma. Each warp works out its 16 rows at issue, but its sources stay locked and its results hidden until the wait:
 * the registers hold tokens meanwhile, which name a slot of the warp's and a place in it. */
#include "runtime/device/emu/mma.h"

#include <stdlib.h>
#include <string.h>

/* A token is a NaN as two float16s, and a signalling one as a float32, so that no arithmetic gives a token back. */
enum {
    TOKEN_TAG = 0x7F807E00,
    TOKEN_SLOT_SHIFT = 16,
    TOKEN_VERSION_SHIFT = 7,
    TOKEN_VERSIONS = 4,
    TOKEN_INDEX_MASK = HW_MAX_ACCUMULATORS - 1,
};
enum { CORE_ROWS = 8, MAX_CHUNKS_READ = 2 * (MMA_ROWS + MMA_MAX_COLUMNS) };

struct accumulator {
    union emu_mma mma;
    uint32_t token; /* of register 0 */
    int64_t group, issued_at;
    int unpinned; /* registers of all lanes; at zero the slot is free */
    union sum sums[MMA_ROWS * MMA_MAX_COLUMNS];
};

struct descriptor {
    int64_t start, leading, stride; /* bytes */
    int width;                      /* of the swizzle; 16 for none */
};

static struct descriptor decode_descriptor(struct thread *thread, uint64_t bits)
{
    static const int widths[] = { CHUNK_BYTES, 128, 64, 32 };
    const uint64_t field = 0x3FFF, known = field | field << 16 | field << 32 | UINT64_C(3) << 62;
    if (bits & ~known)
        thread_fail(thread, "the wgmma descriptor %#llx has a base offset or a reserved bit", (unsigned long long)bits);
    return (struct descriptor){ .start = (int64_t)(bits & field) << 4,
                                .leading = (int64_t)(bits >> 16 & field) << 4,
                                .stride = (int64_t)(bits >> 32 & field) << 4,
                                .width = widths[bits >> 62] };
}

/* The ISA's canonical layouts. Along the contiguous axis `chunk` counts 16 bytes; along the other, `line` counts
 * elements, in groups of eight. */
static int64_t chunk_address(const struct descriptor *matrix, bool mn_major, int line, int chunk)
{
    int64_t address = matrix->start + line % CORE_ROWS * matrix->width;
    int group = line / CORE_ROWS, chunks_per_row = matrix->width / CHUNK_BYTES;
    if (matrix->width == CHUNK_BYTES)
        return address + (mn_major ? chunk * matrix->stride + group * matrix->leading
                                   : group * matrix->stride + chunk * matrix->leading);
    address += group * matrix->stride + chunk % chunks_per_row * CHUNK_BYTES + chunk / chunks_per_row * matrix->leading;
    return swizzled(address, matrix->width);
}

/* Lines `first` to `first + count` of M or N, and where their elements go. */
struct operand {
    enum dtype dtype;
    bool mn_major;
    int first, count;
    float *values;
    int line_stride, depth_stride;
};

static void read_chunk(struct thread *thread, struct pending *reads, int64_t address, enum dtype dtype, float *values,
                       int stride)
{
    int32_t offset = (int32_t)address - EMU_SHARED_BASE;
    mma_decode(dtype, shared_begin_read(thread, offset, "wgmma"), values, stride);
    memcpy(reads->data + reads->bytes, &offset, sizeof offset);
    reads->bytes += sizeof offset;
}

static void read_operand(struct thread *thread, struct pending *reads, uint64_t descriptor, struct operand operand)
{
    struct descriptor matrix = decode_descriptor(thread, descriptor);
    int per_chunk = CHUNK_BYTES / dtype_size(operand.dtype);
    if (operand.mn_major) {
        for (int k = 0; k < 2 * per_chunk; k++)
            for (int i = 0; i < operand.count; i += per_chunk)
                read_chunk(thread, reads, chunk_address(&matrix, true, k, (operand.first + i) / per_chunk),
                           operand.dtype, &operand.values[i * operand.line_stride + k * operand.depth_stride],
                           operand.line_stride);
        return;
    }
    for (int i = 0; i < operand.count; i++)
        for (int half = 0; half < 2; half++)
            read_chunk(thread, reads, chunk_address(&matrix, false, operand.first + i, half), operand.dtype,
                       &operand.values[i * operand.line_stride + half * per_chunk * operand.depth_stride],
                       operand.depth_stride);
}

static void read_operands(struct thread *thread, struct mma_operands *operands, uint64_t a_descriptor,
                          uint64_t b_descriptor)
{
    struct warp *warp = thread->warp;
    union emu_mma mma = operands->mma;
    int first_row = MMA_ROWS * (thread_index(thread) / WARP_LANES % WARPGROUP_WARPS);
    struct pending *reads = queue_add(&warp->now.wgmma_reads, thread, MAX_CHUNKS_READ * sizeof(int32_t));
    reads->group = warp->now.wgmma_commits;
    if (mma.a_in_registers)
        mma_take_a(operands, warp->lanes);
    else
        read_operand(
            thread, reads, a_descriptor,
            (struct operand){ mma.a_dtype, mma.a_mn_major, first_row, MMA_ROWS, operands->a[0], MMA_MAX_DEPTH, 1 });
    read_operand(thread, reads, b_descriptor,
                 (struct operand){ mma.b_dtype, mma.b_mn_major, 0, mma.n, operands->b, 1, mma.n });
}

/* The slot that a word is a current token of, or NULL. */
static struct accumulator *slot_of(const struct warp *warp, uint32_t word)
{
    struct accumulator *slot = warp->slots[(word >> TOKEN_SLOT_SHIFT) % ACCUMULATOR_SLOTS];
    return slot && slot->token == (word & ~TOKEN_INDEX_MASK) ? slot : NULL;
}

static void expand_token(struct emu_port *port, uint32_t token, int count)
{
    for (int i = 0; token && i < count; i++)
        port->words[i] = token + i;
}

/* The slot whose registers these are, whole and in order, or NULL. */
static struct accumulator *continued_slot(struct thread *thread, union emu_mma mma, uint32_t token)
{
    const uint32_t *words = thread->port.words;
    struct accumulator *slot = slot_of(thread->warp, token ? token : words[0]);
    if (!slot || slot->mma.n != mma.n || slot->mma.acc_dtype != mma.acc_dtype)
        return NULL;
    for (int i = 0; !token && i < mma_register_count(mma); i++)
        if (words[i] != slot->token + i)
            return NULL;
    return slot;
}

/* A free slot; or, if results have been dropped without a pin until none is free, the one longest unused. */
static struct accumulator *new_slot(struct thread *thread)
{
    struct accumulator **slots = thread->warp->slots, *oldest = slots[0];
    for (int i = 0; i < ACCUMULATOR_SLOTS; i++) {
        if (!slots[i]) {
            slots[i] = machine_allocate(thread->machine, 1, sizeof *slots[i]);
            slots[i]->token = TOKEN_TAG | i << TOKEN_SLOT_SHIFT;
        }
        if (slots[i]->unpinned <= 0)
            return slots[i];
        if (slots[i]->issued_at < oldest->issued_at)
            oldest = slots[i];
    }
    return oldest;
}

static struct accumulator *take_accumulator(struct thread *thread, union emu_mma mma, bool accumulate, uint32_t token)
{
    struct warp *warp = thread->warp;
    struct accumulator *slot = accumulate ? continued_slot(thread, mma, token) : NULL;
    if (!slot && !warp->now.wgmma_fenced)
        thread_fail(thread, "wgmma needs a wgmma.fence first, since its registers have been written");
    if (slot)
        return slot;
    slot = new_slot(thread);
    memset(slot->sums, 0, sizeof *slot->sums * MMA_ROWS * mma.n);
    int registers = mma_register_count(mma);
    for (int lane = 0; accumulate && lane < WARP_LANES; lane++) {
        expand_token(&warp->lanes[lane].port, token, registers);
        for (int i = 0; i < registers; i++)
            mma_set_register(mma, slot->sums, lane, i, warp->lanes[lane].port.words[i]);
    }
    return slot;
}

static uint32_t next_version(uint32_t token)
{
    const uint32_t mask = (TOKEN_VERSIONS - 1) << TOKEN_VERSION_SHIFT;
    return (token & ~mask) | ((token + (1U << TOKEN_VERSION_SHIFT)) & mask);
}

uint32_t emu_wgmma(struct emu_port *port, int64_t mma, int64_t a_descriptor, int64_t b_descriptor, int64_t accumulate,
                   int64_t token)
{
    struct thread *thread = port_thread(port);
    struct warp *warp = thread->warp;
    uint64_t uniform = (((uint64_t)mma * 3 + a_descriptor) * 3 + b_descriptor) * 3 + accumulate;
    if (!warp_gather(thread, "wgmma", (int64_t)uniform))
        return (uint32_t)thread->now.result;
    if ((thread_index(thread) | (WARPGROUP_WARPS * WARP_LANES - 1)) >= thread->machine->plan->threads)
        thread_fail(thread, "wgmma needs the whole warpgroup, but the block ends within it");

    struct mma_operands *operands = mma_begin(thread->machine, (union emu_mma){ .bits = mma });
    struct accumulator *slot = take_accumulator(thread, operands->mma, accumulate, (uint32_t)token);
    read_operands(thread, operands, a_descriptor, b_descriptor);
    mma_add(operands, slot->sums);
    slot->mma = operands->mma;
    slot->token = next_version(slot->token);
    slot->group = warp->now.wgmma_commits;
    slot->issued_at = warp->now.wgmmas++;
    slot->unpinned = WARP_LANES * mma_register_count(slot->mma);
    for (int lane = 0; lane < WARP_LANES; lane++)
        warp->lanes[lane].now.result = slot->token;
    warp_release(thread);
    return slot->token;
}

void wgmma_wait(struct thread *thread, int64_t groups_left)
{
    struct warp *warp = thread->warp;
    if (!warp_gather(thread, "wgmma.wait_group", groups_left))
        return;
    int64_t done = warp->now.wgmma_commits - groups_left;
    if (done > warp->now.wgmma_groups_done)
        warp->now.wgmma_groups_done = done;
    for (struct pending *reads; (reads = queue_take_before(&warp->now.wgmma_reads, done)); free(reads))
        for (int32_t offset, at = 0; at < reads->bytes; at += sizeof offset) {
            memcpy(&offset, reads->data + at, sizeof offset);
            shared_end_read(thread->block, offset);
        }
    warp_release(thread);
}

/* Tokens count only in pairs, as the registers of an accumulator come, so that data does not pass for one by chance. */
void emu_pin(struct emu_port *port, int64_t count, int64_t token)
{
    struct thread *thread = port_thread(port);
    struct warp *warp = thread->warp;
    expand_token(port, (uint32_t)token, (int)count);
    for (uint32_t *pair = port->words; pair + 1 < port->words + count; pair++) {
        struct accumulator *slot = pair[1] == pair[0] + 1 ? slot_of(warp, pair[0]) : NULL;
        if (!slot || slot->group >= warp->now.wgmma_groups_done)
            continue;
        int index = (int)(pair[0] & TOKEN_INDEX_MASK);
        pair[0] = mma_get_register(slot->mma, slot->sums, thread->lane, index);
        *++pair = mma_get_register(slot->mma, slot->sums, thread->lane, index + 1);
        slot->unpinned -= 2;
        warp->now.wgmma_fenced = false;
    }
}

void wgmma_reset(struct warp *warp)
{
    queue_clear(&warp->now.wgmma_reads);
    for (int i = 0; i < ACCUMULATOR_SLOTS && warp->slots[i]; i++) {
        free(warp->slots[i]);
        warp->slots[i] = NULL;
    }
}

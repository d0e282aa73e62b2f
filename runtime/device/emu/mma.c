/* The arithmetic and register layouts of the tensor cores, and mma.sync. Lane 4g + t is member t of group g. */
#include "runtime/device/emu/mma.h"

#include "compiler/ir/fold.h"

#include <math.h>
#include <string.h>

enum { GROUP_LANES = 4, GROUPS = 8, STRIP_ROWS = 4, STRIP_COLUMNS = 8 };

typedef float four_floats __attribute__((vector_size(16)));
typedef int32_t four_ints __attribute__((vector_size(16)));
typedef uint32_t four_words __attribute__((vector_size(16)));

static float from_bits(uint32_t bits)
{
    return (union sum){ .bits = bits }.real;
}

static float from_half(uint32_t half)
{
    uint32_t sign = (half & 0x8000) << 16, magnitude = half & 0x7FFF;
    if (magnitude >= 0x7C00)
        return from_bits(sign | 0x7F800000 | magnitude << 13);
    return from_bits(sign | magnitude << 13) * 0x1p112F;
}

static float from_e4m3(uint32_t byte)
{
    return (byte & 0x7F) == 0x7F ? NAN : from_bits((byte & 0x80) << 24 | (byte & 0x7F) << 20) * 0x1p120F;
}

static uint32_t to_half(union sum sum)
{
    return (uint32_t)fold_cast(DT_F32, DT_F16, sum.bits, ROUND_NEAREST);
}

void mma_decode(enum dtype dtype, const void *chunk, float *values, int stride)
{
    union {
        uint8_t bytes[CHUNK_BYTES];
        uint16_t halves[CHUNK_BYTES / 2];
        uint32_t words[CHUNK_BYTES / 4];
    } raw;
    memcpy(&raw, chunk, sizeof raw);
    if (dtype == DT_BF16)
        for (size_t i = 0; i < COUNT_OF(raw.halves); i++)
            values[i * stride] = from_bits((uint32_t)raw.halves[i] << 16);
    else if (dtype == DT_F16)
        for (size_t i = 0; i < COUNT_OF(raw.halves); i++)
            values[i * stride] = from_half(raw.halves[i]);
    else if (dtype == DT_TF32)
        for (size_t i = 0; i < COUNT_OF(raw.words); i++)
            values[i * stride] = from_bits(raw.words[i] & ~0x1FFFU);
    else if (dtype_is_float(dtype))
        for (size_t i = 0; i < COUNT_OF(raw.bytes); i++)
            values[i * stride] = dtype == DT_E4M3 ? from_e4m3(raw.bytes[i]) : from_half(raw.bytes[i] << 8);
    else
        for (size_t i = 0; i < COUNT_OF(raw.bytes); i++)
            values[i * stride] = (float)(dtype == DT_I8 ? (int8_t)raw.bytes[i] : raw.bytes[i]);
}

/* The same register of a group's lanes makes 16 bytes along the depth. */
static void decode_group(enum dtype dtype, const struct thread *lanes, int group, int word, float *values, int stride)
{
    uint32_t chunk[GROUP_LANES];
    for (int member = 0; member < GROUP_LANES; member++)
        chunk[member] = lanes[GROUP_LANES * group + member].port.words[word];
    mma_decode(dtype, chunk, values, stride);
}

void mma_take_a(struct mma_operands *operands, const struct thread *lanes)
{
    enum dtype dtype = operands->mma.a_dtype;
    int half_depth = CHUNK_BYTES / dtype_size(dtype);
    for (int group = 0; group < GROUPS; group++)
        for (int i = 0; i < 4; i++)
            decode_group(dtype, lanes, group, EMU_A_WORDS + i,
                         &operands->a[group + GROUPS * (i % 2)][half_depth * (i / 2)], 1);
}

static void take_b(struct mma_operands *operands, const struct thread *lanes)
{
    enum dtype dtype = operands->mma.b_dtype;
    int half_depth = CHUNK_BYTES / dtype_size(dtype);
    for (int group = 0; group < GROUPS; group++)
        for (int i = 0; i < 2; i++)
            decode_group(dtype, lanes, group, EMU_B_WORDS + i, &operands->b[half_depth * i * GROUPS + group], GROUPS);
}

static inline void add_four(union sum *sums, four_floats terms, bool integers)
{
    four_words held;
    memcpy(&held, sums, sizeof held);
    held = integers ? held + (four_words) __builtin_convertvector(terms, four_ints)
                    : (four_words)((four_floats)held + terms);
    memcpy(sums, &held, sizeof held);
}

/* Few enough rows and columns for the totals to stay in registers. */
static void add_strip(const struct mma_operands *operands, union sum *sums, int top, int left, int depth)
{
    int n = operands->mma.n;
    four_floats totals[STRIP_ROWS][2] = { 0 };
    for (int k = 0; k < depth; k++) {
        four_floats low, high;
        memcpy(&low, &operands->b[k * n + left], sizeof low);
        memcpy(&high, &operands->b[k * n + left + 4], sizeof high);
#pragma GCC unroll 4
        for (int row = 0; row < STRIP_ROWS; row++) {
            totals[row][0] += operands->a[top + row][k] * low;
            totals[row][1] += operands->a[top + row][k] * high;
        }
    }
#pragma GCC unroll 4
    for (int row = 0; row < STRIP_ROWS; row++) {
        add_four(&sums[(top + row) * n + left], totals[row][0], operands->mma.acc_dtype == DT_I32);
        add_four(&sums[(top + row) * n + left + 4], totals[row][1], operands->mma.acc_dtype == DT_I32);
    }
}

void mma_add(const struct mma_operands *operands, union sum *sums)
{
    union emu_mma mma = operands->mma;
    int depth = 2 * CHUNK_BYTES / dtype_size(mma.a_dtype);
    for (int left = 0; left < mma.n; left += STRIP_COLUMNS)
        for (int top = 0; top < MMA_ROWS; top += STRIP_ROWS)
            add_strip(operands, sums, top, left, depth);
    if (mma.acc_dtype == DT_F16)
        for (int i = 0; i < MMA_ROWS * mma.n; i++)
            sums[i].real = from_half(to_half(sums[i]));
}

int mma_register_count(union emu_mma mma)
{
    return MMA_ROWS * mma.n * dtype_size(mma.acc_dtype) / (int)sizeof(uint32_t) / WARP_LANES;
}

static int element_place(union emu_mma mma, int lane, int element)
{
    int row = lane / GROUP_LANES + GROUPS * (element / 2 % 2);
    return row * mma.n + 8 * (element / 4) + 2 * (lane % GROUP_LANES) + element % 2;
}

void mma_set_register(union emu_mma mma, union sum *sums, int lane, int index, uint32_t word)
{
    if (mma.acc_dtype != DT_F16) {
        sums[element_place(mma, lane, index)].bits = word;
        return;
    }
    union sum *pair = &sums[element_place(mma, lane, 2 * index)];
    pair[0].real = from_half(word & 0xFFFF);
    pair[1].real = from_half(word >> 16);
}

uint32_t mma_get_register(union emu_mma mma, const union sum *sums, int lane, int index)
{
    if (mma.acc_dtype != DT_F16)
        return sums[element_place(mma, lane, index)].bits;
    const union sum *pair = &sums[element_place(mma, lane, 2 * index)];
    return to_half(pair[0]) | to_half(pair[1]) << 16;
}

static void multiply_fragments(struct mma_operands *operands, struct thread *lanes)
{
    union emu_mma mma = operands->mma;
    union sum sums[MMA_ROWS * GROUPS];
    int registers = mma_register_count(mma);
    mma_take_a(operands, lanes);
    take_b(operands, lanes);
    for (int lane = 0; lane < WARP_LANES; lane++)
        for (int i = 0; i < registers; i++)
            mma_set_register(mma, sums, lane, i, lanes[lane].port.words[i]);
    mma_add(operands, sums);
    for (int lane = 0; lane < WARP_LANES; lane++)
        for (int i = 0; i < registers; i++)
            lanes[lane].port.words[i] = mma_get_register(mma, sums, lane, i);
}

static double double_at(const struct thread *lane, int word)
{
    double value;
    memcpy(&value, &lane->port.words[word], sizeof value);
    return value;
}

/* Member k of group g holds A[g][k], A[g + 8][k] and B[k][g]. */
static void multiply_doubles(struct thread *lanes)
{
    for (int lane = 0; lane < WARP_LANES; lane++)
        for (int i = 0; i < 4; i++) {
            int row = lane / GROUP_LANES, column = 2 * (lane % GROUP_LANES) + i % 2;
            double sum = double_at(&lanes[lane], 2 * i);
            for (int k = 0; k < GROUP_LANES; k++)
                sum = fma(double_at(&lanes[GROUP_LANES * row + k], EMU_A_WORDS + i / 2 * 2),
                          double_at(&lanes[GROUP_LANES * column + k], EMU_B_WORDS), sum);
            memcpy(&lanes[lane].port.words[2 * i], &sum, sizeof sum);
        }
}

struct mma_operands *mma_begin(struct machine *machine, union emu_mma mma)
{
    if (!machine->mma_operands)
        machine->mma_operands = machine_allocate(machine, 1, sizeof *machine->mma_operands);
    machine->mma_operands->mma = mma;
    return machine->mma_operands;
}

void emu_mma_sync(struct emu_port *port, int64_t mma)
{
    struct thread *thread = port_thread(port);
    union emu_mma decoded = { .bits = mma };
    if (!warp_gather(thread, "mma.sync", mma))
        return;
    if (decoded.a_dtype == DT_F64)
        multiply_doubles(thread->warp->lanes);
    else
        multiply_fragments(mma_begin(thread->machine, decoded), thread->warp->lanes);
    warp_release(thread);
}

/* One warp's share of a tensor-core instruction: 16 rows, by 32 bytes of depth, by up to 256 columns. */
#ifndef TILE_RUNTIME_DEVICE_EMU_MMA_H
#define TILE_RUNTIME_DEVICE_EMU_MMA_H

#include "runtime/device/emu/machine.h"

enum { MMA_ROWS = 16, MMA_MAX_DEPTH = 32, MMA_MAX_COLUMNS = 256 };

/* Every operand dtype but float64 is exact in a float, and so is a sum of 32 products of bytes. */
struct mma_operands {
    union emu_mma mma;
    float a[MMA_ROWS][MMA_MAX_DEPTH];
    _Alignas(16) float b[MMA_MAX_DEPTH * MMA_MAX_COLUMNS]; /* rows of mma.n */
};

/* One element of an accumulator, whose rows have mma.n of them. float16 is held as a float. */
union sum {
    float real;
    uint32_t bits;
};

/* The launch has one set of operands, which serves each instruction in turn. */
struct mma_operands *mma_begin(struct machine *machine, union emu_mma mma);
/* Decodes 16 bytes of a dtype to every `stride`th float. */
void mma_decode(enum dtype dtype, const void *chunk, float *values, int stride);
void mma_take_a(struct mma_operands *operands, const struct thread *lanes);
void mma_add(const struct mma_operands *operands, union sum *sums);

/* A lane's accumulator registers, to and from their places among the sums. */
int mma_register_count(union emu_mma mma);
void mma_set_register(union emu_mma mma, union sum *sums, int lane, int index, uint32_t word);
uint32_t mma_get_register(union emu_mma mma, const union sum *sums, int lane, int index);

#endif

/* One warp's share of a tensor-core instruction: 16 rows, by 32 bytes of depth, by up to 256 columns. */
#ifndef TILE_RUNTIME_DEVICE_EMU_MMA_H
#define TILE_RUNTIME_DEVICE_EMU_MMA_H

#include "runtime/device/emu/machine.h"

enum { PRODUCT_ROWS = 16, PRODUCT_MAX_DEPTH = 32, PRODUCT_MAX_COLUMNS = 256 };

/* Every operand dtype but float64 is exact in a float, and so is a sum of 32 products of bytes. */
struct factors {
    union emu_product product;
    float a[PRODUCT_ROWS][PRODUCT_MAX_DEPTH];
    _Alignas(16) float b[PRODUCT_MAX_DEPTH * PRODUCT_MAX_COLUMNS]; /* rows of product.n */
};

/* One element of an accumulator, whose rows have product.n of them. float16 is held as a float. */
union sum {
    float real;
    uint32_t bits;
};

/* The launch has one set of factors, which serves each instruction in turn. */
struct factors *product_begin(struct machine *machine, union emu_product product);
/* Decodes 16 bytes of a dtype to every `stride`th float. */
void product_decode(enum dtype dtype, const void *chunk, float *values, int stride);
void product_take_a(struct factors *factors, const struct thread *lanes);
void product_add(const struct factors *factors, union sum *sums);

/* A lane's accumulator registers, to and from their places among the sums. */
int product_register_count(union emu_product product);
void product_set_register(union emu_product product, union sum *sums, int lane, int index, uint32_t word);
uint32_t product_get_register(union emu_product product, const union sum *sums, int lane, int index);

#endif

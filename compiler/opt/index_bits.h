/* Extents are powers of two, so a shape op only moves the bits of the row-major element index. */
#ifndef TILE_OPT_INDEX_BITS_H
#define TILE_OPT_INDEX_BITS_H

#include "compiler/ir/ir.h"

enum { MAX_INDEX_BITS = 32, NO_BIT = -1 };

/* For each index bit of one tile, the bit of another that it becomes, or NO_BIT. */
struct bit_map {
    int count;
    int to[MAX_INDEX_BITS];
};

int index_bit_count(const struct ir_shape *shape);
uint32_t all_index_bits(const struct ir_shape *shape);
/* The lowest index bit of `axis`, or where it would be. */
int axis_first_bit(const struct ir_shape *shape, int axis);

struct bit_map bit_map_identity(const struct ir_shape *shape);
/* From the first operand to the first result of a reshape, permute, broadcast, extract or reduction. */
struct bit_map bit_map_of(const struct ir_op *op);
struct bit_map bit_map_then(const struct bit_map *first, const struct bit_map *second);
uint32_t bit_map_forward(const struct bit_map *map, uint32_t bits);

#endif

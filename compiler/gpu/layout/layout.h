/* Where a tile's elements are: one algebra for registers and for shared memory.
 *
 * Extents are powers of two, so an element's row-major index is a string of bits, and each axis owns a run of them.
 * Everything here is a map that is linear over XOR, given by the image of each input bit. For a 16 x 8 tile (index
 * bits 0-2 are the column, 3-6 the row), the accumulator of mma.sync is the map from lane bits to index bits
 *
 *     lane 1 -> 2, lane 2 -> 4, lane 4 -> 8, lane 8 -> 16, lane 16 -> 32
 *
 * and the index bits that no thread bit reaches, 1 and 64, count a thread's four registers. A reshape changes nothing,
 * a permute or broadcast is another such map, and so is a swizzled buffer, from index bits to byte offsets. */
#ifndef TILE_GPU_LAYOUT_H
#define TILE_GPU_LAYOUT_H

#include "base/bits.h"
#include "compiler/opt/index_bits.h"

enum { LANE_BITS = 5, WARP_SIZE = 32, WARPGROUP_BITS = 7, WARPGROUP_SIZE = 128 };

/* Each thread bit maps to one index bit of its own, or to zero where threads hold copies. */
struct layout {
    int bits; /* of the index */
    struct linear_map threads;
};

/* The bit that moves `steps` along an axis; zero if the axis is too short, so that threads hold copies. */
static inline uint32_t step_along(uint32_t axis, uint32_t steps)
{
    return lowest_bit(axis) * steps & axis;
}

/* The bits of an axis from `steps` up. */
static inline uint32_t steps_from(uint32_t axis, uint32_t steps)
{
    return axis & ~(lowest_bit(axis) * steps - 1);
}

int axis_of_bit(const struct ir_shape *shape, uint32_t index_bit);

struct linear_map map_identity(int bits);
/* Packs the bits of `kept` together and drops the rest. */
struct linear_map map_keeping(int bits, uint32_t kept);
uint32_t map_apply(const struct linear_map *map, uint32_t input);
struct linear_map map_compose(const struct linear_map *outer, const struct linear_map *inner);
/* Undoes a map that moves single bits; output bits that it never reaches go to zero. */
struct linear_map map_inverse(const struct linear_map *map, int output_bits);
/* Every bit that some image has. */
uint32_t map_reach(const struct linear_map *map);
/* The input bit whose image is `image`, or zero. */
uint32_t map_find(const struct linear_map *map, uint32_t image);
/* For a reshape, permute, broadcast, cast or extract: from the result's index to the operand's. */
struct linear_map map_to_operand(const struct ir_op *op);

bool layout_equal(const struct layout *a, const struct layout *b);
/* The layout of a tile of `bits` whose index is `map` of this one's. */
struct layout layout_through(const struct layout *layout, const struct linear_map *map, int bits);
/* The index bits that count registers. */
uint32_t layout_register_bits(const struct layout *layout);
int layout_register_count(const struct layout *layout);
/* The register that holds `index`, whose thread bits are ignored; and the reverse, for thread 0. */
int layout_register_of(const struct layout *layout, uint32_t index);
uint32_t layout_index_of(const struct layout *layout, int reg);
/* The thread bits along which threads hold copies. */
uint32_t layout_copy_bits(const struct layout *layout);
/* The index bits that choose the warp. */
uint32_t layout_warp_bits(const struct layout *layout);

/* Four neighbours to a thread, and the threads in order: for a tile that nothing else gives a layout. */
struct layout layout_plain(int bits, int thread_bits);
/* The layout of a tile in registers. In that of a scalar or a constant, every thread holds all. */
struct layout layout_of(const struct ir_value *value);
void set_layout(struct ir_kernel *kernel, struct ir_value *value, const struct layout *layout);
/* The one that the op's attributes give to a tile of that shape. */
struct layout layout_attribute(const struct ir_op *op, const struct ir_shape *shape);
/* Makes thread bits of some register bits, for a loop over them. */
void roll_register_bits(struct layout *layout, uint32_t index_bits);
/* The position along an axis that `index` has. */
uint32_t coordinate_of(uint32_t index, uint32_t axis);
/* Whether that element of a tile of `shape` lies in the `part` that starts where the tile does. */
bool index_is_within(const struct ir_shape *shape, const struct ir_shape *part, uint32_t index);

#endif

#include "compiler/gpu/layout/layout.h"

#include <string.h>

int axis_of_bit(const struct ir_shape *shape, uint32_t index_bit)
{
    int axis = shape->rank - 1;
    while (axis > 0 && !(ir_axis_bits(shape, axis) & index_bit))
        axis--;
    return axis;
}

struct linear_map map_identity(int bits)
{
    return map_keeping(bits, low_bits(bits));
}

struct linear_map map_keeping(int bits, uint32_t kept)
{
    struct linear_map map = { .bits = bits };
    for (int i = 0, next = 0; i < bits; i++)
        if (kept & bit(i))
            map.image[i] = bit(next++);
    return map;
}

uint32_t map_apply(const struct linear_map *map, uint32_t input)
{
    uint32_t output = 0;
    for (; input; input &= input - 1)
        output ^= map->image[log2_of(input)];
    return output;
}

struct linear_map map_compose(const struct linear_map *outer, const struct linear_map *inner)
{
    struct linear_map map = { .bits = inner->bits };
    for (int i = 0; i < inner->bits; i++)
        map.image[i] = map_apply(outer, inner->image[i]);
    return map;
}

struct linear_map map_inverse(const struct linear_map *map, int output_bits)
{
    struct linear_map inverse = { .bits = output_bits };
    for (int i = 0; i < map->bits; i++)
        if (map->image[i])
            inverse.image[log2_of(map->image[i])] = bit(i);
    return inverse;
}

uint32_t map_reach(const struct linear_map *map)
{
    uint32_t reach = 0;
    for (int i = 0; i < map->bits; i++)
        reach |= map->image[i];
    return reach;
}

uint32_t map_find(const struct linear_map *map, uint32_t image)
{
    for (int i = 0; i < map->bits; i++)
        if (map->image[i] == image)
            return bit(i);
    return 0;
}

struct linear_map map_to_operand(const struct ir_op *op)
{
    int bits = index_bit_count(&op->results[0]->shape);
    if (op->code == IR_CAST)
        return map_identity(bits);
    struct bit_map forward = bit_map_of(op);
    struct linear_map map = { .bits = bits };
    for (int i = 0; i < forward.count; i++)
        if (forward.to[i] != NO_BIT)
            map.image[forward.to[i]] = bit(i);
    return map;
}

bool layout_equal(const struct layout *a, const struct layout *b)
{
    return a->bits == b->bits && !memcmp(a->threads.image, b->threads.image, sizeof a->threads.image);
}

struct layout layout_through(const struct layout *layout, const struct linear_map *map, int bits)
{
    return (struct layout){ bits, map_compose(map, &layout->threads) };
}

uint32_t layout_register_bits(const struct layout *layout)
{
    return low_bits(layout->bits) & ~map_reach(&layout->threads);
}

int layout_register_count(const struct layout *layout)
{
    return 1 << __builtin_popcount(layout_register_bits(layout));
}

int layout_register_of(const struct layout *layout, uint32_t index)
{
    int reg = 0, next = 1;
    for (uint32_t rest = layout_register_bits(layout); rest; rest &= rest - 1, next *= 2)
        if (index & lowest_bit(rest))
            reg |= next;
    return reg;
}

uint32_t layout_index_of(const struct layout *layout, int reg)
{
    uint32_t index = 0;
    for (uint32_t rest = layout_register_bits(layout); reg; rest &= rest - 1, reg /= 2)
        if (reg & 1)
            index |= lowest_bit(rest);
    return index;
}

uint32_t layout_copy_bits(const struct layout *layout)
{
    uint32_t copies = 0;
    for (int i = 0; i < layout->threads.bits; i++)
        if (!layout->threads.image[i])
            copies |= bit(i);
    return copies;
}

uint32_t layout_warp_bits(const struct layout *layout)
{
    return map_apply(&layout->threads, low_bits(layout->threads.bits) & ~low_bits(LANE_BITS));
}

struct layout layout_plain(int bits, int thread_bits)
{
    struct layout layout = { bits, { .bits = thread_bits } };
    int in_registers = (int)lesser(greater(bits - thread_bits, 0), 2);
    for (int i = 0; i < thread_bits && in_registers + i < bits; i++)
        layout.threads.image[i] = bit(in_registers + i);
    return layout;
}

struct layout layout_of(const struct ir_value *value)
{
    return (struct layout){ index_bit_count(&value->shape), value->layout ? *value->layout : (struct linear_map){ 0 } };
}

void set_layout(struct ir_kernel *kernel, struct ir_value *value, const struct layout *layout)
{
    value->layout = layout->bits ? arena_copy(kernel->arena, &layout->threads, 1, sizeof layout->threads) : NULL;
}

struct layout layout_attribute(const struct ir_op *op, const struct ir_shape *shape)
{
    return (struct layout){ index_bit_count(shape), op->gpu->layout };
}

void roll_register_bits(struct layout *layout, uint32_t index_bits)
{
    for (; index_bits; index_bits &= index_bits - 1)
        layout->threads.image[layout->threads.bits++] = lowest_bit(index_bits);
}

uint32_t coordinate_of(uint32_t index, uint32_t axis)
{
    return axis ? (index & axis) / lowest_bit(axis) : 0;
}

bool index_is_within(const struct ir_shape *shape, const struct ir_shape *part, uint32_t index)
{
    for (int axis = shape->rank - 1; axis >= 0; index /= shape->dims[axis--])
        if (index % shape->dims[axis] >= (uint32_t)part->dims[axis])
            return false;
    return true;
}

#include "compiler/opt/index_bits.h"

int index_bit_count(const struct ir_shape *shape)
{
    return axis_first_bit(shape, -1);
}

uint32_t all_index_bits(const struct ir_shape *shape)
{
    return (uint32_t)(ir_shape_size(shape) - 1);
}

int axis_first_bit(const struct ir_shape *shape, int axis)
{
    int bit = 0;
    for (int inner = axis + 1; inner < shape->rank; inner++)
        bit += __builtin_ctz((unsigned)shape->dims[inner]);
    return bit;
}

struct bit_map bit_map_identity(const struct ir_shape *shape)
{
    struct bit_map map = { .count = index_bit_count(shape) };
    for (int bit = 0; bit < map.count; bit++)
        map.to[bit] = bit;
    return map;
}

struct bit_map bit_map_of(const struct ir_op *op)
{
    const struct ir_shape *from = &op->operands[0]->shape;
    const struct ir_shape *to = &op->results[0]->shape;
    struct bit_map map = bit_map_identity(from);
    if (op->code == IR_RESHAPE)
        return map;
    for (int axis = 0; axis < from->rank; axis++) {
        int source = op->code == IR_PERMUTE ? op->as.axes[axis] : axis;
        int *bits = &map.to[axis_first_bit(from, source)];
        for (int bit = 0; 1 << bit < from->dims[source]; bit++)
            bits[bit] = 1 << bit < to->dims[axis] ? axis_first_bit(to, axis) + bit : NO_BIT;
    }
    return map;
}

struct bit_map bit_map_then(const struct bit_map *first, const struct bit_map *second)
{
    struct bit_map map = { .count = first->count };
    for (int bit = 0; bit < map.count; bit++)
        map.to[bit] = first->to[bit] == NO_BIT ? NO_BIT : second->to[first->to[bit]];
    return map;
}

uint32_t bit_map_forward(const struct bit_map *map, uint32_t bits)
{
    uint32_t moved = 0;
    for (int bit = 0; bit < map->count; bit++)
        if ((bits >> bit) & 1 && map->to[bit] != NO_BIT)
            moved |= 1U << map->to[bit];
    return moved;
}

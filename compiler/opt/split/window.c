#include "compiler/opt/split/window.h"

/* Rows this long are read well. Beyond that, whole columns are worth more: they spare a loop around a reduction. */
enum { ROW_ELEMENTS = 128 };

static int trailing_ones(uint32_t bits)
{
    return __builtin_ctzll(~(uint64_t)bits);
}

static void widen(struct ir_shape *piece, const struct ir_shape *shape, int axis, int64_t elements)
{
    while (piece->dims[axis] < shape->dims[axis] && 2 * ir_shape_size(piece) <= elements)
        piece->dims[axis] *= 2;
}

struct window window_choose(const struct ir_shape *shape, int64_t elements)
{
    struct ir_shape piece = { .rank = shape->rank };
    int row = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        piece.dims[axis] = 1;
        row = shape->dims[axis] > 1 ? axis : row;
    }
    widen(&piece, shape, row, elements < ROW_ELEMENTS ? elements : ROW_ELEMENTS);
    for (int axis = row - 1; axis >= 0; axis--)
        widen(&piece, shape, axis, elements);
    widen(&piece, shape, row, elements);
    return window_of_shape(shape, &piece);
}

struct window window_whole(const struct ir_shape *shape)
{
    return (struct window){ .inside = all_index_bits(shape) };
}

struct window window_of_shape(const struct ir_shape *shape, const struct ir_shape *piece)
{
    struct window window = { 0 };
    for (int axis = 0; axis < shape->rank; axis++)
        window.inside |= (uint32_t)(piece->dims[axis] - 1) << axis_first_bit(shape, axis);
    return window;
}

bool window_equal(const struct window *a, const struct window *b)
{
    for (int bit = 0; bit < MAX_INDEX_BITS; bit++)
        if (a->fixed[bit].source != b->fixed[bit].source || a->fixed[bit].bit != b->fixed[bit].bit)
            return false;
    return a->inside == b->inside;
}

void window_fix(struct window *window, uint32_t bits, struct ir_value *source)
{
    for (int bit = 0; bits; bits &= bits - 1)
        window->fixed[__builtin_ctz(bits)] = (struct fixed_bit){ source, bit++ };
}

void window_copy(struct window *to, uint32_t to_bits, const struct window *from, uint32_t from_bits)
{
    for (; to_bits; to_bits &= to_bits - 1, from_bits &= from_bits - 1) {
        to->fixed[__builtin_ctz(to_bits)] = from->fixed[__builtin_ctz(from_bits)];
        to->inside |= ((from->inside >> __builtin_ctz(from_bits)) & 1) << __builtin_ctz(to_bits);
    }
}

struct window window_on_operand(const struct ir_op *op, const struct window *window)
{
    const struct ir_shape *shape = &op->operands[0]->shape;
    struct bit_map map = bit_map_of(op);
    struct window result = { 0 };
    uint32_t dropped = 0;
    for (int bit = 0; bit < map.count; bit++) {
        if (map.to[bit] == NO_BIT)
            dropped |= 1U << bit;
        else
            window_copy(&result, 1U << bit, window, 1U << map.to[bit]);
    }
    for (int axis = 0; op->code == IR_EXTRACT && axis < shape->rank; axis++)
        window_fix(&result, dropped & ir_axis_bits(shape, axis), op->operands[1 + axis]);
    return result;
}

struct ir_shape window_shape(const struct ir_shape *shape, const struct window *window)
{
    struct ir_shape piece = { .rank = shape->rank };
    for (int axis = 0; axis < shape->rank; axis++)
        piece.dims[axis] = 1 << __builtin_popcount(window->inside & ir_axis_bits(shape, axis));
    return piece;
}

/* `sum` plus `count` bits of `x`, moved from place `from` to place `to`. */
static struct ir_value *add_field(struct ir_builder *b, struct ir_value *sum, struct ir_value *x, int from, int count,
                                  int to)
{
    x = ir_binary(b, IR_SHR, x, ir_int(b, DT_I32, from));
    x = ir_binary(b, IR_AND, x, ir_int(b, DT_I32, (INT64_C(1) << count) - 1));
    return ir_binary(b, IR_ADD, sum, ir_binary(b, IR_MUL, x, ir_int(b, DT_I32, INT64_C(1) << to)));
}

static struct ir_value *fixed_number(struct ir_builder *b, const struct fixed_bit *fixed, int count)
{
    struct ir_value *sum = ir_int(b, DT_I32, 0);
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && fixed[end].source == fixed[first].source &&
               fixed[end].bit - fixed[first].bit == end - first)
            end++;
        if (fixed[first].source)
            sum = add_field(b, sum, fixed[first].source, fixed[first].bit, end - first, first);
    }
    return sum;
}

struct ir_value *window_start(struct ir_builder *b, const struct ir_shape *shape, const struct window *window, int axis)
{
    return fixed_number(b, &window->fixed[axis_first_bit(shape, axis)], __builtin_ctz((unsigned)shape->dims[axis]));
}

struct ir_value *window_positions(struct ir_builder *b, const struct ir_shape *shape, const struct window *window,
                                  int axis)
{
    struct ir_shape piece = window_shape(shape, window);
    struct ir_value *iota = ir_iota(b, &piece, axis);
    struct ir_value *sum = ir_broadcast(b, window_start(b, shape, window, axis), &piece);
    uint32_t left = (window->inside & ir_axis_bits(shape, axis)) >> axis_first_bit(shape, axis);
    for (int used = 0; left;) {
        int first = __builtin_ctz(left);
        int count = trailing_ones(left >> first);
        sum = add_field(b, sum, iota, used, count, first);
        used += count;
        left &= left + (1U << first);
    }
    return sum;
}

struct ir_value *window_extract(struct ir_builder *b, struct ir_value *tile, const struct window *window)
{
    /* Each axis of the reshaped tile is some fixed bits above some that are inside. */
    struct ir_shape whole = { 0 };
    struct ir_shape part = { 0 };
    struct ir_value *operands[1 + IR_MAX_RANK];
    for (int top = index_bit_count(&tile->shape); top > 0; whole.rank++, part.rank++) {
        int middle = top;
        while (middle > 0 && !((window->inside >> (middle - 1)) & 1))
            middle--;
        int bottom = middle;
        while (bottom > 0 && (window->inside >> (bottom - 1)) & 1)
            bottom--;
        whole.dims[whole.rank] = 1 << (top - bottom);
        part.dims[part.rank] = 1 << (middle - bottom);
        operands[1 + whole.rank] = fixed_number(b, &window->fixed[middle], top - middle);
        top = bottom;
    }
    operands[0] = ir_reshape(b, tile, &whole);
    struct ir_shape piece = window_shape(&tile->shape, window);
    return ir_reshape(b, ir_build_value(b, IR_EXTRACT, tile->dtype, &part, operands, 1 + whole.rank), &piece);
}

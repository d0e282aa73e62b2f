/* A window picks a piece of a tile by the bits of the element index. Those `inside` run through the piece, in their
 * own order. Each of the others is fixed: to a bit of a run-time int32, or to zero. Shape ops only move index bits,
 * so a window on a result is always a window on the operand too. */
#ifndef TILE_OPT_SPLIT_WINDOW_H
#define TILE_OPT_SPLIT_WINDOW_H

#include "compiler/ir/build.h"
#include "compiler/opt/index_bits.h"

struct window {
    uint32_t inside;
    struct fixed_bit {
        struct ir_value *source;
        int bit;
    } fixed[MAX_INDEX_BITS];
};

/* Pieces of at most `elements` that keep the low bits of every axis. The fixed bits are zero. */
struct window window_choose(const struct ir_shape *shape, int64_t elements);
struct window window_whole(const struct ir_shape *shape);
struct window window_of_shape(const struct ir_shape *shape, const struct ir_shape *piece);
bool window_equal(const struct window *a, const struct window *b);

/* Fixes `bits`, lowest first, to those of `source`. */
void window_fix(struct window *window, uint32_t bits, struct ir_value *source);
/* Makes `to_bits` of one window, lowest first, what `from_bits` are in another. */
void window_copy(struct window *to, uint32_t to_bits, const struct window *from, uint32_t from_bits);
/* The window on the first operand of a shape op or an extract that gives `window` of its result. */
struct window window_on_operand(const struct ir_op *op, const struct window *window);

struct ir_shape window_shape(const struct ir_shape *shape, const struct window *window);
/* Where along `axis` the piece starts: an int32 scalar. */
struct ir_value *window_start(struct ir_builder *b, const struct ir_shape *shape, const struct window *window,
                              int axis);
/* Where along `axis` each of the piece's elements lies: an int32 piece. */
struct ir_value *window_positions(struct ir_builder *b, const struct ir_shape *shape, const struct window *window,
                                  int axis);
/* The piece of a tile that is held whole. */
struct ir_value *window_extract(struct ir_builder *b, struct ir_value *tile, const struct window *window);

#endif

/* A large value is never made whole. Either it is rematerialized, a piece at a time, in each loop that needs it, or one
 * loop, at the place of its op, stores it in the workspace. */
#ifndef TILE_OPT_SPLIT_H
#define TILE_OPT_SPLIT_H

#include "compiler/opt/passes.h"
#include "compiler/opt/split/window.h"

/* Of a piece of an MMA: deep enough for tensor cores, and shallow enough to leave room for several stages. */
enum { SPLIT_MMA_DEPTH = 64 };

struct split_plan {
    bool rematerialized;
    bool is_mma_loop; /* of its result */
    struct buffer *buffer;
    struct ir_value *address;
    struct ir_value *next_address; /* of a loop's argument: where this round leaves the next one's value */
    struct known_piece *pieces;
};

/* While the pass runs, the mark of each op that was there before is its place in the walk. */
struct splitter {
    struct ir_builder b;
    struct opt_tile_limits limits;
    const struct ir_op *current;
    struct split_plan *plans; /* by id */
    struct ir_value **copies; /* by id: what stands for a value of a combiner or MMA loop in its latest copy */
    int plan_count;
    bool *runs_mma_loop; /* by place in the walk */
    uint64_t written_aliases;
    struct buffer **buffers;
    int buffer_count;
    int small_depth; /* how many small values are being rematerialized */
};

static inline bool split_is_large(const struct splitter *s, const struct ir_value *value)
{
    return ir_shape_size(&value->shape) > s->limits.max_elements;
}

/* plan.c */
void split_plan(struct splitter *s, struct ir_kernel *kernel);
/* The end of the outermost loop that is around `op` and within `outer`, or `place` if there is none. */
int split_last_round(const struct ir_op *op, const struct ir_block *outer, int place);
/* Whether `op` may be run again at any later place, for any part of its result. */
bool split_can_rematerialize(const struct splitter *s, const struct ir_op *op);

/* piece.c */
struct ir_value *split_piece(struct splitter *s, struct ir_value *value, const struct window *window);
void split_remember(struct splitter *s, const struct ir_value *value, const struct window *window,
                    struct ir_value *piece);
/* Runs `op` for one window, even if its result is stored. NULL for a store. */
struct ir_value *split_compute(struct splitter *s, const struct ir_op *op, const struct window *window);
/* One window's part of an access. Its tile operands are pieces already. */
struct ir_value *split_access(struct ir_builder *b, enum ir_opcode code, const struct ir_access *access,
                              struct ir_value *const *operands, const struct window *window);

/* mma_loop.c */
bool split_is_mma_loop(const struct splitter *s, const struct ir_op *op);
struct ir_value *split_loop_piece(struct splitter *s, const struct ir_op *loop, const struct window *window);
struct ir_value *split_mma_piece(struct splitter *s, const struct ir_op *mma, const struct window *window);

/* workspace.c */
/* Gives `value` room for `copies` of itself, from the current op on, unless it has room already. */
void split_allocate(struct splitter *s, const struct ir_value *value, int copies);
/* Until the current op is done, and any loop around it that inherits the buffer. */
void split_keep_alive(const struct splitter *s, struct buffer *buffer);
struct ir_value *split_read(struct splitter *s, const struct ir_value *value, const struct window *window);
struct ir_value *split_gather(struct splitter *s, const struct ir_value *value, struct ir_value *positions);
/* Writes a piece of a tile of `shape` to the place that `to` names. */
void split_write(struct splitter *s, const struct split_plan *to, const struct ir_shape *shape,
                 const struct window *window, struct ir_value *piece);
void split_place_buffers(struct splitter *s);

/* split.c */
/* Opens a loop that fixes `bits` of the window to each value in turn, and builds inside it. */
struct ir_op *split_open_loop(struct splitter *s, struct window *window, uint32_t bits);
/* Ends such a loop, over a tile of `shape`, before the pieces that lie wholly beyond `live`. */
void split_skip_padding(struct splitter *s, struct ir_op *loop, uint32_t bits, const struct ir_shape *shape,
                        const struct ir_shape *live);
/* Adds a carried value that starts as zero, and gives the loop's argument for it. */
struct ir_value *split_carry(struct splitter *s, struct ir_op *loop, enum dtype dtype, const struct ir_shape *shape);
/* The loop over the pieces of the current op's results; none if there is one piece and so `bits` is zero. */
struct ir_op *split_open_results(struct splitter *s, struct window *window, uint32_t bits);
void split_set_result(struct splitter *s, int index, const struct window *window, struct ir_value *piece);
void split_close_results(struct splitter *s, struct ir_op *loop);

/* axis_ops.c */
void split_reduce(struct splitter *s, const struct ir_op *op);
void split_scan(struct splitter *s, const struct ir_op *op);
void split_mma(struct splitter *s, const struct ir_op *op);
bool split_operands_fit(const struct splitter *s, const struct ir_op *mma);

#endif

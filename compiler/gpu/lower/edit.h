/* What the lowering passes build with. */
#ifndef TILE_GPU_EDIT_H
#define TILE_GPU_EDIT_H

#include "compiler/gpu/lower/lower.h"
#include "compiler/gpu/resources.h"

/* These spell the last arguments of the functions below. */
#define OPERANDS(...) (struct ir_value *[]){ __VA_ARGS__ }, (int)COUNT_OF(((struct ir_value *[]){ __VA_ARGS__ }))
#define NO_OPERANDS NULL, 0
#define WITH(...) (&(const struct ir_gpu){ __VA_ARGS__ })

/* `gpu` may be NULL. */
struct ir_op *build_op(struct ir_builder *b, enum ir_opcode code, struct ir_value *const *operands, int count,
                       const struct ir_gpu *gpu);
/* One that gives an int32 scalar, such as a buffer or a stage. */
struct ir_value *build_handle(struct ir_builder *b, enum ir_opcode code, struct ir_value *const *operands, int count,
                              const struct ir_gpu *gpu);
/* Gives `op` a result of `like`'s type, in that layout unless it is NULL. */
struct ir_value *add_result_like(struct ir_kernel *kernel, struct ir_op *op, const struct ir_value *like,
                                 const struct layout *layout);
/* A tile of `like`'s type at an offset in a buffer or a stage. */
struct ir_value *build_shared_tile(struct ir_builder *b, struct ir_value *base, int offset, const struct ir_value *like,
                                   const struct panels *panels);
/* An empty region, and a builder before its yield. */
struct ir_builder open_empty_region(struct ir_kernel *kernel, struct ir_block *region);

static inline struct ir_builder builder_after(struct ir_kernel *kernel, struct ir_op *op)
{
    return (struct ir_builder){ kernel, op->block, op->next, op->location };
}

/* Makes `value` the next result of `heir`, so that all its uses follow without being found. The op that it came from
 * gets a new value in its place, which is returned. */
struct ir_value *hand_down(struct ir_kernel *kernel, struct ir_value *value, struct ir_op *heir);
/* `value` under a promise that it meets `facts`, if it is an integer: they would be lost on a way through memory. */
struct ir_value *keep_facts(struct ir_builder *b, struct ir_value *value, struct ir_facts facts);

#endif

/* Making IR. The functions that return a value fold constants and identities, so they may give an existing one. */
#ifndef TILE_IR_BUILD_H
#define TILE_IR_BUILD_H

#include "compiler/ir/ir.h"

struct ir_builder {
    struct ir_kernel *kernel;
    struct ir_block *block;
    struct ir_op *before; /* NULL appends to the block */
    struct ir_location location;
};

struct ir_kernel *ir_kernel_new(struct arena *arena, const char *name);
struct ir_builder ir_builder_before(struct ir_kernel *kernel, struct ir_op *op);
struct ir_builder ir_builder_at_end(const struct ir_builder *b, struct ir_block *block);

/* Inserts an op with its regions empty and no results, and folds nothing. */
struct ir_op *ir_build(struct ir_builder *b, enum ir_opcode code, struct ir_value *const *operands, int noperands);
void ir_add_operand(struct ir_kernel *kernel, struct ir_op *op, struct ir_value *operand);
struct ir_value *ir_add_result(struct ir_kernel *kernel, struct ir_op *op, enum dtype dtype,
                               const struct ir_shape *shape);
struct ir_value *ir_add_arg(struct ir_kernel *kernel, struct ir_block *block, enum dtype dtype,
                            const struct ir_shape *shape);
/* An op with one result and no regions, not folded. */
struct ir_value *ir_build_value(struct ir_builder *b, enum ir_opcode code, enum dtype dtype,
                                const struct ir_shape *shape, struct ir_value *const *operands, int noperands);
/* Copies `op` and its regions. `map`, by id, gives each operand's stand-in (NULL: itself) and gains the copies.
 * It covers the `map_size` values that existed when it was made. */
struct ir_op *ir_clone(struct ir_builder *b, const struct ir_op *op, struct ir_value **map, int map_size);
/* The same for all of a region's ops, its yield too, into an empty block. */
void ir_clone_region(struct ir_builder inner, const struct ir_block *region, struct ir_value **map, int map_size);
struct ir_kernel *ir_clone_kernel(const struct ir_kernel *kernel);

/* Each of these leaves the builder inside the new region. A loop with no `trips` is an IR_LOOP. A branch gets a second
 * region that only yields `otherwise`. */
struct ir_op *ir_begin_loop(struct ir_builder *b, struct ir_value *trips, struct ir_value *const *first, int count);
struct ir_op *ir_begin_if(struct ir_builder *b, struct ir_value *condition, struct ir_value *const *otherwise,
                          int count);
/* Yields, and leaves the builder after the region's op. */
void ir_end_region(struct ir_builder *b, struct ir_value *const *yielded, int count);
/* Moves the kernel's ops from `first` on to the end of the builder's region, where they get any `bids`. The caller
 * applies the replacements. */
void ir_adopt_body(struct ir_builder *b, struct ir_op *first, struct ir_value *const *bids);
/* Gives the argument for one more carried value. The caller adds what is yielded for it. */
struct ir_value *ir_add_carried(struct ir_kernel *kernel, struct ir_op *loop, struct ir_value *first);

/* Wherever a shape is taken, NULL means a scalar. */
struct ir_value *ir_const(struct ir_builder *b, enum dtype dtype, const struct ir_shape *shape, uint64_t bits);
struct ir_value *ir_int(struct ir_builder *b, enum dtype dtype, int64_t value);
struct ir_value *ir_header(struct ir_builder *b, size_t offset, enum dtype dtype);
struct ir_value *ir_iota(struct ir_builder *b, const struct ir_shape *shape, int axis);
/* Any element-wise op but `assume`. Scalar operands are broadcast to the others' shape. `arith` may be NULL. */
struct ir_value *ir_elementwise(struct ir_builder *b, enum ir_opcode code, enum dtype result,
                                struct ir_value *const *operands, int noperands, const struct ir_arith *arith);
struct ir_value *ir_binary(struct ir_builder *b, enum ir_opcode code, struct ir_value *x, struct ir_value *y);
struct ir_value *ir_select(struct ir_builder *b, struct ir_value *condition, struct ir_value *x, struct ir_value *y);
struct ir_value *ir_cast(struct ir_builder *b, struct ir_value *x, enum dtype dtype);
struct ir_value *ir_assume(struct ir_builder *b, struct ir_value *x, struct ir_facts facts);
struct ir_value *ir_reshape(struct ir_builder *b, struct ir_value *x, const struct ir_shape *shape);
struct ir_value *ir_permute(struct ir_builder *b, struct ir_value *x, const int8_t *axes);
/* Adds missing leading axes too. */
struct ir_value *ir_broadcast(struct ir_builder *b, struct ir_value *x, const struct ir_shape *shape);
/* The element-index bits along which `x` is not plainly repeated, as a constant, a broadcast or an iota is. */
uint32_t ir_spanned_bits(const struct ir_value *x);
/* The value of `shape` whose broadcast is `x`. It must keep every axis that `x` spans. */
struct ir_value *ir_unbroadcast(struct ir_builder *b, struct ir_value *x, const struct ir_shape *shape);

#endif

/* Operations on tiles that are composed from the IR's few. */
#ifndef TILE_SPEC_LOWER_COMPOSE_H
#define TILE_SPEC_LOWER_COMPOSE_H

#include "compiler/spec/flow/flow.h"

struct ir_shape shape_1d(int64_t extent);
struct ir_shape shape_without_axis(const struct ir_shape *shape, int axis);
struct ir_shape shape_with_axis(const struct ir_shape *shape, int axis, int32_t extent);

struct ir_value *flatten(struct spec *s, struct ir_value *x);
/* Each element's row-major position. */
struct ir_value *flat_positions(struct spec *s, const struct ir_shape *shape);
/* Whether 0 <= index < extent, for integers of any dtype. */
struct ir_value *is_within(struct spec *s, struct ir_value *index, int64_t extent);
struct ir_value *zero_unless(struct spec *s, struct ir_value *condition, struct ir_value *x);

/* `x` with each extent rounded up to a power of two, and any values in the new elements. */
struct ir_value *pad_tile(struct spec *s, struct ir_value *x);
/* The part of `x` that starts where it does. */
struct ir_value *corner(struct spec *s, struct ir_value *x, const struct ir_shape *shape);
/* Sub-tile number `index` along `axis`, of `extent` elements. An index out of range gives zeros. */
struct ir_value *extract_along(struct spec *s, struct ir_value *x, int axis, int32_t extent, struct ir_value *index);
/* Likewise, with an index for each axis. */
struct ir_value *extract_tile(struct spec *s, struct ir_value *x, const struct ir_shape *shape,
                              struct ir_value *const *index);
/* The `count` elements along `axis` from `start`, `step` apart. */
struct ir_value *slice_along(struct spec *s, struct ir_value *x, int axis, int32_t start, int32_t step, int32_t count);
/* table[indices], and zero out of range. */
struct ir_value *take(struct spec *s, struct ir_value *table, struct ir_value *indices);
/* The tile whose element at p is that of `x` at p, but at `positions[p]` along `axis`. Other axes of `x` broadcast. */
struct ir_value *take_along(struct spec *s, struct ir_value *x, int axis, struct ir_value *positions);
/* Repeats `x` along each axis until it fills `shape`. */
struct ir_value *repeat(struct spec *s, struct ir_value *x, const struct ir_shape *shape);
struct ir_value *concatenate(struct spec *s, struct ir_value *const *tiles, int count, int axis);

/* Makes a combiner's results from its `count` running and `count` next scalars. */
typedef void combiner(struct spec *s, void *context, struct ir_value *const *scalars, struct ir_value **results);
/* Replaces `tiles` by their reduction, which keeps the axis, or their scan. */
void emit_fold(struct spec *s, enum ir_opcode code, struct ir_fold fold, struct tile_list tiles, combiner *combine,
               void *context);

/* A fold by one element-wise op. */
struct simple_fold {
    enum ir_opcode code, op;
    struct ir_arith arith;
    uint32_t axes; /* a bit each */
    bool reverse;
};

struct ir_value *emit_simple_fold(struct spec *s, struct ir_value *x, struct simple_fold fold);
/* A scalar: all the elements, combined by `op`. */
struct ir_value *reduce_all(struct spec *s, struct ir_value *x, enum ir_opcode op);

#endif

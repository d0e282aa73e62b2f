/* How the memory builtins name elements. Each function fills in an access's shape, `along` and indices. */
#ifndef TILE_SPEC_BUILTINS_INDEXING_H
#define TILE_SPEC_BUILTINS_INDEXING_H

#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/value/array.h"

/* The array axis that each tile axis runs along. `order` may be NULL. */
void want_order(struct spec *s, const struct input *order, int rank, int8_t *axes);
/* One item for each axis of the array. */
const struct value *want_per_axis(struct spec *s, const struct input *input, const struct array *array);
struct ir_value *saturate_to_int64(struct spec *s, struct ir_value *integer);
/* index * step as an int64 on that axis, which is outside any array if the exact product is. */
struct ir_value *scaled_start(struct spec *s, const struct array *array, int axis, const struct input *index,
                              int64_t step);

/* A tile of `shape` at `index`, which counts whole tiles or else elements. */
void index_tile(struct spec *s, struct access *access, const struct call *call, const struct ir_shape *shape,
                bool counts_tiles);
void index_elements(struct spec *s, struct access *access, const struct input *indices);
/* One 1-D tile of indices, and Slices. */
void index_rows(struct spec *s, struct access *access, const struct input *indices);

#endif

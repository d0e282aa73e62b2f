/* A kernel to build by hand. `b` appends to its body. */
#ifndef TILE_TESTS_IR_FIXTURE_H
#define TILE_TESTS_IR_FIXTURE_H

#include "compiler/ir/build.h"
#include "tests/unit/unit.h"

#define SHAPE(...) (&(struct ir_shape){ COUNT_OF(((int[]){ __VA_ARGS__ })), { __VA_ARGS__ } })

extern struct ir_builder b;

void use_kernel_fixture(TCase *tests);
void start_kernel(void);
/* Ends the body, which must then verify. */
struct ir_kernel *finish_kernel(void);

/* Not negative, and below 2^31. */
struct ir_value *param(enum dtype dtype, int64_t divisor);
struct ir_value *array(enum dtype dtype, int rank, uint64_t aliases);
/* A checked access. With no `indices` it takes the view's first tile. `value` is NULL for a load. */
struct ir_op *access_at(struct ir_value *view, const struct ir_shape *shape, struct ir_value *const *indices,
                        struct ir_value *value);
struct ir_value *load_tile(enum dtype dtype, const struct ir_shape *shape);
void store_tile(struct ir_value *value);

#endif

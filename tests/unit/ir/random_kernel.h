#ifndef TILE_TESTS_IR_RANDOM_KERNEL_H
#define TILE_TESTS_IR_RANDOM_KERNEL_H

#include "tests/unit/ir/interpreter.h"

/* A valid kernel, with nothing folded, whose effect on memory is exactly defined; and a machine to run it on. */
struct ir_kernel *random_kernel(struct arena *arena, uint64_t seed, struct machine *machine);

#endif

/* Runs one block of a kernel exactly as compiler/ir/ops.h describes it, and fails the test on a stray access. */
#ifndef TILE_TESTS_IR_INTERPRETER_H
#define TILE_TESTS_IR_INTERPRETER_H

#include "compiler/ir/ir.h"

enum { MACHINE_SLOTS = 8, MACHINE_BYTES = 1 << 15 };

/* Addresses count from the start of `memory`. */
struct machine {
    int64_t slots[MACHINE_SLOTS];
    int32_t bid;
    unsigned char memory[MACHINE_BYTES];
};

/* NULL, or what went wrong. It also holds each value to what the analyses and the ops' flags claim of it. */
const char *interpret(const struct ir_kernel *kernel, struct machine *machine);

#endif

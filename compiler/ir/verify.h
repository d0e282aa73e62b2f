#ifndef TILE_IR_VERIFY_H
#define TILE_IR_VERIFY_H

#include "compiler/ir/ir.h"

/* NULL if `kernel` is well formed, else the first fault and its op, in words that live in the kernel's arena. */
const char *ir_verify(const struct ir_kernel *kernel);

#endif

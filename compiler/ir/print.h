/* The IR as text, for people. */
#ifndef TILE_IR_PRINT_H
#define TILE_IR_PRINT_H

#include "base/text.h"
#include "compiler/ir/ir.h"

void ir_print(struct text *text, const struct ir_kernel *kernel);
/* One op without its regions, and with no end of line. */
void ir_print_op(struct text *text, const struct ir_op *op);
/* As in `float32[64, 32]`. */
void ir_print_type(struct text *text, enum dtype dtype, const struct ir_shape *shape);

#endif

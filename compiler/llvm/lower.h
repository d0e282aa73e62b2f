/* Element-wise ops in LLVM IR, for every target. */
#ifndef TILE_LLVM_LOWER_H
#define TILE_LLVM_LOWER_H

#include "compiler/llvm/unit.h"

/* What holds one element: i1 for bool, float for float32 and tfloat32, double for float64, and otherwise an integer
 * of the dtype's width, narrow floats included. */
LLVMTypeRef lower_carrier(struct unit *unit, enum dtype dtype);
LLVMValueRef lower_constant(struct unit *unit, enum dtype dtype, uint64_t bits);

/* These take carriers, or vectors of carriers all of one length, and add no basic block.
 * On a GPU, pairs of narrow floats use the packed instructions. */
LLVMValueRef lower_elementwise(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands);
LLVMValueRef lower_cast(struct unit *unit, LLVMValueRef value, enum dtype from, enum dtype to);
/* What an atomic addition, minimum or maximum leaves in place of `old`. */
LLVMValueRef lower_update(struct unit *unit, const struct ir_op *atomic, LLVMValueRef old, LLVMValueRef value);

#endif

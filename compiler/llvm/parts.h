/* What the files behind lower.h offer one another. */
#ifndef TILE_LLVM_PARTS_H
#define TILE_LLVM_PARTS_H

#include "compiler/llvm/lanes.h"
#include "compiler/llvm/lower.h"

static inline bool on_gpu(const struct unit *unit)
{
    return unit->job->target.kind == TARGET_PTX;
}

static inline bool is_directed(enum ir_rounding rounding)
{
    return rounding == ROUND_ZERO || rounding == ROUND_DOWN || rounding == ROUND_UP;
}

/* PTX's name for a rounding mode. */
static inline const char *ptx_rounding(enum ir_rounding rounding)
{
    return rounding == ROUND_ZERO ? ".rz" : rounding == ROUND_DOWN ? ".rm" : rounding == ROUND_UP ? ".rp" : ".rn";
}

/* One PTX instruction for each lane, on operands of one type. Unlike intrinsics, whose names change from one
 * version of LLVM to the next, this cannot be rewritten into something that is defined for fewer inputs. */
LLVMValueRef ptx_instruction(struct unit *unit, const char *name, LLVMTypeRef result, const LLVMValueRef *args,
                             unsigned count);
/* LLVM's own type for float16 or bfloat16. */
LLVMTypeRef half_type(struct unit *unit, enum dtype dtype);
LLVMValueRef cast_rounded(struct unit *unit, LLVMValueRef value, enum dtype from, enum dtype to,
                          enum ir_rounding rounding);

/* Arithmetic and comparisons, on integers or bools and on floats. */
LLVMValueRef lower_integer(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands);
LLVMValueRef lower_float(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands);
/* The same, with each multiply-add fused that may be. */
LLVMValueRef lower_contracted(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands);
/* Any function but sqrt. It flushes subnormals only for exp2 and a GPU's rsqrt, on float32. */
LLVMValueRef lower_math(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands);

#endif

/* Short spellings of LLVM instructions that treat a scalar and a vector alike. */
#ifndef TILE_LLVM_LANES_H
#define TILE_LLVM_LANES_H

#include "compiler/llvm/unit.h"

enum { MAX_LANES = 256 };

/* 1 for a scalar. */
int lane_count(LLVMValueRef value);
LLVMTypeRef lane_type(LLVMValueRef value);
/* A scalar or vector of `element`, as `model` is. */
LLVMTypeRef type_like(LLVMValueRef model, LLVMTypeRef element);
/* Constants of the model's type. */
LLVMValueRef int_like(LLVMValueRef model, int64_t value);
LLVMValueRef real_like(LLVMValueRef model, double value);

LLVMValueRef lane_get(struct unit *unit, LLVMValueRef value, int lane);
/* The opposite of lane_get: `count` scalars as one value. */
LLVMValueRef lanes_join(struct unit *unit, const LLVMValueRef *scalars, int count);
/* A scalar in every lane; itself if `count` is 1. A vector stays as it is. */
LLVMValueRef lanes_splat(struct unit *unit, LLVMValueRef value, int count);
/* Lane i of the result is lane picks[i] of `x` followed by `y`, which may be NULL. Both are vectors. */
LLVMValueRef lanes_shuffle(struct unit *unit, LLVMValueRef x, LLVMValueRef y, const int *picks, int count);
/* `count` lanes of a vector from `first`, going round to lane 0 after the last. */
LLVMValueRef lanes_slice(struct unit *unit, LLVMValueRef value, int first, int count);
/* The lanes of a power-of-two number of vectors, in order. Overwrites `parts`. */
LLVMValueRef lanes_concat(struct unit *unit, LLVMValueRef *parts, int count);

/* A cast instruction, to elements of that type. */
LLVMValueRef lanes_convert(struct unit *unit, LLVMOpcode opcode, LLVMValueRef value, LLVMTypeRef element);
/* The same bits as integers. */
LLVMValueRef lanes_bits(struct unit *unit, LLVMValueRef value);
/* Calls an intrinsic that is overloaded on its first argument's type, such as "llvm.fabs". */
LLVMValueRef lanes_intrinsic(struct unit *unit, const char *name, const LLVMValueRef *args, unsigned count);
/* Calls a pure scalar function on each lane. Scalar arguments go to every call. */
LLVMValueRef lanes_call_each(struct unit *unit, const char *name, LLVMTypeRef result, const LLVMValueRef *args,
                             unsigned count);

static inline LLVMValueRef binary(struct unit *unit, LLVMOpcode opcode, LLVMValueRef x, LLVMValueRef y)
{
    return LLVMBuildBinOp(unit->builder, opcode, x, y, "");
}

static inline LLVMValueRef binary_int(struct unit *unit, LLVMOpcode opcode, LLVMValueRef x, int64_t y)
{
    return binary(unit, opcode, x, int_like(x, y));
}

static inline LLVMValueRef binary_real(struct unit *unit, LLVMOpcode opcode, LLVMValueRef x, double y)
{
    return binary(unit, opcode, x, real_like(x, y));
}

static inline LLVMValueRef compare(struct unit *unit, LLVMIntPredicate predicate, LLVMValueRef x, LLVMValueRef y)
{
    return LLVMBuildICmp(unit->builder, predicate, x, y, "");
}

static inline LLVMValueRef compare_int(struct unit *unit, LLVMIntPredicate predicate, LLVMValueRef x, int64_t y)
{
    return compare(unit, predicate, x, int_like(x, y));
}

static inline LLVMValueRef compare_real(struct unit *unit, LLVMRealPredicate predicate, LLVMValueRef x, double y)
{
    return LLVMBuildFCmp(unit->builder, predicate, x, real_like(x, y), "");
}

static inline LLVMValueRef choose(struct unit *unit, LLVMValueRef condition, LLVMValueRef x, LLVMValueRef y)
{
    return LLVMBuildSelect(unit->builder, condition, x, y, "");
}

#endif

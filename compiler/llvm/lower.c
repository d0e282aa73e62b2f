#include "compiler/llvm/parts.h"

LLVMTypeRef lower_carrier(struct unit *unit, enum dtype dtype)
{
    if (dtype == DT_BOOL)
        return unit->i1;
    if (dtype == DT_F32 || dtype == DT_TF32)
        return unit->f32;
    if (dtype == DT_F64)
        return unit->f64;
    return LLVMIntTypeInContext(unit->context, 8 * (unsigned)dtype_size(dtype));
}

LLVMValueRef lower_constant(struct unit *unit, enum dtype dtype, uint64_t bits)
{
    if (dtype == DT_BOOL)
        return LLVMConstInt(unit->i1, bits != 0, false);
    unsigned width = 8 * (unsigned)dtype_size(dtype);
    uint64_t low = bits & (UINT64_MAX >> (64 - width));
    return LLVMConstBitCast(LLVMConstInt(LLVMIntTypeInContext(unit->context, width), low, false),
                            lower_carrier(unit, dtype));
}

LLVMValueRef lower_cast(struct unit *unit, LLVMValueRef value, enum dtype from, enum dtype to)
{
    return cast_rounded(unit, value, from, to, ROUND_NEAREST);
}

LLVMValueRef lower_elementwise(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands)
{
    enum dtype input = op->operands[0]->dtype, result = op->results[0]->dtype;
    switch (op->code) {
    case IR_ASSUME:
        return operands[0];
    case IR_SELECT:
        return choose(unit, operands[0], operands[1], operands[2]);
    case IR_CAST:
        return cast_rounded(unit, operands[0], input, result, op->as.arith.rounding);
    case IR_BITCAST:
        return lanes_convert(unit, LLVMBitCast, operands[0], lower_carrier(unit, result));
    default:
        return dtype_is_float(input) ? lower_float(unit, op, operands) : lower_integer(unit, op, operands);
    }
}

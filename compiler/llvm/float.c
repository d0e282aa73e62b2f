/* Floating-point arithmetic, with every rounding mode and flag. */
#include "compiler/llvm/parts.h"
#include "compiler/stored.h"

#include <float.h>

static bool is_sqrt(const struct ir_op *op)
{
    return op->code == IR_MATH && op->as.arith.function == MATH_SQRT;
}

static bool is_extremum(const struct ir_op *op)
{
    return op->code == IR_MIN || op->code == IR_MAX;
}

/* Whether the op gives an exact value rounded once, so that a rounding mode applies. */
static bool rounds(const struct ir_op *op)
{
    return op->code == IR_ADD || op->code == IR_SUB || op->code == IR_MUL || op->code == IR_DIV || op->code == IR_FMA ||
           is_sqrt(op);
}

static LLVMValueRef fusable(struct unit *unit, const struct ir_op *op, LLVMOpcode opcode, const LLVMValueRef *operands)
{
    LLVMValueRef result = binary(unit, opcode, operands[0], operands[1]);
    if (LLVMIsAInstruction(result) && !op->as.arith.flush_to_zero && !op->as.arith.unfused)
        LLVMSetFastMathFlags(result, LLVMFastMathAllowContract);
    return result;
}

static LLVMValueRef extremum(struct unit *unit, const struct ir_op *op, LLVMValueRef x, LLVMValueRef y)
{
    bool greatest = op->code == IR_MAX;
    bool keeps_nan = op->as.arith.propagate_nan;
    if (on_gpu(unit) && keeps_nan)
        return lanes_intrinsic(unit, greatest ? "llvm.maximum" : "llvm.minimum", VALUES(x, y));
    if (on_gpu(unit))
        return lanes_intrinsic(unit, greatest ? "llvm.maxnum" : "llvm.minnum", VALUES(x, y));
    /* Elsewhere those may give either zero. Equal values differ at most in their signs. */
    x = choose(unit, compare_real(unit, LLVMRealUNO, keeps_nan ? y : x, 0), y, x);
    LLVMValueRef wins = LLVMBuildFCmp(unit->builder, greatest ? LLVMRealOGT : LLVMRealOLT, y, x, "");
    LLVMValueRef tied = LLVMBuildFCmp(unit->builder, LLVMRealOEQ, y, x, ""), bits = lanes_bits(unit, y);
    bits = binary(unit, greatest ? LLVMAnd : LLVMOr, lanes_bits(unit, choose(unit, wins, y, x)),
                  choose(unit, tied, bits, int_like(bits, greatest ? -1 : 0)));
    return lanes_convert(unit, LLVMBitCast, bits, lane_type(x));
}

/* Rounds to nearest, in the operands' own LLVM type. */
static LLVMValueRef nearest(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands)
{
    switch (op->code) {
    case IR_ADD:
        return fusable(unit, op, LLVMFAdd, operands);
    case IR_SUB:
        return fusable(unit, op, LLVMFSub, operands);
    case IR_MUL:
        return fusable(unit, op, LLVMFMul, operands);
    case IR_DIV:
        return binary(unit, LLVMFDiv, operands[0], operands[1]);
    case IR_FMA:
        return lanes_intrinsic(unit, "llvm.fma", operands, 3);
    case IR_MIN:
    case IR_MAX:
        return extremum(unit, op, operands[0], operands[1]);
    case IR_NEG:
        return LLVMBuildFNeg(unit->builder, operands[0], "");
    case IR_ABS:
        return lanes_intrinsic(unit, "llvm.fabs", operands, 1);
    case IR_EQ:
        return LLVMBuildFCmp(unit->builder, LLVMRealOEQ, operands[0], operands[1], "");
    case IR_NE:
        return LLVMBuildFCmp(unit->builder, LLVMRealUNE, operands[0], operands[1], "");
    case IR_LT:
        return LLVMBuildFCmp(unit->builder, LLVMRealOLT, operands[0], operands[1], "");
    case IR_LE:
        return LLVMBuildFCmp(unit->builder, LLVMRealOLE, operands[0], operands[1], "");
    case IR_MATH:
        return is_sqrt(op) ? lanes_intrinsic(unit, "llvm.sqrt", operands, 1) : lower_math(unit, op, operands);
    default:
        job_fail(unit->job, op, "internal error: %s on floats", ir_op_table[op->code].text);
    }
}

/* The host has no rounding mode per instruction, and no narrow fma. */
static LLVMValueRef by_folder(struct unit *unit, const struct ir_op *op, enum dtype dtype, const LLVMValueRef *operands)
{
    LLVMValueRef bits[IR_MAX_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < IR_MAX_ELEMENTWISE_OPERANDS; i++)
        bits[i] = lanes_convert(unit, LLVMZExt, lanes_bits(unit, operands[i < op->noperands ? i : 0]), unit->i64);
    LLVMValueRef result =
        lanes_call_each(unit, HOST_FOLD_HELPER, unit->i64,
                        VALUES(lower_constant(unit, DT_I32, stored_number(&stored_ops, op->code)),
                               lower_constant(unit, DT_I32, stored_number(&stored_functions, op->as.arith.function)),
                               lower_constant(unit, DT_I32, stored_number(&stored_dtypes, dtype)),
                               lower_constant(unit, DT_I32, stored_number(&stored_roundings, op->as.arith.rounding)),
                               bits[0], bits[1], bits[2]));
    result = lanes_convert(unit, LLVMTrunc, result, lane_type(lanes_bits(unit, operands[0])));
    return lanes_convert(unit, LLVMBitCast, result, lower_carrier(unit, dtype));
}

/* One PTX instruction, with its rounding and flushing spelt out. */
static LLVMValueRef by_instruction(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands)
{
    const struct ir_arith *arith = &op->as.arith;
    bool single = lane_type(operands[0]) == unit->f32, divides = op->code == IR_DIV;
    const char *mode = ptx_rounding(arith->rounding);
    if (single && arith->rounding == ROUND_APPROX && (divides || is_sqrt(op)))
        mode = ".approx";
    else if (single && arith->rounding == ROUND_FULL && divides)
        mode = ".full";
    else if (!is_directed(arith->rounding) && !arith->unfused && !divides && !is_sqrt(op) && op->code != IR_FMA)
        mode = ""; /* which lets the assembler fuse it */
    const char *name = arena_printf(unit->arena, "%s%s%s%s.%s", is_sqrt(op) ? "sqrt" : ir_op_table[op->code].text, mode,
                                    single && arith->flush_to_zero ? ".ftz" : "",
                                    is_extremum(op) && arith->propagate_nan ? ".NaN" : "", single ? "f32" : "f64");
    return ptx_instruction(unit, name, lane_type(operands[0]), operands, (unsigned)op->noperands);
}

static LLVMValueRef flush(struct unit *unit, LLVMValueRef x)
{
    double smallest = lane_type(x) == unit->f32 ? FLT_MIN : DBL_MIN;
    LLVMValueRef tiny = compare_real(unit, LLVMRealOLT, lanes_intrinsic(unit, "llvm.fabs", &x, 1), smallest);
    return choose(unit, tiny, lanes_intrinsic(unit, "llvm.copysign", VALUES(real_like(x, 0), x)), x);
}

static LLVMValueRef unflushed(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands)
{
    if (rounds(op) && is_directed(op->as.arith.rounding))
        return by_folder(unit, op, lane_type(operands[0]) == unit->f32 ? DT_F32 : DT_F64, operands);
    return nearest(unit, op, operands);
}

/* On float32 or float64. */
static LLVMValueRef wide(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands)
{
    const struct ir_arith *arith = &op->as.arith;
    if (on_gpu(unit) && rounds(op) && (arith->rounding != ROUND_NEAREST || arith->flush_to_zero))
        return by_instruction(unit, op, operands);
    if (!arith->flush_to_zero)
        return unflushed(unit, op, operands);
    if (lane_type(operands[0]) == unit->f32) {
        if (on_gpu(unit) && is_extremum(op))
            return by_instruction(unit, op, operands);
        if (op->code == IR_MATH && (arith->function == MATH_EXP2 || (on_gpu(unit) && arith->function == MATH_RSQRT)))
            return lower_math(unit, op, operands);
    }
    LLVMValueRef flushed[IR_MAX_ELEMENTWISE_OPERANDS] = { 0 };
    for (int i = 0; i < op->noperands; i++)
        flushed[i] = flush(unit, operands[i]);
    LLVMValueRef result = unflushed(unit, op, flushed);
    return ir_is_comparison(op->code) ? result : flush(unit, result);
}

/* On float16 or bfloat16. float32 is wide enough that rounding twice changes nothing, except in an fma. */
static LLVMValueRef narrow(struct unit *unit, const struct ir_op *op, enum dtype dtype, const LLVMValueRef *operands)
{
    enum ir_rounding rounding = op->as.arith.rounding;
    LLVMValueRef args[IR_MAX_ELEMENTWISE_OPERANDS] = { 0 };
    if (on_gpu(unit) && !is_directed(rounding) && op->code != IR_DIV && !ir_is_comparison(op->code)) {
        for (int i = 0; i < op->noperands; i++)
            args[i] = lanes_convert(unit, LLVMBitCast, operands[i], half_type(unit, dtype));
        return lanes_bits(unit, nearest(unit, op, args));
    }
    if (op->code == IR_NEG)
        return binary_int(unit, LLVMXor, operands[0], INT16_MIN);
    if (op->code == IR_ABS)
        return binary_int(unit, LLVMAnd, operands[0], INT16_MAX);
    if (!on_gpu(unit) && op->code == IR_FMA)
        return by_folder(unit, op, dtype, operands);
    for (int i = 0; i < op->noperands; i++)
        args[i] = lower_cast(unit, operands[i], dtype, DT_F32);
    LLVMValueRef result = wide(unit, op, args);
    return ir_is_comparison(op->code) ? result : cast_rounded(unit, result, DT_F32, dtype, rounding);
}

LLVMValueRef lower_float(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands)
{
    enum dtype dtype = op->operands[0]->dtype;
    if (rounds(op) && op->as.arith.rounding == ROUND_AWAY)
        job_fail(unit->job, op, "only a cast can round ties away from zero");
    return dtype == DT_F32 || dtype == DT_F64 ? wide(unit, op, operands) : narrow(unit, op, dtype, operands);
}

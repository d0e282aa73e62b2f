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

static char register_class(const struct unit *unit, LLVMTypeRef type)
{
    return (char)(type == unit->f64 ? 'd' : type == unit->f32 ? 'f' : type == unit->i16 ? 'h' : 'r');
}

LLVMValueRef ptx_instruction(struct unit *unit, const char *name, LLVMTypeRef result, const LLVMValueRef *args,
                             unsigned count)
{
    LLVMTypeRef input = lane_type(args[0]), inputs[IR_MAX_ELEMENTWISE_OPERANDS] = { input, input, input };
    struct text text = { .arena = unit->arena }, constraints = { .arena = unit->arena };
    text_printf(&text, "%s $0", name);
    text_printf(&constraints, "=%c", register_class(unit, result));
    for (unsigned i = 1; i <= count; i++) {
        text_printf(&text, ", $%u", i);
        text_printf(&constraints, ",%c", register_class(unit, input));
    }
    text_add(&text, ";");
    LLVMTypeRef type = LLVMFunctionType(result, inputs, count, false);
    LLVMValueRef code = LLVMGetInlineAsm(type, text.chars, text.length, constraints.chars, constraints.length, false,
                                         false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef results[MAX_LANES];
    for (int lane = 0; lane < lane_count(args[0]); lane++) {
        LLVMValueRef scalars[IR_MAX_ELEMENTWISE_OPERANDS];
        for (unsigned i = 0; i < count; i++)
            scalars[i] = lane_get(unit, args[i], lane);
        results[lane] = LLVMBuildCall2(unit->builder, type, code, scalars, count, "");
        unit_mark_pure(unit, results[lane]);
    }
    return LLVMBuildBitCast(unit->builder, lanes_join(unit, results, lane_count(args[0])), type_like(args[0], result),
                            "");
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
        if (!dtype_is_float(input))
            return lower_integer(unit, op, operands);
        return (unit->job->target.kind == TARGET_EMULATOR ? lower_contracted : lower_float)(unit, op, operands);
    }
}

LLVMValueRef lower_update(struct unit *unit, const struct ir_op *atomic, LLVMValueRef old, LLVMValueRef value)
{
    static const enum ir_opcode codes[] = { [ATOMIC_ADD] = IR_ADD, [ATOMIC_MIN] = IR_MIN, [ATOMIC_MAX] = IR_MAX,
                                            [ATOMIC_AND] = IR_AND, [ATOMIC_OR] = IR_OR,   [ATOMIC_XOR] = IR_XOR };
    struct ir_value *pair[] = { atomic->operands[ACCESS_VALUE], atomic->operands[ACCESS_VALUE] };
    struct ir_op op = {
        .code = codes[atomic->as.access.atomic], .noperands = 2, .nresults = 1, .operands = pair, .results = pair
    };
    return lower_elementwise(unit, &op, (LLVMValueRef[]){ old, value });
}

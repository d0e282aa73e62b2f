/* A GPU's assembler may fuse any multiplication into any addition that takes it, and so hide its rounding. The
 * emulator's code does that wherever it is allowed, so that a kernel which relies on the rounding fails there too. */
#include "compiler/llvm/parts.h"

struct factors {
    LLVMValueRef a, b;
};

static const char *key_of(struct unit *unit, LLVMValueRef value)
{
    return arena_printf(unit->arena, "%p", (void *)value);
}

static bool may_fuse(const struct ir_op *op)
{
    return op->as.arith.rounding == ROUND_NEAREST && !op->as.arith.unfused;
}

static LLVMValueRef lower_as(struct unit *unit, const struct ir_op *op, enum ir_opcode code,
                             const LLVMValueRef *operands, int count)
{
    struct ir_op other = *op;
    other.code = code;
    other.noperands = count;
    return lower_float(unit, &other, operands);
}

static LLVMValueRef fused_sum(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands)
{
    for (int i = 0; i < 2; i++) {
        const struct factors *product = map_get(&unit->products, key_of(unit, operands[i]));
        if (!product)
            continue;
        LLVMValueRef terms[] = { product->a, product->b, operands[1 - i] }, *subtracted = &terms[i ? 0 : 2];
        if (op->code == IR_SUB)
            *subtracted = lower_as(unit, op, IR_NEG, subtracted, 1);
        return lower_as(unit, op, IR_FMA, terms, 3);
    }
    return NULL;
}

LLVMValueRef lower_contracted(struct unit *unit, const struct ir_op *op, const LLVMValueRef *operands)
{
    bool is_sum = op->code == IR_ADD || op->code == IR_SUB;
    LLVMValueRef result = is_sum && may_fuse(op) ? fused_sum(unit, op, operands) : NULL;
    if (result)
        return result;
    result = lower_float(unit, op, operands);
    const struct factors *negated = op->code == IR_NEG ? map_get(&unit->products, key_of(unit, operands[0])) : NULL;
    if (!LLVMIsAInstruction(result) || !(negated || (op->code == IR_MUL && may_fuse(op))))
        return result;
    struct factors *product = ARENA_NEW(unit->arena, struct factors);
    *product = negated ? (struct factors){ lower_float(unit, op, &negated->a), negated->b }
                       : (struct factors){ operands[0], operands[1] };
    map_put(unit->arena, &unit->products, key_of(unit, result), product);
    return result;
}

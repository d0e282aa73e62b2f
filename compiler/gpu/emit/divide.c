/* Many float32 elements over few divisors, as when a row is normalized.
 *
 * With r the rounded reciprocal of d, q = x r and q + (x - q d) r give the correctly rounded quotient unless something
 * under- or overflows. The hardware's own sequence branches for each element, and is very slow where x is zero. */
#include "compiler/gpu/emit/emit.h"

enum { DIVIDEND_EXPONENT = 80, DIVISOR_EXPONENT = 40, BIAS = 127 };

/* Whether every magnitude is within `exponent` powers of two of 1, or else zero if that is allowed. */
static LLVMValueRef are_moderate(const struct emitter *e, const LLVMValueRef *values, int count, int exponent,
                                 bool allow_zero)
{
    LLVMValueRef least = int32(e, -1), most = int32(e, 0);
    for (int i = 0; i < count; i++) {
        LLVMValueRef magnitude = compute_const(e, LLVMShl, lanes_bits(e->unit, values[i]), 1);
        most = lanes_intrinsic(e->unit, "llvm.umax", VALUES(most, magnitude));
        least = lanes_intrinsic(e->unit, "llvm.umin", VALUES(least, compute_const(e, LLVMSub, magnitude, allow_zero)));
    }
    return both(e, compare_int(e->unit, LLVMIntUGE, least, (int64_t)(BIAS - exponent) << 24),
                compare_int(e->unit, LLVMIntULT, most, (int64_t)(BIAS + exponent) << 24));
}

static LLVMValueRef quotient_by_reciprocal(struct unit *unit, LLVMValueRef x, LLVMValueRef d, LLVMValueRef r)
{
    LLVMValueRef q = binary(unit, LLVMFMul, x, r);
    LLVMValueRef rest = lanes_intrinsic(unit, "llvm.fma", VALUES(LLVMBuildFNeg(unit->builder, q, ""), d, x));
    LLVMValueRef exact = lanes_intrinsic(unit, "llvm.fma", VALUES(rest, r, q));
    return lanes_intrinsic(unit, "llvm.copysign", VALUES(exact, q)); /* the sum loses the sign of a zero */
}

LLVMValueRef *divide_by_reciprocal(struct emitter *e, const struct ir_op *op)
{
    const struct layout own = layout_of(op->results[0]), *layout = &own;
    const LLVMValueRef *x = registers_of(e, op->operands[0], layout), *d = registers_of(e, op->operands[1], layout);
    int count = layout_register_count(layout),
        distinct = layout_register_of(layout, e->s->varying[op->operands[1]->id]);
    LLVMValueRef *quick = new_values(e, count), *careful = new_values(e, count), *reciprocals = new_values(e, count);
    LLVMValueRef *needed = new_values(e, count);
    int needed_count = 0;
    for (int reg = 0; reg < count; reg++)
        if (is_needed(e->s, op->results[0], layout_index_of(layout, reg)))
            needed[needed_count++] = x[reg];
    LLVMValueRef safe = are_moderate(e, needed, needed_count, DIVIDEND_EXPONENT, true);
    for (int reg = 0; reg < count; reg++) {
        if (reg & ~distinct)
            continue;
        safe = both(e, safe, are_moderate(e, &d[reg], 1, DIVISOR_EXPONENT, false));
        reciprocals[reg] = binary(e->unit, LLVMFDiv, real_like(d[reg], 1), d[reg]);
    }
    struct branch branch = begin_branch(e, safe);
    for (int reg = 0; reg < count; reg++)
        quick[reg] = quotient_by_reciprocal(e->unit, x[reg], d[reg], reciprocals[reg & distinct]);
    begin_otherwise(e, &branch, quick);
    for (int reg = 0; reg < count; reg++)
        careful[reg] = lower_elementwise(e->unit, op, (LLVMValueRef[]){ x[reg], d[reg] });
    return end_branch(e, &branch, careful, count);
}

/* The unit that converts small integers to floats is eight times slower than an adder. A byte can instead become the
 * last bits of a float whose last place is worth one, and the rest of that float be subtracted. */
#include "compiler/gpu/rewrite/rewrite.h"
#include "compiler/gpu/survey.h"
#include "compiler/ir/fold.h"

static bool is_byte_to_float(const struct ir_op *op)
{
    if (op->code != IR_CAST || is_uniform(op->results[0]))
        return false;
    enum dtype from = op->operands[0]->dtype, to = op->results[0]->dtype;
    return (from == DT_I8 || from == DT_U8) && (to == DT_F16 || to == DT_BF16 || to == DT_F32);
}

/* bfloat16 has room for seven bits, which is enough for unpacked weights. */
static struct ir_value *convert(struct ir_builder *b, struct ir_value *byte, struct ir_facts facts, enum dtype to)
{
    bool is_short = facts.min >= 0 && facts.max <= INT8_MAX;
    enum dtype real = to == DT_F16 || (to == DT_BF16 && is_short) ? to : DT_F32,
               word = real == DT_F32 ? DT_U32 : DT_U16;
    uint64_t zero = real == DT_F16 ? 0x6400 : real == DT_BF16 ? 0x4300 : 0x4B000000; /* 2^10, 2^7 or 2^23 */
    zero |= byte->dtype == DT_I8 && !is_short ? 0x80 : 0;
    struct ir_value *bits = ir_cast(b, ir_elementwise(b, IR_BITCAST, DT_U8, &byte, 1, NULL), word);
    bits = ir_binary(b, IR_XOR, bits, ir_const(b, word, NULL, zero));
    struct ir_value *biased = ir_elementwise(b, IR_BITCAST, real, &bits, 1, NULL);
    struct ir_value *exact = ir_binary(b, IR_SUB, biased, ir_const(b, real, NULL, zero));
    exact->op->note = b->kernel;
    return ir_cast(b, exact, to);
}

/* A zero point joins the bias, if their sum is exact. */
static void fold_zero_point(struct ir_kernel *kernel, struct ir_op *op)
{
    const struct ir_op *unbias = op->code == IR_SUB ? ir_defined_by(op->operands[0], IR_SUB) : NULL;
    const struct ir_op *point = unbias && unbias->note == kernel ? ir_defined_by(op->operands[1], IR_CONST) : NULL;
    if (!point || op->as.arith.rounding != ROUND_NEAREST)
        return;
    enum dtype dtype = op->results[0]->dtype;
    double zero = fold_to_double(dtype, point->as.bits),
           bias = fold_to_double(dtype, unbias->operands[1]->op->as.bits) + zero;
    if (!(zero >= 0 && zero <= INT8_MAX) || zero != (int)zero)
        return;
    struct ir_builder b = ir_builder_before(kernel, op);
    op->operands[1] = ir_const(&b, dtype, &op->results[0]->shape, fold_from_double(dtype, bias));
    op->operands[0] = unbias->operands[0];
}

bool gpu_rewrite_byte_casts(struct job *job)
{
    struct ir_kernel *kernel = job->kernel;
    const struct ir_facts *facts = NULL;
    IR_WALK(op, kernel->body) {
        ir_resolve_operands(op);
        op->note = NULL;
        fold_zero_point(kernel, op);
        if (!is_byte_to_float(op))
            continue;
        facts = facts ? facts : opt_find_facts(kernel);
        struct ir_builder b = ir_builder_before(kernel, op);
        ir_replace(op->results[0], convert(&b, op->operands[0], facts[op->operands[0]->id], op->results[0]->dtype));
        ir_op_erase(op);
    }
    ir_apply_replacements(kernel->body);
    return facts;
}

/* The unit that converts small integers to floats is eight times slower than an adder. A byte can instead become the
 * last bits of a float whose last place is worth one, and the rest of that float be subtracted. */
#include "compiler/gpu/rewrite/rewrite.h"
#include "compiler/gpu/survey.h"

static bool is_byte_to_float(const struct ir_op *op)
{
    if (op->code != IR_CAST || is_uniform(op->results[0]))
        return false;
    enum dtype from = op->operands[0]->dtype, to = op->results[0]->dtype;
    return (from == DT_I8 || from == DT_U8) && (to == DT_F16 || to == DT_BF16 || to == DT_F32);
}

static struct ir_value *convert(struct ir_builder *b, struct ir_value *byte, enum dtype to)
{
    enum dtype real = to == DT_F16 ? DT_F16 : DT_F32, word = to == DT_F16 ? DT_U16 : DT_U32;
    uint64_t zero = (to == DT_F16 ? 0x6400 : 0x4B000000) | (byte->dtype == DT_I8 ? 0x80 : 0); /* 2^10, or 2^23 */
    struct ir_value *bits = ir_cast(b, ir_elementwise(b, IR_BITCAST, DT_U8, &byte, 1, NULL), word);
    bits = ir_binary(b, IR_XOR, bits, ir_const(b, word, NULL, zero));
    struct ir_value *biased = ir_elementwise(b, IR_BITCAST, real, &bits, 1, NULL);
    return ir_cast(b, ir_binary(b, IR_SUB, biased, ir_const(b, real, NULL, zero)), to);
}

bool gpu_rewrite_byte_casts(struct job *job)
{
    struct ir_kernel *kernel = job->kernel;
    bool changed = false;
    IR_WALK(op, kernel->body) {
        if (!is_byte_to_float(op))
            continue;
        struct ir_builder b = ir_builder_before(kernel, op);
        ir_replace(op->results[0], convert(&b, op->operands[0], op->results[0]->dtype));
        ir_op_erase(op);
        changed = true;
    }
    ir_apply_replacements(kernel->body);
    return changed;
}

/* A float32 function may take a cheaper formula, good to 17 bits, if its result is only ever seen rounded to 16 bits or
 * fewer. Nothing on the way there may magnify the relative error, as a difference would. */
#include "compiler/gpu/rewrite/rewrite.h"
#include "compiler/gpu/survey.h"
#include "compiler/ir/build.h"
#include "compiler/ir/fold.h"

#include <math.h>

/* What the uses of a value allow. One that goes round a loop must not gather an error at each step. */
enum slack { NARROWED, NARROWED_AFTER_LOOP, EXACT };

struct relaxer {
    const struct survey *s;
    bool *may_be_negative; /* by id, as is the next */
    enum slack *slacks;
    bool changed;
};

/* What a reduction of one tile combines with; IR_YIELD if that is not one op. */
static enum ir_opcode combiner_of(const struct ir_op *reduce)
{
    const struct ir_block *region = reduce->regions[0];
    const struct ir_op *only = region->first;
    bool is_plain = reduce->noperands == 1 && only->next == region->last && only->noperands == 2 &&
                    !only->operands[0]->op && !only->operands[1]->op;
    return is_plain ? only->code : IR_YIELD;
}

static bool has_negative_operand(const struct relaxer *r, const struct ir_op *op)
{
    for (int i = op->code == IR_SELECT; i < op->noperands; i++)
        if (r->may_be_negative[op->operands[i]->id])
            return true;
    return false;
}

static bool is_exponential(const struct ir_op *op)
{
    return op->code == IR_MATH && (op->as.arith.function == MATH_EXP || op->as.arith.function == MATH_EXP2);
}

static bool only_moves(const struct ir_op *op)
{
    return opt_is_shape_op(op) || op->code == IR_SELECT || op->code == IR_MAX || op->code == IR_MIN;
}

static bool may_be_negative(const struct relaxer *r, const struct ir_op *op)
{
    enum ir_opcode code = op->code == IR_REDUCE ? combiner_of(op) : op->code;
    if (code == IR_CONST)
        return op->results[0]->dtype != DT_F32 || fold_to_double(DT_F32, op->as.bits) < 0;
    if (is_exponential(op) || code == IR_ABS)
        return op->results[0]->dtype != DT_F32;
    return !(only_moves(op) || code == IR_ADD || code == IR_MUL || code == IR_DIV) || has_negative_operand(r, op);
}

static void note_sign(struct relaxer *r, const struct ir_value *value, bool is_negative)
{
    r->changed |= is_negative && !r->may_be_negative[value->id];
    r->may_be_negative[value->id] |= is_negative;
}

static void spread_signs(struct relaxer *r, const struct ir_op *op)
{
    for (int i = 0; i < op->nresults; i++) {
        if (ir_op_class(op) != IR_CONTROL) {
            note_sign(r, op->results[i], may_be_negative(r, op));
            continue;
        }
        const struct ir_value *other = op->code == IR_IF ? *ir_yielded(op->regions[1], i) : *ir_carried_first(op, i);
        bool is_negative = r->may_be_negative[other->id] || r->may_be_negative[(*ir_yielded(op->regions[0], i))->id];
        note_sign(r, op->results[i], is_negative);
        if (ir_is_loop(op))
            note_sign(r, ir_carried_arg(op, i), is_negative);
    }
}

static enum slack slack_through_control(const struct relaxer *r, const struct ir_op *op, int place)
{
    if (place < 0 || ir_op_class(op) != IR_CONTROL)
        return EXACT;
    enum slack slack = r->slacks[op->results[place]->id];
    return ir_is_loop(op) ? greater(greater(slack, r->slacks[ir_carried_arg(op, place)->id]), NARROWED_AFTER_LOOP)
                          : slack;
}

static enum slack slack_of_use(const struct relaxer *r, const struct ir_op *op, int operand)
{
    if (op->code == IR_YIELD)
        return op->block->owner
                   ? slack_through_control(r, op->block->owner, operand - (op->block->owner->code == IR_LOOP))
                   : EXACT;
    if (ir_is_loop(op))
        return slack_through_control(r, op, operand - (op->code == IR_FOR));
    if (op->nresults != 1 || op->code == IR_IF)
        return EXACT;
    const struct ir_value *result = op->results[0];
    enum ir_opcode code = op->code == IR_REDUCE ? combiner_of(op) : op->code;
    enum slack slack = r->slacks[result->id];
    if (code == IR_CAST)
        return dtype_is_float(result->dtype) && dtype_size(result->dtype) <= 2 && op->as.arith.rounding == ROUND_NEAREST
                   ? NARROWED
                   : EXACT;
    if (op->code == IR_MUL || op->code == IR_DIV) {
        bool is_running_value = !op->operands[operand]->op && op->operands[1 - operand]->op;
        return slack == NARROWED || is_running_value ? slack : EXACT;
    }
    return only_moves(op) || code == IR_NEG || code == IR_ABS || (code == IR_ADD && !has_negative_operand(r, op))
               ? slack
               : EXACT;
}

static void spread_slacks(struct relaxer *r, const struct ir_op *op)
{
    for (int i = 0; i < op->noperands; i++) {
        enum slack *slack = &r->slacks[op->operands[i]->id], use = slack_of_use(r, op, i);
        r->changed |= use > *slack;
        *slack = greater(*slack, use);
    }
}

/* The hardware's exp2 flushes small results, which the square of its root does not. */
static void relax_exp(struct ir_kernel *kernel, struct ir_op *op)
{
    struct ir_builder b = ir_builder_before(kernel, op);
    struct ir_value *half =
        ir_binary(&b, IR_MUL, op->operands[0], ir_const(&b, DT_F32, NULL, fold_from_double(DT_F32, M_LOG2E / 2)));
    struct ir_value *root = ir_elementwise(&b, IR_MATH, DT_F32, &half, 1,
                                           &(struct ir_arith){ .function = MATH_EXP2, .flush_to_zero = true });
    ir_replace(op->results[0], ir_elementwise(&b, IR_MUL, DT_F32, (struct ir_value *[]){ root, root }, 2,
                                              &(struct ir_arith){ .unfused = true }));
    ir_op_erase(op);
}

static bool may_relax(const struct ir_op *op, enum ir_math function)
{
    return op->code == IR_MATH && op->as.arith.function == function && op->results[0]->dtype == DT_F32 &&
           op->as.arith.rounding == ROUND_NEAREST && !op->as.arith.unfused && !op->as.arith.flush_to_zero &&
           !is_uniform(op->results[0]);
}

/* As in GELU. The digits of a small erf are lost there, so one formula serves for all arguments. */
static bool only_meets_one(const struct relaxer *r, const struct ir_value *value)
{
    for (int i = 0; i < use_count(r->s, value); i++) {
        const struct ir_op *sum = r->s->users[value->id].ops[i];
        if ((sum->code != IR_ADD && sum->code != IR_SUB) || r->slacks[sum->results[0]->id] != NARROWED)
            return false;
        const struct ir_op *other = ir_defined_by(sum->operands[sum->operands[0] == value], IR_CONST);
        if (!other || fabs(fold_to_double(DT_F32, other->as.bits)) != 1)
            return false;
    }
    return true;
}

static bool is_relaxed(const struct relaxer *r, const struct ir_op *op)
{
    return op && may_relax(op, MATH_EXP) && r->slacks[op->results[0]->id] != EXACT;
}

/* A quotient need not be correctly rounded if what it divides has a far larger error: e / sum, or x / (1 + e). */
static bool divides_inexactly(const struct relaxer *r, const struct ir_op *op)
{
    if (op->code != IR_DIV || r->slacks[op->results[0]->id] != NARROWED || op->as.arith.rounding != ROUND_NEAREST)
        return false;
    const struct ir_op *sum = ir_defined_by(op->operands[1], IR_ADD);
    return is_relaxed(r, op->operands[0]->op) ||
           (sum && (is_relaxed(r, sum->operands[0]->op) || is_relaxed(r, sum->operands[1]->op)));
}

bool gpu_relax_math(struct job *job)
{
    struct ir_kernel *kernel = job->kernel;
    bool has_candidate = false, changed = false;
    IR_WALK(op, kernel->body)
        has_candidate |= may_relax(op, MATH_EXP) || may_relax(op, MATH_ERF);
    if (!has_candidate)
        return false;
    const struct survey *s = survey_kernel(job, 0);
    struct relaxer r = { s, ARENA_ARRAY(s->arena, bool, kernel->value_count),
                         ARENA_ARRAY(s->arena, enum slack, kernel->value_count), true };
    while (r.changed) {
        r.changed = false;
        for (int i = 0; i < s->op_count; i++)
            spread_signs(&r, s->ops[i]);
    }
    for (r.changed = true; r.changed;) {
        r.changed = false;
        for (int i = s->op_count - 1; i >= 0; i--)
            spread_slacks(&r, s->ops[i]);
    }
    for (int i = 0; i < s->op_count; i++)
        if (divides_inexactly(&r, s->ops[i]))
            s->ops[i]->as.arith.rounding = ROUND_FULL;
    for (int i = 0; i < s->op_count; i++) {
        if (is_relaxed(&r, s->ops[i])) {
            relax_exp(kernel, s->ops[i]);
            changed = true;
        } else if (may_relax(s->ops[i], MATH_ERF) && only_meets_one(&r, s->ops[i]->results[0])) {
            s->ops[i]->as.arith.rounding = ROUND_APPROX;
            changed = true;
        }
    }
    ir_apply_replacements(kernel->body);
    return changed;
}

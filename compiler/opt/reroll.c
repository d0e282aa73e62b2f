/* Turns a long chain of MMAs whose operands differ only in constant indices, as `static_iter` makes, back into a loop.
 * A GPU's assembler takes time cubic in such a chain, and a loop is what the back ends pipeline best. */
#include "compiler/ir/fold.h"
#include "compiler/ir/hash.h"
#include "compiler/opt/passes.h"

#include <string.h>

enum { MIN_STEPS = 16, LEFT = 0, RIGHT = 1, ACCUMULATOR = 2 };

/* A value for each step, and what stands for them in the loop. */
struct series {
    struct ir_value **values, *rolled;
};

/* A load's note is the roller while it may move to the loop, and has not. */
struct roller {
    struct ir_builder b;
    struct ir_value *counter;
    int steps, budget;
    struct series *known;
    int known_count;
};

static struct ir_value *roll(struct roller *r, struct ir_value **values);

/* Finds first + stride * (step / run % period), which also covers the digits of a step's number. */
static struct ir_value *roll_integers(struct roller *r, const uint64_t *bits, const struct ir_value *like)
{
    int run = 1, period = 2;
    while (run < r->steps - 1 && bits[run] == bits[0])
        run++;
    while (period * run < r->steps && bits[(size_t)period * run] != bits[0])
        period++;
    uint64_t stride = bits[run] - bits[0];
    for (int i = 0; i < r->steps; i++)
        if (bits[i] != fold_from_int(like->dtype, (int64_t)(bits[0] + stride * (i / run % period))))
            return NULL;
    struct ir_builder *b = &r->b;
    struct ir_value *digit = ir_binary(b, IR_FLOOR_DIV, r->counter, ir_int(b, DT_I32, run));
    if (period * run < r->steps)
        digit = ir_binary(b, IR_MOD, digit, ir_int(b, DT_I32, period));
    struct ir_value *offset =
        ir_binary(b, IR_MUL, ir_cast(b, digit, like->dtype), ir_const(b, like->dtype, NULL, stride));
    return ir_broadcast(b, ir_binary(b, IR_ADD, offset, ir_const(b, like->dtype, NULL, bits[0])), &like->shape);
}

static bool adds_constant(const struct ir_value *value)
{
    return ir_defined_by(value, IR_ADD) && ir_defined_by(value->op->operands[1], IR_CONST);
}

/* Where the constant is zero, the sum has been folded away. */
static struct ir_value *roll_sums(struct roller *r, struct ir_value **values)
{
    struct ir_value **bases = ARENA_ARRAY(r->b.kernel->arena, struct ir_value *, r->steps);
    uint64_t *bits = ARENA_ARRAY(r->b.kernel->arena, uint64_t, r->steps);
    struct ir_arith arith = { .no_wrap = true };
    for (int i = 0; i < r->steps; i++) {
        bool is_sum = adds_constant(values[i]);
        bases[i] = is_sum ? values[i]->op->operands[0] : values[i];
        bits[i] = is_sum ? values[i]->op->operands[1]->op->as.bits : 0;
        arith.no_wrap &= !is_sum || values[i]->op->as.arith.no_wrap;
    }
    struct ir_value *terms[] = { roll(r, bases), roll_integers(r, bits, values[0]) };
    return terms[0] && terms[1] ? ir_elementwise(&r->b, IR_ADD, values[0]->dtype, terms, 2, &arith) : NULL;
}

/* But for bounds checks, since some steps' may have been proven needless. */
static bool are_alike(const struct ir_op *op, const struct ir_op *other)
{
    if (!other || op->code != other->code || op->noperands != other->noperands)
        return false;
    struct ir_op checked_alike = *other;
    if (op->code == IR_LOAD)
        checked_alike.as.access.checked = op->as.access.checked;
    struct ir_attribute_key key, other_key;
    ir_attribute_key(op, &key);
    ir_attribute_key(&checked_alike, &other_key);
    return key.count == other_key.count && !memcmp(key.words, other_key.words, key.count * sizeof *key.words);
}

static struct ir_value *roll_operand(struct roller *r, struct ir_value **values, int operand)
{
    struct ir_value **operands = ARENA_ARRAY(r->b.kernel->arena, struct ir_value *, r->steps);
    for (int i = 0; i < r->steps; i++)
        operands[i] = ir_resolve(values[i]->op->operands[operand]);
    return roll(r, operands);
}

static struct ir_value *roll_ops(struct roller *r, struct ir_value **values)
{
    const struct ir_op *op = values[0]->op;
    if (!op || (op->code != IR_LOAD && ir_op_class(op) != IR_ELEMENTWISE && !opt_is_shape_op(op)))
        return NULL;
    union ir_attributes attributes = op->as;
    for (int i = 0; i < r->steps; i++) {
        if (!are_alike(op, values[i]->op) || (op->code == IR_LOAD && values[i]->op->note != r))
            return NULL;
        if (op->code == IR_LOAD) {
            values[i]->op->note = NULL; /* a tile that two steps share is better loaded once */
            attributes.access.checked |= values[i]->op->as.access.checked;
        }
    }
    struct ir_value **operands = ARENA_ARRAY(r->b.kernel->arena, struct ir_value *, op->noperands);
    for (int i = 0; i < op->noperands; i++)
        if (!(operands[i] = roll_operand(r, values, i)))
            return NULL;
    struct ir_value *rolled =
        ir_build_value(&r->b, op->code, values[0]->dtype, &values[0]->shape, operands, op->noperands);
    rolled->op->as = attributes;
    rolled->op->location = op->location;
    return rolled;
}

static struct ir_value *roll_anew(struct roller *r, struct ir_value **values)
{
    uint64_t *bits = ARENA_ARRAY(r->b.kernel->arena, uint64_t, r->steps);
    int constants = 0, sums = 0;
    for (int i = 0; i < r->steps; i++) {
        if (values[i]->dtype != values[0]->dtype || !ir_shape_equal(&values[i]->shape, &values[0]->shape))
            return NULL;
        if (ir_defined_by(values[i], IR_CONST))
            bits[constants++] = values[i]->op->as.bits;
        sums += adds_constant(values[i]);
    }
    if (!dtype_is_integer(values[0]->dtype))
        return roll_ops(r, values);
    return constants == r->steps ? roll_integers(r, bits, values[0])
           : sums                ? roll_sums(r, values)
                                 : roll_ops(r, values);
}

/* NULL if the values follow no rule. */
static struct ir_value *roll(struct roller *r, struct ir_value **values)
{
    size_t bytes = r->steps * sizeof *values;
    if (!memcmp(values, values + 1, bytes - sizeof *values))
        return values[0];
    for (int i = 0; i < r->known_count; i++)
        if (!memcmp(r->known[i].values, values, bytes))
            return r->known[i].rolled;
    if (--r->budget < 0)
        return NULL;
    struct series series = { values, roll_anew(r, values) };
    ARENA_PUSH(r->b.kernel->arena, r->known, r->known_count, series);
    return series.rolled;
}

/* Gives the note to the ops before `last` that nothing with an effect, other than a plain load, parts from it. */
static void note_movable(struct ir_op *last, void *note)
{
    for (struct ir_op *op = last->prev; op && !(ir_op_effects(op).flags & ~FX_READ); op = op->prev)
        op->note = note;
}

static bool roll_chain(struct ir_kernel *kernel, struct ir_op *last, int steps)
{
    struct ir_value **sums = ARENA_ARRAY(kernel->arena, struct ir_value *, steps), *first = last->results[0];
    for (int i = steps - 1; i >= 0; i--, first = first->op->operands[ACCUMULATOR])
        sums[i] = first;
    struct roller r = { ir_builder_before(kernel, last), .steps = steps, .budget = OPT_SEARCH_BUDGET };
    note_movable(last, &r);
    struct ir_op *loop = ir_begin_loop(&r.b, ir_int(&r.b, DT_I32, steps), &first, 1);
    r.counter = loop->regions[0]->args[0];
    struct ir_value *left = roll_operand(&r, sums, LEFT), *right = roll_operand(&r, sums, RIGHT);
    if (left && right) {
        struct ir_op *mma = ir_build(&r.b, IR_MMA, (struct ir_value *[]){ left, right, ir_carried_arg(loop, 0) }, 3);
        mma->as = last->as;
        ir_add_result(kernel, mma, first->dtype, &first->shape);
        ir_end_region(&r.b, mma->results, 1);
        ir_replace(last->results[0], loop->results[0]);
    } else {
        ir_op_erase(loop);
    }
    note_movable(last, NULL);
    return left && right;
}

/* The MMA before `op` in its chain, or NULL. */
static struct ir_op *link_before(const struct ir_op *op, const int *uses)
{
    struct ir_op *before = ir_defined_by(op->operands[ACCUMULATOR], IR_MMA);
    return before && before->block == op->block && uses[before->results[0]->id] == 1 && are_alike(op, before) ? before
                                                                                                              : NULL;
}

bool opt_reroll(struct ir_kernel *kernel)
{
    const int *uses = ir_count_uses(kernel);
    struct ir_op **mmas = NULL;
    int count = 0;
    /* An MMA's mark is the length of the chain that it ends, or 0. */
    IR_WALK(op, kernel->body) {
        op->note = NULL;
        if (op->code != IR_MMA)
            continue;
        struct ir_op *before = link_before(op, uses);
        op->mark = 1 + (before ? before->mark : 0);
        if (before)
            before->mark = 0;
        ARENA_PUSH(kernel->arena, mmas, count, op);
    }
    bool changed = false;
    for (int i = 0; i < count; i++)
        if (mmas[i]->mark >= MIN_STEPS)
            changed |= roll_chain(kernel, mmas[i], mmas[i]->mark);
    if (changed)
        ir_apply_replacements(kernel->body);
    return changed;
}

/* Turns a long chain of MMAs whose operands differ only in constants, as `static_iter` makes, back into a loop.
 * A GPU's assembler takes time cubic in such a chain, and a loop is what the back ends pipeline best. */
#include "compiler/opt/passes.h"
#include "compiler/opt/series.h"

enum { MIN_STEPS = 16, LEFT = 0, RIGHT = 1, ACCUMULATOR = 2 };

/* Gives the note to the ops before `last` that nothing with an effect, other than a plain load, parts from it. */
static void note_movable(struct ir_op *last, void *note)
{
    for (struct ir_op *op = last->prev; op && !(ir_op_effects(op).flags & ~FX_READ); op = op->prev)
        op->note = note;
}

static bool roll_chain(struct ir_kernel *kernel, struct ir_op *last, int steps)
{
    struct ir_op **mmas = ARENA_ARRAY(kernel->arena, struct ir_op *, steps);
    struct ir_value *first = last->results[0];
    for (int i = steps - 1; i >= 0; i--, first = first->op->operands[ACCUMULATOR])
        mmas[i] = first->op;
    struct roller r = { ir_builder_before(kernel, last), .steps = steps, .budget = OPT_SEARCH_BUDGET };
    note_movable(last, &r);
    struct ir_op *loop = ir_begin_loop(&r.b, ir_int(&r.b, DT_I32, steps), &first, 1);
    r.counter = loop->regions[0]->args[0];
    struct ir_value *left = series_roll_operand(&r, mmas, LEFT), *right = series_roll_operand(&r, mmas, RIGHT);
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
    bool is_link = series_ops_are_alike(op, before) && before->block == op->block && uses[before->results[0]->id] == 1;
    return is_link ? before : NULL;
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

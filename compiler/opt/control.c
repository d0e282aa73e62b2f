#include "compiler/opt/passes.h"

enum { MAX_SPECULATED_OPS = 8 };

static void move_contents(struct ir_block *region, struct ir_op *before)
{
    while (region->first != region->last)
        ir_op_move(region->first, before);
}

static bool same_value(const struct ir_value *x, const struct ir_value *y)
{
    return x == y || (ir_defined_by(x, IR_CONST) && ir_defined_by(y, IR_CONST) && x->op->as.bits == y->op->as.bits);
}

/* Puts one run of `region` in place of its op. */
static void run_once(struct ir_kernel *kernel, struct ir_op *op, struct ir_block *region)
{
    struct ir_builder b = ir_builder_before(kernel, op);
    if (op->code == IR_FOR)
        ir_replace(region->args[0], ir_int(&b, region->args[0]->dtype, 0));
    for (int i = 0; i < op->nresults; i++) {
        if (ir_is_loop(op))
            ir_replace(ir_carried_arg(op, i), *ir_carried_first(op, i));
        ir_replace(op->results[i], *ir_yielded(region, i));
    }
    move_contents(region, op);
}

static bool is_cheap_scalar_work(const struct ir_block *region)
{
    int count = 0;
    for (const struct ir_op *op = region->first; op != region->last; op = op->next) {
        bool costly = op->code == IR_DIV || op->code == IR_FLOOR_DIV || op->code == IR_MOD || op->code == IR_MATH;
        if (!opt_is_simple(op) || op->results[0]->shape.rank || op->code == IR_ASSUME || costly ||
            ++count > MAX_SPECULATED_OPS)
            return false;
    }
    return true;
}

static bool branch_to_selects(struct ir_kernel *kernel, struct ir_op *op)
{
    for (int i = 0; i < op->nresults; i++)
        if (op->results[i]->shape.rank)
            return false;
    if (!is_cheap_scalar_work(op->regions[0]) || !is_cheap_scalar_work(op->regions[1]))
        return false;
    move_contents(op->regions[0], op);
    move_contents(op->regions[1], op);
    struct ir_builder b = ir_builder_before(kernel, op);
    for (int i = 0; i < op->nresults; i++)
        ir_replace(op->results[i],
                   ir_select(&b, op->operands[0], *ir_yielded(op->regions[0], i), *ir_yielded(op->regions[1], i)));
    return true;
}

/* Whether `op`'s work now stands before it, if it does any. */
static bool dissolve(struct ir_kernel *kernel, struct ir_op *op)
{
    int64_t known = 0;
    const struct ir_op *tested = op->code == IR_LOOP ? op->regions[0]->last : op;
    if (!ir_const_int(tested->operands[0], &known) || (op->code != IR_IF && known > (op->code == IR_FOR)))
        return false;
    if (op->code == IR_FOR && known < 1) {
        for (int i = 0; i < op->nresults; i++)
            ir_replace(op->results[i], *ir_carried_first(op, i));
    } else {
        run_once(kernel, op, op->regions[op->code == IR_IF && !known]);
    }
    return true;
}

/* The nearest earlier `if` on the condition of `op`, unless one of `choices` is first made after it. */
static struct ir_op *earlier_branch(const struct ir_op *op, struct ir_value *const *choices)
{
    struct ir_op *earlier = op->prev;
    for (int i = 0; earlier && i < OPT_SEARCH_BUDGET; i++, earlier = earlier->prev) {
        if (earlier->code == IR_IF && earlier->operands[0] == op->operands[0])
            return earlier;
        if (earlier == choices[0]->op || earlier == choices[1]->op)
            break;
    }
    return NULL;
}

/* `result` is one of `choices`, by a condition that has been branched on already: that branch can yield it. */
static bool choose_in_earlier_branch(struct ir_kernel *kernel, struct ir_value *result, struct ir_value *const *choices)
{
    const struct ir_op *op = result->op;
    if (!ir_defined_by(choices[0], IR_IF) && !ir_defined_by(choices[1], IR_IF))
        return false;
    struct ir_op *branch = earlier_branch(op, choices);
    if (!branch || (choices[0]->op != branch && choices[1]->op != branch))
        return false;
    for (int side = 0; side < 2; side++) {
        struct ir_block *region = branch->regions[side];
        struct ir_value *choice = choices[side];
        ir_add_operand(kernel, region->last, choice->op == branch ? *ir_yielded(region, choice->index) : choice);
    }
    ir_replace(result, ir_add_result(kernel, branch, result->dtype, &result->shape));
    return true;
}

static bool forward_results(struct ir_kernel *kernel, struct ir_op *op)
{
    bool changed = false;
    for (int i = 0; i < op->nresults; i++) {
        struct ir_value *x = *ir_yielded(op->regions[0], i);
        struct ir_value *y = *ir_yielded(op->regions[1], i);
        if (!same_value(x, y)) {
            bool from_outside = x->block != op->regions[0] && y->block != op->regions[1];
            changed |= from_outside && choose_in_earlier_branch(kernel, op->results[i], (struct ir_value *[]){ x, y });
            continue;
        }
        struct ir_builder b = ir_builder_before(kernel, op);
        ir_replace(op->results[i], x->block == op->regions[0] ? ir_const(&b, x->dtype, &x->shape, x->op->as.bits) : x);
        changed = true;
    }
    return changed;
}

/* What a counted loop adds to an integer each time round, as a value from before the loop, if that never changes. */
static struct ir_value *find_step(struct ir_builder *before, const struct ir_op *loop, int index)
{
    const struct ir_value *arg = ir_carried_arg(loop, index);
    const struct ir_op *next = (*ir_yielded(loop->regions[0], index))->op;
    if (loop->code != IR_FOR || !dtype_is_integer(arg->dtype) || !next ||
        (next->code != IR_ADD && next->code != IR_SUB))
        return NULL;
    bool second = next->code == IR_ADD && next->operands[1] == arg;
    struct ir_value *step = next->operands[!second];
    if (next->operands[second] != arg)
        return NULL;
    if (ir_defined_by(step, IR_CONST))
        step = ir_const(before, step->dtype, NULL, step->op->as.bits);
    else if (ir_defined_by(step, IR_BROADCAST))
        step = step->op->operands[0];
    if (step->block == loop->regions[0])
        return NULL;
    step = ir_broadcast(before, step, &arg->shape);
    return next->code == IR_ADD ? step : ir_elementwise(before, IR_NEG, step->dtype, &step, 1, NULL);
}

static struct ir_value *advance(struct ir_builder *b, struct ir_value *first, struct ir_value *step,
                                struct ir_value *times)
{
    return ir_binary(b, IR_ADD, first, ir_binary(b, IR_MUL, ir_cast(b, times, step->dtype), step));
}

static bool solve_carried_value(struct ir_kernel *kernel, struct ir_op *loop, int index)
{
    struct ir_value *first = *ir_carried_first(loop, index);
    struct ir_value *arg = ir_carried_arg(loop, index);
    struct ir_value *next = *ir_yielded(loop->regions[0], index);
    if (next == arg || same_value(next, first)) {
        ir_replace(arg, first);
        ir_replace(loop->results[index], first);
        return true;
    }
    struct ir_builder before = ir_builder_before(kernel, loop);
    struct ir_value *step = find_step(&before, loop, index);
    if (!step)
        return false;
    struct ir_builder inside = ir_builder_before(kernel, loop->regions[0]->first);
    struct ir_value *trips = loop->operands[0];
    ir_replace(arg, advance(&inside, first, step, loop->regions[0]->args[0]));
    ir_replace(loop->results[index],
               advance(&before, first, step, ir_binary(&before, IR_MAX, trips, ir_int(&before, trips->dtype, 0))));
    return true;
}

/* For an op whose regions have been walked. */
static bool simplify_results(struct ir_kernel *kernel, struct ir_op *op)
{
    if (op->code == IR_IF && branch_to_selects(kernel, op)) {
        ir_op_erase(op);
        return true;
    }
    if (op->code == IR_IF)
        return forward_results(kernel, op);
    bool changed = false;
    for (int i = 0; ir_is_loop(op) && i < op->nresults; i++)
        changed |= solve_carried_value(kernel, op, i);
    return changed;
}

bool opt_simplify_control(struct ir_kernel *kernel)
{
    bool changed = false;
    for (struct ir_op *op = kernel->body->first, *next; op; op = next) {
        next = ir_walk_next(op, kernel->body);
        ir_resolve_operands(op);
        const struct ir_op *previous = op->prev;
        if (ir_op_class(op) == IR_CONTROL && dissolve(kernel, op)) {
            ir_op_erase(op);
            next = previous ? previous->next : op->block->first;
            changed = true;
        } else if (op->code == IR_SELECT) {
            changed |= choose_in_earlier_branch(kernel, op->results[0], op->operands + 1);
        } else if (ir_op_ends_owner(op)) {
            changed |= simplify_results(kernel, op->block->owner);
        }
    }
    if (changed)
        ir_apply_replacements(kernel->body);
    return changed;
}

/* A loop that only adds MMAs to a large accumulator runs once for each piece of it, which then stays in registers
 * from the first iteration to the last. */
#include "compiler/opt/split/split.h"

static bool touches_large(const struct splitter *s, const struct ir_op *op)
{
    for (int i = 0; i < op->noperands; i++)
        if (split_is_large(s, op->operands[i]))
            return true;
    return op->nresults && split_is_large(s, op->results[0]);
}

/* Whether a piece of what the op gives needs only the same piece of its large operands, and they are at hand. */
static bool is_piecewise(const struct splitter *s, const struct ir_op *op)
{
    bool keeps_places = ir_op_class(op) == IR_ELEMENTWISE || op->code == IR_FOR || op->code == IR_YIELD;
    for (int i = 0; i < op->noperands; i++) {
        const struct ir_value *operand = op->operands[i];
        bool is_at_hand =
            ir_defined_by(operand, IR_CONST) || (operand->op ? operand->op->block : operand->block) == op->block;
        if (split_is_large(s, operand) && !(is_at_hand && (keeps_places || (op->code == IR_MMA && i == 2))))
            return false;
    }
    if (op->code == IR_MMA)
        return split_is_large(s, op->results[0]) && split_operands_fit(s, op);
    if (op->code == IR_FOR)
        return op->nresults == 1 && split_is_large(s, op->results[0]);
    return op->code == IR_YIELD || split_can_rematerialize(s, op);
}

bool split_is_mma_loop(const struct splitter *s, const struct ir_op *op)
{
    if (op->code != IR_FOR || op->nresults != 1 || !split_is_large(s, op->results[0]))
        return false;
    bool has_mma = false;
    IR_WALK(inner, op->regions[0]) {
        if (!is_piecewise(s, inner))
            return false;
        has_mma |= inner->code == IR_MMA;
    }
    return has_mma;
}

struct ir_value *split_mma_piece(struct splitter *s, const struct ir_op *mma, const struct window *window)
{
    const struct ir_shape *shape = &mma->results[0]->shape;
    struct ir_value *operands[3];
    for (int i = 0; i < 2; i++) {
        /* The depth takes the place of the left operand's columns and of the right one's rows. */
        const struct ir_shape *own = &mma->operands[i]->shape;
        int axis = shape->rank - 1 - i;
        struct window part = { .inside = ir_axis_bits(own, axis) };
        window_copy(&part, all_index_bits(own) & ~ir_axis_bits(own, axis), window,
                    all_index_bits(shape) & ~ir_axis_bits(shape, axis));
        operands[i] = split_piece(s, mma->operands[i], &part);
    }
    operands[2] = split_piece(s, mma->operands[2], window);
    struct ir_value *sum = ir_build_value(&s->b, IR_MMA, operands[2]->dtype, &operands[2]->shape, operands, 3);
    sum->op->as = mma->as;
    sum->op->location = mma->location;
    return sum;
}

struct ir_value *split_loop_piece(struct splitter *s, const struct ir_op *loop, const struct window *window)
{
    const struct ir_block *body = loop->regions[0];
    struct ir_value *first = split_piece(s, *ir_carried_first(loop, 0), window);
    struct ir_op *copy = ir_begin_loop(&s->b, loop->operands[0], &first, 1);
    s->copies[body->args[0]->id] = copy->regions[0]->args[0];
    split_remember(s, ir_carried_arg(loop, 0), window, ir_carried_arg(copy, 0));
    IR_FOR_EACH_OP(op, body)
        if (!touches_large(s, op))
            ir_clone(&s->b, op, s->copies, s->plan_count);
    struct ir_value *next = split_piece(s, *ir_yielded(body, 0), window);
    ir_end_region(&s->b, &next, copy->nresults);

    /* The pieces were made from the old body's small values. */
    IR_WALK(op, copy->regions[0]) {
        for (int i = 0; i < op->noperands; i++) {
            const struct ir_value *operand = op->operands[i];
            if ((operand->op ? operand->op->block : operand->block) == body)
                op->operands[i] = s->copies[operand->id];
        }
    }
    return copy->results[0];
}

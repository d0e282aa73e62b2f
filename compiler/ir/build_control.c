/* Making loops and branches. */
#include "compiler/ir/build.h"

struct ir_op *ir_begin_loop(struct ir_builder *b, struct ir_value *trips, struct ir_value *const *first, int count)
{
    struct ir_op *loop = ir_build(b, trips ? IR_FOR : IR_LOOP, &trips, trips != NULL);
    if (trips)
        ir_add_arg(b->kernel, loop->regions[0], trips->dtype, NULL);
    for (int i = 0; i < count; i++)
        ir_add_carried(b->kernel, loop, first[i]);
    *b = ir_builder_at_end(b, loop->regions[0]);
    return loop;
}

struct ir_value *ir_add_carried(struct ir_kernel *kernel, struct ir_op *loop, struct ir_value *first)
{
    struct ir_value *arg = ir_add_arg(kernel, loop->regions[0], first->dtype, &first->shape);
    ir_add_operand(kernel, loop, first);
    arg->layout = ir_add_result(kernel, loop, first->dtype, &first->shape)->layout = first->layout;
    return arg;
}

struct ir_op *ir_begin_if(struct ir_builder *b, struct ir_value *condition, struct ir_value *const *otherwise,
                          int count)
{
    struct ir_op *branch = ir_build(b, IR_IF, &condition, 1);
    *b = ir_builder_at_end(b, branch->regions[1]);
    ir_build(b, IR_YIELD, otherwise, count);
    for (int i = 0; i < count; i++)
        ir_add_result(b->kernel, branch, otherwise[i]->dtype, &otherwise[i]->shape)->layout = otherwise[i]->layout;
    *b = ir_builder_at_end(b, branch->regions[0]);
    return branch;
}

void ir_end_region(struct ir_builder *b, struct ir_value *const *yielded, int count)
{
    struct ir_op *owner = b->block->owner;
    ir_build(b, IR_YIELD, yielded, count);
    b->block = owner->block;
    b->before = owner->next;
}

void ir_adopt_body(struct ir_builder *b, struct ir_op *first, struct ir_value *const *bids)
{
    for (struct ir_op *op = first, *next; op != b->kernel->body->last; op = next) {
        next = op->next;
        ir_op_erase(op);
        ir_op_insert(op, b->block, NULL);
    }
    IR_WALK(op, b->block)
        if (op->code == IR_BID && bids)
            ir_replace(op->results[0], bids[op->as.axis]);
}

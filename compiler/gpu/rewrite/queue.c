/* A kernel with a workspace runs on a fixed number of hardware blocks. If each had its own share of the grid, a block
 * that waits for an earlier one might wait for hardware that it is itself in the way of. So each takes the next number
 * from a counter, as the hardware would have given it. */
#include "compiler/gpu/rewrite/rewrite.h"
#include "compiler/gpu/survey.h"

#include <stddef.h>

static bool may_wait(const struct ir_kernel *kernel)
{
    const int *uses = ir_count_uses(kernel);
    IR_WALK(op, kernel->body)
        if (may_spin(op) && uses[op->results[0]->id])
            return true;
    return false;
}

static struct ir_value *header_axis(struct ir_builder *b, size_t offset, int axis)
{
    return ir_cast(b, ir_header(b, offset + sizeof(int32_t) * axis, DT_I32), DT_I64);
}

static struct ir_value *take_number(struct ir_builder *b)
{
    struct ir_value *workspace = ir_header(b, offsetof(struct launch_header, workspace), DT_I64);
    struct ir_value *address = ir_binary(b, IR_SUB, workspace, ir_int(b, DT_I64, QUEUE_BYTES));
    struct ir_value *zero = ir_int(b, DT_I64, 0), *one = ir_int(b, DT_I64, 1);
    struct ir_value *view =
        ir_build_value(b, IR_VIEW, DT_I64, NULL, (struct ir_value *[]){ address, one, ir_int(b, DT_I64, 8) }, 3);
    view->op->as.view =
        (struct ir_view){ .rank = 1, .aliases = UINT64_C(1) << ALIAS_REPORTS, .name = "the queue of blocks" };
    struct ir_value *operands[] = { view, ir_int(b, DT_BOOL, true), one, zero, zero };
    struct ir_value *number = ir_build_value(b, IR_ATOMIC, DT_I64, NULL, operands, COUNT_OF(operands));
    number->op->as.access = (struct ir_access){ .along = { -1 }, .order = ORDER_RELAXED, .scope = SCOPE_DEVICE };
    return number;
}

bool gpu_queue_blocks(struct job *job)
{
    struct ir_kernel *kernel = job->kernel;
    if (!kernel->workspace_bytes || !may_wait(kernel))
        return false;
    struct ir_block *body = kernel->body;
    struct ir_op *first = body->first;
    struct ir_builder b = ir_builder_before(kernel, first);
    ir_begin_loop(&b, NULL, NULL, 0);
    struct ir_value *rest = take_number(&b), *bids[GRID_RANK];
    for (int axis = 0; axis < GRID_RANK; axis++) {
        struct ir_value *count = header_axis(&b, offsetof(struct launch_header, count), axis);
        struct ir_value *bid = ir_binary(&b, IR_ADD, ir_binary(&b, IR_MOD, rest, count),
                                         header_axis(&b, offsetof(struct launch_header, first), axis));
        bids[axis] = ir_assume(&b, ir_cast(&b, bid, DT_I32), (struct ir_facts){ 0, INT32_MAX - 1, 1 });
        rest = ir_binary(&b, IR_FLOOR_DIV, rest, count);
    }
    struct ir_value *is_in_grid = ir_binary(&b, IR_EQ, rest, ir_int(&b, DT_I64, 0));
    ir_begin_if(&b, is_in_grid, NULL, 0);
    ir_adopt_body(&b, first, bids);
    ir_end_region(&b, NULL, 0);
    ir_end_region(&b, &is_in_grid, 1);
    ir_apply_replacements(body);
    kernel->gpu.queued = true;
    return true;
}

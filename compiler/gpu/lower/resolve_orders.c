/* What other blocks may do while this one runs, and so what its accesses may assume. */
#include "compiler/gpu/lower/edit.h"

/* The outermost loop around `op`, or else `op`: all of it may come both before and after `op`. */
static const struct ir_op *reach_of(const struct ir_op *op)
{
    while (ir_enclosing_loop(op->block))
        op = ir_enclosing_loop(op->block);
    return op;
}

/* Atomics are acquire-release by default. But a kernel that reads no result of any cannot have waited for a release,
 * so it must be right even if its acquires meet none. Whole tiles of them then stay cheap. */
static void find_acquires(const struct survey *s)
{
    bool observes = false, has_begun = false;
    int last_access = 0;
    IR_WALK(op, s->kernel->body) {
        observes |= is_observed(s, op) && ir_access_view(op)->as.view.aliases != UINT64_C(1) << ALIAS_REPORTS;
        last_access = ir_op_class(op) == IR_ACCESS ? op->mark : last_access;
    }
    IR_WALK(op, s->kernel->body) {
        bool is_meant = ir_has_effect(op, FX_ACQUIRE) && (observes || op->as.access.order == ORDER_ACQUIRE);
        if (is_meant || (ir_has_effect(op, FX_ACQUIRE) && is_uniform(op->results[0]) && op->mark < last_access))
            ir_edit_gpu(s->kernel, op)->acquires = true;
        /* To wait for the kernel before, and only then begin, is no more than to be launched later. */
        has_begun |= op->nregions || ir_op_class(op) == IR_ACCESS;
        s->kernel->gpu.synchronizes |= is_meant || (op->code == IR_GRID_WAIT && has_begun) ||
                                       (is_observed(s, op) && (op->code == IR_LOAD || may_spin(op)));
    }
}

/* Even an array that this kernel never writes may have changed after an acquire. It may also change after a release,
 * by when the producer has made its own copy of a load only if it has no load left to make. */
static void describe_loads(const struct survey *s)
{
    int first = 0, end = s->op_count, last_load = 0;
    uint64_t written = ir_block_effects(s->kernel->body).written, updated = 0;
    bool is_ordered = s->kernel->gpu.synchronizes;
    IR_WALK(op, s->kernel->body) {
        last_load = op->code == IR_LOAD ? op->mark : last_load;
        updated |= op->code == IR_ATOMIC && !ir_uses_scratch(op) ? ir_own_effects(op).written : 0;
        is_ordered |= is_ordering_point(op) || op->code == IR_GRID_WAIT;
    }
    IR_WALK(op, s->kernel->body) {
        if (op->gpu->acquires)
            end = (int)lesser(end, reach_of(op)->mark);
        if (ir_has_effect(op, FX_RELEASE) && reach_of(op)->mark < last_load)
            first = end_of(s, reach_of(op));
    }
    IR_WALK(op, s->kernel->body) {
        if (op->code != IR_LOAD)
            continue;
        struct ir_effects effects = ir_own_effects(op);
        struct ir_gpu *gpu = ir_edit_gpu(s->kernel, op);
        gpu->stable = effects.flags == FX_READ && !(effects.read & written) && op->mark >= first && op->mark < end;
        gpu->read_only = gpu->stable && !is_ordered;
        /* Copies of an element must agree, though another block may write between two threads' loads. */
        gpu->owners_only = effects.flags != FX_READ || (effects.read & updated);
    }
}

bool gpu_resolve_orders(struct job *job)
{
    struct survey *s = survey_kernel(job, 0);
    find_acquires(s);
    describe_loads(s);
    return ir_block_effects(job->kernel->body).flags;
}

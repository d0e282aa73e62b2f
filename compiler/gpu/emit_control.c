/* Walks the kernel's regions, once for the producer and once for the consumers. */
#include "compiler/gpu/emit.h"

static void emit_op(struct emitter *e, const struct ir_op *op);

static bool is_carried(const struct emitter *e, const struct ir_value *result)
{
    return !e->is_producer || plan_value(e->plan, result)->for_producer;
}

/* Narrow elements cross control flow packed, as they would otherwise take a register each. */
static bool is_packed(const struct emitter *e, const struct ir_value *value)
{
    return dtype_size(value->dtype) < 4 && value->dtype != DT_BOOL && layout_register_count(layout_of(e, value)) > 1;
}

static int place_count(const struct emitter *e, const struct ir_value *result)
{
    int count = is_carried(e, result) ? layout_register_count(layout_of(e, result)) : 0;
    return is_packed(e, result) ? word_count(result->dtype, count) : count;
}

/* Where result `end` starts among the LLVM values that carry an op's results. */
static int places_before(const struct emitter *e, const struct ir_op *op, int end)
{
    int count = 0;
    for (int i = 0; i < end; i++)
        count += place_count(e, op->results[i]);
    return count;
}

/* Flattens `values`, which stand for the op's results; one spare place follows them. */
static LLVMValueRef *flatten(struct emitter *e, const struct ir_op *op, struct ir_value *const *values)
{
    LLVMValueRef *places = new_values(e, places_before(e, op, op->nresults) + 1), *next = places;
    for (int i = 0; i < op->nresults; i++) {
        const struct ir_value *result = op->results[i];
        if (!is_carried(e, result))
            continue;
        const LLVMValueRef *registers = tile_in(e, values[i], layout_of(e, result));
        int count = layout_register_count(layout_of(e, result));
        if (is_packed(e, result))
            pack_words(e, result->dtype, registers, count, next);
        else
            for (int reg = 0; reg < count; reg++)
                next[reg] = registers[reg];
        next += place_count(e, result);
    }
    return places;
}

static void unflatten(struct emitter *e, const struct ir_op *op, struct ir_value *const *values, LLVMValueRef *places)
{
    for (int i = 0; i < op->nresults; i++) {
        const struct ir_value *result = op->results[i];
        if (!is_carried(e, result))
            continue;
        const struct layout *layout = layout_of(e, result);
        LLVMValueRef *registers = places;
        if (is_packed(e, result)) {
            registers = new_values(e, layout_register_count(layout));
            unpack_words(e, result->dtype, places, layout_register_count(layout), registers);
        }
        define(e, values[i], registers, layout);
        places += place_count(e, result);
    }
}

static void emit_ops(struct emitter *e, const struct ir_block *block)
{
    IR_FOR_EACH_OP(op, block) {
        if (e->is_producer && !plan_of(op)->for_producer)
            continue;
        unit_locate(e->unit, op->location);
        if (!e->is_producer)
            await_batches(e, op);
        if (op->code == IR_YIELD)
            break;
        if (!e->is_producer || !plan_of(op)->hands_over)
            emit_op(e, op);
        if (!e->is_producer)
            finish_batches(e, op);
        if (plan_of(op)->hands_over)
            hand_over(e, op);
    }
}

/* Emits a region and gives what it yields. The spare place gets the
 * condition of a loop that has one. */
static LLVMValueRef *emit_region(struct emitter *e, const struct ir_block *block, const struct form *scope)
{
    const struct ir_op *owner = block->owner;
    LLVMValueRef *yielded = NULL;
    e->shared_was_read = true;
    emit_ops(e, block);
    if (!e->is_producer && e->plan->tallied && ir_access_view(e->plan->tallied)->block == block)
        end_tally(e);
    if (owner)
        yielded = flatten(e, owner, owner->code == IR_LOOP ? block->last->operands + 1 : block->last->operands);
    if (owner && owner->code == IR_LOOP)
        yielded[places_before(e, owner, owner->nresults)] = scalar_of(e, block->last->operands[0]);
    if (!e->is_producer) {
        finish_batches(e, block->last);
        if (e->running_count && e->running[e->running_count - 1].op->block == block)
            wait_for_products(e, 0);
        pass_turn(e);
    }
    forget_forms(e, scope);
    return yielded;
}

static void emit_if(struct emitter *e, const struct ir_op *op)
{
    struct branch branch = begin_branch(e, scalar_of(e, op->operands[0]));
    struct unsynced before = e->unsynced;
    begin_otherwise(e, &branch, emit_region(e, op->regions[0], e->newest_form));
    struct unsynced after_then = e->unsynced;
    e->unsynced = before;
    LLVMValueRef *otherwise = emit_region(e, op->regions[1], e->newest_form);
    LLVMValueRef *merged = end_branch(e, &branch, otherwise, places_before(e, op, op->nresults));
    merge_unsynced(e, &after_then);
    unflatten(e, op, op->results, merged);
}

static const struct ir_op *product_that_stays_running(const struct ir_block *body)
{
    IR_FOR_EACH_OP(op, body)
        if (op->code == IR_MMA && plan_of(op)->mma->stays_running)
            return op;
    return NULL;
}

/* Runs the body at least once. A counted loop keeps its counter in the spare place. */
static LLVMValueRef *emit_iterations(struct emitter *e, const struct ir_op *op, LLVMValueRef *first, LLVMValueRef trips)
{
    const struct ir_block *body = op->regions[0];
    const struct form *scope = e->newest_form;
    int count = places_before(e, op, op->nresults);
    first[count] = trips ? int_like(trips, 0) : NULL;
    struct cycle cycle = begin_cycle(e, first, count + (trips != NULL));
    e->loop_depth++;
    e->shared_was_read = true;
    if (trips)
        define(e, body->args[0], &cycle.values[count], layout_of(e, body->args[0]));
    unflatten(e, op, body->args + (trips != NULL), cycle.values);
    LLVMValueRef *next = emit_region(e, body, scope), again = next[count];
    order_before_loop_body(e, op);
    e->loop_depth--;
    HW(e, signal, HW_LOOP_ROUND);
    if (trips) {
        next[count] = LLVMBuildNSWAdd(e->builder, cycle.values[count], int_like(trips, 1), "");
        again = compare(e->unit, LLVMIntSLT, next[count], trips);
    }
    end_cycle(e, &cycle, next, again);

    const struct ir_op *mma = e->is_producer ? NULL : product_that_stays_running(body);
    if (mma)
        finish_running_loop(e, mma, next + places_before(e, op, mma->operands[MMA_ACC]->index - 1));
    return next;
}

static void emit_loop(struct emitter *e, const struct ir_op *op)
{
    const struct form *scope = e->newest_form;
    LLVMValueRef trips = op->code == IR_FOR ? scalar_of(e, op->operands[0]) : NULL;
    LLVMValueRef *first = flatten(e, op, op->operands + (trips != NULL)), *last;
    (e->is_producer ? hoist_indices : hoist_operands)(e, op);
    order_before_loop_body(e, op);
    struct unsynced before = e->unsynced;
    if (trips && e->plan->facts[op->operands[0]->id].min < 1) {
        struct branch branch = begin_branch(e, compare_int(e->unit, LLVMIntSGT, trips, 0));
        begin_otherwise(e, &branch, emit_iterations(e, op, first, trips));
        last = end_branch(e, &branch, first, places_before(e, op, op->nresults));
    } else {
        last = emit_iterations(e, op, first, trips);
    }
    merge_unsynced(e, &before);
    forget_forms(e, scope);

    const struct ir_op *mma = e->is_producer ? NULL : product_that_stays_running(op->regions[0]);
    if (mma && plan_of(mma)->hides_store)
        flush_waiting_store(e, plan_of(mma)->hides_store);
    unflatten(e, op, op->results, last);
}

static void emit_value(struct emitter *e, const struct ir_op *op)
{
    const struct ir_value *value = op->results[0];
    if (is_uniform(value) || (!e->is_producer && plan_value(e->plan, value)->residence == IN_REGISTERS))
        define(e, value, compute_tile(e, op, layout_of(e, value)), layout_of(e, value));
}

static void emit_any_access(struct emitter *e, const struct ir_op *op)
{
    if (plan_of(op)->staged)
        emit_staged_load(e, op);
    else if (e->is_producer)
        emit_value(e, op);
    else if (plan_of(op)->tma)
        emit_tma_store(e, op);
    else
        emit_thread_access(e, op);
}

static void emit_op(struct emitter *e, const struct ir_op *op)
{
    for (int i = 0; i < op->nresults; i++)
        wait_before_defining(e, op->results[i]);
    if (ir_op_class(op) == IR_CONTROL) {
        wait_before_control(e, op);
        (op->code == IR_IF ? emit_if : emit_loop)(e, op);
    } else if (ir_op_class(op) == IR_ACCESS) {
        emit_any_access(e, op);
    } else if (ir_op_class(op) == IR_ORDERING) {
        HW(e, signal, op->code == IR_GRID_WAIT ? HW_GRID_WAIT : HW_GRID_LAUNCH_DEPENDENTS);
    } else if (op->code == IR_MMA) {
        (plan_of(op)->mma->unit == MMA_WARPGROUP ? emit_wgmma : emit_register_mma)(e, op);
    } else if (op->code == IR_REDUCE) {
        emit_reduction(e, op);
    } else if (op->code == IR_SCAN) {
        emit_prefix_scan(e, op);
    } else if (op->code == IR_EXTRACT) {
        emit_extract(e, op);
    } else if (op->code != IR_VIEW) {
        emit_value(e, op);
    } else if (!e->is_producer && is_tallied_view(e->plan, op)) {
        begin_tally(e);
    }
}

void emit_body(struct emitter *e)
{
    emit_region(e, e->plan->kernel->body, e->newest_form);
}

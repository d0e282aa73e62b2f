/* Walks the kernel's regions, and hands each op to the file that translates it. */
#include "compiler/gpu/emit/emit.h"

enum { FIRST_SLEEP_NS = 32, LONGEST_SLEEP_NS = 4096 };

static int register_count(const struct ir_value *value)
{
    struct layout layout = layout_of(value);
    return layout_register_count(&layout);
}

/* Narrow elements cross control flow packed, as they would otherwise take a register each. */
static bool is_packed(const struct ir_value *value)
{
    return dtype_size(value->dtype) < 4 && value->dtype != DT_BOOL && register_count(value) > 1;
}

static int place_count(const struct ir_value *result)
{
    return is_packed(result) ? word_count(result->dtype, register_count(result)) : register_count(result);
}

/* How many LLVM values carry the op's results. */
static int places_of(const struct ir_op *op)
{
    int count = 0;
    for (int i = 0; i < op->nresults; i++)
        count += place_count(op->results[i]);
    return count;
}

/* Flattens `values`, which stand for the op's results; one spare place follows them. */
static LLVMValueRef *flatten(struct emitter *e, const struct ir_op *op, struct ir_value *const *values)
{
    LLVMValueRef *places = new_values(e, places_of(op) + 1), *next = places;
    for (int i = 0; i < op->nresults; next += place_count(op->results[i++])) {
        const struct ir_value *result = op->results[i];
        struct layout layout = layout_of(result);
        const LLVMValueRef *registers = registers_of(e, values[i], &layout);
        if (is_packed(result))
            pack_words(e, result->dtype, registers, register_count(result), next);
        else
            for (int reg = 0; reg < register_count(result); reg++)
                next[reg] = registers[reg];
    }
    return places;
}

static void unflatten(struct emitter *e, const struct ir_op *op, struct ir_value *const *values, LLVMValueRef *places)
{
    for (int i = 0; i < op->nresults; places += place_count(op->results[i++])) {
        const struct ir_value *result = op->results[i];
        LLVMValueRef *registers = places;
        if (is_packed(result)) {
            registers = new_values(e, register_count(result));
            unpack_words(e, result->dtype, places, register_count(result), registers);
        }
        define(e, values[i], registers);
    }
}

static LLVMValueRef *emit_region(struct emitter *e, const struct ir_block *block)
{
    emit_block(e, block);
    return flatten(e, block->owner, block->owner->nresults ? ir_yielded(block, 0) : NULL);
}

static void emit_if(struct emitter *e, const struct ir_op *op)
{
    struct branch branch = begin_branch(e, scalar_of(e, op->operands[0]));
    begin_otherwise(e, &branch, emit_region(e, op->regions[0]));
    LLVMValueRef *otherwise = emit_region(e, op->regions[1]);
    unflatten(e, op, op->results, end_branch(e, &branch, otherwise, places_of(op)));
}

/* Gives the time for the next sleep. */
static LLVMValueRef back_off(struct emitter *e, LLVMValueRef again, LLVMValueRef nanoseconds)
{
    LLVMBasicBlockRef after = begin_when(e, again);
    HW(e, sleep, nanoseconds);
    end_when(e, after);
    return smaller(e, compute_const(e, LLVMShl, nanoseconds, 1), int32(e, LONGEST_SLEEP_NS));
}

/* Runs the body at least once. The spare place has a counted loop's counter, or the time to sleep. */
static LLVMValueRef *emit_iterations(struct emitter *e, const struct ir_op *op, LLVMValueRef *first, LLVMValueRef trips)
{
    const struct ir_block *body = op->regions[0];
    int count = places_of(op);
    first[count] = trips ? int_like(trips, 0) : op->gpu->backs_off ? int32(e, FIRST_SLEEP_NS) : NULL;
    struct cycle cycle = begin_cycle(e, first, count + (first[count] != NULL));
    if (trips)
        define(e, body->args[0], &cycle.values[count]);
    unflatten(e, op, op->nresults ? body->args + (trips != NULL) : NULL, cycle.values);
    LLVMValueRef *next = emit_region(e, body);
    HW(e, signal, HW_LOOP_ROUND);
    if (trips)
        next[count] = LLVMBuildNSWAdd(e->builder, cycle.values[count], int_like(trips, 1), "");
    else if (op->gpu->backs_off)
        next[count] = back_off(e, scalar_of(e, body->last->operands[0]), cycle.values[count]);
    end_cycle(e, &cycle, next,
              trips ? compare(e->unit, LLVMIntSLT, next[count], trips) : scalar_of(e, body->last->operands[0]));
    return next;
}

static void emit_loop(struct emitter *e, const struct ir_op *op)
{
    LLVMValueRef trips = op->code == IR_FOR ? scalar_of(e, op->operands[0]) : NULL;
    LLVMValueRef *first = flatten(e, op, op->nresults ? ir_carried_first(op, 0) : NULL), *last;
    if (trips && e->s->facts[op->operands[0]->id].min < 1) {
        struct branch branch = begin_branch(e, compare_int(e->unit, LLVMIntSGT, trips, 0));
        last = emit_iterations(e, op, first, trips);
        if (op->gpu->in_flight)
            HW(e, counted, HW_WGMMA_WAIT, 0);
        begin_otherwise(e, &branch, last);
        last = end_branch(e, &branch, first, places_of(op));
    } else {
        last = emit_iterations(e, op, first, trips);
    }
    unflatten(e, op, op->results, last);
}

static void emit_producer(struct emitter *e, const struct ir_op *roles)
{
    LLVMValueRef thread = e->thread;
    LLVMBasicBlockRef other_warps = NULL, other_lanes = NULL;
    if (roles->gpu->producer_registers)
        HW(e, counted, HW_FEWER_REGISTERS, roles->gpu->producer_registers);
    if (roles->gpu->one_thread) {
        other_warps = begin_when(e, compare_int(e->unit, LLVMIntEQ, e->warp, e->s->kernel->gpu.warps));
        other_lanes = begin_when(e, e->hw.call->elect(&e->hw));
    }
    e->thread = compute_const(e, LLVMAnd, thread, WARPGROUP_SIZE - 1);
    emit_block(e, roles->regions[0]);
    e->thread = thread;
    end_when(e, other_lanes);
    end_when(e, other_warps);
}

static void emit_roles(struct emitter *e, const struct ir_op *roles)
{
    struct branch branch = begin_branch(e, compare_int(e->unit, LLVMIntUGE, e->warp, e->s->kernel->gpu.warps));
    emit_producer(e, roles);
    begin_otherwise(e, &branch, NULL);
    if (roles->gpu->consumer_registers)
        HW(e, counted, HW_MORE_REGISTERS, roles->gpu->consumer_registers);
    emit_block(e, roles->regions[1]);
    end_branch(e, &branch, NULL, 0);
}

static void emit_rounds(struct emitter *e, const struct ir_op *op)
{
    struct rolled_loop loop = begin_rolled(e, WARPGROUP_BITS, 1 << op->gpu->count, NULL, 0);
    emit_block(e, op->regions[0]);
    end_rolled(e, &loop, NULL);
}

typedef void translator(struct emitter *e, const struct ir_op *op);

static translator *translator_of(const struct ir_op *op)
{
    static translator *const by_code[IR_OPCODE_COUNT] = {
        [IR_TABLE] = emit_pick,
        [IR_EXTRACT] = emit_pick,
        [IR_TAKE] = emit_pick,
        [IR_UNDEFINED] = emit_leaf,
        [IR_CTA_ID] = emit_leaf,
        [IR_CTA_COUNT] = emit_leaf,
        [IR_RESHAPE] = emit_renaming,
        [IR_PERMUTE] = emit_renaming,
        [IR_BROADCAST] = emit_renaming,
        [IR_WARP_REDUCE] = emit_warp_reduce,
        [IR_WARP_SCAN] = emit_warp_scan,
        [IR_LOAD] = emit_access,
        [IR_STORE] = emit_access,
        [IR_ATOMIC] = emit_access,
        [IR_ASYNC_STORE] = emit_tma_store,
        [IR_SHARED_ALLOC] = emit_shared_op,
        [IR_SHARED_TILE] = emit_shared_op,
        [IR_SHARED_STORE] = emit_shared_op,
        [IR_SHARED_LOAD] = emit_shared_op,
        [IR_SHARED_GATHER] = emit_shared_op,
        [IR_SHARED_ADD] = emit_shared_op,
        [IR_MMA] = emit_mma,
        [IR_MMA_ASYNC] = emit_mma_async,
        [IR_MMA_WAIT] = emit_mma_wait,
        [IR_IF] = emit_if,
        [IR_FOR] = emit_loop,
        [IR_LOOP] = emit_loop,
        [IR_IF_PRODUCER] = emit_roles,
        [IR_ROUNDS] = emit_rounds,
    };
    if (by_code[op->code])
        return by_code[op->code];
    if (op->code == IR_ASYNC_COPY)
        return op->gpu->fill == FILL_TMA ? emit_tma_load : emit_cp_async;
    return ir_op_class(op) == IR_LEAF ? emit_leaf : ir_op_class(op) == IR_ELEMENTWISE ? emit_elementwise : emit_sync_op;
}

void emit_block(struct emitter *e, const struct ir_block *block)
{
    IR_FOR_EACH_OP(op, block) {
        unit_locate(e->unit, op->location);
        if (op->code != IR_CONST && op->code != IR_VIEW && op->code != IR_YIELD) /* their users spell these out */
            translator_of(op)(e, op);
    }
}

/* Rings, the mailbox, barriers and fences. Each stage has a "full" mbarrier that the producer completes, and an "empty"
 * one at which every consumer warp arrives. */
#include "compiler/gpu/emit/emit.h"
#include "compiler/gpu/layout/tma.h"

enum { NUMBER, PHASE };
enum { BLOCK_BARRIER, CONSUMER_BARRIER, FIRST_PING_PONG_BARRIER };
/* Offsets of the scalar in the mailbox, and of the mbarriers on either side of it. */
enum { MAILBOX_VALUE = 0, MAILBOX_POSTED = 8, MAILBOX_TAKEN = 16 };

static LLVMValueRef is_first_thread(const struct emitter *e)
{
    return compare_int(e->unit, LLVMIntEQ, e->thread, 0);
}

LLVMValueRef is_its_warp(const struct emitter *e, const struct ir_op *op)
{
    return op->gpu->one_thread ? compare_int(e->unit, LLVMIntEQ, e->warp, e->s->kernel->gpu.warps) : NULL;
}

LLVMValueRef is_its_lane(struct emitter *e, const struct ir_op *op)
{
    return op->gpu->one_thread ? e->hw.call->elect(&e->hw) : NULL;
}

static LLVMValueRef mbarrier_of(const struct emitter *e, const struct ir_gpu *ring, LLVMValueRef stage, bool empty)
{
    return compute_const(e, LLVMAdd, compute_const(e, LLVMMul, stage, MBARRIER_BYTES),
                         ring->mbarriers + (empty ? MBARRIER_BYTES * ring->stages : 0));
}

LLVMValueRef full_mbarrier(const struct emitter *e, const struct ir_value *stage)
{
    return mbarrier_of(e, ring_of(stage)->gpu, scalar_of(e, stage), false);
}

/* One lane can speak for its warp, but compute-sanitizer reports a race unless each that reads arrives itself. */
static int arriving_lanes(const struct ir_gpu *ring)
{
    return ring->multicast ? CLUSTER_BLOCKS : ring->thread_reads ? WARP_SIZE : 1;
}

/* Copies and plain stores each have an arrival of their own. */
static int filling_arrivals(const struct ir_gpu *ring)
{
    return ring->fill == FILL_TMA ? 1 : ring->fill == FILL_TESTED ? 2 * WARPGROUP_SIZE : WARPGROUP_SIZE;
}

static void define_cursor(struct emitter *e, const struct ir_op *op)
{
    LLVMValueRef *cursor = new_values(e, 2);
    cursor[NUMBER] = new_variable(e, int32(e, 0));
    cursor[PHASE] = new_variable(e, int32(e, 0));
    define(e, op->results[0], cursor);
}

static void emit_ring(struct emitter *e, const struct ir_op *op)
{
    const struct ir_gpu *ring = op->gpu;
    define_cursor(e, op);
    LLVMBasicBlockRef after = begin_when(e, is_first_thread(e));
    for (int stage = 0; stage < ring->stages; stage++) {
        HW(e, mbarrier_init, mbarrier_of(e, ring, int32(e, stage), false), filling_arrivals(ring));
        HW(e, mbarrier_init, mbarrier_of(e, ring, int32(e, stage), true),
           arriving_lanes(ring) << (e->s->thread_bits - LANE_BITS));
    }
    end_when(e, after);
}

static LLVMValueRef *take_stage(struct emitter *e, const struct ir_value *ring)
{
    LLVMValueRef *cursor = e->values[ring->id], *stage = new_values(e, 2);
    stage[NUMBER] = read_variable(e, cursor[NUMBER]);
    stage[PHASE] = read_variable(e, cursor[PHASE]);
    LLVMValueRef next = compute_const(e, LLVMAdd, stage[NUMBER], 1);
    LLVMValueRef wraps = compare_int(e->unit, LLVMIntEQ, next, ring->op->gpu->stages);
    LLVMBuildStore(e->builder, choose(e->unit, wraps, int32(e, 0), next), cursor[NUMBER]);
    LLVMBuildStore(e->builder, compute(e, LLVMXor, stage[PHASE], LLVMBuildZExt(e->builder, wraps, e->unit->i32, "")),
                   cursor[PHASE]);
    return stage;
}

/* A fresh mbarrier counts as having just completed the phase before its first. */
static void await_empty(struct emitter *e, const struct ir_gpu *ring, const LLVMValueRef *stage)
{
    HW(e, mbarrier_wait, mbarrier_of(e, ring, stage[NUMBER], true), compute_const(e, LLVMXor, stage[PHASE], 1));
}

static void emit_acquire(struct emitter *e, const struct ir_op *op)
{
    const struct ir_value *stage = op->operands[0];
    LLVMBasicBlockRef after = begin_when(e, is_its_warp(e, op));
    await_empty(e, ring_of(stage)->gpu, e->values[stage->id]);
    LLVMBasicBlockRef other_lanes = begin_when(e, is_its_lane(e, op));
    if (op->gpu->bytes)
        HW(e, mbarrier_expect, full_mbarrier(e, stage), op->gpu->bytes);
    end_when(e, other_lanes);
    end_when(e, after);
}

static void emit_commit(struct emitter *e, const struct ir_value *stage)
{
    enum fill fill = ring_of(stage)->gpu->fill;
    if (fill == FILL_CP_ASYNC || fill == FILL_TESTED)
        HW(e, copy_arrive, full_mbarrier(e, stage));
    if (fill == FILL_REGISTERS || fill == FILL_TESTED)
        HW(e, mbarrier_arrive, full_mbarrier(e, stage), NULL, NULL);
}

static void emit_release(struct emitter *e, const struct ir_gpu *ring, const struct ir_value *stage)
{
    LLVMValueRef lane = compute_const(e, LLVMAnd, e->thread, WARP_SIZE - 1), number = scalar_of(e, stage);
    LLVMValueRef arrives = compare_int(e->unit, LLVMIntULT, lane, arriving_lanes(ring));
    HW(e, signal, HW_WARP_SYNC);
    HW(e, mbarrier_arrive, mbarrier_of(e, ring, number, true), ring->multicast ? lane : NULL,
       both(e, arrives, ring_of(stage) ? NULL : compare_int(e->unit, LLVMIntNE, number, NO_STAGE)));
}

static void emit_drain(struct emitter *e, const struct ir_value *ring)
{
    const struct ir_gpu *gpu = ring->op->gpu;
    if (gpu->fill != FILL_TMA) {
        HW(e, signal, HW_COPY_COMMIT);
        HW(e, counted, HW_COPY_WAIT, 0);
    }
    /* A block must outlive the arrivals that its neighbour still has to make at its mbarriers. */
    for (int stage = 0; stage < gpu->stages && gpu->multicast; stage++)
        await_empty(e, gpu, take_stage(e, ring));
}

static void emit_mailbox(struct emitter *e, const struct ir_op *op)
{
    define_cursor(e, op);
    LLVMBasicBlockRef after = begin_when(e, is_first_thread(e));
    HW(e, mbarrier_init, int32(e, MAILBOX_POSTED), 1);
    HW(e, mbarrier_init, int32(e, MAILBOX_TAKEN), op->gpu->count);
    end_when(e, after);
}

static LLVMValueRef next_message_phase(struct emitter *e, const struct ir_op *op)
{
    LLVMValueRef variable = e->values[op->operands[0]->id][PHASE], phase = read_variable(e, variable);
    LLVMBuildStore(e->builder, compute_const(e, LLVMXor, phase, 1), variable);
    return phase;
}

static void emit_send(struct emitter *e, const struct ir_op *op)
{
    LLVMValueRef phase = next_message_phase(e, op), words[2];
    LLVMBasicBlockRef after = begin_when(e, is_first_thread(e));
    HW(e, mbarrier_wait, int32(e, MAILBOX_TAKEN), compute_const(e, LLVMXor, phase, 1));
    if (op->noperands > 1) {
        LLVMValueRef scalar = scalar_of(e, op->operands[1]);
        pack_words(e, op->operands[1]->dtype, &scalar, 1, words);
        HW(e, shared_store, int32(e, MAILBOX_VALUE), dtype_size(op->operands[1]->dtype), words, NULL);
    }
    HW(e, mbarrier_arrive, int32(e, MAILBOX_POSTED), NULL, NULL);
    end_when(e, after);
    HW(e, signal, HW_WARP_SYNC);
}

static void emit_receive(struct emitter *e, const struct ir_op *op)
{
    HW(e, mbarrier_wait, int32(e, MAILBOX_POSTED), next_message_phase(e, op));
    if (op->nresults) {
        LLVMValueRef scalar, words[2];
        HW(e, shared_load, int32(e, MAILBOX_VALUE), dtype_size(op->results[0]->dtype), words);
        unpack_words(e, op->results[0]->dtype, words, 1, &scalar);
        define_scalar(e, op->results[0], scalar);
    }
    HW(e, mbarrier_arrive, int32(e, MAILBOX_TAKEN), NULL, NULL);
}

static void emit_barrier(struct emitter *e, enum barrier among)
{
    if (among == BARRIER_CLUSTER)
        HW(e, signal, HW_CLUSTER_SYNC);
    else if (among == BARRIER_BLOCK)
        HW(e, barrier, int32(e, BLOCK_BARRIER), e->launch->threads, true);
    else if (among == BARRIER_WARP || e->s->thread_bits == LANE_BITS)
        HW(e, signal, HW_WARP_SYNC);
    else
        HW(e, barrier, int32(e, CONSUMER_BARRIER), 1 << e->s->thread_bits, true);
}

static void emit_fence(struct emitter *e, const struct ir_gpu *fence)
{
    static const enum hw_signal signals[] = { HW_FENCE_ASYNC_PROXY, HW_FENCE_GLOBAL_PROXY, HW_FENCE_MBARRIER_INIT };
    if (fence->kind < FENCE_BLOCK) {
        HW(e, signal, signals[fence->kind]);
        return;
    }
    LLVMBasicBlockRef after = begin_when(e, owns_elements(e, &(struct layout){ .threads = fence->layout }));
    HW(e, fence, SCOPE_BLOCK + (fence->kind - FENCE_BLOCK));
    end_when(e, after);
}

/* Each warpgroup waits at a barrier of its own, at which the other arrives. */
static void emit_ping_pong(struct emitter *e, enum ir_opcode code)
{
    LLVMValueRef own = compute_const(e, LLVMLShr, e->warp, WARPGROUP_BITS - LANE_BITS);
    LLVMBasicBlockRef after =
        begin_when(e, code == IR_PING_PONG_START ? compare_int(e->unit, LLVMIntNE, own, 0) : NULL);
    LLVMValueRef whose = compute_const(e, LLVMXor, own, code != IR_PING_PONG_WAIT);
    HW(e, barrier, compute_const(e, LLVMAdd, whose, FIRST_PING_PONG_BARRIER), 2 * WARPGROUP_SIZE,
       code == IR_PING_PONG_WAIT);
    end_when(e, after);
}

void emit_sync_op(struct emitter *e, const struct ir_op *op)
{
    const struct ir_value *first = op->noperands ? op->operands[0] : NULL;
    switch (op->code) {
    case IR_RING:
        emit_ring(e, op);
        break;
    case IR_STAGE_TAKE:
        define(e, op->results[0], take_stage(e, first));
        break;
    case IR_STAGE_ACQUIRE:
        emit_acquire(e, op);
        break;
    case IR_STAGE_COMMIT:
        emit_commit(e, first);
        break;
    case IR_STAGE_WAIT:
        HW(e, mbarrier_wait, full_mbarrier(e, first), e->values[first->id][PHASE]);
        break;
    case IR_STAGE_RELEASE:
        emit_release(e, first->op->gpu, op->operands[1]);
        break;
    case IR_RING_DRAIN:
        emit_drain(e, first);
        break;
    case IR_MAILBOX:
        emit_mailbox(e, op);
        break;
    case IR_SEND:
        emit_send(e, op);
        break;
    case IR_RECEIVE:
        emit_receive(e, op);
        break;
    case IR_STORE_WAIT:
        HW(e, counted, op->gpu->writing ? HW_TMA_WAIT : HW_TMA_WAIT_READ, op->gpu->count);
        break;
    case IR_BARRIER:
        emit_barrier(e, op->gpu->among);
        break;
    case IR_FENCE:
        emit_fence(e, op->gpu);
        break;
    case IR_GRID_WAIT:
    case IR_GRID_LAUNCH_DEPENDENTS:
        HW(e, signal, op->code == IR_GRID_WAIT ? HW_GRID_WAIT : HW_GRID_LAUNCH_DEPENDENTS);
        break;
    case IR_PING_PONG_START:
    case IR_PING_PONG_WAIT:
    case IR_PING_PONG_SIGNAL:
        emit_ping_pong(e, op->code);
        break;
    default:
        job_fail(e->unit->job, op, "internal error: %s has not been lowered", ir_op_table[op->code].text);
    }
}

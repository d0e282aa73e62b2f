/* Both ends of the rings. Each slot has a "full" mbarrier that the producer completes, and an "empty" one at which
 * every consumer warp arrives. */
#include "compiler/gpu/addressing.h"
#include "compiler/gpu/emit.h"

static LLVMValueRef full_barrier(const struct emitter *e, const struct ring *ring, LLVMValueRef stage)
{
    return compute_const(e, LLVMAdd, compute_const(e, LLVMMul, stage, MBARRIER_BYTES), ring->barriers);
}

static LLVMValueRef empty_barrier(const struct emitter *e, const struct ring *ring, LLVMValueRef stage)
{
    return compute_const(e, LLVMAdd, compute_const(e, LLVMMul, stage, MBARRIER_BYTES),
                         ring->barriers + MBARRIER_BYTES * ring->stages);
}

/* One lane can speak for its warp, but compute-sanitizer reports a race unless each that reads arrives itself. */
static int arriving_lanes(const struct ring *ring)
{
    return ring->is_multicast ? CLUSTER_BLOCKS : ring->is_read_by_threads ? WARP_SIZE : 1;
}

/* Copies and plain stores each have an arrival of their own. */
static int filling_arrivals(const struct ring *ring)
{
    return ring->fill == FILL_TMA ? 1 : ring->fill == FILL_TESTED_COPY ? 2 * WARPGROUP_SIZE : WARPGROUP_SIZE;
}

void emit_ring_setup(struct emitter *e)
{
    const struct plan *plan = e->plan;
    e->cursors = ARENA_ARRAY(e->arena, struct ring_cursor, plan->ring_count);
    e->batches = ARENA_ARRAY(e->arena, struct batch_state, plan->batch_count);
    for (int i = 0; i < plan->ring_count; i++)
        e->cursors[i] = (struct ring_cursor){ new_variable(e, int32(e, 0)), new_variable(e, int32(e, 0)) };
    for (int i = 0; i < plan->batch_count; i++)
        e->batches[i].previous_stage = new_variable(e, int32(e, 0));

    if (plan->has_mailbox)
        prepare_mailbox(e);

    LLVMBasicBlockRef after = begin_when(e, compare_int(e->unit, LLVMIntEQ, e->thread, 0));
    for (int i = 0; i < plan->launch.tensor_map_count; i++)
        HW(e, tma_prefetch_map, i);
    for (int i = 0; i < plan->ring_count; i++) {
        const struct ring *ring = plan->rings[i];
        for (int stage = 0; stage < ring->stages; stage++) {
            HW(e, mbarrier_init, full_barrier(e, ring, int32(e, stage)), filling_arrivals(ring));
            HW(e, mbarrier_init, empty_barrier(e, ring, int32(e, stage)),
               arriving_lanes(ring) << (plan->thread_bits - LANE_BITS));
        }
    }
    if (plan->launch.tensor_map_count) {
        HW(e, signal, HW_FENCE_MBARRIER_INIT);
        HW(e, signal, HW_FENCE_ASYNC_PROXY);
    }
    end_when(e, after);
    if (plan->launch.cluster > 1)
        HW(e, signal, HW_CLUSTER_SYNC);
    else
        HW(e, barrier, int32(e, BARRIER_START), plan->launch.threads, true);
}

static void take_next_slot(struct emitter *e, const struct ring *ring, struct batch_state *state)
{
    const struct ring_cursor *cursor = &e->cursors[ring->index];
    state->stage = read_variable(e, cursor->stage);
    state->phase = read_variable(e, cursor->phase);
    LLVMValueRef next = compute_const(e, LLVMAdd, state->stage, 1);
    LLVMValueRef wraps = compare_int(e->unit, LLVMIntEQ, next, ring->stages);
    LLVMBuildStore(e->builder, choose(e->unit, wraps, int32(e, 0), next), cursor->stage);
    LLVMBuildStore(e->builder, compute(e, LLVMXor, state->phase, LLVMBuildZExt(e->builder, wraps, e->unit->i32, "")),
                   cursor->phase);
}

/* A fresh barrier counts as having just completed the phase before its first. */
static void await_empty(struct emitter *e, const struct ring *ring, const struct batch_state *state)
{
    HW(e, mbarrier_wait, empty_barrier(e, ring, state->stage), compute_const(e, LLVMXor, state->phase, 1));
}

void drain_rings(struct emitter *e)
{
    if (e->plan->producer_uses_threads) {
        HW(e, signal, HW_COPY_COMMIT);
        HW(e, counted, HW_COPY_WAIT, 0);
    }
    /* A block must outlive the arrivals that its neighbour still has to make at its barriers. */
    for (int i = 0; i < e->plan->ring_count; i++) {
        const struct ring *ring = e->plan->rings[i];
        for (int stage = 0; stage < ring->stages && ring->is_multicast; stage++) {
            struct batch_state state;
            take_next_slot(e, ring, &state);
            await_empty(e, ring, &state);
        }
    }
}

struct shared_operand staged_operand(struct emitter *e, const struct ir_op *load)
{
    const struct staged_load *staged = plan_of(load)->staged;
    const struct ring *ring = staged->batch->ring;
    LLVMValueRef slot = compute_const(e, LLVMMul, e->batches[staged->batch->index].stage, ring->slot_bytes);
    return (struct shared_operand){ compute_const(e, LLVMAdd, slot, ring->offset + staged->offset), staged->panels,
                                    staged->batch, -1 };
}

static void produce(struct emitter *e, const struct ir_op *load)
{
    const struct batch *batch = plan_of(load)->staged->batch;
    const struct batch_state *state = &e->batches[batch->index];
    enum fill fill = batch->ring->fill;
    bool one_thread = fill == FILL_TMA && e->plan->producer_uses_threads;
    LLVMBasicBlockRef after = begin_when(e, one_thread ? compare_int(e->unit, LLVMIntEQ, e->thread, 0) : NULL);
    LLVMValueRef full = full_barrier(e, batch->ring, state->stage);
    if (load == batch->loads[0]) {
        await_empty(e, batch->ring, state);
        int bytes = 0;
        for (int i = 0; i < batch->load_count; i++)
            bytes += dtype_size(access_dtype(batch->loads[i])) << index_bit_count(&batch->loads[i]->as.access.shape);
        if (fill == FILL_TMA)
            HW(e, mbarrier_expect, full, bytes);
    }
    if (fill == FILL_TMA)
        emit_tma_load(e, load, staged_operand(e, load).base, full);
    else
        fill_with_threads(e, load);
    bool arrives = load == batch->loads[batch->load_count - 1] && fill != FILL_TMA;
    if (arrives && fill != FILL_THROUGH_REGISTERS)
        HW(e, copy_arrive, full);
    if (arrives && fill != FILL_COPY)
        HW(e, mbarrier_arrive, full, NULL, NULL);
    end_when(e, after);
}

void emit_staged_load(struct emitter *e, const struct ir_op *load)
{
    const struct batch *batch = plan_of(load)->staged->batch;
    if (load == batch->loads[0])
        take_next_slot(e, batch->ring, &e->batches[batch->index]);
    if (e->is_producer)
        produce(e, load);
}

/* The producer cannot reach `awaited` while a running product holds a slot that it needs on the way. */
static void make_way_for(struct emitter *e, const struct batch *awaited)
{
    for (int i = 0; i < awaited->index && e->running_count; i++)
        if (e->batches[i].is_finished && awaited->index - i >= e->plan->batches[i]->ring->stages)
            wait_for_products(e, 0);
}

void await_batches(struct emitter *e, const struct ir_op *user)
{
    for (int i = 0; i < e->plan->batch_count; i++) {
        const struct batch *batch = e->plan->batches[i];
        if (batch->first_user != user)
            continue;
        make_way_for(e, batch);
        HW(e, mbarrier_wait, full_barrier(e, batch->ring, e->batches[i].stage), e->batches[i].phase);
        if (batch->ring->fill != FILL_TMA && has_wgmma(&e->plan->job->target))
            HW(e, signal, HW_FENCE_ASYNC_PROXY);
    }
}

void release_slot(struct emitter *e, const struct ring *ring, LLVMValueRef stage, LLVMValueRef predicate)
{
    LLVMValueRef lane = compute_const(e, LLVMAnd, e->thread, WARP_SIZE - 1);
    LLVMValueRef arrives = compare_int(e->unit, LLVMIntULT, lane, arriving_lanes(ring));
    /* An arrival orders these threads' reads only within their own proxy, and TMA writes through another. */
    if (ring->fill == FILL_TMA && ring->is_read_by_threads)
        HW(e, signal, HW_FENCE_ASYNC_PROXY);
    HW(e, signal, HW_WARP_SYNC);
    HW(e, mbarrier_arrive, empty_barrier(e, ring, stage), ring->is_multicast ? lane : NULL,
       both(e, arrives, predicate));
}

static bool is_being_read(const struct emitter *e, const struct batch *batch)
{
    for (int i = 0; i < e->running_count; i++)
        if (e->running[i].operands[MMA_A].batch == batch || e->running[i].operands[MMA_B].batch == batch)
            return true;
    return false;
}

void release_finished_batches(struct emitter *e)
{
    for (int i = 0; i < e->plan->batch_count; i++) {
        if (e->batches[i].is_finished && !is_being_read(e, e->plan->batches[i])) {
            release_slot(e, e->plan->batches[i]->ring, e->batches[i].stage, NULL);
            e->batches[i].is_finished = false;
        }
    }
}

void finish_batches(struct emitter *e, const struct ir_op *user)
{
    if (user->code == IR_MMA && plan_of(user)->mma->stays_running)
        return; /* it gives its slots back a step late */
    for (int i = 0; i < e->plan->batch_count; i++)
        e->batches[i].is_finished |= e->plan->batches[i]->last_user == user;
    release_finished_batches(e);
}

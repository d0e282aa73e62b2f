/* The kernel's frame: which role a thread has, and which of the grid's blocks it runs. */
#include "compiler/gpu/emit.h"

#include <stddef.h>

static LLVMValueRef header_axis(struct emitter *e, size_t field, int axis)
{
    return HW(e, parameter, (int)(field + sizeof(int32_t) * axis), e->unit->i32);
}

static void set_bids(struct emitter *e, const LLVMValueRef *positions)
{
    for (int axis = 0; axis < 3; axis++)
        e->bids[axis] =
            compute(e, LLVMAdd, positions[axis], header_axis(e, offsetof(struct launch_header, first), axis));
}

/* Returns the quotient, and leaves the remainder. */
static LLVMValueRef divide(const struct emitter *e, LLVMValueRef *dividend, LLVMValueRef divisor)
{
    LLVMValueRef quotient = compute(e, LLVMUDiv, *dividend, divisor);
    *dividend = compute(e, LLVMSub, *dividend, compute(e, LLVMMul, quotient, divisor));
    return quotient;
}

static void place_block(struct emitter *e, LLVMValueRef number, const LLVMValueRef *counts)
{
    LLVMValueRef positions[3], rows = counts[0], first_row = int32(e, 0);
    positions[2] = divide(e, &number, compute(e, LLVMMul, counts[0], counts[1]));
    if (e->plan->block_order == ORDER_GROUPED) {
        LLVMValueRef height = smaller(e, counts[0], int32(e, e->plan->group_rows));
        first_row = compute(e, LLVMMul, divide(e, &number, compute(e, LLVMMul, height, counts[1])), height);
        rows = smaller(e, compute(e, LLVMSub, counts[0], first_row), height);
    }
    positions[1] = divide(e, &number, rows);
    positions[0] = compute(e, LLVMAdd, first_row, number);
    if (e->plan->block_order == ORDER_BALANCED) /* the longest first, so that the last round is short */
        positions[0] = compute(e, LLVMSub, compute_const(e, LLVMSub, counts[0], 1), positions[0]);
    if (e->plan->launch.cluster > 1)
        positions[0] = smaller(e, positions[0],
                               compute_const(e, LLVMSub, header_axis(e, offsetof(struct launch_header, count), 0), 1));
    set_bids(e, positions);
}

static void emit_persistent_loop(struct emitter *e)
{
    LLVMValueRef counts[3], own = HW(e, read_register, HW_BLOCK_X), stride = HW(e, read_register, HW_BLOCK_COUNT_X);
    for (int axis = 0; axis < 3; axis++)
        counts[axis] = header_axis(e, offsetof(struct launch_header, count), axis);
    counts[0] = compute_const(e, LLVMAnd, compute_const(e, LLVMAdd, counts[0], e->plan->launch.cluster - 1),
                              -e->plan->launch.cluster);
    LLVMValueRef total = compute(e, LLVMMul, compute(e, LLVMMul, counts[0], counts[1]), counts[2]);

    /* Going to and fro, the steps from one block to the next add up to two strides. */
    LLVMValueRef turn = compute_const(e, LLVMSub, compute_const(e, LLVMShl, compute(e, LLVMSub, stride, own), 1), 1);
    LLVMValueRef first[] = { own, e->plan->block_order == ORDER_BALANCED ? turn : stride };
    struct cycle cycle = begin_cycle(e, first, 2);
    e->loop_depth++;
    place_block(e, cycle.values[0], counts);
    emit_body(e);
    if (e->plan->launch.workspace_bytes && !e->is_producer)
        emit_barrier(e);
    e->loop_depth--;
    LLVMValueRef next[] = { compute(e, LLVMAdd, cycle.values[0], cycle.values[1]), stride };
    if (e->plan->block_order == ORDER_BALANCED)
        next[1] = compute(e, LLVMSub, compute_const(e, LLVMShl, stride, 1), cycle.values[1]);
    end_cycle(e, &cycle, next, compare(e->unit, LLVMIntULT, next[0], total));
}

static void emit_blocks(struct emitter *e)
{
    if (e->plan->launch.schedule == SCHEDULE_PERSISTENT) {
        emit_persistent_loop(e);
        return;
    }
    set_bids(e, (LLVMValueRef[]){ HW(e, read_register, HW_BLOCK_X), HW(e, read_register, HW_BLOCK_Y),
                                  HW(e, read_register, HW_BLOCK_Z) });
    emit_body(e);
}

static void emit_producer(struct emitter *e)
{
    const struct plan *plan = e->plan;
    LLVMValueRef thread = e->thread;
    LLVMBasicBlockRef other_warps = NULL, other_lanes = NULL;
    if (plan->producer_registers)
        HW(e, counted, HW_FEWER_REGISTERS, plan->producer_registers);
    if (!plan->producer_uses_threads) {
        other_warps = begin_when(e, compare_int(e->unit, LLVMIntEQ, e->warp, 1 << (plan->thread_bits - LANE_BITS)));
        other_lanes = begin_when(e, e->hw.call->elect(&e->hw));
    }
    e->is_producer = true;
    e->thread = compute_const(e, LLVMAnd, thread, WARPGROUP_SIZE - 1);
    emit_blocks(e);
    e->thread = thread;
    e->is_producer = false;
    drain_rings(e);
    end_when(e, other_lanes);
    end_when(e, other_warps);
}

static void emit_consumers(struct emitter *e)
{
    if (e->plan->consumer_registers)
        HW(e, counted, HW_MORE_REGISTERS, e->plan->consumer_registers);
    if (e->plan->takes_turns)
        start_turns(e);
    prepare_tma_stores(e);
    emit_blocks(e);
    finish_tma_stores(e);
}

int emit_kernel(struct unit *unit, struct plan *plan)
{
    struct emitter emitter = {
        .unit = unit,
        .arena = plan->arena,
        .builder = unit->builder,
        .hw = { unit, plan->job->target.kind == TARGET_PTX ? &hw_ptx : &hw_emulated },
        .plan = plan,
        .forms = ARENA_ARRAY(plan->arena, struct form *, plan->kernel->value_count),
        .loose_values = ARENA_ARRAY(plan->arena, LLVMValueRef, plan->kernel->value_count),
        .shared_bytes = plan->ring_bytes,
    }, *e = &emitter;
    int parameter_bytes = (int)(sizeof(struct launch_header) + sizeof(uint64_t) * plan->kernel->slot_count);
    HW(e, begin_kernel, &plan->launch, parameter_bytes, plan->min_blocks);
    e->thread = HW(e, read_register, HW_THREAD);
    e->warp = compute_const(e, LLVMLShr, e->thread, LANE_BITS);
    if (has_wgmma(&plan->job->target) && (plan->batch_count || plan->has_products))
        e->warp = HW(e, shuffle, HW_SHUFFLE_INDEX, e->warp, int32(e, 0)); /* tells ptxas that it is uniform */
    if (plan->batch_count) {
        emit_ring_setup(e);
        struct branch roles =
            begin_branch(e, compare_int(e->unit, LLVMIntUGE, e->warp, 1 << (plan->thread_bits - LANE_BITS)));
        emit_producer(e);
        begin_otherwise(e, &roles, NULL);
        emit_consumers(e);
        end_branch(e, &roles, NULL, 0);
    } else {
        emit_consumers(e);
    }
    LLVMBuildRetVoid(e->builder);
    return e->shared_bytes;
}

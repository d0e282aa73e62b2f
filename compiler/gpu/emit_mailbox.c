/* Scalars that only the consumers can work out reach the producer one at a time, through shared memory. */
#include "compiler/gpu/emit.h"

void prepare_mailbox(struct emitter *e)
{
    e->mailbox_phase = new_variable(e, int32(e, 0));
    LLVMBasicBlockRef after = begin_when(e, compare_int(e->unit, LLVMIntEQ, e->thread, 0));
    HW(e, mbarrier_init, int32(e, MAILBOX_POSTED), 1);
    HW(e, mbarrier_init, int32(e, MAILBOX_TAKEN), e->plan->producer_uses_threads ? WARPGROUP_SIZE : 1);
    end_when(e, after);
}

/* With no value, the producer learns only that the consumers have come this far. */
static void post(struct emitter *e, const struct ir_value *value, LLVMValueRef phase)
{
    LLVMValueRef scalar = value ? scalar_of(e, value) : NULL, words[2];
    if (value)
        pack_words(e, value->dtype, &scalar, 1, words);
    /* The producer may need a slot, or the other warpgroup its turn, before the mailbox is emptied. */
    wait_for_products(e, 0);
    pass_turn(e);
    LLVMBasicBlockRef after = begin_when(e, compare_int(e->unit, LLVMIntEQ, e->thread, 0));
    HW(e, mbarrier_wait, int32(e, MAILBOX_TAKEN), compute_const(e, LLVMXor, phase, 1));
    if (value)
        HW(e, shared_store, int32(e, MAILBOX_VALUE), dtype_size(value->dtype), words, NULL);
    HW(e, mbarrier_arrive, int32(e, MAILBOX_POSTED), NULL, NULL);
    end_when(e, after);
    HW(e, signal, HW_WARP_SYNC);
}

static void take(struct emitter *e, const struct ir_value *value, LLVMValueRef phase)
{
    LLVMValueRef *scalar = new_values(e, 1), words[2];
    HW(e, mbarrier_wait, int32(e, MAILBOX_POSTED), phase);
    if (value) {
        HW(e, shared_load, int32(e, MAILBOX_VALUE), dtype_size(value->dtype), words);
        unpack_words(e, value->dtype, words, 1, scalar);
        define(e, value, scalar, layout_of(e, value));
    }
    HW(e, mbarrier_arrive, int32(e, MAILBOX_TAKEN), NULL, NULL);
}

void hand_over(struct emitter *e, const struct ir_op *op)
{
    for (int i = 0; i < op->nresults; i++) {
        bool is_needed = plan_value(e->plan, op->results[i])->for_producer;
        if (!is_needed && !plan_of(op)->acquires)
            continue;
        LLVMValueRef phase = read_variable(e, e->mailbox_phase);
        (e->is_producer ? take : post)(e, is_needed ? op->results[i] : NULL, phase);
        LLVMBuildStore(e->builder, compute_const(e, LLVMXor, phase, 1), e->mailbox_phase);
    }
    if (e->is_producer && plan_of(op)->acquires && e->plan->launch.tensor_map_count)
        HW(e, signal, HW_FENCE_GLOBAL_PROXY); /* so that TMA too sees what was acquired */
}

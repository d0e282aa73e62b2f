/* Hopper's asynchronous matrix products. Each is waited for as late as possible: at the first use of its result. */
#include "compiler/gpu/emit.h"

static LLVMValueRef warpgroup(const struct emitter *e)
{
    return compute_const(e, LLVMLShr, e->warp, WARPGROUP_BITS - LANE_BITS);
}

static void signal_other_warpgroup(struct emitter *e)
{
    LLVMValueRef other = compute_const(e, LLVMXor, warpgroup(e), 1);
    HW(e, barrier, compute_const(e, LLVMAdd, other, BARRIER_FIRST_TURN), 2 * WARPGROUP_SIZE, false);
}

void start_turns(struct emitter *e)
{
    LLVMBasicBlockRef after = begin_when(e, compare_int(e->unit, LLVMIntNE, warpgroup(e), 0));
    signal_other_warpgroup(e);
    end_when(e, after);
}

static void take_turn(struct emitter *e)
{
    HW(e, barrier, compute_const(e, LLVMAdd, warpgroup(e), BARRIER_FIRST_TURN), 2 * WARPGROUP_SIZE, true);
    e->has_turn = true;
}

void pass_turn(struct emitter *e)
{
    if (e->has_turn)
        signal_other_warpgroup(e);
    e->has_turn = false;
}

/* One instruction's part of the accumulator, in that instruction's order. */
static LLVMValueRef *gather_accumulator(const struct emitter *e, const struct mma_plan *plan,
                                        const LLVMValueRef *registers, uint32_t index)
{
    LLVMValueRef *acc = new_values(e, plan->n_extent / 2);
    for (int i = 0; i < plan->n_extent / 2; i++)
        acc[i] = registers[accumulator_register(plan, index, i)];
    return acc;
}

static void scatter_accumulator(const struct mma_plan *plan, LLVMValueRef *registers, uint32_t index,
                                const LLVMValueRef *acc)
{
    for (int i = 0; i < plan->n_extent / 2; i++)
        registers[accumulator_register(plan, index, i)] = acc[i];
}

/* The accumulator's register bits that tell one instruction's part from another's. */
static uint32_t instruction_bits(const struct mma_plan *plan)
{
    const struct mma_axes *axes = &plan->axes[MMA_ACC];
    return layout_register_bits(&plan->layouts[MMA_ACC]) &
           (axes->batch | steps_from(axes->m, WGMMA_M) | steps_from(axes->n, plan->n_extent));
}

static void pin_accumulator(struct emitter *e, const struct mma_plan *plan, LLVMValueRef *registers)
{
    uint32_t index = 0;
    do {
        LLVMValueRef *acc = gather_accumulator(e, plan, registers, index);
        HW(e, pin, acc, plan->n_extent / 2);
        scatter_accumulator(plan, registers, index, acc);
    } while ((index = next_subset(index, instruction_bits(plan))));
}

void wait_for_products(struct emitter *e, int keep)
{
    int done = e->running_count - keep;
    if (done <= 0)
        return;
    pass_turn(e);
    HW(e, counted, HW_WGMMA_WAIT, keep);
    for (int i = 0; i < e->running_count; i++) {
        struct running_product *product = &e->running[i];
        if (i >= done) {
            e->running[i - done] = *product;
            continue;
        }
        pin_accumulator(e, plan_of(product->op)->mma, product->registers);
        release_operand(e, &product->operands[MMA_A]);
        release_operand(e, &product->operands[MMA_B]);
    }
    e->running_count = keep;
    release_finished_batches(e);
}

void wait_for_value(struct emitter *e, const struct ir_value *value)
{
    for (int i = e->running_count - 1; i >= 0; i--) {
        if (e->running[i].op->results[0] == value) {
            wait_for_products(e, e->running_count - 1 - i);
            return;
        }
    }
}

void wait_before_defining(struct emitter *e, const struct ir_value *value)
{
    for (int i = 0; i < e->running_count; i++) {
        struct linear_map map;
        const struct ir_value *left = plan_origin(e->plan, e->running[i].op->operands[MMA_A], &map);
        const struct ir_op *loop = left->op ? NULL : left->block->owner;
        struct ir_value *next = loop ? *ir_yielded(left->block, left->index - (loop->code == IR_FOR)) : NULL;
        if (next && plan_origin(e->plan, next, &map) == value)
            wait_for_value(e, e->running[i].op->results[0]);
    }
}

/* Products run on through a branch that leaves them alone. */
void wait_before_control(struct emitter *e, const struct ir_op *op)
{
    pass_turn(e);
    for (int i = plan_of(op)->position; i < plan_of(op)->end && e->running_count; i++) {
        const struct ir_op *inner = e->plan->ops[i];
        if (ir_is_loop(inner) || inner->code == IR_MMA || plan_of(inner)->staged || plan_of(inner)->hands_over)
            wait_for_products(e, 0);
        for (int j = 0; j < inner->noperands; j++) {
            struct linear_map map;
            wait_for_value(e, plan_origin(e->plan, inner->operands[j], &map));
        }
    }
}

struct descriptor {
    LLVMValueRef low; /* for the operand's first element in this warpgroup */
    uint64_t high;
    bool mn_major;
};

static struct descriptor describe(struct emitter *e, const struct ir_op *op, int role,
                                  const struct shared_operand *operand)
{
    const struct layout *layout = &plan_of(op)->mma->layouts[role];
    struct descriptor_form form;
    mma_descriptor_form(op, role, &operand->panels, &form);
    struct linear_map by_warpgroup = { .bits = layout->threads.bits - WARPGROUP_BITS };
    for (int i = 0; i < by_warpgroup.bits; i++)
        by_warpgroup.image[i] = map_apply(&operand->panels.plain, layout->threads.image[WARPGROUP_BITS + i]);
    LLVMValueRef address =
        compute(e, LLVMAdd, e->hw.call->shared_base(&e->hw), emit_map(e, &by_warpgroup, warpgroup(e)));
    address = compute_const(e, LLVMLShr, compute(e, LLVMAdd, address, operand->base), 4);
    uint64_t swizzle = 8 - log2_of(operand->panels.width);
    return (struct descriptor){ compute_const(e, LLVMAdd, address, form.leading_bytes >> 4 << 16),
                                (uint64_t)(form.stride_bytes >> 4) << 32 | swizzle << 62, form.mn_major };
}

static LLVMValueRef descriptor_at(const struct emitter *e, const struct descriptor *descriptor,
                                  const struct shared_operand *operand, uint32_t index)
{
    LLVMValueRef low = compute_const(e, LLVMAdd, descriptor->low, map_apply(&operand->panels.plain, index) >> 4);
    return compute_const(e, LLVMOr, LLVMBuildZExt(e->builder, low, e->unit->i64, ""), (int64_t)descriptor->high);
}

static bool is_zero(const struct ir_value *value)
{
    return ir_defined_by(value, IR_CONST) && value->op->as.bits == 0;
}

/* The index bits of A that tell one instruction's part from another's. */
static uint32_t left_operand_steps(const struct ir_op *op)
{
    const struct mma_plan *plan = plan_of(op)->mma;
    return steps_from(plan->axes[MMA_A].k, MMA_K_BYTES / dtype_size(op->operands[MMA_A]->dtype)) |
           mma_translate(&plan->axes[MMA_ACC], &plan->axes[MMA_A], instruction_bits(plan));
}

/* Packs the whole of A, an instruction's four words after another's, in the order that `issue` takes them. */
static LLVMValueRef *pack_left_operand(struct emitter *e, const struct ir_op *op)
{
    const struct mma_plan *plan = plan_of(op)->mma;
    const LLVMValueRef *registers = tile_in(e, op->operands[MMA_A], &plan->layouts[MMA_A]);
    uint32_t steps = left_operand_steps(op), index = 0;
    int count = 0;
    LLVMValueRef *words = new_values(e, 4 << __builtin_popcount(steps));
    do {
        operand_fragment(e, op, MMA_A, registers, index, &words[count]);
        count += 4;
    } while ((index = next_subset(index, steps)));
    /* The assembler may reuse these registers once the product is over, even if their values are still needed. */
    if (!left_operand_dies(e->plan, op))
        HW(e, renew, words, count);
    HW(e, pin, words, count);
    return words;
}

static void issue(struct emitter *e, const struct running_product *product, const LLVMValueRef *a_words)
{
    const struct ir_op *op = product->op;
    const struct mma_plan *plan = plan_of(op)->mma;
    struct descriptor a = a_words ? (struct descriptor){ 0 } : describe(e, op, MMA_A, &product->operands[MMA_A]);
    struct descriptor b = describe(e, op, MMA_B, &product->operands[MMA_B]);
    uint32_t depth = MMA_K_BYTES / dtype_size(op->operands[MMA_A]->dtype), index = 0;
    uint32_t total = bit(__builtin_popcount(plan->axes[MMA_A].k));
    struct linear_map a_steps = map_keeping(plan->layouts[MMA_A].bits, left_operand_steps(op));
    HW(e, signal, HW_WGMMA_FENCE);
    for (uint32_t k = 0; k < total; k += depth) {
        do {
            uint32_t a_index = mma_operand_index(plan, MMA_A, index, k),
                     b_index = mma_operand_index(plan, MMA_B, index, k);
            struct hw_mma instruction = {
                .a_dtype = op->operands[MMA_A]->dtype,
                .b_dtype = op->operands[MMA_B]->dtype,
                .acc_dtype = op->results[0]->dtype,
                .acc = gather_accumulator(e, plan, product->registers, index),
                .a = a_words ? &a_words[4 * map_apply(&a_steps, a_index)] : NULL,
                .n = plan->n_extent,
                .a_descriptor = a_words ? NULL : descriptor_at(e, &a, &product->operands[MMA_A], a_index),
                .b_descriptor = descriptor_at(e, &b, &product->operands[MMA_B], b_index),
                .a_mn_major = a.mn_major,
                .b_mn_major = b.mn_major,
                .accumulate = LLVMConstInt(e->unit->i1, k || !is_zero(op->operands[MMA_ACC]), false),
            };
            HW(e, wgmma, &instruction);
            scatter_accumulator(plan, product->registers, index, instruction.acc);
        } while ((index = next_subset(index, instruction_bits(plan))));
    }
    HW(e, signal, HW_WGMMA_COMMIT);
    e->shared_was_read = true;
}

static LLVMValueRef *first_accumulator(struct emitter *e, const struct ir_op *op)
{
    const struct mma_plan *plan = plan_of(op)->mma;
    int count = layout_register_count(&plan->layouts[MMA_ACC]);
    LLVMValueRef *registers =
        arena_copy(e->arena, tile_in(e, op->operands[MMA_ACC], &plan->layouts[MMA_ACC]), count, sizeof(LLVMValueRef));
    if (is_zero(op->operands[MMA_ACC])) {
        for (int i = 0; i < count; i++)
            registers[i] = LLVMGetUndef(LLVMTypeOf(registers[i]));
    } else if (!plan->stays_running) {
        pin_accumulator(e, plan, registers);
    }
    return registers;
}

/* Gives back the slots that the product read one step ago, or, with no condition, in its last step. */
static void release_previous_slots(struct emitter *e, const struct ir_op *op, LLVMValueRef condition)
{
    for (int i = 0; i < e->plan->batch_count; i++) {
        struct batch_state *state = &e->batches[i];
        if (e->plan->batches[i]->last_user != op)
            continue;
        release_slot(e, e->plan->batches[i]->ring, read_variable(e, state->previous_stage), condition);
        LLVMBuildStore(e->builder, state->stage, state->previous_stage);
    }
}

void finish_running_loop(struct emitter *e, const struct ir_op *mma, LLVMValueRef *registers)
{
    HW(e, counted, HW_WGMMA_WAIT, 0);
    pin_accumulator(e, plan_of(mma)->mma, registers);
    release_previous_slots(e, mma, NULL);
}

void emit_wgmma(struct emitter *e, const struct ir_op *op)
{
    const struct mma_plan *plan = plan_of(op)->mma;
    struct running_product product = { .op = op };
    wait_for_products(e, MAX_RUNNING - 1);
    bool a_in_shared = operand_in_shared(e, op, MMA_A, &product.operands[MMA_A]);
    operand_in_shared(e, op, MMA_B, &product.operands[MMA_B]);
    product.registers = first_accumulator(e, op);
    const LLVMValueRef *a_words = a_in_shared ? NULL : pack_left_operand(e, op);
    if (plan->takes_turn)
        take_turn(e);
    issue(e, &product, a_words);
    if (plan->passes_turn)
        pass_turn(e);

    struct form *form = add_form(e, op->results[0]);
    form->layout = plan->layouts[MMA_ACC];
    form->registers = product.registers;
    if (!plan->stays_running) {
        e->running[e->running_count++] = product;
        return;
    }
    HW(e, counted, HW_WGMMA_WAIT, 1);
    release_previous_slots(e, op, compare_int(e->unit, LLVMIntNE, scalar_of(e, op->block->args[0]), 0));
    if (plan_of(op)->hides_store)
        advance_waiting_store(e, plan_of(op)->hides_store);
}

/* Hopper's asynchronous MMAs. */
#include "compiler/gpu/emit/emit.h"
#include "compiler/gpu/layout/mma.h"

/* The accumulator's register bits that tell one instruction's part from another's. */
static uint32_t instruction_bits(const struct mma_form *form)
{
    const struct mma_axes *axes = &form->axes[MMA_ACC];
    return layout_register_bits(&form->layouts[MMA_ACC]) &
           (axes->batch | steps_from(axes->m, WGMMA_M) | steps_from(axes->n, form->n_extent));
}

/* The part after the one at `index` that is needed; zero after the last. */
static uint32_t next_part(const struct mma_form *form, uint32_t index)
{
    do
        index = next_subset(index, instruction_bits(form));
    while (!mma_is_needed(form, index));
    return index;
}

static int part_count(const struct mma_form *form)
{
    int count = 1;
    for (uint32_t index = next_part(form, 0); index; index = next_part(form, index))
        count++;
    return count;
}

/* The accumulator's registers: one instruction's part after another's, each in that instruction's order. */
static LLVMValueRef *gather_accumulator(const struct emitter *e, const struct mma_form *form,
                                        const LLVMValueRef *registers)
{
    LLVMValueRef *acc = new_values(e, part_count(form) * form->width / 2), *next = acc;
    uint32_t index = 0;
    do {
        for (int i = 0; i < form->width / 2; i++)
            *next++ = registers[mma_accumulator_register(form, index, i)];
    } while ((index = next_part(form, index)));
    return acc;
}

/* The registers that no instruction has get zeros, which cost nothing to keep. */
static void scatter_accumulator(const struct mma_form *form, LLVMValueRef *registers, const LLVMValueRef *acc)
{
    uint32_t index = 0;
    for (int reg = 0; reg < layout_register_count(&form->layouts[MMA_ACC]); reg++)
        registers[reg] = LLVMConstNull(LLVMTypeOf(*acc));
    do {
        for (int i = 0; i < form->width / 2; i++)
            registers[mma_accumulator_register(form, index, i)] = *acc++;
    } while ((index = next_part(form, index)));
}

static void pin_accumulator(struct emitter *e, const struct mma_form *form, LLVMValueRef *registers)
{
    LLVMValueRef *acc = gather_accumulator(e, form, registers);
    for (int part = 0; part < part_count(form); part++)
        HW(e, pin, &acc[part * form->width / 2], form->width / 2);
    scatter_accumulator(form, registers, acc);
}

struct descriptor {
    LLVMValueRef low; /* for the operand's first element in this warpgroup */
    uint64_t high;
    const struct linear_map *offsets;
    bool mn_major;
};

static struct descriptor describe(struct emitter *e, const struct ir_op *op, const struct mma_form *form, int role)
{
    const struct ir_value *tile = op->operands[role];
    const struct layout *layout = &form->layouts[role];
    struct panels panels = panels_of(tile);
    struct descriptor_form how;
    mma_descriptor_form(op, role, &panels, &how);
    struct linear_map by_warpgroup = { .bits = layout->threads.bits - WARPGROUP_BITS };
    for (int i = 0; i < by_warpgroup.bits; i++)
        by_warpgroup.image[i] = map_apply(&panels.plain, layout->threads.image[WARPGROUP_BITS + i]);
    LLVMValueRef warpgroup = compute_const(e, LLVMLShr, e->warp, WARPGROUP_BITS - LANE_BITS);
    LLVMValueRef address = compute(e, LLVMAdd, e->hw.call->shared_base(&e->hw), emit_map(e, &by_warpgroup, warpgroup));
    address = compute_const(e, LLVMLShr, compute(e, LLVMAdd, address, scalar_of(e, tile)), 4);
    uint64_t swizzle = 8 - log2_of(panels.width);
    return (struct descriptor){ compute_const(e, LLVMAdd, address, how.leading_bytes >> 4 << 16),
                                (uint64_t)(how.stride_bytes >> 4) << 32 | swizzle << 62, &tile->op->gpu->offsets,
                                how.mn_major };
}

static LLVMValueRef descriptor_at(const struct emitter *e, const struct descriptor *descriptor, uint32_t index)
{
    LLVMValueRef low = compute_const(e, LLVMAdd, descriptor->low, panels_place(descriptor->offsets, index) >> 4);
    return compute_const(e, LLVMOr, LLVMBuildZExt(e->builder, low, e->unit->i64, ""), (int64_t)descriptor->high);
}

/* The index bits of A that tell one instruction's part from another's. */
static uint32_t left_operand_steps(const struct ir_op *op, const struct mma_form *form)
{
    return steps_from(form->axes[MMA_A].k, mma_depth_step(op)) |
           mma_translate(&form->axes[MMA_ACC], &form->axes[MMA_A], instruction_bits(form));
}

/* Packs what is needed of A, an instruction's four words after another's, and says in `places` where each part's are.
 */
static LLVMValueRef *pack_left_operand(struct emitter *e, const struct ir_op *op, const struct mma_form *form,
                                       int *places)
{
    const LLVMValueRef *registers = registers_of(e, op->operands[MMA_A], &form->layouts[MMA_A]);
    uint32_t steps = left_operand_steps(op, form), index = 0;
    int count = 0;
    LLVMValueRef *words = new_values(e, 4 << __builtin_popcount(steps));
    do {
        *places++ = count;
        if (coordinate_of(index, form->axes[MMA_A].k) >= form->depth ||
            coordinate_of(index, form->axes[MMA_A].m) >= form->rows)
            continue;
        operand_fragment(e, form, op->operands[MMA_A]->dtype, MMA_A, registers, index, &words[count]);
        count += 4;
    } while ((index = next_subset(index, steps)));
    if (op->gpu->renews)
        HW(e, renew, words, count);
    HW(e, pin, words, count);
    return words;
}

static void issue(struct emitter *e, const struct ir_op *op, const struct mma_form *form, LLVMValueRef *registers)
{
    int *a_places = ARENA_ARRAY(e->arena, int, bit(__builtin_popcount(left_operand_steps(op, form))));
    const LLVMValueRef *a_words = shared_base(op->operands[MMA_A]) ? NULL : pack_left_operand(e, op, form, a_places);
    struct descriptor a = a_words ? (struct descriptor){ 0 } : describe(e, op, form, MMA_A),
                      b = describe(e, op, form, MMA_B);
    uint32_t depth = mma_depth_step(op), index = 0;
    struct linear_map a_steps = map_keeping(form->layouts[MMA_A].bits, left_operand_steps(op, form));
    LLVMValueRef adds = op->gpu->starts_sum ? compare_int(e->unit, LLVMIntNE, scalar_of(e, op->block->args[0]), 0)
                                            : LLVMConstInt(e->unit->i1, !ir_is_zero(op->operands[MMA_ACC]), false);
    LLVMValueRef *acc = gather_accumulator(e, form, registers);
    struct hw_mma *run = ARENA_ARRAY(e->arena, struct hw_mma, form->depth / depth * part_count(form));
    int count = 0;
    HW(e, signal, HW_WGMMA_FENCE);
    for (uint32_t k = 0; k < form->depth; k += depth) {
        do {
            uint32_t a_index = mma_operand_index(form, MMA_A, index, k);
            run[count] = (struct hw_mma){
                .a_dtype = op->operands[MMA_A]->dtype,
                .b_dtype = op->operands[MMA_B]->dtype,
                .acc_dtype = op->results[0]->dtype,
                .acc = &acc[count % part_count(form) * form->width / 2],
                .a = a_words ? &a_words[a_places[map_apply(&a_steps, a_index)]] : NULL,
                .n = form->width,
                .a_descriptor = a_words ? NULL : descriptor_at(e, &a, a_index),
                .b_descriptor = descriptor_at(e, &b, mma_operand_index(form, MMA_B, index, k)),
                .a_mn_major = a.mn_major,
                .b_mn_major = b.mn_major,
                .accumulate = k ? NULL : adds,
            };
            count++;
        } while ((index = next_part(form, index)));
    }
    HW(e, wgmma, run, count);
    scatter_accumulator(form, registers, acc);
    HW(e, signal, HW_WGMMA_COMMIT);
}

static LLVMValueRef *copy_of_accumulator(struct emitter *e, const struct mma_form *form, const struct ir_value *acc)
{
    const struct layout *layout = &form->layouts[MMA_ACC];
    return arena_copy(e->arena, registers_of(e, acc, layout), layout_register_count(layout), sizeof(LLVMValueRef));
}

void emit_mma_async(struct emitter *e, const struct ir_op *op)
{
    struct mma_form form = mma_form_of(op);
    LLVMValueRef *registers = copy_of_accumulator(e, &form, op->operands[MMA_ACC]);
    if (ir_is_zero(op->operands[MMA_ACC])) {
        for (int i = 0; i < layout_register_count(&form.layouts[MMA_ACC]); i++)
            registers[i] = LLVMGetUndef(LLVMTypeOf(registers[i]));
    } else if (!op->gpu->in_flight) {
        pin_accumulator(e, &form, registers);
    }
    issue(e, op, &form, registers);
    define(e, op->results[0], registers);
}

void emit_mma_wait(struct emitter *e, const struct ir_op *op)
{
    HW(e, counted, HW_WGMMA_WAIT, op->gpu->count);
    for (int i = 0; i < op->noperands; i++) {
        const struct ir_value *acc = op->operands[i];
        struct mma_form form =
            mma_form_of(ir_is_loop(acc->op) ? (*ir_yielded(acc->op->regions[0], acc->index))->op : acc->op);
        LLVMValueRef *registers = copy_of_accumulator(e, &form, acc);
        pin_accumulator(e, &form, registers);
        define(e, op->results[i], registers);
    }
}

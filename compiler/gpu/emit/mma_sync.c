/* MMAs whose operands pass through registers: mma.sync, and multiply-add for what it cannot do. */
#include "compiler/gpu/emit/emit.h"
#include "compiler/gpu/layout/mma.h"

enum { STEP_DEPTH = 4, UNROLLED_DEPTH = 32, UNROLLED_PRODUCTS = 2048, ACCUMULATORS = 4 };

struct multiplier {
    struct emitter *e;
    const struct ir_op *op;
    const struct mma_form *form;
    bool in_shared[2];
    struct shared_tile shared[2];
    LLVMValueRef *registers[3];
};

void operand_fragment(const struct emitter *e, const struct mma_form *form, enum dtype dtype, int role,
                      const LLVMValueRef *registers, uint32_t index, LLVMValueRef *words)
{
    const struct mma_axes *axes = &form->axes[role];
    if (dtype == DT_F64) {
        words[0] = registers[layout_register_of(&form->layouts[role], index)];
        words[1] = registers[layout_register_of(&form->layouts[role], index | step_along(axes->m, 8))];
        return;
    }
    int per_word = 4 / dtype_size(dtype), row_halves = role == MMA_A ? 2 : 1;
    for (int word = 0; word < 2 * row_halves; word++) {
        LLVMValueRef elements[4];
        uint32_t row = lowest_bit(axes->m) * 8 * (word % row_halves) & axes->m;
        for (int i = 0; i < per_word; i++) {
            uint32_t depth = lowest_bit(axes->k) * (word / row_halves * 4 * per_word + i);
            elements[i] = registers[layout_register_of(&form->layouts[role], index | row | depth)];
        }
        pack_words(e, dtype, elements, per_word, &words[word]);
    }
}

static void read_fragments(struct multiplier *p, int role, uint32_t k, uint32_t depth)
{
    const struct mma_axes *axes = &p->form->axes[role];
    uint32_t first = lowest_bit(axes->k), per_word = depth / 8;
    struct selection step = { .mask = steps_from(axes->k, depth), .value = first * k, .read = p->op->operands[role] };
    step.order[0] = per_word == 2 ? first : 0;
    step.order[1] = step_along(axes->m, 8);
    step.order[2] = first * depth / 2;
    struct shared_tile tile = p->shared[role];
    shared_read(p->e, &tile, &p->form->layouts[role], &step, p->registers[role]);
}

static void multiply_on_tensor_cores(struct multiplier *p)
{
    const struct mma_axes *axes = &p->form->axes[MMA_ACC];
    enum dtype dtype = p->op->operands[MMA_A]->dtype;
    uint32_t depth = MMA_K_BYTES / dtype_size(dtype);
    uint32_t inner = step_along(axes->n, 1) | step_along(axes->m, 8), index = 0;
    for (uint32_t k = 0; k < p->form->depth; k += depth) {
        for (int role = MMA_A; role <= MMA_B; role++)
            if (p->in_shared[role])
                read_fragments(p, role, k, depth);
        do {
            if (!mma_is_needed(p->form, index))
                continue;
            LLVMValueRef words[2][4], acc[ACCUMULATORS];
            for (int role = MMA_A; role <= MMA_B; role++)
                operand_fragment(p->e, p->form, p->op->operands[role]->dtype, role, p->registers[role],
                                 mma_operand_index(p->form, role, index, k), words[role]);
            for (int i = 0; i < ACCUMULATORS; i++)
                acc[i] = p->registers[MMA_ACC][mma_accumulator_register(p->form, index, i)];
            HW(p->e, mma_sync,
               &(struct hw_mma){ .a_dtype = dtype,
                                 .b_dtype = p->op->operands[MMA_B]->dtype,
                                 .acc_dtype = p->op->results[0]->dtype,
                                 .acc = acc,
                                 .a = words[MMA_A],
                                 .b = words[MMA_B] });
            for (int i = 0; i < ACCUMULATORS; i++)
                p->registers[MMA_ACC][mma_accumulator_register(p->form, index, i)] = acc[i];
        } while ((index = next_subset(index, layout_register_bits(&p->form->layouts[MMA_ACC]) & ~inner)));
    }
}

static LLVMValueRef multiply_add(const struct emitter *e, enum dtype dtype, LLVMValueRef a, LLVMValueRef b,
                                 LLVMValueRef acc)
{
    if (dtype_is_integer(dtype))
        return compute(e, LLVMAdd, compute(e, LLVMMul, a, b), acc);
    return unit_call(e->unit, dtype == DT_F64 ? "llvm.fma.f64" : "llvm.fma.f32", LLVMTypeOf(acc), VALUES(a, b, acc));
}

/* Adds the products at `STEP_DEPTH` depths from `first`, or at all of them if there are fewer. */
static void multiply_step(struct multiplier *p, const struct layout *layouts, uint32_t first)
{
    const struct layout *acc_layout = &p->form->layouts[MMA_ACC];
    enum dtype dtype = p->op->results[0]->dtype;
    for (int role = MMA_A; role <= MMA_B; role++) {
        uint32_t axis = p->form->axes[role].k;
        struct shared_tile tile = p->shared[role];
        struct selection step = { .mask = steps_from(axis, STEP_DEPTH) & layout_register_bits(&layouts[role]),
                                  .value = lowest_bit(axis) * first };
        shared_read(p->e, &tile, &layouts[role], &step, p->registers[role]);
        for (int reg = 0; reg < layout_register_count(&layouts[role]); reg++)
            if ((layout_index_of(&layouts[role], reg) & step.mask) == step.value)
                p->registers[role][reg] = lower_cast(p->e->unit, p->registers[role][reg], tile.dtype, dtype);
    }
    for (uint32_t k = first; k < lesser(first + STEP_DEPTH, p->form->depth); k++) {
        for (int reg = 0; reg < layout_register_count(acc_layout); reg++) {
            LLVMValueRef factors[2], *sum = &p->registers[MMA_ACC][reg];
            for (int role = MMA_A; role <= MMA_B; role++) {
                uint32_t index = mma_operand_index(p->form, role, layout_index_of(acc_layout, reg), k);
                factors[role] = p->registers[role][layout_register_of(&layouts[role], index)];
            }
            *sum = multiply_add(p->e, dtype, factors[MMA_A], factors[MMA_B], *sum);
        }
    }
}

/* Several steps are unrolled, so that the assembler can read one's operands during the step before. */
static void multiply_in_threads(struct multiplier *p)
{
    struct emitter *e = p->e;
    int count = layout_register_count(&p->form->layouts[MMA_ACC]);
    uint32_t unrolled =
        (uint32_t)lesser(p->form->depth, greater(STEP_DEPTH, lesser(UNROLLED_PRODUCTS / count, UNROLLED_DEPTH)));
    struct layout layouts[2];
    struct rolled_loop loop =
        begin_rolled(e, e->s->thread_bits, (int)(p->form->depth / unrolled), p->registers[MMA_ACC], count);
    for (int role = MMA_A; role <= MMA_B; role++) {
        layouts[role] = p->form->layouts[role];
        roll_register_bits(&layouts[role], steps_from(p->form->axes[role].k, unrolled));
    }
    for (uint32_t k = 0; k < unrolled; k += STEP_DEPTH)
        multiply_step(p, layouts, k);
    end_rolled(e, &loop, p->registers[MMA_ACC]);
}

void emit_mma(struct emitter *e, const struct ir_op *op)
{
    struct mma_form form = mma_form_of(op);
    struct multiplier p = { .e = e, .op = op, .form = &form };
    for (int role = MMA_A; role <= MMA_B; role++) {
        const struct ir_value *operand = op->operands[role];
        p.in_shared[role] = shared_base(operand);
        if (p.in_shared[role])
            p.shared[role] = shared_tile_of(e, operand);
        p.registers[role] = p.in_shared[role] ? new_values(e, layout_register_count(&form.layouts[role]))
                                              : registers_of(e, operand, &form.layouts[role]);
    }
    p.registers[MMA_ACC] = arena_copy(e->arena, registers_of(e, op->operands[MMA_ACC], &form.layouts[MMA_ACC]),
                                      layout_register_count(&form.layouts[MMA_ACC]), sizeof(LLVMValueRef));
    (form.unit == MMA_SYNC ? multiply_on_tensor_cores : multiply_in_threads)(&p);
    define(e, op->results[0], p.registers[MMA_ACC]);
}

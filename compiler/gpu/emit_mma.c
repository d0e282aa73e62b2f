/* Matrix products whose operands pass through registers: mma.sync, and multiply-add for what it cannot do. */
#include "compiler/gpu/emit.h"

enum { STEP_DEPTH = 4, UNROLLED_DEPTH = 32, UNROLLED_PRODUCTS = 2048, ACCUMULATORS = 4 };

struct product {
    struct emitter *e;
    const struct ir_op *op;
    const struct mma_plan *plan;
    bool in_shared[2];
    struct shared_operand shared[2];
    LLVMValueRef *registers[3];
};

static struct shared_tile shared_tile_of(const struct product *p, int role)
{
    return (struct shared_tile){ p->shared[role].base, panels_offsets(&p->shared[role].panels),
                                 p->op->operands[role]->dtype };
}

static uint32_t product_depth(const struct product *p)
{
    return bit(__builtin_popcount(p->plan->axes[MMA_A].k));
}

static void read_fragments(struct product *p, int role, uint32_t k, uint32_t depth)
{
    const struct mma_axes *axes = &p->plan->axes[role];
    uint32_t first = lowest_bit(axes->k), per_word = depth / 8;
    struct selection step = { .mask = steps_from(axes->k, depth), .value = first * k };
    step.order[0] = per_word == 2 ? first : 0;
    step.order[1] = step_along(axes->m, 8);
    step.order[2] = first * depth / 2;
    struct shared_tile tile = shared_tile_of(p, role);
    shared_read(p->e, &tile, &p->plan->layouts[role], &step, p->registers[role]);
}

static void multiply_on_tensor_cores(struct product *p)
{
    const struct mma_axes *axes = &p->plan->axes[MMA_ACC];
    enum dtype dtype = p->op->operands[MMA_A]->dtype;
    uint32_t depth = MMA_K_BYTES / dtype_size(dtype);
    uint32_t inner = step_along(axes->n, 1) | step_along(axes->m, 8), index = 0;
    for (uint32_t k = 0; k < product_depth(p); k += depth) {
        for (int role = MMA_A; role <= MMA_B; role++)
            if (p->in_shared[role])
                read_fragments(p, role, k, depth);
        do {
            LLVMValueRef words[2][4], acc[ACCUMULATORS];
            for (int role = MMA_A; role <= MMA_B; role++)
                operand_fragment(p->e, p->op, role, p->registers[role], mma_operand_index(p->plan, role, index, k),
                                 words[role]);
            for (int i = 0; i < ACCUMULATORS; i++)
                acc[i] = p->registers[MMA_ACC][accumulator_register(p->plan, index, i)];
            HW(p->e, mma_sync,
               &(struct hw_mma){ .a_dtype = dtype,
                                 .b_dtype = p->op->operands[MMA_B]->dtype,
                                 .acc_dtype = p->op->results[0]->dtype,
                                 .acc = acc,
                                 .a = words[MMA_A],
                                 .b = words[MMA_B] });
            for (int i = 0; i < ACCUMULATORS; i++)
                p->registers[MMA_ACC][accumulator_register(p->plan, index, i)] = acc[i];
        } while ((index = next_subset(index, layout_register_bits(&p->plan->layouts[MMA_ACC]) & ~inner)));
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
static void multiply_step(struct product *p, const struct layout *layouts, uint32_t first)
{
    const struct layout *acc_layout = &p->plan->layouts[MMA_ACC];
    enum dtype dtype = p->op->results[0]->dtype;
    for (int role = MMA_A; role <= MMA_B; role++) {
        uint32_t axis = p->plan->axes[role].k;
        struct shared_tile tile = shared_tile_of(p, role);
        struct selection step = { .mask = steps_from(axis, STEP_DEPTH) & layout_register_bits(&layouts[role]),
                                  .value = lowest_bit(axis) * first };
        shared_read(p->e, &tile, &layouts[role], &step, p->registers[role]);
        for (int reg = 0; reg < layout_register_count(&layouts[role]); reg++)
            if ((layout_index_of(&layouts[role], reg) & step.mask) == step.value)
                p->registers[role][reg] = lower_cast(p->e->unit, p->registers[role][reg], tile.dtype, dtype);
    }
    for (uint32_t k = first; k < lesser(first + STEP_DEPTH, product_depth(p)); k++) {
        for (int reg = 0; reg < layout_register_count(acc_layout); reg++) {
            LLVMValueRef factors[2], *sum = &p->registers[MMA_ACC][reg];
            for (int role = MMA_A; role <= MMA_B; role++) {
                uint32_t index = mma_operand_index(p->plan, role, layout_index_of(acc_layout, reg), k);
                factors[role] = p->registers[role][layout_register_of(&layouts[role], index)];
            }
            *sum = multiply_add(p->e, dtype, factors[MMA_A], factors[MMA_B], *sum);
        }
    }
}

/* Several steps are unrolled, so that the assembler can read one's operands during the step before. */
static void multiply_in_threads(struct product *p)
{
    struct emitter *e = p->e;
    int count = layout_register_count(&p->plan->layouts[MMA_ACC]);
    uint32_t unrolled =
        (uint32_t)lesser(product_depth(p), greater(STEP_DEPTH, lesser(UNROLLED_PRODUCTS / count, UNROLLED_DEPTH)));
    struct layout layouts[2];
    struct rolled_loop loop =
        begin_rolled(e, e->plan->thread_bits, log2_of(product_depth(p) / unrolled), p->registers[MMA_ACC], count);
    for (int role = MMA_A; role <= MMA_B; role++) {
        layouts[role] = p->plan->layouts[role];
        roll_register_bits(&layouts[role], steps_from(p->plan->axes[role].k, unrolled));
    }
    for (uint32_t k = 0; k < unrolled; k += STEP_DEPTH)
        multiply_step(p, layouts, k);
    end_rolled(e, &loop, p->registers[MMA_ACC]);
}

void emit_register_mma(struct emitter *e, const struct ir_op *op)
{
    struct product p = { .e = e, .op = op, .plan = plan_of(op)->mma };
    const struct layout *layouts = p.plan->layouts;
    for (int role = MMA_A; role <= MMA_B; role++) {
        p.in_shared[role] = operand_in_shared(e, op, role, &p.shared[role]);
        p.registers[role] = p.in_shared[role] ? new_values(e, layout_register_count(&layouts[role]))
                                              : tile_in(e, op->operands[role], &layouts[role]);
    }
    p.registers[MMA_ACC] = arena_copy(e->arena, tile_in(e, op->operands[MMA_ACC], &layouts[MMA_ACC]),
                                      layout_register_count(&layouts[MMA_ACC]), sizeof(LLVMValueRef));
    if (p.plan->unit == MMA_WARP)
        multiply_on_tensor_cores(&p);
    else
        multiply_in_threads(&p);
    for (int role = MMA_A; role <= MMA_B; role++)
        release_operand(e, &p.shared[role]);
    define(e, op->results[0], p.registers[MMA_ACC], &layouts[MMA_ACC]);
}

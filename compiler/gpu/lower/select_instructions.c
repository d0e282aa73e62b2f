/* Choices among instructions, which depend on the layouts that ops have ended up in. */
#include "compiler/gpu/layout/access.h"
#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/lower/edit.h"
#include "compiler/gpu/resources.h"

enum { MIN_ELEMENTS_PER_DIVISOR = 4, LOAD_GRANULE_BYTES = 8 };

/* Returns whether it is to be realigned. A shift that is known costs nothing, however wide the granule. */
static bool select_realigned(const struct survey *s, struct ir_op *access, const struct layout *layout, int hoped,
                             int proven)
{
    struct vector vector = access_vector(s, access, layout_register_bits(layout), VECTOR_REALIGNED);
    int bytes = vector.count * dtype_size(access_dtype(access));
    bool is_load = access->code == IR_LOAD, is_offset = access_is_offset(s, access, &vector);
    uint32_t run = is_load ? 0 : access_run(s, access, layout, &vector);
    if (vector.count == 1 || vector.count < hoped || access_alignment(s, access, vector.bits) >= bytes ||
        (is_load ? bytes < LOAD_GRANULE_BYTES : bytes < 4 || !run))
        return false;
    access_set_vector(s->kernel, access, &vector, proven);
    struct ir_gpu *gpu = ir_edit_gpu(s->kernel, access);
    gpu->misaligned = hoped < vector.count || is_offset;
    gpu->granule = is_load && !(is_offset && hoped == vector.count) ? LOAD_GRANULE_BYTES : bytes;
    gpu->run = run;
    return true;
}

/* What cannot be proven is tested, so that only threads at a ragged edge take narrow accesses. */
static void select_vector(const struct survey *s, struct ir_op *access)
{
    struct layout layout = access_layout_of(access);
    uint32_t registers = layout_register_bits(&layout);
    struct vector hoped = access_vector(s, access, registers, VECTOR_PLAUSIBLE);
    int proven = access_vector(s, access, registers, VECTOR_CERTAIN).count;
    if (!select_realigned(s, access, &layout, hoped.count, proven))
        access_set_vector(s->kernel, access, &hoped, proven);
}

/* As when a row is normalized. */
static bool divides_by_few(const struct survey *s, const struct ir_op *op)
{
    if (op->results[0]->dtype != DT_F32 || op->as.arith.rounding != ROUND_NEAREST || op->as.arith.flush_to_zero)
        return false;
    struct layout layout = layout_of(op->results[0]);
    uint32_t shared = s->varying[op->operands[0]->id] & ~s->varying[op->operands[1]->id];
    return bit(__builtin_popcount(shared & layout_register_bits(&layout))) >= MIN_ELEMENTS_PER_DIVISOR;
}

/* Whether no element of `value` can be worked out ahead of `loop`, which may be NULL. */
static bool is_made_anew(const struct ir_value *value, const struct ir_op *loop, int *steps_left)
{
    const struct ir_op *op = value->op;
    if (--*steps_left < 0 || is_made_outside(value, loop))
        return false;
    if (!op || ir_has_effect(op, FX_READ | FX_READ_SHARED) || op->code == IR_CONVERT_LAYOUT || op->code == IR_MMA ||
        ir_op_class(op) == IR_CONTROL)
        return true;
    if (op->code == IR_SELECT)
        return is_made_anew(op->operands[0], loop, steps_left) ||
               (is_made_anew(op->operands[1], loop, steps_left) && is_made_anew(op->operands[2], loop, steps_left));
    for (int i = 0; i < op->noperands; i++)
        if (is_made_anew(op->operands[i], loop, steps_left))
            return true;
    return false;
}

/* The assembler may reuse the registers of a wgmma's left operand once it is over, even if they are still needed. */
static bool left_operand_lives_on(const struct survey *s, const struct ir_op *mma)
{
    const struct ir_value *value = mma->operands[MMA_A];
    while (use_count(s, value) == 1 && value->op && (opt_is_shape_op(value->op) || value->op->code == IR_BITCAST))
        value = value->op->operands[0];
    int steps_left = OPT_SEARCH_BUDGET;
    return use_count(s, value) > 1 || !is_made_anew(value, ir_enclosing_loop(mma->block), &steps_left);
}

/* To the assembler, registers that were never set are live from the kernel's start and all round any outer loop. That
 * is harmless if the consumers hold nothing there but the sum itself, on its way out. */
static bool has_registers_to_itself(const struct survey *s, const struct ir_op *loop)
{
    int end = loop->mark;
    for (const struct ir_op *outer = loop->block->owner; outer; outer = outer->block->owner)
        end = ir_is_loop(outer) ? end_of(s, outer) : end;
    for (int i = consumer_block(s->kernel)->first->mark; i < end; i = s->ops[i] == loop ? end_of(s, loop) : i + 1) {
        const struct ir_op *op = s->ops[i];
        for (int j = 0; op != loop && op->code != IR_CAST && j < op->nresults; j++)
            if (!is_uniform(op->results[j]) && s->residences[op->results[j]->id] == IN_REGISTERS)
                return false;
    }
    return true;
}

/* A wgmma can ignore its accumulator, which saves clearing it before the loop. */
static void select_wgmma(const struct survey *s, struct ir_op *mma)
{
    const struct ir_value *acc = mma->operands[MMA_ACC];
    struct ir_op *loop = mma->block->owner;
    if (!shared_base(mma->operands[MMA_A]))
        ir_edit_gpu(s->kernel, mma)->renews = left_operand_lives_on(s, mma);
    if (acc->op || acc->block != mma->block || loop->code != IR_FOR || s->facts[loop->operands[0]->id].min < 1 ||
        use_count(s, acc) > 1)
        return;
    struct ir_value **first = ir_carried_first(loop, acc->index - 1);
    if (!ir_is_zero(*first) || !has_registers_to_itself(s, loop))
        return;
    struct ir_builder b = ir_builder_before(s->kernel, loop);
    struct layout layout = layout_of(acc);
    *first = add_result_like(s->kernel, build_op(&b, IR_UNDEFINED, NO_OPERANDS, NULL), acc, &layout);
    ir_edit_gpu(s->kernel, mma)->starts_sum = true;
}

/* Halves are worked on in pairs, which had best be those that the MMA takes them in. */
static void pair_along(const struct survey *s, struct ir_value *value, uint32_t index_bit, int *steps_left)
{
    struct ir_op *op = value->op;
    if (!op || dtype_size(value->dtype) != 2 || !index_bit || is_uniform(value) || --*steps_left < 0)
        return;
    if (opt_is_shape_op(op)) {
        struct linear_map map = map_to_operand(op);
        pair_along(s, op->operands[0], map_apply(&map, index_bit), steps_left);
    } else if (ir_op_class(op) == IR_ELEMENTWISE) {
        struct layout layout = layout_of(value);
        if (layout_register_of(&layout, index_bit) > 1)
            ir_edit_gpu(s->kernel, op)->index = index_bit;
        for (int i = 0; i < op->noperands; i++)
            pair_along(s, op->operands[i], index_bit, steps_left);
    }
}

static void select_mma_operands(const struct survey *s, struct ir_op *mma)
{
    int steps_left = OPT_SEARCH_BUDGET;
    for (int role = MMA_A; role <= MMA_B; role++)
        pair_along(s, mma->operands[role], lowest_bit(mma_form_of(mma).axes[role].k), &steps_left);
    if (mma->gpu->unit == MMA_WGMMA)
        select_wgmma(s, mma);
}

/* Whether the loop does nothing but try for a lock. Blocks that do so at full speed hold up the one that has it. */
static bool spins_on_lock(const struct ir_op *loop)
{
    int tries = 0;
    IR_WALK(op, loop->regions[0]) {
        bool is_try = op->code == IR_ATOMIC && !ir_uses_scratch(op) && op->as.access.atomic >= ATOMIC_XCHG &&
                      is_uniform(op->results[0]);
        if (!is_try &&
            (ir_op_class(op) == IR_ACCESS || ir_is_loop(op) || (op->nresults && !is_uniform(op->results[0]))))
            return false;
        tries += is_try;
    }
    return tries == 1;
}

bool gpu_select_instructions(struct job *job)
{
    struct survey *s = survey_kernel(job, SURVEY_FACTS);
    IR_WALK(op, s->kernel->body) {
        if (ir_op_class(op) == IR_ACCESS && op->code != IR_ASYNC_COPY && !op->gpu->box)
            select_vector(s, op);
        else if (op->code == IR_DIV && divides_by_few(s, op))
            ir_edit_gpu(s->kernel, op)->by_reciprocal = true;
        else if (op->code == IR_LOOP && spins_on_lock(op))
            ir_edit_gpu(s->kernel, op)->backs_off = true;
        else if (op->gpu->unit >= MMA_SYNC)
            select_mma_operands(s, op);
    }
    return true;
}

/* Brings the operands of a matrix product to where its instructions read them. */
#include "compiler/gpu/emit.h"

enum { MAX_PARKED_BYTES = 32 * 1024 }; /* more would leave the rings too little */

static uint32_t outer_axis(const struct mma_axes *axes)
{
    return axes->m | axes->n;
}

static bool is_readable(const struct ir_op *mma, int role, const struct panels *panels)
{
    struct descriptor_form form;
    return plan_of(mma)->mma->unit != MMA_WARPGROUP || mma_descriptor_form(mma, role, panels, &form);
}

/* Rows run the way that the registers' vectors do, if the product can read them so. */
static struct panels choose_panels(const struct emitter *e, const struct ir_op *mma, int role)
{
    const struct mma_axes *axes = &plan_of(mma)->mma->axes[role];
    const struct layout *layout = layout_of(e, mma->operands[role]);
    int size = dtype_size(mma->operands[role]->dtype);
    uint32_t registers = layout_register_bits(layout);
    struct panels across = panels_new(layout->bits, size, outer_axis(axes), axes->k);
    if (!(registers & lowest_bit(axes->k)) && (registers & lowest_bit(outer_axis(axes))) &&
        is_readable(mma, role, &across))
        return across;
    return panels_new(layout->bits, size, axes->k, outer_axis(axes));
}

static struct shared_operand copy_to_shared(struct emitter *e, const struct ir_op *mma, int role)
{
    const struct ir_value *value = mma->operands[role];
    const struct layout *layout = layout_of(e, value);
    LLVMValueRef *registers = tile_in(e, value, layout);
    struct shared_operand copy = { .panels = choose_panels(e, mma, role) };
    copy.claim = claim_shared(e, dtype_size(value->dtype) << layout->bits, PANEL_ALIGNMENT);
    copy.base = int32(e, copy.claim);
    if (e->shared_bytes > e->plan->shared_limit && !e->plan->surplus_operand) {
        e->plan->surplus_operand = value;
        for (const struct shared_claim *claim = e->claims; claim; claim = claim->next)
            e->plan->tiles_held++;
    }
    shared_write(e, &(struct shared_tile){ copy.base, panels_offsets(&copy.panels), value->dtype }, layout,
                 &(struct selection){ 0 }, registers);
    if (plan_of(mma)->mma->unit == MMA_WARPGROUP)
        HW(e, signal, HW_FENCE_ASYNC_PROXY);
    emit_barrier(e);
    return copy;
}

/* False if `loop` is NULL. */
static bool is_made_outside(const struct ir_value *value, const struct ir_op *loop)
{
    return loop && !ir_block_within(defining_block(value), loop->regions[0]);
}

/* Whether no element of `value` can be worked out ahead of `loop`, or of a persistent block's turns if that is NULL. */
static bool is_made_anew(const struct ir_value *value, const struct ir_op *loop, int *steps_left)
{
    const struct ir_op *op = value->op;
    if (--*steps_left < 0 || is_made_outside(value, loop))
        return false;
    if (!op || op->code == IR_LOAD || op->code == IR_MMA || ir_op_class(op) == IR_CONTROL)
        return true;
    if (op->code == IR_SELECT)
        return is_made_anew(op->operands[0], loop, steps_left) ||
               (is_made_anew(op->operands[1], loop, steps_left) && is_made_anew(op->operands[2], loop, steps_left));
    for (int i = 0; i < op->noperands; i++)
        if (is_made_anew(op->operands[i], loop, steps_left))
            return true;
    return false;
}

bool left_operand_dies(const struct plan *plan, const struct ir_op *op)
{
    const struct ir_value *value = op->operands[MMA_A];
    while (
        plan_value(plan, value)->user_count == 1 && value->op &&
        (opt_is_shape_op(value->op) || value->op->code == IR_BITCAST || plan_value(plan, value)->residence == RENAMED))
        value = value->op->operands[0];
    int steps_left = OPT_SEARCH_BUDGET;
    return plan_value(plan, value)->user_count == 1 && is_made_anew(value, enclosing_loop(op->block), &steps_left);
}

/* Reading a loop's fixed left operand from shared memory is faster than copying its registers at every step. */
static bool is_better_parked(const struct ir_op *mma, const struct ir_value *origin)
{
    return is_made_outside(origin, enclosing_loop(mma->block)) && tile_bytes(mma->operands[MMA_A]) <= MAX_PARKED_BYTES;
}

static bool suits_registers(const struct emitter *e, const struct ir_op *mma, int role)
{
    const struct mma_plan *plan = plan_of(mma)->mma;
    const struct value_plan *value = plan_value(e->plan, mma->operands[role]);
    if (plan->unit == MMA_SCALAR || (plan->unit == MMA_WARPGROUP && role == MMA_B))
        return false;
    struct linear_map map;
    const struct ir_value *origin = plan_origin(e->plan, mma->operands[role], &map);
    if (plan->unit == MMA_WARPGROUP && is_better_parked(mma, origin))
        return false;
    struct layout wanted = layout_through(&plan->layouts[role], &map, index_bit_count(&origin->shape));
    return value->residence == RECOMPUTED || plan_value(e->plan, origin)->residence == IN_RING ||
           layout_equal(layout_of(e, origin), &wanted);
}

bool operand_in_shared(struct emitter *e, const struct ir_op *mma, int role, struct shared_operand *operand)
{
    struct linear_map map;
    const struct ir_value *origin = plan_origin(e->plan, mma->operands[role], &map);
    *operand = (struct shared_operand){ .claim = -1 };
    if (plan_value(e->plan, origin)->residence == IN_RING) {
        struct shared_operand staged = staged_operand(e, origin->op);
        staged.panels.plain = map_compose(&staged.panels.plain, &map);
        if (is_readable(mma, role, &staged.panels)) {
            *operand = staged;
            return true;
        }
    }
    if (suits_registers(e, mma, role))
        return false;
    for (const struct form *form = e->forms[mma->operands[role]->id]; form; form = form->older_of_value) {
        if (form->copy_for == mma && form->copy_role == role) {
            *operand = form->copy;
            operand->claim = -1;
            return true;
        }
    }
    *operand = copy_to_shared(e, mma, role);
    return true;
}

void hoist_operands(struct emitter *e, const struct ir_op *loop)
{
    for (int i = plan_of(loop)->position; i < plan_of(loop)->end; i++) {
        const struct ir_op *mma = e->plan->ops[i];
        for (int role = MMA_A; role <= MMA_B && mma->code == IR_MMA; role++) {
            struct linear_map map;
            struct shared_operand operand;
            const struct ir_value *origin = plan_origin(e->plan, mma->operands[role], &map);
            if (!is_made_outside(origin, loop) || !operand_in_shared(e, mma, role, &operand) || operand.claim < 0)
                continue;
            struct form *form = add_form(e, mma->operands[role]);
            form->copy = operand;
            form->copy_for = mma;
            form->copy_role = role;
        }
    }
}

void release_operand(struct emitter *e, const struct shared_operand *operand)
{
    if (operand->claim >= 0)
        release_shared(e, operand->claim);
}

void operand_fragment(const struct emitter *e, const struct ir_op *mma, int role, const LLVMValueRef *registers,
                      uint32_t index, LLVMValueRef *words)
{
    const struct mma_plan *plan = plan_of(mma)->mma;
    const struct mma_axes *axes = &plan->axes[role];
    enum dtype dtype = mma->operands[role]->dtype;
    if (dtype == DT_F64) {
        words[0] = registers[layout_register_of(&plan->layouts[role], index)];
        words[1] = registers[layout_register_of(&plan->layouts[role], index | step_along(axes->m, 8))];
        return;
    }
    int per_word = 4 / dtype_size(dtype), row_halves = role == MMA_A ? 2 : 1;
    for (int word = 0; word < 2 * row_halves; word++) {
        LLVMValueRef elements[4];
        uint32_t row = lowest_bit(axes->m) * 8 * (word % row_halves) & axes->m;
        for (int i = 0; i < per_word; i++) {
            uint32_t depth = lowest_bit(axes->k) * (word / row_halves * 4 * per_word + i);
            elements[i] = registers[layout_register_of(&plan->layouts[role], index | row | depth)];
        }
        pack_words(e, dtype, elements, per_word, &words[word]);
    }
}

int accumulator_register(const struct mma_plan *mma, uint32_t first_index, int position)
{
    const struct mma_axes *axes = &mma->axes[MMA_ACC];
    uint32_t column = lowest_bit(axes->n) * (position / 4 * 8 + position % 2) & axes->n;
    uint32_t row = lowest_bit(axes->m) * (position / 2 % 2 * 8) & axes->m;
    return layout_register_of(&mma->layouts[MMA_ACC], first_index | row | column);
}

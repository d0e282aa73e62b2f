/* Gets a value into the registers of a given layout: by finding it, computing it, or moving it. */
#include "compiler/gpu/emit.h"

#include <stddef.h>

enum { MAX_OPERANDS = 3 };

const struct layout *layout_of(const struct emitter *e, const struct ir_value *value)
{
    return &plan_value(e->plan, value)->layout;
}

struct form *add_form(struct emitter *e, const struct ir_value *value)
{
    struct form *form = ARENA_NEW(e->arena, struct form);
    form->id = value->id;
    form->older_of_value = e->forms[value->id];
    form->older = e->newest_form;
    return e->forms[value->id] = e->newest_form = form;
}

void forget_forms(struct emitter *e, const struct form *keep)
{
    for (; e->newest_form != keep; e->newest_form = e->newest_form->older) {
        e->forms[e->newest_form->id] = e->newest_form->older_of_value;
        if (!e->newest_form->registers)
            release_operand(e, &e->newest_form->copy);
    }
}

static LLVMValueRef *remember(struct emitter *e, const struct ir_value *value, LLVMValueRef *registers,
                              const struct layout *layout)
{
    struct form *form = add_form(e, value);
    form->layout = *layout;
    return form->registers = registers;
}

void define(struct emitter *e, const struct ir_value *value, LLVMValueRef *registers, const struct layout *layout)
{
    remember(e, value, registers, layout);
    if (!layout_equal(layout, layout_of(e, value))) /* now, rather than in a loop that uses it */
        tile_in(e, value, layout_of(e, value));
}

static LLVMValueRef header_field(struct emitter *e, size_t offset, LLVMTypeRef type)
{
    return HW(e, parameter, (int)offset, type);
}

static LLVMValueRef emit_parameter(struct emitter *e, const struct ir_op *op)
{
    size_t offset = sizeof(struct launch_header) + sizeof(uint64_t) * op->as.param.slot;
    if (op->results[0]->dtype == DT_BOOL)
        return compare_int(e->unit, LLVMIntNE, header_field(e, offset, e->unit->i8), 0);
    return header_field(e, offset, lower_carrier(e->unit, op->results[0]->dtype));
}

static LLVMValueRef emit_scalar_leaf(struct emitter *e, const struct ir_op *op)
{
    if (op->code == IR_CONST)
        return lower_constant(e->unit, op->results[0]->dtype, op->as.bits);
    if (op->code == IR_PARAM)
        return emit_parameter(e, op);
    if (op->code == IR_BID)
        return e->bids[op->as.axis];
    if (op->code == IR_NUM_BLOCKS)
        return header_field(e, offsetof(struct launch_header, grid) + sizeof(int32_t) * op->as.axis, e->unit->i32);
    if (op->code == IR_HEADER)
        return header_field(e, op->as.axis, lower_carrier(e->unit, op->results[0]->dtype));
    if (op->code == IR_REPORTS)
        return header_field(e, offsetof(struct launch_header, reports), e->unit->i64);
    LLVMValueRef block = LLVMBuildZExt(e->builder, HW(e, read_register, HW_BLOCK_X), e->unit->i64, "");
    return compute(e, LLVMAdd, header_field(e, offsetof(struct launch_header, workspace), e->unit->i64),
                   compute_const(e, LLVMMul, block, e->plan->launch.workspace_bytes));
}

static LLVMValueRef *emit_leaf(struct emitter *e, const struct ir_op *op, const struct layout *layout)
{
    int count = layout_register_count(layout);
    LLVMValueRef *registers = new_values(e, count);
    uint32_t axis = op->code == IR_IOTA && layout->bits ? ir_axis_bits(&op->results[0]->shape, op->as.axis) : 0;
    LLVMValueRef first = op->code == IR_IOTA ? thread_coordinate(e, layout, axis) : emit_scalar_leaf(e, op);
    for (int i = 0; i < count; i++) {
        uint32_t step = coordinate_of(layout_index_of(layout, i), axis);
        int earlier = layout_register_of(layout, layout_index_of(layout, i) & axis);
        registers[i] = earlier < i ? registers[earlier] : step ? compute_const(e, LLVMAdd, first, step) : first;
    }
    return registers;
}

static LLVMValueRef *emit_renaming(struct emitter *e, const struct ir_op *op, const struct layout *layout)
{
    struct linear_map map = map_to_operand(op);
    struct layout source = layout_through(layout, &map, index_bit_count(&op->operands[0]->shape));
    const LLVMValueRef *operand = tile_in(e, op->operands[0], &source);
    int count = layout_register_count(layout);
    LLVMValueRef *registers = new_values(e, count);
    for (int i = 0; i < count; i++)
        registers[i] = operand[layout_register_of(&source, map_apply(&map, layout_index_of(layout, i)))];
    return registers;
}

static bool is_narrow_float(enum dtype dtype)
{
    return dtype_is_float(dtype) && dtype_size(dtype) < 4;
}

/* Whether the hardware may do two of these in one instruction. */
static bool works_on_pairs(const struct emitter *e, const struct ir_op *op)
{
    if (op->code == IR_CAST)
        return is_narrow_float(op->results[0]->dtype) && dtype_is_float(op->operands[0]->dtype);
    if (op->code == IR_ADD || op->code == IR_SUB || op->code == IR_MUL) /* the emulator contracts single elements */
        return is_narrow_float(op->results[0]->dtype) && e->plan->job->target.kind == TARGET_PTX;
    return is_narrow_float(op->results[0]->dtype) && (op->code == IR_FMA || op->code == IR_MIN || op->code == IR_MAX);
}

static LLVMValueRef make_pair(const struct emitter *e, enum dtype dtype, const LLVMValueRef *elements)
{
    LLVMTypeRef type = LLVMVectorType(LLVMTypeOf(elements[0]), 2);
    LLVMValueRef pair = LLVMGetPoison(type);
    if (dtype_size(dtype) == 2) {
        pack_words(e, dtype, elements, 2, &pair);
        return LLVMBuildBitCast(e->builder, pair, type, "");
    }
    for (int i = 0; i < 2; i++)
        pair = LLVMBuildInsertElement(e->builder, pair, elements[i], int32(e, i), "");
    return pair;
}

static void compute_pair(struct emitter *e, const struct ir_op *op, LLVMValueRef *const *operands, int reg,
                         LLVMValueRef *results)
{
    enum dtype dtype = op->results[0]->dtype;
    LLVMValueRef pairs[MAX_OPERANDS];
    for (int i = 0; i < op->noperands; i++)
        pairs[i] = make_pair(e, op->operands[i]->dtype, &operands[i][reg]);
    LLVMTypeRef bits = LLVMIntTypeInContext(e->unit->context, 16 * dtype_size(dtype));
    LLVMValueRef word = LLVMBuildBitCast(e->builder, lower_elementwise(e->unit, op, pairs), bits, "");
    word = LLVMBuildZExtOrBitCast(e->builder, word, e->unit->i32, "");
    unpack_words(e, dtype, &word, 2, &results[reg]);
}

static LLVMValueRef *emit_elementwise(struct emitter *e, const struct ir_op *op, const struct layout *layout)
{
    LLVMValueRef *operands[MAX_OPERANDS], scalars[MAX_OPERANDS];
    for (int i = 0; i < op->noperands; i++)
        operands[i] = tile_in(e, op->operands[i], layout);
    if (op->code == IR_ASSUME)
        return operands[0];
    int count = layout_register_count(layout),
        varying = layout_register_of(layout, e->plan->varying[op->results[0]->id]);
    LLVMValueRef *registers = new_values(e, count);
    for (int reg = 0; reg < count; reg++) {
        if (reg & ~varying) {
            registers[reg] = registers[reg & varying];
        } else if ((varying & 1) && works_on_pairs(e, op)) {
            compute_pair(e, op, operands, reg++, registers);
        } else {
            for (int i = 0; i < op->noperands; i++)
                scalars[i] = operands[i][reg];
            registers[reg] = lower_elementwise(e->unit, op, scalars);
        }
    }
    return registers;
}

LLVMValueRef *compute_tile(struct emitter *e, const struct ir_op *op, const struct layout *layout)
{
    if (op->code == IR_TABLE)
        return emit_table(e, op, layout);
    if (op->code == IR_TAKE)
        return emit_take(e, op, layout);
    if (op->code == IR_LOAD)
        return emit_load(e, op, layout);
    if (ir_op_class(op) == IR_LEAF)
        return emit_leaf(e, op, layout);
    if (opt_is_shape_op(op) || plan_value(e->plan, op->results[0])->residence == RENAMED)
        return emit_renaming(e, op, layout);
    return divides_by_few(e, op, layout) ? emit_division(e, op, layout) : emit_elementwise(e, op, layout);
}

static LLVMValueRef *read_ring(struct emitter *e, const struct ir_value *value, const struct layout *layout)
{
    struct shared_operand slot = staged_operand(e, value->op);
    struct shared_tile tile = { slot.base, panels_offsets(&slot.panels), value->dtype };
    LLVMValueRef *registers = new_values(e, layout_register_count(layout));
    shared_read(e, &tile, layout, &(struct selection){ 0 }, registers);
    return registers;
}

LLVMValueRef *tile_in(struct emitter *e, const struct ir_value *value, const struct layout *layout)
{
    const struct form *home = NULL;
    wait_for_value(e, value);
    for (const struct form *form = e->forms[value->id]; form; form = form->older_of_value) {
        if (form->registers && layout_equal(&form->layout, layout))
            return form->registers;
        home = form->registers ? form : home;
    }
    enum residence residence = plan_value(e->plan, value)->residence;
    if (e->is_producer || residence == RECOMPUTED || residence == RENAMED)
        return remember(e, value, compute_tile(e, value->op, layout), layout);
    if (residence == IN_RING)
        return remember(e, value, read_ring(e, value, layout), layout);
    return remember(e, value, exchange(e, value->dtype, home->registers, &home->layout, layout), layout);
}

LLVMValueRef scalar_of(struct emitter *e, const struct ir_value *value)
{
    return *tile_in(e, value, layout_of(e, value));
}

void roll_register_bits(struct layout *layout, uint32_t index_bits)
{
    for (; index_bits; index_bits &= index_bits - 1)
        layout->threads.image[layout->threads.bits++] = lowest_bit(index_bits);
}

struct rolled_loop begin_rolled(struct emitter *e, int thread_bits, int bits, LLVMValueRef *carried, int count)
{
    struct rolled_loop loop = { .thread = e->thread, .scope = e->newest_form, .bits = bits };
    if (!bits)
        return loop;
    LLVMValueRef *first = new_values(e, count + 1);
    for (int i = 0; i <= count; i++)
        first[i] = i < count ? carried[i] : int32(e, 0);
    loop.cycle = begin_cycle(e, first, count + 1);
    for (int i = 0; i < count; i++)
        carried[i] = loop.cycle.values[i];
    e->thread = compute(e, LLVMOr, e->thread, compute_const(e, LLVMShl, loop.cycle.values[count], thread_bits));
    return loop;
}

void end_rolled(struct emitter *e, const struct rolled_loop *loop, LLVMValueRef *carried)
{
    forget_forms(e, loop->scope);
    if (!loop->bits)
        return;
    int count = loop->cycle.count - 1;
    LLVMValueRef *next = new_values(e, count + 1);
    for (int i = 0; i <= count; i++)
        next[i] = i < count ? carried[i] : compute_const(e, LLVMAdd, loop->cycle.values[count], 1);
    end_cycle(e, &loop->cycle, next, compare_int(e->unit, LLVMIntULT, next[count], bit(loop->bits)));
    e->thread = loop->thread;
}

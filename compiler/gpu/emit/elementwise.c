/* Ops that each thread does alone on its own registers: leaves, renamings and arithmetic. */
#include "compiler/gpu/emit/emit.h"

#include <stddef.h>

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
    if (op->code == IR_CTA_ID || op->code == IR_CTA_COUNT)
        return HW(e, read_register, op->code == IR_CTA_ID ? HW_BLOCK_X : HW_BLOCK_COUNT_X);
    if (op->code == IR_PARAM)
        return emit_parameter(e, op);
    if (op->code == IR_BID)
        return compute(
            e, LLVMAdd, HW(e, read_register, HW_BLOCK_X + op->as.axis),
            header_field(e, offsetof(struct launch_header, first) + sizeof(int32_t) * op->as.axis, e->unit->i32));
    if (op->code == IR_NUM_BLOCKS)
        return header_field(e, offsetof(struct launch_header, grid) + sizeof(int32_t) * op->as.axis, e->unit->i32);
    if (op->code == IR_HEADER)
        return header_field(e, op->as.axis, lower_carrier(e->unit, op->results[0]->dtype));
    if (op->code == IR_SCRATCH)
        return lower_constant(e->unit, DT_I64, e->s->kernel->gpu.scratch_offset + op->as.axis);
    if (op->code == IR_REPORTS)
        return header_field(e, offsetof(struct launch_header, reports), e->unit->i64);
    LLVMValueRef block = LLVMBuildZExt(e->builder, HW(e, read_register, HW_BLOCK_X), e->unit->i64, "");
    return compute(e, LLVMAdd, header_field(e, offsetof(struct launch_header, workspace), e->unit->i64),
                   compute_const(e, LLVMMul, block, e->launch->workspace_bytes));
}

void emit_leaf(struct emitter *e, const struct ir_op *op)
{
    const struct layout own = layout_of(op->results[0]), *layout = &own;
    int count = layout_register_count(layout);
    LLVMValueRef *registers = new_values(e, count);
    uint32_t axis = op->code == IR_IOTA && layout->bits ? ir_axis_bits(&op->results[0]->shape, op->as.axis) : 0;
    LLVMValueRef first = op->code == IR_IOTA ? thread_coordinate(e, layout, axis)
                         : op->code == IR_UNDEFINED
                             ? LLVMGetUndef(LLVMTypeOf(lower_constant(e->unit, op->results[0]->dtype, 0)))
                             : emit_scalar_leaf(e, op);
    for (int i = 0; i < count; i++) {
        uint32_t step = coordinate_of(layout_index_of(layout, i), axis);
        int earlier = layout_register_of(layout, layout_index_of(layout, i) & axis);
        registers[i] = earlier < i ? registers[earlier] : step ? compute_const(e, LLVMAdd, first, step) : first;
    }
    define(e, op->results[0], registers);
}

void emit_renaming(struct emitter *e, const struct ir_op *op)
{
    const struct layout own = layout_of(op->results[0]), *layout = &own;
    struct linear_map map = map_to_operand(op);
    struct layout source = layout_through(layout, &map, index_bit_count(&op->operands[0]->shape));
    const LLVMValueRef *operand = registers_of(e, op->operands[0], &source);
    int count = layout_register_count(layout);
    LLVMValueRef *registers = new_values(e, count);
    for (int i = 0; i < count; i++)
        registers[i] = operand[layout_register_of(&source, map_apply(&map, layout_index_of(layout, i)))];
    define(e, op->results[0], registers);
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
        return is_narrow_float(op->results[0]->dtype) && e->unit->job->target.kind == TARGET_PTX;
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

static void compute_pair(struct emitter *e, const struct ir_op *op, LLVMValueRef *const *operands, int reg, int partner,
                         LLVMValueRef *results)
{
    enum dtype dtype = op->results[0]->dtype;
    LLVMValueRef pairs[IR_MAX_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < op->noperands; i++)
        pairs[i] = make_pair(e, op->operands[i]->dtype, (LLVMValueRef[]){ operands[i][reg], operands[i][partner] });
    LLVMTypeRef bits = LLVMIntTypeInContext(e->unit->context, 16 * dtype_size(dtype));
    LLVMValueRef word = LLVMBuildBitCast(e->builder, lower_elementwise(e->unit, op, pairs), bits, "");
    word = LLVMBuildZExtOrBitCast(e->builder, word, e->unit->i32, "");
    unpack_words(e, dtype, &word, 2, pairs);
    results[reg] = pairs[0];
    results[partner] = pairs[1];
}

void emit_elementwise(struct emitter *e, const struct ir_op *op)
{
    const struct layout own = layout_of(op->results[0]), *layout = &own;
    LLVMValueRef *operands[IR_MAX_ELEMENTWISE_OPERANDS], scalars[IR_MAX_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < op->noperands; i++)
        operands[i] = registers_of(e, op->operands[i], layout);
    if (op->code == IR_ASSUME || op->gpu->by_reciprocal) {
        define(e, op->results[0], op->code == IR_ASSUME ? operands[0] : divide_by_reciprocal(e, op));
        return;
    }
    int count = layout_register_count(layout), varying = layout_register_of(layout, e->s->varying[op->results[0]->id]);
    LLVMValueRef *registers = new_values(e, count);
    int pair = op->gpu->index ? layout_register_of(layout, op->gpu->index) : 1;
    for (int reg = 0; reg < count; reg++) {
        if (reg & ~varying) {
            registers[reg] = registers[reg & varying];
        } else if (dtype_is_float(op->results[0]->dtype) &&
                   !is_needed(e->s, op->results[0], layout_index_of(layout, reg))) {
            registers[reg] = lower_constant(e->unit, op->results[0]->dtype, 0);
        } else if ((varying & pair) && works_on_pairs(e, op)) {
            if (!(reg & pair))
                compute_pair(e, op, operands, reg, reg | pair, registers);
        } else {
            for (int i = 0; i < op->noperands; i++)
                scalars[i] = operands[i][reg];
            registers[reg] = lower_elementwise(e->unit, op, scalars);
        }
    }
    define(e, op->results[0], registers);
}

/* Picking elements by position: out of a thread's own registers, and out of constant tables. */
#include "compiler/gpu/emit/emit.h"

/* The operand's index of the result's first element. */
static LLVMValueRef extract_origin(struct emitter *e, const struct ir_op *op)
{
    const struct ir_shape *whole = &op->operands[0]->shape, *part = &op->results[0]->shape;
    LLVMValueRef origin = int32(e, 0);
    for (int axis = 0; axis < whole->rank; axis++) {
        int shift = axis_first_bit(whole, axis) + log2_of(part->dims[axis]);
        origin = compute(e, LLVMOr, origin, compute_const(e, LLVMShl, scalar_of(e, op->operands[1 + axis]), shift));
    }
    return origin;
}

/* The register at `index`, with the bits of `open` taken from `origin`. */
static LLVMValueRef pick_register(const struct emitter *e, const LLVMValueRef *registers, const struct layout *layout,
                                  uint32_t index, uint32_t open, LLVMValueRef origin)
{
    if (!open || LLVMIsAConstantInt(origin))
        return registers[layout_register_of(layout, index | (open ? LLVMConstIntGetZExtValue(origin) : 0))];
    uint32_t next = lowest_bit(open);
    LLVMValueRef set = pick_register(e, registers, layout, index | next, open & ~next, origin);
    LLVMValueRef clear = pick_register(e, registers, layout, index, open & ~next, origin);
    return choose(e->unit, compare_int(e->unit, LLVMIntNE, compute_const(e, LLVMAnd, origin, next), 0), set, clear);
}

static LLVMValueRef *extract(struct emitter *e, const struct ir_op *op, const struct layout *layout)
{
    struct layout source = layout_attribute(op, &op->operands[0]->shape);
    struct linear_map map = map_to_operand(op);
    uint32_t picked = low_bits(source.bits) & ~map_reach(&map);
    LLVMValueRef *all = registers_of(e, op->operands[0], &source), origin = extract_origin(e, op);
    LLVMValueRef *registers = new_values(e, layout_register_count(layout));
    for (int reg = 0; reg < layout_register_count(layout); reg++)
        registers[reg] = pick_register(e, all, &source, map_apply(&map, layout_index_of(layout, reg)), picked, origin);
    return registers;
}

/* Each table is in memory once, however many ops hold it. */
static LLVMValueRef table_address(struct emitter *e, const struct ir_op *table)
{
    const char *key = arena_printf(e->arena, "%p %zu", table->as.table, ir_table_bytes(table));
    if (!map_get(&e->tables, key))
        map_put(e->arena, &e->tables, key, HW(e, constant_data, table->as.table, ir_table_bytes(table)));
    return map_get(&e->tables, key);
}

static LLVMValueRef *look_up(struct emitter *e, const struct ir_op *table, const LLVMValueRef *positions, int count)
{
    const struct ir_value *tile = table->results[0];
    int size = dtype_size(tile->dtype);
    LLVMValueRef *registers = new_values(e, count), base = table_address(e, table), words[2];
    for (int reg = 0; reg < count; reg++) {
        LLVMValueRef offset =
            LLVMBuildZExt(e->builder, compute_const(e, LLVMMul, positions[reg], size), e->unit->i64, "");
        LLVMValueRef address = compute(e, LLVMAdd, base, offset);
        HW(e, global_load,
           &(struct hw_access){ .address = address, .bytes = size, .read_only = true, .is_table = true }, words);
        unpack_words(e, tile->dtype, words, 1, &registers[reg]);
    }
    return registers;
}

static LLVMValueRef *whole_table(struct emitter *e, const struct ir_op *op, const struct layout *layout)
{
    int count = layout_register_count(layout);
    LLVMValueRef *positions = new_values(e, count), first = thread_coordinate(e, layout, low_bits(layout->bits));
    for (int reg = 0; reg < count; reg++) {
        uint32_t index = layout_index_of(layout, reg);
        positions[reg] = LLVMIsNull(first) ? lower_constant(e->unit, op->results[0]->dtype, ir_table_element(op, index))
                                           : compute_const(e, LLVMAdd, first, index);
    }
    return LLVMIsNull(first) ? positions : look_up(e, op, positions, count);
}

void emit_pick(struct emitter *e, const struct ir_op *op)
{
    const struct ir_value *result = op->results[0];
    struct layout layout = layout_of(result);
    if (op->code == IR_EXTRACT)
        define(e, result, extract(e, op, &layout));
    else if (op->code == IR_TAKE)
        define(
            e, result,
            look_up(e, op->operands[0]->op, registers_of(e, op->operands[1], &layout), layout_register_count(&layout)));
    else if (result->layout || is_uniform(result)) /* else only a take reads it */
        define(e, result, whole_table(e, op, &layout));
}

/* Picking elements out of a tile by position: extract, take, and constant tables. */
#include "compiler/gpu/emit.h"

/* Writes the tile out in row-major order. The caller releases the claim. */
static struct shared_tile spill(struct emitter *e, const struct ir_value *value, int *claim)
{
    const struct layout *layout = layout_of(e, value);
    LLVMValueRef *registers = tile_in(e, value, layout);
    *claim = claim_shared(e, dtype_size(value->dtype) << layout->bits, VECTOR_BYTES);
    struct shared_tile tile = { int32(e, *claim), map_identity(layout->bits), value->dtype };
    for (int i = 0; i < layout->bits; i++)
        tile.offsets.image[i] *= dtype_size(value->dtype);
    shared_write(e, &tile, layout, &(struct selection){ 0 }, registers);
    emit_barrier(e);
    e->shared_was_read = true;
    return tile;
}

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

void emit_extract(struct emitter *e, const struct ir_op *op)
{
    const struct ir_value *whole = op->operands[0], *part = op->results[0];
    struct linear_map map = map_to_operand(op), inverse = map_inverse(&map, index_bit_count(&whole->shape));
    uint32_t picked = low_bits(inverse.bits) & ~map_reach(&map);
    LLVMValueRef origin = extract_origin(e, op);
    struct layout source = *layout_of(e, whole), layout = *layout_of(e, part);
    bool has_any_layout = plan_value(e->plan, whole)->residence == RECOMPUTED && LLVMIsAConstantInt(origin) &&
                          __builtin_popcount(picked) <= 2;
    if (has_any_layout)
        source = layout_through(&layout, &map, inverse.bits);
    bool in_registers = !(picked & ~layout_register_bits(&source));
    if (in_registers)
        layout = layout_through(&source, &inverse, map.bits);

    LLVMValueRef *registers = new_values(e, layout_register_count(&layout));
    if (in_registers) {
        const LLVMValueRef *all = tile_in(e, whole, &source);
        for (int reg = 0; reg < layout_register_count(&layout); reg++)
            registers[reg] =
                pick_register(e, all, &source, map_apply(&map, layout_index_of(&layout, reg)), picked, origin);
    } else {
        int claim;
        struct shared_tile tile = spill(e, whole, &claim);
        tile.base = compute(e, LLVMAdd, tile.base, compute_const(e, LLVMMul, origin, dtype_size(tile.dtype)));
        tile.offsets = map_compose(&tile.offsets, &map);
        shared_read(e, &tile, &layout, &(struct selection){ 0 }, registers);
        release_shared(e, claim);
    }
    define(e, part, registers, &layout);
}

static LLVMValueRef *look_up(struct emitter *e, const struct ir_op *table, const LLVMValueRef *positions, int count)
{
    const struct ir_value *tile = table->results[0];
    int size = dtype_size(tile->dtype);
    LLVMValueRef *address = &e->loose_values[tile->id], *registers = new_values(e, count), words[2];
    LLVMValueRef base =
        *address ? *address : HW(e, constant_data, table->as.table, (size_t)size << index_bit_count(&tile->shape));
    if (LLVMIsConstant(base))
        *address = base;
    for (int reg = 0; reg < count; reg++) {
        LLVMValueRef offset =
            LLVMBuildZExt(e->builder, compute_const(e, LLVMMul, positions[reg], size), e->unit->i64, "");
        HW(e, global_load,
           &(struct hw_access){ .address = compute(e, LLVMAdd, base, offset), .bytes = size, .read_only = true },
           words);
        unpack_words(e, tile->dtype, words, 1, &registers[reg]);
    }
    return registers;
}

LLVMValueRef *emit_table(struct emitter *e, const struct ir_op *op, const struct layout *layout)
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

LLVMValueRef *emit_take(struct emitter *e, const struct ir_op *op, const struct layout *layout)
{
    int count = layout_register_count(layout), claim;
    const LLVMValueRef *positions = tile_in(e, op->operands[1], layout);
    if (ir_defined_by(op->operands[0], IR_TABLE))
        return look_up(e, op->operands[0]->op, positions, count);
    struct shared_tile tile = spill(e, op->operands[0], &claim);
    LLVMValueRef *registers = new_values(e, count), words[2];
    for (int reg = 0; reg < count; reg++) {
        int size = dtype_size(tile.dtype);
        HW(e, shared_load, compute(e, LLVMAdd, compute_const(e, LLVMMul, positions[reg], size), tile.base), size,
           words);
        unpack_words(e, tile.dtype, words, 1, &registers[reg]);
    }
    release_shared(e, claim);
    return registers;
}

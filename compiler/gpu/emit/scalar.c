/* Shorthand for the integer arithmetic and the control flow that the emitter adds of its own. */
#include "compiler/gpu/emit/emit.h"

LLVMValueRef int32(const struct emitter *e, int64_t value)
{
    return LLVMConstInt(e->unit->i32, (uint32_t)value, false);
}

LLVMValueRef compute(const struct emitter *e, LLVMOpcode opcode, LLVMValueRef x, LLVMValueRef y)
{
    bool zero_is_neutral = opcode == LLVMAdd || opcode == LLVMOr || opcode == LLVMXor;
    if (LLVMIsNull(y) && (zero_is_neutral || opcode == LLVMSub || opcode == LLVMShl || opcode == LLVMLShr))
        return x;
    return LLVMIsNull(x) && zero_is_neutral ? y : LLVMBuildBinOp(e->builder, opcode, x, y, "");
}

LLVMValueRef compute_const(const struct emitter *e, LLVMOpcode opcode, LLVMValueRef x, int64_t y)
{
    return compute(e, opcode, x, int_like(x, y));
}

LLVMValueRef both(const struct emitter *e, LLVMValueRef x, LLVMValueRef y)
{
    return x && y ? LLVMBuildAnd(e->builder, x, y, "") : x ? x : y;
}

LLVMValueRef or_true(const struct emitter *e, LLVMValueRef condition)
{
    return condition ? condition : LLVMConstAllOnes(e->unit->i1);
}

LLVMValueRef smaller(const struct emitter *e, LLVMValueRef x, LLVMValueRef y)
{
    return choose(e->unit, compare(e->unit, LLVMIntSLT, x, y), x, y);
}

LLVMValueRef larger(const struct emitter *e, LLVMValueRef x, LLVMValueRef y)
{
    return choose(e->unit, compare(e->unit, LLVMIntSGT, x, y), x, y);
}

/* Bits that move by the same distance move together. */
LLVMValueRef emit_map(const struct emitter *e, const struct linear_map *map, LLVMValueRef input)
{
    LLVMValueRef output = int32(e, 0);
    uint32_t reached = 0;
    for (int distance = -map->bits; distance < 32; distance++) {
        uint32_t moved = 0, landed = 0;
        for (int i = (int)greater(0, -distance); i < map->bits && i + distance < 32; i++) {
            if (map->image[i] & bit(i + distance)) {
                moved |= bit(i);
                landed |= bit(i + distance);
            }
        }
        if (!moved)
            continue;
        LLVMValueRef part = compute_const(e, LLVMAnd, input, moved);
        part = distance < 0 ? compute_const(e, LLVMLShr, part, -distance) : compute_const(e, LLVMShl, part, distance);
        output = compute(e, reached & landed ? LLVMXor : LLVMOr, output, part);
        reached |= landed;
    }
    return output;
}

LLVMValueRef thread_coordinate(const struct emitter *e, const struct layout *layout, uint32_t axis)
{
    struct linear_map along = map_keeping(layout->bits, axis), map = map_compose(&along, &layout->threads);
    return emit_map(e, &map, e->thread);
}

LLVMValueRef owns_elements(const struct emitter *e, const struct layout *layout)
{
    uint32_t copies = layout_copy_bits(layout);
    return copies ? compare_int(e->unit, LLVMIntEQ, compute_const(e, LLVMAnd, e->thread, copies), 0) : NULL;
}

LLVMValueRef new_variable(const struct emitter *e, LLVMValueRef first)
{
    LLVMValueRef variable = unit_alloca(e->unit, LLVMTypeOf(first));
    LLVMBuildStore(e->builder, first, variable);
    return variable;
}

LLVMValueRef read_variable(const struct emitter *e, LLVMValueRef variable)
{
    return LLVMBuildLoad2(e->builder, LLVMGetAllocatedType(variable), variable, "");
}

LLVMValueRef *new_values(const struct emitter *e, int count)
{
    return ARENA_ARRAY(e->arena, LLVMValueRef, count);
}

/* Blocks are kept in the order of their code. */
static void continue_in(const struct emitter *e, LLVMBasicBlockRef block)
{
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, block);
}

LLVMBasicBlockRef begin_when(const struct emitter *e, LLVMValueRef condition)
{
    if (!condition)
        return NULL;
    LLVMBasicBlockRef then = unit_block(e->unit), after = unit_block(e->unit);
    LLVMBuildCondBr(e->builder, condition, then, after);
    continue_in(e, then);
    return after;
}

void end_when(const struct emitter *e, LLVMBasicBlockRef after)
{
    if (after) {
        LLVMBuildBr(e->builder, after);
        continue_in(e, after);
    }
}

struct branch begin_branch(const struct emitter *e, LLVMValueRef condition)
{
    return (struct branch){ .otherwise = begin_when(e, condition), .after = unit_block(e->unit) };
}

void begin_otherwise(const struct emitter *e, struct branch *branch, LLVMValueRef *then_values)
{
    branch->then_values = then_values;
    branch->then_end = LLVMGetInsertBlock(e->builder);
    LLVMBuildBr(e->builder, branch->after);
    continue_in(e, branch->otherwise);
}

LLVMValueRef *end_branch(const struct emitter *e, struct branch *branch, LLVMValueRef *values, int count)
{
    LLVMBasicBlockRef ends[] = { branch->then_end, LLVMGetInsertBlock(e->builder) };
    LLVMValueRef *merged = new_values(e, count);
    end_when(e, branch->after);
    for (int i = 0; i < count; i++) {
        merged[i] = LLVMBuildPhi(e->builder, LLVMTypeOf(values[i]), "");
        LLVMAddIncoming(merged[i], (LLVMValueRef[]){ branch->then_values[i], values[i] }, ends, 2);
    }
    return merged;
}

struct cycle begin_cycle(const struct emitter *e, LLVMValueRef *first, int count)
{
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    struct cycle cycle = { unit_block(e->unit), new_values(e, count), count };
    end_when(e, cycle.head);
    for (int i = 0; i < count; i++) {
        cycle.values[i] = LLVMBuildPhi(e->builder, LLVMTypeOf(first[i]), "");
        LLVMAddIncoming(cycle.values[i], &first[i], &before, 1);
    }
    return cycle;
}

void end_cycle(const struct emitter *e, const struct cycle *cycle, LLVMValueRef *next, LLVMValueRef again)
{
    LLVMBasicBlockRef last = LLVMGetInsertBlock(e->builder), after = unit_block(e->unit);
    for (int i = 0; i < cycle->count; i++)
        LLVMAddIncoming(cycle->values[i], &next[i], &last, 1);
    LLVMBuildCondBr(e->builder, again, cycle->head, after);
    continue_in(e, after);
}

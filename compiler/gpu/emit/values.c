/* The LLVM values that stand for the IR's. */
#include "compiler/gpu/emit/emit.h"

LLVMValueRef scalar_of(const struct emitter *e, const struct ir_value *value)
{
    return ir_defined_by(value, IR_CONST) ? lower_constant(e->unit, value->dtype, value->op->as.bits)
                                          : *e->values[value->id];
}

LLVMValueRef *registers_of(const struct emitter *e, const struct ir_value *value, const struct layout *layout)
{
    if (!is_uniform(value) && !ir_defined_by(value, IR_CONST)) {
        struct layout own = layout_of(value);
        if (!layout_equal(&own, layout))
            job_fail(e->unit->job, value->op, "internal error: a tile is used in a layout that it does not have");
        return e->values[value->id];
    }
    LLVMValueRef *registers = new_values(e, layout_register_count(layout)), scalar = scalar_of(e, value);
    for (int i = 0; i < layout_register_count(layout); i++)
        registers[i] = scalar;
    return registers;
}

void define(const struct emitter *e, const struct ir_value *value, LLVMValueRef *registers)
{
    e->values[value->id] = registers;
}

void define_scalar(const struct emitter *e, const struct ir_value *value, LLVMValueRef scalar)
{
    define(e, value, arena_copy(e->arena, &scalar, 1, sizeof(LLVMValueRef)));
}

struct rolled_loop begin_rolled(struct emitter *e, int thread_bits, int rounds, LLVMValueRef *carried, int count)
{
    struct rolled_loop loop = { .thread = e->thread, .rounds = rounds };
    if (rounds == 1)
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
    if (loop->rounds == 1)
        return;
    int count = loop->cycle.count - 1;
    LLVMValueRef *next = new_values(e, count + 1);
    for (int i = 0; i <= count; i++)
        next[i] = i < count ? carried[i] : compute_const(e, LLVMAdd, loop->cycle.values[count], 1);
    end_cycle(e, &loop->cycle, next, compare_int(e->unit, LLVMIntULT, next[count], loop->rounds));
    e->thread = loop->thread;
}

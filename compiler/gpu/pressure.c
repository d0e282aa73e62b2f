/* An estimate of the registers that tiles take. Cheap tiles do not count, since the
 * assembler makes their elements as it needs them. */
#include "compiler/gpu/resources.h"

static int registers_for(const struct survey *s, const struct ir_value *value)
{
    struct layout layout = layout_of(value);
    bool is_held = value->layout && s->residences[value->id] == IN_REGISTERS && value->dtype != DT_BOOL;
    int count = is_held ? layout_register_count(&layout) : 0;
    /* In front of a fold, the padding is only a constant. */
    if (ir_defined_by(value, IR_SELECT) && ir_defined_by(value->op->operands[2], IR_CONST))
        value = value->op->operands[1];
    for (int reg = s->needed ? count : 0; reg--;)
        count -= !is_needed(s, value, layout_index_of(&layout, reg));
    return (count * dtype_size(value->dtype) + 3) / 4;
}

/* The position of its last use; a use in a loop that it comes from outside of lasts to that loop's end. */
static int last_use(const struct survey *s, const struct ir_value *value)
{
    int last = 0;
    for (int i = 0; i < use_count(s, value); i++) {
        const struct ir_op *user = s->users[value->id].ops[i];
        last = (int)greater(last, opt_is_shape_op(user) && s->residences[user->results[0]->id] == RENAMED
                                      ? last_use(s, user->results[0])
                                      : user->mark);
        for (; user->block != ir_defining_block(value); user = user->block->owner)
            if (ir_is_loop(user->block->owner))
                last = (int)greater(last, end_of(s, user->block->owner));
    }
    return last;
}

struct range {
    const struct ir_value *value;
    int first, end, registers;
};

struct pressure find_peak_pressure(const struct survey *s)
{
    struct range *ranges = NULL;
    int count = 0, live = 0, *changes = ARENA_ARRAY(s->arena, int, s->op_count + 1);
    IR_WALK(op, consumer_block(s->kernel)) {
        int args = op->nregions ? op->regions[0]->nargs : 0;
        for (int i = 0; i < op->nresults + args; i++) {
            const struct ir_value *value = i < args ? op->regions[0]->args[i] : op->results[i - args];
            struct range range = { value, i < args ? op->mark : end_of(s, op) - 1, 0, registers_for(s, value) };
            range.end = range.registers ? last_use(s, value) : 0;
            if (range.end <= range.first)
                continue;
            changes[range.first] += range.registers;
            changes[range.end] -= range.registers;
            ARENA_PUSH(s->arena, ranges, count, range);
        }
    }
    struct pressure peak = { 0 };
    for (int i = 0; i < s->op_count; i++)
        if ((live += changes[i]) > peak.registers)
            peak = (struct pressure){ .op = s->ops[i], .registers = live };
    for (size_t rank = 0; peak.op && rank < COUNT_OF(peak.largest); rank++) {
        struct range *best = NULL;
        for (struct range *range = ranges; range < ranges + count; range++)
            if (range->first <= peak.op->mark && peak.op->mark < range->end &&
                range->registers > (best ? best->registers : 0))
                best = range;
        if (best) {
            peak.largest[rank] = best->value;
            best->registers = 0;
        }
    }
    return peak;
}

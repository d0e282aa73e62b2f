#include "compiler/spec/flow/range.h"

#include "compiler/spec/builtins/indexing.h"
#include "compiler/spec/typing/overflow.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/typing/typing.h"

#include <sys/param.h>

enum { BOUNDS_DEPTH = 6 };

struct bounds {
    int64_t min, max;
};

static struct bounds dtype_bounds(enum dtype dtype)
{
    int64_t max = INT64_MAX >> (64 - 8 * dtype_size(dtype));
    if (dtype_is_signed(dtype) || max == INT64_MAX)
        return (struct bounds){ -max - 1, max };
    return (struct bounds){ 0, dtype == DT_BOOL ? 1 : 2 * max + 1 };
}

static struct bounds bounds_of(const struct ir_value *value, int depth);

/* Of an int32 op, were it not to wrap. */
static struct bounds binary_bounds(const struct ir_op *op, int depth)
{
    struct bounds x = bounds_of(op->operands[0], depth), y = bounds_of(op->operands[1], depth);
    switch (op->code) {
    case IR_ADD:
        return (struct bounds){ x.min + y.min, x.max + y.max };
    case IR_SUB:
        return (struct bounds){ x.min - y.max, x.max - y.min };
    case IR_MIN:
        return (struct bounds){ MIN(x.min, y.min), MIN(x.max, y.max) };
    case IR_MAX:
        return (struct bounds){ MAX(x.min, y.min), MAX(x.max, y.max) };
    case IR_MUL:
        return x.min >= 0 && y.min >= 0 ? (struct bounds){ x.min * y.min, x.max * y.max } : dtype_bounds(DT_I64);
    case IR_FLOOR_DIV:
        return y.min >= 0 ? (struct bounds){ MIN(x.min, 0), MAX(x.max, 0) / MAX(y.min, 1) } : dtype_bounds(DT_I64);
    case IR_MOD:
        return (struct bounds){ MIN(y.min, 0), MAX(y.max, 0) };
    default:
        return dtype_bounds(DT_I64);
    }
}

/* A glance at how an integer was computed, which is enough to keep most counters in 32 bits. */
static struct bounds bounds_of(const struct ir_value *value, int depth)
{
    struct bounds all = dtype_bounds(value->dtype), found = all;
    const struct ir_op *op = value->op;
    int64_t constant;
    if (ir_const_int(value, &constant))
        return (struct bounds){ constant, constant };
    if (!op && !value->index && value->block->owner->code == IR_FOR)
        return (struct bounds){ 0, all.max - 1 };
    if (!op || !depth)
        return all;
    if (op->code == IR_BID || op->code == IR_NUM_BLOCKS)
        found = (struct bounds){ op->code == IR_NUM_BLOCKS, INT32_MAX - (op->code == IR_BID) };
    else if (op->code == IR_ASSUME)
        found = (struct bounds){ MAX(op->as.facts.min, all.min), MIN(op->as.facts.max, all.max) };
    else if (op->code == IR_CAST && !dtype_is_float(op->operands[0]->dtype))
        found = bounds_of(op->operands[0], depth - 1);
    else if (ir_op_class(op) == IR_ELEMENTWISE && op->noperands == 2 && value->dtype == DT_I32)
        found = binary_bounds(op, depth - 1);
    if (ir_op_class(op) == IR_ELEMENTWISE && op->noperands == 2 && op->as.arith.no_wrap)
        return (struct bounds){ MAX(found.min, all.min), MIN(found.max, all.max) };
    return found.min >= all.min && found.max <= all.max ? found : all;
}

/* The steps of `stride` that cover the way from `low` up to `high`, a distance that fits. */
static struct ir_value *count_narrow(struct spec *s, struct ir_value *low, struct ir_value *high,
                                     struct ir_value *stride)
{
    struct ir_builder *b = &s->b;
    int64_t from, step;
    bool is_unit = ir_const_int(stride, &step) && step == 1;
    if (is_unit && ir_const_int(low, &from) && from == 0)
        return high;
    struct ir_value *distance = exact_binary(s, IR_SUB, ir_binary(b, IR_MAX, high, low), low);
    if (is_unit)
        return distance;
    struct ir_value *one = ir_int(b, DT_I32, 1);
    return exact_binary(s, IR_ADD, ir_binary(b, IR_FLOOR_DIV, exact_binary(s, IR_SUB, distance, one), stride), one);
}

/* Unsigned, so that any distance fits. No run lasts long enough to see the count saturate. */
static struct ir_value *count_wide(struct spec *s, struct ir_value *start, struct ir_value *stop, struct ir_value *step)
{
    struct ir_builder *b = &s->b;
    struct ir_value *zero = ir_int(b, DT_I64, 0), *one = ir_int(b, DT_U64, 1);
    struct ir_value *upward = ir_binary(b, IR_LT, zero, step);
    struct ir_value *low = ir_select(b, upward, start, stop), *high = ir_select(b, upward, stop, start);
    struct ir_value *runs = ir_binary(b, IR_AND, ir_binary(b, IR_LT, low, high), ir_binary(b, IR_NE, step, zero));
    struct ir_value *distance = ir_cast(b, ir_binary(b, IR_SUB, high, low), DT_U64);
    struct ir_value *stride = ir_cast(b, elementwise(s, IR_ABS, &step, 1, NULL), DT_U64);
    struct ir_value *last = ir_binary(b, IR_FLOOR_DIV, ir_binary(b, IR_SUB, distance, one), stride);
    last = ir_binary(b, IR_MIN, last, ir_int(b, DT_U64, INT64_MAX - 1));
    return ir_select(b, runs, ir_cast(b, ir_binary(b, IR_ADD, last, one), DT_I64), zero);
}

static bool has_bound(struct spec *s, const struct value *range, unsigned dtypes)
{
    for (int i = 0; i < range->count; i++)
        if (DTYPE_BIT(dtype_of(s, range->items[i])) & dtypes)
            return true;
    return false;
}

/* The bounds are moved down by as much as brings the start below 2^62, so that any stop that a run can reach fits. */
static struct counted_range count_unsigned(struct spec *s, const struct value *range)
{
    struct ir_builder *b = &s->b;
    struct ir_value *start = tile_of(s, range->items[0]), *stop = tile_of(s, range->items[1]);
    struct ir_value *step = saturate_to_int64(s, tile_of(s, range->items[2]));
    struct ir_value *first = start, *last = stop;
    if (start->dtype == DT_U64) {
        first = ir_binary(b, IR_MIN, start, ir_int(b, DT_U64, INT64_C(1) << 62));
        struct ir_value *shift = ir_binary(b, IR_SUB, start, first);
        if (stop->dtype == DT_U64)
            last = ir_binary(b, IR_SUB, ir_binary(b, IR_MAX, stop, shift), shift);
        else
            last = ir_select(b, ir_cast(b, shift, DT_BOOL), ir_int(b, stop->dtype, 0), stop);
    }
    struct ir_value *count = count_wide(s, ir_cast(b, first, DT_I64), saturate_to_int64(s, last), step);
    return (struct counted_range){
        ir_cast(b, start, DT_I64), step, count, start->dtype == DT_U64 ? DT_U64 : DT_I64, true, true, NULL
    };
}

static struct counted_range count_items(struct spec *s, const struct value *range)
{
    if (has_bound(s, range, DTYPE_BIT(DT_U32) | DTYPE_BIT(DT_U64)))
        return count_unsigned(s, range);
    enum dtype dtype = has_bound(s, range, DTYPE_BIT(DT_I64)) ? DT_I64 : DT_I32;
    struct ir_value *start = convert(s, range->items[0], dtype), *stop = convert(s, range->items[1], dtype);
    struct ir_value *step = convert(s, range->items[2], dtype);
    if (dtype == DT_I32) {
        struct bounds first = bounds_of(start, BOUNDS_DEPTH), last = bounds_of(stop, BOUNDS_DEPTH);
        struct bounds stride = bounds_of(step, BOUNDS_DEPTH);
        if (stride.min > 0 && last.max - first.min <= INT32_MAX)
            return (struct counted_range){ start, step, count_narrow(s, start, stop, step), dtype, false, false, NULL };
        if (stride.max < 0 && stride.min > INT32_MIN && first.max - last.min <= INT32_MAX) {
            struct ir_value *count = count_narrow(s, stop, start, elementwise(s, IR_NEG, &step, 1, NULL));
            return (struct counted_range){ start, step, count, dtype, false, false, NULL };
        }
    }
    start = ir_cast(&s->b, start, DT_I64);
    step = ir_cast(&s->b, step, DT_I64);
    struct ir_value *count = count_wide(s, start, ir_cast(&s->b, stop, DT_I64), step);
    return (struct counted_range){ start, step, count, dtype, false, dtype == DT_I64, NULL };
}

struct counted_range count_range(struct spec *s, const struct value *range)
{
    struct counted_range counted = count_items(s, range);
    for (int i = 0; i < range->count; i++) {
        struct ir_value *flags = overflow_flags(range->items[i]);
        if (s->checked)
            check_overflow(s, flags, "a bound of this range");
        else if (flags)
            counted.overflowed = counted.overflowed ? ir_binary(&s->b, IR_OR, counted.overflowed, flags) : flags;
    }
    return counted;
}

const struct value *counted_item(struct spec *s, const struct counted_range *range, struct ir_value *counter)
{
    struct ir_arith arith = { .no_wrap = !range->may_wrap };
    struct ir_value *start = range->start, *step = range->step;
    struct ir_value *offset = elementwise(s, IR_MUL, (struct ir_value *[]){ counter, step }, 2, &arith);
    struct ir_value *item = elementwise(s, IR_ADD, (struct ir_value *[]){ start, offset }, 2, &arith);
    if (range->dtype == DT_I32 && item->dtype != DT_I32)
        item = ir_assume(&s->b, item, (struct ir_facts){ INT32_MIN, INT32_MAX, 1 });
    const struct value *value = value_tile(s, ir_cast(&s->b, item, range->dtype));
    unsigned counts = DTYPE_BIT(DT_I32) | DTYPE_BIT(DT_U32) | DTYPE_BIT(DT_I64) | DTYPE_BIT(DT_U64);
    value = range->is_unsigned ? narrowing_to(s, value, counts) : value;
    return range->overflowed ? add_overflow(s, value, range->overflowed) : value;
}

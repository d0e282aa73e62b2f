/* Interval arithmetic on the scalars that a mask is made of, at run time. */
#include "compiler/opt/facts.h"
#include "compiler/opt/passes.h"

enum { MAX_SPAN = 1 << 30, MAX_SHIFT = 30 };

/* Every element is `low` plus at most `span`, modulo 2^width, provided that `valid` holds. NULL if not known. */
struct interval {
    struct ir_value *low;
    int64_t span;
    struct ir_value *valid;
};

struct prover {
    struct ir_builder b;
    int budget;
};

static struct interval find_interval(struct prover *p, struct ir_value *x);

static struct ir_value *number_like(struct prover *p, const struct ir_value *like, int64_t value)
{
    return ir_int(&p->b, like->dtype, value);
}

static struct ir_value *high_end(struct prover *p, struct interval x)
{
    return ir_binary(&p->b, IR_ADD, x.low, number_like(p, x.low, x.span));
}

/* The same interval, valid only if it does not wrap round the end of its dtype. */
static struct interval unwrapped(struct prover *p, struct interval x)
{
    if (!x.low || x.span > facts_of_dtype(x.low->dtype).max)
        return (struct interval){ 0 };
    int64_t largest = x.low->dtype == DT_U64 ? -1 : facts_of_dtype(x.low->dtype).max;
    x.valid =
        ir_binary(&p->b, IR_AND, x.valid, ir_binary(&p->b, IR_LE, x.low, number_like(p, x.low, largest - x.span)));
    return x;
}

static struct interval scaled(struct prover *p, struct interval x, int64_t scale)
{
    if (!x.low || scale < -MAX_SPAN || scale > MAX_SPAN)
        return (struct interval){ 0 };
    x.low = ir_binary(&p->b, IR_MUL, scale < 0 ? high_end(p, x) : x.low, number_like(p, x.low, scale));
    x.span *= scale < 0 ? -scale : scale;
    return x;
}

static struct interval divided(struct prover *p, struct interval x, int64_t divisor)
{
    x = unwrapped(p, x);
    if (!x.low || divisor > facts_of_dtype(x.low->dtype).max)
        return (struct interval){ 0 };
    return (struct interval){ ir_binary(&p->b, IR_FLOOR_DIV, x.low, number_like(p, x.low, divisor)),
                              (x.span + divisor - 1) / divisor, x.valid };
}

static struct interval from_zero(struct prover *p, const struct ir_value *like, int64_t span)
{
    return (struct interval){ number_like(p, like, 0), span, ir_int(&p->b, DT_BOOL, true) };
}

static struct interval interval_with_constant(struct prover *p, const struct ir_op *op)
{
    struct ir_value *x = op->operands[0];
    int64_t y = 0;
    if (op->noperands != 2 || !ir_const_int(op->operands[1], &y) || y > MAX_SPAN || (y < 1 && op->code != IR_MUL))
        return (struct interval){ 0 };
    switch (op->code) {
    case IR_MUL:
        return scaled(p, find_interval(p, x), y);
    case IR_SHL:
    case IR_SHR:
        if (y > MAX_SHIFT)
            return (struct interval){ 0 };
        return (op->code == IR_SHL ? scaled : divided)(p, find_interval(p, x), INT64_C(1) << y);
    case IR_FLOOR_DIV:
        return divided(p, find_interval(p, x), y);
    case IR_MOD:
    case IR_AND:
        return from_zero(p, x, y - (op->code == IR_MOD));
    default:
        return (struct interval){ 0 };
    }
}

static struct interval interval_of_sum(struct prover *p, const struct ir_op *op)
{
    struct interval x = find_interval(p, op->operands[0]);
    struct interval y = find_interval(p, op->operands[1]);
    if (!x.low || !y.low)
        return (struct interval){ 0 };
    return (struct interval){ ir_binary(&p->b, op->code, x.low, op->code == IR_SUB ? high_end(p, y) : y.low),
                              x.span + y.span, ir_binary(&p->b, IR_AND, x.valid, y.valid) };
}

static struct interval interval_of_result(struct prover *p, const struct ir_value *value)
{
    const struct ir_op *op = value->op;
    if (op->code == IR_IOTA)
        return from_zero(p, value, value->shape.dims[op->as.axis] - 1);
    if (opt_is_shape_op(op) || op->code == IR_ASSUME)
        return find_interval(p, op->operands[0]);
    if (op->code == IR_ADD || op->code == IR_SUB)
        return interval_of_sum(p, op);
    if (op->code == IR_NEG)
        return scaled(p, find_interval(p, op->operands[0]), -1);
    if (op->code != IR_CAST)
        return interval_with_constant(p, op);
    struct interval x = unwrapped(p, find_interval(p, op->operands[0]));
    x.low = x.low ? ir_cast(&p->b, x.low, value->dtype) : NULL;
    return x;
}

static struct interval find_interval(struct prover *p, struct ir_value *x)
{
    if (!dtype_is_integer(x->dtype))
        return (struct interval){ 0 };
    if (!ir_spanned_bits(x))
        return (struct interval){ ir_unbroadcast(&p->b, x, NULL), 0, ir_int(&p->b, DT_BOOL, true) };
    struct interval result = x->op && p->budget-- > 0 ? interval_of_result(p, x) : (struct interval){ 0 };
    return result.span <= MAX_SPAN ? result : (struct interval){ 0 };
}

/* The tests below give a scalar that is true only if their claim holds for every element, or NULL. */
static struct ir_value *both_hold(struct prover *p, struct ir_value *x, struct ir_value *y)
{
    return x && y ? ir_binary(&p->b, IR_AND, x, y) : NULL;
}

static struct ir_value *one_holds(struct prover *p, struct ir_value *x, struct ir_value *y)
{
    if (x && y)
        return ir_binary(&p->b, IR_OR, x, y);
    return x ? x : y;
}

static struct ir_value *interval_below(struct prover *p, enum ir_opcode code, struct interval x, struct interval y)
{
    x = unwrapped(p, x);
    y = unwrapped(p, y);
    if (!x.low || !y.low)
        return NULL;
    return both_hold(p, both_hold(p, x.valid, y.valid), ir_binary(&p->b, code, high_end(p, x), y.low));
}

static struct ir_value *all_below(struct prover *p, enum ir_opcode code, struct ir_value *x, struct ir_value *y)
{
    struct interval limit = find_interval(p, y);
    if (!ir_defined_by(x, IR_ABS))
        return interval_below(p, code, find_interval(p, x), limit);
    struct interval inner = find_interval(p, x->op->operands[0]);
    struct ir_value *positive = interval_below(p, code, inner, limit);
    return both_hold(p, positive, interval_below(p, code, scaled(p, inner, -1), limit));
}

static struct ir_value *comparison_is(struct prover *p, const struct ir_op *op, bool wanted)
{
    struct ir_value *x = op->operands[0];
    struct ir_value *y = op->operands[1];
    if (op->code == IR_LT || op->code == IR_LE)
        return wanted ? all_below(p, op->code, x, y) : all_below(p, op->code == IR_LT ? IR_LE : IR_LT, y, x);
    if (wanted != (op->code == IR_NE))
        return NULL;
    struct ir_value *below = all_below(p, IR_LT, x, y);
    return one_holds(p, below, all_below(p, IR_LT, y, x));
}

static struct ir_value *mask_is(struct prover *p, struct ir_value *mask, bool wanted)
{
    const struct ir_op *op = mask->op;
    int64_t flip = 0;
    if (!ir_spanned_bits(mask))
        return ir_binary(&p->b, IR_XOR, ir_unbroadcast(&p->b, mask, NULL), ir_int(&p->b, DT_BOOL, !wanted));
    if (!op || p->budget-- <= 0)
        return NULL;
    if (opt_is_shape_op(op) || (op->code == IR_XOR && ir_const_int(op->operands[1], &flip)))
        return mask_is(p, op->operands[0], wanted != flip);
    if (ir_is_comparison(op->code))
        return comparison_is(p, op, wanted);
    if (op->code != IR_AND && op->code != IR_OR)
        return NULL;
    struct ir_value *first = mask_is(p, op->operands[0], wanted);
    return ((op->code == IR_AND) == wanted ? both_hold : one_holds)(p, first, mask_is(p, op->operands[1], wanted));
}

struct ir_value *opt_test_whole_mask(const struct ir_builder *b, struct ir_value *mask, bool wanted)
{
    return mask_is(&(struct prover){ *b, OPT_SEARCH_BUDGET }, mask, wanted);
}

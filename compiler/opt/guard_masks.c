/* In attention, most tiles of scores lie wholly inside the causal or window mask. Interval arithmetic on the mask's
 * scalars finds those, and they skip both the mask and the select. */
#include "compiler/ir/fold.h"
#include "compiler/opt/facts.h"
#include "compiler/opt/passes.h"

enum { MAX_SPAN = 1 << 30, MAX_SHIFT = 30 };

/* Every element is `low` plus at most `span`, modulo 2^width, provided that `valid` holds. NULL if not known. */
struct interval {
    struct ir_value *low;
    int64_t span;
    struct ir_value *valid;
};

struct guard {
    struct ir_builder b;
    int budget;
    struct ir_value *select;
    bool usual; /* what the mask is wherever nothing is masked out */
};

static struct interval find_interval(struct guard *g, struct ir_value *x);

static struct ir_value *number_like(struct guard *g, const struct ir_value *like, int64_t value)
{
    return ir_int(&g->b, like->dtype, value);
}

static struct ir_value *high_end(struct guard *g, struct interval x)
{
    return ir_binary(&g->b, IR_ADD, x.low, number_like(g, x.low, x.span));
}

/* The same interval, valid only if it does not wrap round the end of its dtype. */
static struct interval unwrapped(struct guard *g, struct interval x)
{
    if (!x.low || x.span > facts_of_dtype(x.low->dtype).max)
        return (struct interval){ 0 };
    int64_t largest = x.low->dtype == DT_U64 ? -1 : facts_of_dtype(x.low->dtype).max;
    x.valid =
        ir_binary(&g->b, IR_AND, x.valid, ir_binary(&g->b, IR_LE, x.low, number_like(g, x.low, largest - x.span)));
    return x;
}

static struct interval scaled(struct guard *g, struct interval x, int64_t scale)
{
    if (!x.low || scale < -MAX_SPAN || scale > MAX_SPAN)
        return (struct interval){ 0 };
    x.low = ir_binary(&g->b, IR_MUL, scale < 0 ? high_end(g, x) : x.low, number_like(g, x.low, scale));
    x.span *= scale < 0 ? -scale : scale;
    return x;
}

static struct interval divided(struct guard *g, struct interval x, int64_t divisor)
{
    x = unwrapped(g, x);
    if (!x.low || divisor > facts_of_dtype(x.low->dtype).max)
        return (struct interval){ 0 };
    return (struct interval){ ir_binary(&g->b, IR_FLOOR_DIV, x.low, number_like(g, x.low, divisor)),
                              (x.span + divisor - 1) / divisor, x.valid };
}

static struct interval from_zero(struct guard *g, const struct ir_value *like, int64_t span)
{
    return (struct interval){ number_like(g, like, 0), span, ir_int(&g->b, DT_BOOL, true) };
}

static struct interval interval_with_constant(struct guard *g, const struct ir_op *op)
{
    struct ir_value *x = op->operands[0];
    int64_t y = 0;
    if (op->noperands != 2 || !ir_const_int(op->operands[1], &y) || y > MAX_SPAN || (y < 1 && op->code != IR_MUL))
        return (struct interval){ 0 };
    switch (op->code) {
    case IR_MUL:
        return scaled(g, find_interval(g, x), y);
    case IR_SHL:
    case IR_SHR:
        if (y > MAX_SHIFT)
            return (struct interval){ 0 };
        return (op->code == IR_SHL ? scaled : divided)(g, find_interval(g, x), INT64_C(1) << y);
    case IR_FLOOR_DIV:
        return divided(g, find_interval(g, x), y);
    case IR_MOD:
    case IR_AND:
        return from_zero(g, x, y - (op->code == IR_MOD));
    default:
        return (struct interval){ 0 };
    }
}

static struct interval interval_of_sum(struct guard *g, const struct ir_op *op)
{
    struct interval x = find_interval(g, op->operands[0]);
    struct interval y = find_interval(g, op->operands[1]);
    if (!x.low || !y.low)
        return (struct interval){ 0 };
    return (struct interval){ ir_binary(&g->b, op->code, x.low, op->code == IR_SUB ? high_end(g, y) : y.low),
                              x.span + y.span, ir_binary(&g->b, IR_AND, x.valid, y.valid) };
}

static struct interval interval_of_result(struct guard *g, const struct ir_value *value)
{
    const struct ir_op *op = value->op;
    if (op->code == IR_IOTA)
        return from_zero(g, value, value->shape.dims[op->as.axis] - 1);
    if (opt_is_shape_op(op) || op->code == IR_ASSUME)
        return find_interval(g, op->operands[0]);
    if (op->code == IR_ADD || op->code == IR_SUB)
        return interval_of_sum(g, op);
    if (op->code == IR_NEG)
        return scaled(g, find_interval(g, op->operands[0]), -1);
    if (op->code != IR_CAST)
        return interval_with_constant(g, op);
    struct interval x = unwrapped(g, find_interval(g, op->operands[0]));
    x.low = x.low ? ir_cast(&g->b, x.low, value->dtype) : NULL;
    return x;
}

static struct interval find_interval(struct guard *g, struct ir_value *x)
{
    if (!dtype_is_integer(x->dtype))
        return (struct interval){ 0 };
    if (!ir_spanned_bits(x))
        return (struct interval){ ir_unbroadcast(&g->b, x, NULL), 0, ir_int(&g->b, DT_BOOL, true) };
    struct interval result = x->op && g->budget-- > 0 ? interval_of_result(g, x) : (struct interval){ 0 };
    return result.span <= MAX_SPAN ? result : (struct interval){ 0 };
}

/* The tests below give a scalar that is true only if their claim holds for every element, or NULL. */
static struct ir_value *both_hold(struct guard *g, struct ir_value *x, struct ir_value *y)
{
    return x && y ? ir_binary(&g->b, IR_AND, x, y) : NULL;
}

static struct ir_value *one_holds(struct guard *g, struct ir_value *x, struct ir_value *y)
{
    if (x && y)
        return ir_binary(&g->b, IR_OR, x, y);
    return x ? x : y;
}

static struct ir_value *interval_below(struct guard *g, enum ir_opcode code, struct interval x, struct interval y)
{
    x = unwrapped(g, x);
    y = unwrapped(g, y);
    if (!x.low || !y.low)
        return NULL;
    return both_hold(g, both_hold(g, x.valid, y.valid), ir_binary(&g->b, code, high_end(g, x), y.low));
}

static struct ir_value *all_below(struct guard *g, enum ir_opcode code, struct ir_value *x, struct ir_value *y)
{
    struct interval limit = find_interval(g, y);
    if (!ir_defined_by(x, IR_ABS))
        return interval_below(g, code, find_interval(g, x), limit);
    struct interval inner = find_interval(g, x->op->operands[0]);
    struct ir_value *positive = interval_below(g, code, inner, limit);
    return both_hold(g, positive, interval_below(g, code, scaled(g, inner, -1), limit));
}

static struct ir_value *comparison_is(struct guard *g, const struct ir_op *op, bool wanted)
{
    struct ir_value *x = op->operands[0];
    struct ir_value *y = op->operands[1];
    if (op->code == IR_LT || op->code == IR_LE)
        return wanted ? all_below(g, op->code, x, y) : all_below(g, op->code == IR_LT ? IR_LE : IR_LT, y, x);
    if (wanted != (op->code == IR_NE))
        return NULL;
    struct ir_value *below = all_below(g, IR_LT, x, y);
    return one_holds(g, below, all_below(g, IR_LT, y, x));
}

static struct ir_value *mask_is(struct guard *g, struct ir_value *mask, bool wanted)
{
    const struct ir_op *op = mask->op;
    int64_t flip = 0;
    if (!ir_spanned_bits(mask))
        return ir_binary(&g->b, IR_XOR, ir_unbroadcast(&g->b, mask, NULL), ir_int(&g->b, DT_BOOL, !wanted));
    if (!op || g->budget-- <= 0)
        return NULL;
    if (opt_is_shape_op(op) || (op->code == IR_XOR && ir_const_int(op->operands[1], &flip)))
        return mask_is(g, op->operands[0], wanted != flip);
    if (ir_is_comparison(op->code))
        return comparison_is(g, op, wanted);
    if (op->code != IR_AND && op->code != IR_OR)
        return NULL;
    struct ir_value *first = mask_is(g, op->operands[0], wanted);
    return ((op->code == IR_AND) == wanted ? both_hold : one_holds)(g, first, mask_is(g, op->operands[1], wanted));
}

/* `x` with its cheap tile ops made again, so that the first ones may die. */
static struct ir_value *recompute(struct guard *g, struct ir_value *x)
{
    const struct ir_op *op = x->op;
    if (!op || !x->shape.rank || g->budget-- <= 0)
        return x;
    if (op->code == IR_IOTA)
        return ir_iota(&g->b, &x->shape, op->as.axis);
    if (!opt_is_shape_op(op) && (ir_op_class(op) != IR_ELEMENTWISE || dtype_is_float(op->operands[0]->dtype)))
        return x;
    struct ir_value *operands[IR_MAX_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < op->noperands; i++)
        operands[i] = recompute(g, op->operands[i]);
    return opt_rebuild(&g->b, op, operands);
}

static bool is_adapter(const struct ir_op *op)
{
    return opt_is_shape_op(op) || (op && op->code == IR_CAST);
}

static bool is_float_zero(const struct ir_value *x)
{
    return ir_defined_by(x, IR_CONST) && fold_to_double(x->dtype, x->op->as.bits) == 0;
}

/* Whether `x` is `where(mask, 0, penalty)` or its mirror image, perhaps reshaped and cast. */
static bool match_bias(struct guard *g, struct ir_value *x)
{
    for (int i = 0; i < OPT_SEARCH_BUDGET && is_adapter(x->op); i++)
        x = x->op->operands[0];
    const struct ir_op *select = ir_defined_by(x, IR_SELECT);
    if (!select || ir_spanned_bits(select->operands[1]) || ir_spanned_bits(select->operands[2]))
        return false;
    g->select = x;
    g->usual = is_float_zero(select->operands[1]);
    return g->usual || is_float_zero(select->operands[2]);
}

/* The value that depends on the mask: `op`'s own result or an operand. NULL if `op` applies no mask. */
static struct ir_value *match(struct guard *g, const struct ir_op *op)
{
    if (op->code == IR_ADD && dtype_is_float(op->results[0]->dtype)) {
        if (match_bias(g, op->operands[1]))
            return op->operands[1];
        return match_bias(g, op->operands[0]) ? op->operands[0] : NULL;
    }
    /* Integers are mostly indices, which a branch would hide from the loads that use them. */
    if (op->code != IR_SELECT || !dtype_is_float(op->results[0]->dtype) ||
        !ir_spanned_bits(op->operands[1]) == !ir_spanned_bits(op->operands[2]))
        return NULL;
    g->select = op->results[0];
    g->usual = ir_spanned_bits(op->operands[1]) != 0;
    return g->select;
}

static struct ir_value *with_select_as(struct guard *g, const struct ir_value *x, struct ir_value *chosen)
{
    if (x == g->select)
        return chosen;
    struct ir_value *source = with_select_as(g, x->op->operands[0], chosen);
    return opt_rebuild(&g->b, x->op, &source);
}

/* Adding +0 changes only -0, which an MMA that is summed from +0 is not. */
static bool ignores_added_zero(const struct ir_op *add, const struct ir_value *x)
{
    const struct ir_op *mma = ir_defined_by(x, IR_MMA);
    return mma && ir_is_zero(mma->operands[2]) && !add->as.arith.flush_to_zero &&
           add->as.arith.rounding == ROUND_NEAREST;
}

static void yield_result(struct guard *g, const struct ir_op *op, const struct ir_value *masked,
                         struct ir_value *chosen)
{
    struct ir_value *value = with_select_as(g, masked, chosen);
    if (op->code == IR_ADD) {
        struct ir_value *other = op->operands[op->operands[0] == masked];
        bool same = is_float_zero(value) && ignores_added_zero(op, other);
        value = same ? other : opt_rebuild(&g->b, op, (struct ir_value *[]){ other, value });
    }
    ir_build(&g->b, IR_YIELD, &value, 1);
}

static bool guard_op(struct ir_kernel *kernel, struct ir_op *op)
{
    struct guard g = { .b = ir_builder_before(kernel, op), .budget = OPT_SEARCH_BUDGET };
    struct ir_value *masked = match(&g, op);
    struct ir_value *const *choice = masked ? g.select->op->operands : NULL;
    struct ir_value *test = choice && ir_spanned_bits(choice[0]) ? mask_is(&g, choice[0], g.usual) : NULL;
    if (!test || ir_defined_by(test, IR_CONST))
        return false;
    struct ir_op *branch = ir_build(&g.b, IR_IF, &test, 1);
    g.b = ir_builder_at_end(&g.b, branch->regions[0]);
    yield_result(&g, op, masked, choice[g.usual ? 1 : 2]);
    g.b = ir_builder_at_end(&g.b, branch->regions[1]);
    g.budget = 2 * OPT_SEARCH_BUDGET;
    yield_result(&g, op, masked, ir_select(&g.b, recompute(&g, choice[0]), choice[1], choice[2]));
    ir_replace(op->results[0], ir_add_result(kernel, branch, op->results[0]->dtype, &op->results[0]->shape));
    return true;
}

static bool has_mma(const struct ir_block *body)
{
    IR_FOR_EACH_OP(op, body)
        if (op->code == IR_MMA)
            return true;
    return false;
}

bool opt_guard_masks(struct ir_kernel *kernel)
{
    bool changed = false;
    IR_WALK(op, kernel->body) {
        ir_resolve_operands(op);
        if (op->nregions)
            op->mark = ir_is_loop(op) && has_mma(op->regions[0]);
        else if (op->block->owner && op->block->owner->mark)
            changed |= guard_op(kernel, op);
    }
    /* The first masks go before anything is shared again, or the copies would be folded back into them. */
    if (changed)
        opt_simplify(kernel);
    else
        opt_dce(kernel);
    return changed;
}

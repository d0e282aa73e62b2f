/* In attention, most tiles of scores lie wholly inside the causal or window mask. Interval arithmetic on the mask's
 * scalars finds those, and they skip both the mask and the select. */
#include "compiler/ir/fold.h"
#include "compiler/opt/passes.h"

struct guard {
    struct ir_builder b;
    int budget;
    struct ir_value *select;
    bool usual; /* what the mask is wherever nothing is masked out */
};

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
    struct guard g = { .b = ir_builder_before(kernel, op) };
    struct ir_value *masked = match(&g, op);
    struct ir_value *const *choice = masked ? g.select->op->operands : NULL;
    struct ir_value *test = choice && ir_spanned_bits(choice[0]) ? opt_test_whole_mask(&g.b, choice[0], g.usual) : NULL;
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

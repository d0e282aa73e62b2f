/* Facts are looked up for an op's operands as they were before this pass; their replacements have the same values. */
#include "compiler/ir/fold.h"
#include "compiler/opt/facts.h"
#include "compiler/opt/passes.h"

#include <string.h>

struct refolder {
    struct ir_builder b;
    struct ir_facts *facts;
    int known_count; /* of the values that have facts */
    bool changed;
};

struct ir_value *opt_rebuild(struct ir_builder *b, const struct ir_op *op, struct ir_value *const *operands)
{
    const struct ir_value *result = op->results[0];
    switch (op->code) {
    case IR_RESHAPE:
        return ir_reshape(b, operands[0], &result->shape);
    case IR_PERMUTE:
        return ir_permute(b, operands[0], op->as.axes);
    case IR_BROADCAST:
        return ir_broadcast(b, operands[0], &result->shape);
    case IR_ASSUME:
        return ir_assume(b, operands[0], op->as.facts);
    default:
        return ir_elementwise(b, op->code, result->dtype, operands, op->noperands, &op->as.arith);
    }
}

static void set_flag(struct refolder *r, bool *flag, bool proven)
{
    r->changed |= proven && !*flag;
    *flag |= proven;
}

static bool fits_int32(struct ir_facts facts)
{
    return facts.min > INT32_MIN && facts.max <= INT32_MAX;
}

static struct ir_value *fold_division(struct refolder *r, struct ir_op *op, struct ir_facts x, struct ir_facts y)
{
    struct ir_builder *b = &r->b;
    struct ir_value *dividend = ir_resolve(op->operands[0]);
    enum dtype dtype = dividend->dtype;
    if (op->code == IR_MOD && x.min >= 0 && x.max < y.min)
        return dividend;
    if (y.min == y.max && y.min == y.divisor) {
        if (op->code == IR_MOD)
            return ir_binary(b, IR_AND, dividend, ir_int(b, dtype, y.min - 1));
        return ir_binary(b, IR_SHR, dividend, ir_int(b, dtype, __builtin_ctzll((uint64_t)y.min)));
    }
    set_flag(r, &op->as.arith.plain, x.min >= 0 && y.min > 0);
    if (dtype != DT_I64 || !fits_int32(x) || !fits_int32(y))
        return NULL;
    struct ir_value *narrow[] = { ir_cast(b, dividend, DT_I32), ir_cast(b, ir_resolve(op->operands[1]), DT_I32) };
    return ir_cast(b, ir_elementwise(b, op->code, DT_I32, narrow, 2, &op->as.arith), dtype);
}

/* The operand that an integer op is known to give back, or -1. */
static int unchanged_operand(const struct ir_op *op, struct ir_facts x, struct ir_facts y)
{
    enum dtype dtype = op->results[0]->dtype;
    if (!facts_are_exact(x, dtype) || !facts_are_exact(y, dtype))
        return -1;
    switch (op->code) {
    case IR_MIN:
    case IR_MAX:
        if (x.max <= y.min || y.max <= x.min)
            return (x.max <= y.min) == (op->code == IR_MAX);
        return -1;
    case IR_ABS:
        return x.min >= 0 ? 0 : -1;
    case IR_AND:
        return y.min == y.max && y.max < INT64_MAX && !(y.max & (y.max + 1)) && x.min >= 0 && x.max <= y.max ? 0 : -1;
    case IR_ASSUME:
        return x.min >= op->as.facts.min && x.max <= op->as.facts.max && x.divisor >= op->as.facts.divisor ? 0 : -1;
    default:
        return -1;
    }
}

static struct ir_value *fold_integer_op(struct refolder *r, struct ir_op *op)
{
    struct ir_facts x = r->facts[op->operands[0]->id];
    struct ir_facts y = r->facts[op->operands[op->noperands - 1]->id];
    if (op->code == IR_FLOOR_DIV || op->code == IR_MOD)
        return fold_division(r, op, x, y);
    if (op->code == IR_ADD || op->code == IR_SUB || op->code == IR_MUL)
        set_flag(r, &op->as.arith.no_wrap, facts_show_no_wrap(op, r->facts));
    const struct ir_op *inner = op->code == IR_CAST ? ir_defined_by(op->operands[0], IR_CAST) : NULL;
    if (inner && inner->operands[0]->id < r->known_count && facts_cast_keeps_value(inner, r->facts))
        return ir_cast(&r->b, ir_resolve(inner->operands[0]), op->results[0]->dtype);
    int same = unchanged_operand(op, x, y);
    return same < 0 ? NULL : op->operands[same];
}

static struct ir_value *fold_with_facts(struct refolder *r, struct ir_op *op)
{
    const struct ir_value *result = op->results[0];
    struct ir_facts facts = r->facts[result->id];
    if (dtype_is_float(result->dtype) || op->code == IR_CONST || op->code == IR_VIEW)
        return NULL;
    if (facts.min == facts.max)
        return ir_const(&r->b, result->dtype, &result->shape, fold_from_int(result->dtype, facts.min));
    return ir_op_class(op) == IR_ELEMENTWISE && result->dtype != DT_BOOL ? fold_integer_op(r, op) : NULL;
}

static struct ir_value *fold_selection(struct ir_builder *b, const struct ir_op *op)
{
    struct ir_value *source = op->operands[0];
    const struct ir_shape *shape = &op->results[0]->shape;
    if (!ir_spanned_bits(source))
        return ir_broadcast(b, ir_unbroadcast(b, source, NULL), shape);
    return op->code == IR_EXTRACT && ir_shape_equal(&source->shape, shape) ? source : NULL;
}

static struct ir_value *fold_in_builder(struct ir_builder *b, const struct ir_op *op)
{
    if (op->code == IR_EXTRACT || op->code == IR_TAKE)
        return fold_selection(b, op);
    if (ir_op_class(op) != IR_ELEMENTWISE && !opt_is_shape_op(op))
        return NULL;
    int first_new = b->kernel->value_count;
    struct ir_value *value = opt_rebuild(b, op, op->operands);
    struct ir_op *twin = ir_defined_by(value, op->code);
    if (value->id < first_new || !twin || twin->noperands != op->noperands ||
        memcmp(twin->operands, op->operands, (size_t)op->noperands * sizeof(struct ir_value *)) != 0)
        return value;
    ir_op_erase(twin);
    b->kernel->value_count -= value->id == b->kernel->value_count - 1;
    return NULL;
}

static void drop_proven_checks(struct refolder *r, struct ir_op *op)
{
    struct ir_access *access = &op->as.access;
    const struct ir_op *view = ir_access_view(op);
    for (int axis = 0; axis < view->as.view.rank; axis++) {
        const struct ir_value *extent = ir_view_extent(view, axis);
        struct ir_facts index = r->facts[op->operands[ACCESS_FIRST_INDEX + axis]->id];
        int64_t length = access->along[axis] < 0 ? 1 : access->shape.dims[access->along[axis]];
        if ((access->checked >> axis) & 1 && extent->id < r->known_count && index.min >= 0 &&
            r->facts[extent->id].min >= length && index.max <= r->facts[extent->id].min - length) {
            access->checked &= ~(1U << axis);
            r->changed = true;
        }
    }
}

/* Whether the access can go, because it is never active. */
static bool fold_access(struct refolder *r, struct ir_op *op)
{
    bool never = !r->facts[op->operands[ACCESS_MASK]->id].max && op->as.access.order == ORDER_WEAK;
    drop_proven_checks(r, op);
    ir_resolve_operands(op);
    if (!never || op->code == IR_ATOMIC)
        return false;
    if (op->code == IR_LOAD)
        ir_replace(op->results[0], ir_broadcast(&r->b, op->operands[ACCESS_VALUE], &op->as.access.shape));
    return true;
}

/* Whether `op` can go, its results having been replaced. */
static bool fold_op(struct refolder *r, struct ir_op *op)
{
    if (ir_op_class(op) == IR_ACCESS)
        return fold_access(r, op);
    struct ir_value *value = opt_is_simple(op) ? fold_with_facts(r, op) : NULL;
    ir_resolve_operands(op);
    if ((op->code == IR_REDUCE || op->code == IR_SCAN) && op->operands[0]->shape.dims[op->as.fold.axis] == 1) {
        for (int i = 0; i < op->nresults; i++)
            ir_replace(op->results[i], op->operands[i]);
        return true;
    }
    value = value ? value : fold_in_builder(&r->b, op);
    if (value)
        ir_replace(op->results[0], value);
    return value != NULL;
}

bool opt_refold(struct ir_kernel *kernel)
{
    struct refolder r = { .facts = opt_find_facts(kernel), .known_count = kernel->value_count };
    IR_WALK(op, kernel->body) {
        r.b = ir_builder_before(kernel, op);
        if (fold_op(&r, op)) {
            ir_op_erase(op);
            r.changed = true;
        }
    }
    return r.changed;
}

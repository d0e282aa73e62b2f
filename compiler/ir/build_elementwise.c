/* Element-wise ops, folded as they are made. Every rule keeps the exact result, NaN payloads aside. */
#include "compiler/ir/build.h"
#include "compiler/ir/fold.h"

#include <assert.h>

/* An op that is about to be made. Its operands all have its shape. */
struct request {
    enum ir_opcode code;
    enum dtype dtype;
    struct ir_value *operands[IR_MAX_ELEMENTWISE_OPERANDS];
    int count;
    struct ir_arith arith;
};

static bool is_const(const struct ir_value *x)
{
    return ir_defined_by(x, IR_CONST) != NULL;
}

static bool is_number(const struct ir_value *x, int64_t number)
{
    return is_const(x) && x->op->as.bits == fold_from_int(x->dtype, number);
}

static struct ir_value *number(struct ir_builder *b, const struct request *r, int64_t value)
{
    return ir_const(b, r->dtype, &r->operands[0]->shape, fold_from_int(r->dtype, value));
}

static struct ir_value *fold_constants(struct ir_builder *b, const struct request *r)
{
    uint64_t bits[IR_MAX_ELEMENTWISE_OPERANDS] = { 0 };
    for (int i = 0; i < r->count; i++) {
        if (!is_const(r->operands[i]))
            return NULL;
        bits[i] = r->operands[i]->op->as.bits;
    }
    const struct ir_value *last = r->operands[r->count - 1];
    return ir_const(b, r->dtype, &last->shape, fold_elementwise(r->code, r->dtype, last->dtype, bits, &r->arith));
}

static struct ir_value *fold_equal_integers(struct ir_builder *b, const struct request *r)
{
    switch (r->code) {
    case IR_MIN:
    case IR_MAX:
    case IR_AND:
    case IR_OR:
        return r->operands[0];
    case IR_SUB:
    case IR_MOD:
    case IR_XOR:
    case IR_NE:
    case IR_LT:
        return number(b, r, 0);
    case IR_EQ:
    case IR_LE:
        return number(b, r, 1);
    default:
        return NULL;
    }
}

static struct ir_value *fold_integer_identity(struct ir_builder *b, const struct request *r)
{
    struct ir_value *x = r->operands[0];
    struct ir_value *y = r->operands[1];
    switch (r->code) {
    case IR_ADD:
    case IR_SUB:
    case IR_XOR:
    case IR_SHL:
    case IR_SHR:
        return is_number(y, 0) ? x : NULL;
    case IR_MUL:
    case IR_FLOOR_DIV:
        if (is_number(y, 0))
            return y;
        return is_number(y, 1) || is_number(x, 0) ? x : NULL;
    case IR_MOD:
        return is_number(y, 0) || is_number(y, 1) || is_number(x, 0) ? number(b, r, 0) : NULL;
    case IR_AND:
    case IR_OR:
        if (is_number(y, 0) || is_number(y, -1))
            return is_number(y, 0) == (r->code == IR_AND) ? y : x;
        return NULL;
    case IR_EQ:
    case IR_NE:
        return x->dtype == DT_BOOL && is_number(y, r->code == IR_EQ) ? x : NULL;
    default:
        return NULL;
    }
}

/* A negated comparison of integers is another comparison. */
static struct ir_value *fold_not(struct ir_builder *b, const struct ir_op *test)
{
    if (!test || !ir_is_comparison(test->code) || dtype_is_float(test->operands[0]->dtype))
        return NULL;
    if (test->code == IR_EQ || test->code == IR_NE)
        return ir_binary(b, test->code == IR_EQ ? IR_NE : IR_EQ, test->operands[0], test->operands[1]);
    return ir_binary(b, test->code == IR_LT ? IR_LE : IR_LT, test->operands[1], test->operands[0]);
}

static struct ir_value *fold_integers(struct ir_builder *b, const struct request *r)
{
    struct ir_value *x = r->operands[0];
    struct ir_value *y = r->operands[1];
    struct ir_value *same = x == y ? fold_equal_integers(b, r) : fold_integer_identity(b, r);
    if (same)
        return same;
    const struct ir_op *sum = ir_defined_by(x, IR_ADD);
    if (r->code == IR_SUB && sum && (sum->operands[0] == y || sum->operands[1] == y))
        return sum->operands[sum->operands[0] == y];
    if (!is_const(y))
        return NULL;
    const struct ir_op *inner = ir_defined_by(x, r->code);
    if (inner && ir_commutes(r->code) && !ir_is_comparison(r->code) && is_const(inner->operands[1]))
        return ir_binary(b, r->code, inner->operands[0], ir_binary(b, r->code, inner->operands[1], y));
    if (r->code == IR_SUB && dtype_is_signed(r->dtype) && !r->arith.no_wrap)
        return ir_binary(b, IR_ADD, x, ir_const(b, y->dtype, &y->shape, -y->op->as.bits));
    return r->code == IR_XOR && r->dtype == DT_BOOL ? fold_not(b, x->op) : NULL;
}

static struct ir_value *fold_select(struct ir_builder *b, const struct request *r)
{
    struct ir_value *condition = r->operands[0];
    struct ir_value *x = r->operands[1];
    struct ir_value *y = r->operands[2];
    if (is_const(condition))
        return condition->op->as.bits ? x : y;
    if (x == y || (is_const(x) && is_const(y) && x->op->as.bits == y->op->as.bits))
        return x;
    if (r->dtype != DT_BOOL)
        return NULL;
    if (is_number(y, 0))
        return ir_binary(b, IR_AND, condition, x);
    return is_number(x, 1) ? ir_binary(b, IR_OR, condition, y) : NULL;
}

/* Whether a cast keeps every value, and leaves a later cast the same rules to go by. */
static bool is_widening(enum dtype from, enum dtype to)
{
    const struct dtype_info *narrow = &dtype_table[from];
    const struct dtype_info *wide = &dtype_table[to];
    if (from == DT_BOOL)
        return true;
    if (dtype_is_float(from) != dtype_is_float(to) || narrow->size >= wide->size || from == DT_TF32 ||
        (from == DT_E5M3 && to == DT_F16))
        return false;
    if (dtype_is_float(from))
        return narrow->exponent_bits <= wide->exponent_bits && narrow->fraction_bits <= wide->fraction_bits;
    return !dtype_is_signed(from) || dtype_is_signed(to);
}

static struct ir_value *fold_conversion(struct ir_builder *b, const struct request *r)
{
    struct ir_value *x = r->operands[0];
    if (r->arith.flush_to_zero)
        return NULL;
    if (x->dtype == r->dtype)
        return x;
    const struct ir_op *inner = ir_defined_by(x, r->code);
    if (!inner || inner->as.arith.flush_to_zero)
        return NULL;
    enum dtype first = inner->operands[0]->dtype;
    bool truncates = dtype_is_integer(first) && dtype_is_integer(x->dtype) && dtype_is_integer(r->dtype) &&
                     dtype_size(r->dtype) <= dtype_size(x->dtype);
    if (r->code == IR_BITCAST || truncates || is_widening(first, x->dtype))
        return ir_elementwise(b, r->code, r->dtype, inner->operands, 1, &r->arith);
    return NULL;
}

static struct ir_value *fold_identities(struct ir_builder *b, const struct request *r)
{
    struct ir_value *x = r->operands[0];
    if (r->code == IR_SELECT)
        return fold_select(b, r);
    if (r->code == IR_CAST || r->code == IR_BITCAST)
        return fold_conversion(b, r);
    if (!dtype_is_float(x->dtype) && r->count == 2)
        return fold_integers(b, r);
    if (r->arith.flush_to_zero)
        return NULL;
    if (r->code == IR_NEG && ir_defined_by(x, IR_NEG) && !x->op->as.arith.flush_to_zero)
        return x->op->operands[0];
    if (r->code == IR_ABS && dtype_table[x->dtype].kind == KIND_UNSIGNED)
        return x;
    return (r->code == IR_MUL || r->code == IR_DIV) && is_number(r->operands[1], 1) ? x : NULL;
}

static struct ir_value *fold_or_build(struct ir_builder *b, struct request *r)
{
    struct ir_value *value = fold_constants(b, r);
    if (value)
        return value;
    struct ir_value *first = r->operands[0];
    if (is_const(first) && ir_commutes(r->code)) {
        r->operands[0] = r->operands[1];
        r->operands[1] = first;
    }
    value = fold_identities(b, r);
    if (value)
        return value;
    value = ir_build_value(b, r->code, r->dtype, &first->shape, r->operands, r->count);
    value->op->as.arith = r->arith;
    return value;
}

/* The smallest shape that broadcasts to `shape` and keeps the axes that hold `bits`. */
static struct ir_shape spanned_shape(const struct ir_shape *shape, uint32_t bits)
{
    struct ir_shape spanned = { .rank = bits ? shape->rank : 0 };
    for (int axis = 0; axis < spanned.rank; axis++)
        spanned.dims[axis] = bits & ir_axis_bits(shape, axis) ? shape->dims[axis] : 1;
    return spanned;
}

struct ir_value *ir_elementwise(struct ir_builder *b, enum ir_opcode code, enum dtype result,
                                struct ir_value *const *operands, int noperands, const struct ir_arith *arith)
{
    assert(noperands >= 1 && noperands <= IR_MAX_ELEMENTWISE_OPERANDS);
    const struct ir_shape *shape = &operands[0]->shape;
    uint32_t bits = 0;
    for (int i = 0; i < noperands; i++) {
        shape = operands[i]->shape.rank ? &operands[i]->shape : shape;
        bits |= ir_spanned_bits(operands[i]);
    }
    struct ir_shape spanned = spanned_shape(shape, bits);
    struct request r = { .code = code, .dtype = result, .count = noperands };
    if (arith)
        r.arith = *arith;
    for (int i = 0; i < noperands; i++) {
        if (i && operands[i] == operands[i - 1])
            r.operands[i] = r.operands[i - 1];
        else if (operands[i]->shape.rank)
            r.operands[i] = ir_unbroadcast(b, operands[i], &spanned);
        else
            r.operands[i] = ir_broadcast(b, operands[i], &spanned);
    }
    return ir_broadcast(b, fold_or_build(b, &r), shape);
}

struct ir_value *ir_binary(struct ir_builder *b, enum ir_opcode code, struct ir_value *x, struct ir_value *y)
{
    return ir_elementwise(b, code, ir_is_comparison(code) ? DT_BOOL : x->dtype, (struct ir_value *[]){ x, y }, 2, NULL);
}

struct ir_value *ir_select(struct ir_builder *b, struct ir_value *condition, struct ir_value *x, struct ir_value *y)
{
    return ir_elementwise(b, IR_SELECT, x->dtype, (struct ir_value *[]){ condition, x, y }, 3, NULL);
}

struct ir_value *ir_cast(struct ir_builder *b, struct ir_value *x, enum dtype dtype)
{
    return x->dtype == dtype ? x : ir_elementwise(b, IR_CAST, dtype, &x, 1, NULL);
}

struct ir_value *ir_assume(struct ir_builder *b, struct ir_value *x, struct ir_facts facts)
{
    if (is_const(x))
        return x;
    struct ir_shape spanned = spanned_shape(&x->shape, ir_spanned_bits(x));
    struct ir_value *source = ir_unbroadcast(b, x, &spanned);
    struct ir_value *value = ir_build_value(b, IR_ASSUME, x->dtype, &spanned, &source, 1);
    value->op->as.facts = facts;
    return ir_broadcast(b, value, &x->shape);
}

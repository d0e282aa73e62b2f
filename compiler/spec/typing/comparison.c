#include "compiler/ir/fold.h"
#include "compiler/spec/flow/flow.h"
#include "compiler/spec/interface/embedding.h"
#include "compiler/spec/lower/message.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/typing/typing.h"
#include "compiler/spec/value/record.h"

#include <math.h>
#include <string.h>

enum { UNORDERED = 2 };

/* By exact value: below zero, zero, above zero, or UNORDERED. */
static int compare_loose(struct spec *s, const struct value *a, const struct value *b)
{
    if (a->kind != VALUE_FLOAT && b->kind != VALUE_FLOAT)
        return bigint_compare(loose_integer(s, a), loose_integer(s, b));
    if (b->kind != VALUE_FLOAT) {
        int order = compare_loose(s, b, a);
        return order == UNORDERED ? order : -order;
    }
    double x = a->kind == VALUE_FLOAT ? a->number : 0, y = b->number;
    if (a->kind != VALUE_FLOAT && isfinite(y)) {
        int order = bigint_compare(loose_integer(s, a), bigint_from_double(s->arena, y));
        if (order)
            return order;
        x = trunc(y);
    }
    return isunordered(x, y) ? UNORDERED : (x > y) - (x < y);
}

static const struct value *order_satisfies(int order, enum ast_operator op)
{
    if (order == UNORDERED)
        return value_bool(op == AST_NE);
    if (order == 0)
        return value_bool(op == AST_LE || op == AST_GE || op == AST_EQ);
    return value_bool(op == AST_NE || (order < 0 ? op == AST_LT || op == AST_LE : op == AST_GT || op == AST_GE));
}

/* A constant outside the normal range of `dtype`, as the float of `common` that every element compares with alike. */
static struct ir_value *comparand(struct spec *s, enum ir_opcode code, const struct value *value, bool is_right,
                                  enum dtype dtype, enum dtype common)
{
    if (dtype_reaching(dtype, value) == dtype)
        return ir_cast(&s->b, convert(s, value, dtype), common);
    uint64_t exact = convert(s, value, DT_F64)->op->as.bits;
    uint64_t below = fold_cast(DT_F64, common, exact, ROUND_DOWN), above = fold_cast(DT_F64, common, exact, ROUND_UP);
    if (below != above && (code == IR_EQ || code == IR_NE))
        return ir_const(&s->b, common, NULL, fold_from_double(common, NAN));
    return ir_const(&s->b, common, NULL, (code == IR_LT) == is_right ? above : below);
}

static const struct value *compare_tiles(struct spec *s, enum ast_operator op, const struct value *a,
                                         const struct value *b)
{
    enum dtype dtype = promote(s, a, b, ast_operator_spelling(op));
    if (dtype == DT_F32 && !value_is_typed_float(a) && !value_is_typed_float(b) && is_cheap_in_float64(s, a) &&
        is_cheap_in_float64(s, b))
        dtype = DT_F64;
    enum dtype common = dtype_is_restricted(dtype) ? DT_F32 : dtype;
    enum ir_opcode code = op == AST_EQ ? IR_EQ : op == AST_NE ? IR_NE : op == AST_LT || op == AST_GT ? IR_LT : IR_LE;
    struct ir_value *operands[2];
    bool swapped = op == AST_GT || op == AST_GE;
    operands[swapped] = comparand(s, code, a, swapped, dtype, common);
    operands[!swapped] = comparand(s, code, b, !swapped, dtype, common);
    return value_tile(s, elementwise(s, code, operands, 2, NULL));
}

/* `a & b` or `a | b`, which stays loose where one side decides. */
static const struct value *combine_truths(struct spec *s, enum ast_operator op, const struct value *a,
                                          const struct value *b)
{
    if (a->kind == VALUE_BOOL)
        return a->truth == (op == AST_BITOR) ? a : b;
    return b->kind == VALUE_BOOL ? combine_truths(s, op, b, a) : apply_binary(s, op, a, b);
}

static const struct value *items_equal(struct spec *s, const struct value *a, const struct value *b)
{
    const struct value *equal = value_bool(a->count == b->count);
    for (int i = 0; i < a->count && equal != value_bool(false); i++)
        equal = combine_truths(s, AST_BITAND, equal, apply_comparison(s, AST_EQ, a->items[i], b->items[i]));
    return equal;
}

static const struct value *order_tuples(struct spec *s, enum ast_operator op, const struct value *a,
                                        const struct value *b)
{
    int shared = a->count < b->count ? a->count : b->count;
    const struct value *holds = value_bool(false), *tied = value_bool(true);
    enum ast_operator strict = op == AST_LT || op == AST_LE ? AST_LT : AST_GT;
    for (int i = 0; i < shared && tied != value_bool(false); i++) {
        const struct value *equal = apply_comparison(s, AST_EQ, a->items[i], b->items[i]);
        if (equal == value_bool(true))
            continue;
        const struct value *decides = apply_comparison(s, strict, a->items[i], b->items[i]);
        holds = combine_truths(s, AST_BITOR, holds, combine_truths(s, AST_BITAND, tied, decides));
        tied = combine_truths(s, AST_BITAND, tied, equal);
    }
    const struct value *by_length = order_satisfies((a->count > b->count) - (a->count < b->count), op);
    return combine_truths(s, AST_BITOR, holds, combine_truths(s, AST_BITAND, tied, by_length));
}

static const struct value *others_equal(struct spec *s, const struct value *a, const struct value *b)
{
    if (a->kind == VALUE_STRUCT_TYPE || b->kind == VALUE_STRUCT_TYPE) {
        const struct element_type *x = as_dtype(s, a), *y = as_dtype(s, b);
        return value_bool(a == b || (a->kind != b->kind && x && y && element_equal(x, y)));
    }
    if (a->kind == b->kind && value_has_items(a))
        return a->kind != VALUE_STRUCT || records_agree(a->record, b->record) ? items_equal(s, a, b)
                                                                              : value_bool(false);
    bool a_is_array = a->kind == VALUE_ARRAY || a->kind == VALUE_LIST;
    bool b_is_array = b->kind == VALUE_ARRAY || b->kind == VALUE_LIST;
    if ((a_is_array && (b_is_array || value_is_numeric(b))) || (b_is_array && value_is_numeric(a)))
        fail(s, "an array cannot be compared; load a tile from it first");
    return value_bool(value_identical(s, a, b));
}

static const struct value *is_same(struct spec *s, const struct value *a, const struct value *b)
{
    if (value_has_role(a, RECORD_NA) && !value_has_role(b, RECORD_NA))
        return is_same(s, b, a);
    if (value_has_role(a, RECORD_MASKED) && value_has_role(b, RECORD_NA))
        return apply_unary(s, AST_NOT, a->items[1]);
    if (value_is_numeric(a) && value_is_numeric(b) && (a->kind == VALUE_TILE || b->kind == VALUE_TILE))
        fail(s, "'is' cannot compare tiles or run-time numbers; use ==");
    return value_bool(value_identical(s, a, b) && !lent_apart(s, a, b));
}

static const struct value *contains(struct spec *s, const struct value *item, const struct value *collection)
{
    const struct value *method = find_method(collection, "__contains__");
    if (method) {
        const struct value *found = CALL(s, method, collection, item);
        return shape_of(s, found).rank ? found : truth_of(s, found);
    }
    if (item->kind == VALUE_STRING && collection->kind == VALUE_STRING)
        return value_bool(strstr(collection->string, item->string));
    const struct value *tuple = items_of(s, collection), *found = value_bool(false);
    for (int i = 0; i < tuple->count && found != value_bool(true); i++)
        found = combine_truths(s, AST_BITOR, found, apply_comparison(s, AST_EQ, item, tuple->items[i]));
    return found;
}

static const struct value *settle_text(struct spec *s, const struct value *value)
{
    return value->kind == VALUE_FORMAT && value_is_constant(s, value) ? value_string(s, constant_text(s, value))
                                                                      : value;
}

static bool has_own_method(const struct value *value, enum ast_operator op)
{
    return find_method(value, op == AST_EQ ? "__eq__" : "__ne__") && !value->record->decl->span.source->in_library;
}

/* NULL unless one is a struct that defines the comparison. The library's are equal only to numbers and structs. */
static const struct value *compare_structs(struct spec *s, enum ast_operator op, const struct value *a,
                                           const struct value *b)
{
    bool related = (value_is_numeric(a) || a->kind == VALUE_STRUCT) && (value_is_numeric(b) || b->kind == VALUE_STRUCT);
    related |= has_own_method(a, op) || has_own_method(b, op);
    return related || (op != AST_EQ && op != AST_NE) ? call_operator_method(s, op, a, b) : NULL;
}

const struct value *apply_comparison(struct spec *s, enum ast_operator op, const struct value *a, const struct value *b)
{
    charge(s, 1);
    a = settle_text(s, a);
    b = settle_text(s, b);
    if (a->kind == VALUE_STRING && b->kind == VALUE_STRING)
        charge(s, (int64_t)(strlen(a->string) + strlen(b->string)) / 64);
    if (op == AST_IS_NOT || op == AST_NOT_IN)
        return apply_unary(s, AST_NOT, apply_comparison(s, op == AST_IS_NOT ? AST_IS : AST_IN, a, b));
    if (op == AST_IS || op == AST_IN)
        return (op == AST_IS ? is_same : contains)(s, a, b);
    if (value_is_loose(a) && value_is_loose(b))
        return order_satisfies(compare_loose(s, a, b), op);
    if (value_is_numeric(a) && value_is_numeric(b))
        return compare_tiles(s, op, a, b);
    const struct value *result = compare_structs(s, op, a, b);
    if (result)
        return result;
    if (op == AST_NE)
        return apply_unary(s, AST_NOT, apply_comparison(s, AST_EQ, a, b));
    if (op == AST_EQ)
        return others_equal(s, a, b);
    if (a->kind == VALUE_TUPLE && b->kind == VALUE_TUPLE)
        return order_tuples(s, op, a, b);
    if (a->kind != VALUE_STRING || b->kind != VALUE_STRING)
        fail(s, "'%s' is not defined between %s and %s", ast_operator_spelling(op), describe(s, a), describe(s, b));
    int order = strcmp(a->string, b->string);
    return order_satisfies((order > 0) - (order < 0), op);
}

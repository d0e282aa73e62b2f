/* Unary and arithmetic operators. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/lower/message.h"
#include "compiler/spec/typing/overflow.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/typing/typing.h"
#include "compiler/spec/value/record.h"

#include <math.h>
#include <string.h>

void check_controls(struct spec *s, const struct ir_arith *arith, enum dtype dtype)
{
    if (arith->rounding != ROUND_NEAREST && !dtype_is_float(dtype))
        fail(s, "'rounding_mode' is only for floats, not %s", dtype_name(dtype));
    if (dtype != DT_F32 && (arith->flush_to_zero || arith->rounding >= ROUND_APPROX))
        fail(s, "%s needs float32, not %s",
             arith->flush_to_zero              ? "flush_to_zero=True"
             : arith->rounding == ROUND_APPROX ? "RoundingMode.APPROX"
                                               : "RoundingMode.FULL",
             dtype_name(dtype));
}

static struct ir_value *binary(struct spec *s, enum ir_opcode code, struct ir_value *x, struct ir_value *y,
                               const struct ir_arith *arith)
{
    return elementwise(s, code, (struct ir_value *[]){ x, y }, 2, arith);
}

static void check_divisor(struct spec *s, struct ir_value *dividend, struct ir_value *divisor)
{
    struct ir_shape shape = broadcast_shapes(s, &dividend->shape, &divisor->shape);
    struct ir_value *zero = ir_int(&s->b, divisor->dtype, 0);
    struct ir_value *failed = ir_broadcast(&s->b, ir_binary(&s->b, IR_EQ, divisor, zero), &shape);
    struct message message = { .text.arena = s->arena };
    message_add_text(&message, "integer division of ");
    message_add_value(s, &message, value_tile(s, first_offender(s, failed, ir_broadcast(&s->b, dividend, &shape))));
    message_add_text(&message, " by zero");
    emit_failure(s, failed, &message);
}

static const struct value *divide_down(struct spec *s, enum ast_operator op, struct ir_value *x, struct ir_value *y)
{
    if (!dtype_is_float(x->dtype)) {
        if (is_checking(s))
            check_divisor(s, x, y);
        return value_tile(s, binary(s, op == AST_MOD ? IR_MOD : IR_FLOOR_DIV, x, y, NULL));
    }
    return CALL(s, core_value(s, op == AST_MOD ? "_float_mod" : "_float_floordiv"), value_tile(s, x), value_tile(s, y));
}

static const struct value *power(struct spec *s, const struct value *a, const struct value *b, enum dtype dtype)
{
    struct ir_value *base = convert(s, a, dtype);
    const struct value *exponent = value_loosen(s, b);
    if (!dtype_is_float(dtype))
        return CALL(s, core_value(s, "_integer_power"), value_tile(s, base), value_tile(s, convert(s, b, dtype)));
    if (value_is_loose(exponent) && loose_double(s, exponent) == 2)
        return value_tile(s, binary(s, IR_MUL, base, base, NULL));
    if (b->kind == VALUE_INT || (b->kind == VALUE_TILE && dtype_is_integer(b->tile->dtype)))
        return CALL(s, core_value(s, "_power_by_integer"), value_tile(s, base), b);
    struct ir_value *operands[] = { base, convert(s, b, dtype) };
    return value_tile(s, math_function(s, operands, (struct ir_arith){ .function = MATH_POW }));
}

static bool casts_to_narrower(const struct value *a, const struct value *b)
{
    return a->narrows_to & DTYPE_BIT(b->tile->dtype);
}

static const struct value *bitwise(struct spec *s, enum ast_operator op, const struct value *a, const struct value *b)
{
    static const enum ir_opcode codes[] = {
        [AST_SHL] = IR_SHL, [AST_SHR] = IR_SHR, [AST_BITAND] = IR_AND, [AST_BITOR] = IR_OR, [AST_BITXOR] = IR_XOR,
    };
    const char *spelling = ast_operator_spelling(op);
    bool is_shift = op == AST_SHL || op == AST_SHR;
    enum dtype dtype = promote(s, a, b, spelling);
    if (dtype_is_float(dtype) || (is_shift && dtype == DT_BOOL))
        fail(s, "'%s' takes integers%s, got %s and %s", spelling, is_shift ? "" : " or bools", describe(s, a),
             describe(s, b));
    if (!is_shift && a->kind == VALUE_TILE && b->kind == VALUE_TILE && a->tile->dtype != b->tile->dtype &&
        !casts_to_narrower(a, b) && !casts_to_narrower(b, a))
        fail(s, "'%s' needs operands of the same dtype, got %s and %s; cast one with .astype()", spelling,
             dtype_name(a->tile->dtype), dtype_name(b->tile->dtype));
    struct ir_value *x = convert(s, a, dtype), *y = convert(s, b, dtype);
    return track_overflow(s, op, x, y, binary(s, codes[op], x, y, NULL));
}

/* A constant below float32's normal range loses less than a sum's own rounding, which is not worth float64. */
static enum dtype working_dtype(enum ast_operator op, enum dtype dtype, const struct value *operand,
                                const struct ir_arith *arith)
{
    enum dtype wide = dtype_reaching(dtype, operand);
    if (wide == dtype || wide != DT_F64)
        return wide;
    bool is_small_term = (op == AST_ADD || op == AST_SUB) && operand->kind == VALUE_FLOAT && fabs(operand->number) < 1;
    bool needs_float32 = arith && (arith->flush_to_zero || arith->rounding >= ROUND_APPROX);
    return (is_small_term && !(arith && arith->rounding)) || needs_float32 ? dtype : wide;
}

static const struct value *typed_binary(struct spec *s, enum ast_operator op, const struct value *a,
                                        const struct value *b, const struct ir_arith *arith)
{
    const char *spelling = ast_operator_spelling(op);
    if (op >= AST_SHL)
        return bitwise(s, op, a, b);
    bool both_integers = !(a->kind == VALUE_FLOAT || b->kind == VALUE_FLOAT ||
                           (a->kind == VALUE_TILE && dtype_is_float(a->tile->dtype)) ||
                           (b->kind == VALUE_TILE && dtype_is_float(b->tile->dtype)));
    enum dtype dtype = op == AST_DIV && both_integers ? default_float(s) : promote(s, a, b, spelling);
    require_arithmetic(s, dtype, spelling);
    if (dtype == DT_BOOL)
        fail(s, "'%s' is not defined on two bools; use &, | or ^, or cast with .astype(int32)", spelling);
    if (arith)
        check_controls(s, arith, dtype);
    enum dtype wide = working_dtype(op, dtype, value_is_loose(a) ? a : b, arith);
    if (wide != dtype) {
        const struct value *typed = value_tile(s, ir_cast(&s->b, convert(s, value_is_loose(a) ? b : a, dtype), wide));
        struct ir_value *result =
            typed_binary(s, op, value_is_loose(a) ? a : typed, value_is_loose(a) ? typed : b, arith)->tile;
        return value_tile(s, ir_elementwise(&s->b, IR_CAST, dtype, &result, 1,
                                            &(struct ir_arith){ .rounding = arith ? arith->rounding : ROUND_NEAREST }));
    }
    if (op == AST_POW)
        return power(s, a, b, dtype);
    struct ir_value *x = convert(s, a, dtype), *y = convert(s, b, dtype);
    if (op == AST_FLOORDIV || op == AST_MOD)
        return divide_down(s, op, x, y);
    enum ir_opcode code = op == AST_ADD ? IR_ADD : op == AST_SUB ? IR_SUB : op == AST_MUL ? IR_MUL : IR_DIV;
    struct ir_arith how = arith ? *arith : (struct ir_arith){ 0 };
    how.unfused = (how.unfused || s->mode.unfused) && dtype_is_float(dtype) && code != IR_DIV;
    return track_overflow(s, op, x, y, binary(s, code, x, y, &how));
}

struct arithmetic {
    enum ast_operator op;
    const struct ir_arith *arith;
};

static const struct value *run_binary(struct spec *s, const struct value *operands, const void *context)
{
    const struct arithmetic *how = context;
    return typed_binary(s, how->op, operands->items[0], operands->items[1], how->arith);
}

static const struct value *run_time_binary(struct spec *s, enum ast_operator op, const struct value *a,
                                           const struct value *b, const struct ir_arith *arith)
{
    enum operation_kind kind = arith && (arith->rounding || arith->flush_to_zero) ? OPERATION_ROUNDS
                               : op == AST_MUL || op == AST_DIV                   ? OPERATION_SCALES
                                                                                  : OPERATION_COMPUTES;
    const struct value *operands = value_pair(s, VALUE_TUPLE, a, b);
    return discard_modular_overflow(s, op, a, b,
                                    run_operation(s, kind, run_binary, operands, &(struct arithmetic){ op, arith }));
}

static const struct value *join_tuples(struct spec *s, const struct value *a, const struct value *b)
{
    const struct value **items = value_items(s, a->count + b->count);
    for (int i = 0; i < a->count + b->count; i++)
        items[i] = i < a->count ? a->items[i] : b->items[i - a->count];
    return value_tuple(s, items, a->count + b->count);
}

static const struct value *repeat_tuple(struct spec *s, const struct value *tuple, const struct value *times)
{
    int64_t count;
    if (!value_const_int(s, times, &count))
        fail(s, "a tuple can be repeated only by a constant integer, not %s", describe(s, times));
    count = count < 0 ? 0 : (count < INT32_MAX ? count : INT32_MAX) * tuple->count;
    const struct value **items = value_items(s, count);
    for (int i = 0; i < count; i++)
        items[i] = tuple->items[i % tuple->count];
    return value_tuple(s, items, (int)count);
}

/* NULL if the operator means nothing for these. */
static bool is_text(const struct value *value)
{
    return value->kind == VALUE_STRING || value->kind == VALUE_FORMAT;
}

static const struct value *other_binary(struct spec *s, enum ast_operator op, const struct value *a,
                                        const struct value *b)
{
    if (a->kind == VALUE_STRUCT || b->kind == VALUE_STRUCT)
        return call_operator_method(s, op, a, b);
    if (op == AST_ADD && a->kind == VALUE_TUPLE && b->kind == VALUE_TUPLE)
        return join_tuples(s, a, b);
    if (op == AST_MUL && (a->kind == VALUE_TUPLE || b->kind == VALUE_TUPLE))
        return a->kind == VALUE_TUPLE ? repeat_tuple(s, a, b) : repeat_tuple(s, b, a);
    if (op == AST_ADD && a->kind == VALUE_STRING && b->kind == VALUE_STRING) {
        charge(s, (int64_t)(strlen(a->string) + strlen(b->string)) / 16);
        return value_string(s, arena_printf(s->arena, "%s%s", a->string, b->string));
    }
    if (op == AST_ADD && is_text(a) && is_text(b)) {
        const struct value *plain = value_string(s, ""), *pieces[] = { a, plain, b, plain };
        return value_group(s, VALUE_FORMAT, arena_copy(s->arena, pieces, COUNT_OF(pieces), sizeof *pieces),
                           COUNT_OF(pieces));
    }
    return op == AST_BITOR ? optional_annotation(s, a, b) : NULL;
}

/* In Python that is complex. */
static bool is_root_of_negative(struct spec *s, enum ast_operator op, const struct value *a, const struct value *b)
{
    return op == AST_POW && b->kind == VALUE_FLOAT && isfinite(b->number) && b->number != trunc(b->number) &&
           isfinite(loose_double(s, a)) && loose_double(s, a) < 0;
}

const struct value *apply_arithmetic(struct spec *s, enum ast_operator op, const struct value *a, const struct value *b,
                                     const struct ir_arith *arith)
{
    if (!value_is_numeric(a) || !value_is_numeric(b)) {
        bool was_unfused = s->mode.unfused;
        s->mode.unfused |= arith && arith->unfused;
        const struct value *result = other_binary(s, op, a, b);
        s->mode.unfused = was_unfused;
        if (!result)
            fail(s, "'%s' is not defined between %s and %s%s", ast_operator_spelling(op), describe(s, a),
                 describe(s, b),
                 a->kind == VALUE_ARRAY || b->kind == VALUE_ARRAY ? "; load a tile from the array first" : "");
        return result;
    }
    if (op == AST_MATMUL)
        return CALL(s, core_value(s, "matmul"), a, b);
    if (!value_is_loose(a) || !value_is_loose(b))
        return run_time_binary(s, op, a, b, arith);
    if (is_root_of_negative(s, op, a, b))
        return apply_binary(s, op, make_complex(s, a, value_int(s, 0)), b);
    return loose_binary(s, op, a, b);
}

const struct value *apply_binary(struct spec *s, enum ast_operator op, const struct value *a, const struct value *b)
{
    return apply_arithmetic(s, op, a, b, NULL);
}

static const struct value *loose_unary(struct spec *s, enum ast_operator op, const struct value *x)
{
    if (op == AST_INVERT && x->kind != VALUE_INT)
        fail(s, "'~' is not defined on %s%s", describe(s, x), x->kind == VALUE_BOOL ? "; use 'not'" : "");
    if (x->kind == VALUE_FLOAT)
        return op == AST_NEG ? value_float(s, -x->number) : x;
    if (op == AST_INVERT)
        return loose_binary(s, AST_SUB, value_int(s, -1), x);
    return value_bigint(s, op == AST_NEG ? bigint_negate(loose_integer(s, x)) : loose_integer(s, x));
}

static const struct value *typed_unary(struct spec *s, const struct value *operands, const void *context)
{
    enum ast_operator op = *(const enum ast_operator *)context;
    struct ir_value *x = operands->items[0]->tile;
    if (op == AST_NOT)
        return value_tile(s, negation(s, convert(s, operands->items[0], DT_BOOL)));
    if (op == AST_INVERT) {
        if (dtype_is_float(x->dtype))
            fail(s, "'~' takes integers or bools, not %s", dtype_name(x->dtype));
        return value_tile(s, ir_binary(&s->b, IR_XOR, x, ir_int(&s->b, x->dtype, -1)));
    }
    require_arithmetic(s, x->dtype, ast_operator_spelling(op));
    x = x->dtype == DT_BOOL ? ir_cast(&s->b, x, DT_I32) : x;
    if (op == AST_POS)
        return value_tile(s, x);
    return track_overflow(s, AST_SUB, ir_const(&s->b, x->dtype, NULL, 0), x, elementwise(s, IR_NEG, &x, 1, NULL));
}

const struct value *apply_unary(struct spec *s, enum ast_operator op, const struct value *x)
{
    charge(s, 1);
    if (x->kind == VALUE_TILE)
        return run_operation(s, OPERATION_COMPUTES, typed_unary, as_tuple(s, x), &op);
    const struct value *result = call_operator_method(s, op, x, NULL);
    if (result)
        return result;
    if (op == AST_NOT)
        return flag_not(s, truth_of(s, x));
    if (!value_is_loose(x))
        fail(s, "'%s' is not defined on %s", ast_operator_spelling(op), describe(s, x));
    return loose_unary(s, op, x);
}

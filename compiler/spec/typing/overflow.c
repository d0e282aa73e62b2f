#include "compiler/spec/typing/overflow.h"

#include "compiler/spec/lower/message.h"
#include "compiler/spec/typing/typing.h"

bool tracks_overflow(const struct spec *s, enum dtype dtype)
{
    return dtype_is_integer(dtype) && can_check(s) && (s->checked || (s->has_long_axis && dtype_size(dtype) < 8));
}

struct ir_value *overflow_flags(const struct value *value)
{
    return value->kind == VALUE_TILE && dtype_is_integer(value->tile->dtype) ? value->shadow : NULL;
}

static struct ir_value *binary(struct spec *s, enum ir_opcode code, struct ir_value *x, struct ir_value *y)
{
    return elementwise(s, code, (struct ir_value *[]){ x, y }, 2, NULL);
}

static const struct value *with_flags(struct spec *s, const struct value *value, struct ir_value *flags)
{
    struct value *copy = arena_copy(s->arena, value, 1, sizeof *value);
    copy->shadow = flags ? ir_broadcast(&s->b, flags, &value->tile->shape) : NULL;
    return copy;
}

const struct value *add_overflow(struct spec *s, const struct value *value, struct ir_value *flags)
{
    if (flag_is(value_tile(s, flags), false))
        return value;
    return with_flags(s, value, value->shadow ? binary(s, IR_OR, value->shadow, flags) : flags);
}

const struct value *with_overflow_flags(struct spec *s, const struct value *number)
{
    bool is_ready = number->kind != VALUE_TILE || number->shadow || !tracks_overflow(s, number->tile->dtype);
    return is_ready ? number : with_flags(s, number, ir_int(&s->b, DT_BOOL, false));
}

static struct ir_value *is_negative(struct spec *s, struct ir_value *x)
{
    return ir_binary(&s->b, IR_LT, x, ir_int(&s->b, x->dtype, 0));
}

/* NULL for an operator that cannot overflow. */
static struct ir_value *step_overflows(struct spec *s, enum ast_operator op, struct ir_value *x, struct ir_value *y,
                                       struct ir_value *result)
{
    bool is_signed = dtype_is_signed(result->dtype);
    switch (op) {
    case AST_ADD:
    case AST_SUB: {
        struct ir_value *fell = op == AST_ADD ? binary(s, IR_LT, result, x) : binary(s, IR_LT, x, result);
        return is_signed ? binary(s, IR_NE, fell, is_negative(s, y)) : fell;
    }
    case AST_MUL: {
        struct ir_value *sign = ir_int(&s->b, result->dtype, is_signed ? 8 * dtype_size(result->dtype) - 1 : 0);
        return binary(s, IR_NE, binary(s, IR_MUL_HIGH, x, y), is_signed ? binary(s, IR_SHR, result, sign) : sign);
    }
    case AST_SHL:
        return binary(s, IR_NE, binary(s, IR_SHR, result, y), x);
    default:
        return NULL;
    }
}

const struct value *track_overflow(struct spec *s, enum ast_operator op, struct ir_value *x, struct ir_value *y,
                                   struct ir_value *result)
{
    const struct value *value = value_tile(s, result);
    bool is_modular = !dtype_is_signed(result->dtype) && s->span.source && s->span.source->in_library;
    bool is_identity = result == x || result == y;
    struct ir_value *flags =
        tracks_overflow(s, result->dtype) && !is_modular && !is_identity ? step_overflows(s, op, x, y, result) : NULL;
    return flags ? add_overflow(s, value, flags) : value;
}

/* Where `mask` keeps none of the bits that wrapping loses. */
static struct ir_value *keeps_low_bits(struct spec *s, const struct value *mask, enum dtype dtype)
{
    struct ir_value *reaches_up = is_negative(s, convert(s, mask, dtype)), *flags = overflow_flags(mask);
    return negation(s, flags ? binary(s, IR_OR, reaches_up, flags) : reaches_up);
}

const struct value *discard_modular_overflow(struct spec *s, enum ast_operator op, const struct value *a,
                                             const struct value *b, const struct value *result)
{
    struct ir_value *flags = overflow_flags(result);
    if (!flags)
        return result;
    enum dtype dtype = result->tile->dtype;
    int64_t divisor;
    bool ends_hash = !dtype_is_signed(dtype) && (op == AST_MOD || op == AST_SHR || op == AST_BITXOR);
    if (ends_hash || (op == AST_MOD && value_const_int(s, b, &divisor) && divisor > 0 && !(divisor & (divisor - 1))))
        return with_flags(s, result, NULL);
    if (op != AST_BITAND)
        return result;
    struct ir_value *is_exact = binary(s, IR_OR, keeps_low_bits(s, a, dtype), keeps_low_bits(s, b, dtype));
    return add_overflow(s, with_flags(s, result, NULL), binary(s, IR_AND, flags, negation(s, is_exact)));
}

const struct value *track_cast_overflow(struct spec *s, const struct value *source, struct ir_value *result)
{
    const struct value *value = value_tile(s, result);
    if (source->kind != VALUE_TILE || !dtype_is_integer(source->tile->dtype) || !dtype_is_integer(result->dtype))
        return value;
    struct ir_value *x = source->tile;
    bool narrows = dtype_size(result->dtype) < dtype_size(x->dtype);
    if (narrows && !dtype_is_signed(result->dtype)) /* which asks for the low bits */
        return value;
    if (narrows && tracks_overflow(s, result->dtype))
        value = add_overflow(s, value, binary(s, IR_NE, ir_cast(&s->b, result, x->dtype), x));
    return source->shadow ? add_overflow(s, value, source->shadow) : value;
}

void check_overflow(struct spec *s, struct ir_value *flags, const char *what)
{
    if (!flags || !can_check(s))
        return;
    struct message message = { .text.arena = s->arena };
    message_add_text(&message, arena_printf(s->arena,
                                            "the arithmetic of %s wrapped; compute it in a wider dtype, as in "
                                            "int64(bid(0)) * N",
                                            what));
    emit_failure(s, flags, &message);
}

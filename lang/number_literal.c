/* The values of numeric literals, which the scanner has found to be well formed. */
#include "lang/parser.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

/* Conversion is quadratic in the number of digits. Python stops at the same length. */
enum { MAX_DIGITS = 4300 };

static const char *without_underscores(struct parser *p, struct span span)
{
    char *digits = arena_alloc(p->arena, span.end - span.start + 1, 1);
    char *end = digits;
    for (uint32_t at = span.start; at < span.end; at++)
        if (span.source->text[at] != '_')
            *end++ = span.source->text[at];
    return digits;
}

static uint32_t base_of(const char *digits)
{
    switch (digits[0] == '0' ? digits[1] | ' ' : 0) {
    case 'x':
        return 16;
    case 'o':
        return 8;
    case 'b':
        return 2;
    default:
        return 10;
    }
}

struct expr *literal_integer(struct parser *p, struct span span)
{
    const char *digits = without_underscores(p, span);
    uint32_t base = base_of(digits);
    if (base != 10)
        digits += 2;
    else if (digits[0] == '0' && digits[strspn(digits, "0")])
        diag_fail(p->diag, span, "a decimal number cannot start with 0; for octal, write 0o17");
    size_t length = strlen(digits);
    if (length > MAX_DIGITS)
        diag_fail(p->diag, span, "this integer is too long: the limit is %d digits", MAX_DIGITS);

    uint32_t *limbs = ARENA_ARRAY(p->arena, uint32_t, length / 8 + 1);
    int count = 0;
    for (; *digits; digits++) {
        uint64_t carry = (uint64_t)(*digits <= '9' ? *digits - '0' : (*digits | ' ') - 'a' + 10);
        for (int i = 0; i < count; i++, carry >>= 32) {
            carry += (uint64_t)limbs[i] * base;
            limbs[i] = (uint32_t)carry;
        }
        if (carry)
            limbs[count++] = (uint32_t)carry;
    }
    struct expr *expr = expr_new(p, EXPR_INT, span);
    expr->integer.limbs = limbs;
    expr->integer.count = count;
    return expr;
}

struct expr *literal_float(struct parser *p, struct span span, enum expr_kind kind)
{
    struct expr *expr = expr_new(p, kind, span);
    const char *digits = without_underscores(p, span);
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* the host program's may have a decimal comma */
    if (!plain)
        arena_unwind(p->arena, UNWIND_NO_MEMORY);
    expr->number = strtod_l(digits, NULL, plain);
    freelocale(plain);
    return expr;
}

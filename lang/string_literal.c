/* The values of string literals: escapes, neighbours, and the fields of f-strings. */
#include "lang/parser.h"
#include "lang/unicode.h"

#include <string.h>

struct reader {
    struct parser *p;
    struct span rest; /* what is unread between the quotes of the current token */
    struct expr *result;
    struct text text; /* since the last field */
};

/* The byte `ahead` of the next one, or NUL past the end. */
static char peek(const struct reader *r, uint32_t ahead)
{
    return (char)(r->rest.start + ahead < r->rest.end ? r->rest.source->text[r->rest.start + ahead] : '\0');
}

static bool is_one_of(char byte, const char *choices)
{
    return byte && strchr(choices, byte);
}

static struct span since(const struct reader *r, uint32_t start)
{
    return (struct span){ r->rest.source, start, r->rest.start };
}

/* Reads up to `most` digits into `code`, and returns how many there were. */
static int read_digits(struct reader *r, int base, int most, uint32_t *code)
{
    static const char digits[] = "0123456789abcdef";
    int count = 0;
    for (*code = 0; count < most; count++, r->rest.start++) {
        char byte = peek(r, 0);
        const char *digit = memchr(digits, byte >= 'A' ? byte | ' ' : byte, (size_t)base);
        if (!digit)
            break;
        *code = *code * (uint32_t)base + (uint32_t)(digit - digits);
    }
    return count;
}

static void read_numeric_escape(struct reader *r)
{
    uint32_t start = r->rest.start++;
    uint32_t code;
    const char *letters = "xuU";
    const char *letter = strchr(letters, peek(r, 0));
    if (letter) {
        int wanted = 2 << (letter - letters);
        r->rest.start++;
        if (read_digits(r, 16, wanted, &code) != wanted)
            diag_fail(r->p->diag, since(r, start), "the escape \\%c needs %d hexadecimal digits", *letter, wanted);
    } else {
        read_digits(r, 8, 3, &code);
    }
    if (!code)
        diag_fail(r->p->diag, since(r, start), "a string cannot hold the NUL character");
    if (!utf8_append(&r->text, code))
        diag_fail(r->p->diag, since(r, start), "U+%04X is not a character", code);
}

static void read_escape(struct reader *r)
{
    static const char letters[] = "\\'\"abfnrtv";
    static const char meanings[] = "\\'\"\a\b\f\n\r\t\v";
    char next = peek(r, 1);
    if (is_one_of(next, "xuU01234567")) {
        read_numeric_escape(r);
    } else if (is_one_of(next, letters)) {
        text_append(&r->text, &meanings[strchr(letters, next) - letters], 1);
        r->rest.start += 2;
    } else if (next == '\n') {
        r->rest.start += 2;
    } else if (next == 'N' && peek(r, 2) == '{') {
        diag_fail(r->p->diag, r->rest, "characters cannot be given by name; write the character, or \\uXXXX");
    } else { /* as in Python, an unknown escape stands for itself */
        text_add(&r->text, "\\");
        r->rest.start++;
    }
}

static void add_piece(struct reader *r, struct ast_piece piece)
{
    ARENA_PUSH(r->p->arena, r->result->fstring.pieces, r->result->fstring.count, piece);
}

static void flush_text(struct reader *r)
{
    if (r->text.length)
        add_piece(r, (struct ast_piece){ .text = text_string(&r->text) });
    r->text = (struct text){ .arena = r->p->arena };
}

/* Moves to whatever ends a field's expression: one of `}:!=` that is in no bracket, string or operator. */
static void skip_expression(struct reader *r)
{
    int depth = 0;
    char quote = '\0';
    for (char byte; (byte = peek(r, 0)); r->rest.start++) {
        if (quote) {
            if (byte == quote)
                quote = '\0';
        } else if (is_one_of(byte, "'\"")) {
            quote = byte;
        } else if (is_one_of(byte, "=!<>") && peek(r, 1) == '=') {
            r->rest.start++;
        } else if (depth <= 0 && is_one_of(byte, "}:!=")) {
            return;
        } else {
            depth += is_one_of(byte, "([") - is_one_of(byte, ")]");
        }
    }
}

static const char *read_format(struct reader *r)
{
    if (peek(r, 0) == '!')
        diag_fail(r->p->diag, r->rest, "a field cannot have a conversion such as !r; leave it out");
    if (peek(r, 0) != ':')
        return NULL;
    uint32_t start = ++r->rest.start;
    for (; peek(r, 0) && peek(r, 0) != '}'; r->rest.start++)
        if (peek(r, 0) == '{')
            diag_fail(r->p->diag, r->rest, "a field's format must be written out, as in {x:8.3f}");
    return span_string(r->p->arena, since(r, start));
}

static void read_field(struct reader *r)
{
    uint32_t brace = r->rest.start++;
    skip_expression(r);
    struct span expression = since(r, brace + 1);
    if (peek(r, 0) == '=') {
        for (r->rest.start++; peek(r, 0) == ' ';)
            r->rest.start++;
        text_add(&r->text, span_string(r->p->arena, since(r, brace + 1)));
    }
    const char *format = read_format(r);
    if (peek(r, 0) != '}')
        diag_fail(r->p->diag, since(r, brace),
                  "this field has no closing '}'; write '{{' for a brace, and use the other kind of quote in a field");
    r->rest.start++;
    flush_text(r);
    struct expr *value = expr_adopt(r->p, r->result, parse_span(r->p->diag, expression));
    add_piece(r, (struct ast_piece){ .value = value, .format = format });
}

static void read_token(struct reader *r, struct span token)
{
    const char *text = token.source->text + token.start;
    uint32_t prefix = (uint32_t)strcspn(text, "'\"");
    bool raw = strcspn(text, "rR'\"") < prefix;
    bool formatted = strcspn(text, "fF'\"") < prefix;
    bool triple = token.end - token.start >= prefix + 6 && text[prefix + 1] == text[prefix];
    uint32_t quotes = triple ? 3 : 1;
    r->rest = (struct span){ token.source, token.start + prefix + quotes, token.end - quotes };
    if (formatted)
        r->result->kind = EXPR_FSTRING;
    for (char byte; (byte = peek(r, 0));) {
        bool brace = formatted && is_one_of(byte, "{}");
        if (byte == '\\' && !raw) {
            read_escape(r);
        } else if (!brace || peek(r, 1) == byte) {
            text_append(&r->text, &byte, 1);
            r->rest.start += brace ? 2 : 1;
        } else if (byte == '{') {
            read_field(r);
        } else {
            diag_fail(r->p->diag, r->rest, "this '}' closes no field; write '}}' for a brace");
        }
    }
}

struct expr *literal_strings(struct parser *p, struct span span, struct span_list tokens)
{
    struct reader r = { .p = p, .result = expr_new(p, EXPR_STRING, span), .text = { .arena = p->arena } };
    for (int i = 0; i < tokens.count; i++)
        read_token(&r, tokens.items[i]);
    if (r.result->kind == EXPR_STRING)
        r.result->string = text_string(&r.text);
    else
        flush_text(&r);
    return r.result;
}

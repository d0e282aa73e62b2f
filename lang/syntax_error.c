/* Says what is wrong with text that does not parse and, for the habits of Python and C, what to write instead. */
#include "lang/grammar.h"
#include "lang/suggestion.h"

#include <string.h>

struct advice {
    const char *text, *message;
};

static const struct advice foreign_forms[] = {
    { "async", "'async' is not supported; write a plain def" },
    { "await", "'await' is not supported; call the function directly" },
    { "class", "'class' is not supported; write 'struct Name:' for a dataclass, or 'enum Name:' for an enum" },
    { "del", "'del' is not supported; leave it out, since a value costs nothing after its last use" },
    { "except", "'except' is not supported; test the condition with 'if' or 'assert'" },
    { "finally", "'finally' is not supported; write the statements in line" },
    { "global", "'global' is not supported: top-level names are constants; keep changing state in an array" },
    { "nonlocal", "'nonlocal' is not supported; return the new value instead" },
    { "try", "'try' is not supported; test the condition with 'if' or 'assert'" },
    { ":=", "':=' is not supported; assign in a statement of its own" },
    { "&&", "'&&' is not an operator; write 'and', or '&' for tiles" },
    { "||", "'||' is not an operator; write 'or', or '|' for tiles" },
    { "!", "'!' is not an operator; write 'not', or '~' for tiles" },
    { "<>", "'<>' is not an operator; write '!='" },
    { "!==", "'!==' is not an operator; write '!='" },
    { "===", "'===' is not an operator; write '=='" },
    { "?", "'?' is not an operator; write 'a if condition else b', or where(condition, a, b) for tiles" },
    { "{", "'{' is not supported: there are no dict or set displays, so use a tuple or a struct; blocks are indented" },
    { "\\", "a backslash must be the last character on its line" },
};

static const char *const statement_keywords[] = {
    "assert", "def", "elif",   "else",   "enum",   "extern", "for",
    "from",   "if",  "import", "kernel", "return", "struct", "while",
};

/* Worth naming as what was expected, the likeliest omission first. */
static const char *const landmarks[] = {
    "':'", "'else'", "','", "')'", "']'", "'import'", "'def'", "a name", "'('", "'in'",
};

static const char no_lists[] =
    "there are no list displays or comprehensions; write a tuple, as (a, b) or tuple(f(i) for i in ...)";

static const char *find_advice(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(foreign_forms); i++)
        if (!strcmp(foreign_forms[i].text, text))
            return foreign_forms[i].message;
    return NULL;
}

void fail_stray_character(struct parser *p)
{
    const char *text = span_string(p->arena, p->lexeme);
    const char *advice = find_advice(text);
    if (advice)
        diag_fail(p->diag, p->lexeme, "%s", advice);
    if (*text < ' ' || *text > '~')
        diag_fail(p->diag, p->lexeme, "invalid character U+%04X", (unsigned)*text);
    diag_fail(p->diag, p->lexeme, "invalid character '%s'", text);
}

void refuse_lists(struct parser *p)
{
    for (int i = 0; i < p->bracketed.count; i++)
        if (!p->bracketed.items[i]->is_target)
            diag_fail(p->diag, p->bracketed.items[i]->span, "%s", no_lists);
}

void fail_too_deep(struct parser *p, struct span span)
{
    diag_fail(p->diag, span, "this expression is nested too deeply; give names to its parts");
}

void fail_top_level(struct parser *p, struct span span)
{
    diag_fail(p->diag, span,
              "this statement must be inside a kernel or a def: the top level holds only imports, "
              "constants (NAME = value), and kernel, def, enum and struct declarations");
}

static bool expects(struct expected expected, const char *token)
{
    for (int i = 0; i < expected.count; i++)
        if (!strcmp(expected.tokens[i], token))
            return true;
    return false;
}

static bool expects_expression(struct expected expected)
{
    return expects(expected, "INTEGER");
}

static bool expects_operator(struct expected expected)
{
    return expects(expected, "'%'");
}

static bool is_keyword(int kind)
{
    return kind == TOKEN_RESERVED || (kind >= TOKEN_AND && kind <= TOKEN_YIELD);
}

static bool starts_line(const struct parser *p, struct token token)
{
    return p->goal == PARSE_FILE && token.span.start == p->stream.first.span.start &&
           token.kind == p->stream.first.kind;
}

static uint32_t offset_in_line(struct span span)
{
    return span.start - span_whole_line(span).start;
}

/* A bracket is taken to be unclosed when the error is where the next statement would begin. */
static const char *diagnose_bracket(const struct parser *p, struct span *place)
{
    const struct token_stream *stream = &p->stream;
    struct token token = stream->current;
    int open = stream->bracket_count - (token.kind == '(' || token.kind == '[');
    if (!open || token.kind == ')' || token.kind == ']')
        return NULL;
    if (token.kind != TOKEN_YYEOF &&
        (p->goal != PARSE_FILE || offset_in_line(token.span) > offset_in_line(stream->first.span)))
        return NULL;
    *place = stream->brackets[open - 1].span;
    return arena_printf(p->arena, "this '%c' is never closed", stream->brackets[open - 1].kind);
}

static const char *diagnose_line_start(struct parser *p, struct expected expected)
{
    struct token token = p->stream.current;
    if (expects(expected, "an indented block"))
        return "expected an indented block after the ':'";
    if (token.kind == TOKEN_INDENT)
        return "unexpected indentation";
    if (!starts_line(p, token) || !expects_expression(expected))
        return NULL;
    switch (token.kind) {
    case TOKEN_IMPORT:
    case TOKEN_FROM:
        return "an import must be at the top level of the file";
    case TOKEN_ELSE:
        return "this 'else' follows no 'if' at the same indentation; a loop cannot have an 'else'";
    case TOKEN_ELIF:
        return "this 'elif' follows no 'if' at the same indentation";
    case TOKEN_IF:
    case TOKEN_FOR:
    case TOKEN_WHILE:
    case TOKEN_WITH:
        fail_top_level(p, token.span);
    case TOKEN_FLOORDIV:
    case '/':
        return "a comment starts with '#'";
    default:
        return NULL;
    }
}

/* A line that starts with a word and goes on with something that cannot follow a name. */
static const char *diagnose_first_word(struct parser *p, struct span *place)
{
    struct token word = p->stream.previous;
    if (!starts_line(p, word))
        return NULL;
    const char *text = span_quote(p->arena, word.span);
    const char *message = NULL;
    if (word.kind >= TOKEN_ENUM && word.kind <= TOKEN_STRUCT && p->stream.level) {
        message = arena_printf(p->arena, "'%s' declarations must be at the top level of the file", text);
    } else if (word.kind == TOKEN_HOST) {
        message = "a host function is declared as 'host def NAME(...):'";
    } else if (word.kind == TOKEN_NAME && !strcmp(text, "print")) {
        message = "print is a function; write print(...)";
    } else if (word.kind == TOKEN_NAME) {
        struct suggestion suggestion = { .wanted = text };
        for (size_t i = 0; i < COUNT_OF(statement_keywords); i++)
            suggestion_offer(&suggestion, statement_keywords[i]);
        if (suggestion.best)
            message = arena_printf(p->arena, "'%s' is not a keyword%s", text, suggestion_text(p->arena, &suggestion));
    }
    if (message)
        *place = word.span;
    return message;
}

static const char *diagnose_keyword(struct parser *p, struct expected expected, struct span *place)
{
    struct token token = p->stream.current;
    struct token previous = p->stream.previous;
    bool is_assigned = token.kind == '=' && is_keyword(previous.kind);
    if (is_assigned) {
        *place = previous.span;
    } else if (token.kind == TOKEN_RESERVED && (starts_line(p, token) || expects_expression(expected))) {
        return find_advice(span_string(p->arena, token.span));
    } else if (!is_keyword(token.kind) || !expects(expected, "a name") || expects_expression(expected)) {
        return NULL;
    }
    return arena_printf(p->arena, "'%s' is a reserved word, and cannot be a name", span_quote(p->arena, *place));
}

static const char *diagnose_habit(const struct parser *p, struct expected expected)
{
    int previous = p->stream.previous.kind;
    switch (p->stream.current.kind) {
    case TOKEN_YIELD:
        return "'yield' is a statement of its own, in a @contextmanager; to give several values, return a tuple";
    case '*':
        return previous == TOKEN_IMPORT ? "'import *' is not supported; list the names, or import the module" : NULL;
    case '.':
        return previous == TOKEN_FROM ? "leave out the dot: a module is sought beside the file first" : NULL;
    case '=':
        return expects_operator(expected) ? "unexpected '='; to compare, write '=='" : NULL;
    case TOKEN_IF:
        return previous == TOKEN_ELSE ? "write 'elif' for 'else if'" : NULL;
    case TOKEN_FOR:
        if (expects(expected, "']'"))
            return no_lists;
        return expects(expected, "')'") ? "a generator needs its own parentheses unless it is the only argument" : NULL;
    case ':':
        return p->stream.first.kind == TOKEN_EXTERN && previous != ':' && !p->stream.bracket_count
                   ? "an extern def has no body; leave out the ':'"
                   : NULL;
    default:
        return NULL;
    }
}

static const char *describe_token(struct parser *p, struct token token)
{
    if (token.kind == TOKEN_YYEOF)
        return p->goal == PARSE_FILE ? "the end of the file" : "the end of the text";
    if (token.kind == TOKEN_NEWLINE)
        return "the end of the line";
    if (token.kind == TOKEN_DEDENT)
        return "the end of the block";
    return arena_printf(p->arena, "'%s'", span_quote(p->arena, token.span));
}

static const char *describe_expected(const struct parser *p, struct expected expected)
{
    if (expects_expression(expected))
        return expects(expected, "PASS") ? "a statement" : "an expression";
    if (expects(expected, "the end of the line"))
        return "the end of the line";
    if (expects(expected, "','") && expects(expected, "')'"))
        return "',' or ')'";
    if (expects(expected, "','") && expects(expected, "']'"))
        return "',' or ']'";
    if (expects(expected, "'in'") && !expects(expected, "IS"))
        return "'in'";
    if (expects(expected, "'def'") && expects(expected, "'@'"))
        return p->stream.level ? "'def'" : "'kernel' or 'def'";
    if (expects(expected, "end of file"))
        return "an operator or the end of the text";
    for (size_t i = 0; i < COUNT_OF(landmarks); i++)
        if (expects(expected, landmarks[i]))
            return landmarks[i];
    return "something else";
}

void fail_syntax(struct parser *p, struct expected expected)
{
    struct span place = p->stream.current.span;
    const char *message = diagnose_bracket(p, &place);
    if (!message)
        message = diagnose_line_start(p, expected);
    if (!message)
        message = diagnose_keyword(p, expected, &place);
    if (!message)
        message = diagnose_first_word(p, &place);
    if (!message)
        message = diagnose_habit(p, expected);
    if (message)
        diag_fail(p->diag, place, "%s", message);
    diag_fail(p->diag, place, "expected %s, but found %s", describe_expected(p, expected),
              describe_token(p, p->stream.current));
}

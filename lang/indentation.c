/* Turns line ends and indentation into tokens, and matches brackets, inside which neither counts. */
#include "lang/grammar.h"

enum { TAB_STOP = 8 };

static struct indentation measure(const struct parser *p)
{
    struct indentation indentation = { 0 };
    for (const char *at = p->lexeme.source->text + p->stream.line_start;; at++) {
        if (*at == '\f') {
            indentation = (struct indentation){ 0 };
        } else if (*at == ' ' || *at == '\t') {
            indentation.columns += *at == ' ' ? 1 : TAB_STOP - indentation.columns % TAB_STOP;
            indentation.characters++;
        } else {
            return indentation;
        }
    }
}

static _Noreturn void fail_ambiguous(struct parser *p)
{
    diag_fail(p->diag, p->lexeme, "this indentation is an ambiguous mix of tabs and spaces; use one or the other");
}

/* Returns whether the line opens a block; counts in `dedents` the blocks that it closes. */
static bool change_level(struct parser *p)
{
    struct token_stream *stream = &p->stream;
    struct indentation here = measure(p);
    if (here.columns > stream->levels[stream->level].columns) {
        if (here.characters <= stream->levels[stream->level].characters)
            fail_ambiguous(p);
        if (stream->level == AST_MAX_NESTING)
            diag_fail(p->diag, p->lexeme, "blocks are nested too deeply: the limit on nesting is %d", AST_MAX_NESTING);
        stream->levels[++stream->level] = here;
        return true;
    }
    for (; here.columns < stream->levels[stream->level].columns; stream->level--)
        stream->dedents++;
    struct indentation outer = stream->levels[stream->level];
    if (here.columns == outer.columns && here.characters == outer.characters)
        return false;
    struct indentation inner = stream->levels[stream->level + (stream->dedents > 0)];
    if (here.columns != here.characters || inner.columns != inner.characters)
        fail_ambiguous(p);
    diag_fail(p->diag, p->lexeme, "this line's indentation matches no enclosing block");
}

static void open_bracket(struct parser *p, struct token token)
{
    struct token_stream *stream = &p->stream;
    if (stream->bracket_count == AST_MAX_NESTING)
        diag_fail(p->diag, token.span, "brackets are nested too deeply: the limit on nesting is %d", AST_MAX_NESTING);
    stream->brackets[stream->bracket_count++] = token;
}

static void close_bracket(struct parser *p, struct token token, int opener)
{
    struct token_stream *stream = &p->stream;
    if (!stream->bracket_count)
        diag_fail(p->diag, token.span, "unmatched '%c'", token.kind);
    struct token open = stream->brackets[--stream->bracket_count];
    if (open.kind != opener)
        diag_fail_noting(p->diag, token.span, open.span, "it was opened here", "'%c' does not close '%c'", token.kind,
                         open.kind);
}

/* The next token, but for line ends that end no statement. */
static struct token read_token(struct parser *p)
{
    struct token_stream *stream = &p->stream;
    for (;;) {
        int kind = scanner_next(p->scanner);
        struct token token = { kind, p->lexeme };
        if (kind == '(' || kind == '[')
            open_bracket(p, token);
        else if (kind == ')' || kind == ']')
            close_bracket(p, token, kind == ')' ? '(' : '[');
        if (kind != TOKEN_NEWLINE)
            return token;
        stream->line_start = token.span.end;
        if (stream->inside_line && !stream->bracket_count)
            return token;
    }
}

static struct token line_end(struct token_stream *stream)
{
    struct span last = stream->current.span;
    stream->inside_line = false;
    return (struct token){ TOKEN_NEWLINE, { last.source, last.end, last.end } };
}

static struct token release(struct token_stream *stream)
{
    if (stream->dedents) {
        stream->dedents--;
        return (struct token){ TOKEN_DEDENT, stream->held.span };
    }
    stream->holding = false;
    return stream->held;
}

static struct token advance(struct parser *p)
{
    struct token_stream *stream = &p->stream;
    if (stream->holding)
        return release(stream);
    struct token token = read_token(p);
    if (p->goal == PARSE_EXPRESSION || stream->bracket_count > (token.kind == '(' || token.kind == '['))
        return token;
    if (token.kind == TOKEN_NEWLINE)
        return line_end(stream);
    if (token.kind != TOKEN_YYEOF && stream->inside_line)
        return token;

    stream->held = token;
    stream->holding = true;
    if (token.kind == TOKEN_YYEOF) {
        stream->dedents = stream->level;
        return stream->inside_line ? line_end(stream) : release(stream);
    }
    stream->inside_line = true;
    stream->first = token;
    return change_level(p) ? (struct token){ TOKEN_INDENT, token.span } : release(stream);
}

struct token next_token(struct parser *p)
{
    struct token_stream *stream = &p->stream;
    struct token token;
    if (stream->current.span.source)
        token = advance(p);
    else /* the grammar has two entrances, and the first token chooses */
        token = (struct token){ p->goal == PARSE_FILE ? TOKEN_START_FILE : TOKEN_START_EXPRESSION, p->lexeme };
    stream->previous = stream->current;
    stream->current = token;
    return token;
}

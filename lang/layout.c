/* Turns line ends and indentation into tokens, and matches brackets, inside which neither counts. */
#include "lang/grammar.h"

enum { TAB_STOP = 8 };

static struct indentation measure(const struct parser *p)
{
    struct indentation indentation = { 0 };
    for (const char *at = p->lexeme.source->text + p->layout.line_start;; at++) {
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
    struct layout *layout = &p->layout;
    struct indentation here = measure(p);
    if (here.columns > layout->levels[layout->level].columns) {
        if (here.characters <= layout->levels[layout->level].characters)
            fail_ambiguous(p);
        if (layout->level == AST_MAX_NESTING)
            diag_fail(p->diag, p->lexeme, "blocks are nested too deeply: the limit on nesting is %d", AST_MAX_NESTING);
        layout->levels[++layout->level] = here;
        return true;
    }
    for (; here.columns < layout->levels[layout->level].columns; layout->level--)
        layout->dedents++;
    struct indentation outer = layout->levels[layout->level];
    if (here.columns == outer.columns && here.characters == outer.characters)
        return false;
    struct indentation inner = layout->levels[layout->level + (layout->dedents > 0)];
    if (here.columns != here.characters || inner.columns != inner.characters)
        fail_ambiguous(p);
    diag_fail(p->diag, p->lexeme, "this line's indentation matches no enclosing block");
}

static void open_bracket(struct parser *p, struct token token)
{
    struct layout *layout = &p->layout;
    if (layout->bracket_count == AST_MAX_NESTING)
        diag_fail(p->diag, token.span, "brackets are nested too deeply: the limit on nesting is %d", AST_MAX_NESTING);
    layout->brackets[layout->bracket_count++] = token;
}

static void close_bracket(struct parser *p, struct token token, int opener)
{
    struct layout *layout = &p->layout;
    if (!layout->bracket_count)
        diag_fail(p->diag, token.span, "unmatched '%c'", token.kind);
    struct token open = layout->brackets[--layout->bracket_count];
    if (open.kind != opener)
        diag_fail_noting(p->diag, token.span, open.span, "it was opened here", "'%c' does not close '%c'", token.kind,
                         open.kind);
}

/* The next token, but for line ends that end no statement. */
static struct token read_token(struct parser *p)
{
    struct layout *layout = &p->layout;
    for (;;) {
        int kind = scanner_next(p->scanner);
        struct token token = { kind, p->lexeme };
        if (kind == '(' || kind == '[')
            open_bracket(p, token);
        else if (kind == ')' || kind == ']')
            close_bracket(p, token, kind == ')' ? '(' : '[');
        if (kind != TOKEN_NEWLINE)
            return token;
        layout->line_start = token.span.end;
        if (layout->inside_line && !layout->bracket_count)
            return token;
    }
}

static struct token line_end(struct layout *layout)
{
    struct span last = layout->current.span;
    layout->inside_line = false;
    return (struct token){ TOKEN_NEWLINE, { last.source, last.end, last.end } };
}

static struct token release(struct layout *layout)
{
    if (layout->dedents) {
        layout->dedents--;
        return (struct token){ TOKEN_DEDENT, layout->held.span };
    }
    layout->holding = false;
    return layout->held;
}

static struct token advance(struct parser *p)
{
    struct layout *layout = &p->layout;
    if (layout->holding)
        return release(layout);
    struct token token = read_token(p);
    if (p->goal == PARSE_EXPRESSION || layout->bracket_count > (token.kind == '(' || token.kind == '['))
        return token;
    if (token.kind == TOKEN_NEWLINE)
        return line_end(layout);
    if (token.kind != TOKEN_YYEOF && layout->inside_line)
        return token;

    layout->held = token;
    layout->holding = true;
    if (token.kind == TOKEN_YYEOF) {
        layout->dedents = layout->level;
        return layout->inside_line ? line_end(layout) : release(layout);
    }
    layout->inside_line = true;
    layout->first = token;
    return change_level(p) ? (struct token){ TOKEN_INDENT, token.span } : release(layout);
}

struct token layout_next(struct parser *p)
{
    struct layout *layout = &p->layout;
    struct token token;
    if (layout->current.span.source)
        token = advance(p);
    else /* the grammar has two entrances, and the first token chooses */
        token = (struct token){ p->goal == PARSE_FILE ? TOKEN_START_FILE : TOKEN_START_EXPRESSION, p->lexeme };
    layout->previous = layout->current;
    layout->current = token;
    return token;
}

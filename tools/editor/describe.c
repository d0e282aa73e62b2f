/* A symbol in words, for hovering and completion. */
#include "compiler/spec/builtins/builtin.h"
#include "lang/lines.h"
#include "lang/unicode.h"
#include "tools/editor/analysis.h"

#include <string.h>

enum { MAX_QUOTED_BYTES = 2000 };

/* The source from `start` to the first of `ends` outside brackets, on one line and without comments. */
static const char *quote_until(struct arena *arena, struct span start, const char *ends)
{
    const char *text = start.source->text;
    struct text quote = { .arena = arena };
    int depth = 0;
    for (uint32_t at = start.start, next; at < start.source->length && (depth > 0 || !strchr(ends, text[at]));
         at = next) {
        if (quote.length > MAX_QUOTED_BYTES && !utf8_is_continuation(text[at]))
            return arena_printf(arena, "%s...", quote.chars);
        next = skip_lexeme(start.source, at);
        depth += bracket_step(text[at]);
        if (!strchr(" \t\n\\#", text[at]))
            text_append(&quote, text + at, next - at);
        else if (quote.length && !strchr(" (", quote.chars[quote.length - 1]))
            text_add(&quote, " ");
    }
    return arena_string(arena, text_string(&quote),
                        quote.length - (quote.length && quote.chars[quote.length - 1] == ' '));
}

const char *symbol_signature(struct arena *arena, const struct symbol *symbol)
{
    if (symbol->builtin && *symbol->builtin->parameters && !(symbol->builtin->flags & BUILTIN_KEYWORDS))
        return arena_printf(arena, "%s(%s)", symbol->name, symbol->builtin->parameters);
    if (symbol->kind == SYMBOL_MODULE)
        return arena_printf(arena, "import %s", symbol->decl->import.module->name);
    if (!symbol->span.source)
        return symbol->entry ? symbol->entry->usage : symbol->name;
    if (symbol->kind == SYMBOL_PARAMETER)
        return quote_until(arena, symbol->span, symbol->annotation ? ",)\n" : ",):\n");
    bool is_heading = symbol->function || symbol->kind == SYMBOL_STRUCT || symbol->kind == SYMBOL_ENUM;
    return quote_until(arena, line_at(symbol->span.source, symbol->span.start), is_heading ? ":\n" : "\n");
}

/* Markdown would take the indented lines for code. */
static void add_docstring(struct text *text, const char *doc)
{
    size_t margin = SIZE_MAX;
    for (const char *at = doc; (at = strchr(at, '\n'));) {
        size_t spaces = strspn(++at, " \t");
        margin = at[spaces] && at[spaces] != '\n' && spaces < margin ? spaces : margin;
    }
    for (const char *at = doc; *at;) {
        size_t length = strcspn(at, "\n");
        text_printf(text, "%.*s\n", (int)length, at);
        at += length + (at[length] == '\n');
        at += strspn(at, " \t") < margin ? strspn(at, " \t") : margin;
    }
}

/* The tree keeps no docstring of a struct or a file. */
static void add_leading_string(struct text *text, struct span line)
{
    if (!line.source || strncmp(line.source->text + line.start, "\"\"\"", 3) != 0)
        return;
    uint32_t length = skip_lexeme(line.source, line.start) - line.start;
    if (length >= 6)
        add_docstring(text, arena_string(text->arena, line.source->text + line.start + 3, length - 6));
}

const char *symbol_documentation(struct arena *arena, const struct symbol *symbol)
{
    struct text text = { .arena = arena };
    if (symbol->entry)
        text_printf(&text, "%s\n\n", symbol->entry->meaning);
    struct span line = symbol->span.source ? line_at(symbol->span.source, symbol->span.start) : symbol->span;
    if (symbol->function && symbol->function->doc)
        add_docstring(&text, symbol->function->doc);
    else if (symbol->kind == SYMBOL_MODULE)
        add_leading_string(&text, line);
    else if (line.source && (symbol->kind == SYMBOL_STRUCT || symbol->kind == SYMBOL_ENUM))
        add_leading_string(&text, line_after(line));
    while (text.length && text.chars[text.length - 1] == '\n')
        text.chars[--text.length] = '\0';
    return text_string(&text);
}

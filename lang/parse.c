/* The ways into the parser. */
#include "lang/grammar.h"
#include "lang/module.h"
#include "lang/unicode.h"

#include <string.h>

const char *span_string(struct arena *arena, struct span span)
{
    return arena_string(arena, span.source->text + span.start, span.end - span.start);
}

const struct source *source_check(struct diag *diag, const char *name, const char *text, size_t length, bool in_library)
{
    if (length > SOURCE_MAX_BYTES)
        diag_fail(diag, (struct span){ source_new(diag->arena, name, "", 0), 0, 0 },
                  "the source is too large: the limit is 16 MiB");
    struct source *source = source_new(diag->arena, name, text, length);
    source->in_library = in_library;
    check_encoding(diag, source);
    return source;
}

struct decl_list parse_file(struct diag *diag, const struct source *source)
{
    struct parser p = { .diag = diag, .arena = diag->arena, .goal = PARSE_FILE };
    scanner_open(&p, (struct span){ source, 0, source->length });
    grammar_parse(&p);
    return p.decls;
}

struct expr *parse_span(struct diag *diag, struct span span)
{
    struct parser p = { .diag = diag, .arena = diag->arena, .goal = PARSE_EXPRESSION };
    scanner_open(&p, span);
    grammar_parse(&p);
    return p.expression;
}

const struct decl *parse_lent_declaration(struct diag *diag, const char *name, const char *text, int scope)
{
    const struct source *source = source_check(diag, name, text, strlen(text), false);
    struct decl_list decls = parse_file(diag, source);
    if (decls.count != 1 || (decls.items[0]->kind != DECL_DEF && decls.items[0]->kind != DECL_STRUCT))
        diag_fail(diag, (struct span){ source, 0, 0 }, "what is lent must be one def or one struct");
    struct module module = { .name = source->name, .label = source->name, .source = source, .lent_scope = scope };
    decls.items[0]->module = arena_copy(diag->arena, &module, 1, sizeof module);
    return decls.items[0];
}

struct expr *parse_expression(struct diag *diag, const char *name, const char *text)
{
    const struct source *source = source_check(diag, name, text, strlen(text), false);
    return parse_span(diag, (struct span){ source, 0, source->length });
}

/* What is at the cursor is read from the text, since its statement may not parse; what that means, from the scopes. */
#include "tools/editor/features.h"

#include "compiler/spec/builtins/builtin.h"
#include "lang/files.h"
#include "lang/lines.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>

enum { MAX_DOTS = 32, SEVERITY_ERROR = 1, SEVERITY_WARNING, COMPLETION_KEYWORD = 14 };

/* The protocol's CompletionItemKind and SymbolKind. */
static const struct {
    int completion, outline;
} kinds[] = {
    [SYMBOL_LOCAL] = { 6, 13 },    [SYMBOL_PARAMETER] = { 6, 13 }, [SYMBOL_CONSTANT] = { 21, 14 },
    [SYMBOL_FUNCTION] = { 3, 12 }, [SYMBOL_METHOD] = { 2, 6 },     [SYMBOL_FIELD] = { 5, 8 },
    [SYMBOL_STRUCT] = { 22, 23 },  [SYMBOL_ENUM] = { 13, 10 },     [SYMBOL_MEMBER] = { 20, 22 },
    [SYMBOL_MODULE] = { 9, 2 },
};

struct cursor {
    const struct analysis *a;
    const struct scope *scope;
    struct span word;
    const char *name;
    bool is_in_text;  /* a comment or a plain string */
    uint32_t bracket; /* just past the innermost open one, or 0 */
    char before;      /* the character before the word */
};

static struct span word_at(const struct source *source, uint32_t offset)
{
    struct span word = { source, offset, offset };
    while (word.start && is_word_byte(source->text[word.start - 1]))
        word.start--;
    while (is_word_byte(source->text[word.end]))
        word.end++;
    return word;
}

static const char *text_of(const struct analysis *a, struct span span)
{
    return arena_string(a->arena, span.source->text + span.start, span.end - span.start);
}

/* A function goes on over the blank lines after it, where the cursor is indented as its body is. */
static const struct scope *scope_at(const struct analysis *a, struct span place)
{
    const struct source *mended = a->file.program->main->source;
    uint32_t at = span_offset_in(place, mended), column = place.start - span_whole_line(place).start;
    struct span line = line_at(mended, at), before = line_before(line);
    bool is_blank = line.start == line.end && before.source;
    for (int i = a->scope_count - 1; i >= 0; i--) {
        struct span span = a->scopes[i]->span;
        if ((span.start <= at && at <= span.end) ||
            (is_blank && span.end == before.end && column > span.start - span_whole_line(span).start))
            return a->scopes[i];
    }
    return NULL;
}

static struct cursor read_cursor(const struct question *question)
{
    const struct source *source = question->a->file.written;
    struct cursor cursor = { .a = question->a, .word = word_at(source, question->offset) };
    cursor.scope = scope_at(cursor.a, cursor.word);
    cursor.name = text_of(cursor.a, cursor.word);
    cursor.before = (char)(cursor.word.start ? source->text[cursor.word.start - 1] : '\n');
    uint32_t brackets[AST_MAX_NESTING + 1] = { 0 };
    int depth = 0;
    for (uint32_t at = 0, next; at < cursor.word.start; at = next) {
        char byte = source->text[at];
        next = skip_lexeme(source, at);
        bool is_format = at && byte != '#' && source->text[at - 1] == 'f';
        cursor.is_in_text = !is_format && (next > cursor.word.start || byte == '#');
        if (bracket_step(byte) > 0 && depth < AST_MAX_NESTING)
            brackets[++depth] = next;
        else if (bracket_step(byte) < 0 && depth > 0)
            depth--;
    }
    cursor.bracket = brackets[depth];
    return cursor;
}

/* NULL unless the file imports it. */
static const struct module *module_named(const struct cursor *cursor, struct span path)
{
    const struct program *program = cursor->a->file.program;
    return map_get(&program->labels, text_of(cursor->a, path));
}

static struct span dotted_before(struct span word)
{
    while (word.start && (is_word_byte(word.source->text[word.start - 1]) || word.source->text[word.start - 1] == '.'))
        word.start--;
    return word;
}

static struct symbol *resolve_word(const struct cursor *cursor, struct span word, int dots)
{
    const char *text = word.source->text, *name = text_of(cursor->a, word);
    if (word.start == word.end || dots > MAX_DOTS)
        return NULL;
    if (word.start && text[word.start - 1] == '.')
        return symbol_member(cursor->a, resolve_word(cursor, word_at(word.source, word.start - 1), dots + 1), name);
    bool is_decorator =
        word.start && line_at(word.source, word.start).start == word.start - 1 && text[word.start - 1] == '@';
    return symbol_named(cursor->a, cursor->scope, is_decorator ? arena_printf(cursor->a->arena, "@%s", name) : name);
}

static struct symbol *module_symbol(const struct analysis *a, const struct module *module)
{
    struct decl decl = { .kind = DECL_IMPORT, .name = module ? module->name : "", .import.module = module };
    return module ? symbol_of_decl(a, arena_copy(a->arena, &decl, 1, sizeof decl)) : NULL;
}

/* The path after `from`, if the cursor is past the `import` of such a statement; else no span. */
static struct span imported_from(const struct cursor *cursor)
{
    const struct source *source = cursor->word.source;
    struct span line = line_at(source, cursor->word.start), opener = line_at(source, cursor->bracket);
    if (cursor->bracket && line_starts_with(opener, "from"))
        line = opener;
    const char *start = source->text + line.start;
    const char *keyword = memmem(start, line.end - line.start, " import", strlen(" import"));
    if (!line_starts_with(line, "from") || !keyword || keyword >= source->text + cursor->word.start)
        return (struct span){ 0 };
    uint32_t end = (uint32_t)(keyword - source->text);
    return dotted_before((struct span){ source, end, end });
}

static bool is_in_import(const struct cursor *cursor)
{
    struct span line = line_at(cursor->word.source, cursor->word.start);
    return cursor->word.start > line.start && (line_starts_with(line, "import") || line_starts_with(line, "from"));
}

static const struct symbol *callee_at(const struct cursor *cursor)
{
    const struct source *source = cursor->word.source;
    bool is_call = cursor->bracket && source->text[cursor->bracket - 1] == '(';
    return is_call ? resolve_word(cursor, word_at(source, cursor->bracket - 1), 0) : NULL;
}

static struct symbol *parameter_named(const struct analysis *a, const struct symbol *callee, const char *name)
{
    for (int i = 0; callee->function && i < callee->function->parameter_count; i++) {
        const struct ast_parameter *p = &callee->function->parameters[i];
        struct symbol symbol = { .name = name, .kind = SYMBOL_PARAMETER, .span = p->span, .annotation = p->annotation };
        if (strcmp(p->name, name) == 0)
            return arena_copy(a->arena, &symbol, 1, sizeof symbol);
    }
    return callee->kind == SYMBOL_STRUCT ? symbol_member(a, callee, name) : NULL;
}

/* A field, member or method, where its struct or enum declares it. */
static struct symbol *member_declared_at(const struct cursor *cursor)
{
    const struct module *main = cursor->a->file.program->main;
    uint32_t at = span_offset_in(cursor->word, main->source);
    for (int i = 0; i < main->decls.count; i++) {
        const struct decl *decl = main->decls.items[i];
        bool is_record = decl->kind == DECL_ENUM || decl->kind == DECL_STRUCT;
        struct symbol *member =
            is_record ? symbol_member(cursor->a, symbol_of_decl(cursor->a, decl), cursor->name) : NULL;
        if (member && member->span.source == main->source && member->span.start == at)
            return member;
    }
    return NULL;
}

static const struct symbol *symbol_at(const struct cursor *cursor)
{
    if (cursor->is_in_text || !*cursor->name)
        return NULL;
    struct span from = imported_from(cursor);
    const struct symbol *module =
        from.source || is_in_import(cursor)
            ? module_symbol(cursor->a, module_named(cursor, from.source ? from : dotted_before(cursor->word)))
            : NULL;
    const struct symbol *symbol = module && from.source ? symbol_member(cursor->a, module, cursor->name) : module;
    if (symbol || (symbol = member_declared_at(cursor)))
        return symbol;
    const char *after = cursor->word.source->text + cursor->word.end;
    after += strspn(after, " ");
    const struct symbol *callee = after[0] == '=' && after[1] != '=' ? callee_at(cursor) : NULL;
    struct span previous = { cursor->word.source, cursor->word.start, cursor->word.start };
    while (previous.start && strchr(" \t\n", previous.source->text[previous.start - 1]))
        previous.start--;
    if (callee && strchr("(,", previous.source->text[previous.start - 1]))
        return (symbol = parameter_named(cursor->a, callee, cursor->name)) ? symbol : callee;
    symbol = resolve_word(cursor, cursor->word, 0);
    return symbol && symbol == map_get(&cursor->a->lost, cursor->name) ? NULL : symbol;
}

static json_t *markdown(const char *text)
{
    return json_pack("{ss ss}", "kind", "markdown", "value", text);
}

json_t *answer_hover(const struct question *question)
{
    struct arena *arena = question->a->arena;
    struct cursor cursor = read_cursor(question);
    const struct symbol *symbol = symbol_at(&cursor);
    if (!symbol)
        return NULL;
    const char *words = symbol_documentation(arena, symbol);
    const char *text =
        arena_printf(arena, "```tile\n%s\n```%s%s", symbol_signature(arena, symbol), *words ? "\n\n" : "", words);
    return json_pack("{so so}", "contents", markdown(text), "range", span_to_range(cursor.word));
}

json_t *answer_definition(const struct question *question)
{
    const struct analysis *a = question->a;
    struct cursor cursor = read_cursor(question);
    const struct symbol *symbol = symbol_at(&cursor);
    if (!symbol || !symbol->span.source)
        return NULL;
    const char *path = symbol->span.source->name;
    const char *uri = strcmp(path, a->file.written->name) == 0 ? question->uri : path_to_uri(a->arena, path);
    return json_pack("{ss so}", "uri", uri, "range", span_to_range(symbol->span));
}

/* Clients sort by `rank`, and filter by what has been typed. */
static void offer(json_t *items, const char *label, int kind, char rank, const char *detail, const char *words)
{
    json_array_append_new(items, json_pack("{ss si ss%+ ss* so*}", "label", label, "kind", kind, "sortText", &rank,
                                           (size_t)1, label, "detail", detail, "documentation",
                                           words && *words ? markdown(words) : NULL));
}

static void offer_symbol(json_t *items, const struct analysis *a, const char *label, const struct symbol *symbol)
{
    if (symbol && strncmp(label, "__", 2) != 0)
        offer(items, label, kinds[symbol->kind].completion,
              symbol->scope   ? '1'
              : symbol->entry ? '3'
                              : '2',
              symbol_signature(a->arena, symbol), symbol_documentation(a->arena, symbol));
}

static void offer_members(json_t *items, const struct analysis *a, const struct symbol *owner)
{
    struct map names = names_of_members(a, owner);
    for (size_t i = 0; i < names.capacity; i++)
        if (names.entries[i].name)
            offer_symbol(items, a, names.entries[i].name, symbol_member(a, owner, names.entries[i].name));
}

/* Those in the package, which is "" or ends in a dot. */
static void offer_modules(json_t *items, const struct analysis *a, const char *package)
{
    struct module_file importer = { a->file.written->name, a->file.written->in_library };
    struct search_path search = search_path_new(a->arena, &a->workspace->options, importer);
    char *relative = arena_string(a->arena, package, strlen(package));
    for (char *dot = relative; (dot = strchr(dot, '.'));)
        *dot = '/';
    for (int i = 0; i < search.count; i++) {
        DIR *folder = opendir(arena_printf(a->arena, "%s%s.", search.folders[i], relative));
        for (const struct dirent *entry; folder && (entry = readdir(folder));) {
            char name[NAME_MAX + 1] = { 0 };
            size_t length = strcspn(entry->d_name, ".");
            bool is_module = strcmp(entry->d_name + length, entry->d_type == DT_DIR ? "" : ".tile") == 0;
            if (is_module && length && *entry->d_name != '_')
                offer(items, memcpy(name, entry->d_name, length), kinds[SYMBOL_MODULE].completion, '1', NULL, NULL);
        }
        if (folder)
            closedir(folder);
    }
}

/* The import that is being typed does not parse, so its module is loaded by itself. */
static void offer_importable(json_t *items, const struct analysis *a, const char *path)
{
    const char *text = arena_printf(a->arena, "import %s as it", path);
    const struct analysis *alone = analyze(a->arena, a->workspace, a->file.written->name, text, strlen(text));
    if (alone->file.program && !alone->file.problem_count)
        offer_members(items, alone, symbol_named(alone, NULL, "it"));
    offer_modules(items, a, arena_printf(a->arena, "%s.", path));
}

static void offer_keyword_arguments(json_t *items, const struct analysis *a, const struct symbol *callee)
{
    const struct ast_function *function = callee->function;
    if (callee->builtin) /* whose parameters always parse */
        function = parse_expression(&(struct diag){ .arena = a->arena }, callee->name,
                                    arena_printf(a->arena, "lambda %s: 0", callee->builtin->parameters))
                       ->lambda;
    for (int i = 0; function && i < function->parameter_count; i++)
        if (function->parameters[i].passing == PASS_EITHER || function->parameters[i].passing == PASS_KEYWORD_ONLY)
            offer(items, arena_printf(a->arena, "%s=", function->parameters[i].name), kinds[SYMBOL_FIELD].completion,
                  '2', callee->name, NULL);
}

static void offer_names(json_t *items, const struct cursor *cursor)
{
    static const char *const keywords[] = { "False",    "None", "True", "and",    "as",    "assert", "break",
                                            "continue", "def",  "elif", "else",   "enum",  "extern", "for",
                                            "from",     "host", "if",   "import", "in",    "is",     "kernel",
                                            "lambda",   "not",  "or",   "pass",   "raise", "return", "struct",
                                            "while",    "with", "yield" };
    const struct analysis *a = cursor->a;
    struct map names = names_in_scope(a, cursor->scope);
    for (size_t i = 0; i < names.capacity; i++)
        if (names.entries[i].name)
            offer_symbol(items, a, names.entries[i].name, symbol_named(a, cursor->scope, names.entries[i].name));
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        offer(items, keywords[i], COMPLETION_KEYWORD, '4', NULL, NULL);
    const struct symbol *callee = callee_at(cursor);
    if (callee)
        offer_keyword_arguments(items, a, callee);
}

static void offer_decorators(json_t *items, const struct analysis *a)
{
    const struct map *manual = &a->workspace->manual;
    for (const struct map_entry *entry = manual->entries; entry < manual->entries + manual->capacity; entry++)
        if (entry->name && *entry->name == '@')
            offer_symbol(items, a, entry->name + 1, symbol_named(a, NULL, entry->name));
}

json_t *answer_completion(const struct question *question)
{
    const struct analysis *a = question->a;
    struct cursor cursor = read_cursor(question);
    struct span word = cursor.word, from = imported_from(&cursor);
    struct span owner = word_at(word.source, word.start - (cursor.before == '.'));
    json_t *items = json_array();
    if (cursor.is_in_text || (word.source->text[owner.start] >= '0' && word.source->text[owner.start] <= '9'))
        return items;
    if (from.source)
        offer_importable(items, a, text_of(a, from));
    else if (is_in_import(&cursor))
        offer_modules(items, a, text_of(a, dotted_before((struct span){ word.source, word.start, word.start })));
    else if (cursor.before == '.')
        offer_members(items, a, resolve_word(&cursor, owner, 0));
    else if (cursor.before == '@' && line_at(word.source, word.start).start == word.start - 1)
        offer_decorators(items, a);
    else
        offer_names(items, &cursor);
    return items;
}

static json_t *outline(const struct analysis *a, const struct symbol *symbol, json_t *children)
{
    struct span extent = extent_of(symbol->span, symbol->function);
    return json_pack("{ss ss si so so so*}", "name", symbol->name, "detail", symbol_signature(a->arena, symbol), "kind",
                     kinds[symbol->kind].outline, "range", span_to_range(extent), "selectionRange",
                     span_to_range(symbol->span), "children", children);
}

static json_t *outline_members(const struct analysis *a, const struct symbol *record)
{
    const struct decl *decl = record->decl;
    json_t *members = json_array();
    for (int i = 0; i < decl->record.member_count + decl->record.method_count; i++) {
        int method = i - decl->record.member_count;
        const char *name = method < 0 ? decl->record.members[i].name : decl->record.methods[method]->name;
        json_array_append_new(members, outline(a, symbol_member(a, record, name), NULL));
    }
    return members;
}

json_t *answer_symbols(const struct question *question)
{
    const struct analysis *a = question->a;
    const struct decl_list *decls = &a->file.program->main->decls;
    json_t *symbols = json_array();
    for (int i = 0; i < decls->count; i++) {
        const struct decl *decl = decls->items[i];
        const char *written = a->file.written->text + span_offset_in(decl->span, a->file.written);
        bool is_made_up = strncmp(written, decl->name, strlen(decl->name)) != 0;
        if (decl->kind == DECL_IMPORT || decl->kind == DECL_FROM || is_made_up)
            continue;
        const struct symbol *symbol = symbol_of_decl(a, decl);
        bool is_record = decl->kind == DECL_ENUM || decl->kind == DECL_STRUCT;
        json_array_append_new(symbols, outline(a, symbol, is_record ? outline_members(a, symbol) : NULL));
    }
    return symbols;
}

json_t *list_diagnostics(const struct analysis *a)
{
    json_t *diagnostics = json_array();
    for (int i = 0; i < a->file.problem_count; i++) {
        const struct problem *problem = &a->file.problems[i];
        json_array_append_new(diagnostics, json_pack("{so si ss ss}", "range", span_to_range(problem->span), "severity",
                                                     problem->is_warning ? SEVERITY_WARNING : SEVERITY_ERROR, "source",
                                                     "tilec", "message", problem->summary));
    }
    return diagnostics;
}

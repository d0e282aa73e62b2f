/* Parses a file and what it imports, and binds each top-level name. */
#include "lang/files.h"
#include "lang/parser.h"

#include <string.h>
#include <unistd.h>

struct loader {
    struct diag *diag;
    struct arena *arena;
    const struct load_options *options;
    struct program *program;
    struct map loaded;                 /* of struct loading, by file identity */
    const struct loading *in_progress; /* the innermost */
    const char **core_files;           /* read first, but listed last */
    int core_file_count;
};

struct loading {
    struct module *module;
    const struct loading *importer;
    int depth;
    bool finished;
};

const struct decl *module_find(const struct module *module, const char *name)
{
    return map_get(&module->names, name);
}

const char *decl_full_name(struct arena *arena, const struct decl *decl)
{
    return *decl->module->label ? arena_printf(arena, "%s.%s", decl->module->label, decl->name) : decl->name;
}

const struct decl *program_find(struct arena *arena, const struct program *program, const char *full_name)
{
    const char *dot = strrchr(full_name, '.');
    const struct module *module =
        dot ? map_get(&program->labels, arena_string(arena, full_name, (size_t)(dot - full_name))) : program->main;
    return module ? module_find(module, dot ? dot + 1 : full_name) : NULL;
}

void module_suggest(const struct module *module, struct suggestion *suggestion)
{
    for (int i = 0; i < module->decls.count; i++)
        suggestion_offer(suggestion, module->decls.items[i]->name);
}

static bool is_same_import(const struct decl *a, const struct decl *b)
{
    return a->kind == b->kind && (a->kind == DECL_IMPORT || a->kind == DECL_FROM) &&
           a->import.module == b->import.module &&
           (a->kind == DECL_IMPORT || !strcmp(a->import.member, b->import.member));
}

static void bind(struct loader *l, struct module *module, struct decl *decl)
{
    const struct decl *earlier = module_find(module, decl->name);
    if (earlier && is_same_import(earlier, decl))
        return;
    if (earlier)
        diag_fail_noting(l->diag, decl->span, earlier->span, "the first definition is here", "'%s' is already defined",
                         decl->name);
    decl->module = module;
    decl->index = l->program->decl_count++;
    ARENA_PUSH(l->arena, module->decls.items, module->decls.count, decl);
    map_put(l->arena, &module->names, decl->name, decl);
}

/* The sourceless module that `name` stands for in `scope`, made on first use. */
static struct module *package(struct loader *l, struct module *scope, const char *name, const struct decl *import)
{
    const struct decl *earlier = module_find(scope, name);
    if (earlier && earlier->kind == DECL_IMPORT && !earlier->import.module->source)
        return (struct module *)earlier->import.module;
    struct module *module = ARENA_NEW(l->arena, struct module);
    module->name = name;
    struct decl *decl = arena_copy(l->arena, import, 1, sizeof *import);
    decl->name = name;
    decl->import.module = module;
    bind(l, scope, decl);
    return module;
}

/* Binds `decl`, whose name has dots in it after `import a.b`. */
static void bind_dotted(struct loader *l, struct module *scope, struct decl *decl)
{
    for (const char *dot; (dot = strchr(decl->name, '.')); decl->name = dot + 1)
        scope = package(l, scope, arena_string(l->arena, decl->name, (size_t)(dot - decl->name)), decl);
    bind(l, scope, decl);
}

static _Noreturn void fail_cycle(struct loader *l, const struct loading *target, const struct decl *import)
{
    const char *chain = import->import.path;
    for (const struct loading *at = l->in_progress; at != target->importer; at = at->importer)
        chain = arena_printf(l->arena, "%s -> %s", at->module->name, chain);
    diag_fail(l->diag, import->import.path_span, "import cycle: %s%s", chain,
              target == l->in_progress ? "; this file has the name of the module that it imports, so rename it" : "");
}

static const struct module *load_file(struct loader *l, struct module_file file, const char *name);

static const struct module *load_import(struct loader *l, struct module_file file, const struct decl *import)
{
    const struct loading *known = map_get(&l->loaded, file_identity(l->arena, file.path));
    if (known && !known->finished)
        fail_cycle(l, known, import);
    if (known)
        return known->module;
    struct span span = import->import.path_span;
    if (l->in_progress->depth >= AST_MAX_NESTING)
        diag_fail(l->diag, span, "imports are nested too deeply: the limit on nesting is %d", AST_MAX_NESTING);
    struct diag_frame frame = { l->diag->frames, span, "in the import of", import->import.path };
    l->diag->frames = &frame;
    const struct module *module = load_file(l, file, import->import.path);
    l->diag->frames = frame.outer;
    return module;
}

static void check_member(struct loader *l, const struct decl *import)
{
    const struct module *module = import->import.module;
    bool is_core = !l->program->core || module == l->program->core;
    if (is_core || module_find(module, import->import.member))
        return;
    struct suggestion suggestion = { .wanted = import->import.member };
    module_suggest(module, &suggestion);
    diag_fail(l->diag, import->span, "module '%s' has no name '%s'%s", import->import.path, import->import.member,
              suggestion_text(l->arena, &suggestion));
}

static void resolve_import(struct loader *l, struct search_path search, struct decl *decl)
{
    struct module_file file = search_path_find(l->arena, search, decl->import.path);
    if (!file.path && decl->kind == DECL_FROM) { /* `from folder import module` */
        const char *path = arena_printf(l->arena, "%s.%s", decl->import.path, decl->import.member);
        file = search_path_find(l->arena, search, path);
        if (file.path) {
            decl->kind = DECL_IMPORT;
            decl->import.path = path;
            decl->import.member = NULL;
        }
    }
    if (!file.path)
        fail_no_module(l->diag, decl->import.path_span, search, decl->import.path);
    decl->import.module = load_import(l, file, decl);
    if (decl->kind == DECL_FROM)
        check_member(l, decl);
}

static void add_module(struct loader *l, struct module *module)
{
    struct program *program = l->program;
    bool is_main = program->core && !l->in_progress;
    module->label = is_main ? "" : module->name;
    for (int copy = 2; map_get(&program->labels, module->label); copy++)
        module->label = arena_printf(l->arena, "%s_%d", module->name, copy);
    map_put(l->arena, &program->labels, module->label, module);
    ARENA_PUSH(l->arena, program->modules, program->module_count, module);
}

static const struct module *load_source(struct loader *l, struct module_file file, const char *name,
                                        const struct source *source)
{
    struct module *module = ARENA_NEW(l->arena, struct module);
    module->name = name;
    module->source = source;
    add_module(l, module);
    struct loading *loading = ARENA_NEW(l->arena, struct loading);
    *loading = (struct loading){ module, l->in_progress, l->in_progress ? l->in_progress->depth + 1 : 0, false };
    if (file.path)
        map_put(l->arena, &l->loaded, file_identity(l->arena, file.path), loading);

    l->in_progress = loading;
    struct decl_list written = parse_file(l->diag, source);
    struct search_path search = search_path_new(l->arena, l->options, file);
    for (int i = 0; i < written.count; i++) {
        struct decl *decl = written.items[i];
        if (decl->kind == DECL_IMPORT || decl->kind == DECL_FROM)
            resolve_import(l, search, decl);
        bind_dotted(l, module, decl);
    }
    l->in_progress = loading->importer;
    loading->finished = true;
    return module;
}

static const struct module *load_file(struct loader *l, struct module_file file, const char *name)
{
    size_t length = 0;
    const char *text =
        l->options->unsaved_text ? l->options->unsaved_text(l->options->context, file.path, &length) : NULL;
    const struct source *source =
        text ? source_check(l->diag, file.path, text, length, file.in_library) : module_file_read(l->diag, file);
    ARENA_PUSH(l->arena, l->program->files, l->program->file_count, source->name);
    return load_source(l, file, name, source);
}

static struct loader start_loading(struct diag *diag, const struct load_options *options)
{
    struct loader l = { .diag = diag, .arena = diag->arena, .options = options };
    l.program = ARENA_NEW(l.arena, struct program);
    struct search_path library = search_path_new(l.arena, options, (struct module_file){ .in_library = true });
    struct module_file core = search_path_find(l.arena, library, "core");
    if (!core.path)
        diag_fail(diag, (struct span){ 0 }, "the standard library is missing: there is no core.tile in '%s'",
                  options->library);
    l.program->core = load_file(&l, core, "core");
    l.core_files = l.program->files;
    l.core_file_count = l.program->file_count;
    l.program->files = NULL;
    l.program->file_count = 0;
    return l;
}

static void apply_define(struct loader *l, const char *define)
{
    const struct module *module = l->program->main;
    const struct source *source = source_check(l->diag, "<-D>", define, strlen(define), false);
    struct span name = { source, 0, (uint32_t)strcspn(source->text, "=") };
    if (name.end == source->length)
        diag_fail(l->diag, name, "a definition is written NAME=VALUE");
    struct suggestion suggestion = { .wanted = span_string(l->arena, name) };
    struct decl *decl = map_get(&module->names, suggestion.wanted);
    if (!decl || decl->kind != DECL_CONSTANT) {
        module_suggest(module, &suggestion);
        diag_fail(l->diag, name, "%s defines no constant '%s'%s", module->source->name, suggestion.wanted,
                  decl ? "" : suggestion_text(l->arena, &suggestion));
    }
    decl->value = parse_span(l->diag, (struct span){ source, name.end + 1, source->length });
}

static const struct program *finish_loading(struct loader *l, const struct module *module)
{
    struct program *program = l->program;
    program->main = module;
    for (int i = 0; i < l->core_file_count; i++)
        ARENA_PUSH(l->arena, program->files, program->file_count, l->core_files[i]);
    for (int i = 0; i < l->options->define_count; i++)
        apply_define(l, l->options->defines[i]);
    return program;
}

static const char *stem(struct arena *arena, const char *path)
{
    const char *name = basename(path);
    const char *dot = strrchr(name, '.');
    return arena_string(arena, name, dot ? (size_t)(dot - name) : strlen(name));
}

static bool may_be_module_name(const char *path)
{
    const char *dot = strrchr(path, '.');
    return *path && !strchr(path, '/') && !(dot && !strcmp(dot, ".tile")) && access(path, F_OK) != 0;
}

const struct program *program_load_file(struct diag *diag, const char *path, const struct load_options *options)
{
    struct loader l = start_loading(diag, options);
    if (!may_be_module_name(path))
        return finish_loading(&l, load_file(&l, (struct module_file){ .path = path }, stem(l.arena, path)));
    struct search_path search = search_path_new(l.arena, options, (struct module_file){ 0 });
    struct module_file file = search_path_find(l.arena, search, path);
    if (!file.path)
        fail_no_module(diag, (struct span){ 0 }, search, path);
    return finish_loading(&l, load_file(&l, file, arena_string(l.arena, path, strlen(path))));
}

const struct program *program_load_text(struct diag *diag, const char *name, const char *text, size_t length,
                                        const struct load_options *options)
{
    struct loader l = start_loading(diag, options);
    const struct source *source = source_check(diag, name, text, length, false);
    return finish_loading(&l, load_source(&l, (struct module_file){ 0 }, stem(l.arena, name), source));
}

const struct program *program_load_source(struct diag *diag, const struct source *source,
                                          const struct load_options *options)
{
    struct loader l = start_loading(diag, options);
    struct module_file file = { source->name, source->in_library };
    return finish_loading(&l, load_source(&l, file, stem(l.arena, source->name), source));
}

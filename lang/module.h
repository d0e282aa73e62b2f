/* Loads a file with everything that it imports. All of it lives in the diag's arena, and is read-only afterwards.
 * Errors unwind, as lang/diag.h describes; nothing but the arena is left to free. */
#ifndef TILE_LANG_MODULE_H
#define TILE_LANG_MODULE_H

#include "base/map.h"
#include "lang/ast.h"
#include "lang/diag.h"
#include "lang/suggestion.h"

/* `import a.b` binds `a` to a module that has no source, and whose one name is `b`. */
struct module {
    const char *name;  /* as first imported; for the main file, its name without folder or extension */
    const char *label; /* that name, made distinct across the program; "" for the main file */
    const struct source *source;
    struct decl_list decls; /* in the order written; a name is bound once */
    struct map names;       /* of struct decl */
    int lent_scope; /* not 0 for the text of one declaration that an embedder has lent, and whose names it binds */
};

struct program {
    const struct module *main;
    const struct module *core; /* the library's core.tile, which is always loaded */
    const char **files;        /* the path of every file that was read, once each, the main file's first */
    int file_count;
    const struct module **modules; /* those that have a source */
    int module_count;
    struct map labels; /* of the same */
    int decl_count;
};

struct load_options {
    const char *library;             /* the standard library's folder */
    const char *const *include_dirs; /* -I, then TILE_PATH */
    int include_count;
    const char *const *defines; /* "NAME=VALUE", each replacing a constant of the main file */
    int define_count;
    /* If not NULL, gives what an editor has for an imported file, or NULL to have it read. */
    const char *(*unsaved_text)(void *context, const char *path, size_t *length);
    void *context;
};

/* `path` is a file or, when there is no such file, a module on the -I path or in the library: "kernels.matmul". */
const struct program *program_load_file(struct diag *diag, const char *path, const struct load_options *options);
/* `name` labels the text in messages. Its imports are sought on the -I path and in the library. */
const struct program *program_load_text(struct diag *diag, const char *name, const char *text, size_t length,
                                        const struct load_options *options);
/* A source that stands for the file of its name. */
const struct program *program_load_source(struct diag *diag, const struct source *source,
                                          const struct load_options *options);

/* NULL when the module does not bind `name`. */
const struct decl *module_find(const struct module *module, const char *name);
/* What stands for a declaration anywhere in its program: its name, after its module's label and a dot. */
const char *decl_full_name(struct arena *arena, const struct decl *decl);
/* NULL if there is none of that full name. */
const struct decl *program_find(struct arena *arena, const struct program *program, const char *full_name);
/* Offers each name that the module binds. */
void module_suggest(const struct module *module, struct suggestion *suggestion);

/* The text of one declaration, as the module of that lent_scope. */
const struct decl *parse_lent_declaration(struct diag *diag, const char *name, const char *text, int scope);
/* One expression, such as a value on a command line. `name` labels it in messages. */
struct expr *parse_expression(struct diag *diag, const char *name, const char *text);

#endif

/* What can be known of a file with no arguments for its kernels: what each name stands for, and what is wrong. */
#ifndef TILE_TOOLS_EDITOR_ANALYSIS_H
#define TILE_TOOLS_EDITOR_ANALYSIS_H

#include "lang/recover.h"
#include "tools/command.h"
#include "tools/editor/manual.h"

/* What every file of a run shares. */
struct workspace {
    struct arena arena;
    struct load_options options;
    struct map manual;   /* as manual_read gives it */
    struct map builtins; /* of struct builtin: those that a user can name */
};

/* The run frees it. */
struct workspace *workspace_open(struct tool *tool, const struct command *command);

enum symbol_kind {
    SYMBOL_LOCAL,
    SYMBOL_PARAMETER,
    SYMBOL_CONSTANT,
    SYMBOL_FUNCTION,
    SYMBOL_METHOD,
    SYMBOL_FIELD,
    SYMBOL_STRUCT,
    SYMBOL_ENUM,
    SYMBOL_MEMBER,
    SYMBOL_MODULE,
};

/* Each part may be missing. */
struct symbol {
    const char *name;
    enum symbol_kind kind;
    struct span span; /* where it is defined */
    const struct decl *decl;
    const struct ast_function *function;
    const struct builtin *builtin;
    const struct manual_entry *entry;

    /* Of a local or a parameter. */
    const struct scope *scope;
    const struct expr *annotation;
    const struct expr **values; /* all that are assigned to it; NULL for one that is unpacked or iterated over */
    int value_count;
    enum { UNASKED, MAY_BE_CONSTANT, AT_RUN_TIME } timing;
};

/* A function, a lambda or a generator. */
struct scope {
    const struct scope *outer;
    struct span span;
    struct map symbols;
    bool is_kernel;
};

struct analysis {
    struct arena *arena;
    const struct workspace *workspace;
    struct recovery file;  /* its problems are in order, and include the unknown names */
    struct scope **scopes; /* each after those that it lies in */
    int scope_count;
    struct map lost; /* of struct symbol: the words of statements that did not parse */
};

/* analysis.c. It lives in `arena`, and unwinds only if memory runs out. */
struct analysis *analyze(struct arena *arena, const struct workspace *workspace, const char *path, const char *text,
                         size_t length);
/* From its first decorator to the end of its body; or that of any other declaration. */
struct span extent_of(struct span name, const struct ast_function *function);

/* symbols.c. All need a program, and give NULL or nothing for what they do not know. */
struct symbol *symbol_named(const struct analysis *a, const struct scope *scope, const char *name);
struct symbol *symbol_of_decl(const struct analysis *a, const struct decl *decl);
/* A NULL `owner` is any value. */
struct symbol *symbol_member(const struct analysis *a, const struct symbol *owner, const char *name);
/* Of a name, or of names with dots between them. */
struct symbol *symbol_of_expr(const struct analysis *a, const struct scope *scope, const struct expr *expr);
/* Whether all its members are known: it is a module or an enum. */
bool symbol_is_namespace(const struct symbol *symbol);
/* The keys of these maps are the names that the functions above may know. */
struct map names_in_scope(const struct analysis *a, const struct scope *scope);
struct map names_of_members(const struct analysis *a, const struct symbol *owner);

/* describe.c */
/* One line of source that introduces it. */
const char *symbol_signature(struct arena *arena, const struct symbol *symbol);
/* Markdown; "" if there is nothing to say. */
const char *symbol_documentation(struct arena *arena, const struct symbol *symbol);

#endif

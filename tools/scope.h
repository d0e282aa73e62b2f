/* What names, dtypes and expressions on a command line mean in the user's file. */
#ifndef TILE_TOOLS_SCOPE_H
#define TILE_TOOLS_SCOPE_H

#include "tools/tool.h"

struct scope {
    struct tool *tool;
    tile_module *module;
    uint64_t random; /* the generator's state; the seed at first */
};

/* The value of a constant expression, and of one that must be an integer. */
tile_arg scope_evaluate(struct scope *scope, const char *expression);
int64_t scope_integer(struct scope *scope, const char *expression);
bool scope_can_evaluate(struct scope *scope, const char *expression);

/* 0 if `name` spells none. */
tile_dtype scope_dtype(struct scope *scope, const char *name);
/* Masked[T], which the file need not import; 0 for other text. */
tile_dtype masked_dtype(struct tool *tool, const char *text);
/* As a user writes it; "None" for 0. */
const char *dtype_text(struct tool *tool, tile_dtype dtype);

#endif

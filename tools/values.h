/* The NAME=VALUE arguments of both tools. */
#ifndef TILE_TOOLS_VALUES_H
#define TILE_TOOLS_VALUES_H

#include "tools/fill.h"
#include "tools/words.h"

struct value {
    const char *text;    /* as written */
    tile_arg arg;        /* an array's points at host memory; that of `items` only gives their kind */
    struct array *array; /* or NULL */
    struct value *items; /* of a list, or of a tuple that was read item by item; else NULL */
    size_t nitems;
};

struct argument {
    const char *name;
    struct value value;
};

struct arguments {
    struct scope scope;
    const tile_kernel *kernel; /* NULL for a def */
    bool abstract;             /* only compiling: types may stand for values, and arrays are not filled */
    struct argument *items;
    size_t count;
};

/* Splits NAME=VALUE; a NULL name if `text` is not of that form. */
struct argument split_assignment(struct tool *tool, const char *text);

/* Adds each NAME=VALUE in turn. */
void arguments_read(struct arguments *arguments, struct words words);
const struct argument *arguments_find(const struct arguments *arguments, const char *name);
/* For the library: named, with arrays in their device memory where they have some. */
tile_arg *arguments_for_launch(const struct arguments *arguments);

/* Whether `text` spells an array, new or already given, or a view of one. */
bool value_is_array(struct arguments *arguments, const char *text);
struct value value_read(struct arguments *arguments, const char *text);

const tile_param *kernel_param_named(const tile_kernel *kernel, const char *name);

#endif

/* Giving a new array its elements. */
#ifndef TILE_TOOLS_FILL_H
#define TILE_TOOLS_FILL_H

#include "tools/array.h"

/* What the text of values is read against. */
struct scope {
    struct tool *tool;
    tile_module *module;
    uint64_t random; /* the generator's state; the seed at first */
};

/* The value of a constant expression, and of one that must be an integer. */
tile_arg scope_evaluate(struct scope *scope, const char *expression);
int64_t scope_integer(struct scope *scope, const char *expression);
bool scope_can_evaluate(struct scope *scope, const char *expression);

/* `text` is randn, rand, arange, one element, or every element with commas between. `array` is in C order. */
void fill_array(struct scope *scope, const struct array *array, const char *text);
/* From text as print_array writes it, which must have the array's shape. */
void fill_nested(struct scope *scope, const struct array *array, const char *text);

#endif

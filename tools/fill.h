/* Giving a new array its elements. */
#ifndef TILE_TOOLS_FILL_H
#define TILE_TOOLS_FILL_H

#include "tools/array.h"
#include "tools/scope.h"

/* `text` is randn, rand, arange, one element, or every element with commas between. `array` is in C order. */
void fill_array(struct scope *scope, const struct array *array, const char *text);
/* From text as print_array writes it, which must have the array's shape. */
void fill_nested(struct scope *scope, const struct array *array, const char *text);

#endif

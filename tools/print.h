/* Arrays as text that reads back to the same values. */
#ifndef TILE_TOOLS_PRINT_H
#define TILE_TOOLS_PRINT_H

#include "tools/array.h"

void print_element(struct tool *tool, FILE *out, tile_dtype dtype, const char *element);
/* Nested by rank. If `abridged`, a long array shows only the ends of each axis. */
void print_array(struct tool *tool, FILE *out, const struct array *array, bool abridged);

#endif

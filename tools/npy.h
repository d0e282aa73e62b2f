/* NumPy's .npy files. */
#ifndef TILE_TOOLS_NPY_H
#define TILE_TOOLS_NPY_H

#include "tools/array.h"

/* Numbers come out in the host's byte order. Any other type is a struct with no fields, named by its description in
 * the header, quotes and all, and its bytes are left alone. `path` is for messages. */
struct array npy_read(struct tool *tool, FILE *file, const char *path);

/* In C order, with the dtypes that NumPy lacks widened to float32 or complex64. */
void npy_write(struct tool *tool, const char *path, const struct array *array);

#define NPY_MAGIC "\x93NUMPY"

/* NumPy's kind and size for a dtype, such as "f4"; NULL if it has none. */
const char *npy_type_code(tile_dtype dtype);

#endif

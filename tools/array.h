/* Arrays in host memory, and views of them. */
#ifndef TILE_TOOLS_ARRAY_H
#define TILE_TOOLS_ARRAY_H

#include "tools/tool.h"

/* What an array and all its views share. */
struct storage {
    char *host;
    size_t size;
    void *device; /* the copy that a kernel works on, once there is one */
};

struct array {
    struct storage *storage;
    tile_dtype dtype;
    int rank;
    int64_t offset; /* like the strides, in elements */
    int64_t shape[TILE_MAX_RANK], strides[TILE_MAX_RANK];
};

/* The bytes in such an array; fails if there are too many. */
size_t array_bytes(struct tool *tool, tile_dtype dtype, int rank, const int64_t *shape);
/* All zeros, in C order. */
struct array array_new(struct tool *tool, tile_dtype dtype, int rank, const int64_t *shape);
int64_t array_count(const struct array *array);
/* Element `position`, counting in C order; and the element at `index`. */
char *array_nth(const struct array *array, int64_t position);
char *array_at(const struct array *array, const int64_t *index);
/* As an argument that points at `array`, with `memory` standing for the start of its storage. */
tile_arg array_arg(const struct array *array, void *memory);

struct array array_transposed(const struct array *array);
/* The view that NumPy's `array[subscript]` gives; the item `*N` adds an axis of extent N and stride zero. */
struct array array_subscript(struct tool *tool, const struct array *array, const char *subscript);
/* The same view of a copy of the storage, converted to `dtype`. */
struct array array_converted(struct tool *tool, const struct array *array, tile_dtype dtype);
/* The array itself if it lies in C order, else such a copy. */
struct array array_packed(struct tool *tool, const struct array *array);
/* "float32[2,3]" */
const char *array_describe(struct tool *tool, const struct array *array);

/* The dtype of a complex number's two parts, or 0 for any other. */
tile_dtype dtype_part(tile_dtype dtype);
bool dtype_is_real(tile_dtype dtype);
/* `count` adjacent numbers, as `astype` converts them. */
void convert_numbers(struct tool *tool, tile_dtype to_dtype, void *to, tile_dtype from_dtype, const void *from,
                     int64_t count);

#endif

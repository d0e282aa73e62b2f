/* A caller's array, however it was given. */
#ifndef TILE_RUNTIME_ARRAY_H
#define TILE_RUNTIME_ARRAY_H

#include "runtime/tile.h"

#include <stdbool.h>

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_CUDA_HOST = 3, DLPACK_CUDA_MANAGED = 13 };

struct array {
    char *data;
    tile_dtype dtype;
    int64_t item_size;
    int rank;
    bool read_only, empty;
    int device_type, device_id; /* as DLPack counts them; the type is 0 if the caller did not say */
    int64_t low, high;          /* every byte lies in [data + low, data + high) */
    int64_t shape[TILE_MAX_RANK];
    int64_t strides[TILE_MAX_RANK]; /* in bytes */
};

static inline bool arg_is_array(const tile_arg *arg)
{
    return arg->kind == TILE_KIND_ARRAY || arg->kind == TILE_KIND_DLPACK;
}

/* Returns NULL, or what is wrong, as words to follow the argument's name. */
const char *array_resolve(const tile_arg *arg, struct array *array);

#endif

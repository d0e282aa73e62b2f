/* A caller's array, however it was given. */
#ifndef TILE_RUNTIME_ARRAY_H
#define TILE_RUNTIME_ARRAY_H

#include "runtime/error.h"

#include <stdbool.h>

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_CUDA_HOST = 3, DLPACK_CUDA_MANAGED = 13 };

struct array {
    char *data;
    tile_dtype dtype;
    int64_t item_size;
    int rank;
    bool read_only, empty;
    bool dense;                 /* in C order with no gaps */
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

/* The rest of array_resolve, once `data` and `item_size` are set. `strides` count elements, and may be NULL. */
HOT_INLINE const char *array_set_axes(struct array *array, int rank, const int64_t *shape, const int64_t *strides)
{
    int64_t size = array->item_size, dense = size, low = 0, high = size, signs = 0;
    bool overflow = false, empty = false, is_dense = true;
    for (int axis = rank - 1; axis >= 0; axis--) {
        int64_t extent = shape[axis], stride = dense, reach;
        if (strides)
            overflow |= __builtin_mul_overflow(strides[axis], size, &stride) || stride == INT64_MIN;
        is_dense &= stride == dense;
        overflow |= __builtin_mul_overflow(stride, extent, &dense) && !strides;
        overflow |= __builtin_mul_overflow(stride, extent > 0 ? extent - 1 : 0, &reach);
        overflow |= reach < 0 ? __builtin_add_overflow(low, reach, &low) : __builtin_add_overflow(high, reach, &high);
        empty |= extent == 0;
        signs |= extent;
        array->shape[axis] = extent;
        array->strides[axis] = stride;
    }
    if (signs < 0)
        return "has a negative extent";
    if (overflow || low < -(INT64_MAX / 2) || high > INT64_MAX / 2)
        return "spans more bytes than an address can reach";
    array->rank = rank;
    array->empty = empty;
    array->dense = is_dense;
    array->low = empty ? 0 : low;
    array->high = empty ? 0 : high;
    return array->data || empty ? NULL : "has elements but a null address";
}

#endif

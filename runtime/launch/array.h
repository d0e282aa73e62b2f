/* A caller's array, however it was given. */
#ifndef TILE_RUNTIME_LAUNCH_ARRAY_H
#define TILE_RUNTIME_LAUNCH_ARRAY_H

#include "runtime/dtype.h"
#include "runtime/error.h"

#include <stdbool.h>

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_CUDA_HOST = 3, DLPACK_CUDA_MANAGED = 13 };
enum { DLPACK_MAJOR = 1, DLPACK_READ_ONLY = 1 };

/* DLPack's layouts, which have not changed within major version 1. */
struct dlpack_tensor {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
};

struct dlpack_versioned {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    struct dlpack_tensor tensor;
};

/* As the caller says, and not yet checked. */
struct array_description {
    char *data;
    tile_dtype dtype;
    int64_t rank;
    const int64_t *shape, *strides; /* in elements; either may be NULL */
    bool read_only;
    int device_type, device_id; /* as DLPack counts them; the type is 0 if the caller did not say */
    const char *problem;        /* if not NULL, the rest is zero */
};

struct array {
    char *data;
    tile_dtype dtype;
    int64_t item_size;
    int rank;
    bool read_only, empty;
    bool dense; /* in C order with no gaps */
    int device_type, device_id;
    int64_t low, high; /* every byte lies in [data + low, data + high) */
    int64_t shape[TILE_MAX_RANK];
    int64_t strides[TILE_MAX_RANK]; /* in bytes */
};

static inline bool arg_is_array(const tile_arg *arg)
{
    return arg->kind == TILE_KIND_ARRAY || arg->kind == TILE_KIND_DLPACK;
}

static inline bool arg_is_any_array(const tile_arg *arg)
{
    return arg_is_array(arg) || (arg->kind == TILE_KIND_ABSTRACT && arg->as.abstract.rank >= 0);
}

/* Programs that are built with a later tile.h may set others. */
static inline bool arg_flags_are_known(const tile_arg *arg)
{
    return arg->flags <= (TILE_ARG_READ_ONLY | TILE_ARG_UNSIGNED | TILE_ARG_VERSIONED);
}

#define UNKNOWN_FLAGS "has a flag that this libtile does not know"

HOT_INLINE struct array_description array_describe_dlpack(const tile_arg *arg)
{
    const struct dlpack_tensor *tensor = arg->as.dlpack;
    bool read_only = arg->flags & TILE_ARG_READ_ONLY;
    if (!tensor)
        return (struct array_description){ .problem = "is a null DLPack tensor" };
    if (arg->flags & TILE_ARG_VERSIONED) {
        const struct dlpack_versioned *versioned = arg->as.dlpack;
        if (versioned->major != DLPACK_MAJOR)
            return (struct array_description){ .problem = "is a DLPack tensor of a major version other than 1" };
        read_only |= versioned->flags & DLPACK_READ_ONLY;
        tensor = &versioned->tensor;
    }
    return (struct array_description){ .data = tensor->data ? tensor->data + tensor->byte_offset : NULL,
                                       .dtype = dtype_from_dlpack(tensor->code, tensor->bits, tensor->lanes),
                                       .rank = tensor->rank,
                                       .shape = tensor->shape,
                                       .strides = tensor->strides,
                                       .read_only = read_only,
                                       .device_type = tensor->device_type,
                                       .device_id = tensor->device_id };
}

HOT_INLINE struct array_description array_describe_own(const tile_arg *arg)
{
    bool holds_shape = !arg->as.array.shape && arg->as.array.rank <= (int64_t)COUNT_OF(arg->as.array.extents);
    return (struct array_description){ .data = arg->as.array.data,
                                       .dtype = arg->as.array.dtype,
                                       .rank = arg->as.array.rank,
                                       .shape = holds_shape ? arg->as.array.extents : arg->as.array.shape,
                                       .strides = arg->as.array.strides,
                                       .read_only = arg->flags & TILE_ARG_READ_ONLY };
}

/* `arg` is an array. */
HOT_INLINE struct array_description array_describe(const tile_arg *arg)
{
    return arg->kind == TILE_KIND_DLPACK ? array_describe_dlpack(arg) : array_describe_own(arg);
}

/* Returns NULL, or what is wrong, as words to follow the argument's name. */
const char *array_resolve(const tile_arg *arg, struct array *array);

#endif

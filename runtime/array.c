#include "runtime/array.h"

#include "runtime/dtype.h"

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

enum { DLPACK_READ_ONLY = 1 };

static const char *set_axes(struct array *array, int64_t rank, const int64_t *shape, const int64_t *strides)
{
    if (rank < 0 || rank > TILE_MAX_RANK)
        return "must have a rank from 0 to 8";
    if (rank && !shape)
        return "has no shape";
    array->item_size = (int64_t)tile_dtype_size(array->dtype);
    return array_set_axes(array, (int)rank, shape, strides);
}

/* Producers give an axis of extent 1 the stride 1, which would hide that the rows are aligned. */
static void restore_idle_strides(struct array *array)
{
    for (int axis = array->rank - 2; axis >= 0; axis--) {
        int64_t stride;
        if (array->shape[axis] == 1 && array->strides[axis] == array->item_size &&
            !__builtin_mul_overflow(array->strides[axis + 1], array->shape[axis + 1], &stride) && stride > 0)
            array->strides[axis] = stride;
    }
}

static const char *resolve_dlpack(const tile_arg *arg, struct array *array)
{
    const struct dlpack_tensor *tensor = arg->as.dlpack;
    if (!tensor)
        return "is a null DLPack tensor";
    if (arg->flags & TILE_ARG_VERSIONED) {
        const struct dlpack_versioned *versioned = arg->as.dlpack;
        if (versioned->major != 1)
            return "is a DLPack tensor of a major version other than 1";
        array->read_only |= versioned->flags & DLPACK_READ_ONLY;
        tensor = &versioned->tensor;
    }
    array->dtype = tile_dtype_from_dlpack(tensor->code, tensor->bits, tensor->lanes);
    if (!array->dtype)
        return "is a DLPack tensor of a dtype that is not supported";
    array->data = tensor->data ? tensor->data + tensor->byte_offset : NULL;
    array->device_type = tensor->device_type;
    array->device_id = tensor->device_id;
    const char *problem = set_axes(array, tensor->rank, tensor->shape, tensor->strides);
    if (!problem)
        restore_idle_strides(array);
    return problem;
}

const char *array_resolve(const tile_arg *arg, struct array *array)
{
    array->read_only = arg->flags & TILE_ARG_READ_ONLY;
    if (arg->kind == TILE_KIND_DLPACK)
        return resolve_dlpack(arg, array);
    if (arg->kind != TILE_KIND_ARRAY)
        return "is not an array";
    array->data = arg->as.array.data;
    array->dtype = arg->as.array.dtype;
    array->device_type = array->device_id = 0;
    const char *problem = dtype_is_builtin(array->dtype) ? NULL : dtype_problem(array->dtype);
    const int64_t *shape = arg->as.array.shape;
    if (!shape && arg->as.array.rank <= (int64_t)COUNT_OF(arg->as.array.extents))
        shape = arg->as.array.extents;
    return problem ? problem : set_axes(array, arg->as.array.rank, shape, arg->as.array.strides);
}

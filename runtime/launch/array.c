#include "runtime/launch/array.h"

/* Once `data` and `item_size` are set. */
static const char *set_axes(struct array *array, int rank, const int64_t *shape, const int64_t *strides)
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

static const char *find_problem(const tile_arg *arg, const struct array_description *given)
{
    if (!arg_flags_are_known(arg))
        return UNKNOWN_FLAGS;
    if (given->problem)
        return given->problem;
    if (arg->kind == TILE_KIND_DLPACK && !given->dtype)
        return "is a DLPack tensor of a dtype that is not supported";
    if (given->rank < 0 || given->rank > TILE_MAX_RANK)
        return "must have a rank from 0 to 8";
    return given->rank && !given->shape ? "has no shape" : dtype_problem(given->dtype);
}

const char *array_resolve(const tile_arg *arg, struct array *array)
{
    if (!arg_is_array(arg))
        return "is not an array";
    struct array_description given = array_describe(arg);
    const char *problem = find_problem(arg, &given);
    if (problem)
        return problem;
    array->data = given.data;
    array->dtype = given.dtype;
    array->item_size = (int64_t)tile_dtype_size(given.dtype);
    array->read_only = given.read_only;
    array->device_type = given.device_type;
    array->device_id = given.device_id;
    problem = set_axes(array, (int)given.rank, given.shape, given.strides);
    if (!problem && arg->kind == TILE_KIND_DLPACK)
        restore_idle_strides(array);
    return problem;
}

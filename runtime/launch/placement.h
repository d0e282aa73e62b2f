/* Where an array lies, worked out quickly for the regular ones that nearly every launch has. */
#ifndef TILE_RUNTIME_LAUNCH_PLACEMENT_H
#define TILE_RUNTIME_LAUNCH_PLACEMENT_H

#include "runtime/launch/pack.h"

struct placement {
    tile_dtype dtype;
    struct array_layout layout;
    uint64_t first, last; /* addresses; `last` is past the end */
};

/* `type` and `id` are as in struct array. */
static inline bool device_reaches(const tile_device *device, int type, int id)
{
    bool here = device->ordinal < 0 ? type == DLPACK_CPU : type == DLPACK_CUDA && id == device->ordinal;
    return !type || here || type == DLPACK_CUDA_HOST || type == DLPACK_CUDA_MANAGED || !device->backend;
}

HOT_INLINE bool place_regular(const struct array_description *array, int rank, bool dense, struct words *slots,
                              struct placement *placement)
{
    enum { SPARE_BITS = 9 }; /* keep the span far from overflowing */
    uint64_t size = dtype_size((enum dtype)(array->dtype - TILE_BOOL)), address = (uintptr_t)array->data;
    uint64_t *words = words_reserve(slots, 1 + 2 * rank), covered = 1, bits = 0, length = 0, pitches = 0;
    int contiguous = NO_AXIS;
    bool nested = true;
#pragma GCC unroll 2
    for (int axis = rank - 1; axis >= 0; axis--) {
        uint64_t extent = array->shape[axis], stride = dense ? covered : (uint64_t)array->strides[axis];
        if (stride == 1 && contiguous == NO_AXIS) {
            contiguous = axis;
            length = extent;
        } else {
            pitches |= stride;
        }
        if (array->device_type && axis < rank - 1 && extent == 1 && stride == 1)
            return false; /* see restore_idle_strides */
        nested &= stride >= covered;
        covered += (extent - 1) * stride;
        bits |= extent | (extent - 1) | stride | (stride - 1) | (rank > 1 || !dense ? covered >> SPARE_BITS : 0);
        words[1 + axis] = extent;
        words[1 + rank + axis] = stride * size;
    }
    if (bits > INT32_MAX || !address)
        return false;
    unsigned flags = array->read_only ? LAYOUT_READ_ONLY : 0;
    if ((address | (pitches | length) * size) % VECTOR_BYTES) {
        if (address & (size - 1))
            return false;
        flags |= (address % VECTOR_BYTES ? LAYOUT_UNALIGNED_BASE : 0) |
                 (pitches * size % VECTOR_BYTES ? LAYOUT_UNALIGNED_STRIDES : 0) |
                 (length * size % VECTOR_BYTES ? LAYOUT_UNALIGNED_LENGTH : 0);
    }
    if (!nested && array_may_self_overlap(rank, (int64_t *)words + 1, (int64_t *)words + 1 + rank, (int64_t)size))
        flags |= LAYOUT_SELF_OVERLAP;
    words[0] = address;
    slots->count += 1 + 2 * rank;
    *placement = (struct placement){ array->dtype, { rank, contiguous, flags }, address, address + covered * size };
    return true;
}

/* The commonest cases get code of their own. */
HOT_INLINE bool place_described(const struct array_description *array, struct words *slots, struct placement *placement)
{
    if (array->dtype - TILE_BOOL >= TILE_COMPLEX32 - TILE_BOOL || !array->shape)
        return false;
    if (array->rank == 1 && (!array->strides || array->strides[0] == 1))
        return place_regular(array, 1, true, slots, placement);
    if (array->rank == 2 && (!array->strides || (array->strides[1] == 1 && array->strides[0] == array->shape[1])))
        return place_regular(array, 2, true, slots, placement);
    return (uint64_t)array->rank <= TILE_MAX_RANK &&
           place_regular(array, (int)array->rank, !array->strides, slots, placement);
}

/* Adds an array's slots if its elements are aligned scalars and each extent and stride is a positive int32. The result
 * is what array_resolve and array_layout_of would give. For any other argument it returns false. */
HOT_INLINE bool place_if_regular(const struct pack *pack, const tile_arg *arg, struct words *slots,
                                 struct placement *placement)
{
    if (arg->kind == TILE_KIND_ARRAY && arg_flags_are_known(arg)) {
        struct array_description array = array_describe_own(arg);
        return place_described(&array, slots, placement);
    }
    if (arg->kind != TILE_KIND_DLPACK || !arg_flags_are_known(arg))
        return false;
    struct array_description array = array_describe_dlpack(arg);
    return array.device_type && device_reaches(pack->kernel->module->device, array.device_type, array.device_id) &&
           place_described(&array, slots, placement);
}

/* `slot` is the array's first. */
HOT_INLINE void add_placement(struct pack *pack, const tile_arg *arg, const struct placement *placement, size_t slot)
{
    *(struct array_span *)words_extend(&pack->spans, SPAN_WORDS) =
        (struct array_span){ placement->first, placement->last, arg, slot };
    key_add_head(&pack->key, arg->kind == TILE_KIND_LIST ? ARG_LIST : ARG_ARRAY, placement->dtype,
                 key_layout(placement->layout));
}

#endif

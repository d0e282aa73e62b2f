#include "runtime/cuda/tensor_map.h"

static CUresult encode(const struct cuda_driver *driver, const struct tensor_map_recipe *recipe, struct tensor_map *map)
{
    static const CUtensorMapDataType types[] = { CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                                 CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64 };
    static const CUtensorMapSwizzle swizzles[] = { [0] = CU_TENSOR_MAP_SWIZZLE_NONE,
                                                   [32 / 32] = CU_TENSOR_MAP_SWIZZLE_32B,
                                                   [64 / 32] = CU_TENSOR_MAP_SWIZZLE_64B,
                                                   [128 / 32] = CU_TENSOR_MAP_SWIZZLE_128B };
    static const uint32_t steps[TENSOR_MAP_MAX_RANK] = { 1, 1, 1, 1, 1 };
    return driver->cuTensorMapEncodeTiled(
        &map->encoded,
        recipe->rounds_to_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : types[__builtin_ctz(recipe->element_size)],
        recipe->rank, (void *)(uintptr_t)map->address, map->extents, map->strides + 1, (const uint32_t *)recipe->box,
        steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzles[recipe->swizzle / 32], CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

/* Returns whether it stays the same. Only a valid map has a value to compare with. */
static bool update(uint64_t *field, bool valid, uint64_t value)
{
    bool same = valid && *field == value;
    *field = value;
    return same;
}

CUresult tensor_map_update(const struct cuda_driver *driver, const struct tensor_map_recipe *recipe,
                           const struct launch_header *header, struct tensor_map *map)
{
    bool same_shape = map->valid;
    for (int axis = 0; axis < recipe->rank; axis++)
        same_shape = update(&map->extents[axis], same_shape, launch_value_get(header, recipe->extents[axis]));
    for (int axis = 1; axis < recipe->rank; axis++)
        same_shape = update(&map->strides[axis], same_shape, launch_value_get(header, recipe->strides[axis]));
    if (update(&map->address, same_shape, launch_value_get(header, recipe->address)))
        return CUDA_SUCCESS;
    CUresult result = same_shape ? driver->cuTensorMapReplaceAddress(&map->encoded, (void *)(uintptr_t)map->address)
                                 : encode(driver, recipe, map);
    map->valid = result == CUDA_SUCCESS;
    return result;
}

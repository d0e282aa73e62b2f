#include "runtime/device/cuda/tensor_map.h"

static CUtensorMapDataType data_type(const struct tensor_map_recipe *recipe)
{
    static const CUtensorMapDataType types[] = { CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                                 CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64 };
    switch (recipe->type) {
    case TENSOR_MAP_TF32:
        return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
    case TENSOR_MAP_FLOAT:
        return recipe->element_size == 2 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    case TENSOR_MAP_BFLOAT:
        return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case TENSOR_MAP_BITS:
        break;
    }
    return types[__builtin_ctz(recipe->element_size)];
}

static CUresult encode(const struct cuda_driver *driver, const struct tensor_map_recipe *recipe, struct tensor_map *map)
{
    static const CUtensorMapSwizzle swizzles[] = { [0] = CU_TENSOR_MAP_SWIZZLE_NONE,
                                                   [32 / 32] = CU_TENSOR_MAP_SWIZZLE_32B,
                                                   [64 / 32] = CU_TENSOR_MAP_SWIZZLE_64B,
                                                   [128 / 32] = CU_TENSOR_MAP_SWIZZLE_128B };
    static const uint32_t steps[TENSOR_MAP_MAX_RANK] = { 1, 1, 1, 1, 1 };
    return driver->cuTensorMapEncodeTiled(
        &map->encoded, data_type(recipe), recipe->rank, (void *)(uintptr_t)map->address, map->extents, map->strides + 1,
        (const uint32_t *)recipe->box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzles[recipe->swizzle / 32],
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

/* Returns the bits that changed. */
static inline uint64_t update(uint64_t *field, const struct launch_header *header, struct launch_value value)
{
    uint64_t old = *field;
    *field = launch_value_get(header, value);
    return old ^ *field;
}

CUresult tensor_map_update(const struct cuda_driver *driver, const struct tensor_map_recipe *recipe,
                           const struct launch_header *header, struct tensor_map *map)
{
    uint64_t reshaped = update(&map->extents[0], header, recipe->extents[0]) | !map->valid;
    for (int axis = 1, rank = recipe->rank; axis < rank; axis++)
        reshaped |= update(&map->extents[axis], header, recipe->extents[axis]) |
                    update(&map->strides[axis], header, recipe->strides[axis]);
    if (!update(&map->address, header, recipe->address) && !reshaped)
        return CUDA_SUCCESS;
    CUresult result = reshaped ? encode(driver, recipe, map)
                               : driver->cuTensorMapReplaceAddress(&map->encoded, (void *)(uintptr_t)map->address);
    map->valid = result == CUDA_SUCCESS;
    return result;
}

/* Encoding the tensor maps of a launch. */
#ifndef TILE_RUNTIME_DEVICE_CUDA_TENSOR_MAP_H
#define TILE_RUNTIME_DEVICE_CUDA_TENSOR_MAP_H

#include "runtime/device/cuda/driver.h"
#include "runtime/device/device.h"

/* A map, with what it was made from. It starts zeroed. */
struct tensor_map {
    CUtensorMap encoded;
    bool valid;
    uint64_t address, extents[TENSOR_MAP_MAX_RANK], strides[TENSOR_MAP_MAX_RANK];
};

/* Does only what has changed since `map` was last brought up to date, with the same recipe. */
CUresult tensor_map_update(const struct cuda_driver *driver, const struct tensor_map_recipe *recipe,
                           const struct launch_header *header, struct tensor_map *map);

#endif

/* What the files of the CUDA device share. */
#ifndef TILE_RUNTIME_DEVICE_CUDA_GPU_H
#define TILE_RUNTIME_DEVICE_CUDA_GPU_H

#include "runtime/device/cuda/driver.h"
#include "runtime/device/device.h"

#include <pthread.h>

struct gpu {
    struct device base;
    const struct cuda_driver *driver;
    CUdevice handle;
    int ordinal, max_shared_bytes;

    pthread_mutex_t lock; /* for the rest, and for mapping report buffers */
    CUcontext primary;    /* once we have retained it */
    CUlibrary upload_library;
    CUkernel upload_kernel;
    _Atomic(CUmemoryPool) pool; /* for host functions, once one has asked */
};

/* NULL, and the handles of the legacy and per-thread streams, mean a stream of the current context. */
static inline bool is_default_stream(const void *stream)
{
    return (uintptr_t)stream <= 2;
}

/* Calls `work` with a live context of this GPU current, and lets it allocate and load while graphs are captured. */
CUresult gpu_within(struct gpu *gpu, CUstream stream, CUresult (*work)(struct gpu *gpu, void *context), void *context);

tile_status gpu_load(struct device *device, const struct code *code, void **program, tile_error *err);
void gpu_unload(struct device *device, void *program);
tile_status gpu_launch(struct device *device, void *program, const struct launch *launch, tile_error *err);

extern const struct memory_ops gpu_memory_ops;

#endif

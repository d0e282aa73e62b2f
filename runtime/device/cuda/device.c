/* Opening a GPU, and choosing the context to work in. */
#include "runtime/device/cuda/gpu.h"
#include "runtime/device/target.h"
#include "runtime/stack.h"

#include <stdlib.h>

/* With `start`, also if nobody else has it running. Holding it keeps another user's release from ending it. */
static CUresult hold_primary(struct gpu *gpu, bool start, CUcontext *primary)
{
    unsigned flags;
    int active;
    pthread_mutex_lock(&gpu->lock);
    CUresult result = gpu->driver->cuDevicePrimaryCtxGetState(gpu->handle, &flags, &active);
    if (result == CUDA_SUCCESS && (active ? !gpu->primary : start)) {
        result = gpu->driver->cuDevicePrimaryCtxRetain(primary, gpu->handle);
        gpu->primary = result == CUDA_SUCCESS ? *primary : gpu->primary;
    }
    *primary = gpu->primary;
    pthread_mutex_unlock(&gpu->lock);
    return result;
}

static bool current_is_ours(const struct gpu *gpu)
{
    unsigned version;
    CUdevice device;
    CUcontext current = NULL;
    const struct cuda_driver *driver = gpu->driver;
    return driver->cuCtxGetCurrent(&current) == CUDA_SUCCESS && current &&
           driver->cuCtxGetApiVersion(current, &version) == CUDA_SUCCESS &&
           driver->cuCtxGetDevice(&device) == CUDA_SUCCESS && device == gpu->handle;
}

static CUresult enter_context(struct gpu *gpu, CUstream stream, bool *pushed)
{
    const struct cuda_driver *driver = gpu->driver;
    bool needs_primary = is_default_stream(stream) && !current_is_ours(gpu);
    CUcontext current, wanted;
    CUDA_TRY(hold_primary(gpu, needs_primary, &wanted));
    CUDA_TRY(driver->cuCtxGetCurrent(&current));
    if (!is_default_stream(stream))
        CUDA_TRY(driver->cuStreamGetCtx(stream, &wanted));
    else if (!needs_primary)
        return CUDA_SUCCESS;
    else if (!current && gpu->ordinal == 0) /* what the CUDA runtime would choose too, so it can stay */
        return driver->cuCtxSetCurrent(wanted);
    CUDA_TRY(driver->cuCtxPushCurrent(wanted));
    *pushed = true;
    return current_is_ours(gpu) ? CUDA_SUCCESS : CUDA_FOREIGN_STREAM;
}

CUresult gpu_within(struct gpu *gpu, CUstream stream, CUresult (*work)(struct gpu *gpu, void *context), void *context)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool relaxed = gpu->driver->cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS, pushed = false;
    CUresult result = enter_context(gpu, stream, &pushed);
    if (result == CUDA_SUCCESS)
        result = work(gpu, context);
    CUcontext popped;
    if (pushed)
        gpu->driver->cuCtxPopCurrent(&popped);
    if (relaxed)
        gpu->driver->cuThreadExchangeStreamCaptureMode(&mode);
    return result;
}

static CUresult unload_upload(struct gpu *gpu, void *context)
{
    (void)context;
    return gpu->driver->cuLibraryUnload(gpu->upload_library);
}

static void gpu_close(struct device *device)
{
    struct gpu *gpu = (struct gpu *)device;
    if (gpu->upload_library)
        gpu_within(gpu, NULL, unload_upload, NULL);
    if (gpu->pool) /* the driver waits until its memory is free */
        gpu->driver->cuMemPoolDestroy(gpu->pool);
    if (gpu->primary) /* only once, even if resets made us retain it again: too few releases harm nobody */
        gpu->driver->cuDevicePrimaryCtxRelease(gpu->handle);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}

static const struct device_ops gpu_ops = { gpu_load, gpu_unload, gpu_launch, gpu_close };

static CUresult query(struct gpu *gpu)
{
    const struct cuda_driver *driver = gpu->driver;
    int major, minor, cache_bytes;
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } wanted[] = { { CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major },
                   { CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor },
                   { CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &cache_bytes },
                   { CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &gpu->base.multiprocessors },
                   { CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &gpu->max_shared_bytes } };
    CUDA_TRY(driver->cuDeviceGet(&gpu->handle, gpu->ordinal));
    CUDA_TRY(driver->cuDeviceGetName(gpu->base.model, sizeof gpu->base.model, gpu->handle));
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        CUDA_TRY(driver->cuDeviceGetAttribute(wanted[i].value, wanted[i].attribute, gpu->handle));
    int sm = 10 * major + minor;
    gpu->base.target = (struct target){ TARGET_PTX, sm, .arch_specific = sm == HOPPER_SM };
    gpu->base.cache_bytes = cache_bytes;
    return CUDA_SUCCESS;
}

static void start_driver(void *unused)
{
    (void)unused;
    cuda_driver_open(NULL);
}

static tile_status describe(int ordinal, struct gpu *gpu, tile_error *err)
{
    int count;
    if (!stack_call(start_driver, NULL))
        return FAIL_NO_MEMORY(err);
    *gpu = (struct gpu){ .base = { .ops = &gpu_ops, .memory = &gpu_memory_ops },
                         .driver = cuda_driver_open(err),
                         .ordinal = ordinal,
                         .lock = PTHREAD_MUTEX_INITIALIZER };
    if (!gpu->driver)
        return TILE_EDEVICE;
    TRY(cuda_status(gpu->driver, gpu->driver->cuDeviceGetCount(&count), "count the GPUs", err));
    if (ordinal >= count)
        return FAIL(err, TILE_EDEVICE, "there is no cuda:%d: this machine has %d GPU%s", ordinal, count,
                    count == 1 ? "" : "s");
    TRY(cuda_status(gpu->driver, query(gpu), "ask about the GPU", err));
    if (gpu->base.target.sm < OLDEST_SM)
        return FAIL(err, TILE_EDEVICE, "cuda:%d (%s) is sm_%d, but sm_%d or later is needed", ordinal, gpu->base.model,
                    gpu->base.target.sm, OLDEST_SM);
    return TILE_OK;
}

tile_status cuda_best_target(int ordinal, struct target *target, tile_error *err)
{
    struct gpu gpu;
    TRY(describe(ordinal, &gpu, err));
    *target = gpu.base.target;
    return TILE_OK;
}

tile_status cuda_device_open(int ordinal, const struct target *target, struct device **device, tile_error *err)
{
    struct gpu described;
    TRY(describe(ordinal, &described, err));
    if (target && !target_runs_on(*target, described.base.target)) {
        char name[TARGET_NAME_SIZE];
        target_format(*target, name);
        return FAIL(err, TILE_EDEVICE, "cuda:%d (%s) is sm_%d, and cannot run code for %s", ordinal,
                    described.base.model, described.base.target.sm, name);
    }
    struct gpu *gpu = malloc(sizeof *gpu);
    if (!gpu)
        return FAIL_NO_MEMORY(err);
    *gpu = described;
    if (target)
        gpu->base.target = *target;
    gpu->base.shared_bytes = gpu->max_shared_bytes;
    gpu->base.target.small_shared =
        gpu->base.target.sm != described.base.target.sm && gpu->max_shared_bytes <= SMALL_SHARED_BYTES;
    *device = &gpu->base;
    return TILE_OK;
}

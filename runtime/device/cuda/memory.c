/* A GPU's memory, streams and timers. */
#include "runtime/device/cuda/gpu.h"
#include "runtime/device/cuda/tensor_map.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

enum { UPLOAD_WORDS = 496 };

/* Words travel as kernel parameters, because a captured copy would read the host's memory again at each replay. */
static const char upload_ptx[] = ".version 7.0\n"
                                 ".target sm_80\n"
                                 ".address_size 64\n"
                                 ".visible .entry tile_upload(.param .u64 to, .param .align 8 .b8 words[3968])\n"
                                 "{\n"
                                 "    .reg .u32 thread;\n"
                                 "    .reg .u64 offset, source, target, word;\n"
                                 "    mov.u32 thread, %tid.x;\n"
                                 "    mul.wide.u32 offset, thread, 8;\n"
                                 "    mov.u64 source, words;\n"
                                 "    add.u64 source, source, offset;\n"
                                 "    ld.param.u64 word, [source];\n"
                                 "    ld.param.u64 target, [to];\n"
                                 "    add.u64 target, target, offset;\n"
                                 "    st.u64 [target], word;\n"
                                 "    ret;\n"
                                 "}\n";

/* The operands of any call here. */
struct request {
    CUstream stream;
    CUevent event;
    CUdeviceptr address;
    const void *source;
    size_t bytes;
    tile_memory kind;
    bool zeroed, to_host, all;
};

static tile_status perform(struct device *device, CUresult (*work)(struct gpu *gpu, void *context),
                           struct request *request, const char *action, tile_error *err)
{
    struct gpu *gpu = (struct gpu *)device;
    return cuda_status(gpu->driver, gpu_within(gpu, request->stream, work, request), action, err);
}

static CUresult do_release(struct gpu *gpu, void *context)
{
    const struct request *request = context;
    if (request->kind == TILE_MEMORY_PINNED)
        return gpu->driver->cuMemFreeHost((void *)(uintptr_t)request->address);
    return gpu->driver->cuMemFree(request->address);
}

/* On a stream of its own, since the legacy one would disturb a capture. */
static CUresult zero(const struct cuda_driver *driver, const struct request *request)
{
    CUstream stream;
    CUDA_TRY(driver->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUresult result = driver->cuMemsetD8Async(request->address, 0, request->bytes, stream);
    if (result == CUDA_SUCCESS)
        result = driver->cuStreamSynchronize(stream);
    driver->cuStreamDestroy(stream);
    return result;
}

static CUresult do_allocate(struct gpu *gpu, void *context)
{
    const struct cuda_driver *driver = gpu->driver;
    struct request *request = context;
    if (request->kind == TILE_MEMORY_PINNED) {
        void *memory;
        CUDA_TRY(driver->cuMemHostAlloc(&memory, request->bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
        request->address = (uintptr_t)memset(memory, 0, request->zeroed ? request->bytes : 0);
        return CUDA_SUCCESS;
    }
    CUDA_TRY(request->kind == TILE_MEMORY_MANAGED
                 ? driver->cuMemAllocManaged(&request->address, request->bytes, CU_MEM_ATTACH_GLOBAL)
                 : driver->cuMemAlloc(&request->address, request->bytes));
    CUresult result = request->zeroed ? zero(driver, request) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS)
        do_release(gpu, request);
    return result;
}

static tile_status obtain(struct device *device, CUresult (*work)(struct gpu *gpu, void *context),
                          struct request request, void **memory, tile_error *err)
{
    struct gpu *gpu = (struct gpu *)device;
    CUresult result = gpu_within(gpu, request.stream, work, &request);
    *memory = (void *)(uintptr_t)request.address;
    if (result == CUDA_SUCCESS)
        return TILE_OK;
    char action[64];
    snprintf(action, sizeof action, "allocate %zu bytes", request.bytes);
    /* That is how the driver refuses a size beyond its address space. */
    return cuda_status(gpu->driver, result == CUDA_ERROR_INVALID_VALUE ? CUDA_ERROR_OUT_OF_MEMORY : result, action,
                       err);
}

static tile_status allocate(struct device *device, size_t bytes, tile_memory kind, bool zeroed, void **memory,
                            tile_error *err)
{
    return obtain(device, do_allocate, (struct request){ .bytes = bytes, .kind = kind, .zeroed = zeroed }, memory, err);
}

/* The driver's own pool is the program's too, and gives its memory back at each synchronization. */
static CUresult make_pool(struct gpu *gpu)
{
    CUmemoryPool pool, earlier = NULL;
    CUmemPoolProps properties = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = { CU_MEM_LOCATION_TYPE_DEVICE, gpu->ordinal } };
    CUDA_TRY(gpu->driver->cuMemPoolCreate(&pool, &properties));
    CUresult result =
        gpu->driver->cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(uint64_t){ UINT64_MAX });
    if (result != CUDA_SUCCESS || !atomic_compare_exchange_strong(&gpu->pool, &earlier, pool))
        gpu->driver->cuMemPoolDestroy(pool);
    return result;
}

static CUresult do_borrow(struct gpu *gpu, void *context)
{
    struct request *request = context;
    if (!gpu->pool)
        CUDA_TRY(make_pool(gpu));
    return gpu->driver->cuMemAllocFromPoolAsync(&request->address, request->bytes, gpu->pool, request->stream);
}

static tile_status borrow(struct device *device, size_t bytes, void *stream, void **memory, tile_error *err)
{
    return obtain(device, do_borrow, (struct request){ .stream = stream, .bytes = bytes }, memory, err);
}

static CUresult do_zero(struct gpu *gpu, void *context)
{
    const struct request *request = context;
    return gpu->driver->cuMemsetD8Async(request->address, 0, request->bytes, request->stream);
}

static tile_status zero_in_order(struct device *device, void *memory, size_t bytes, void *stream, tile_error *err)
{
    struct request request = { .stream = stream, .address = (uintptr_t)memory, .bytes = bytes };
    return perform(device, do_zero, &request, "zero an array", err);
}

static tile_status release(struct device *device, void *memory, tile_memory kind, tile_error *err)
{
    return perform(device, do_release, &(struct request){ .address = (uintptr_t)memory, .kind = kind }, "free memory",
                   err);
}

static CUresult do_copy(struct gpu *gpu, void *context)
{
    const struct request *request = context;
    return gpu->driver->cuMemcpyAsync(request->address, (uintptr_t)request->source, request->bytes, request->stream);
}

static tile_status copy(struct device *device, void *to, const void *from, size_t bytes, void *stream, tile_error *err)
{
    struct request request = { .stream = stream, .address = (uintptr_t)to, .source = from, .bytes = bytes };
    return perform(device, do_copy, &request, "copy", err);
}

static CUresult do_prefetch(struct gpu *gpu, void *context)
{
    const struct request *request = context;
    CUmemLocation place = { request->to_host ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE, gpu->ordinal };
    CUresult result = gpu->driver->cuMemPrefetchAsync(request->address, request->bytes, place, 0, request->stream);
    /* Without concurrent managed access, as on WSL2 and Jetson, the driver moves memory only when it sees fit. */
    return result == CUDA_ERROR_INVALID_DEVICE ? CUDA_SUCCESS : result;
}

static tile_status prefetch(struct device *device, const void *memory, size_t bytes, bool to_host, void *stream,
                            tile_error *err)
{
    struct request request = { .stream = stream, .address = (uintptr_t)memory, .bytes = bytes, .to_host = to_host };
    return perform(device, do_prefetch, &request, "prefetch (only managed memory can be)", err);
}

static CUresult find_upload_kernel(struct gpu *gpu, CUkernel *kernel)
{
    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&gpu->lock);
    if (!gpu->upload_library)
        result = gpu->driver->cuLibraryLoadData(&gpu->upload_library, upload_ptx, NULL, NULL, 0, NULL, NULL, 0);
    if (result == CUDA_SUCCESS && !gpu->upload_kernel)
        result = gpu->driver->cuLibraryGetKernel(&gpu->upload_kernel, gpu->upload_library, "tile_upload");
    *kernel = gpu->upload_kernel;
    pthread_mutex_unlock(&gpu->lock);
    return result;
}

static CUresult do_discard(struct gpu *gpu, void *context)
{
    const struct request *request = context;
    return gpu->driver->cuMemFreeAsync(request->address, request->stream);
}

static CUresult do_upload(struct gpu *gpu, void *context)
{
    struct request *request = context;
    CUkernel kernel;
    CUDA_TRY(find_upload_kernel(gpu, &kernel));
    CUDA_TRY(gpu->driver->cuMemAllocAsync(&request->address, request->bytes, request->stream));
    CUresult result = CUDA_SUCCESS;
    uint64_t words[UPLOAD_WORDS] = { 0 };
    for (size_t done = 0; done < request->bytes && result == CUDA_SUCCESS; done += sizeof words) {
        size_t bytes = MIN(request->bytes - done, sizeof words);
        CUdeviceptr to = request->address + done;
        void *parameters[] = { &to, memcpy(words, (const char *)request->source + done, bytes) };
        result = gpu->driver->cuLaunchKernel((CUfunction)kernel, 1, 1, 1, bytes / sizeof *words, 1, 1, 0,
                                             request->stream, parameters, NULL);
    }
    if (result != CUDA_SUCCESS)
        do_discard(gpu, request);
    return result;
}

static tile_status upload(struct device *device, const uint64_t *words, size_t count, void *stream, uint64_t *address,
                          tile_error *err)
{
    struct request request = { .stream = stream, .source = words, .bytes = count * sizeof *words };
    TRY(perform(device, do_upload, &request, "send a list of arrays", err));
    *address = request.address;
    return TILE_OK;
}

struct item_maps {
    const struct tensor_map_recipe *recipe;
    const uint64_t *table;
    size_t count;
    char *maps;
};

/* An item with the strides of the one before costs only a copy. */
static CUresult do_map_items(struct gpu *gpu, void *context)
{
    const struct item_maps *list = context;
    struct tensor_map map = { 0 };
    for (size_t i = 0; i < list->count; i++) {
        struct tensor_map_recipe recipe = item_recipe(list->recipe, list->table, i);
        CUDA_TRY(tensor_map_update(gpu->driver, &recipe, NULL, &map));
        memcpy(list->maps + i * TENSOR_MAP_BYTES, &map.encoded, TENSOR_MAP_BYTES);
    }
    return CUDA_SUCCESS;
}

static tile_status map_items(struct device *device, const struct tensor_map_recipe *recipe, const uint64_t *table,
                             size_t count, void *maps, void *stream, tile_error *err)
{
    struct gpu *gpu = (struct gpu *)device;
    CUresult result = gpu_within(gpu, stream, do_map_items, &(struct item_maps){ recipe, table, count, maps });
    return cuda_status(gpu->driver, result, "describe a list's arrays", err);
}

static void discard(struct device *device, uint64_t address, void *stream)
{
    gpu_within((struct gpu *)device, stream, do_discard, &(struct request){ .stream = stream, .address = address });
}

static CUresult do_synchronize(struct gpu *gpu, void *context)
{
    const struct request *request = context;
    return request->all ? gpu->driver->cuCtxSynchronize() : gpu->driver->cuStreamSynchronize(request->stream);
}

static tile_status synchronize(struct device *device, void *stream, bool all, tile_error *err)
{
    return perform(device, do_synchronize, &(struct request){ .stream = stream, .all = all }, "finish the GPU's work",
                   err);
}

static bool capturing(struct device *device, void *stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return ((struct gpu *)device)->driver->cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

struct measurement {
    CUstream stream;
    void *scratch;
    tile_status (*work)(void *context, tile_error *err);
    void *context;
    tile_error *err;
    tile_status status; /* of `work` */
    CUevent start, end;
    float milliseconds;
};

/* The overwriting also keeps the GPU busy while the host queues the work. */
static CUresult measure(struct gpu *gpu, struct measurement *measurement)
{
    const struct cuda_driver *driver = gpu->driver;
    CUDA_TRY(driver->cuEventCreate(&measurement->start, 0));
    CUDA_TRY(driver->cuEventCreate(&measurement->end, 0));
    for (int pass = 0; pass < 2; pass++)
        CUDA_TRY(driver->cuMemsetD8Async((uintptr_t)measurement->scratch, pass, 2 * gpu->base.cache_bytes,
                                         measurement->stream));
    CUDA_TRY(driver->cuEventRecord(measurement->start, measurement->stream));
    measurement->status = measurement->work(measurement->context, measurement->err);
    CUDA_TRY(driver->cuEventRecord(measurement->end, measurement->stream));
    CUDA_TRY(driver->cuEventSynchronize(measurement->end));
    return driver->cuEventElapsedTime(&measurement->milliseconds, measurement->start, measurement->end);
}

static CUresult do_time(struct gpu *gpu, void *context)
{
    struct measurement *measurement = context;
    CUresult result = measure(gpu, measurement);
    if (measurement->start)
        gpu->driver->cuEventDestroy(measurement->start);
    if (measurement->end)
        gpu->driver->cuEventDestroy(measurement->end);
    return result;
}

static tile_status time_work(struct device *device, void *stream, void *scratch,
                             tile_status (*work)(void *context, tile_error *err), void *context, double *seconds,
                             tile_error *err)
{
    struct gpu *gpu = (struct gpu *)device;
    struct measurement measurement = {
        .stream = stream, .scratch = scratch, .work = work, .context = context, .err = err
    };
    CUresult result = gpu_within(gpu, stream, do_time, &measurement);
    TRY(measurement.status);
    *seconds = 1e-3 * measurement.milliseconds;
    return cuda_status(gpu->driver, result, "time the kernel", err);
}

static CUresult do_record(struct gpu *gpu, void *context)
{
    struct request *request = context;
    CUDA_TRY(gpu->driver->cuEventCreate(&request->event, CU_EVENT_DISABLE_TIMING));
    CUresult result = gpu->driver->cuEventRecord(request->event, request->stream);
    if (result != CUDA_SUCCESS)
        gpu->driver->cuEventDestroy(request->event);
    return result;
}

static tile_status record_event(struct device *device, void *stream, void **event, tile_error *err)
{
    struct request request = { .stream = stream };
    TRY(perform(device, do_record, &request, "record an event", err));
    *event = request.event;
    return TILE_OK;
}

static CUresult do_query(struct gpu *gpu, void *event)
{
    return gpu->driver->cuEventQuery(event);
}

static bool event_done(struct device *device, void *event)
{
    return gpu_within((struct gpu *)device, NULL, do_query, event) != CUDA_ERROR_NOT_READY;
}

static CUresult do_free_event(struct gpu *gpu, void *event)
{
    return gpu->driver->cuEventDestroy(event);
}

static void free_event(struct device *device, void *event)
{
    gpu_within((struct gpu *)device, NULL, do_free_event, event);
}

const struct memory_ops gpu_memory_ops = { allocate,  release,   copy,          prefetch,   upload,
                                           borrow,    discard,   zero_in_order, map_items,  synchronize,
                                           capturing, time_work, record_event,  event_done, free_event };

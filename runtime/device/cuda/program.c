/* Loading PTX and launching it. A CUkernel belongs to no context, so one program serves them all and survives a reset.
 * The driver is given the PTX whole: linking it would compile relocatable code, which is much slower. */
#include "runtime/device/cuda/gpu.h"
#include "runtime/device/cuda/tensor_map.h"
#include "runtime/device/target.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    ERROR_LOG_BYTES = 1024,
    INFO_LOG_BYTES = 8192,
    ERROR_OPTIONS = 2,
    ALL_OPTIONS = 5,
    DEFAULT_SHARED_LIMIT = 48 * 1024
};

struct program {
    const struct code *code;
    CUlibrary library;
    CUkernel kernel;
    int resident; /* blocks that fit on the GPU at once, unless the schedule is SCHEDULE_GRID */
    bool may_start_early;

    atomic_flag maps_busy;
    struct tensor_map *maps; /* of the last launch */

    void *reports;
    _Atomic CUdeviceptr reports_address;
    _Atomic unsigned long long reports_context; /* one more than the id of a context known to have them mapped */

    /* The driver may assemble the code again later, for another context. */
    CUjit_option options[ALL_OPTIONS];
    void *values[ALL_OPTIONS];
    char error_log[ERROR_LOG_BYTES], info_log[];
};

static CUresult find_residency(struct gpu *gpu, struct program *program, CUfunction function)
{
    const struct launch_plan *plan = &program->code->plan;
    int blocks;
    CUDA_TRY(
        gpu->driver->cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, plan->threads, plan->shared_bytes));
    blocks = MIN(blocks, plan->blocks_per_sm);
    program->resident = gpu->base.multiprocessors * MAX(blocks, 1);
    if (plan->cluster <= 1)
        return CUDA_SUCCESS;
    int clusters; /* some multiprocessors may be left over from whole clusters */
    CUlaunchConfig config = { { plan->cluster, 1, 1 }, { plan->threads, 1, 1 }, plan->shared_bytes, NULL, NULL, 0 };
    if (gpu->driver->cuOccupancyMaxActiveClusters(&clusters, function, &config) == CUDA_SUCCESS && clusters > 0 &&
        clusters * plan->cluster < program->resident)
        program->resident = clusters * plan->cluster;
    return CUDA_SUCCESS;
}

static void log_assembly(const struct gpu *gpu, const struct program *program, CUfunction function)
{
    const struct code *code = program->code;
    int registers = 0, local_bytes = 0;
    gpu->driver->cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
    gpu->driver->cuFuncGetAttribute(&local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function);
    fprintf(stderr, "tile: %s: %d threads, %d registers, %d bytes shared, %d bytes local\n", code->entry,
            code->plan.threads, registers, code->plan.shared_bytes, local_bytes);
    for (const char *line = program->info_log; *(line += strspn(line, "\n")); line += strcspn(line, "\n"))
        fprintf(stderr, "tile: %s: %.*s\n", code->entry, (int)strcspn(line, "\n"), line);
}

static CUresult assemble(struct gpu *gpu, void *context)
{
    const struct cuda_driver *driver = gpu->driver;
    struct program *program = context;
    const struct code *code = program->code;
    CUfunction function;
    CUDA_TRY(driver->cuLibraryLoadData(&program->library, code->bytes, program->options, program->values,
                                       gpu->base.verbose ? ALL_OPTIONS : ERROR_OPTIONS, NULL, NULL, 0));
    CUDA_TRY(driver->cuLibraryGetKernel(&program->kernel, program->library, code->entry));
    CUDA_TRY(driver->cuKernelGetFunction(&function, program->kernel)); /* or a lazy driver would wait for a launch */
    if (code->plan.shared_bytes > DEFAULT_SHARED_LIMIT)
        CUDA_TRY(driver->cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, code->plan.shared_bytes,
                                              program->kernel, gpu->handle));
    if (gpu->base.verbose)
        log_assembly(gpu, program, function);
    return code->plan.schedule == SCHEDULE_GRID ? CUDA_SUCCESS : find_residency(gpu, program, function);
}

static tile_status explain_load(const struct gpu *gpu, const struct program *program, CUresult result, tile_error *err)
{
    int ptx = program->code->plan.ptx_version, driver = gpu->driver->version;
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return FAIL(err, TILE_EDEVICE,
                    "the CUDA driver is too old: it supports CUDA %d.%d, and this kernel's PTX %d.%d needs CUDA %d.%d",
                    driver / 1000, driver % 1000 / 10, ptx / 10, ptx % 10, ptx / 10 + 4,
                    ptx % 10 + (ptx >= 86 && ptx < 90));
    tile_status status = cuda_status(gpu->driver, result, "load the kernel", err);
    if (err && *program->error_log) {
        size_t length = strlen(err->message);
        snprintf(err->message + length, sizeof err->message - length, "\n%s", program->error_log);
    }
    return status;
}

tile_status gpu_load(struct device *device, const struct code *code, void **program, tile_error *err)
{
    static const char wait[] = "\n\tgriddepcontrol.wait;";
    struct gpu *gpu = (struct gpu *)device;
    if (code->plan.shared_bytes > gpu->max_shared_bytes)
        return FAIL(err, TILE_EDEVICE, "the kernel needs %d bytes of shared memory, but %s has %d; use smaller tiles",
                    code->plan.shared_bytes, device->model, gpu->max_shared_bytes);
    struct program *loaded = calloc(1, sizeof *loaded + (device->verbose ? INFO_LOG_BYTES : 0));
    if (!loaded)
        return FAIL_NO_MEMORY(err);
    *loaded = (struct program){
        .code = code,
        /* Code with no wait must not start early; nor code with a workspace, which the kernel before may still use. */
        .may_start_early = !code->plan.workspace_bytes && memmem(code->bytes, code->size, wait, strlen(wait)),
        .options = { CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_INFO_LOG_BUFFER,
                     CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, CU_JIT_LOG_VERBOSE },
        .values = { loaded->error_log, (void *)(ERROR_LOG_BYTES - 1), loaded->info_log, (void *)(INFO_LOG_BYTES - 1),
                    (void *)1 },
    };
    size_t map_bytes = code->plan.tensor_map_count * sizeof *loaded->maps;
    if (map_bytes && !(loaded->maps = aligned_alloc(alignof(struct tensor_map), map_bytes))) {
        free(loaded);
        return FAIL_NO_MEMORY(err);
    }
    if (map_bytes)
        memset(loaded->maps, 0, map_bytes);
    CUresult result = gpu_within(gpu, NULL, assemble, loaded);
    if (result == CUDA_SUCCESS) {
        *program = loaded;
        return TILE_OK;
    }
    tile_status status = explain_load(gpu, loaded, result, err);
    gpu_unload(device, loaded);
    return status;
}

/* The driver waits for launches that are still running. */
static CUresult unload(struct gpu *gpu, void *context)
{
    const struct program *program = context;
    CUresult result = gpu->driver->cuLibraryUnload(program->library);
    if (program->reports)
        gpu->driver->cuMemHostUnregister(program->reports);
    return result;
}

void gpu_unload(struct device *device, void *program)
{
    if (((struct program *)program)->library)
        gpu_within((struct gpu *)device, NULL, unload, program);
    free(((struct program *)program)->maps);
    free(program);
}

struct submission {
    struct program *program;
    const struct launch *launch;
    uint32_t grid[3];
};

HOT_INLINE CUresult submit_with(const struct gpu *gpu, const struct submission *submission, struct tensor_map *maps)
{
    const struct launch *launch = submission->launch;
    const struct launch_plan *plan = &submission->program->code->plan;
    const uint32_t *grid = submission->grid;
    CUfunction function = (CUfunction)submission->program->kernel;
    void *parameters[1 + MAX_TENSOR_MAPS];
    parameters[0] = launch->header;
    uint64_t item_maps = launch->item_maps;
    for (int i = 0; i < plan->tensor_map_count; i++) {
        const struct tensor_map_recipe *recipe = &plan->tensor_maps[i];
        if (recipe->item_words) {
            memcpy(&maps[i].encoded, &item_maps, sizeof item_maps);
            item_maps += launch_list_length(launch->header, recipe) * TENSOR_MAP_BYTES;
        } else {
            CUDA_TRY(tensor_map_update(gpu->driver, recipe, launch->header, &maps[i]));
        }
        parameters[1 + i] = &maps[i].encoded;
    }
    if (!launch->dependent || !submission->program->may_start_early)
        return gpu->driver->cuLaunchKernel(function, grid[0], grid[1], grid[2], plan->threads, 1, 1, plan->shared_bytes,
                                           launch->stream, parameters, NULL);
    CUlaunchAttribute early = { CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, { 1 } };
    CUlaunchConfig config = {
        { grid[0], grid[1], grid[2] }, { plan->threads, 1, 1 }, plan->shared_bytes, launch->stream, &early, 1
    };
    return gpu->driver->cuLaunchKernelEx(&config, function, parameters, NULL);
}

__attribute__((noinline)) static CUresult submit_with_fresh_maps(const struct gpu *gpu,
                                                                 const struct submission *submission)
{
    struct tensor_map maps[MAX_TENSOR_MAPS];
    memset(maps, 0, submission->program->code->plan.tensor_map_count * sizeof *maps);
    return submit_with(gpu, submission, maps);
}

/* A thread that finds the program's own maps in use does not wait for them. */
HOT_INLINE CUresult submit(const struct gpu *gpu, const struct submission *submission)
{
    struct program *program = submission->program;
    if (!program->maps)
        return submit_with(gpu, submission, NULL);
    if (atomic_flag_test_and_set_explicit(&program->maps_busy, memory_order_acquire))
        return submit_with_fresh_maps(gpu, submission);
    CUresult result = submit_with(gpu, submission, program->maps);
    atomic_flag_clear_explicit(&program->maps_busy, memory_order_release);
    return result;
}

/* A mapping ends with the context that made it, and a context's id is never used again. */
static bool reports_are_mapped(const struct gpu *gpu, struct program *program, const struct launch *launch)
{
    CUcontext context = NULL;
    unsigned long long id;
    if ((!is_default_stream(launch->stream) && gpu->driver->cuStreamGetCtx(launch->stream, &context) != CUDA_SUCCESS) ||
        gpu->driver->cuCtxGetId(context, &id) != CUDA_SUCCESS || program->reports_context != id + 1)
        return false;
    launch->header->reports = program->reports_address;
    return true;
}

static CUresult map_reports(struct gpu *gpu, struct program *program, const struct launch *launch)
{
    const struct cuda_driver *driver = gpu->driver;
    unsigned long long id;
    CUdeviceptr address;
    CUresult result = driver->cuMemHostRegister(launch->reports, launch->report_bytes,
                                                CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
        return result;
    program->reports = launch->reports;
    CUDA_TRY(driver->cuMemHostGetDevicePointer(&address, launch->reports, 0));
    CUDA_TRY(driver->cuCtxGetId(NULL, &id));
    program->reports_address = address;
    launch->header->reports = address;
    if (result == CUDA_SUCCESS)
        program->reports_context = id + 1;
    return CUDA_SUCCESS;
}

static CUresult prepare_and_submit(struct gpu *gpu, void *context)
{
    const struct submission *submission = context;
    const struct launch *launch = submission->launch;
    const uint32_t *grid = submission->grid;
    if (launch->reports && !reports_are_mapped(gpu, submission->program, launch)) {
        pthread_mutex_lock(&gpu->lock);
        CUresult mapped = map_reports(gpu, submission->program, launch);
        pthread_mutex_unlock(&gpu->lock);
        CUDA_TRY(mapped);
    }
    size_t bytes = (size_t)grid[0] * grid[1] * grid[2] * submission->program->code->plan.workspace_bytes;
    if (!bytes)
        return submit(gpu, submission);
    CUdeviceptr workspace;
    CUDA_TRY(gpu->driver->cuMemAllocAsync(&workspace, QUEUE_BYTES + bytes, launch->stream));
    launch->header->workspace = workspace + QUEUE_BYTES;
    CUresult result = CUDA_SUCCESS;
    if (submission->program->code->plan.schedule == SCHEDULE_QUEUE)
        result = gpu->driver->cuMemsetD8Async(workspace, 0, QUEUE_BYTES, launch->stream);
    if (result == CUDA_SUCCESS)
        result = submit(gpu, submission);
    CUresult freed = gpu->driver->cuMemFreeAsync(workspace, launch->stream);
    return result != CUDA_SUCCESS ? result : freed;
}

static bool is_ready(const struct gpu *gpu, struct program *program, const struct launch *launch)
{
    CUdevice current;
    if (is_default_stream(launch->stream) &&
        (gpu->driver->cuCtxGetDevice(&current) != CUDA_SUCCESS || current != gpu->handle))
        return false;
    return !program->code->plan.workspace_bytes && (!launch->reports || reports_are_mapped(gpu, program, launch));
}

tile_status gpu_launch(struct device *device, void *program, const struct launch *launch, tile_error *err)
{
    struct gpu *gpu = (struct gpu *)device;
    struct submission submission = { .program = program, .launch = launch };
    launch_hardware_grid(&submission.program->code->plan, launch->header, submission.program->resident,
                         submission.grid);
    CUresult result = is_ready(gpu, program, launch) ? submit(gpu, &submission) : CUDA_ERROR_INVALID_CONTEXT;
    if (result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_CONTEXT_IS_DESTROYED)
        result = gpu_within(gpu, launch->stream, prepare_and_submit, &submission);
    return result == CUDA_SUCCESS ? TILE_OK : cuda_status(gpu->driver, result, "launch the kernel", err);
}

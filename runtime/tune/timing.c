#include "runtime/tune/timing.h"

#include "runtime/abi_struct.h"
#include "runtime/device/memory.h"
#include "runtime/launch/launch.h"
#include "runtime/module/module.h"
#include "runtime/stack.h"

#include <stdlib.h>
#include <unistd.h>

enum { MIN_RUNS = 3, MAX_RUNS = 201, MAX_HOST_CACHE = 32 << 20 };
#define ENOUGH_SECONDS 0.2

static tile_status launch_once(void *context, tile_error *err)
{
    const struct timed_launch *call = context;
    if (call->is_candidate)
        return launch_untuned(&call->request, call->grid, &call->options, err);
    return tile_launch(call->request.kernel, call->grid, call->request.args, call->request.nargs, &call->options, err);
}

static size_t cache_bytes(const tile_device *device)
{
    long host = sysconf(_SC_LEVEL3_CACHE_SIZE);
    return device->memory                      ? device->backend->cache_bytes
           : host > 0 && host < MAX_HOST_CACHE ? (size_t)host
                                               : MAX_HOST_CACHE;
}

static void restore_inputs(struct task *task, const struct timed_launch *call)
{
    task_check(task, snapshot_restore_inputs(call->inputs, task->err));
}

static double time_once(struct task *task, struct timed_launch *call, char *scratch)
{
    const tile_device *device = call->request.kernel->module->device;
    double seconds;
    task_poll(task);
    restore_inputs(task, call);
    if (device->memory) {
        task_check(task, device->memory->time(device->backend, call->options.stream, scratch, launch_once, call,
                                              &seconds, task->err));
        return seconds;
    }
    for (size_t i = 0, bytes = 2 * cache_bytes(device); i < bytes; i += CACHE_LINE) /* memset would bypass the cache */
        ((volatile char *)scratch)[i] = 0;
    seconds = seconds_now();
    task_check(task, launch_once(call, task->err));
    return seconds_now() - seconds;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void time_launches(struct task *task, void *context)
{
    struct timed_launch *call = context;
    restore_inputs(task, call);
    task_check(task, launch_once(call, task->err));
    tile_device *device = call->request.kernel->module->device;
    char *scratch = memory_scratch(task, device, 2 * cache_bytes(device));
    double samples[MAX_RUNS], started = seconds_now();
    int runs = 0;
    while (runs < MIN_RUNS || (runs < MAX_RUNS && seconds_now() - started < ENOUGH_SECONDS))
        samples[runs++] = time_once(task, call, scratch);
    task_check(task, tile_synchronize(device, call->options.stream, task->err));
    qsort(samples, runs, sizeof *samples, ascending);
    tile_timing timing = {
        .median = samples[runs / 2], .fastest = samples[0], .slowest = samples[runs - 1], .runs = runs
    };
    abi_struct_write(call->timing, &timing, sizeof timing);
}

tile_status time_launch(struct timed_launch *call, tile_error *err)
{
    return task_run(time_launches, call, err);
}

static void time_from_one_state(struct task *task, void *context)
{
    const struct timed_launch *call = context;
    const tile_instance *request = &call->request;
    unsigned char *access = arena_alloc(&task->arena, request->nargs, 1);
    task_check(task, compile_for_access(request, access, task->err));
    tile_device *device = request->kernel->module->device;
    struct snapshot snapshot = { .task = task, .device = device, .stream = call->options.stream };
    snapshot_take(&snapshot, request->args, request->nargs, access);
    struct timed_launch restoring = *call;
    restoring.inputs = &snapshot;
    tile_status status = time_launch(&restoring, task->err);
    if (status == TILE_EINTERRUPT)
        snapshot_restore(&snapshot, NULL);
    task_check(task, status);
}

tile_status tile_time(tile_kernel *kernel, tile_grid grid, const tile_arg *args, size_t nargs,
                      const tile_launch_opts *opts, tile_timing *timing, tile_error *err)
{
    struct timed_launch call = { .request = { kernel, args, nargs }, .grid = grid, .timing = timing };
    TRY(abi_struct_read(&call.options, sizeof call.options, opts, err));
    TRY(abi_struct_check(timing, sizeof *timing, err));
    return stack_run_task(time_from_one_state, &call, err);
}

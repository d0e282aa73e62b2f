#include "runtime/device/context.h"

#include "config.h"
#include "runtime/abi_struct.h"
#include "runtime/cache/instances.h"
#include "runtime/device/memory.h"
#include "runtime/install.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_MAX_INSTANCES = 16384, TYPICAL_SMS = 132, TYPICAL_THREADS = 16 };

static const struct target hopper = { .kind = TARGET_PTX, .sm = HOPPER_SM, .arch_specific = true };

const char *tile_version(void)
{
    return PACKAGE_VERSION;
}

/* From "cuda" or "cuda:N"; -1 for any other name. */
static int cuda_ordinal(const char *name)
{
    if (strcmp(name, "cuda") == 0)
        return 0;
    size_t start = strlen("cuda:"), digits = strncmp(name, "cuda:", start) ? 0 : strspn(name + start, "0123456789");
    return digits && digits < 7 && !name[start + digits] ? (int)strtol(name + start, NULL, 10) : -1;
}

static const char *choose_device(const struct target *wanted)
{
    struct target best;
    if (wanted)
        return wanted->kind == TARGET_CPU ? "cpu" : "cuda";
    return cuda_best_target(0, &best, NULL) == TILE_OK ? "cuda" : "cpu";
}

static tile_status open_backend(tile_device *device, const char *name, const struct target *wanted, tile_error *err)
{
    bool is_cpu = strcmp(name, "cpu") == 0;
    device->ordinal = cuda_ordinal(name);
    if (strcmp(name, "none") == 0) {
        if (wanted || cuda_best_target(0, &device->target, NULL) != TILE_OK)
            device->target = wanted ? *wanted : hopper;
        return TILE_OK;
    }
    if (!is_cpu && device->ordinal < 0 && strcmp(name, "emu") != 0)
        return FAIL(err, TILE_EARG, "unknown device '%s'; the devices are auto, cpu, cuda, cuda:N and emu", name);
    if (wanted && is_cpu != (wanted->kind == TARGET_CPU))
        return FAIL(err, TILE_EARG, "the device '%s' cannot run code for a %s", name, is_cpu ? "GPU" : "CPU");
    if (is_cpu)
        return cpu_device_open(&device->backend, err);
    if (device->ordinal >= 0)
        return cuda_device_open(device->ordinal, wanted, &device->backend, err);
    struct target emulated = wanted ? *wanted : hopper;
    emulated.kind = TARGET_EMULATOR;
    return emu_device_open(emulated, &device->backend, err);
}

static void print_to_standard_output(void *context, const char *text, size_t length)
{
    (void)context;
    fwrite(text, 1, length, stdout);
    fflush(stdout);
}

static tile_status apply_settings(tile_device *device, const tile_device_opts *options, tile_error *err)
{
    const char *log = getenv("TILE_LOG"), *record = secure_getenv("TILE_RECORD");
    TRY(disk_open(&device->disk, options->cache_dir, err));
    device->verbose = log && *log && strcmp(log, "0") != 0;
    device->options.max_instances = options->max_instances ? options->max_instances : DEFAULT_MAX_INSTANCES;
    device->options.print = options->print ? options->print : print_to_standard_output;
    device->options.print_context = options->print_context;
    if (record && *record && !(device->record_path = strdup(record)))
        return FAIL_NO_MEMORY(err);
    return TILE_OK;
}

static tile_status set_up(tile_device *device, const char *name, const tile_device_opts *options, tile_error *err)
{
    struct target target;
    const struct target *wanted = options->target ? &target : NULL;
    TRY(apply_settings(device, options, err));
    if (wanted)
        TRY(target_parse(options->target, &target, err));
    name = name ? name : getenv("TILE_DEVICE");
    if (!name || !*name || strcmp(name, "auto") == 0)
        name = choose_device(wanted);
    TRY(open_backend(device, name, wanted, err));
    device->multiprocessors = device->target.kind == TARGET_CPU ? TYPICAL_THREADS : TYPICAL_SMS;
    if (device->backend) {
        device->multiprocessors = device->backend->multiprocessors;
        device->backend->verbose = device->verbose;
        device->target = device->backend->target;
        device->memory = device->backend->memory;
    }
    if (device->ordinal >= 0)
        snprintf(device->name, sizeof device->name, "cuda:%d", device->ordinal);
    else
        snprintf(device->name, sizeof device->name, "%s", name);
    target_format(device->target, device->target_name);
    return TILE_OK;
}

tile_status tile_device_open(const char *name, const tile_device_opts *opts, tile_device **device, tile_error *err)
{
    tile_device_opts options;
    install_library_folder(); /* now, while a relative path to libtile still holds */
    if (!device)
        return FAIL(err, TILE_EARG, "there is nowhere to put the device");
    *device = NULL;
    TRY(abi_struct_read(&options, sizeof options, opts, err));
    tile_device *opened = aligned_alloc(alignof(tile_device), sizeof *opened);
    if (!opened)
        return FAIL_NO_MEMORY(err);
    *opened = (tile_device){ .references = 1, .lock = PTHREAD_MUTEX_INITIALIZER };
    code_cache_open(&opened->code_cache);
    tile_status status = set_up(opened, name, &options, err);
    if (status == TILE_OK)
        *device = opened;
    else
        tile_device_close(opened);
    return status;
}

void tile_device_close(tile_device *device)
{
    if (!device || atomic_fetch_sub(&device->references, 1) != 1)
        return;
    if (device->code_cache.reporting)
        tile_synchronize(device, NULL, NULL);
    generations_collect(device);
    code_cache_close(device);
    memory_close(device);
    if (device->backend)
        device->backend->ops->close(device->backend);
    disk_close(&device->disk);
    pthread_mutex_destroy(&device->lock);
    free(device->record_path);
    free(device);
}

const char *tile_device_name(const tile_device *device)
{
    return device ? device->name : NULL;
}

const char *tile_device_target(const tile_device *device)
{
    return device ? device->target_name : NULL;
}

void tile_device_stats(tile_device *device, tile_stats *stats)
{
    if (!device)
        return;
    pthread_mutex_lock(&device->lock);
    tile_stats now = device->stats;
    pthread_mutex_unlock(&device->lock);
    now.memory_hits += rcu_hits(&device->rcu);
    abi_struct_write(stats, &now, sizeof now);
}

void device_log(const tile_device *device, const char *format, ...)
{
    if (!device->verbose)
        return;
    va_list arguments;
    va_start(arguments, format);
    flockfile(stderr);
    fputs("tile: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    funlockfile(stderr);
    va_end(arguments);
}

tile_status device_require_real(const tile_device *device, tile_error *err)
{
    if (!device)
        return FAIL(err, TILE_EARG, "the device is NULL");
    return device->backend ? TILE_OK : FAIL(err, TILE_EARG, "the device 'none' can only compile");
}

struct cache_call {
    const tile_device *device;
    tile_buffer *listing; /* NULL to clear */
};

static void manage_cache(struct task *task, void *context)
{
    const struct cache_call *call = context;
    if (!call->device)
        task_fail(task, TILE_EARG, "the device is NULL");
    if (!call->listing) {
        disk_clear(task, &call->device->disk);
        return;
    }
    const char *listing = disk_list(task, &call->device->disk);
    task_output(task, listing, strlen(listing), call->listing);
}

tile_status tile_cache_list(tile_device *device, tile_buffer *listing, tile_error *err)
{
    if (!listing)
        return FAIL(err, TILE_EARG, "there is nowhere to put the listing");
    return task_run(manage_cache, &(struct cache_call){ device, listing }, err);
}

tile_status tile_cache_clear(tile_device *device, tile_error *err)
{
    return task_run(manage_cache, &(struct cache_call){ device, NULL }, err);
}

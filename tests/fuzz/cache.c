/* Entries of the disk cache, read as code, as the tuner's results, and for a listing. */
#include "runtime/tune/results.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "cache"

enum { HASH = sizeof(struct ir_hash), SLOTS = 8 }; /* an entry starts with a checksum of the rest, then its key */

static tile_buffer entry;

/* The linker sends each call of disk_load here, so whichever entry is asked for holds the input, with its key
 * and checksum mended. */
__typeof__(disk_load) __real_disk_load, __wrap_disk_load;                                                /* NOLINT */
bool __wrap_disk_load(struct task *task, const struct disk *disk, struct ir_hash key, struct wire *wire, /* NOLINT */
                      task_work *work, void *context)
{
    if (entry.size >= 2 * HASH) {
        memcpy(entry.data + HASH, &key, HASH);
        struct ir_hash checksum = hash_bytes(entry.data + HASH, entry.size - HASH);
        memcpy(entry.data, &checksum, HASH);
    }
    const char *path = arena_printf(&task->arena, FOLDER "/%016jx%016jx.tilecache", key.high, key.low);
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    if (write(file, entry.data, entry.size) != (ssize_t)entry.size || ftruncate(file, (off_t)entry.size) || close(file))
        abort();
    return __real_disk_load(task, disk, key, wire, work, context);
}

static void read_code(struct task *task, void *wire)
{
    wire_code(wire, ARENA_NEW(&task->arena, struct code), SLOTS);
}

static void read_entries(struct task *task, void *context)
{
    tile_kernel *kernel = context;
    const struct disk *disk = &kernel->module->device->disk;
    struct wire wire;
    disk_load(task, disk, (struct ir_hash){ 0 }, &wire, read_code, &wire);
    tile_module module = { .device = kernel->module->device, .arena.unwind = task->arena.unwind };
    tuning_results_load(task, &(tile_kernel){ .module = &module, .info = kernel->info });
    arena_free(&module.arena);
    disk_list(task, disk);
}

static tile_kernel *tunable_kernel(void)
{
    static const char source[] = "@tune(N=(1, 2, 4), num_warps=(4, 8))\nkernel k(N: Constant[int] = 1): pass";
    tile_device_opts opts = { .size = sizeof opts, .cache_dir = FOLDER };
    tile_device *device;
    tile_module *module;
    mkdir(FOLDER, 0700);
    if (tile_device_open("cpu", &opts, &device, NULL) || tile_cache_clear(device, NULL) ||
        tile_module_load_data(device, source, strlen(source), NULL, &module, NULL))
        abort();
    return tile_module_kernel_at(module, 0);
}

void fuzz(struct tool *tool, tile_buffer input)
{
    static tile_kernel *kernel;
    if (!kernel)
        kernel = tunable_kernel();
    entry = input;
    if (task_run(read_entries, kernel, &tool->err) != TILE_OK) /* nothing in the cache may fail a launch */
        abort();
}

/* A tile_device: something that runs code, with the caches and settings around it. */
#ifndef TILE_RUNTIME_DEVICE_CONTEXT_H
#define TILE_RUNTIME_DEVICE_CONTEXT_H

#include "runtime/cache/code.h"
#include "runtime/cache/disk.h"
#include "runtime/cache/rcu.h"
#include "runtime/device/device.h"
#include "runtime/device/target.h"
#include "runtime/launch/reports.h"

struct tile_device {
    struct rcu rcu;
    struct device *backend;          /* NULL for "none" */
    const struct memory_ops *memory; /* NULL if the host's memory serves */
    int ordinal;                     /* of a GPU, else -1 */
    int multiprocessors;
    struct target target;
    char name[24], target_name[TARGET_NAME_SIZE];
    tile_device_opts options; /* with defaults filled in, and no strings */
    bool verbose;
    char *record_path;
    struct disk disk;
    struct failure_poll failure_poll;
    atomic_int pinned_count;
    _Atomic(struct spare_block *) spare; /* in the host's memory: see memory_borrow */
    atomic_int references;               /* the caller's, and each module's */

    pthread_mutex_t lock; /* for all that follows; taken after a kernel's lock */
    struct code_cache code_cache;
    LIST_HEAD(, generation) current; /* those that kernels have */
    struct generation *retired;
    size_t instances_since_eviction;
    void *allocations; /* a tsearch tree */
    tile_stats stats;  /* memory_hits leaves out those that `rcu` counts */
};

static inline tile_device *device_retain(tile_device *device)
{
    atomic_fetch_add(&device->references, 1);
    return device;
}

/* A line on standard error, with TILE_LOG. */
PRINTF_LIKE(2, 3) void device_log(const tile_device *device, const char *format, ...);
/* TILE_EARG unless `device` can run code and hold memory. */
tile_status device_require_real(const tile_device *device, tile_error *err);

#endif

/* What the runtime needs from something that runs code. */
#ifndef TILE_RUNTIME_DEVICE_DEVICE_H
#define TILE_RUNTIME_DEVICE_DEVICE_H

#include "compiler/plugin.h"
#include "runtime/error.h"

#include <sys/param.h>

/* Each kind of device has a struct that starts with this one. */
struct device {
    const struct device_ops *ops;
    const struct memory_ops *memory; /* NULL if the host's memory serves and launches finish before they return */
    struct target target;
    char model[128];     /* stored tuning results are found by this, so its spelling cannot change */
    size_t cache_bytes;  /* of the last level; only a device with memory_ops sets it */
    int shared_bytes;    /* the most that a block can have; only a GPU sets it */
    int multiprocessors; /* or threads */
    bool verbose;        /* TILE_LOG */
};

/* One piece of a grid. It is not empty, has fewer than 2^31 blocks, and at most 65,535 on axes 1 and 2. */
struct launch {
    struct launch_header *header; /* the slots follow it; all is filled in but `workspace`, which the device sets */
    size_t bytes;                 /* of the header and the slots */
    void *stream;
    bool dependent;
    /* For a device with memory_ops to map: whole pages of host memory, the same at every launch of a program. */
    void *reports;
    size_t report_bytes;
    uint64_t item_maps; /* on such a device, the tensor maps of list items, recipe by recipe */
};

/* All may be called from several threads at once, and `launch` on one program too. */
struct device_ops {
    /* `code` stays valid and unchanged until the program is unloaded. */
    tile_status (*load)(struct device *device, const struct code *code, void **program, tile_error *err);
    void (*unload)(struct device *device, void *program);
    tile_status (*launch)(struct device *device, void *program, const struct launch *launch, tile_error *err);
    void (*close)(struct device *device);
};

/* For a device with memory and streams of its own. No size is zero, and memory is aligned to 256 bytes. */
struct memory_ops {
    tile_status (*allocate)(struct device *device, size_t bytes, tile_memory kind, bool zeroed, void **memory,
                            tile_error *err);
    tile_status (*release)(struct device *device, void *memory, tile_memory kind, tile_error *err);
    tile_status (*copy)(struct device *device, void *to, const void *from, size_t bytes, void *stream, tile_error *err);
    tile_status (*prefetch)(struct device *device, const void *memory, size_t bytes, bool to_host, void *stream,
                            tile_error *err);
    /* A copy of `words` for the work queued on `stream` from now until `discard`. A graph can capture both. */
    tile_status (*upload)(struct device *device, const uint64_t *words, size_t count, void *stream, uint64_t *address,
                          tile_error *err);
    /* Memory for the work queued on `stream` from now until `discard`, from a pool that keeps what it has once had. */
    tile_status (*borrow)(struct device *device, size_t bytes, void *stream, void **memory, tile_error *err);
    void (*discard)(struct device *device, uint64_t address, void *stream);
    tile_status (*zero)(struct device *device, void *memory, size_t bytes, void *stream, tile_error *err);
    /* Writes the tensor map of each of the `count` items in a list's table. */
    tile_status (*map_items)(struct device *device, const struct tensor_map_recipe *recipe, const uint64_t *table,
                             size_t count, void *maps, void *stream, tile_error *err);
    /* With `all`, waits for the other streams of its context too. */
    tile_status (*synchronize)(struct device *device, void *stream, bool all, tile_error *err);
    bool (*capturing)(struct device *device, void *stream);
    /* Overwrites `scratch`, which has twice cache_bytes, calls `work`, and measures what that queued on `stream`. */
    tile_status (*time)(struct device *device, void *stream, void *scratch,
                        tile_status (*work)(void *context, tile_error *err), void *context, double *seconds,
                        tile_error *err);
    tile_status (*record_event)(struct device *device, void *stream, void **event, tile_error *err);
    bool (*event_done)(struct device *device, void *event);
    void (*free_event)(struct device *device, void *event);
};

tile_status cpu_device_open(struct device **device, tile_error *err);
/* `target` is of kind TARGET_EMULATOR. */
tile_status emu_device_open(struct target target, struct device **device, tile_error *err);
/* `target` is NULL for the best that the GPU runs. */
tile_status cuda_device_open(int ordinal, const struct target *target, struct device **device, tile_error *err);

/* The best target for a GPU, found without making a context. */
tile_status cuda_best_target(int ordinal, struct target *target, tile_error *err);

/* The code generators, opened on the first call; NULL, with the reason in `err`, if they cannot be. */
const struct plugin *plugin_open(tile_error *err);

static inline int64_t launch_value_get(const struct launch_header *header, struct launch_value value)
{
    return value.slot < 0 ? value.constant : ((const int64_t *)(header + 1))[value.slot];
}

/* For a recipe of a list's items. */
static inline int64_t launch_list_length(const struct launch_header *header, const struct tensor_map_recipe *recipe)
{
    return launch_value_get(header, (struct launch_value){ .slot = recipe->address.slot + 1 });
}

/* The recipe of one of them, which has only constants. */
static inline struct tensor_map_recipe item_recipe(const struct tensor_map_recipe *recipe, const uint64_t *table,
                                                   size_t item)
{
    struct tensor_map_recipe own = *recipe;
    own.address = (struct launch_value){ -1, (int64_t)table[0] };
    for (int axis = 0; axis < own.rank; axis++) {
        own.extents[axis].slot = own.strides[axis].slot = -1;
        if (axis && own.strides[axis].constant < 0)
            own.strides[axis].constant = (int64_t)table[item * own.item_words - own.strides[axis].constant];
    }
    return own;
}

enum { UNEVEN_ROUNDS = 24 }; /* in fewer, the hardware's own balancing gains more than persistence does */

/* The grid of hardware blocks that runs a piece, when at most `resident` blocks fit on the GPU at once. */
static inline void launch_hardware_grid(const struct launch_plan *plan, const struct launch_header *header,
                                        int64_t resident, uint32_t grid[3])
{
    if (plan->schedule == SCHEDULE_GRID) {
        for (int axis = 0; axis < 3; axis++)
            grid[axis] = (uint32_t)header->count[axis];
        return;
    }
    int64_t cluster = MAX(plan->cluster, 1);
    int64_t clusters =
        plan->schedule == SCHEDULE_SHARED ? header->count[0] : (header->count[0] + cluster - 1) / cluster;
    int64_t blocks = clusters * cluster * header->count[1] * header->count[2];
    if (blocks > resident * (plan->schedule == SCHEDULE_UNEVEN ? UNEVEN_ROUNDS : 1))
        blocks = resident > cluster ? resident / cluster * cluster : cluster;
    grid[0] = (uint32_t)blocks;
    grid[1] = grid[2] = 1;
}

#endif

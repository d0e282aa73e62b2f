/* What the runtime needs from something that runs code. */
#ifndef TILE_RUNTIME_DEVICE_H
#define TILE_RUNTIME_DEVICE_H

#include "compiler/code.h"
#include "runtime/error.h"

/* Each kind of device has a struct that starts with this one. */
struct device {
    const struct device_ops *ops;
    const struct memory_ops *memory; /* NULL if the host's memory serves and launches finish before they return */
    struct target target;
    char model[128]; /* tuning results carry over between devices that agree on this */
};

/* One piece of a grid. It is not empty, has fewer than 2^31 blocks, and at most 65,535 on axes 1 and 2. */
struct launch {
    struct launch_header *header; /* the slots follow it; all is filled in but `workspace`, which the device sets */
    size_t bytes;                 /* of the header and the slots */
    void *stream;
    bool dependent;
};

/* All may be called from several threads at once, and `launch` on one program too. */
struct device_ops {
    /* `code` stays valid and unchanged until the program is unloaded. */
    tile_status (*load)(struct device *device, const struct code *code, void **program, tile_error *err);
    void (*unload)(struct device *device, void *program);
    tile_status (*launch)(struct device *device, void *program, const struct launch *launch, tile_error *err);
    void (*close)(struct device *device);
};

/* For a device with memory and streams of its own. */
struct memory_ops {
    /* `bytes` is not zero; `opts` has been checked, and its alignment is at least 256. */
    tile_status (*allocate)(struct device *device, size_t bytes, const tile_alloc_opts *opts, void **memory,
                            tile_error *err);
    tile_status (*release)(struct device *device, void *memory, tile_error *err);
    tile_status (*copy)(struct device *device, void *to, const void *from, size_t bytes, void *stream, tile_error *err);
    tile_status (*prefetch)(struct device *device, const void *memory, size_t bytes, bool to_host, void *stream,
                            tile_error *err);
    tile_status (*synchronize)(struct device *device, void *stream, tile_error *err);
    /* Empties the data caches, calls `work`, and measures what that queued on `stream`. */
    tile_status (*time)(struct device *device, void *stream, tile_status (*work)(void *context, tile_error *err),
                        void *context, double *seconds, tile_error *err);
};

tile_status cpu_device_open(struct device **device, tile_error *err);
/* `target` is of kind TARGET_EMULATOR. */
tile_status emu_device_open(struct target target, struct device **device, tile_error *err);
/* `target` is NULL for the best that the GPU runs. */
tile_status cuda_device_open(int ordinal, const struct target *target, struct device **device, tile_error *err);

/* The code generators, opened on the first call; NULL, with the reason in `err`, if they cannot be. */
const struct plugin *plugin_open(tile_error *err);

static inline int64_t launch_value_get(const struct launch_header *header, struct launch_value value)
{
    return value.slot < 0 ? value.constant : ((const int64_t *)(header + 1))[value.slot];
}

/* The grid of hardware blocks that runs a piece, when at most `resident` blocks fit on the GPU at once. */
static inline void launch_hardware_grid(const struct launch_plan *plan, const struct launch_header *header,
                                        int64_t resident, uint32_t grid[3])
{
    if (plan->schedule == SCHEDULE_GRID) {
        for (int axis = 0; axis < 3; axis++)
            grid[axis] = (uint32_t)header->count[axis];
        return;
    }
    int64_t cluster = plan->cluster > 1 ? plan->cluster : 1;
    int64_t blocks = (header->count[0] + cluster - 1) / cluster * cluster * header->count[1] * header->count[2];
    if (plan->schedule == SCHEDULE_PERSISTENT && blocks > resident)
        blocks = resident > cluster ? resident / cluster * cluster : cluster;
    grid[0] = (uint32_t)blocks;
    grid[1] = grid[2] = 1;
}

#endif

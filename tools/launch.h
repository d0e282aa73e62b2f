/* A kernel or a host function and its arguments, ready on one device. */
#ifndef TILE_TOOLS_LAUNCH_H
#define TILE_TOOLS_LAUNCH_H

#include "tools/command.h"
#include "tools/values.h"

struct launch {
    struct tool *tool;
    tile_device *device;
    tile_kernel *kernel;
    tile_grid grid;
    struct arguments arguments;
    tile_arg *args;
    struct storage **copied; /* to the device */
    size_t ncopied;
    /* A host function's. The last of `arguments` stand for these, and are not in `args`. */
    tile_result *results;
    struct storage **result_storages; /* of those that have new memory of their own */
    size_t nargs, nresults;
};

struct launch *launch_prepare(struct tool *tool, const struct command *command, tile_device *device, tile_grid grid,
                              uint64_t seed);
/* Launches `times` times, waits, and brings the arrays back to the host. */
void launch_run(struct launch *launch, int64_t times);
/* For each argument, TILE_READS and TILE_WRITES. */
const unsigned char *launch_access(struct launch *launch);

#endif

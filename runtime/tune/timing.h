/* Times a kernel's launches with cold caches. */
#ifndef TILE_RUNTIME_TUNE_TIMING_H
#define TILE_RUNTIME_TUNE_TIMING_H

#include "runtime/tune/snapshot.h"

struct timed_launch {
    tile_instance request;
    tile_grid grid;
    tile_launch_opts options;
    bool is_candidate; /* so tuning results play no part */
    tile_timing *timing;
    const struct snapshot *inputs; /* restored before each launch */
};

tile_status time_launch(struct timed_launch *call, tile_error *err);

#endif

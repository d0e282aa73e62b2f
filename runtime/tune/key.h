/* The tuning key, which selects a tuning result: all that the caller gave, with extents rounded up to powers of two.
 * Each function takes a pack as pack_bind left it. */
#ifndef TILE_RUNTIME_TUNE_KEY_H
#define TILE_RUNTIME_TUNE_KEY_H

#include "runtime/launch/pack.h"
#include "runtime/tune/results.h"

/* As it is stored, such as "x=float32[:]:ragged by=1 num_warps=4 for 1024". */
const char *tuning_key_format(struct pack *pack);
/* The caller's grid if it may suit only some values of the Constants that are left open, else tile_default_grid. */
tile_grid tuning_key_grid(const struct pack *pack);
/* Of the pack's configs, the newest for this grid, else for the kernel's own; or NULL.
 * It leaves the arguments that were given packed, and sets the pack's `tuning_entry`. */
const struct tuned_config *tuning_key_lookup(struct pack *pack);

#endif

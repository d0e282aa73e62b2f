/* What decides which tuning result a launch uses: all that the caller gave, with extents rounded up to powers of two.
 * Each function takes a pack as pack_bind left it. */
#ifndef TILE_RUNTIME_TUNE_KEY_H
#define TILE_RUNTIME_TUNE_KEY_H

#include "runtime/launch/pack.h"
#include "runtime/tune/results.h"

/* As it is stored, such as "x=float32[:]:ragged by=1 num_warps=4 for 1024". */
const char *situation_spell(struct pack *pack);
/* The caller's grid if it may suit only some values of the Constants that are left open, else tile_default_grid. */
tile_grid situation_grid(const struct pack *pack);
/* Of the pack's winners, the newest for this grid, else for the kernel's own; or NULL.
 * It leaves the arguments that were given packed, and sets the pack's `situation`. */
const struct winner *situation_winner(struct pack *pack);

#endif

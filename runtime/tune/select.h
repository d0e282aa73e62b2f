/* Whether a tuning result may serve a launch. It was found on other extents, scalars or contents, perhaps by another
 * compiler; so one that replaces default Constants first goes on trial, once for each exact set of extents, strides,
 * scalars, overlaps and grid. Each function takes a pack as pack_bind left it, and spoils what situation_winner does.
 */
#ifndef TILE_RUNTIME_TUNE_SELECT_H
#define TILE_RUNTIME_TUNE_SELECT_H

#include "runtime/tune/key.h"

struct choice {
    const struct winner *winner; /* or NULL for the defaults */
    bool is_doubtful;            /* it could not be tried now, so it serves only if the defaults are refused */
    bool is_lasting;             /* the next launch like this one may skip the question */
};

/* For a launch on `stream`. If the pack's grid is one that was offered, it becomes tile_default_grid. */
struct choice verdict_choose(struct pack *pack, void *stream);
/* For compiling, where nothing runs: the winner, unless it has failed its trial. */
const struct winner *verdict_presume(struct pack *pack);
/* The caller has been told that `grid` is what tile_default_grid stands for. That must hold for the defaults too. */
void verdict_offer(struct pack *pack, tile_grid grid);

#endif

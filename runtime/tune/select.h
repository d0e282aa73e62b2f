/* Whether a tuning result may serve a launch. It was found on other extents, scalars or contents, perhaps by another
 * compiler; so one that replaces default Constants is first validated, once for each exact set of extents, strides,
 * scalars, overlaps and grid. Each function takes a pack as pack_bind left it, and spoils what tuning_key_lookup does.
 */
#ifndef TILE_RUNTIME_TUNE_SELECT_H
#define TILE_RUNTIME_TUNE_SELECT_H

#include "runtime/tune/key.h"

struct selection {
    const struct tuned_config *config; /* or NULL for the defaults */
    bool is_unvalidated; /* it could not be validated now, so it serves only if the defaults are refused */
    bool is_cacheable;   /* the next launch like this one may skip the question */
};

/* For a launch on `stream`. If the pack's grid is one given to select_note_grid, it becomes tile_default_grid. */
struct selection select_for_launch(struct pack *pack, void *stream);
/* For compiling, where nothing runs: the tuned config, unless it has failed validation. */
const struct tuned_config *select_for_compile(struct pack *pack);
/* The caller has been told that `grid` is what tile_default_grid stands for. That must hold for the defaults too. */
void select_note_grid(struct pack *pack, tile_grid grid);

#endif

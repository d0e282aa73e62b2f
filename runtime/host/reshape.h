/* NumPy's rules for giving an array another shape. */
#ifndef TILE_RUNTIME_HOST_RESHAPE_H
#define TILE_RUNTIME_HOST_RESHAPE_H

#include <stdbool.h>
#include <stdint.h>

struct axes {
    int rank;
    int64_t *extents, *strides;
};

/* Works out the one extent of `to` that may be -1. False unless the two then have as many elements. */
bool reshape_extents(struct axes from, struct axes to);
/* Fills in the strides of `to`, if a view will do. `size` is an element's, in the unit of the strides. */
bool reshape_strides(struct axes from, struct axes to, int64_t size);

#endif

/* Whether strided arrays have a byte in common. */
#ifndef TILE_RUNTIME_LAUNCH_OVERLAP_H
#define TILE_RUNTIME_LAUNCH_OVERLAP_H

#include <stdbool.h>
#include <stdint.h>

struct strided {
    int64_t item_size;
    int rank;
    const uint64_t *slots; /* the address, each extent, then each stride in bytes */
};

/* Two elements do not count if their first `paired` indices agree, provided that the strides of those axes do.
 * Exact, but true for strides so irregular that the search would take long. */
bool strided_overlap(struct strided x, struct strided y, int paired);

#endif

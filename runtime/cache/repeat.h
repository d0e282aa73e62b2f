/* Most launches repeat a recent one in all but their arrays' addresses. Those skip packing, defaults and @grid, and
 * take the earlier launch's results. This is only a short cut: whatever does not fit it, or finds it busy, goes the
 * long way. */
#ifndef TILE_RUNTIME_CACHE_REPEAT_H
#define TILE_RUNTIME_CACHE_REPEAT_H

#include "runtime/launch/grid.h"

#include <stdatomic.h>

enum { RECALL_BITS = 5, RECALL_WORDS = 96, RECALL_ARRAYS = 10 };

struct recalled_slots {
    size_t count;
    uint64_t words[RECALL_WORDS];
};

/* All that the results depend on, short of how the arrays overlap. */
struct fingerprint {
    size_t count;
    uint64_t words[RECALL_WORDS];
};

struct recollection {
    _Atomic uint64_t hash;   /* spares most misses the flag */
    _Atomic uint64_t missed; /* the hash of the last miss here */
    atomic_flag busy;
    const struct instance *instance;
    tile_grid grid;
    uint64_t overlaps;    /* a bit for each pair of arrays */
    bool needs_distances; /* those pairs must also lie as far apart as `addresses` do */
    struct recalled_array {
        uint64_t slot, low, high; /* the last two from its address */
    } arrays[RECALL_ARRAYS];
    struct recalled_slots slots;
    struct fingerprint fingerprint;
    uint64_t addresses[RECALL_ARRAYS];
};

/* One launch's search. */
struct recall {
    struct generation *generation;
    struct recollection *place; /* NULL unless the launch is worth keeping */
    uint64_t hash;
    size_t array_count;
    const tile_arg *arrays[RECALL_ARRAYS];
    uint64_t addresses[RECALL_ARRAYS];
    uint64_t slots[RECALL_ARRAYS]; /* the first of each array, once a recent launch is found */
    struct fingerprint fingerprint;
};

struct pack;

/* If a recent launch was alike, returns its instance, fills `slots` as a pack would, and replaces a default grid. */
const struct instance *recall_find(struct recall *recall, const tile_instance *request, struct recalled_slots *slots,
                                   tile_grid *grid);
/* For a launch that went the long way, and passed every check. */
void recall_keep(const struct recall *recall, const struct pack *pack, const struct instance *instance, tile_grid grid);

#endif

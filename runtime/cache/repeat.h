/* The repeat-launch cache. Most launches repeat a recent one in all but their arrays' addresses. Those skip packing,
 * defaults and @grid, and take the earlier launch's results. Whatever does not fit an entry, or finds it busy, takes
 * the slow path. */
#ifndef TILE_RUNTIME_CACHE_REPEAT_H
#define TILE_RUNTIME_CACHE_REPEAT_H

#include "runtime/launch/grid.h"

#include <stdatomic.h>

enum { REPEAT_BITS = 5, REPEAT_WORDS = 96, REPEAT_ARRAYS = 10 };

struct repeat_slots {
    size_t count;
    uint64_t words[REPEAT_WORDS];
};

/* All that the results depend on, short of how the arrays overlap. */
struct fingerprint {
    size_t count;
    uint64_t words[REPEAT_WORDS];
};

struct repeat_entry {
    _Atomic uint64_t hash;   /* spares most misses the flag */
    _Atomic uint64_t missed; /* the hash of the last miss here */
    atomic_flag busy;
    const struct instance *instance;
    tile_grid grid;
    uint64_t overlaps;    /* a bit for each pair of arrays */
    bool needs_distances; /* those pairs must also lie as far apart as `addresses` do */
    struct repeat_array {
        uint64_t slot, low, high; /* the last two from its address */
    } arrays[REPEAT_ARRAYS];
    struct repeat_slots slots;
    struct fingerprint fingerprint;
    uint64_t addresses[REPEAT_ARRAYS];
};

/* One launch's search. */
struct repeat_lookup {
    struct generation *generation;
    struct repeat_entry *entry; /* NULL unless the launch is worth keeping */
    uint64_t hash;
    size_t array_count;
    const tile_arg *arrays[REPEAT_ARRAYS];
    uint64_t addresses[REPEAT_ARRAYS];
    uint64_t slots[REPEAT_ARRAYS]; /* the first of each array, once a recent launch is found */
    struct fingerprint fingerprint;
};

struct pack;

/* If a recent launch was alike, returns its instance, fills `slots` as a pack would, and replaces a default grid. */
const struct instance *repeat_cache_find(struct repeat_lookup *lookup, const tile_instance *request,
                                         struct repeat_slots *slots, tile_grid *grid);
/* For a launch that took the slow path, and passed every check. */
void repeat_cache_insert(const struct repeat_lookup *lookup, const struct pack *pack, const struct instance *instance,
                         tile_grid grid);

#endif

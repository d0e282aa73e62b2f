/* Most launches repeat a recent one in all but their arrays' addresses. Those skip packing, defaults and @grid, and
 * take the earlier launch's results. This is only a short cut: whatever does not fit it, or finds it busy, goes the
 * long way. */
#ifndef TILE_RUNTIME_RECALL_H
#define TILE_RUNTIME_RECALL_H

#include "runtime/readers.h"
#include "runtime/tile.h"

enum { RECALL_BITS = 4, RECALL_WORDS = 64, RECALL_ARRAYS = 8 };

/* All that the results depend on, short of how the arrays overlap. */
struct fingerprint {
    struct generation *generation;
    size_t count; /* 0 if the arguments are too many or too intricate */
    uint64_t hash;
    uint64_t words[RECALL_WORDS];
};

struct recalled_slots {
    size_t count;
    uint64_t words[RECALL_WORDS];
};

struct recollection {
    atomic_flag busy;
    const struct instance *instance;
    tile_grid grid;
    uint64_t overlaps; /* a bit for each pair of arrays */
    int array_count;
    struct recalled_array {
        int argument, slot;
        int64_t low, high;
    } arrays[RECALL_ARRAYS];
    struct recalled_slots slots;
    struct fingerprint fingerprint;
};

static inline bool grid_is_default(tile_grid grid)
{
    return grid.x == tile_default_grid().x;
}

static inline bool grid_equal(tile_grid a, tile_grid b)
{
    return a.x == b.x && a.y == b.y && a.z == b.z;
}

struct pack;

/* Takes the fingerprint. If a recent launch had it, returns the instance, fills `slots` as a pack would, and replaces a
 * default grid. `generation` may be NULL. */
const struct instance *recall_find(struct generation *generation, const tile_instance *request,
                                   struct fingerprint *fingerprint, struct recalled_slots *slots, tile_grid *grid);
/* For a launch that went the long way, and passed every check. */
void recall_keep(const struct pack *pack, const tile_instance *request, const struct fingerprint *fingerprint,
                 const struct instance *instance, tile_grid grid);

#endif

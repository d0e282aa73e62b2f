/* A host function's recent plans. A plan does not depend on addresses, so a call with the extents, strides and scalars
 * of a recent one need not run the program. A call that finds the cache busy does run it, rather than wait. */
#ifndef TILE_RUNTIME_HOST_PLAN_CACHE_H
#define TILE_RUNTIME_HOST_PLAN_CACHE_H

#include <stdbool.h>
#include <stdint.h>

struct pack;
struct plan;

/* NULL without memory. */
struct plan_cache *plan_cache_new(void);
void plan_cache_free(struct plan_cache *cache);

/* One call's search. */
struct plan_lookup {
    uint64_t hash;
    bool is_repeat; /* a recent call was alike, so this plan is worth keeping */
};

/* Completes a plan that has its program and its arguments' storages, whose addresses are in the pack. */
bool plan_cache_find(struct plan_lookup *lookup, const struct pack *pack, struct plan *plan);
/* For a plan that has just been made. */
void plan_cache_insert(const struct plan_lookup *lookup, const struct pack *pack, const struct plan *plan);

#endif

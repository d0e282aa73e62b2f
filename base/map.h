/* A hash table from names to pointers, in an arena. */
#ifndef TILE_BASE_MAP_H
#define TILE_BASE_MAP_H

#include "base/arena.h"

/* Zeroed, it is empty. To visit everything, walk `capacity` entries and skip those without a name. */
struct map {
    struct map_entry {
        const char *name;
        void *value;
    } * entries;
    size_t count, capacity;
};

/* NULL when `name` is absent. */
void *map_get(const struct map *map, const char *name);
/* Adds or replaces. `name` is not copied. */
void map_put(struct arena *arena, struct map *map, const char *name, void *value);

#endif

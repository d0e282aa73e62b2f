#include "base/map.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FIRST_CAPACITY = 8 };

/* The entry that holds `name`, or the free one where it belongs. */
static struct map_entry *find_entry(const struct map *map, const char *name)
{
    size_t mask = map->capacity - 1;
    size_t at = XXH3_64bits(name, strlen(name)) & mask;
    while (map->entries[at].name && strcmp(map->entries[at].name, name) != 0)
        at = (at + 1) & mask;
    return &map->entries[at];
}

static void grow(struct arena *arena, struct map *map)
{
    struct map larger = { .count = map->count, .capacity = map->capacity ? 2 * map->capacity : FIRST_CAPACITY };
    larger.entries = ARENA_ARRAY(arena, struct map_entry, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].name)
            *find_entry(&larger, map->entries[i].name) = map->entries[i];
    *map = larger;
}

void *map_get(const struct map *map, const char *name)
{
    return map->count ? find_entry(map, name)->value : NULL;
}

void map_put(struct arena *arena, struct map *map, const char *name, void *value)
{
    if (2 * map->count >= map->capacity)
        grow(arena, map);
    struct map_entry *entry = find_entry(map, name);
    map->count += !entry->name;
    *entry = (struct map_entry){ name, value };
}

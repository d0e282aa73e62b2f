/* Pages for host code. A process may have only some 65,000 mappings, so objects share them. */
#ifndef TILE_RUNTIME_DEVICE_CPU_PAGES_H
#define TILE_RUNTIME_DEVICE_CPU_PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pages {
    uint8_t *start;
    size_t size;
    bool is_file;
    struct pages *next_free;
};

/* Writable ones, or NULL if there is no memory. */
struct pages *pages_take(size_t bytes);
/* Makes them executable instead. False, with errno set, if the system refuses. */
bool pages_seal(struct pages *pages);
/* Replaces sealed pages by a file's copy of them, which starts at `offset`. It fails likewise. */
bool pages_map_file(struct pages *pages, int file, size_t offset);
/* Does nothing to NULL. */
void pages_give_back(struct pages *pages);

#endif

/* What the tuner chose, for one kernel, device and start of a signature. */
#ifndef TILE_RUNTIME_WINNERS_H
#define TILE_RUNTIME_WINNERS_H

#include "runtime/pack.h"

enum { NO_CHOICE = -1 };

struct winners {
    int count;
    struct winner {
        uint64_t situation;
        int *choices; /* a candidate for each of the kernel's tunables, or NO_CHOICE */
    } * items;
};

/* NULL if there is none. */
static inline const int *winners_find(const struct winners *winners, uint64_t situation)
{
    for (int i = 0; i < winners->count; i++)
        if (winners->items[i].situation == situation)
            return winners->items[i].choices;
    return NULL;
}

/* From the disk cache, for a key that starts with `words`; or NULL. */
const struct winners *winners_load(struct task *task, const tile_kernel *kernel, const uint64_t *words, size_t count);
/* `winners` may be NULL. */
const struct winners *winners_copy(struct arena *arena, const tile_kernel *kernel, const struct winners *winners);
/* For launches like the one that `pack` was tuning, in memory and on disk. */
void winners_remember(const struct pack *pack, const int *choices);

#endif

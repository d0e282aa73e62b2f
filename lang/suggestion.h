/* Finds what a misspelt name was meant to be. */
#ifndef TILE_LANG_SUGGESTION_H
#define TILE_LANG_SUGGESTION_H

#include "base/arena.h"

/* Start with `{ .wanted = name }` and offer every candidate. */
struct suggestion {
    const char *wanted, *best;
    int distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
/* "; did you mean 'load'?", or "" when nothing came close. */
const char *suggestion_text(struct arena *arena, const struct suggestion *suggestion);

#endif

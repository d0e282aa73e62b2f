/* Arguments that stand for abstract ones. A host function's launches can be found only by running it. */
#ifndef TILE_RUNTIME_HOST_SAMPLE_H
#define TILE_RUNTIME_HOST_SAMPLE_H

#include "runtime/task.h"

struct sample {
    tile_arg *args; /* a copy of the request's, whose arrays have no memory */
    size_t nargs;
    struct stand_in *stand_ins;
    int stand_in_count;
    int64_t *numbers; /* every extent and scalar that is open */
    int number_count;
    int64_t *known; /* the extents that are not open, which an open one may have to equal */
    int known_count;
};

/* All the numbers start as `number`. */
struct sample sample_new(struct task *task, const tile_instance *request, int64_t number);
/* Brings `args` up to date with `numbers`. Unless `seed` is NULL, each array takes any layout that its words allow. */
void sample_apply(struct sample *sample, uint64_t *seed);

/* A count that another device of this kind may have. */
int sample_multiprocessors(const tile_device *device, uint64_t *seed);
/* Below `limit`. */
uint64_t sample_below(uint64_t *seed, uint64_t limit);

#endif

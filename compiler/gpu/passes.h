/* The GPU back end's passes, in the order in which they run. */
#ifndef TILE_GPU_PASSES_H
#define TILE_GPU_PASSES_H

#include "compiler/job.h"

/* What a kernel does without, one after another, when it needs too much shared memory. */
enum economy {
    NO_ECONOMY,
    NO_PERSISTENCE,   /* the rings then end before the epilogue, which can have their memory */
    NO_EXTRA_BUFFERS, /* for TMA stores and privatized atomics */
    NO_PIPELINE,
};

struct gpu_pass {
    const char *name; /* NULL ends the list */
    bool (*run)(struct job *job);
    enum economy optional; /* the first that leaves it out */
};

/* Those on tile ops, and then those that lower them. */
const struct gpu_pass *gpu_passes(bool lowering);
/* Runs them all. The job's kernel is then one that can be emitted. */
enum economy gpu_lower(struct job *job);

#endif

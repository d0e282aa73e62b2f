/* What the tuner chose for a kernel on a model of device. docs/runtime.md has the stored form, which lasts for ever. */
#ifndef TILE_RUNTIME_TUNE_RESULTS_H
#define TILE_RUNTIME_TUNE_RESULTS_H

#include "runtime/module/module.h"

enum { NO_CHOICE = -1 };

/* Never changes, and lives as long as the module. */
struct winner {
    const struct winner *earlier;
    const char *situation; /* as situation_spell gives it */
    tile_grid grid;        /* the one that its Constants were tried on; tile_default_grid for the kernel's own */
    const int *choices;    /* a candidate for each of the kernel's tunables, or NO_CHOICE */
};

/* From the disk cache, for a kernel of a module that is being loaded. */
void winners_load(struct task *task, tile_kernel *kernel);
/* In memory and on disk. Returns NULL, or a sentence on why the result will not outlast the module. */
const char *winners_remember(struct task *task, tile_kernel *kernel, struct winner winner);

/* The request, with each choice added by name. */
tile_instance winner_request(struct arena *arena, const tile_instance *request, const int *choices);
/* Whether the choices could change what a launch computes. Hints cannot, and without a Constant that has no default
 * there is no launch. */
bool winner_needs_trial(const tile_kernel *kernel, const int *choices);

#endif

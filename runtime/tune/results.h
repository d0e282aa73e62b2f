/* What the tuner chose for a kernel on a model of device. docs/tuning.md has the stored form, which lasts for ever. */
#ifndef TILE_RUNTIME_TUNE_RESULTS_H
#define TILE_RUNTIME_TUNE_RESULTS_H

#include "runtime/module/module.h"

enum { NO_CHOICE = -1 };

/* Never changes, and lives as long as the module. */
struct tuned_config {
    const struct tuned_config *earlier;
    const char *tuning_key; /* as tuning_key_format gives it */
    tile_grid grid;         /* the one that its Constants were tried on; tile_default_grid for the kernel's own */
    const int *choices;     /* a candidate for each of the kernel's tunables, or NO_CHOICE */
};

/* From the disk cache, for a kernel of a module that is being loaded. */
void tuning_results_load(struct task *task, tile_kernel *kernel);
/* In memory and on disk. Returns NULL, or a sentence on why the result will not outlast the module. */
const char *tuning_results_save(struct task *task, tile_kernel *kernel, struct tuned_config config);

void wire_tuning_grid(struct wire *wire, tile_grid *grid);

/* Whether it was found for arrays of these dtypes and ranks. */
bool config_may_serve(struct arena *arena, const struct tuned_config *config, const struct spec_kernel *info,
                      const struct signature *signature);
/* The request, with each choice added by name. */
tile_instance config_request(struct arena *arena, const tile_instance *request, const int *choices);
/* Whether the choices could change what a launch computes. Hints cannot, and without a Constant that has no default
 * there is no launch. */
bool config_needs_validation(const tile_kernel *kernel, const int *choices);

#endif

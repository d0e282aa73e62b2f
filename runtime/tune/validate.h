/* Validation: whether tuned Constants compute what the defaults do, for one launch. Both run on copies of its arrays:
 * first as they are, then with random contents, since zeros or padding can hide a difference. */
#ifndef TILE_RUNTIME_TUNE_VALIDATE_H
#define TILE_RUNTIME_TUNE_VALIDATE_H

#include "runtime/task.h"

enum validation {
    VALIDATION_INCONCLUSIVE, /* these contents show nothing, or there is no room for copies */
    VALIDATION_PASSED,       /* or that only the choices can run, so there is no result to change */
    VALIDATION_FAILED,       /* or that the choices cannot run */
    VALIDATION_NEEDS_HOST,   /* the kernel deals with the host, which would notice or miss the extra launches */
};

/* `choices` is as in struct tuned_config. Waits for `stream`, and delivers what earlier launches reported. */
enum validation validate_config(struct task *task, const tile_instance *request, const int *choices, tile_grid grid,
                                void *stream);

#endif

/* Whether other Constants compute what the defaults do, for one launch. Both run on copies of its arrays: first as
 * they are, then with random contents, since zeros or padding can hide a difference. */
#ifndef TILE_RUNTIME_TUNE_TRIAL_H
#define TILE_RUNTIME_TUNE_TRIAL_H

#include "runtime/task.h"

enum finding {
    FOUND_NOTHING,    /* these contents show nothing, or there is no room for copies */
    FOUND_AGREEMENT,  /* or that only the choices can run, so there is no result to change */
    FOUND_DIFFERENCE, /* or that the choices cannot run */
    FOUND_HOST,       /* the kernel deals with the host, which would notice or miss the extra launches */
};

/* `choices` is as in struct winner. Waits for `stream`, and delivers what earlier launches reported. */
enum finding trial_run(struct task *task, const tile_instance *request, const int *choices, tile_grid grid,
                       void *stream);

#endif

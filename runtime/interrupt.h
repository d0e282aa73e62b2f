/* Asking the host, through the function that it gave tile_set_interrupt, whether this thread's call should stop. */
#ifndef TILE_RUNTIME_INTERRUPT_H
#define TILE_RUNTIME_INTERRUPT_H

#include "runtime/error.h"

#include <semaphore.h>
#include <stdbool.h>
#include <time.h>

enum { INTERRUPT_MILLISECONDS = 50 }; /* between two questions */

#define FAIL_INTERRUPTED(err) FAIL(err, TILE_EINTERRUPT, "interrupted")

/* Whether this thread has such a function. */
bool interrupt_is_possible(void);
/* Whether it has, and it is time to ask again. */
bool interrupt_is_due(void);
/* Asks, if that is due. The host may say yes only once, so the caller must act on it. */
bool interrupt_is_wanted(void);
/* When a timed wait should end, to ask again. */
struct timespec interrupt_deadline(void);
/* Takes one from `done`; or gives up, with false, once an interrupt is wanted. */
bool interrupt_wait(sem_t *done);

/* A clock that moves in steps of a few milliseconds, and costs next to nothing to read. */
int64_t coarse_milliseconds(void);

#endif

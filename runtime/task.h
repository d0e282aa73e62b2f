/* The work of one public call: scratch memory, and a way out that releases whatever the call holds. */
#ifndef TILE_RUNTIME_TASK_H
#define TILE_RUNTIME_TASK_H

#include "runtime/error.h"

#include <pthread.h>
#include <stdbool.h>

struct task {
    struct arena arena; /* asks for no memory until it is used */
    tile_error *err;
    tile_status status;
    struct cleanup *cleanups;
};

typedef void task_work(struct task *task, void *context);

tile_status task_run(task_work *work, void *context, tile_error *err);
/* Runs `work` and its cleanups, and stops a failure from going further. What it allocated stays. */
tile_status task_attempt(struct task *task, task_work *work, void *context);
/* The same, for work whose failure is no error: only an interrupt, or running out of memory, goes further. */
tile_status task_try(struct task *task, task_work *work, void *context);

PRINTF_LIKE(3, 4)
__attribute__((cold)) _Noreturn void task_fail(struct task *task, tile_status status, const char *format, ...);
/* For a failure that the task's `err` describes already. */
__attribute__((cold)) _Noreturn void task_abandon(struct task *task, tile_status status);

static inline void task_check(struct task *task, tile_status status)
{
    if (status != TILE_OK)
        task_abandon(task, status);
}

/* Fails the task if the host wants it interrupted. */
void task_poll(struct task *task);

/* Calls `release` when the work ends, in whatever way. The last one deferred goes first. */
void task_defer(struct task *task, void (*release)(void *resource), void *resource);
/* Runs the last one deferred now. */
void task_release(struct task *task);
/* Holds `lock` until task_release. Meanwhile `guarded`, if not NULL, can be allocated from. */
void task_lock(struct task *task, pthread_mutex_t *lock, struct arena *guarded);

/* Hands a copy of the bytes to the library's caller. */
void task_output(struct task *task, const void *bytes, size_t size, tile_buffer *output);

const char *copy_string(struct arena *arena, const char *string);
const char **copy_strings(struct arena *arena, const char *const *strings, int count);

double seconds_now(void);

#endif

#include "runtime/task.h"

#include "runtime/interrupt.h"
#include "runtime/module/background.h"

#include <stdlib.h>
#include <time.h>

struct cleanup {
    struct cleanup *previous;
    void (*release)(void *resource);
    void *resource;
};

static tile_status catch_failure(struct task *task, task_work *work, void *context)
{
    jmp_buf unwind;
    task->arena.unwind = &unwind;
    switch (setjmp(unwind)) {
    case 0:
        work(task, context);
        return TILE_OK;
    case UNWIND_NO_MEMORY:
        return FAIL_NO_MEMORY(task->err);
    default:
        return task->status;
    }
}

tile_status task_attempt(struct task *task, task_work *work, void *context)
{
    jmp_buf *outer = task->arena.unwind;
    const struct cleanup *mark = task->cleanups;
    tile_status status = catch_failure(task, work, context);
    task->arena.unwind = outer;
    while (task->cleanups != mark)
        task_release(task);
    return status;
}

tile_status task_try(struct task *task, task_work *work, void *context)
{
    tile_error *err = task->err;
    task->err = NULL;
    tile_status status = task_attempt(task, work, context);
    task->err = err;
    if (status == TILE_ENOMEM)
        arena_unwind(&task->arena, UNWIND_NO_MEMORY);
    if (status == TILE_EINTERRUPT)
        task_abandon(task, FAIL_INTERRUPTED(err));
    return status;
}

tile_status task_run(task_work *work, void *context, tile_error *err)
{
    struct task task = { .err = err };
    tile_status status = task_attempt(&task, work, context);
    background_free(&task.arena);
    return status;
}

void task_abandon(struct task *task, tile_status status)
{
    task->status = status;
    arena_unwind(&task->arena, UNWIND_ERROR);
}

void task_fail(struct task *task, tile_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_vset(task->err, status, format, arguments);
    va_end(arguments);
    task_abandon(task, status);
}

void task_poll(struct task *task)
{
    if (interrupt_is_wanted())
        task_abandon(task, FAIL_INTERRUPTED(task->err));
}

void task_defer(struct task *task, void (*release)(void *resource), void *resource)
{
    struct cleanup *cleanup = malloc(sizeof *cleanup);
    if (!cleanup) {
        release(resource);
        arena_unwind(&task->arena, UNWIND_NO_MEMORY);
    }
    *cleanup = (struct cleanup){ task->cleanups, release, resource };
    task->cleanups = cleanup;
}

void task_release(struct task *task)
{
    struct cleanup *cleanup = task->cleanups;
    task->cleanups = cleanup->previous;
    cleanup->release(cleanup->resource);
    free(cleanup);
}

static void unlock(void *lock)
{
    pthread_mutex_unlock(lock);
}

void task_lock(struct task *task, pthread_mutex_t *lock, struct arena *guarded)
{
    pthread_mutex_lock(lock);
    task_defer(task, unlock, lock);
    if (guarded)
        guarded->unwind = task->arena.unwind;
}

void task_output(struct task *task, const void *bytes, size_t size, tile_buffer *output)
{
    char *data = malloc(size + 1);
    if (!data)
        arena_unwind(&task->arena, UNWIND_NO_MEMORY);
    memcpy(data, bytes, size);
    data[size] = '\0';
    *output = (tile_buffer){ data, size };
}

void tile_buffer_free(tile_buffer *buffer)
{
    if (!buffer)
        return;
    free(buffer->data);
    *buffer = (tile_buffer){ NULL, 0 };
}

const char *copy_string(struct arena *arena, const char *string)
{
    return arena_string(arena, string, strlen(string));
}

const char **copy_strings(struct arena *arena, const char *const *strings, int count)
{
    const char **copies = ARENA_ARRAY(arena, const char *, count);
    for (int i = 0; i < count; i++)
        copies[i] = copy_string(arena, strings[i]);
    return copies;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

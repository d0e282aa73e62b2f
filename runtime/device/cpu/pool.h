/* Threads that worker_main with a launch. They start when first needed, and again in the child of a fork. */
#ifndef TILE_RUNTIME_DEVICE_CPU_POOL_H
#define TILE_RUNTIME_DEVICE_CPU_POOL_H

#include <stddef.h>
#include <stdint.h>

/* Memory that one thread keeps from one launch to the next. The pool frees a worker's `bytes`. */
struct scratch {
    void *bytes;
    size_t size;
};

typedef void pool_work(void *context, struct scratch *scratch);

/* NULL if out of memory. */
struct pool *pool_new(int max_workers);
void pool_free(struct pool *pool);

/* Calls `work` on this thread, with `own`, and on any of up to `workers` others that arrive before that call returns;
 * then waits for them, calling `idle` now and then. None arrives while another thread has the pool. */
void pool_run(struct pool *pool, int workers, pool_work *work, void (*idle)(void *context), void *context,
              struct scratch *own);

/* For a thread that is waiting for another, and has asked `round` times. */
void pool_relax(int32_t round);

#endif

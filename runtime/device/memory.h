/* The memory that tile_alloc hands out. */
#ifndef TILE_RUNTIME_DEVICE_MEMORY_H
#define TILE_RUNTIME_DEVICE_MEMORY_H

#include "runtime/task.h"

/* Memory that is freed when the task's work ends; NULL for zero bytes. */
void *memory_scratch(struct task *task, tile_device *device, size_t bytes);
/* Memory that is not zeroed, for the work queued on `stream` from now until it is given back. `bytes` is not zero. */
tile_status memory_borrow(tile_device *device, size_t bytes, void *stream, void **memory, tile_error *err);
void memory_give_back(tile_device *device, void *memory, void *stream);
/* In the stream's order. */
tile_status memory_zero(tile_device *device, void *memory, size_t bytes, void *stream, tile_error *err);
/* Forgets whatever the caller has not freed. */
void memory_close(tile_device *device);

#endif

/* The memory that tile_alloc hands out. */
#ifndef TILE_RUNTIME_DEVICE_MEMORY_H
#define TILE_RUNTIME_DEVICE_MEMORY_H

#include "runtime/task.h"

/* Memory that is freed when the task's work ends; NULL for zero bytes. */
void *memory_scratch(struct task *task, tile_device *device, size_t bytes);
/* Forgets whatever the caller has not freed. */
void memory_close(tile_device *device);

#endif

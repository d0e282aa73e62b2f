/* The buffers that print and assert write to, and handing what is in them to the caller. */
#ifndef TILE_RUNTIME_REPORTS_H
#define TILE_RUNTIME_REPORTS_H

#include "runtime/codes.h"

/* Of a buffer, in whole pages. */
size_t reports_size(const struct report_table *table);
/* An empty buffer, for free(). */
struct report_header *reports_allocate(struct task *task, const struct report_table *table);
/* Passes on what a finished launch printed, then fails the task if an assert did. */
void reports_deliver(struct task *task, const struct cached_code *cached, struct report_header *buffer);

/* These two are for devices that queue launches, where each piece of code has a buffer of its own. */
bool reports_pending(const struct cached_code *cached);
tile_status reports_collect(tile_device *device, void *stream, tile_error *err);

#endif

/* The buffers that print and assert write to, and handing what is in them to the caller. */
#ifndef TILE_RUNTIME_LAUNCH_REPORTS_H
#define TILE_RUNTIME_LAUNCH_REPORTS_H

#include "runtime/cache/code.h"

enum { MAX_WATCHED = 64 };

/* Where a launch looks for earlier failures. The first pieces of code that can fail are pinned, so it takes no lock. */
struct failure_poll {
    atomic_int count; /* of all such code that was launched; the device's lock guards changes */
    const volatile struct report_header *buffers[MAX_WATCHED];
    _Atomic double next_search; /* the time at which to look at the rest */
};

/* Of a buffer, in whole pages. */
size_t reports_size(const struct report_table *table);
/* An empty buffer, for free(). */
struct report_header *reports_allocate(struct task *task, const struct report_table *table);
/* Passes on what a finished launch printed, or `quietly` drops it; then fails the task if an assert did. */
void reports_deliver(struct task *task, const struct cached_code *cached, struct report_header *buffer, bool quietly);

/* The rest is for devices that queue launches, where each piece of code has a buffer of its own. */
bool reports_pending(const struct cached_code *cached);
tile_status reports_collect(tile_device *device, void *stream, tile_error *err);
/* Before code with a buffer is first launched. */
void reports_watch(struct cached_code *cached);
/* Collects if a failure has arrived, unless `stream` is capturing; `note` is added to the message. */
tile_status reports_check(tile_device *device, void *stream, const char *note, tile_error *err);

#endif

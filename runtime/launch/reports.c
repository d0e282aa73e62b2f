#include "runtime/launch/reports.h"

#include "runtime/device/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PRINT_BYTES = 8 << 20 };
/* For each buffer, between two searches of them all: about a hundred times what it costs to look at one. */
#define SECONDS_BETWEEN_SEARCHES 5e-7

struct outcomes {
    struct text output, failure;
};

size_t reports_size(const struct report_table *table)
{
    return table->prints ? PRINT_BYTES : (size_t)getpagesize();
}

struct report_header *reports_allocate(struct task *task, const struct report_table *table)
{
    struct report_header *buffer = aligned_alloc(getpagesize(), reports_size(table));
    if (!buffer)
        arena_unwind(&task->arena, UNWIND_NO_MEMORY);
    *buffer = (struct report_header){ .capacity = (reports_size(table) - sizeof *buffer) / sizeof(uint64_t) };
    return buffer;
}

/* Keeps only the first failure. */
static void drain(struct outcomes *outcomes, const struct report_table *table, struct report_header *buffer)
{
    if (buffer->used && !report_format_output(&outcomes->output, table, buffer, (const uint64_t *)(buffer + 1)))
        text_printf(&outcomes->output, "[output was dropped: a kernel can print %d MiB of values at a time]\n",
                    PRINT_BYTES >> 20);
    if (buffer->failures && !outcomes->failure.length)
        report_format_failure(&outcomes->failure, table, buffer);
    *buffer = (struct report_header){ .capacity = buffer->capacity };
}

static void hand_over(struct task *task, const tile_device *device, const struct outcomes *outcomes)
{
    if (outcomes->output.length)
        device->options.print(device->options.print_context, outcomes->output.chars, outcomes->output.length);
    if (outcomes->failure.length)
        task_fail(task, TILE_EASSERT, "%s", outcomes->failure.chars);
}

void reports_deliver(struct task *task, const struct cached_code *cached, struct report_header *buffer, bool quietly)
{
    struct outcomes outcomes = { { .arena = &task->arena }, { .arena = &task->arena } };
    if (quietly)
        buffer->used = 0;
    drain(&outcomes, &cached->reports, buffer);
    hand_over(task, cached->device, &outcomes);
}

bool reports_pending(const struct cached_code *cached)
{
    const volatile struct report_header *buffer = cached->report_buffer;
    return buffer && (buffer->used || buffer->failures);
}

struct collection {
    tile_device *device;
    void *stream;
};

static void collect(struct task *task, void *context)
{
    const struct collection *collection = context;
    tile_device *device = collection->device;
    struct outcomes outcomes = { { .arena = &task->arena }, { .arena = &task->arena } };
    /* Another stream may still be writing to the same buffer. */
    task_check(task, device->memory->synchronize(device->backend, collection->stream, true, task->err));
    task_lock(task, &device->lock, NULL);
    for (struct cached_code *cached = device->code_cache.reporting; cached; cached = cached->next_reporting)
        if (reports_pending(cached))
            drain(&outcomes, &cached->reports, cached->report_buffer);
    task_release(task);
    hand_over(task, device, &outcomes);
}

tile_status reports_collect(tile_device *device, void *stream, tile_error *err)
{
    pthread_mutex_lock(&device->lock);
    const struct cached_code *cached = device->code_cache.reporting;
    while (cached && !reports_pending(cached))
        cached = cached->next_reporting;
    pthread_mutex_unlock(&device->lock);
    return cached ? task_run(collect, &(struct collection){ device, stream }, err) : TILE_OK;
}

void reports_watch(struct cached_code *cached)
{
    tile_device *device = cached->device;
    struct failure_poll *failure_poll = &device->failure_poll;
    pthread_mutex_lock(&device->lock);
    if (!cached->watched && failure_poll->count < MAX_WATCHED) {
        cached->pinned = true;
        failure_poll->buffers[failure_poll->count] = cached->report_buffer;
    }
    failure_poll->count += !cached->watched && failure_poll->count <= MAX_WATCHED;
    cached->watched = true;
    pthread_mutex_unlock(&device->lock);
}

static bool search_for_failure(tile_device *device)
{
    double now = seconds_now();
    if (now < device->failure_poll.next_search || pthread_mutex_trylock(&device->lock) != 0)
        return false;
    uint64_t failures = 0, count = 0;
    for (const struct cached_code *cached = device->code_cache.reporting; cached;
         cached = cached->next_reporting, count++)
        failures |= ((const volatile struct report_header *)cached->report_buffer)->failures;
    pthread_mutex_unlock(&device->lock);
    device->failure_poll.next_search = now + (double)count * SECONDS_BETWEEN_SEARCHES;
    return failures;
}

static bool any_has_failed(tile_device *device)
{
    int count = device->failure_poll.count;
    uint64_t failures = 0;
    for (int i = 0; i < count && i < MAX_WATCHED; i++)
        failures |= device->failure_poll.buffers[i]->failures;
    return failures || (count > MAX_WATCHED && search_for_failure(device));
}

tile_status reports_check(tile_device *device, void *stream, const char *note, tile_error *err)
{
    if (!any_has_failed(device) || device->memory->capturing(device->backend, stream))
        return TILE_OK;
    tile_status status = reports_collect(device, stream, err);
    size_t length = status == TILE_EASSERT && err ? strlen(err->message) : 0;
    if (length)
        snprintf(err->message + length, sizeof err->message - length, "%s", note);
    return status;
}

tile_status tile_device_check(tile_device *device, int wait, tile_error *err)
{
    if (!device)
        return FAIL(err, TILE_EARG, "the device is NULL");
    if (!device->failure_poll.count)
        return TILE_OK;
    if (!wait)
        return reports_check(device, NULL, "", err);
    TRY(device->memory->synchronize(device->backend, NULL, true, err));
    return reports_collect(device, NULL, err);
}

#include "runtime/cache/code.h"

#include "runtime/device/context.h"
#include "runtime/interrupt.h"
#include "runtime/launch/reports.h"

#include <search.h>
#include <stdlib.h>

enum { MAX_IDLE = 256 };

static int by_hash(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct ir_hash));
}

static void destroy(void *code)
{
    struct cached_code *cached = code;
    struct device *backend = cached->device->backend;
    if (cached->ready && cached->function.entry)
        object_unload(&cached->function);
    else if (cached->ready && backend && !cached->is_def)
        backend->ops->unload(backend, cached->program);
    free(cached->report_buffer);
    free(cached->storage);
    free(cached);
}

void code_cache_open(struct code_cache *code_cache)
{
    *code_cache = (struct code_cache){ .changed = PTHREAD_COND_INITIALIZER };
    TAILQ_INIT(&code_cache->idle);
}

void code_cache_close(tile_device *device)
{
    tdestroy(device->code_cache.tree, destroy);
    pthread_cond_destroy(&device->code_cache.changed);
}

static void leave_idle(struct code_cache *code_cache, struct cached_code *cached)
{
    TAILQ_REMOVE(&code_cache->idle, cached, idle_link);
    code_cache->idle_count--;
}

static struct cached_code *evict_oldest(tile_device *device)
{
    struct cached_code *oldest = TAILQ_FIRST(&device->code_cache.idle);
    while (oldest && reports_pending(oldest))
        oldest = TAILQ_NEXT(oldest, idle_link);
    if (!oldest)
        return NULL;
    leave_idle(&device->code_cache, oldest);
    struct cached_code **link = &device->code_cache.reporting;
    while (oldest->report_buffer && *link != oldest)
        link = &(*link)->next_reporting;
    if (oldest->report_buffer)
        *link = oldest->next_reporting;
    device->stats.entries--;
    return oldest;
}

void code_cache_release(struct cached_code *cached)
{
    tile_device *device = cached->device;
    struct code_cache *code_cache = &device->code_cache;
    struct cached_code *unwanted = NULL;
    pthread_mutex_lock(&device->lock);
    if (!cached->ready) {
        unwanted = cached;
        pthread_cond_broadcast(&code_cache->changed);
    } else if (--cached->references == 0 && !cached->pinned) {
        TAILQ_INSERT_TAIL(&code_cache->idle, cached, idle_link);
        unwanted = ++code_cache->idle_count > MAX_IDLE ? evict_oldest(device) : NULL;
    }
    if (unwanted)
        tdelete(unwanted, &code_cache->tree, by_hash);
    pthread_mutex_unlock(&device->lock);
    if (unwanted)
        destroy(unwanted);
}

void code_cache_drop_idle(tile_device *device)
{
    for (;;) {
        pthread_mutex_lock(&device->lock);
        struct cached_code *unwanted = evict_oldest(device);
        if (unwanted)
            tdelete(unwanted, &device->code_cache.tree, by_hash);
        pthread_mutex_unlock(&device->lock);
        if (!unwanted)
            return;
        destroy(unwanted);
    }
}

void code_cache_retain(struct cached_code *cached)
{
    pthread_mutex_lock(&cached->device->lock);
    cached->references++;
    pthread_mutex_unlock(&cached->device->lock);
}

static struct cached_code *add_unready(tile_device *device, struct ir_hash hash)
{
    struct cached_code *cached = malloc(sizeof *cached);
    if (!cached)
        return NULL;
    *cached = (struct cached_code){ .hash = hash, .device = device, .references = 1 };
    if (tsearch(cached, &device->code_cache.tree, by_hash))
        return cached;
    free(cached);
    return NULL;
}

static void release_claim(void *cached)
{
    code_cache_release(cached);
}

struct cached_code *code_cache_claim(struct task *task, tile_device *device, struct ir_hash hash)
{
    struct code_cache *code_cache = &device->code_cache;
    struct cached_code **found;
    pthread_mutex_lock(&device->lock);
    while ((found = tfind(&hash, &code_cache->tree, by_hash)) && !(*found)->ready) {
        struct timespec deadline = interrupt_deadline();
        pthread_cond_timedwait(&code_cache->changed, &device->lock, &deadline);
        pthread_mutex_unlock(&device->lock);
        task_poll(task);
        pthread_mutex_lock(&device->lock);
    }
    struct cached_code *cached = found ? *found : add_unready(device, hash);
    if (found && cached->references++ == 0 && !cached->pinned)
        leave_idle(code_cache, cached);
    device->stats.memory_hits += found != NULL;
    pthread_mutex_unlock(&device->lock);
    if (!cached)
        arena_unwind(&task->arena, UNWIND_NO_MEMORY);
    task_defer(task, release_claim, cached);
    return cached;
}

static const char *store_bytes(char **next, const void *bytes, size_t size)
{
    char *stored = memcpy(*next, bytes, size);
    stored[size] = '\0';
    *next += size + 1;
    return stored;
}

static bool copy_in(struct cached_code *cached, const struct code *code, const struct report_table *reports)
{
    size_t table = (reports->count / 2 + 1) * 2 * sizeof(char *); /* keeps the bytes after it aligned */
    size_t total = table + code->size + 1 + strlen(code->entry) + 1;
    for (int i = 0; i < reports->count; i++)
        total += strlen(reports->messages[i]) + 1;
    const char **messages = cached->storage = malloc(total);
    if (!messages)
        return false;
    char *next = (char *)cached->storage + table;
    cached->code = *code;
    cached->code.bytes = store_bytes(&next, code->bytes, code->size);
    cached->code.entry = store_bytes(&next, code->entry, strlen(code->entry));
    for (int i = 0; i < reports->count; i++)
        messages[i] = store_bytes(&next, reports->messages[i], strlen(reports->messages[i]));
    cached->reports = (struct report_table){ reports->count, messages, reports->prints };
    return true;
}

static tile_status load(struct cached_code *cached, tile_error *err)
{
    struct device *backend = cached->device->backend;
    if (!cached->is_def)
        return backend ? backend->ops->load(backend, &cached->code, &cached->program, err) : TILE_OK;
    bool is_for_host = cached->device->target.kind == TARGET_CPU;
    return is_for_host ? object_load(&cached->function, &cached->code, NULL, 0, err) : TILE_OK;
}

void code_cache_publish(struct task *task, struct cached_code *cached, const struct code *code,
                        const struct report_table *reports, enum code_origin origin, double started)
{
    tile_device *device = cached->device;
    if (!copy_in(cached, code, reports))
        arena_unwind(&task->arena, UNWIND_NO_MEMORY);
    if (reports->count && device->memory)
        cached->report_buffer = reports_allocate(task, reports);
    task_check(task, load(cached, task->err));

    pthread_mutex_lock(&device->lock);
    cached->ready = true;
    if (cached->report_buffer) {
        cached->next_reporting = device->code_cache.reporting;
        device->code_cache.reporting = cached;
    }
    device->stats.entries++;
    device->stats.compiled += origin == CODE_COMPILED;
    device->stats.disk_hits += origin == CODE_STORED;
    device->stats.compile_seconds += origin == CODE_COMPILED ? seconds_now() - started : 0;
    pthread_cond_broadcast(&device->code_cache.changed);
    pthread_mutex_unlock(&device->lock);
}

#include "runtime/cache/instances.h"

#include "runtime/host/plan_cache.h"
#include "runtime/module/module.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { FIRST_SLOTS = 16, ENTRIES_PER_INSTANCE = 16 };
enum { FEWEST_TO_EVICT = 256, SPARE_BYTES = 64 << 20 };

static void place(struct entry_table *table, struct entry *entry)
{
    size_t slot = entry->key.hash;
    while (table->slots[slot & table->mask])
        slot++;
    atomic_store_explicit(&table->slots[slot & table->mask], entry, memory_order_release);
}

/* Readers may go on with the old table, which stays in the arena. */
static void enlarge(struct generation *generation)
{
    struct entry_table *old = generation->table;
    size_t slots = old ? 2 * (old->mask + 1) : FIRST_SLOTS;
    struct entry_table *table = arena_alloc(&generation->arena, 1, sizeof *table + slots * sizeof *table->slots);
    table->mask = slots - 1;
    for (size_t i = 0; old && i <= old->mask; i++)
        if (old->slots[i])
            place(table, old->slots[i]);
    atomic_store_explicit(&generation->table, table, memory_order_release);
}

static void generation_free(struct generation *generation)
{
    if (!generation)
        return;
    struct entry_table *table = generation->table;
    for (size_t i = 0; table && i <= table->mask; i++) {
        const struct entry *entry = table->slots[i];
        if (entry && entry->key.kind == ENTRY_INSTANCE)
            code_cache_release(entry->instance.code);
    }
    plan_cache_free(generation->plans);
    arena_free(&generation->arena);
    free(generation);
}

static void free_unless_started(void *holder)
{
    generation_free(*(struct generation **)holder);
}

struct generation *generation_start(struct task *task, tile_kernel *kernel)
{
    struct generation **fresh = ARENA_NEW(&task->arena, struct generation *), *current = NULL;
    task_defer(task, free_unless_started, fresh);
    if (!(*fresh = calloc(1, sizeof **fresh)) || (kernel->info.is_host && !((*fresh)->plans = plan_cache_new())))
        arena_unwind(&task->arena, UNWIND_NO_MEMORY);
    (*fresh)->arena.unwind = task->arena.unwind;
    enlarge(*fresh);
    (*fresh)->kernel = kernel;
    tile_device *device = kernel->module->device;
    pthread_mutex_lock(&device->lock);
    if (atomic_compare_exchange_strong(&kernel->generation, &current, *fresh)) {
        current = *fresh;
        *fresh = NULL;
        LIST_INSERT_HEAD(&device->current, current, current_link);
    }
    pthread_mutex_unlock(&device->lock);
    task_release(task);
    return current;
}

struct entry *generation_reserve(struct task *task, tile_kernel *kernel, struct generation *generation,
                                 const struct entry_key *key)
{
    task_lock(task, &kernel->lock, &generation->arena);
    if (2 * (generation->entry_count + 1) > generation->table->mask)
        enlarge(generation);
    struct entry *entry = ARENA_NEW(&generation->arena, struct entry);
    entry->key = *key;
    entry->key.words = arena_copy(&generation->arena, key->words, key->count, sizeof *key->words);
    return entry;
}

/* With the device's lock held. */
static void retire(tile_device *device, struct generation *generation)
{
    generation->kernel->generation = NULL;
    LIST_REMOVE(generation, current_link);
    generation->awaited = UINT64_MAX;
    generation->next_retired = device->retired;
    device->retired = generation;
}

static void retire_if_full(tile_kernel *kernel, struct generation *generation)
{
    tile_device *device = kernel->module->device;
    size_t limit = device->options.max_instances;
    if (generation->instance_count <= limit && generation->entry_count / ENTRIES_PER_INSTANCE <= limit)
        return;
    pthread_mutex_lock(&device->lock);
    bool is_current = kernel->generation == generation;
    if (is_current)
        retire(device, generation);
    pthread_mutex_unlock(&device->lock);
    if (is_current)
        device_log(device, "%s has more than %zu instances in memory: starting afresh", kernel->info.name, limit);
}

bool generations_evict(tile_device *device)
{
    pthread_mutex_lock(&device->lock);
    bool is_due = device->instances_since_eviction >= FEWEST_TO_EVICT;
    while (is_due && !LIST_EMPTY(&device->current))
        retire(device, LIST_FIRST(&device->current));
    if (is_due)
        device->instances_since_eviction = 0;
    pthread_mutex_unlock(&device->lock);
    if (!is_due)
        return false;
    device_log(device, "memory is short: every kernel starts afresh");
    generations_collect(device);
    code_cache_drop_idle(device);
    return true;
}

/* Tries for what the next compiles may need. No page is touched. */
static bool system_has_room(void)
{
    void *probe = mmap(NULL, SPARE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe != MAP_FAILED && munmap(probe, SPARE_BYTES) == 0;
}

static void count_instance(tile_device *device)
{
    pthread_mutex_lock(&device->lock);
    size_t count = ++device->instances_since_eviction;
    pthread_mutex_unlock(&device->lock);
    if (count >= FEWEST_TO_EVICT && !system_has_room())
        generations_evict(device);
}

struct entry *generation_publish(struct task *task, tile_kernel *kernel, struct generation *generation,
                                 struct entry *entry)
{
    struct entry *earlier = generation_find(generation, entry->key);
    if (!earlier) {
        if (entry->key.kind == ENTRY_INSTANCE)
            code_cache_retain(entry->instance.code);
        generation->instance_count += entry->key.kind == ENTRY_INSTANCE || entry->key.kind == ENTRY_PROGRAM;
        place(generation->table, entry);
        generation->entry_count++;
        retire_if_full(kernel, generation);
    }
    task_release(task);
    if (!earlier && entry->key.kind == ENTRY_INSTANCE)
        count_instance(kernel->module->device);
    generations_collect(kernel->module->device);
    return earlier ? earlier : entry;
}

void generation_drop(tile_kernel *kernel)
{
    tile_device *device = kernel->module->device;
    pthread_mutex_lock(&device->lock);
    struct generation *generation = kernel->generation;
    if (generation)
        LIST_REMOVE(generation, current_link);
    pthread_mutex_unlock(&device->lock);
    generation_free(generation);
}

void generations_collect(tile_device *device)
{
    struct generation *unread = NULL;
    pthread_mutex_lock(&device->lock);
    uint64_t busy = device->retired ? rcu_busy(&device->rcu) : 0;
    for (struct generation **link = &device->retired; *link;) {
        struct generation *generation = *link;
        if (generation->awaited &= busy) {
            link = &generation->next_retired;
            continue;
        }
        *link = generation->next_retired;
        generation->next_retired = unread;
        unread = generation;
    }
    pthread_mutex_unlock(&device->lock);
    for (struct generation *next; unread; unread = next) {
        next = unread->next_retired;
        generation_free(unread);
    }
}

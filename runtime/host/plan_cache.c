#include "runtime/host/plan_cache.h"

#include "runtime/host/plan.h"

#include <stdlib.h>

enum { SET_BITS = 4, WAYS = 4, INLINE_WORDS = 384, MAX_WORDS = 1 << 16 };
enum { STORAGE_WORDS = sizeof(struct storage) / sizeof(uint64_t) };

struct kept_plan {
    const struct host_program *program; /* NULL if there is none */
    int multiprocessors;
    uint32_t command_count;
    size_t outcome;
    size_t slots, tables, commands, storages; /* so many of each are in the words, in this order */
    uint64_t *large;                          /* the words, unless they fit here */
    uint64_t words[INLINE_WORDS];
};

struct plan_set {
    atomic_flag busy;
    unsigned next_way, next_miss;
    uint64_t hashes[WAYS], missed[WAYS];
    struct kept_plan ways[WAYS];
};

struct plan_cache {
    struct plan_set sets[1 << SET_BITS];
};

struct plan_cache *plan_cache_new(void)
{
    return calloc(1, sizeof(struct plan_cache));
}

void plan_cache_free(struct plan_cache *cache)
{
    for (int i = 0; cache && i < WAYS << SET_BITS; i++)
        free(cache->sets[i / WAYS].ways[i % WAYS].large);
    free(cache);
}

static size_t slot_count(const struct pack *pack)
{
    return pack->slots.count - HEADER_WORDS;
}

static inline uint64_t mix(uint64_t hash, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = (hash << 7 | hash >> 57) + words[i];
    return hash;
}

/* Threads mostly keep out of each other's way, since each has its own order of sets. */
static struct plan_set *try_lock(const struct pack *pack, uint64_t hash)
{
    uint64_t index = (hash + (uint64_t)pthread_self()) * HASH_MULTIPLIER >> (64 - SET_BITS);
    struct plan_set *set = &pack->generation->plans->sets[index];
    return atomic_flag_test_and_set_explicit(&set->busy, memory_order_acquire) ? NULL : set;
}

static void unlock(struct plan_set *set)
{
    atomic_flag_clear_explicit(&set->busy, memory_order_release);
}

static const uint64_t *words_of(const struct kept_plan *kept)
{
    return kept->large ? kept->large : kept->words;
}

static bool matches(const struct kept_plan *kept, const struct pack *pack, const struct plan *plan)
{
    const uint64_t *words = words_of(kept);
    return kept->program == plan->program && kept->multiprocessors == pack->multiprocessors &&
           kept->slots == slot_count(pack) && kept->tables == pack->tables.count &&
           memcmp(words, pack_slots(pack), kept->slots * sizeof *words) == 0 &&
           (!kept->tables || memcmp(words + kept->slots, pack->tables.items, kept->tables * sizeof *words) == 0);
}

static void restore(const struct kept_plan *kept, struct plan *plan)
{
    const uint64_t *words = words_of(kept) + kept->slots + kept->tables;
    memcpy(plan->commands.items, words, kept->commands * sizeof *words);
    memcpy(plan->storages + plan->storage_count, words + kept->commands, kept->storages * sizeof *plan->storages);
    plan->commands.count = kept->commands;
    plan->storage_count += kept->storages;
    plan->command_count = kept->command_count;
    plan->outcome = kept->outcome;
}

bool plan_cache_find(struct plan_lookup *lookup, const struct pack *pack, struct plan *plan)
{
    uint64_t hash = mix((uintptr_t)plan->program, pack_slots(pack), slot_count(pack));
    lookup->hash = hash = mix(hash, pack->tables.items, pack->tables.count);
    lookup->is_repeat = false;
    for (struct plan_set *set; (set = try_lock(pack, hash));) {
        const struct kept_plan *kept = NULL;
        for (int i = 0; i < WAYS && !kept; i++) {
            kept = set->hashes[i] == hash && matches(&set->ways[i], pack, plan) ? &set->ways[i] : NULL;
            lookup->is_repeat |= set->missed[i] == hash;
        }
        size_t commands = kept ? kept->commands : 0, storages = plan->storage_count + (kept ? kept->storages : 0);
        bool fits = commands <= plan->commands.capacity && storages <= plan->storage_room;
        /* Only a call that comes a second time is kept, so one with new extents costs little and displaces nothing. */
        if (!kept && !lookup->is_repeat)
            set->missed[set->next_miss++ % WAYS] = hash;
        if (kept && fits)
            restore(kept, plan);
        unlock(set);
        if (fits)
            return kept;
        /* These may fail the task, so the set is let go first, and looked at again. */
        words_reserve(&plan->commands, commands);
        plan_reserve_storages(plan, storages);
    }
    return false;
}

void plan_cache_insert(const struct plan_lookup *lookup, const struct pack *pack, const struct plan *plan)
{
    size_t slots = slot_count(pack), tables = pack->tables.count, storages = plan->storage_count - plan->argument_count;
    size_t total = slots + tables + plan->commands.count + storages * STORAGE_WORDS;
    struct plan_set *set = lookup->is_repeat && total <= MAX_WORDS ? try_lock(pack, lookup->hash) : NULL;
    if (!set)
        return;
    uint64_t *large = total > INLINE_WORDS ? malloc(total * sizeof *large) : NULL;
    if (large || total <= INLINE_WORDS) {
        unsigned way = set->next_way++ % WAYS;
        struct kept_plan *kept = &set->ways[way];
        uint64_t *old = kept->large, *words = large ? large : kept->words;
        set->hashes[way] = lookup->hash;
        kept->program = plan->program;
        kept->multiprocessors = pack->multiprocessors;
        kept->command_count = plan->command_count;
        kept->outcome = plan->outcome;
        kept->slots = slots;
        kept->tables = tables;
        kept->commands = plan->commands.count;
        kept->storages = storages;
        kept->large = large;
        words = mempcpy(words, pack_slots(pack), slots * sizeof *words);
        words = mempcpy(words, pack->tables.items, tables * sizeof *words);
        words = mempcpy(words, plan->commands.items, kept->commands * sizeof *words);
        memcpy(words, plan->storages + plan->argument_count, storages * sizeof *plan->storages);
        free(old);
    }
    unlock(set);
}

/* The instance cache: a kernel's table from keys to what launches need. Reading it takes no lock: see rcu.h.
 *
 * A launch may consult it before its key is whole, for a default or a tuning result. Each entry holds only the words
 * since the entry before it, so every word is hashed and compared once.
 * Entries are never removed. When there are too many, or the system runs short, the whole generation is retired and a
 * new one begins. */
#ifndef TILE_RUNTIME_CACHE_INSTANCES_H
#define TILE_RUNTIME_CACHE_INSTANCES_H

#include "compiler/spec/spec.h"
#include "runtime/cache/code.h"
#include "runtime/cache/repeat.h"
#include "runtime/launch/host_expr.h"

/* What a launch must know of an instance, beyond its code. */
struct contract {
    const struct host_expr *grid; /* NULL without @grid */
    const unsigned char *access;  /* TILE_READS and TILE_WRITES, for each parameter */
    int requirement_count;
    const struct spec_requirement *requirements;
    int extern_count;
    const char *const *externs;
    const bool *written_slots; /* as in struct spec_instance; bundles do not store it */
};

struct instance {
    struct contract contract;
    struct cached_code *code;
};

/* ENTRY_UNFIT says only that a tuning result chose this instance, and that it could not be had.
 * ENTRY_PROGRAM is a host function's instance. The last two belong to tune/select.c. */
enum entry_kind {
    ENTRY_DEFAULT,
    ENTRY_CONFIGS,
    ENTRY_INSTANCE,
    ENTRY_PROGRAM,
    ENTRY_UNFIT,
    ENTRY_VALIDATED,
    ENTRY_REPORTED_GRID
};

struct entry_key {
    uint64_t hash;
    const struct entry *previous;
    enum entry_kind kind;
    size_t count;
    const uint64_t *words;
};

struct entry {
    struct entry_key key;
    union {
        struct instance instance;
        struct {
            const struct tuned_config *configs; /* copies of those for one tuning key */
            atomic_int validations;
        };
        const struct host_program *program;
        bool agrees;
        struct {
            const tile_arg *value;        /* each KIND_RESULT in it comes from `expr` */
            const struct host_expr *expr; /* or NULL */
        } fallback;
    };
};

struct entry_table {
    size_t mask;
    _Atomic(struct entry *) slots[];
};

/* The kernel's lock guards all but the table's contents, `plans` and `repeats`. */
struct generation {
    _Atomic(struct entry_table *) table;
    size_t entry_count, instance_count;
    struct arena arena;
    const char **latest; /* each argument of the newest instance, as text */
    tile_kernel *kernel;
    LIST_ENTRY(generation) current_link; /* the device's lock guards this and the next two */
    struct generation *next_retired;
    uint64_t awaited;         /* once retired, the counters that a reader of it may still be inside */
    struct plan_cache *plans; /* of a host function */
    struct repeat_entry repeats[1 << REPEAT_BITS];
};

#define HASH_MULTIPLIER UINT64_C(0x9E3779B97F4A7C15)

static inline uint64_t hash_words(uint64_t hash, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        hash = (hash ^ words[i]) * HASH_MULTIPLIER;
        hash ^= hash >> 32;
    }
    return hash;
}

static inline struct entry_key entry_key(const struct entry *previous, enum entry_kind kind, const uint64_t *words,
                                         size_t count)
{
    uint64_t seed = (previous ? previous->key.hash : 0) + ((uint64_t)kind << 60);
    return (struct entry_key){ hash_words(seed, words, count), previous, kind, count, words };
}

HOT_INLINE bool entry_matches(const struct entry *entry, struct entry_key key)
{
    if (entry->key.hash != key.hash || entry->key.previous != key.previous || entry->key.kind != key.kind ||
        entry->key.count != key.count)
        return false;
    uint64_t differences = 0;
    for (size_t i = 0; i < key.count; i++)
        differences |= entry->key.words[i] ^ key.words[i];
    return !differences;
}

HOT_INLINE struct entry *generation_find(struct generation *generation, struct entry_key key)
{
    struct entry_table *table = atomic_load_explicit(&generation->table, memory_order_acquire);
    for (size_t slot = key.hash;; slot++) {
        struct entry *entry = atomic_load_explicit(&table->slots[slot & table->mask], memory_order_acquire);
        if (!entry || entry_matches(entry, key))
            return entry;
    }
}

/* For a kernel whose `generation` was NULL. */
struct generation *generation_start(struct task *task, tile_kernel *kernel);
/* Takes the kernel's lock, and gives an entry to fill in from the generation's arena. */
struct entry *generation_reserve(struct task *task, tile_kernel *kernel, struct generation *generation,
                                 const struct entry_key *key);
/* Lets go of the lock, and returns the entry, or an equal one that another thread added first. */
struct entry *generation_publish(struct task *task, tile_kernel *kernel, struct generation *generation,
                                 struct entry *entry);
/* For a kernel that nobody uses any more. */
void generation_drop(tile_kernel *kernel);
/* Retires those of all the device's kernels. False, with nothing done, if too few instances are new since the last
 * time: a program that is always short of memory must not lose the few that it keeps using. */
bool generations_evict(tile_device *device);
/* Frees the retired generations that no launch can still be reading. */
void generations_collect(tile_device *device);

#endif

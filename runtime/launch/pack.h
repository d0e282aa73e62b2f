/* One pass over a launch's arguments, which checks them and builds both the kernel's slots and the key. */
#ifndef TILE_RUNTIME_LAUNCH_PACK_H
#define TILE_RUNTIME_LAUNCH_PACK_H

#include "runtime/cache/key.h"
#include "runtime/module/module.h"

enum { TYPICAL_EXTENT = 4096, SMALL_EXTENT = 64 };
enum { HEADER_WORDS = sizeof(struct launch_header) / sizeof(uint64_t), INLINE_PARAMETERS = 64 };

/* Stands in for what an abstract argument leaves open, should a default depend on it. */
struct sampler {
    int64_t value; /* of every extent and scalar; 0 for numbers of every magnitude, drawn with `seed` */
    uint64_t seed;
};

/* The bytes that an array may touch; `last` is past the end. */
struct array_span {
    uint64_t first, last;
    const tile_arg *arg;
    uint64_t slot; /* its first */
};

enum { SPAN_WORDS = sizeof(struct array_span) / sizeof(uint64_t) };

struct pack {
    struct task *task;
    tile_kernel *kernel;
    struct generation *generation;
    struct sampler *sampler;            /* NULL refuses abstract arguments */
    const struct tuned_config *configs; /* NULL ignores them */
    tile_grid grid;                     /* the caller's, which tile_default_grid leaves to the kernel */
    int multiprocessors;                /* the device's, but for making a bundle */

    const tile_arg *args;
    size_t nargs;
    const tile_arg **given;  /* for each parameter, or NULL */
    int parameter;           /* the one in hand */
    const uint64_t *results; /* of its default's expression */
    uint64_t hints;
    struct words key;
    struct entry *entry; /* the last one found, which covers `matched` words of the key */
    size_t matched;
    struct words slots;  /* after HEADER_WORDS for the header */
    struct words tables; /* of lists */
    struct words lists;  /* the slots that hold a table's offset in `tables`, in bytes */
    struct words spans;  /* a struct array_span for each array or list */
    struct words items;  /* for each list: its place among the arrays, its length, and its items' bounds in order */
    struct entry *tuning_entry;        /* of ENTRY_CONFIGS, once tuning_key_lookup has looked */
    const struct tuned_config *config; /* the one that filled in `given` and `hints` */
    bool needs_default_grid;           /* it chose Constants, and was not tried on the caller's grid */
    bool abstract;
    bool guessed; /* a default may have come from the sampler */
    bool missed;
    bool ignores_addresses; /* an array's may be NULL */

    /* Enough for nearly every launch, which therefore allocates nothing. */
    const tile_arg *inline_given[INLINE_PARAMETERS];
    uint64_t inline_key[256], inline_slots[512], inline_tables[512], inline_lists[16], inline_spans[64 * SPAN_WORDS];
    uint64_t inline_items[256];
};

/* The caller is among the device's readers for as long as it uses the pack or what that leads to. */
void pack_start(struct pack *pack, struct task *task, tile_kernel *kernel);
/* The same, and makes the task a reader until its work ends. */
struct pack *pack_new(struct task *task, tile_kernel *kernel);
/* Starts afresh, and finds each argument's parameter. */
void pack_bind(struct pack *pack, const tile_arg *args, size_t nargs);
/* That, and packs them. A tuning result and the defaults fill in the rest. */
void pack_arguments(struct pack *pack, const tile_arg *args, size_t nargs);
/* The second half of that, with this result or none. */
void pack_with(struct pack *pack, const struct tuned_config *config);
/* For the packed arguments; compiled if need be. */
const struct instance *pack_instance(struct pack *pack);
/* The same for a host function. */
const struct host_program *pack_program(struct pack *pack);
/* Packs the same arguments again, as if the kernel had never been tuned. */
const struct instance *pack_untuned(struct pack *pack);

/* A whole task that packs arguments which may be abstract, then calls `work`. Defaults are worked out as for extents of
 * TYPICAL_EXTENT or, should that fail to compile, of SMALL_EXTENT. */
tile_status pack_typical(const tile_instance *request, void (*work)(struct pack *pack, void *context), void *context,
                         tile_error *err);

static inline uint64_t *pack_slots(const struct pack *pack)
{
    return pack->slots.items + HEADER_WORDS;
}

static inline struct host_inputs pack_inputs(const struct pack *pack)
{
    return (struct host_inputs){ pack_slots(pack), &pack->tables, pack->multiprocessors, NULL };
}

static inline const struct array_span *pack_spans(const struct pack *pack)
{
    return (const struct array_span *)pack->spans.items;
}

static inline const struct array_span *pack_spans_end(const struct pack *pack)
{
    return (const struct array_span *)(pack->spans.items + pack->spans.count);
}

static inline struct signature pack_signature(const struct pack *pack)
{
    return key_decode(&pack->task->arena, &pack->key, pack->parameter);
}

/* What the files that do the packing share. */

/* Fails with "argument #N ('name') of 'kernel' ", then the text. */
PRINTF_LIKE(2, 3) __attribute__((cold)) _Noreturn void pack_refuse(const struct pack *pack, const char *format, ...);
/* "an int", "a list" and so on. */
const char *pack_describe(const struct pack *pack, const tile_arg *arg);
void pack_require_dtype(const struct pack *pack, tile_dtype dtype);
/* A number of any magnitude below 2^17; `seed` moves on. */
int64_t sample_extent(uint64_t *seed);
/* A value for what an abstract argument leaves open. */
int64_t pack_sample(struct pack *pack);

/* Each adds an argument, or an item of a tuple, for the parameter in hand. */
void pack_value(struct pack *pack, const tile_arg *arg);
void pack_array(struct pack *pack, const tile_arg *arg);
void pack_list(struct pack *pack, const tile_arg *arg);
/* Ends the key with each array's class, if some overlap. */
void pack_alias_classes(struct pack *pack);

/* Makes the entry that a lookup did not find. NULL for an instance that a tuning result chose, but that cannot be had.
 */
__attribute__((cold)) struct entry *pack_miss(struct pack *pack, const struct entry_key *key);

HOT_INLINE struct entry *pack_find(struct pack *pack, struct entry_key key)
{
    struct entry *entry = generation_find(pack->generation, key);
    return entry ? entry
                 : pack_miss(pack, &(struct entry_key){ key.hash, key.previous, key.kind, key.count, key.words });
}

#endif

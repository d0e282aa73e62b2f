#include "runtime/cache/repeat.h"

#include "runtime/launch/pack.h"

enum { MAX_TEXT = 32, TEXT_WORDS = 1 + MAX_TEXT / 8 };
/* The most that one argument adds, a tuple's items aside. */
enum { ARGUMENT_WORDS = TEXT_WORDS + 3 + 2 * TILE_MAX_RANK, CLOSING_WORDS = 4 };

/* These return the end of what they added, or NULL for an argument that is too intricate. */

static uint64_t *add_text(uint64_t *next, const char *chars, size_t length)
{
    if (!chars || length > MAX_TEXT)
        return NULL;
    *next++ = length;
    for (size_t i = 0; i < length; i++)
        next[i / 8] = (i % 8 ? next[i / 8] << 8 : 0) | (unsigned char)chars[i];
    return next + (length + 7) / 8;
}

HOT_INLINE uint64_t *add_array(struct repeat_lookup *lookup, uint64_t *next, const tile_arg *arg,
                               struct array_description array)
{
    uint64_t rank = array.rank, address = (uintptr_t)array.data;
    if (rank > TILE_MAX_RANK || !array.shape || !address || !dtype_is_builtin(array.dtype) ||
        lookup->array_count == REPEAT_ARRAYS)
        return NULL;
    lookup->arrays[lookup->array_count] = arg;
    lookup->addresses[lookup->array_count++] = address;
    *next++ = array.dtype | rank << 8 | address % VECTOR_BYTES << 16 | !array.strides << 20 | array.read_only << 21;
    for (uint64_t axis = 0; axis < rank; axis++)
        *next++ = array.shape[axis];
    for (uint64_t axis = 0; array.strides && axis < rank; axis++)
        *next++ = array.strides[axis];
    return next;
}

static uint64_t *add_arguments(struct repeat_lookup *lookup, uint64_t *next, const tile_arg *args, size_t count);

__attribute__((noinline)) static uint64_t *add_other(struct repeat_lookup *lookup, uint64_t *next, const tile_arg *arg)
{
    switch (arg->kind) {
    case TILE_KIND_DLPACK: {
        struct array_description array = array_describe_dlpack(arg);
        *next = (uint64_t)array.device_id << 32 | (uint32_t)array.device_type;
        return add_array(lookup, next + 1, arg, array);
    }
    case TILE_KIND_NONE:
        return next;
    case TILE_KIND_DTYPE:
        *next = arg->as.dtype;
        return dtype_is_builtin(arg->as.dtype) ? next + 1 : NULL;
    case TILE_KIND_SCALAR:
        memcpy(next, &arg->as.scalar, sizeof arg->as.scalar);
        return dtype_is_builtin(arg->as.scalar.dtype) ? next + sizeof arg->as.scalar / sizeof *next : NULL;
    case TILE_KIND_STR:
    case TILE_KIND_ENUM:
    case TILE_KIND_FUNCTION:
        return add_text(next, arg->as.text.chars, arg->as.text.length);
    case TILE_KIND_TUPLE:
        *next = arg->as.sequence.count;
        return add_arguments(lookup, next + 1, arg->as.sequence.items, arg->as.sequence.count);
    default:
        return NULL;
    }
}

static uint64_t *add_arguments(struct repeat_lookup *lookup, uint64_t *next, const tile_arg *args, size_t count)
{
    const uint64_t *last = lookup->fingerprint.words + REPEAT_WORDS - ARGUMENT_WORDS - CLOSING_WORDS;
    if (!args)
        return NULL;
    for (const tile_arg *arg = args; count && next; arg++, count--) {
        if (next > last || !arg_flags_are_known(arg) ||
            (arg->name && !(next = add_text(next, arg->name, strlen(arg->name)))))
            return NULL;
        *next++ = (uint64_t)~arg->flags << 32 | arg->kind; /* larger than any length, so it is not taken for a name */
        if (arg->kind == TILE_KIND_ARRAY)
            next = add_array(lookup, next, arg, array_describe_own(arg));
        else if (arg->kind == TILE_KIND_INT || arg->kind == TILE_KIND_FLOAT || arg->kind == TILE_KIND_BOOL)
            *next++ = arg->as.reserved[0];
        else
            next = add_other(lookup, next, arg);
    }
    return next;
}

static inline bool take_fingerprint(struct repeat_lookup *lookup, const tile_instance *request, tile_grid grid)
{
    uint64_t *words = lookup->fingerprint.words, hash = (uint64_t)pthread_self();
    const struct tuned_config *configs = request->kernel->configs;
    lookup->array_count = 0;
    words[0] = (uintptr_t)configs + grid_is_default(grid);
    uint64_t *end = add_arguments(lookup, words + 1, request->args, request->nargs);
    if (!end)
        return false;
    if (configs) /* the grid decides which one applies */
        end = mempcpy(end, &grid, sizeof grid);
    lookup->fingerprint.count = end - words;
    for (*end = 0; words < end; words += 2)
        hash = 9 * (9 * hash + words[0]) + words[1];
    lookup->hash = hash * HASH_MULTIPLIER;
    return true;
}

static size_t fingerprint_bytes(const struct repeat_lookup *lookup)
{
    return offsetof(struct fingerprint, words) + lookup->fingerprint.count * sizeof(uint64_t);
}

/* False rather than wait. Threads mostly keep out of each other's way, since the hash includes the thread. */
static bool try_lock(struct repeat_entry *entry)
{
    return !atomic_flag_test_and_set_explicit(&entry->busy, memory_order_acquire);
}

static void unlock(struct repeat_entry *entry)
{
    atomic_flag_clear_explicit(&entry->busy, memory_order_release);
}

static inline uint64_t find_overlaps(const struct repeat_lookup *lookup, const struct repeat_entry *entry)
{
    uint64_t overlaps = 0, first[REPEAT_ARRAYS], last[REPEAT_ARRAYS];
    for (size_t i = 0; i < lookup->array_count; i++) {
        first[i] = lookup->addresses[i] + entry->arrays[i].low;
        last[i] = lookup->addresses[i] + entry->arrays[i].high;
        for (size_t earlier = 0; earlier < i; earlier++)
            overlaps = 2 * overlaps + (first[i] < last[earlier] && first[earlier] < last[i]);
    }
    return overlaps;
}

__attribute__((noinline)) static bool distances_agree(const struct repeat_lookup *lookup,
                                                      const struct repeat_entry *entry)
{
    size_t pairs = lookup->array_count * (lookup->array_count - 1) / 2;
    for (size_t i = 0; i < lookup->array_count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (entry->overlaps >> --pairs & 1 &&
                lookup->addresses[i] - lookup->addresses[earlier] != entry->addresses[i] - entry->addresses[earlier])
                return false;
    return true;
}

static inline const struct instance *reuse(struct repeat_lookup *lookup, const struct repeat_entry *entry,
                                           struct repeat_slots *slots, tile_grid *grid)
{
    if (memcmp(&entry->fingerprint, &lookup->fingerprint, fingerprint_bytes(lookup)) != 0 ||
        find_overlaps(lookup, entry) != entry->overlaps || (entry->needs_distances && !distances_agree(lookup, entry)))
        return NULL;
    slots->count = entry->slots.count;
    memcpy(slots->words, entry->slots.words, slots->count * sizeof *slots->words);
    for (size_t i = 0; i < lookup->array_count; i++) {
        lookup->slots[i] = entry->arrays[i].slot;
        slots->words[lookup->slots[i]] = lookup->addresses[i];
    }
    if (grid_is_default(*grid))
        *grid = entry->grid;
    return entry->instance;
}

const struct instance *repeat_cache_find(struct repeat_lookup *lookup, const tile_instance *request,
                                         struct repeat_slots *slots, tile_grid *grid)
{
    lookup->entry = NULL;
    lookup->generation = request->kernel->generation;
    if (!lookup->generation || !take_fingerprint(lookup, request, *grid))
        return NULL;
    struct repeat_entry *entry = &lookup->generation->repeats[lookup->hash >> (64 - REPEAT_BITS)];
    if (atomic_load_explicit(&entry->hash, memory_order_relaxed) == lookup->hash && try_lock(entry)) {
        const struct instance *instance = reuse(lookup, entry, slots, grid);
        unlock(entry);
        if (instance)
            return instance;
    }
    /* Only a launch that comes a second time is kept, so one with new extents costs little and displaces nothing. */
    if (atomic_load_explicit(&entry->missed, memory_order_relaxed) == lookup->hash)
        lookup->entry = entry;
    else
        atomic_store_explicit(&entry->missed, lookup->hash, memory_order_relaxed);
    return NULL;
}

/* False for an empty array, which has no span, and for one tile_arg that two tuples share. */
static bool describe_arrays(const struct repeat_lookup *lookup, const struct pack *pack, struct repeat_array *arrays)
{
    size_t found = 0;
    for (const struct array_span *span = pack_spans(pack); span < pack_spans_end(pack); span++)
        for (size_t i = 0; i < lookup->array_count; i++) {
            if (span->arg != lookup->arrays[i])
                continue;
            if (span->first == span->last)
                return false;
            uint64_t address = lookup->addresses[i];
            arrays[i] = (struct repeat_array){ span->slot, span->first - address, span->last - address };
            found++;
        }
    return found == lookup->array_count;
}

void repeat_cache_insert(const struct repeat_lookup *lookup, const struct pack *pack, const struct instance *instance,
                         tile_grid grid)
{
    struct repeat_entry *entry = lookup->entry;
    struct repeat_array arrays[REPEAT_ARRAYS];
    if (!entry || lookup->generation != pack->generation || pack->slots.count > REPEAT_WORDS ||
        !describe_arrays(lookup, pack, arrays) || !try_lock(entry))
        return;
    atomic_store_explicit(&entry->hash, lookup->hash, memory_order_relaxed);
    entry->instance = instance;
    entry->grid = grid;
    entry->slots.count = pack->slots.count;
    memcpy(entry->slots.words, pack->slots.items, pack->slots.count * sizeof *pack->slots.items);
    memcpy(&entry->fingerprint, &lookup->fingerprint, fingerprint_bytes(lookup));
    memcpy(entry->arrays, arrays, lookup->array_count * sizeof *arrays);
    entry->overlaps = find_overlaps(lookup, entry);
    entry->needs_distances = entry->overlaps && (pack->config || host_expr_tests_overlap(instance->contract.grid));
    memcpy(entry->addresses, lookup->addresses, lookup->array_count * sizeof *entry->addresses);
    unlock(entry);
}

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

HOT_INLINE uint64_t *add_array(struct recall *recall, uint64_t *next, const tile_arg *arg,
                               struct array_description array)
{
    uint64_t rank = array.rank, address = (uintptr_t)array.data;
    if (rank > TILE_MAX_RANK || !array.shape || !address || !dtype_is_builtin(array.dtype) ||
        recall->array_count == RECALL_ARRAYS)
        return NULL;
    recall->arrays[recall->array_count] = arg;
    recall->addresses[recall->array_count++] = address;
    *next++ = array.dtype | rank << 8 | address % VECTOR_BYTES << 16 | !array.strides << 20 | array.read_only << 21;
    for (uint64_t axis = 0; axis < rank; axis++)
        *next++ = array.shape[axis];
    for (uint64_t axis = 0; array.strides && axis < rank; axis++)
        *next++ = array.strides[axis];
    return next;
}

static uint64_t *add_arguments(struct recall *recall, uint64_t *next, const tile_arg *args, size_t count);

__attribute__((noinline)) static uint64_t *add_other(struct recall *recall, uint64_t *next, const tile_arg *arg)
{
    switch (arg->kind) {
    case TILE_KIND_DLPACK: {
        struct array_description array = array_describe_dlpack(arg);
        *next = (uint64_t)array.device_id << 32 | (uint32_t)array.device_type;
        return add_array(recall, next + 1, arg, array);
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
        return add_arguments(recall, next + 1, arg->as.sequence.items, arg->as.sequence.count);
    default:
        return NULL;
    }
}

static uint64_t *add_arguments(struct recall *recall, uint64_t *next, const tile_arg *args, size_t count)
{
    const uint64_t *last = recall->fingerprint.words + RECALL_WORDS - ARGUMENT_WORDS - CLOSING_WORDS;
    if (!args)
        return NULL;
    for (const tile_arg *arg = args; count && next; arg++, count--) {
        if (next > last || !arg_flags_are_known(arg) ||
            (arg->name && !(next = add_text(next, arg->name, strlen(arg->name)))))
            return NULL;
        *next++ = (uint64_t)~arg->flags << 32 | arg->kind; /* larger than any length, so it is not taken for a name */
        if (arg->kind == TILE_KIND_ARRAY)
            next = add_array(recall, next, arg, array_describe_own(arg));
        else if (arg->kind == TILE_KIND_INT || arg->kind == TILE_KIND_FLOAT || arg->kind == TILE_KIND_BOOL)
            *next++ = arg->as.reserved[0];
        else
            next = add_other(recall, next, arg);
    }
    return next;
}

static inline bool take_fingerprint(struct recall *recall, const tile_instance *request, tile_grid grid)
{
    uint64_t *words = recall->fingerprint.words, hash = (uint64_t)pthread_self();
    const struct winner *winners = request->kernel->winners;
    recall->array_count = 0;
    words[0] = (uintptr_t)winners + grid_is_default(grid);
    uint64_t *end = add_arguments(recall, words + 1, request->args, request->nargs);
    if (!end)
        return false;
    if (winners) /* the grid decides which one applies */
        end = mempcpy(end, &grid, sizeof grid);
    recall->fingerprint.count = end - words;
    for (*end = 0; words < end; words += 2)
        hash = 9 * (9 * hash + words[0]) + words[1];
    recall->hash = hash * HASH_MULTIPLIER;
    return true;
}

static size_t fingerprint_bytes(const struct recall *recall)
{
    return offsetof(struct fingerprint, words) + recall->fingerprint.count * sizeof(uint64_t);
}

/* False rather than wait. Threads mostly keep out of each other's way, since the hash includes the thread. */
static bool borrow(struct recollection *place)
{
    return !atomic_flag_test_and_set_explicit(&place->busy, memory_order_acquire);
}

static void give_back(struct recollection *place)
{
    atomic_flag_clear_explicit(&place->busy, memory_order_release);
}

static inline uint64_t find_overlaps(const struct recall *recall, const struct recollection *place)
{
    uint64_t overlaps = 0, first[RECALL_ARRAYS], last[RECALL_ARRAYS];
    for (size_t i = 0; i < recall->array_count; i++) {
        first[i] = recall->addresses[i] + place->arrays[i].low;
        last[i] = recall->addresses[i] + place->arrays[i].high;
        for (size_t earlier = 0; earlier < i; earlier++)
            overlaps = 2 * overlaps + (first[i] < last[earlier] && first[earlier] < last[i]);
    }
    return overlaps;
}

__attribute__((noinline)) static bool distances_agree(const struct recall *recall, const struct recollection *place)
{
    size_t pairs = recall->array_count * (recall->array_count - 1) / 2;
    for (size_t i = 0; i < recall->array_count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (place->overlaps >> --pairs & 1 &&
                recall->addresses[i] - recall->addresses[earlier] != place->addresses[i] - place->addresses[earlier])
                return false;
    return true;
}

static inline const struct instance *reuse(struct recall *recall, const struct recollection *place,
                                           struct recalled_slots *slots, tile_grid *grid)
{
    if (memcmp(&place->fingerprint, &recall->fingerprint, fingerprint_bytes(recall)) != 0 ||
        find_overlaps(recall, place) != place->overlaps || (place->needs_distances && !distances_agree(recall, place)))
        return NULL;
    slots->count = place->slots.count;
    memcpy(slots->words, place->slots.words, slots->count * sizeof *slots->words);
    for (size_t i = 0; i < recall->array_count; i++) {
        recall->slots[i] = place->arrays[i].slot;
        slots->words[recall->slots[i]] = recall->addresses[i];
    }
    if (grid_is_default(*grid))
        *grid = place->grid;
    return place->instance;
}

const struct instance *recall_find(struct recall *recall, const tile_instance *request, struct recalled_slots *slots,
                                   tile_grid *grid)
{
    recall->place = NULL;
    recall->generation = request->kernel->generation;
    if (!recall->generation || !take_fingerprint(recall, request, *grid))
        return NULL;
    struct recollection *place = &recall->generation->recent[recall->hash >> (64 - RECALL_BITS)];
    if (atomic_load_explicit(&place->hash, memory_order_relaxed) == recall->hash && borrow(place)) {
        const struct instance *instance = reuse(recall, place, slots, grid);
        give_back(place);
        if (instance)
            return instance;
    }
    /* Only a launch that comes a second time is kept, so one with new extents costs little and displaces nothing. */
    if (atomic_load_explicit(&place->missed, memory_order_relaxed) == recall->hash)
        recall->place = place;
    else
        atomic_store_explicit(&place->missed, recall->hash, memory_order_relaxed);
    return NULL;
}

/* False for an empty array, which has no span, and for one tile_arg that two tuples share. */
static bool describe_arrays(const struct recall *recall, const struct pack *pack, struct recalled_array *arrays)
{
    size_t found = 0;
    for (const struct array_span *span = pack_spans(pack); span < pack_spans_end(pack); span++)
        for (size_t i = 0; i < recall->array_count; i++) {
            if (span->arg != recall->arrays[i])
                continue;
            if (span->first == span->last)
                return false;
            uint64_t address = recall->addresses[i];
            arrays[i] = (struct recalled_array){ span->slot, span->first - address, span->last - address };
            found++;
        }
    return found == recall->array_count;
}

void recall_keep(const struct recall *recall, const struct pack *pack, const struct instance *instance, tile_grid grid)
{
    struct recollection *place = recall->place;
    struct recalled_array arrays[RECALL_ARRAYS];
    if (!place || recall->generation != pack->generation || pack->slots.count > RECALL_WORDS ||
        !describe_arrays(recall, pack, arrays) || !borrow(place))
        return;
    atomic_store_explicit(&place->hash, recall->hash, memory_order_relaxed);
    place->instance = instance;
    place->grid = grid;
    place->slots.count = pack->slots.count;
    memcpy(place->slots.words, pack->slots.items, pack->slots.count * sizeof *pack->slots.items);
    memcpy(&place->fingerprint, &recall->fingerprint, fingerprint_bytes(recall));
    memcpy(place->arrays, arrays, recall->array_count * sizeof *arrays);
    place->overlaps = find_overlaps(recall, place);
    place->needs_distances = place->overlaps && (pack->winner || formula_tests_overlap(instance->contract.grid));
    memcpy(place->addresses, recall->addresses, recall->array_count * sizeof *place->addresses);
    give_back(place);
}

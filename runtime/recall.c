#include "runtime/recall.h"

#include "runtime/pack.h"

enum { MAX_TEXT = 32, TEXT_WORDS = 1 + MAX_TEXT / 8 };

/* These three return the end of what they added, or NULL if it does not fit before `end`. */

static uint64_t *add_text(uint64_t *next, const uint64_t *end, const char *chars, size_t length)
{
    if (!chars || length > MAX_TEXT || end - next < TEXT_WORDS)
        return NULL;
    *next++ = length;
    for (size_t i = 0; i < length; i++)
        next[i / 8] = (i % 8 ? next[i / 8] << 8 : 0) | (unsigned char)chars[i];
    return next + (length + 7) / 8;
}

static inline uint64_t *add_array(uint64_t *next, const uint64_t *end, const tile_arg *arg)
{
    const int64_t *shape = arg->as.array.shape, *strides = arg->as.array.strides;
    uint64_t rank = arg->as.array.rank, address = (uintptr_t)arg->as.array.data;
    if (rank > (shape ? TILE_MAX_RANK : COUNT_OF(arg->as.array.extents)) || !dtype_is_builtin(arg->as.array.dtype) ||
        (uint64_t)(end - next) < 1 + 2 * rank)
        return NULL;
    *next++ = arg->as.array.dtype | rank << 8 | address % VECTOR_BYTES << 16 | !address << 24 | !strides << 25;
    shape = shape ? shape : arg->as.array.extents;
    for (uint64_t axis = 0; axis < rank; axis++) {
        *next++ = shape[axis];
        if (strides)
            *next++ = strides[axis];
    }
    return next;
}

static inline uint64_t *add_argument(uint64_t *next, const uint64_t *end, const tile_arg *arg)
{
    if (arg->name && !(next = add_text(next, end, arg->name, strlen(arg->name))))
        return NULL;
    if (end - next < 4)
        return NULL;
    /* Larger than any length, so it cannot be taken for a name. */
    *next++ = (uint64_t)1 << 63 | (uint64_t)(arg->flags & INT32_MAX) << 32 | arg->kind;
    switch (arg->kind) {
    case TILE_KIND_ARRAY:
        return add_array(next, end, arg);
    case TILE_KIND_NONE:
        return next;
    case TILE_KIND_BOOL:
    case TILE_KIND_INT:
    case TILE_KIND_FLOAT:
    case TILE_KIND_DTYPE:
        *next = arg->as.reserved[0];
        return arg->kind != TILE_KIND_DTYPE || dtype_is_builtin(arg->as.dtype) ? next + 1 : NULL;
    case TILE_KIND_SCALAR:
        memcpy(next, &arg->as.scalar, sizeof arg->as.scalar);
        return dtype_is_builtin(arg->as.scalar.dtype) ? next + sizeof arg->as.scalar / sizeof *next : NULL;
    case TILE_KIND_STR:
    case TILE_KIND_ENUM:
    case TILE_KIND_FUNCTION:
        return add_text(next, end, arg->as.text.chars, arg->as.text.length);
    default:
        return NULL;
    }
}

static void take_fingerprint(const tile_instance *request, bool default_grid, struct fingerprint *fingerprint)
{
    uint64_t *next = fingerprint->words, hash = (uint64_t)pthread_self();
    *next++ = 2 * atomic_load_explicit(&fingerprint->generation->tunings, memory_order_acquire) + default_grid;
    next = request->args ? next : NULL;
    for (size_t i = 0; next && i < request->nargs; i++)
        next = add_argument(next, fingerprint->words + RECALL_WORDS, &request->args[i]);
    fingerprint->count = next ? next - fingerprint->words : 0;
    for (size_t i = 0; i < fingerprint->count; i++)
        hash = 9 * hash + fingerprint->words[i];
    fingerprint->hash = hash * 0x9E3779B97F4A7C15;
}

/* NULL rather than wait. Threads mostly keep out of each other's way, since the hash includes the thread. */
static struct recollection *borrow(const struct fingerprint *fingerprint)
{
    struct recollection *recollection = &fingerprint->generation->recent[fingerprint->hash >> (64 - RECALL_BITS)];
    bool taken = !fingerprint->count || atomic_flag_test_and_set_explicit(&recollection->busy, memory_order_acquire);
    return taken ? NULL : recollection;
}

static void give_back(struct recollection *recollection)
{
    atomic_flag_clear_explicit(&recollection->busy, memory_order_release);
}

static inline uint64_t find_overlaps(const struct recollection *recollection, const tile_arg *args)
{
    uint64_t overlaps = 0, first[RECALL_ARRAYS], last[RECALL_ARRAYS];
    for (int i = 0; i < recollection->array_count; i++) {
        const struct recalled_array *array = &recollection->arrays[i];
        first[i] = (uintptr_t)args[array->argument].as.array.data + array->low;
        last[i] = (uintptr_t)args[array->argument].as.array.data + array->high;
        for (int earlier = 0; earlier < i; earlier++)
            overlaps = 2 * overlaps + (first[i] < last[earlier] && first[earlier] < last[i]);
    }
    return overlaps;
}

const struct instance *recall_find(struct generation *generation, const tile_instance *request,
                                   struct fingerprint *fingerprint, struct recalled_slots *slots, tile_grid *grid)
{
    fingerprint->generation = generation;
    if (!generation)
        return NULL;
    take_fingerprint(request, grid_is_default(*grid), fingerprint);
    struct recollection *recollection = borrow(fingerprint);
    if (!recollection)
        return NULL;
    const struct instance *instance = NULL;
    uint64_t differences = recollection->fingerprint.count ^ fingerprint->count;
    for (size_t i = 0; i < fingerprint->count; i++)
        differences |= recollection->fingerprint.words[i] ^ fingerprint->words[i];
    if (!grid_is_default(*grid) && request->kernel->first_tuned >= 0) /* the grid decides which winner applies */
        differences |= !grid_equal(*grid, recollection->grid);
    if (!differences && find_overlaps(recollection, request->args) == recollection->overlaps) {
        slots->count = recollection->slots.count;
        memcpy(slots->words, recollection->slots.words, slots->count * sizeof *slots->words);
        for (int i = 0; i < recollection->array_count; i++)
            slots->words[recollection->arrays[i].slot] =
                (uintptr_t)request->args[recollection->arrays[i].argument].as.array.data;
        if (grid_is_default(*grid))
            *grid = recollection->grid;
        instance = recollection->instance;
    }
    give_back(recollection);
    return instance;
}

static void keep_arrays(struct recollection *recollection, const struct pack *pack, const tile_arg *args)
{
    recollection->array_count = 0;
    for (int parameter = 0; parameter < pack->kernel->info.parameter_count; parameter++) {
        const tile_arg *arg = pack->given[parameter];
        if (!arg || arg->kind != TILE_KIND_ARRAY)
            continue;
        const uint64_t *span = &pack->spans.items[2 * recollection->array_count];
        uint64_t address = span[0] == span[1] ? 0 : (uintptr_t)arg->as.array.data; /* an empty span is at zero */
        recollection->arrays[recollection->array_count++] =
            (struct recalled_array){ (int)(arg - args), pack->first_slots[parameter], (int64_t)(span[0] - address),
                                     (int64_t)(span[1] - address) };
    }
}

void recall_keep(const struct pack *pack, const tile_instance *request, const struct fingerprint *fingerprint,
                 const struct instance *instance, tile_grid grid)
{
    bool fits = fingerprint->generation == pack->generation && pack->slots.count <= RECALL_WORDS &&
                pack->spans.count / 2 <= RECALL_ARRAYS && pack->kernel->info.parameter_count <= INLINE_PARAMETERS;
    struct recollection *recollection = fits ? borrow(fingerprint) : NULL;
    if (!recollection)
        return;
    recollection->instance = instance;
    recollection->grid = grid;
    recollection->slots.count = pack->slots.count;
    memcpy(recollection->slots.words, pack->slots.items, pack->slots.count * sizeof *pack->slots.items);
    recollection->fingerprint.count = fingerprint->count;
    memcpy(recollection->fingerprint.words, fingerprint->words, fingerprint->count * sizeof *fingerprint->words);
    keep_arrays(recollection, pack, request->args);
    recollection->overlaps = find_overlaps(recollection, request->args);
    give_back(recollection);
}

#include "runtime/tune/scratch_args.h"

#include "compiler/ir/fold.h"
#include "runtime/device/memory.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    KEPT_ALIGNMENT = 256,
    PATTERN_ITEMS = 65521, /* a prime, so that no two tiles are alike */
    PATTERN_BYTES = 16 << 20,
    MEMORY_SHARE = 8, /* the copies, and the host's own of the results, may take half of its memory */
    /* Counts cost time, so only a few change, and not by much. */
    VARIED_COUNTS = 4,
    LARGEST_COUNT = 1 << 14,
};

static void describe(struct scratch_args *scratch, tile_arg *arg, const tile_arg *list, size_t position)
{
    struct arena *arena = &scratch->task->arena;
    if (arg->kind == TILE_KIND_TUPLE || arg->kind == TILE_KIND_LIST) {
        tile_arg *items = arena_copy(arena, arg->as.sequence.items, arg->as.sequence.count, sizeof *items);
        arg->as.sequence.items = items;
        for (size_t i = 0; i < arg->as.sequence.count; i++)
            describe(scratch, &items[i], arg->kind == TILE_KIND_LIST ? arg : NULL, position);
    }
    struct scratch_array found = { .arg = arg, .owner = list ? list : arg, .position = position };
    if (arg_is_array(arg) && !array_resolve(arg, &found.array) && !found.array.empty)
        ARENA_PUSH(arena, scratch->arrays, scratch->count, found);
}

static uintptr_t start_of(const struct scratch_array *found)
{
    return (uintptr_t)found->array.data + found->array.low;
}

static uintptr_t end_of(const struct scratch_array *found)
{
    return (uintptr_t)found->array.data + found->array.high;
}

static int by_start(const void *left, const void *right)
{
    return (start_of(left) > start_of(right)) - (start_of(left) < start_of(right));
}

void scratch_args_describe(struct scratch_args *scratch, const tile_arg *args, size_t nargs)
{
    scratch->args = arena_copy(&scratch->task->arena, args, nargs, sizeof *args);
    for (size_t i = 0; i < nargs; i++)
        describe(scratch, &scratch->args[i], NULL, i);
    if (scratch->count)
        qsort(scratch->arrays, scratch->count, sizeof *scratch->arrays, by_start);
}

/* Arrays that overlap, directly or through others. */
struct group {
    int first, end;
    size_t offset, bytes; /* in the scratch memory */
    enum influence influence;
};

static struct group group_after(const struct scratch_args *scratch, struct group previous)
{
    struct group group = { .first = previous.end, .end = previous.end };
    if (group.first == scratch->count)
        return group;
    uintptr_t start = start_of(&scratch->arrays[group.first]), end = start + 1;
    for (; group.end < scratch->count && start_of(&scratch->arrays[group.end]) < end; group.end++) {
        const struct scratch_array *found = &scratch->arrays[group.end];
        end = MAX(end_of(found), end);
        group.influence = MAX(found->influence, group.influence);
    }
    group.offset = previous.offset + previous.bytes;
    group.offset += (start - group.offset) % KEPT_ALIGNMENT;
    group.bytes = end - start;
    return group;
}

#define FOR_EACH_GROUP(group, scratch)                                                                                 \
    for (struct group group = group_after(scratch, (struct group){ 0 }); (group).bytes;                                \
         (group) = group_after(scratch, group))

static void point_at(struct scratch_array *found, char *data)
{
    struct array_description old = array_describe(found->arg);
    tile_arg moved = tile_array(data, old.dtype, (int)old.rank, found->array.shape, old.strides);
    *found->arg = tile_named(found->arg->name, old.read_only ? tile_read_only(moved) : moved);
    found->array.data = data;
}

void scratch_args_copy(struct scratch_args *scratch)
{
    struct task *task = scratch->task;
    size_t bytes = 0;
    FOR_EACH_GROUP(group, scratch)
    bytes = group.offset + group.bytes;
    if (bytes / (size_t)getpagesize() > (size_t)sysconf(_SC_PHYS_PAGES) / MEMORY_SHARE)
        arena_unwind(&task->arena, UNWIND_NO_MEMORY); /* the system would promise it, and then kill the process */
    char *memory = memory_scratch(task, scratch->device, bytes);
    FOR_EACH_GROUP(group, scratch)
    {
        const struct array *lowest = &scratch->arrays[group.first].array;
        char *from = lowest->data + lowest->low, *to = memory + group.offset;
        task_check(task, tile_copy_async(scratch->device, to, from, group.bytes, scratch->stream, task->err));
        for (struct scratch_array *found = &scratch->arrays[group.first]; found < &scratch->arrays[group.end]; found++)
            point_at(found, to + ((uintptr_t)found->array.data - (uintptr_t)from));
    }
}

struct rng {
    uint64_t state;
    bool positive;
};

static uint32_t rng_next(struct rng *rng)
{
    rng->state = rng->state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(rng->state >> 32);
}

/* Floats are near 1. Integers, which may be counts or indices, have every magnitude. */
static uint64_t random_bits(struct rng *rng, enum dtype dtype)
{
    double fraction = rng_next(rng) / 0x1p32;
    if (dtype_is_float(dtype))
        return fold_from_double(dtype, rng->positive ? 0.5 + fraction : 2 * fraction - 1);
    if (dtype == DT_BOOL)
        return fraction < 0.5;
    int most_bits = dtype_size(dtype) < 4 ? 8 * dtype_size(dtype) - 1 : 31;
    int64_t magnitude = rng_next(rng) >> (31 - (int)(fraction * most_bits));
    return fold_from_int(dtype, rng->positive || rng_next(rng) % 2 ? magnitude : -magnitude);
}

static void random_item(struct rng *rng, tile_dtype dtype, char *item)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    for (size_t i = 0; layout && i < layout->nfields; i++)
        random_item(rng, layout->fields[i].dtype, item + layout->fields[i].offset);
    for (size_t offset = 0; !layout && offset < tile_dtype_size(dtype);) {
        enum dtype part = dtype_element(dtype)->dtype;
        uint64_t bits = random_bits(rng, part);
        memcpy(item + offset, &bits, dtype_size(part));
        offset += dtype_size(part);
    }
}

static void randomize(const struct scratch_args *scratch, const struct array *array, struct rng *rng)
{
    struct task *task = scratch->task;
    size_t bytes = array->high - array->low, items = PATTERN_BYTES / array->item_size;
    items = MIN(items, PATTERN_ITEMS);
    items = MIN(items, bytes / array->item_size);
    size_t length = items * array->item_size;
    char *pattern = arena_alloc(&task->arena, length, 1), *start = array->data + array->low;
    for (size_t i = 0; i < items; i++)
        random_item(rng, array->dtype, pattern + i * array->item_size);
    task_check(task, tile_copy(scratch->device, start, pattern, length, scratch->stream, task->err));
    for (size_t done = length; done < bytes; done *= 2)
        task_check(task, tile_copy_async(scratch->device, start + done, start, MIN(bytes - done, done), scratch->stream,
                                         task->err));
}

void scratch_args_randomize(const struct scratch_args *scratch, const unsigned char *access, enum influence most,
                            bool positive)
{
    struct rng rng = { positive, positive };
    FOR_EACH_GROUP(group, scratch)
    for (int i = group.first; i < group.end && group.influence <= most; i++)
        if (access[scratch->arrays[i].position] & TILE_READS)
            randomize(scratch, &scratch->arrays[i].array, &rng);
}

static int64_t longest_extent(const struct scratch_args *scratch)
{
    int64_t longest = 0;
    for (const struct scratch_array *found = scratch->arrays; found < scratch->arrays + scratch->count; found++)
        for (int axis = 0; axis < found->array.rank; axis++)
            longest = MAX(found->array.shape[axis], longest);
    return MIN(longest, LARGEST_COUNT);
}

static void vary_trip_counts(const struct scratch_args *scratch, const struct array *array, bool longest)
{
    struct task *task = scratch->task;
    if (!dtype_is_builtin(array->dtype) || !dtype_is_integer(dtype_element(array->dtype)->dtype))
        return;
    char *item = array->data + array->low;
    for (int i = 0; i < VARIED_COUNTS && item < array->data + array->high; i++, item += array->item_size) {
        uint64_t count = 0;
        task_check(task, tile_copy(scratch->device, &count, item, array->item_size, scratch->stream, task->err));
        count = longest ? (uint64_t)longest_extent(scratch) : count - (count != 0);
        task_check(task, tile_copy(scratch->device, item, &count, array->item_size, scratch->stream, task->err));
    }
}

void scratch_args_vary_trip_counts(const struct scratch_args *scratch, bool longest)
{
    FOR_EACH_GROUP(group, scratch)
    for (int i = group.first; i < group.end && group.influence == INFLUENCE_TRIP_COUNT; i++)
        if (scratch->arrays[i].influence == INFLUENCE_TRIP_COUNT)
            vary_trip_counts(scratch, &scratch->arrays[i].array, longest);
}

bool scratch_args_is_zero(const struct scratch_args *scratch, const struct array *array)
{
    struct task *task = scratch->task;
    size_t bytes = array->high - array->low;
    char *copy = arena_alloc(&task->arena, bytes + 1, 1);
    task_check(task, tile_copy(scratch->device, copy, array->data + array->low, bytes, scratch->stream, task->err));
    return memcmp(copy, copy + 1, bytes) == 0;
}

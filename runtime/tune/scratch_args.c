#include "runtime/tune/scratch_args.h"

#include "compiler/ir/fold.h"
#include "runtime/device/memory.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    KEPT_ALIGNMENT = 256,
    PATTERN_ITEMS = 65521, /* a prime, so that no two tiles are alike */
    PATTERN_BYTES = 16 << 20,
    MEMORY_SHARE = 8, /* the copies, and the host's own of the results, may take half of its memory */
    /* Counts cost time, so only a few change, and not by much. */
    RECOUNTED_ITEMS = 4,
    LARGEST_COUNT = 1 << 14,
};

static void describe(struct replica *replica, tile_arg *arg, const tile_arg *list, size_t position)
{
    struct arena *arena = &replica->task->arena;
    if (arg->kind == TILE_KIND_TUPLE || arg->kind == TILE_KIND_LIST) {
        tile_arg *items = arena_copy(arena, arg->as.sequence.items, arg->as.sequence.count, sizeof *items);
        arg->as.sequence.items = items;
        for (size_t i = 0; i < arg->as.sequence.count; i++)
            describe(replica, &items[i], arg->kind == TILE_KIND_LIST ? arg : NULL, position);
    }
    struct replica_array found = { .arg = arg, .owner = list ? list : arg, .position = position };
    if (arg_is_array(arg) && !array_resolve(arg, &found.array) && !found.array.empty)
        ARENA_PUSH(arena, replica->arrays, replica->count, found);
}

static uintptr_t start_of(const struct replica_array *found)
{
    return (uintptr_t)found->array.data + found->array.low;
}

static uintptr_t end_of(const struct replica_array *found)
{
    return (uintptr_t)found->array.data + found->array.high;
}

static int by_start(const void *left, const void *right)
{
    return (start_of(left) > start_of(right)) - (start_of(left) < start_of(right));
}

void replica_describe(struct replica *replica, const tile_arg *args, size_t nargs)
{
    replica->args = arena_copy(&replica->task->arena, args, nargs, sizeof *args);
    for (size_t i = 0; i < nargs; i++)
        describe(replica, &replica->args[i], NULL, i);
    if (replica->count)
        qsort(replica->arrays, replica->count, sizeof *replica->arrays, by_start);
}

/* Arrays that overlap, directly or through others. */
struct group {
    int first, end;
    size_t offset, bytes; /* in the scratch memory */
    enum influence influence;
};

static struct group group_after(const struct replica *replica, struct group previous)
{
    struct group group = { .first = previous.end, .end = previous.end };
    if (group.first == replica->count)
        return group;
    uintptr_t start = start_of(&replica->arrays[group.first]), end = start + 1;
    for (; group.end < replica->count && start_of(&replica->arrays[group.end]) < end; group.end++) {
        const struct replica_array *found = &replica->arrays[group.end];
        end = end_of(found) > end ? end_of(found) : end;
        group.influence = found->influence > group.influence ? found->influence : group.influence;
    }
    group.offset = previous.offset + previous.bytes;
    group.offset += (start - group.offset) % KEPT_ALIGNMENT;
    group.bytes = end - start;
    return group;
}

#define FOR_EACH_GROUP(group, replica)                                                                                 \
    for (struct group group = group_after(replica, (struct group){ 0 }); (group).bytes;                                \
         (group) = group_after(replica, group))

static void point_at(struct replica_array *found, char *data)
{
    struct array_description old = array_describe(found->arg);
    tile_arg moved = tile_array(data, old.dtype, (int)old.rank, found->array.shape, old.strides);
    *found->arg = tile_named(found->arg->name, old.read_only ? tile_read_only(moved) : moved);
    found->array.data = data;
}

void replica_copy(struct replica *replica)
{
    struct task *task = replica->task;
    size_t bytes = 0;
    FOR_EACH_GROUP(group, replica)
    bytes = group.offset + group.bytes;
    if (bytes / (size_t)getpagesize() > (size_t)sysconf(_SC_PHYS_PAGES) / MEMORY_SHARE)
        arena_unwind(&task->arena, UNWIND_NO_MEMORY); /* the system would promise it, and then kill the process */
    char *scratch = memory_scratch(task, replica->device, bytes);
    FOR_EACH_GROUP(group, replica)
    {
        const struct array *lowest = &replica->arrays[group.first].array;
        char *from = lowest->data + lowest->low, *to = scratch + group.offset;
        task_check(task, tile_copy_async(replica->device, to, from, group.bytes, replica->stream, task->err));
        for (struct replica_array *found = &replica->arrays[group.first]; found < &replica->arrays[group.end]; found++)
            point_at(found, to + ((uintptr_t)found->array.data - (uintptr_t)from));
    }
}

struct dice {
    uint64_t state;
    bool positive;
};

static uint32_t roll(struct dice *dice)
{
    dice->state = dice->state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(dice->state >> 32);
}

/* Floats are near 1. Integers, which may be counts or indices, have every magnitude. */
static uint64_t random_bits(struct dice *dice, enum dtype dtype)
{
    double fraction = roll(dice) / 0x1p32;
    if (dtype_is_float(dtype))
        return fold_from_double(dtype, dice->positive ? 0.5 + fraction : 2 * fraction - 1);
    if (dtype == DT_BOOL)
        return fraction < 0.5;
    int most_bits = dtype_size(dtype) < 4 ? 8 * dtype_size(dtype) - 1 : 31;
    int64_t magnitude = roll(dice) >> (31 - (int)(fraction * most_bits));
    return fold_from_int(dtype, dice->positive || roll(dice) % 2 ? magnitude : -magnitude);
}

static void random_item(struct dice *dice, tile_dtype dtype, char *item)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    for (size_t i = 0; layout && i < layout->nfields; i++)
        random_item(dice, layout->fields[i].dtype, item + layout->fields[i].offset);
    for (size_t offset = 0; !layout && offset < tile_dtype_size(dtype);) {
        enum dtype part = dtype_element(dtype)->dtype;
        uint64_t bits = random_bits(dice, part);
        memcpy(item + offset, &bits, dtype_size(part));
        offset += dtype_size(part);
    }
}

static void scramble(const struct replica *replica, const struct array *array, struct dice *dice)
{
    struct task *task = replica->task;
    size_t bytes = array->high - array->low, items = PATTERN_BYTES / array->item_size;
    items = items < PATTERN_ITEMS ? items : PATTERN_ITEMS;
    items = items < bytes / array->item_size ? items : bytes / array->item_size;
    size_t length = items * array->item_size;
    char *pattern = arena_alloc(&task->arena, length, 1), *start = array->data + array->low;
    for (size_t i = 0; i < items; i++)
        random_item(dice, array->dtype, pattern + i * array->item_size);
    task_check(task, tile_copy(replica->device, start, pattern, length, replica->stream, task->err));
    for (size_t done = length; done < bytes; done *= 2)
        task_check(task, tile_copy_async(replica->device, start + done, start,
                                         bytes - done < done ? bytes - done : done, replica->stream, task->err));
}

void replica_scramble(const struct replica *replica, const unsigned char *access, enum influence most, bool positive)
{
    struct dice dice = { positive, positive };
    FOR_EACH_GROUP(group, replica)
    for (int i = group.first; i < group.end && group.influence <= most; i++)
        if (access[replica->arrays[i].position] & TILE_READS)
            scramble(replica, &replica->arrays[i].array, &dice);
}

static int64_t longest_extent(const struct replica *replica)
{
    int64_t longest = 0;
    for (const struct replica_array *found = replica->arrays; found < replica->arrays + replica->count; found++)
        for (int axis = 0; axis < found->array.rank; axis++)
            longest = found->array.shape[axis] > longest ? found->array.shape[axis] : longest;
    return longest < LARGEST_COUNT ? longest : LARGEST_COUNT;
}

static void recount(const struct replica *replica, const struct array *array, bool longest)
{
    struct task *task = replica->task;
    if (!dtype_is_builtin(array->dtype) || !dtype_is_integer(dtype_element(array->dtype)->dtype))
        return;
    char *item = array->data + array->low;
    for (int i = 0; i < RECOUNTED_ITEMS && item < array->data + array->high; i++, item += array->item_size) {
        uint64_t count = 0;
        task_check(task, tile_copy(replica->device, &count, item, array->item_size, replica->stream, task->err));
        count = longest ? (uint64_t)longest_extent(replica) : count - (count != 0);
        task_check(task, tile_copy(replica->device, item, &count, array->item_size, replica->stream, task->err));
    }
}

void replica_recount(const struct replica *replica, bool longest)
{
    FOR_EACH_GROUP(group, replica)
    for (int i = group.first; i < group.end && group.influence == STEERS_COUNT; i++)
        if (replica->arrays[i].influence == STEERS_COUNT)
            recount(replica, &replica->arrays[i].array, longest);
}

bool replica_is_zero(const struct replica *replica, const struct array *array)
{
    struct task *task = replica->task;
    size_t bytes = array->high - array->low;
    char *copy = arena_alloc(&task->arena, bytes + 1, 1);
    task_check(task, tile_copy(replica->device, copy, array->data + array->low, bytes, replica->stream, task->err));
    return memcmp(copy, copy + 1, bytes) == 0;
}

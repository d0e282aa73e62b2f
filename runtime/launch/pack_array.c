/* How arrays and lists of them become key words and slots, and which of them overlap. */
#include "runtime/launch/placement.h"

#include <stdlib.h>
#include <sys/param.h>

static struct placement place_abstract(struct pack *pack, const tile_arg *arg, struct words *slots)
{
    struct placement placement = { .dtype = arg->as.abstract.dtype };
    int group, rank = (int)arg->as.abstract.rank;
    pack_require_dtype(pack, placement.dtype);
    if (arg->as.abstract.rank > TILE_MAX_RANK)
        pack_refuse(pack, "must have a rank from 0 to %d", TILE_MAX_RANK);
    const char *unknown = array_layout_parse(arg->as.abstract.layout, placement.dtype, rank, &placement.layout, &group);
    if (unknown)
        pack_refuse(pack, "has '%.*s' in its layout; the words are %s", (int)strcspn(unknown, ":,"), unknown,
                    array_layout_words(&pack->task->arena));
    placement.layout.flags |= arg->flags & TILE_ARG_READ_ONLY ? LAYOUT_READ_ONLY : 0;
    placement.first = group >= 0 ? group : 0;
    placement.last = group == OVERLAPS_ALL ? UINT64_MAX : (uint64_t)(group + 1);

    uint64_t *words = words_extend(slots, 1 + 2 * rank), stride = tile_dtype_size(placement.dtype);
    words[0] = VECTOR_BYTES * pack_sample(pack);
    for (int axis = rank - 1; axis >= 0; axis--) {
        int64_t extent = array_layout_extent(arg->as.abstract.layout, axis);
        words[1 + axis] = extent >= 0 ? extent : pack_sample(pack);
        words[1 + rank + axis] = stride;
        stride *= words[1 + axis];
    }
    return placement;
}

static void require_reachable(const struct pack *pack, const struct array *array)
{
    const tile_device *device = pack->kernel->module->device;
    int type = array->device_type;
    if (array->empty || device_reaches(device, type, array->device_id))
        return;
    const char *place = type == DLPACK_CUDA  ? arena_printf(&pack->task->arena, "cuda:%d", array->device_id)
                        : type == DLPACK_CPU ? "the CPU"
                                             : "another kind of device";
    pack_refuse(pack, "is in the memory of %s, but the kernel runs on %s", place, device->name);
}

static struct placement place_any(struct pack *pack, const tile_arg *arg, struct words *slots)
{
    if (arg->kind == TILE_KIND_ABSTRACT)
        return place_abstract(pack, arg, slots);
    struct array array;
    tile_arg stand_in;
    if (pack->ignores_addresses && arg->kind == TILE_KIND_ARRAY && !arg->as.array.data) {
        stand_in = *arg;
        stand_in.as.array.data = (void *)(UINT64_C(1) << 62);
        arg = &stand_in;
    }
    const char *problem = array_resolve(arg, &array);
    if (problem)
        pack_refuse(pack, "%s", problem);
    require_reachable(pack, &array);
    uint64_t *words = words_extend(slots, 1 + 2 * array.rank), address = (uintptr_t)array.data;
    words[0] = address;
    for (int axis = 0; axis < array.rank; axis++) {
        words[1 + axis] = array.shape[axis];
        words[1 + array.rank + axis] = array.strides[axis];
    }
    return (struct placement){ array.dtype, array_layout_of(&array), array.empty ? 0 : address + array.low,
                               array.empty ? 0 : address + array.high };
}

static struct placement place_array(struct pack *pack, const tile_arg *arg, struct words *slots)
{
    struct placement placement;
    return place_if_regular(pack, arg, slots, &placement) ? placement : place_any(pack, arg, slots);
}

void pack_array(struct pack *pack, const tile_arg *arg)
{
    size_t slot = pack->slots.count;
    struct placement placement = place_array(pack, arg, &pack->slots);
    add_placement(pack, arg, &placement, slot);
}

static bool same_dtype(struct pack *pack, tile_dtype a, tile_dtype b)
{
    if (a == b)
        return true;
    size_t start = pack->key.count;
    key_add_head(&pack->key, ARG_DTYPE, a, 0);
    size_t length = pack->key.count - start;
    key_add_head(&pack->key, ARG_DTYPE, b, 0);
    const uint64_t *words = pack->key.items + start;
    bool same = pack->key.count == start + 2 * length && memcmp(words, words + length, length * sizeof *words) == 0;
    pack->key.count = start;
    return same;
}

static int compare_spans(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* A list's own span covers all its items, whose own spans decide what it overlaps. */
void pack_list(struct pack *pack, const tile_arg *arg)
{
    if (!arg->as.sequence.count)
        pack_refuse(pack, "is an empty list, which has no dtype");
    words_add(&pack->lists, pack->slots.count - HEADER_WORDS);
    words_add(&pack->slots, pack->tables.count * sizeof(uint64_t));
    words_add(&pack->slots, arg->as.sequence.count);
    words_add(&pack->items, pack->spans.count / SPAN_WORDS);
    words_add(&pack->items, arg->as.sequence.count);
    size_t start = pack->items.count;
    bool in_order = true;
    struct placement all = { .first = UINT64_MAX };
    for (size_t i = 0; i < arg->as.sequence.count; i++) {
        const tile_arg *item = &arg->as.sequence.items[i];
        if (!arg_is_any_array(item))
            pack_refuse(pack, "is a list whose item %zu is %s, not an array", i, pack_describe(pack, item));
        struct placement placement = place_array(pack, item, &pack->tables);
        if (i && (placement.layout.rank != all.layout.rank || !same_dtype(pack, placement.dtype, all.dtype)))
            pack_refuse(pack, "is a list whose item %zu (%s of rank %d) is unlike the first (%s of rank %d)", i,
                        tile_dtype_name(placement.dtype), placement.layout.rank, tile_dtype_name(all.dtype),
                        all.layout.rank);
        all.dtype = placement.dtype;
        all.layout = i ? array_layout_join(all.layout, placement.layout) : placement.layout;
        all.first = MIN(placement.first, all.first);
        all.last = MAX(placement.last, all.last);
        in_order &= !i || pack->items.items[pack->items.count - 2] <= placement.first;
        words_add(&pack->items, placement.first);
        words_add(&pack->items, placement.last);
    }
    if (!in_order)
        qsort(pack->items.items + start, arg->as.sequence.count, 2 * sizeof(uint64_t), compare_spans);
    all.layout.flags |= arg->flags & TILE_ARG_READ_ONLY ? LAYOUT_READ_ONLY : 0;
    add_placement(pack, arg, &all, pack->slots.count - 2);
}

struct span_range {
    const uint64_t *next, *end;
};

/* An array's span, or those of a list's items. */
static struct span_range spans_of(const struct pack *pack, size_t array)
{
    const uint64_t *list = pack->items.items;
    for (; list < pack->items.items + pack->items.count; list += 2 + 2 * list[1])
        if (list[0] == array)
            return (struct span_range){ list + 2, list + 2 + 2 * list[1] };
    return (struct span_range){ pack->spans.items + SPAN_WORDS * array, pack->spans.items + SPAN_WORDS * array + 2 };
}

static bool items_meet(const struct pack *pack, size_t first, size_t second)
{
    struct span_range a = spans_of(pack, first), b = spans_of(pack, second);
    while (a.next < a.end && b.next < b.end) {
        if (a.next[1] <= b.next[0])
            a.next += 2;
        else if (b.next[1] <= a.next[0])
            b.next += 2;
        else
            return true;
    }
    return false;
}

/* Arrays that overlap, directly or through others, share a class. Classes are numbered as they first appear. */
void pack_alias_classes(struct pack *pack)
{
    size_t count = pack->spans.count / SPAN_WORDS;
    uint64_t *classes = words_extend(&pack->key, count), next = 0;
    for (size_t i = 0; i < count; i++) {
        classes[i] = next++;
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (classes[earlier] == classes[i] || !items_meet(pack, earlier, i))
                continue;
            uint64_t kept = MIN(classes[earlier], classes[i]);
            uint64_t gone = classes[earlier] + classes[i] - kept;
            for (size_t k = 0; k <= i; k++)
                classes[k] = classes[k] == gone ? kept : classes[k] - (classes[k] > gone);
            next--;
        }
    }
    if (next == count)
        pack->key.count -= count;
}

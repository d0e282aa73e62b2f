#include "runtime/launch/array_layout.h"

#include <stdlib.h>
#include <sys/param.h>

/* A tensor map takes no stride above this. */
#define MAX_SMALL_STRIDE (((int64_t)1 << 40) - VECTOR_BYTES)

static int64_t largest_small_stride(int64_t item_size)
{
    return MIN(item_size * INT32_MAX, MAX_SMALL_STRIDE);
}

/* Those that stand for several come first, so that formatting prefers them. */
static const struct {
    const char *word;
    unsigned flags;
} flag_words[] = {
    { "packed", LAYOUT_PACKED | LAYOUT_UNALIGNED },
    { "unaligned", LAYOUT_UNALIGNED },
    { "offset", LAYOUT_UNALIGNED_BASE },
    { "pitched", LAYOUT_UNALIGNED_STRIDES },
    { "ragged", LAYOUT_UNALIGNED_LENGTH },
    { "signed", LAYOUT_ANY_SIGN },
    { "empty", LAYOUT_EMPTY },
    { "large", LAYOUT_LARGE },
    { "folded", LAYOUT_SELF_OVERLAP },
    { "readonly", LAYOUT_READ_ONLY },
};

/* Elements are distinct if each axis steps over all that the axes of smaller stride cover. */
bool array_may_self_overlap(int rank, const int64_t *shape, const int64_t *strides, int64_t item_size)
{
    for (int axis = 0; axis < rank; axis++) {
        int64_t step = llabs(strides[axis]), covered = item_size;
        for (int other = 0; other < rank; other++)
            if (other != axis && llabs(strides[other]) <= step)
                covered += llabs(strides[other]) * (shape[other] - 1);
        if (shape[axis] > 1 && step < covered)
            return true;
    }
    return false;
}

struct array_layout array_layout_of(const struct array *array)
{
    int contiguous = NO_AXIS;
    int64_t size = array->item_size, limit = largest_small_stride(size), strides = 0;
    unsigned flags = (array->empty ? LAYOUT_EMPTY : 0) | (array->read_only ? LAYOUT_READ_ONLY : 0);
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        int64_t stride = array->strides[axis];
        if (stride == size && contiguous == NO_AXIS) {
            contiguous = axis;
            flags |= (uint64_t)array->shape[axis] * size % VECTOR_BYTES ? LAYOUT_UNALIGNED_LENGTH : 0;
        } else {
            strides |= stride;
            flags |= stride <= 0 ? LAYOUT_ANY_SIGN : 0;
        }
        flags |= array->shape[axis] > INT32_MAX || llabs(stride) > limit ? LAYOUT_LARGE : 0;
    }
    int64_t address = (int64_t)(uintptr_t)array->data;
    flags |=
        (address % VECTOR_BYTES ? LAYOUT_UNALIGNED_BASE : 0) | (strides % VECTOR_BYTES ? LAYOUT_UNALIGNED_STRIDES : 0);
    bool plainly_aligned = dtype_is_builtin(array->dtype) && !(flags & LAYOUT_UNALIGNED_BASE);
    if (!plainly_aligned && ((address | size) & (dtype_alignment(array->dtype) - 1)))
        flags |= LAYOUT_PACKED | LAYOUT_UNALIGNED;
    if (!array->dense && !array->empty && array_may_self_overlap(array->rank, array->shape, array->strides, size))
        flags |= LAYOUT_SELF_OVERLAP;
    return (struct array_layout){ array->rank, contiguous, flags };
}

struct array_layout array_layout_join(struct array_layout a, struct array_layout b)
{
    if (a.contiguous_axis == b.contiguous_axis)
        return (struct array_layout){ a.rank, a.contiguous_axis, a.flags | b.flags };
    return (struct array_layout){ a.rank, NO_AXIS, a.flags | b.flags | LAYOUT_UNALIGNED_STRIDES };
}

/* The largest power of two, up to a vector, that divides `size`. */
static int64_t size_divisor(int64_t size)
{
    return (size | VECTOR_BYTES) & -(size | VECTOR_BYTES);
}

static struct ir_facts stride_facts(unsigned flags, int64_t size)
{
    int64_t divisor = flags & LAYOUT_UNALIGNED_STRIDES ? size_divisor(size) : VECTOR_BYTES;
    int64_t max = flags & LAYOUT_LARGE ? INT64_MAX : largest_small_stride(size);
    max -= max % divisor;
    return (struct ir_facts){ flags & LAYOUT_ANY_SIGN ? -max : divisor, max, divisor };
}

struct array_facts array_layout_facts(struct array_layout layout, const struct element_type *element, int alias_class)
{
    unsigned flags = layout.flags;
    int64_t base = flags & LAYOUT_PACKED           ? 1
                   : flags & LAYOUT_UNALIGNED_BASE ? element_alignment(element)
                                                   : VECTOR_BYTES;
    struct array_facts facts = { .rank = layout.rank,
                                 .address = { INT64_MIN, INT64_MAX, base },
                                 .alias_class = alias_class,
                                 .self_overlap = flags & LAYOUT_SELF_OVERLAP,
                                 .read_only = flags & LAYOUT_READ_ONLY };
    for (int axis = 0; axis < layout.rank; axis++) {
        facts.extents[axis] =
            (struct ir_facts){ flags & LAYOUT_EMPTY ? 0 : 1, flags & LAYOUT_LARGE ? INT64_MAX : INT32_MAX, 1 };
        facts.strides[axis] = stride_facts(flags, element->size);
    }
    if (layout.contiguous_axis != NO_AXIS) {
        int64_t divisor = size_divisor(element->size);
        facts.strides[layout.contiguous_axis] = (struct ir_facts){ element->size, element->size, divisor };
        facts.extents[layout.contiguous_axis].divisor = flags & LAYOUT_UNALIGNED_LENGTH ? 1 : VECTOR_BYTES / divisor;
    }
    return facts;
}

struct array_layout array_layout_of_facts(const struct array_facts *facts, const struct element_type *element)
{
    struct array_layout layout = { facts->rank, NO_AXIS, 0 };
    unsigned flags = (facts->self_overlap ? LAYOUT_SELF_OVERLAP : 0) | (facts->read_only ? LAYOUT_READ_ONLY : 0);
    flags |= facts->address.divisor < VECTOR_BYTES ? LAYOUT_UNALIGNED_BASE : 0;
    flags |= facts->address.divisor < element_alignment(element) ? LAYOUT_PACKED | LAYOUT_UNALIGNED : 0;
    for (int axis = 0; axis < facts->rank; axis++) {
        struct ir_facts extent = facts->extents[axis], stride = facts->strides[axis];
        flags |= (extent.min < 1 ? LAYOUT_EMPTY : 0) | (extent.max > INT32_MAX ? LAYOUT_LARGE : 0);
        if (stride.min == stride.max) {
            layout.contiguous_axis = axis;
            flags |= extent.divisor < VECTOR_BYTES / size_divisor(element->size) ? LAYOUT_UNALIGNED_LENGTH : 0;
        } else {
            flags |=
                (stride.divisor < VECTOR_BYTES ? LAYOUT_UNALIGNED_STRIDES : 0) | (stride.min < 1 ? LAYOUT_ANY_SIGN : 0);
        }
    }
    layout.flags = flags;
    return layout;
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && memcmp(text, word, length) == 0;
}

/* The number in a word such as "axis2", or -1. */
static int numbered_word(const char *text, size_t length, const char *stem)
{
    size_t start = strlen(stem);
    if (length <= start || length > start + 6 || memcmp(text, stem, start) != 0 ||
        strspn(text + start, "0123456789") != length - start)
        return -1;
    return (int)strtol(text + start, NULL, 10);
}

/* The axis in a word such as "extent3=128", or -1. */
static int extent_word(const char *text, size_t length, int64_t *extent)
{
    size_t stem = strcspn(text, "=:,"), digits = stem < length ? strspn(text + stem + 1, "0123456789") : 0;
    if (!digits || digits > 13 || stem + 1 + digits != length)
        return -1;
    *extent = strtoll(text + stem + 1, NULL, 10);
    return numbered_word(text, stem, "extent");
}

int64_t array_layout_extent(const char *words, int axis)
{
    while (words && *words) {
        size_t length = strcspn(words, ":,");
        int64_t extent = -1;
        if (extent_word(words, length, &extent) == axis)
            return extent;
        words += length + (words[length] != '\0');
    }
    return -1;
}

static bool apply_word(const char *text, size_t length, tile_dtype dtype, struct array_layout *layout, int *group)
{
    for (size_t i = 0; i < COUNT_OF(flag_words); i++)
        if (is_word(text, length, flag_words[i].word)) {
            layout->flags |= flag_words[i].flags;
            return true;
        }
    int axis = numbered_word(text, length, "axis");
    if (axis >= 0 && axis < layout->rank) {
        layout->contiguous_axis = axis;
    } else if (is_word(text, length, "strided")) {
        layout->contiguous_axis = NO_AXIS;
    } else if (numbered_word(text, length, "overlap") >= 0) {
        *group = numbered_word(text, length, "overlap");
    } else if (is_word(text, length, "any")) {
        layout->contiguous_axis = NO_AXIS;
        layout->flags |= LAYOUT_UNALIGNED | LAYOUT_ANY_EXTENTS | LAYOUT_SELF_OVERLAP;
        layout->flags |= dtype_is_builtin(dtype) ? 0 : LAYOUT_PACKED;
        *group = OVERLAPS_ALL;
    } else {
        axis = extent_word(text, length, &(int64_t){ 0 });
        return length == 0 || (axis >= 0 && axis < layout->rank);
    }
    return true;
}

const char *array_layout_parse(const char *words, tile_dtype dtype, int rank, struct array_layout *layout, int *group)
{
    bool packed = (int64_t)tile_dtype_size(dtype) % dtype_alignment(dtype);
    *layout = (struct array_layout){ rank, rank - 1, packed ? LAYOUT_PACKED | LAYOUT_UNALIGNED : 0 };
    *group = OVERLAPS_NONE;
    while (words && *words) {
        size_t length = strcspn(words, ":,");
        if (!apply_word(words, length, dtype, layout, group))
            return words;
        words += length + (words[length] != '\0');
    }
    return NULL;
}

void array_layout_format(struct text *text, struct array_layout layout, int group)
{
    if (layout.contiguous_axis != layout.rank - 1 && layout.contiguous_axis == NO_AXIS)
        text_add(text, ":strided");
    else if (layout.contiguous_axis != layout.rank - 1)
        text_printf(text, ":axis%d", layout.contiguous_axis);
    for (size_t i = 0; i < COUNT_OF(flag_words); i++)
        if ((layout.flags & flag_words[i].flags) == flag_words[i].flags) {
            text_printf(text, ":%s", flag_words[i].word);
            layout.flags &= ~flag_words[i].flags;
        }
    if (group >= 0)
        text_printf(text, ":overlap%d", group);
}

const char *array_layout_words(struct arena *arena)
{
    struct text text = { .arena = arena };
    text_add(&text, "any, strided, axisN, overlapN, extentN=E");
    for (size_t i = 0; i < COUNT_OF(flag_words); i++)
        text_printf(&text, ", %s", flag_words[i].word);
    return text_string(&text);
}

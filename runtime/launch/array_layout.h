/* The few facts about an array's place in memory that select an instance. */
#ifndef TILE_RUNTIME_LAUNCH_ARRAY_LAYOUT_H
#define TILE_RUNTIME_LAUNCH_ARRAY_LAYOUT_H

#include "base/text.h"
#include "compiler/spec/signature.h"
#include "runtime/dtype.h"
#include "runtime/launch/array.h"

/* Each is a way to fall short of the best case. */
enum {
    LAYOUT_UNALIGNED_BASE = 1 << 0,    /* not a multiple of VECTOR_BYTES, as in the next two */
    LAYOUT_UNALIGNED_STRIDES = 1 << 1, /* of the axes that are not contiguous */
    LAYOUT_UNALIGNED_LENGTH = 1 << 2,  /* of the contiguous axis, in bytes */
    LAYOUT_PACKED = 1 << 3,            /* elements are not even naturally aligned */
    LAYOUT_ANY_SIGN = 1 << 4,          /* a stride is zero or negative */
    LAYOUT_EMPTY = 1 << 5,
    LAYOUT_LARGE = 1 << 6, /* an extent or a stride does not fit an int32 */
    LAYOUT_SELF_OVERLAP = 1 << 7,
    LAYOUT_READ_ONLY = 1 << 8,
    LAYOUT_UNALIGNED = LAYOUT_UNALIGNED_BASE | LAYOUT_UNALIGNED_STRIDES | LAYOUT_UNALIGNED_LENGTH,
    /* What mere extents can bring about in an array whose rows are aligned. */
    LAYOUT_ANY_EXTENTS = LAYOUT_UNALIGNED_LENGTH | LAYOUT_ANY_SIGN | LAYOUT_EMPTY | LAYOUT_LARGE
};

enum { VECTOR_BYTES = 16, NO_AXIS = -1, OVERLAPS_NONE = -1, OVERLAPS_ALL = -2 };

struct array_layout {
    int rank;
    int contiguous_axis; /* or NO_AXIS */
    unsigned flags;
};

/* Whether two elements may be at one address. `strides` are in bytes. */
bool array_may_self_overlap(int rank, const int64_t *shape, const int64_t *strides, int64_t item_size);
struct array_layout array_layout_of(const struct array *array);

/* What holds for both, which have one rank. */
struct array_layout array_layout_join(struct array_layout a, struct array_layout b);
struct array_facts array_layout_facts(struct array_layout layout, const struct element_type *element, int alias_class);
struct array_layout array_layout_of_facts(const struct array_facts *facts, const struct element_type *element);

/* Reads words such as "ragged:overlap2". `group` gets that number, OVERLAPS_NONE or OVERLAPS_ALL.
 * Returns NULL, or the text from the first word that is not known. */
const char *array_layout_parse(const char *words, tile_dtype dtype, int rank, struct array_layout *layout, int *group);
/* What a word such as "extent3=128" gives that axis, or -1. */
int64_t array_layout_extent(const char *words, int axis);
/* Each word is led by a colon. */
void array_layout_format(struct text *text, struct array_layout layout, int group);
/* Every word, for a message. */
const char *array_layout_words(struct arena *arena);

#endif

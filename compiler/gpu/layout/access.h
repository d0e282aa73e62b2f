/* What is known of the addresses that an access touches. */
#ifndef TILE_GPU_ACCESS_H
#define TILE_GPU_ACCESS_H

#include "compiler/gpu/survey.h"

static inline struct ir_value *access_index(const struct ir_op *access, int view_axis)
{
    return access->operands[ACCESS_FIRST_INDEX + view_axis];
}

static inline enum dtype access_dtype(const struct ir_op *access)
{
    return access->operands[ACCESS_VIEW]->dtype;
}

static inline bool access_gives_tile(const struct survey *s, const struct ir_op *access)
{
    return access->gpu->acquires || (access->nresults && use_count(s, access->results[0]));
}

/* The layout in which threads make the access. */
static inline struct layout access_layout_of(const struct ir_op *access)
{
    return access->nresults && access->results[0]->layout ? layout_of(access->results[0])
                                                          : layout_attribute(access, &access->as.access.shape);
}

/* The index bits that `view_axis` runs along; zero if none. */
uint32_t access_along(const struct ir_op *access, int view_axis);
/* How many coordinates of `view_axis` its live elements span; and whether it has padding after them. */
int access_length(const struct ir_op *access, int view_axis);
bool access_is_padded(const struct ir_op *access, int view_axis);

/* Whether any thread's element with this index, thread bits aside, is live. */
static inline bool access_is_live(const struct ir_op *access, uint32_t index)
{
    return !access->as.access.live.rank || index_is_within(&access->as.access.shape, ir_access_live(access), index);
}

/* The one view axis that runs along any of these index bits, if it runs along all of them; else -1. */
int access_axis_of(const struct ir_op *access, uint32_t bits);
/* The index bit that moves an element on by exactly `bytes` in memory; zero if none is known to. */
uint32_t access_bit_at(const struct survey *s, const struct ir_op *access, int64_t bytes);
/* The bits of the tile axis that is contiguous in memory, or else of the last. */
uint32_t access_inner_axis(const struct survey *s, const struct ir_op *access);
/* Whether each axis's start is a multiple of the tile's extent, so that any two such tiles coincide or are disjoint. */
bool access_is_on_grid(const struct survey *s, const struct ir_op *access);
/* The same of its live extents, which says nothing of the tiles of other accesses. */
bool access_is_tiled(const struct survey *s, const struct ir_op *access);
/* Whether its view is the same at every step of the loops around it, unlike a slice that moves. */
bool access_has_fixed_view(const struct ir_op *access);
/* Whether the two never touch the same element, in any iterations. */
bool accesses_are_disjoint(const struct ir_op *a, const struct ir_op *b);
bool access_pads_with_zero(const struct ir_op *access);

/* Elements of one thread that lie side by side in memory. */
struct vector {
    int count;
    uint32_t bits;
    uint32_t steps[4]; /* the same bits, in memory order */
};

enum vector_proof {
    VECTOR_REALIGNED, /* anywhere, if it can be realigned; only bounds may cut through it */
    VECTOR_PLAUSIBLE, /* only the indices may keep it from being aligned, and part of it may be inactive */
    VECTOR_PREFIX,    /* aligned, and the active elements come first */
    VECTOR_CERTAIN,   /* aligned, and active or inactive as a whole */
};

/* How many elements one instruction of this kind can take. */
int access_max_count(const struct survey *s, const struct ir_op *access);
/* The widest vector made of `register_bits` of which that much is proven. */
struct vector access_vector(const struct survey *s, const struct ir_op *access, uint32_t register_bits,
                            enum vector_proof proof);
/* Records in the op's attributes the vector that it is to use, and how much of that is `proven`. */
void access_set_vector(struct ir_kernel *kernel, struct ir_op *access, const struct vector *vector, int proven);
/* The one recorded; with `only_proven`, the part that needs no test. */
struct vector access_vector_of(const struct ir_op *access, bool only_proven);
/* The index of a vector's element, from that of its first. */
uint32_t vector_index(const struct vector *vector, int element);
/* Whether the bounds of `view_axis`, or the end of what is live, may cut through a vector. */
bool access_is_ragged(const struct survey *s, const struct ir_op *access, int view_axis, uint32_t vector_bits);
int64_t access_alignment(const struct survey *s, const struct ir_op *access, uint32_t vector_bits);
/* Whether a constant in an index keeps every such vector from being aligned. */
bool access_is_offset(const struct survey *s, const struct ir_op *access, const struct vector *vector);
/* The index bits that put a store's vectors side by side in this layout: those of its first lanes, then registers. */
uint32_t access_run(const struct survey *s, const struct ir_op *access, const struct layout *layout,
                    const struct vector *vector);
/* Whether realigned vectors are the best that it can use. */
bool access_wants_realigning(const struct survey *s, const struct ir_op *access);

/* The layout that makes the best use of memory, with vectors of at most `max_count`. If `near` is given, its warps
 * keep their elements where that does no harm. */
struct layout coalesced_layout(const struct survey *s, const struct ir_op *access, int thread_bits, int max_count,
                               const struct layout *near);
/* How many bytes side by side one warp touches in this layout. */
int access_run_bytes(const struct survey *s, const struct ir_op *access, const struct layout *layout);

#endif

/* Which accesses TMA can make, and their tensor maps. */
#ifndef TILE_GPU_TMA_H
#define TILE_GPU_TMA_H

#include "compiler/gpu/layout/access.h"

enum {
    ANCHOR_AXES = 2,
    CLUSTER_BLOCKS = 2,
    TMA_LEAST_START = -(1 << 24)
}; /* a tile that starts there lies before the array */

/* How TMA moves a tile: one box for each subset of the index bits outside `box`. */
struct tma_form {
    uint32_t box;
    int rank;
    int8_t view_axes[TENSOR_MAP_MAX_RANK]; /* the contiguous one first */
    struct panels panels;
};

/* Whether the view is known only on the device, so that its tensor map starts at its anchor: see anchor_views.c. */
bool needs_anchor(const struct ir_op *view);
bool is_known_at_launch(const struct ir_value *value);
/* The load from its list's table that gives that stride of an item, or NULL. */
const struct ir_op *stride_read(const struct ir_op *view, int axis);

/* Whether its last index is not a coordinate, but the number of the list item whose tensor map it takes. */
static inline bool picks_item(const struct ir_op *access)
{
    return ir_access_view(access)->as.view.item_words && !needs_anchor(ir_access_view(access));
}

/* NULL if TMA can make the access, once it has a box. `maps` has the tensor maps so far. */
const char *why_not_tma(const struct survey *s, const struct ir_op *access, const struct launch_plan *maps);
/* The view axis that runs along the tile's contiguous axis, or -1. */
int contiguous_view_axis(const struct survey *s, const struct ir_op *access);
uint32_t tma_largest_box(const struct ir_op *load, int inner);
struct tma_form tma_form(const struct ir_op *access, int inner, uint32_t box);

/* For an op that has a box. */
static inline struct tma_form tma_form_of(const struct ir_op *access)
{
    return tma_form(access, access->gpu->inner, access->gpu->box);
}

/* The side of a box along a view axis. The outermost one leaves out the padding. */
int tma_box_side(const struct ir_op *access, uint32_t box, int view_axis);
/* The box after the one at `index`, among those that differ in `bits`, that is live; zero after the last. */
uint32_t tma_next_box(const struct ir_op *access, uint32_t index, uint32_t bits);
/* The bytes of a box; of all that a copy brings; and of its panels, up to the end of the last. */
int tma_box_bytes(const struct ir_op *copy);
int tma_moved_bytes(const struct ir_op *copy);
int tma_spanned_bytes(const struct ir_op *copy, const struct panels *panels);

/* The place of the access's tensor map among `maps`, which gain it if it is new. */
int tma_map_index(struct launch_plan *maps, const struct ir_op *access, const struct tma_form *form,
                  bool rounds_to_tf32);
/* The same for an op that has a box; and for every such op. */
int tma_map_of(struct launch_plan *maps, const struct ir_op *access);
void tma_collect_maps(const struct ir_kernel *kernel, struct launch_plan *maps);

#endif

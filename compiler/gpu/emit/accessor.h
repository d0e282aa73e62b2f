/* The addresses of one thread's elements in an access, and which of them are active. */
#ifndef TILE_GPU_ACCESSOR_H
#define TILE_GPU_ACCESSOR_H

#include "compiler/gpu/emit/emit.h"
#include "compiler/gpu/layout/access.h"

/* Beyond any tile's extent, and small enough for 32-bit comparisons. */
enum { FAR = 1 << 24 };

/* What one view axis adds, worked out again only when its index changes from one register to the next. */
struct axis_state {
    int view_axis;
    const LLVMValueRef *indices;
    uint32_t along;
    bool is_narrow;     /* its index and extent are int32 */
    bool offset_is_u32; /* wherever it is active, so are the two factors of its offset */
    LLVMValueRef extent, stride, thread_part;
    LLVMValueRef index, offset;
    LLVMValueRef first, end; /* of the in-range steps from the thread's coordinate; `first` may be NULL */
};

struct accessor {
    struct emitter *e;
    const struct ir_op *op;
    const struct layout *layout;
    int axis_count;
    struct axis_state axes[IR_MAX_RANK];
    const LLVMValueRef *masks, *values;
    LLVMValueRef base, origin, owner;
    enum { ALL_VECTORS, INNER_VECTORS, LAST_VECTORS } taken; /* the last are those that the end of a live row cuts */
};

/* Only the view axes in `axes` count towards addresses and bounds; there is no base, mask or value yet. */
struct accessor open_axes(struct emitter *e, const struct ir_op *op, const struct layout *layout, uint32_t axes);
struct accessor open_accessor(struct emitter *e, const struct ir_op *op, const struct layout *layout);
/* Values made in one arm of a branch are of no use in the other. */
void reset_accessor(struct accessor *a);

/* Whether the vector at `index` is live in any thread, and of the kind that is being taken. */
bool takes_vector(const struct accessor *a, uint32_t index);

/* These take indices of elements, without their thread bits. A NULL condition is true. */
LLVMValueRef address_of(struct accessor *a, uint32_t index);
LLVMValueRef mask_of(const struct accessor *a, uint32_t index);
/* Whether each axis has a coordinate in range at or after that of `low`, and one at or before that of `high`. */
LLVMValueRef in_bounds(struct accessor *a, uint32_t low, uint32_t high);
/* The same for one element, and all axes but that one. */
LLVMValueRef in_other_bounds(struct accessor *a, uint32_t index, const struct axis_state *skipped);
LLVMValueRef is_active(struct accessor *a, uint32_t index);
struct hw_access describe_access(struct accessor *a, uint32_t index, int count);

/* The address of an active vector modulo `bytes`, at most its size, as an i32. Aligned terms are left out, so that it
 * is the same value for all vectors of a row, and often a constant. */
LLVMValueRef misalignment(struct accessor *a, uint32_t index, const struct vector *vector, int bytes);
/* Whether each of this thread's vectors is either inactive, or aligned and active as a whole. */
LLVMValueRef vectors_are_whole(struct accessor *a, const struct vector *vector);

/* access_realigned.c. The load's elements must all be active; it gives them packed. */
LLVMValueRef *load_realigned(struct accessor *a);
void store_realigned(struct accessor *a);

#endif

#include "compiler/gpu/layout/tma.h"

#include <string.h>

enum { MAX_BOX_BITS = 8 };

static bool known_at_launch(const struct ir_value *value, struct launch_value *result)
{
    const struct ir_op *param = ir_defined_by(value, IR_PARAM);
    result->slot = param ? param->as.param.slot : -1;
    return param || ir_const_int(value, &result->constant);
}

bool is_known_at_launch(const struct ir_value *value)
{
    return known_at_launch(value, &(struct launch_value){ 0 });
}

bool needs_anchor(const struct ir_op *view)
{
    for (int i = 0; i < view->noperands; i++)
        if (!is_known_at_launch(view->operands[i]))
            return true;
    return false;
}

const struct ir_op *stride_read(const struct ir_op *view, int axis)
{
    const struct ir_value *stride = ir_view_stride(view, axis);
    while (ir_defined_by(stride, IR_ASSUME))
        stride = stride->op->operands[0];
    const struct ir_op *load = view->as.view.item_words ? ir_defined_by(stride, IR_LOAD) : NULL;
    return load && !load->as.access.shape.rank ? load : NULL;
}

int contiguous_view_axis(const struct survey *s, const struct ir_op *access)
{
    uint32_t first = access_bit_at(s, access, dtype_size(access_dtype(access)));
    for (int axis = 0; axis < ir_access_view(access)->as.view.rank; axis++)
        if (access_along(access, axis) & first)
            return axis;
    return -1;
}

static const char *why_tile_is_no_box(const struct survey *s, const struct ir_op *access)
{
    int64_t mask;
    uint32_t covered = 0;
    if (!target_has(s->target, HAS_TMA))
        return "it needs sm_90 or later";
    if (ir_uses_scratch(access))
        return "scratch is in shared memory already";
    if (access->as.access.forbid_tma)
        return "allow_tma is False";
    if (!ir_const_int(access->operands[ACCESS_MASK], &mask) || !mask)
        return "it has a mask; rely on the array's bounds instead";
    if (ir_access_view(access)->as.view.rank > TENSOR_MAP_MAX_RANK)
        return "the array's rank is above 5";
    for (int axis = 0; axis < ir_access_view(access)->as.view.rank; axis++) {
        if (!is_uniform(access_index(access, axis)) || (covered & access_along(access, axis)))
            return "its indices are not a start plus a range on each axis";
        covered |= access_along(access, axis);
    }
    if (covered != low_bits(index_bit_count(&access->as.access.shape)))
        return "it repeats elements; load them once and broadcast";
    return NULL;
}

/* The end of such an axis is the end of the map's, and nothing else bounds it. */
static const char *why_axis_cannot_be_cut(const struct survey *s, const struct ir_op *access, int axis, int alignment)
{
    struct ir_facts start = s->facts[access_index(access, axis)->id];
    if (start.min < 0 && start.divisor < bit(__builtin_popcount(access_along(access, axis))))
        return "it may straddle the start of a slice";
    if (s->facts[ir_view_extent(ir_access_view(access), axis)->id].divisor < alignment)
        return "the slice's rows are not known to be a multiple of 16 bytes long; see assume_divisible_by";
    return NULL;
}

static const char *why_axis_has_no_map(const struct survey *s, const struct ir_op *access, int axis, bool is_inner)
{
    const struct ir_op *view = ir_access_view(access);
    struct ir_facts extent = s->facts[ir_view_extent(view, axis)->id];
    struct ir_facts stride = s->facts[ir_view_stride(view, axis)->id];
    if (needs_anchor(view) && !access_along(access, axis))
        return stride.divisor < VECTOR_BYTES ? "a stride is not a multiple of 16 bytes; pad the rows" : NULL;
    if (stride_read(view, axis))
        stride.min = stride.max = 1; /* the list has an anchor only if they are in range */
    else if (!is_known_at_launch(ir_view_stride(view, axis)))
        return "a stride is known only on the device";
    if (!is_inner && (stride.min < 1 || stride.max >> IR_STRIDE_BITS || stride.divisor < VECTOR_BYTES))
        return "a stride is not a positive multiple of 16 bytes; pad the rows";
    if (!is_known_at_launch(ir_view_extent(view, axis)))
        return why_axis_cannot_be_cut(s, access, axis, is_inner ? VECTOR_BYTES / dtype_size(access_dtype(access)) : 1);
    return extent.min < 1 || extent.max > INT32_MAX ? "the array may be empty or have an extent of 2^31 or more" : NULL;
}

static const char *why_array_has_no_map(const struct survey *s, const struct ir_op *access)
{
    const struct ir_op *view = ir_access_view(access);
    int inner = contiguous_view_axis(s, access), size = dtype_size(access_dtype(access)), spanned = 0;
    if (inner < 0 || size << __builtin_popcount(access_along(access, inner)) < VECTOR_BYTES)
        return "no axis of the tile covers 16 contiguous bytes";
    if (s->facts[view->operands[0]->id].divisor < VECTOR_BYTES)
        return "the array's address is not a multiple of 16 bytes";
    if (s->facts[access_index(access, inner)->id].divisor < VECTOR_BYTES / size)
        return "its start is not known to be a multiple of 16 bytes; see assume_divisible_by";
    if (needs_anchor(view) && !view->as.view.anchor)
        return "it is part of an array or a list that may be empty, misaligned or strided backwards";
    for (int axis = 0; axis < view->as.view.rank; axis++) {
        const char *why = why_axis_has_no_map(s, access, axis, axis == inner);
        if (why)
            return why;
        spanned += access_along(access, axis) != 0;
    }
    bool has_room = spanned + ANCHOR_AXES + (view->as.view.item_words != 0) <= TENSOR_MAP_MAX_RANK;
    return !needs_anchor(view) || has_room ? NULL : "it spans more than 3 axes of a slice, or 2 of a list item";
}

const char *why_not_tma(const struct survey *s, const struct ir_op *access, const struct launch_plan *maps)
{
    const char *why = why_tile_is_no_box(s, access);
    if (!why && maps->tensor_map_count == MAX_TENSOR_MAPS)
        why = "the kernel has too many kinds of tile";
    return why ? why : why_array_has_no_map(s, access);
}

/* After the contiguous axis, the others come in the order of their index bits, as the panels have them. */
struct tma_form tma_form(const struct ir_op *access, int inner, uint32_t box)
{
    int rank = ir_access_view(access)->as.view.rank, bits = index_bit_count(&access->as.access.shape);
    struct tma_form form = { .box = box, .rank = 1, .view_axes = { (int8_t)inner } };
    for (int position = 0; position < bits; position++)
        for (int axis = 0; axis < rank; axis++)
            if (axis != inner && lowest_bit(access_along(access, axis)) == bit(position))
                form.view_axes[form.rank++] = (int8_t)axis;
    for (int axis = rank - 1 - picks_item(access); axis >= 0; axis--)
        if (!access_along(access, axis))
            form.view_axes[form.rank++] = (int8_t)axis;
    form.panels = panels_new(bits, dtype_size(access_dtype(access)), access_along(access, inner) & box, box);
    return form;
}

/* A row of at most 128 bytes, or 64 if that leaves out more padding; and at most 256 along each other axis. */
uint32_t tma_largest_box(const struct ir_op *load, int inner)
{
    int size = dtype_size(access_dtype(load)), bytes = access_length(load, inner) * size;
    int row_bytes = round_up(bytes, BANK_ROW_BYTES / 2) % BANK_ROW_BYTES ? BANK_ROW_BYTES / 2 : BANK_ROW_BYTES;
    uint32_t box = 0;
    for (int axis = 0; axis < ir_access_view(load)->as.view.rank; axis++) {
        uint32_t along = access_along(load, axis);
        int bits = axis == inner ? log2_of(row_bytes / size) : MAX_BOX_BITS;
        box |= along & (uint32_t)(((uint64_t)lowest_bit(along) << bits) - 1);
    }
    return box;
}

int tma_box_side(const struct ir_op *access, uint32_t box, int view_axis)
{
    uint32_t along = access_along(access, view_axis), outer = box & ~access_along(access, access->gpu->inner);
    bool is_outermost = (along & highest_bit(outer)) && !(along & ~box);
    return is_outermost ? access_length(access, view_axis) : 1 << __builtin_popcount(along & box);
}

uint32_t tma_next_box(const struct ir_op *access, uint32_t index, uint32_t bits)
{
    do
        index = next_subset(index, bits);
    while (!access_is_live(access, index));
    return index;
}

int tma_box_bytes(const struct ir_op *copy)
{
    int bytes = dtype_size(access_dtype(copy));
    for (int axis = 0; axis < ir_access_view(copy)->as.view.rank; axis++)
        bytes *= tma_box_side(copy, copy->gpu->box, axis);
    return bytes;
}

int tma_moved_bytes(const struct ir_op *copy)
{
    uint32_t boxes = all_index_bits(&copy->as.access.shape) & ~copy->gpu->box, index = 0;
    int count = 1;
    while ((index = tma_next_box(copy, index, boxes)))
        count++;
    return count * tma_box_bytes(copy);
}

int tma_spanned_bytes(const struct ir_op *copy, const struct panels *panels)
{
    uint32_t boxes = all_index_bits(&copy->as.access.shape) & ~copy->gpu->box, index = 0, last = 0;
    while ((index = tma_next_box(copy, index, boxes)))
        last = (uint32_t)greater(last, panels_place(&panels->plain, index));
    return (int)last + tma_box_bytes(copy);
}

static enum tensor_map_type map_type(const struct ir_op *access, bool rounds_to_tf32)
{
    if (!access->gpu->adds || dtype_is_integer(access_dtype(access)))
        return rounds_to_tf32 ? TENSOR_MAP_TF32 : TENSOR_MAP_BITS;
    return access_dtype(access) == DT_BF16 ? TENSOR_MAP_BFLOAT : TENSOR_MAP_FLOAT;
}

/* Until its view is anchored, an access gets a recipe that only tells it from others, so that maps can be counted. */
int tma_map_index(struct launch_plan *maps, const struct ir_op *access, const struct tma_form *form,
                  bool rounds_to_tf32)
{
    const struct ir_op *view = ir_access_view(access);
    struct tensor_map_recipe recipe;
    memset(&recipe, 0, sizeof recipe);
    recipe.element_size = dtype_size(access_dtype(access));
    recipe.type = map_type(access, rounds_to_tf32);
    recipe.rank = form->rank;
    recipe.item_words = view->as.view.item_words;
    recipe.swizzle = form->panels.width > VECTOR_BYTES ? form->panels.width : 0;
    if (needs_anchor(view))
        recipe.address.constant = view->as.view.anchor;
    else
        known_at_launch(view->operands[0], &recipe.address);
    for (int i = 0; i < form->rank; i++) {
        if (!known_at_launch(ir_view_extent(view, form->view_axes[i]), &recipe.extents[i]))
            recipe.extents[i].constant = -__builtin_popcount(access_along(access, form->view_axes[i]));
        if (!known_at_launch(ir_view_stride(view, form->view_axes[i]), &recipe.strides[i]))
            recipe.strides[i].constant = -form->view_axes[i];
        recipe.box[i] = tma_box_side(access, form->box, form->view_axes[i]);
    }
    for (int i = 0; i < maps->tensor_map_count; i++)
        // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): recipes are zeroed first, padding included
        if (!memcmp(&maps->tensor_maps[i], &recipe, sizeof recipe))
            return i;
    memcpy(&maps->tensor_maps[maps->tensor_map_count], &recipe, sizeof recipe);
    return maps->tensor_map_count++;
}

int tma_map_of(struct launch_plan *maps, const struct ir_op *access)
{
    struct tma_form form = tma_form_of(access);
    return tma_map_index(maps, access, &form, access->operands[ACCESS_EXPECTED]->dtype != access_dtype(access));
}

void tma_collect_maps(const struct ir_kernel *kernel, struct launch_plan *maps)
{
    IR_WALK(op, kernel->body)
        if (op->gpu->box)
            tma_map_of(maps, op);
}

/* Which accesses the tensor memory accelerator can make, and their tensor maps. */
#include "compiler/gpu/addressing.h"

#include <string.h>

enum { MAX_BOX_BITS = 8, MIN_STORE_WIDTH = 32, STORE_BOX_BYTES = WARP_STAGING_BYTES / 2, MAX_DEFERRED_WORDS = 64 };
static const int64_t STRIDE_LIMIT = INT64_C(1) << 40;

static bool known_at_launch(const struct ir_value *value, struct launch_value *result)
{
    const struct ir_op *param = ir_defined_by(value, IR_PARAM);
    result->slot = param ? param->as.param.slot : -1;
    return param || ir_const_int(value, &result->constant);
}

/* The view axis that runs along the tile's contiguous axis, or -1. */
static int contiguous_view_axis(const struct plan *plan, const struct ir_op *access)
{
    uint32_t first = access_bit_at(plan, access, dtype_size(access_dtype(access)));
    for (int axis = 0; axis < ir_access_view(access)->as.view.rank; axis++)
        if (access_along(access, axis) & first)
            return axis;
    return -1;
}

static const char *why_tile_is_no_box(const struct plan *plan, const struct ir_op *access)
{
    int64_t mask;
    uint32_t covered = 0;
    if (!has_wgmma(&plan->job->target))
        return "the target has none";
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
    if (plan->launch.tensor_map_count == MAX_TENSOR_MAPS)
        return "the kernel has too many kinds of tile";
    return NULL;
}

static const char *why_array_has_no_map(const struct plan *plan, const struct ir_op *access)
{
    const struct ir_op *view = ir_access_view(access);
    int inner = contiguous_view_axis(plan, access), size = dtype_size(access_dtype(access));
    struct launch_value ignored;
    for (int i = 0; i < view->noperands; i++)
        if (!known_at_launch(view->operands[i], &ignored))
            return "the array is a slice or a list item, known only on the device; index the whole array";
    if (inner < 0 || size << __builtin_popcount(access_along(access, inner)) < VECTOR_BYTES)
        return "no axis of the tile covers 16 contiguous bytes";
    if (plan->facts[view->operands[0]->id].divisor < VECTOR_BYTES)
        return "the array's address is not a multiple of 16 bytes";
    if (plan->facts[access_index(access, inner)->id].divisor < VECTOR_BYTES / size)
        return "its start is not known to be a multiple of 16 bytes; see assume_divisible_by";
    for (int axis = 0; axis < view->as.view.rank; axis++) {
        struct ir_facts extent = plan->facts[ir_view_extent(view, axis)->id];
        struct ir_facts stride = plan->facts[ir_view_stride(view, axis)->id];
        if (extent.min < 1 || extent.max > INT32_MAX)
            return "the array may be empty or have an extent of 2^31 or more";
        if (axis != inner && (stride.min < 1 || stride.max >= STRIDE_LIMIT || stride.divisor < VECTOR_BYTES))
            return "a stride is not a positive multiple of 16 bytes; pad the rows";
    }
    return NULL;
}

static const char *why_not_tma(const struct plan *plan, const struct ir_op *access)
{
    const char *why = why_tile_is_no_box(plan, access);
    return why ? why : why_array_has_no_map(plan, access);
}

/* The contiguous axis, then the others in the order of their index bits, as the panels have them. */
static void order_view_axes(const struct plan *plan, const struct ir_op *access, struct tma_plan *tma)
{
    int rank = ir_access_view(access)->as.view.rank, inner = contiguous_view_axis(plan, access);
    tma->view_axes[tma->rank++] = (int8_t)inner;
    for (int position = 0; position < index_bit_count(&access->as.access.shape); position++)
        for (int axis = 0; axis < rank; axis++)
            if (axis != inner && lowest_bit(access_along(access, axis)) == bit(position))
                tma->view_axes[tma->rank++] = (int8_t)axis;
    for (int axis = rank - 1; axis >= 0; axis--)
        if (!access_along(access, axis))
            tma->view_axes[tma->rank++] = (int8_t)axis;
}

static int add_tensor_map(struct launch_plan *launch, const struct tensor_map_recipe *recipe)
{
    for (int i = 0; i < launch->tensor_map_count; i++)
        // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): recipes are zeroed first, padding included
        if (!memcmp(&launch->tensor_maps[i], recipe, sizeof *recipe))
            return i;
    memcpy(&launch->tensor_maps[launch->tensor_map_count], recipe, sizeof *recipe);
    return launch->tensor_map_count++;
}

static struct tma_plan *describe(struct plan *plan, const struct ir_op *access, uint32_t box, bool rounds_to_tf32)
{
    const struct ir_op *view = ir_access_view(access);
    struct tma_plan *tma = ARENA_NEW(plan->arena, struct tma_plan);
    struct tensor_map_recipe *recipe = ARENA_NEW(plan->arena, struct tensor_map_recipe);
    order_view_axes(plan, access, tma);
    recipe->element_size = dtype_size(access_dtype(access));
    tma->box = box;
    tma->panels = panels_new(index_bit_count(&access->as.access.shape), recipe->element_size,
                             access_along(access, tma->view_axes[0]) & box, box);
    recipe->rounds_to_tf32 = rounds_to_tf32;
    recipe->rank = tma->rank;
    recipe->swizzle = tma->panels.width > VECTOR_BYTES ? tma->panels.width : 0;
    known_at_launch(view->operands[0], &recipe->address);
    for (int i = 0; i < tma->rank; i++) {
        known_at_launch(ir_view_extent(view, tma->view_axes[i]), &recipe->extents[i]);
        known_at_launch(ir_view_stride(view, tma->view_axes[i]), &recipe->strides[i]);
        recipe->box[i] = 1 << __builtin_popcount(access_along(access, tma->view_axes[i]) & box);
    }
    tma->tensor_map = add_tensor_map(&plan->launch, recipe);
    return tma;
}

/* The lowest `count` bits of an axis. */
static uint32_t first_bits(uint32_t axis, int count)
{
    return axis & (uint32_t)(((uint64_t)lowest_bit(axis) << count) - 1);
}

struct tma_plan *plan_tma_load(struct plan *plan, const struct ir_op *load, bool rounds_to_tf32)
{
    const char **why = &plan_of(load)->why_not_tma;
    *why = access_pads_with_zero(load) ? why_not_tma(plan, load) : "its padding is not zero";
    if (*why)
        return NULL;
    int inner = contiguous_view_axis(plan, load), row_bits = log2_of(BANK_ROW_BYTES / dtype_size(access_dtype(load)));
    uint32_t box = 0;
    for (int axis = 0; axis < ir_access_view(load)->as.view.rank; axis++)
        box |= first_bits(access_along(load, axis), axis == inner ? row_bits : MAX_BOX_BITS);
    int bits = index_bit_count(&load->as.access.shape);
    uint32_t rows = box & ~access_along(load, inner);
    if (wants_multicast(plan, load) && box == low_bits(bits) &&
        dtype_size(access_dtype(load)) << bits > PANEL_ALIGNMENT)
        box &= ~highest_bit(rows);
    return describe(plan, load, box, rounds_to_tf32);
}

/* A box that one warp holds whole, or zero if there is none of a useful size. */
static uint32_t warp_box(const struct plan *plan, const struct ir_op *store, const struct layout *layout)
{
    uint32_t inner = access_inner_axis(plan, store), lanes = map_apply(&layout->threads, low_bits(LANE_BITS));
    uint32_t warps = layout_warp_bits(layout), box = 0;
    if (layout_copy_bits(layout) || !(lanes & ~inner))
        return 0;
    const struct ir_shape *shape = &store->as.access.shape;
    uint32_t rows = ir_axis_bits(shape, axis_of_bit(shape, lowest_bit(lanes & ~inner)));
    int bytes = dtype_size(access_dtype(store));
    for (; inner && bytes < BANK_ROW_BYTES && !(lowest_bit(inner) & warps); inner &= inner - 1, bytes *= 2)
        box |= lowest_bit(inner);
    if (bytes < MIN_STORE_WIDTH)
        return 0;
    for (; rows && bytes < STORE_BOX_BYTES && !(lowest_bit(rows) & warps); rows &= rows - 1, bytes *= 2)
        box |= lowest_bit(rows);
    return lanes & ~box ? 0 : box;
}

/* TMA writes behind the block's back, so nothing else may touch the array or publish it. */
static bool has_array_to_itself(const struct plan *plan, const struct ir_op *store)
{
    const struct ir_view *view = &ir_access_view(store)->as.view;
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (ir_op_class(op) != IR_ACCESS)
            continue;
        if (op->as.access.order > ORDER_RELAXED || (op != store && !accesses_are_disjoint(op, store)))
            return false;
    }
    return !view->self_overlap && store->as.access.order == ORDER_WEAK;
}

static const char *why_not_tma_store(const struct plan *plan, const struct ir_op *store)
{
    const char *why = why_not_tma(plan, store);
    if (why)
        return why;
    const struct ir_value *extent = ir_view_extent(ir_access_view(store), contiguous_view_axis(plan, store));
    if (plan->facts[extent->id].divisor < VECTOR_BYTES / dtype_size(access_dtype(store)))
        return "rows are not a multiple of 16 bytes long, so it would write past them";
    bool may_start_before = false;
    for (int axis = 0; axis < ir_access_view(store)->as.view.rank; axis++)
        may_start_before |= plan->facts[access_index(store, axis)->id].min < 0;
    if ((may_start_before || enclosing_loop(store->block)) && !access_is_on_grid(plan, store))
        return "its start is not known to be a multiple of the tile";
    return has_array_to_itself(plan, store) ? NULL : "other accesses depend on its order";
}

/* The stored tile can wait in registers for the first steps of the next tile's product. */
static void defer(struct plan *plan, struct ir_op *store)
{
    const struct layout *layout = &plan_of(store)->layout;
    bool repeats = enclosing_loop(store->block) || plan->launch.schedule == SCHEDULE_PERSISTENT;
    if (!repeats || layout_register_count(layout) * dtype_size(access_dtype(store)) > 4 * MAX_DEFERRED_WORDS)
        return;
    for (const struct ir_op *loop = store->prev; loop; loop = loop->prev) {
        if (!ir_is_loop(loop))
            continue;
        IR_FOR_EACH_OP(op, loop->regions[0]) {
            if (op->code == IR_MMA && plan_of(op)->mma->stays_running && !plan_of(op)->hides_store) {
                plan_of(store)->deferred_into = op;
                plan_of(op)->hides_store = store;
            }
        }
        return;
    }
}

void plan_tma_stores(struct plan *plan)
{
    for (int i = 0; i < plan->op_count && plan->batch_count; i++) {
        struct ir_op *store = plan->ops[i];
        if (store->code != IR_STORE)
            continue;
        const struct value_plan *value = plan_value(plan, store->operands[ACCESS_VALUE]);
        if (!value->has_layout || !(value->sources & FROM_MMA) || is_uniform(store->operands[ACCESS_VALUE]))
            continue;
        plan_of(store)->why_not_tma = why_not_tma_store(plan, store);
        uint32_t box = plan_of(store)->why_not_tma ? 0 : warp_box(plan, store, &value->layout);
        if (!box)
            continue;
        plan_of(store)->layout = value->layout;
        plan_of(store)->tma = describe(plan, store, box, false);
        defer(plan, store);
    }
}

/* An MMA's result leaves fastest by TMA: each warp writes a box of it to shared memory and sends that off by itself.
 * An atomic addition becomes such a store too, one that `adds`. */
#include "compiler/gpu/layout/tma.h"
#include "compiler/gpu/lower/edit.h"

enum { MIN_ROW_BYTES = 32, BOX_BYTES = 2048, BOXES_FOR_A_WARP = 2 };

/* The index bits of an axis that no box may have, since some box would then be part padding. */
static uint32_t padding_bits(const struct ir_op *store)
{
    const struct ir_access *access = &store->as.access;
    uint32_t bits = 0;
    for (int axis = 0; axis < access->live.rank; axis++)
        bits |= steps_from(ir_axis_bits(&access->shape, axis), lowest_bit(access->live.dims[axis]));
    return bits;
}

/* A box of at most `most_bytes` that one warp holds whole, or zero if there is none of a useful size. */
static uint32_t warp_box(const struct survey *s, const struct ir_op *store, const struct layout *layout, int most_bytes)
{
    uint32_t inner = access_inner_axis(s, store), lanes = map_apply(&layout->threads, low_bits(LANE_BITS));
    uint32_t barred = layout_warp_bits(layout) | padding_bits(store), box = 0;
    if (layout_copy_bits(layout) || !(lanes & ~inner))
        return 0;
    const struct ir_shape *shape = &store->as.access.shape;
    uint32_t rows = ir_axis_bits(shape, axis_of_bit(shape, lowest_bit(lanes & ~inner)));
    int bytes = dtype_size(access_dtype(store));
    for (; inner && bytes < BANK_ROW_BYTES && !(lowest_bit(inner) & barred); inner &= inner - 1, bytes *= 2)
        box |= lowest_bit(inner);
    if (bytes < MIN_ROW_BYTES)
        return 0;
    for (; rows && bytes < most_bytes && !(lowest_bit(rows) & barred); rows &= rows - 1, bytes *= 2)
        box |= lowest_bit(rows);
    return lanes & ~box ? 0 : box;
}

static const char *const UNEVEN = "its rows are not a multiple of 32 bytes long, or of 8 in number";
static const char *const DEPENDED_ON = "other accesses depend on its order";

/* TMA's additions are relaxed, at device scope. */
static const char *why_not_tma_addition(const struct survey *s, const struct ir_op *atomic)
{
    enum dtype dtype = access_dtype(atomic);
    if (atomic->as.access.atomic != ATOMIC_ADD || dtype_size(dtype) > 4 || access_gives_tile(s, atomic))
        return "it only adds, elements of 16 or 32 bits, and gives no result";
    if (atomic->as.access.order != ORDER_RELAXED || atomic->as.access.scope > SCOPE_DEVICE)
        return "it is not relaxed, at device scope; see atomic_store_add";
    return s->kernel->gpu.synchronizes ? DEPENDED_ON : NULL;
}

static bool meets(const struct ir_op *op, const struct ir_op *store)
{
    return ir_op_class(op) == IR_ACCESS && op != store && !accesses_are_disjoint(op, store);
}

/* TMA writes behind the block's back, so nothing but its own additions may touch the array, or publish it. */
static bool has_array_to_itself(const struct survey *s, const struct ir_op *store)
{
    IR_WALK(op, s->kernel->body)
        if (ir_has_effect(op, FX_ACQUIRE | FX_RELEASE) ||
            (meets(op, store) && !(store->gpu->adds && op->gpu->adds && op->gpu->box)))
            return false;
    return true;
}

static const char *why_not_tma_store(const struct survey *s, const struct ir_op *store, const struct launch_plan *maps)
{
    const char *why = why_not_tma(s, store, maps);
    if (!why && store->code == IR_ATOMIC)
        why = why_not_tma_addition(s, store);
    if (why)
        return why;
    const struct ir_value *extent = ir_view_extent(ir_access_view(store), contiguous_view_axis(s, store));
    if (s->facts[extent->id].divisor < VECTOR_BYTES / dtype_size(access_dtype(store)))
        return "rows are not a multiple of 16 bytes long, so it would write past them";
    bool may_start_before = false;
    for (int axis = 0; axis < ir_access_view(store)->as.view.rank; axis++)
        may_start_before |= s->facts[access_index(store, axis)->id].min < 0;
    if ((may_start_before || ir_enclosing_loop(store->block)) && !access_is_tiled(s, store))
        return "its start is not known to be a multiple of the tile";
    bool is_ordered = store->code == IR_STORE && store->as.access.order != ORDER_WEAK;
    return is_ordered || ir_access_view(store)->as.view.self_overlap ? DEPENDED_ON : NULL;
}

/* Each warp's box has a place of its own, which all its rounds share. */
static struct panels staging_panels(const struct ir_op *store, const struct layout *layout, int box_bytes)
{
    struct tma_form form = tma_form_of(store);
    for (int i = 0; i < layout->bits; i++)
        form.panels.plain.image[i] *= form.box >> i & 1;
    for (int i = LANE_BITS; i < layout->threads.bits; i++)
        form.panels.plain.image[log2_of(layout->threads.image[i])] = box_bytes << (i - LANE_BITS);
    return form.panels;
}

static bool stay_in_warps(const struct survey *s, const struct ir_op *a, const struct ir_op *b)
{
    const struct ir_op *view = ir_access_view(a), *other = ir_access_view(b);
    struct layout x = layout_attribute(a, &a->as.access.shape), y = layout_attribute(b, &b->as.access.shape);
    bool is_alike = view->noperands == other->noperands && layout_equal(&x, &y);
    for (int i = 0; is_alike && i < view->noperands; i++)
        is_alike = view->operands[i] == other->operands[i];
    for (int axis = 0; is_alike && axis < view->as.view.rank; axis++)
        is_alike = access_along(a, axis) == access_along(b, axis);
    return is_alike && access_is_on_grid(s, a) && access_is_on_grid(s, b);
}

/* Bulk copies are not ordered among themselves, so one that may follow another to the same element waits for it. */
static void order_after_others(const struct survey *s, struct ir_op *store)
{
    struct ir_gpu *gpu = ir_edit_gpu(s->kernel, store);
    gpu->other_warps = !access_has_fixed_view(store);
    IR_WALK(op, s->kernel->body) {
        gpu->writing |= meets(op, store);
        gpu->other_warps |= meets(op, store) && !stay_in_warps(s, op, store);
    }
}

/* Gives it a box if TMA can make it, whatever the other accesses are. `note` keeps its attributes from before. */
static void propose(const struct survey *s, struct ir_op *store, struct launch_plan *maps, int box_bytes)
{
    const struct ir_value *value = store->operands[ACCESS_VALUE];
    if (!value->layout || !(s->sources[value->id] & FROM_MMA))
        return;
    struct layout layout = layout_of(value);
    const char *why = why_not_tma_store(s, store, maps);
    uint32_t box = why ? 0 : warp_box(s, store, &layout, box_bytes);
    store->note = ir_edit_gpu(s->kernel, store);
    ((struct ir_gpu *)store->note)->remark = why ? why : box ? DEPENDED_ON : store->as.access.live.rank ? UNEVEN : NULL;
    if (!box)
        return;
    struct ir_gpu *gpu = ir_edit_gpu(s->kernel, store);
    gpu->remark = NULL;
    gpu->box = box;
    gpu->adds = store->code == IR_ATOMIC;
    gpu->inner = contiguous_view_axis(s, store);
    gpu->layout = layout.threads;
    tma_map_of(maps, store);
}

static bool is_proposed(const struct ir_op *op)
{
    return op->note && op->gpu->box;
}

/* Each one that is withdrawn may take others with it. */
static void withdraw_contended(const struct survey *s)
{
    for (bool changed = true; changed;) {
        changed = false;
        IR_WALK(op, s->kernel->body) {
            if (is_proposed(op) && !has_array_to_itself(s, op)) {
                op->gpu = op->note;
                changed = true;
            }
        }
    }
}

bool gpu_stage_stores(struct job *job)
{
    struct survey *s = survey_kernel(job, SURVEY_FACTS | SURVEY_SOURCES);
    struct launch_plan maps = { 0 };
    struct ir_value *buffer = NULL;
    int box_bytes = target_shared_bytes(s->target) > SMALL_SHARED_BYTES ? BOX_BYTES : BOX_BYTES / 2;
    tma_collect_maps(s->kernel, &maps);
    for (int i = 0; i < s->op_count && s->has_producer; i++)
        if (s->ops[i]->code == IR_STORE || s->ops[i]->code == IR_ATOMIC)
            propose(s, s->ops[i], &maps, box_bytes);
    withdraw_contended(s);
    for (int i = 0; i < s->op_count; i++) {
        struct ir_op *store = s->ops[i];
        if (!is_proposed(store))
            continue;
        order_after_others(s, store);
        store->code = IR_STORE;
        store->nresults = 0;
        struct ir_builder b = ir_builder_before(s->kernel, s->kernel->body->first);
        int bytes = BOXES_FOR_A_WARP * box_bytes * s->kernel->gpu.warps;
        if (!buffer)
            buffer = build_handle(&b, IR_SHARED_ALLOC, NO_OPERANDS,
                                  WITH(.bytes = bytes, .align = PANEL_ALIGNMENT, .per_warp = true));
        b = ir_builder_before(s->kernel, store);
        struct layout layout = access_layout_of(store);
        struct panels panels = staging_panels(store, &layout, box_bytes);
        store->operands[ACCESS_EXPECTED] = build_shared_tile(&b, buffer, 0, store->operands[ACCESS_VALUE], &panels);
    }
    return buffer;
}

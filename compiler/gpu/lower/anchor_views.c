/* Gives TMA the views that only the device knows, such as slices, through tensor maps that the host can encode.
 *
 * The map starts at the view's anchor, and has two more axes, whose strides make their coordinates the two halves of
 * any 64-bit displacement. Addresses wrap, so it may be negative. An axis of unknown extent becomes as long as the
 * tile. A tile that the view's end cuts starts that much further along it, and the displacement makes up for that: so
 * the hardware's bounds check falls where the view ends. Axes that the tile does not span only add to the displacement.
 *
 * One more axis would do if the map started before its array, but a map's address must be that of memory.
 *
 * Strides cannot be made up for, so each item of a list has a map of its own. They all start at the first item. */
#include "compiler/gpu/layout/tma.h"
#include "compiler/gpu/lower/edit.h"

enum { LOW_SHIFT = 4, HALF_BITS = 30 };

struct anchored {
    struct ir_builder b;
    struct ir_value *displacement, *inside, *item;
    struct ir_value *extents[TENSOR_MAP_MAX_RANK], *strides[TENSOR_MAP_MAX_RANK], *starts[TENSOR_MAP_MAX_RANK];
    int8_t along[TENSOR_MAP_MAX_RANK];
    int rank;
};

static struct ir_value *int64(struct anchored *a, int64_t value)
{
    return ir_int(&a->b, DT_I64, value);
}

static void add_axis(struct anchored *a, struct ir_value *extent, struct ir_value *stride, struct ir_value *start,
                     int along)
{
    a->extents[a->rank] = extent;
    a->strides[a->rank] = stride;
    a->starts[a->rank] = start;
    a->along[a->rank++] = (int8_t)along;
}

static void require_below(struct anchored *a, struct ir_value *start, struct ir_value *end)
{
    struct ir_value *holds = ir_binary(&a->b, IR_LT, ir_cast(&a->b, start, DT_U64), ir_cast(&a->b, end, DT_U64));
    a->inside = ir_binary(&a->b, IR_AND, a->inside, holds);
}

/* An item's is named as in struct tensor_map_recipe. The row that it was read from tells which item that is. */
static struct ir_value *map_stride(struct anchored *a, const struct ir_op *view, int axis)
{
    const struct ir_op *read = stride_read(view, axis);
    int words = view->as.view.item_words;
    if (!read)
        return ir_view_stride(view, axis);
    a->item = ir_elementwise(&a->b, IR_FLOOR_DIV, DT_I64, OPERANDS(access_index(read, 0), int64(a, words)),
                             &(struct ir_arith){ .plain = true });
    return int64(a, -(1 + words / 2 + axis));
}

static struct ir_value *first_item_address(struct anchored *a, struct ir_value *table)
{
    struct ir_value *zero = int64(a, 0);
    struct ir_value *view =
        ir_build_value(&a->b, IR_VIEW, DT_I64, NULL, OPERANDS(table, int64(a, 1), int64(a, sizeof(int64_t))));
    view->op->as.view = (struct ir_view){ .rank = 1, .name = "a list's table" };
    struct ir_op *load =
        build_op(&a->b, IR_LOAD, OPERANDS(view, ir_int(&a->b, DT_BOOL, true), zero, zero, zero),
                 WITH(.stable = true, .layout = layout_plain(0, consumer_thread_bits(a->b.kernel)).threads));
    load->as.access.along[0] = -1;
    return ir_add_result(a->b.kernel, load, DT_I64, NULL);
}

/* Made once for each list, where the kernel starts. */
static struct ir_value *anchor_address(struct ir_kernel *kernel, const struct ir_view *view, struct ir_value *param,
                                       struct ir_value **by_slot)
{
    if (view->item_words && !by_slot[view->anchor - 1]) {
        struct ir_op *start = kernel->body->first;
        while (start->code == IR_RING || start->code == IR_SHARED_ALLOC)
            start = start->next;
        struct anchored top = { .b = ir_builder_before(kernel, start) };
        by_slot[view->anchor - 1] = first_item_address(&top, ir_clone(&top.b, param->op, NULL, 0)->results[0]);
    }
    return view->item_words ? by_slot[view->anchor - 1] : param;
}

static void move_axis(const struct survey *s, struct anchored *a, const struct ir_op *access, int axis)
{
    struct ir_builder *b = &a->b;
    struct ir_value *extent = ir_view_extent(ir_access_view(access), axis), *start = access_index(access, axis),
                    *stride = ir_view_stride(ir_access_view(access), axis);
    int64_t length = bit(__builtin_popcount(access_along(access, axis)));
    if (length > 1 && is_known_at_launch(extent)) {
        add_axis(a, extent, map_stride(a, ir_access_view(access), axis), start, access->as.access.along[axis]);
        return;
    }
    if (length == 1 || s->facts[start->id].min < 0)
        require_below(a, start, extent);
    if (length > 1) {
        struct ir_value *left = ir_binary(b, IR_MAX, ir_binary(b, IR_SUB, extent, start), int64(a, 0));
        struct ir_value *cut = ir_binary(b, IR_SUB, int64(a, length), ir_binary(b, IR_MIN, left, int64(a, length)));
        add_axis(a, int64(a, length), map_stride(a, ir_access_view(access), axis), cut, access->as.access.along[axis]);
        start = ir_binary(b, IR_SUB, start, cut);
    }
    a->displacement = ir_binary(b, IR_ADD, a->displacement, ir_binary(b, IR_MUL, start, stride));
}

static void add_displacement(struct anchored *a)
{
    struct ir_builder *b = &a->b;
    for (int half = 0; half < ANCHOR_AXES; half++) {
        int shift = LOW_SHIFT + half * HALF_BITS;
        struct ir_value *start =
            ir_binary(b, IR_AND, ir_binary(b, IR_SHR, a->displacement, int64(a, shift)), int64(a, low_bits(HALF_BITS)));
        add_axis(a, int64(a, bit(HALF_BITS)), int64(a, INT64_C(1) << shift),
                 half ? ir_select(b, a->inside, start, int64(a, bit(HALF_BITS))) : start, -1);
    }
}

static void anchor_view(const struct survey *s, struct ir_op *access, struct ir_value **by_slot)
{
    const struct ir_op *view = ir_access_view(access);
    struct anchored a = { .b = ir_builder_before(s->kernel, access) };
    struct ir_value *anchor = ir_build_value(&a.b, IR_PARAM, DT_I64, NULL, NULL, 0);
    anchor->op->as.param.slot = view->as.view.anchor - 1;
    anchor->op->as.param.facts = (struct ir_facts){ INT64_MIN, INT64_MAX, 1 };
    a.displacement =
        ir_binary(&a.b, IR_SUB, view->operands[0], anchor_address(s->kernel, &view->as.view, anchor, by_slot));
    a.item = int64(&a, 0);
    a.inside = ir_int(&a.b, DT_BOOL, true);
    int inner = 0;
    for (int axis = 0; axis < view->as.view.rank; axis++) {
        inner = axis == access->gpu->inner ? a.rank : inner;
        move_axis(s, &a, access, axis);
    }
    add_displacement(&a);
    if (view->as.view.item_words)
        add_axis(&a, int64(&a, INT32_MAX), int64(&a, 0), a.item, -1);

    struct ir_value *whole = ir_build_value(&a.b, IR_VIEW, access_dtype(access), NULL, &anchor, 1);
    whole->op->as.view = (struct ir_view){ a.rank, view->as.view.aliases, .self_overlap = true,
                                           .item_words = view->as.view.item_words, .name = view->as.view.name };
    for (int i = 0; i < 2 * a.rank; i++)
        ir_add_operand(s->kernel, whole->op, i < a.rank ? a.extents[i] : a.strides[i - a.rank]);
    access->operands[ACCESS_VIEW] = whole;
    access->noperands = ACCESS_FIRST_INDEX;
    for (int axis = 0; axis < a.rank; axis++) {
        ir_add_operand(s->kernel, access, a.starts[axis]);
        access->as.access.along[axis] = a.along[axis];
    }
    access->as.access.checked = low_bits(a.rank);
    ir_edit_gpu(s->kernel, access)->inner = inner;
}

bool gpu_anchor_views(struct job *job)
{
    const struct survey *s = NULL;
    struct ir_value **by_slot = ARENA_ARRAY(job->kernel->arena, struct ir_value *, job->kernel->slot_count);
    IR_WALK(op, job->kernel->body) {
        if (op->gpu->box && needs_anchor(ir_access_view(op))) {
            s = s ? s : survey_kernel(job, SURVEY_FACTS);
            anchor_view(s, op, by_slot);
        }
    }
    if (s)
        opt_dce(job->kernel);
    return s;
}

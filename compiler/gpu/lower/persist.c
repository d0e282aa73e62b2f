/* Whether one hardware block runs many of the grid's blocks, and in what order. */
#include "compiler/gpu/layout/tma.h"
#include "compiler/gpu/lower/edit.h"

#include <stddef.h>

enum { FROM_BID = FROM_BID_X | FROM_BID_Y | FROM_BID_Z };

/* With neither, bid(0) runs fastest. */
struct block_order {
    int group_rows; /* so many values of bid(0) at a time, so that neighbours share both operands in L2 */
    bool balanced;  /* to and fro, for blocks whose work grows with their bid */
};

static unsigned copy_sources(const struct survey *s, const struct ir_op *copy)
{
    unsigned sources = 0;
    for (int i = 0; i < copy->noperands; i++)
        sources |= s->sources[copy->operands[i]->id];
    return sources;
}

static struct ir_op *ring_filled_by(const struct ir_op *op)
{
    return op->code == IR_ASYNC_COPY ? ring_of(shared_base(op->operands[ACCESS_EXPECTED])) : NULL;
}

/* What the amount of work in a block depends on. */
static unsigned work_sources(const struct survey *s)
{
    unsigned sources = 0;
    IR_WALK(take, s->kernel->body)
        for (const struct ir_op *op = take->block->owner; op && take->code == IR_STAGE_TAKE; op = op->block->owner)
            sources |= op->code == IR_LOOP ? FROM_MEMORY : s->sources[op->operands[0]->id];
    return sources;
}

/* The bytes that a step streams in, which depend on `axis` and not on the other of the grid's first two. */
static int bytes_private_to(const struct survey *s, unsigned axis)
{
    int bytes = 0;
    IR_WALK(op, s->kernel->body)
        if (ring_filled_by(op) && ring_filled_by(op)->gpu->cycled &&
            (copy_sources(s, op) & (FROM_BID_X | FROM_BID_Y)) == axis)
            bytes += tile_bytes(op->operands[ACCESS_EXPECTED]);
    return bytes;
}

/* A wave of blocks reads least when its rows and its columns bring in as many bytes as each other. */
static int group_rows(const struct survey *s)
{
    int row_bytes = bytes_private_to(s, FROM_BID_X), column_bytes = bytes_private_to(s, FROM_BID_Y);
    return !row_bytes || !column_bytes ? 0 : row_bytes > column_bytes ? 8 : 16;
}

/* An odd block out has its cluster's other block repeat it, which must change nothing. */
static bool can_form_clusters(const struct survey *s)
{
    struct launch_plan maps = { 0 };
    tma_collect_maps(s->kernel, &maps);
    IR_WALK(op, s->kernel->body)
        if (ir_has_effect(op, FX_ORDERED_ACCESS) ||
            (ir_has_effect(op, FX_READ) && !op->gpu->stable && !ir_uses_scratch(op)) ||
            (op->code == IR_RING && op->gpu->fill != FILL_TMA))
            return false;
    return s->kernel->hints.num_ctas >= CLUSTER_BLOCKS && target_has(s->target, HAS_MULTICAST) &&
           2 * maps.tensor_map_count <= MAX_TENSOR_MAPS; /* halving boxes may make new maps */
}

/* Where a cluster's blocks, which differ in that source, would load the same tile, each loads half of it for both. */
static void form_clusters(const struct survey *s, unsigned differing)
{
    IR_WALK(copy, s->kernel->body) {
        struct ir_op *ring = ring_filled_by(copy);
        if (!ring || (copy_sources(s, copy) & differing) || !(ir_enclosing_loop(copy->block) || ring->gpu->multicast))
            continue;
        const struct ir_value *tile = copy->operands[ACCESS_EXPECTED];
        uint32_t box = copy->gpu->box, whole = low_bits(index_bit_count(&tile->shape));
        if (box == whole && tile_bytes(tile) > PANEL_ALIGNMENT && !copy->as.access.live.rank)
            box &= ~highest_bit(box & ~access_along(copy, copy->gpu->inner));
        if (box == whole)
            continue;
        struct ir_gpu *gpu = ir_edit_gpu(s->kernel, copy);
        gpu->box = box;
        gpu->multicast = ir_edit_gpu(s->kernel, ring)->multicast = true;
        s->kernel->gpu.cluster = CLUSTER_BLOCKS;
    }
}

static struct ir_value *header_axis(struct ir_builder *b, size_t field, int axis)
{
    return ir_cast(b, ir_header(b, field + sizeof(int32_t) * axis, DT_I32), DT_U32);
}

static struct ir_value *with_constant(struct ir_builder *b, enum ir_opcode code, struct ir_value *x, int y)
{
    return ir_binary(b, code, x, ir_int(b, DT_U32, y));
}

/* Returns the quotient, and leaves the remainder. No count is zero. */
static struct ir_value *divide(struct ir_builder *b, struct ir_value **dividend, struct ir_value *divisor)
{
    struct ir_value *quotient =
        ir_elementwise(b, IR_FLOOR_DIV, DT_U32, OPERANDS(*dividend, divisor), &(struct ir_arith){ .plain = true });
    *dividend = ir_binary(b, IR_SUB, *dividend, ir_binary(b, IR_MUL, quotient, divisor));
    return quotient;
}

static void place_block(struct ir_builder *b, struct block_order order, struct ir_value *number,
                        struct ir_value *const *counts, struct ir_value **bids)
{
    struct ir_value *rows = counts[0], *first_row = ir_int(b, DT_U32, 0);
    bids[2] = divide(b, &number, ir_binary(b, IR_MUL, counts[0], counts[1]));
    if (order.group_rows) {
        struct ir_value *height = with_constant(b, IR_MIN, counts[0], order.group_rows);
        first_row = ir_binary(b, IR_MUL, divide(b, &number, ir_binary(b, IR_MUL, height, counts[1])), height);
        rows = ir_binary(b, IR_MIN, ir_binary(b, IR_SUB, counts[0], first_row), height);
    }
    bids[1] = divide(b, &number, rows);
    bids[0] = ir_binary(b, IR_ADD, first_row, number);
    if (order.balanced) /* the longest first, so that the last round is short */
        bids[0] = ir_binary(b, IR_SUB, with_constant(b, IR_SUB, counts[0], 1), bids[0]);
    if (b->kernel->gpu.cluster && !b->kernel->gpu.shared)
        bids[0] = ir_binary(b, IR_MIN, bids[0],
                            with_constant(b, IR_SUB, header_axis(b, offsetof(struct launch_header, count), 0), 1));
    for (int axis = 0; axis < GRID_RANK; axis++) {
        struct ir_value *bid =
            ir_binary(b, IR_ADD, bids[axis], header_axis(b, offsetof(struct launch_header, first), axis));
        bids[axis] = ir_assume(b, ir_cast(b, bid, DT_I32), (struct ir_facts){ 0, INT32_MAX - 1, 1 });
    }
}

/* Moves the dependent launch's signals that precede all other effects to before the body, whose start it returns. */
static struct ir_op *hoist_grid_signals(struct ir_op *start)
{
    for (struct ir_op *op = start, *next; op->next && !op->nregions && ir_op_class(op) != IR_ACCESS; op = next) {
        next = op->next;
        if (op->code != IR_GRID_WAIT && op->code != IR_GRID_LAUNCH_DEPENDENTS)
            continue;
        if (op == start)
            start = next;
        else
            ir_op_move(op, start);
    }
    return start;
}

static void build_loop(struct ir_kernel *kernel, struct block_order order)
{
    struct ir_op *start = kernel->body->first;
    while (start->code == IR_RING || start->code == IR_SHARED_ALLOC)
        start = start->next;
    start = hoist_grid_signals(start);
    struct ir_builder b = ir_builder_before(kernel, start);
    struct ir_value *own = ir_cast(&b, build_handle(&b, IR_CTA_ID, NO_OPERANDS, NULL), DT_U32), *counts[GRID_RANK],
                    *bids[GRID_RANK];
    struct ir_value *stride = ir_cast(&b, build_handle(&b, IR_CTA_COUNT, NO_OPERANDS, NULL), DT_U32);
    for (int axis = 0; axis < GRID_RANK; axis++)
        counts[axis] = header_axis(&b, offsetof(struct launch_header, count), axis);
    if (kernel->gpu.shared) {
        own = with_constant(&b, IR_SHR, own, log2_of(kernel->gpu.cluster));
        stride = with_constant(&b, IR_SHR, stride, log2_of(kernel->gpu.cluster));
    } else if (kernel->gpu.cluster) {
        counts[0] = with_constant(&b, IR_AND, with_constant(&b, IR_ADD, counts[0], kernel->gpu.cluster - 1),
                                  -kernel->gpu.cluster);
    }
    struct ir_value *total = ir_binary(&b, IR_MUL, ir_binary(&b, IR_MUL, counts[0], counts[1]), counts[2]);

    /* Going to and fro, the steps from one block to the next add up to two strides. */
    struct ir_value *turn =
        with_constant(&b, IR_SUB, with_constant(&b, IR_SHL, ir_binary(&b, IR_SUB, stride, own), 1), 1);
    struct ir_op *loop = ir_begin_loop(&b, NULL, (struct ir_value *[]){ own, turn }, 1 + order.balanced);
    ir_edit_gpu(kernel, loop)->persistent = true;
    struct ir_value *number = ir_carried_arg(loop, 0), *step = order.balanced ? ir_carried_arg(loop, 1) : stride;
    place_block(&b, order, number, counts, bids);
    ir_adopt_body(&b, start, bids);
    struct ir_value *next = ir_binary(&b, IR_ADD, number, step);
    struct ir_value *next_step = ir_binary(&b, IR_SUB, with_constant(&b, IR_SHL, stride, 1), step);
    ir_end_region(&b, (struct ir_value *[]){ ir_binary(&b, IR_LT, next, total), next, next_step }, 2 + order.balanced);
    ir_apply_replacements(kernel->body);
    opt_dce(kernel);
    kernel->gpu.persistent = true;
}

/* As with packed sequences: the data picks a slice, which all of bid(0) then shares out. */
static bool tiles_slices(const struct survey *s)
{
    IR_WALK(op, s->kernel->body) {
        bool is_slice = op->gpu->box && needs_anchor(ir_access_view(op));
        if (is_slice && (s->sources[op->operands[ACCESS_VIEW]->id] & (FROM_MEMORY | FROM_BID_X)) == FROM_MEMORY &&
            (copy_sources(s, op) & FROM_BID_X))
            return true;
    }
    return false;
}

/* A pipeline that runs on from block to block never drains. But only the hardware can balance work that depends on
 * data, unless it comes in long runs of blocks; and blocks that wait for each other rely on its order. */
bool gpu_persist(struct job *job)
{
    struct survey *s = survey_kernel(job, SURVEY_SOURCES);
    unsigned work = work_sources(s);
    if (!s->has_producer || s->kernel->gpu.queued || s->kernel->gpu.synchronizes || s->kernel->workspace_bytes ||
        ((work & FROM_MEMORY) && !tiles_slices(s)))
        return false;
    unsigned differing = s->kernel->gpu.shared ? FROM_CTA : FROM_BID_X;
    s->kernel->gpu.uneven = (work & FROM_MEMORY) && !s->kernel->gpu.shared;
    struct block_order order = { group_rows(s), false };
    order.balanced = !order.group_rows && (work & FROM_BID);
    if (!(work & (differing | FROM_MEMORY)) && can_form_clusters(s))
        form_clusters(s, differing);
    build_loop(s->kernel, order);
    return true;
}

bool gpu_bound_workspace(struct job *job)
{
    const struct ir_gpu_kernel *gpu = &job->kernel->gpu;
    if (!(job->kernel->workspace_bytes || gpu->shared) || gpu->queued || gpu->persistent)
        return false;
    build_loop(job->kernel, (struct block_order){ 0 });
    return true;
}

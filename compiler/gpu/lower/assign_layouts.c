/* Gives each tile that lives in registers a layout.
 *
 * Layouts start at anchors, MMAs first and then accesses from the largest down, and spread along every
 * edge that keeps elements in their threads. Where two meet, a later pass converts. */
#include "compiler/gpu/layout/access.h"
#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/lower/edit.h"

enum { LOAD_RUN_BYTES = 16, STORE_RUN_BYTES = 32, FEW_WARP_BITS = 2 };

/* `to` can take the layout that `map` makes of its source's; NULL is the identity. */
struct edge {
    struct ir_value *to;
    const struct linear_map *map;
    uint32_t needs_registers;
    struct edge *next;
};

struct assigner {
    const struct survey *s;
    struct edge **edges; /* by the source's id */
    struct ir_value **queue;
    int queued, done;
    int widest[MAP_MAX_BITS];      /* the largest element that accesses move, by the bits of their tile */
    uint32_t folded[MAP_MAX_BITS]; /* the index bits that reductions and scans run along, likewise */
    uint32_t scanned[MAP_MAX_BITS];
    const struct ir_op **folds; /* by a loop's mark: its largest fold, unless it has an MMA */
    bool spreads_from_mma;
};

static bool takes_layout(const struct survey *s, const struct ir_value *value)
{
    return !is_uniform(value) && s->residences[value->id] != REMATERIALIZED;
}

static struct edge *add_edge(struct assigner *a, const struct ir_value *from, struct ir_value *to,
                             const struct linear_map *map)
{
    struct edge *edge = ARENA_NEW(a->s->arena, struct edge);
    edge->to = to;
    edge->map = map ? arena_copy(a->s->arena, map, 1, sizeof *map) : NULL;
    if (takes_layout(a->s, from) && takes_layout(a->s, to)) {
        edge->next = a->edges[from->id];
        a->edges[from->id] = edge;
    }
    return edge;
}

static void join(struct assigner *a, struct ir_value *x, struct ir_value *y)
{
    if (takes_layout(a->s, x) && takes_layout(a->s, y)) {
        add_edge(a, x, y, NULL);
        add_edge(a, y, x, NULL);
    }
}

static void add_shape_edges(struct assigner *a, const struct ir_op *op)
{
    struct ir_value *operand = op->operands[0], *result = op->results[0];
    int bits = index_bit_count(&operand->shape);
    struct linear_map map = map_to_operand(op), inverse = map_inverse(&map, bits);
    if (op->code != IR_EXTRACT)
        add_edge(a, result, operand, &map);
    if (bits >= index_bit_count(&result->shape))
        add_edge(a, operand, result, &inverse)->needs_registers = low_bits(bits) & ~map_reach(&map);
}

static void add_fold_edges(struct assigner *a, const struct ir_op *op)
{
    const struct ir_shape *shape = &op->operands[0]->shape;
    struct linear_map map = map_keeping(index_bit_count(shape), ~ir_axis_bits(shape, op->as.fold.axis));
    a->folded[index_bit_count(shape)] |= ir_axis_bits(shape, op->as.fold.axis);
    if (op->code == IR_SCAN)
        a->scanned[index_bit_count(shape)] |= ir_axis_bits(shape, op->as.fold.axis);
    for (int i = 0; i < op->noperands; i++) {
        join(a, op->operands[0], op->operands[i]);
        join(a, op->results[0], op->results[i]);
        if (op->code == IR_SCAN)
            join(a, op->operands[i], op->results[i]);
        else
            add_edge(a, op->operands[i], op->results[i], &map);
    }
}

static void add_control_edges(struct assigner *a, const struct ir_op *op)
{
    for (int i = 0; i < op->nresults; i++) {
        if (op->code == IR_IF) {
            join(a, op->results[i], op->regions[0]->last->operands[i]);
            join(a, op->results[i], op->regions[1]->last->operands[i]);
            continue;
        }
        join(a, ir_carried_arg(op, i), *ir_carried_first(op, i));
        join(a, ir_carried_arg(op, i), *ir_yielded(op->regions[0], i));
        join(a, ir_carried_arg(op, i), op->results[i]);
    }
}

static void add_edges(struct assigner *a, const struct ir_op *op)
{
    if (ir_op_class(op) == IR_ELEMENTWISE || (ir_op_class(op) == IR_ACCESS && access_gives_tile(a->s, op))) {
        for (int i = 0; i < op->noperands; i++)
            join(a, op->results[0], op->operands[i]);
    } else if (opt_is_shape_op(op) || op->code == IR_EXTRACT) {
        add_shape_edges(a, op);
    } else if (op->code == IR_REDUCE || op->code == IR_SCAN) {
        add_fold_edges(a, op);
    } else if (ir_op_class(op) == IR_CONTROL) {
        add_control_edges(a, op);
    } else if (op->code == IR_MMA) {
        join(a, op->results[0], op->operands[MMA_ACC]);
    } else if (op->code == IR_TAKE) {
        join(a, op->results[0], op->operands[1]);
    }
}

/* Whether an access in this layout wastes less than converting would. */
static bool suits(const struct survey *s, const struct ir_op *access, const struct layout *layout)
{
    struct layout best = coalesced_layout(s, access, s->thread_bits, VECTOR_BYTES, NULL);
    int wanted = !ir_has_effect(access, FX_WRITE) ? LOAD_RUN_BYTES : STORE_RUN_BYTES;
    if (layout->bits <= s->thread_bits)
        return true;
    return access_run_bytes(s, access, layout) >= lesser(wanted, access_run_bytes(s, access, &best));
}

static const struct ir_op *largest_fold(const struct ir_op *loop)
{
    const struct ir_op *fold = NULL;
    IR_WALK(op, loop->regions[0]) {
        if (op->code == IR_MMA)
            return NULL;
        if ((op->code == IR_REDUCE || op->code == IR_SCAN) &&
            (!fold || index_bit_count(&op->operands[0]->shape) > index_bit_count(&fold->operands[0]->shape)))
            fold = op;
    }
    return fold;
}

/* Whether, in a loop with no MMA, each step's shuffles would cost more than one conversion before it. */
static bool shuffles_too_much(const struct assigner *a, const struct ir_value *value, const struct layout *layout)
{
    const struct ir_op *loop = ir_enclosing_loop(ir_defining_block(value)), *fold = loop ? a->folds[loop->mark] : NULL;
    if (!fold || index_bit_count(&fold->operands[0]->shape) != layout->bits)
        return false;
    uint32_t axis = ir_axis_bits(&fold->operands[0]->shape, fold->as.fold.axis);
    int lane_bits = __builtin_popcount(axis & map_reach(&layout->threads) & ~layout_warp_bits(layout));
    return lane_bits >= 1 << __builtin_popcount(axis & layout_register_bits(layout));
}

static void offer(struct assigner *a, struct ir_value *value, const struct layout *layout)
{
    if (value->layout || !takes_layout(a->s, value) || a->s->residences[value->id] == IN_SHARED)
        return;
    if (ir_defined_by(value, IR_LOAD) && !suits(a->s, value->op, layout))
        return;
    if (a->spreads_from_mma && shuffles_too_much(a, value, layout))
        return;
    set_layout(a->s->kernel, value, layout);
    ARENA_PUSH(a->s->arena, a->queue, a->queued, value);
}

static void offer_along_edges(struct assigner *a, const struct ir_value *value, const struct layout *layout)
{
    for (const struct edge *edge = a->edges[value->id]; edge; edge = edge->next) {
        struct layout next = edge->map ? layout_through(layout, edge->map, index_bit_count(&edge->to->shape)) : *layout;
        if (!(edge->needs_registers & ~layout_register_bits(layout)))
            offer(a, edge->to, &next);
    }
}

static void spread(struct assigner *a)
{
    for (; a->done < a->queued; a->done++) {
        struct layout layout = layout_of(a->queue[a->done]);
        offer_along_edges(a, a->queue[a->done], &layout);
    }
}

static void anchor_mmas(struct assigner *a)
{
    IR_WALK(op, a->s->kernel->body) {
        if (op->code == IR_MMA) {
            struct layout layout = layout_attribute(op, &op->results[0]->shape);
            offer(a, op->results[0], &layout);
        }
    }
    spread(a);
    IR_WALK(op, a->s->kernel->body) {
        if (op->code != IR_MMA || op->gpu->unit == MMA_FMA)
            continue;
        /* A left operand that is computed on the spot never has to leave the registers. */
        struct linear_map map;
        struct mma_form form = mma_form_of(op);
        const struct ir_value *origin = origin_of(a->s, op->operands[MMA_A], &map);
        if (ir_enclosing_loop(ir_defining_block(origin)) == ir_enclosing_loop(op->block) &&
            !ir_defined_by(origin, IR_LOAD) && !shared_base(origin))
            offer(a, op->operands[MMA_A], &form.layouts[MMA_A]);
        spread(a);
    }
}

/* Where only columns are folded, warps take columns of their own rather than many rows, and have less to exchange. A
 * scan also wants neighbouring rows in one thread, which then passes on only their total. */
static void suit_column_folds(const struct assigner *a, const struct ir_op *access, struct layout *layout)
{
    uint32_t folded = a->folded[layout->bits], scanned = a->scanned[layout->bits];
    uint32_t inner = access_inner_axis(a->s, access), size = dtype_size(access_dtype(access));
    uint32_t spare = layout_register_bits(layout) & steps_from(inner, VECTOR_BYTES / size);
    if ((folded & inner) || (!scanned && __builtin_popcount(folded & layout_warp_bits(layout)) <= FEW_WARP_BITS))
        return;
    for (int i = LANE_BITS; i < layout->threads.bits && spare; i++) {
        if (layout->threads.image[i] & folded) {
            layout->threads.image[i] = lowest_bit(spare);
            spare &= spare - 1;
        }
    }
    uint32_t rows = size << __builtin_popcount(inner) >= STORE_RUN_BYTES ? scanned : 0;
    for (int i = layout->threads.bits - 1; i >= 0; i--) {
        if (layout->threads.image[i] & scanned && rows) {
            layout->threads.image[i] = highest_bit(rows);
            rows &= ~highest_bit(rows);
        }
    }
}

/* Lanes that lie along a scan must shuffle at every step of it, which costs more than narrower vectors do. */
static int count_for_column_scans(const struct assigner *a, const struct ir_op *access)
{
    int bits = index_bit_count(&access->as.access.shape);
    uint32_t inner = access_inner_axis(a->s, access);
    bool scans_columns = a->scanned[bits] && !(a->folded[bits] & inner);
    return scans_columns ? 1 << __builtin_popcount(inner) >> LANE_BITS : VECTOR_BYTES;
}

static struct layout natural_layout(const struct assigner *a, const struct ir_op *access, const struct layout *near)
{
    int widest = a->widest[index_bit_count(&access->as.access.shape)];
    int max_count = (int)greater(lesser(VECTOR_BYTES / widest, count_for_column_scans(a, access)),
                                 greater(4 / dtype_size(access_dtype(access)), 1));
    struct layout layout = coalesced_layout(a->s, access, a->s->thread_bits, near ? VECTOR_BYTES : max_count, near);
    if (!near)
        suit_column_folds(a, access, &layout);
    return layout;
}

static void anchor_access(struct assigner *a, const struct ir_op *access)
{
    struct layout layout = natural_layout(a, access, NULL);
    if (access->code == IR_ASYNC_COPY) { /* its users read shared memory along the rows */
        ir_edit_gpu(a->s->kernel, access->operands[ACCESS_EXPECTED]->op)->layout = layout.threads;
        offer_along_edges(a, access->operands[ACCESS_EXPECTED], &layout);
    } else if (access_gives_tile(a->s, access)) {
        offer(a, access->results[0], &layout);
    } else {
        for (int i = ACCESS_MASK; i < access->noperands; i++)
            offer(a, access->operands[i], &layout);
    }
    spread(a);
}

static void anchor_plainly(struct assigner *a, struct ir_value *value, int bits)
{
    if (index_bit_count(&value->shape) != bits)
        return;
    struct layout layout = layout_plain(bits, a->s->thread_bits);
    offer(a, value, &layout);
    spread(a);
}

/* In another access's layout it would write many sectors a piece at a time, and no cache joins those up. */
static bool is_misaligned_store(const struct survey *s, const struct ir_op *access)
{
    int count = access_vector(s, access, UINT32_MAX, VECTOR_PLAUSIBLE).count;
    bool is_narrowed = count < access_max_count(s, access) &&
                       access_bit_at(s, access, (int64_t)count * dtype_size(access_dtype(access)));
    return access->code == IR_STORE && (is_narrowed || access_wants_realigning(s, access));
}

static bool is_access_of_size(const struct ir_op *op, int bits)
{
    return ir_op_class(op) == IR_ACCESS && index_bit_count(&op->as.access.shape) == bits;
}

static void anchor_tiles_of_size(struct assigner *a, int bits)
{
    const struct survey *s = a->s;
    for (int i = 0; i < s->op_count; i++)
        if (is_access_of_size(s->ops[i], bits) && is_misaligned_store(s, s->ops[i]))
            anchor_access(a, s->ops[i]);
    for (int i = 0; i < s->op_count; i++)
        if (is_access_of_size(s->ops[i], bits))
            anchor_access(a, s->ops[i]);
    for (int i = 0; i < s->op_count; i++)
        for (int j = 0; j < s->ops[i]->nresults; j++)
            anchor_plainly(a, s->ops[i]->results[j], bits);
}

/* Loads refuse layouts that do not suit them. */
static void settle(struct assigner *a, struct ir_value *value)
{
    if (value->layout || !takes_layout(a->s, value) || shared_base(value))
        return;
    struct layout layout = ir_defined_by(value, IR_LOAD)
                               ? natural_layout(a, value->op, NULL)
                               : layout_plain(index_bit_count(&value->shape), a->s->thread_bits);
    set_layout(a->s->kernel, value, &layout);
}

/* What is written, unless that is at hand in any layout and the mask or an index is not. */
static const struct ir_value *leading_operand(const struct survey *s, const struct ir_op *write, int written)
{
    const struct ir_value *leader = write->operands[written];
    for (int i = write->noperands - 1; i > 0 && !takes_layout(s, leader); i--)
        if (takes_layout(s, write->operands[i]))
            leader = write->operands[i];
    return leader;
}

static void choose_access_layout(struct assigner *a, struct ir_op *access)
{
    const struct survey *s = a->s;
    if (access->code == IR_ASYNC_COPY || (access_gives_tile(s, access) && !is_uniform(access->results[0])))
        return;
    const struct ir_value *leader = leading_operand(s, access, ACCESS_VALUE);
    struct layout layout = layout_of(leader);
    if (!leader->layout || !suits(s, access, &layout))
        layout = natural_layout(a, access, leader->layout && (s->sources[leader->id] & FROM_MMA) ? &layout : NULL);
    if (access->nresults && layout.bits)
        set_layout(s->kernel, access->results[0], &layout);
    else
        ir_edit_gpu(s->kernel, access)->layout = layout.threads;
}

static void choose_shared_write_layout(const struct survey *s, struct ir_op *write)
{
    const struct ir_value *leader = leading_operand(s, write, 1);
    ir_edit_gpu(s->kernel, write)->layout =
        leader->layout ? *leader->layout : layout_plain(index_bit_count(&leader->shape), s->thread_bits).threads;
}

bool gpu_assign_layouts(struct job *job)
{
    struct survey *s = survey_kernel(job, SURVEY_FACTS | SURVEY_SOURCES);
    struct assigner a = { .s = s, .edges = ARENA_ARRAY(s->arena, struct edge *, s->kernel->value_count) };
    uint32_t sizes = 0;
    a.folds = ARENA_ARRAY(s->arena, const struct ir_op *, s->op_count);
    IR_WALK(op, s->kernel->body) {
        if (ir_is_loop(op))
            a.folds[op->mark] = largest_fold(op);
        add_edges(&a, op);
        for (int j = 0; j < op->nresults; j++)
            sizes |= bit(index_bit_count(&op->results[j]->shape));
        if (ir_op_class(op) == IR_ACCESS) {
            int bits = index_bit_count(&op->as.access.shape);
            a.widest[bits] = (int)greater(a.widest[bits], dtype_size(access_dtype(op)));
        }
    }
    a.spreads_from_mma = true;
    anchor_mmas(&a);
    a.spreads_from_mma = false;
    for (int bits = MAP_MAX_BITS - 1; bits > 0; bits--)
        if (sizes & bit(bits))
            anchor_tiles_of_size(&a, bits);
    IR_WALK(op, s->kernel->body) {
        for (int j = 0; j < op->nresults; j++)
            settle(&a, op->results[j]);
        for (int j = 0; op->nregions && j < op->regions[0]->nargs; j++)
            settle(&a, op->regions[0]->args[j]);
        if (ir_op_class(op) == IR_ACCESS)
            choose_access_layout(&a, op);
        else if (op->code == IR_SHARED_STORE || op->code == IR_SHARED_ADD)
            choose_shared_write_layout(s, op);
    }
    return true;
}

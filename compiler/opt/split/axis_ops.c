/* The ops that combine elements along an axis: an outer loop over the result, and an inner one along that axis. */
#include "compiler/opt/live.h"
#include "compiler/opt/split/split.h"

enum { MIN_MMA_DEPTH = 16 };

static struct ir_value **new_values(const struct splitter *s, int count)
{
    return ARENA_ARRAY(s->b.kernel->arena, struct ir_value *, count);
}

static struct ir_value *inlined(const struct splitter *s, const struct ir_block *region, struct ir_value *value)
{
    return value->block == region ? s->copies[value->id] : ir_resolve(value);
}

/* Makes each of `next` the combiner's result on `running` and itself, except in the loop's first round. */
static void combine(struct splitter *s, const struct ir_op *op, const struct ir_op *loop, struct ir_value **running,
                    struct ir_value **next)
{
    const struct ir_block *region = op->regions[0];
    for (int i = 0; i < op->nresults; i++) {
        s->copies[region->args[i]->id] = ir_broadcast(&s->b, running[i], &next[i]->shape);
        s->copies[region->args[op->nresults + i]->id] = next[i];
    }
    for (const struct ir_op *inner = region->first; inner != region->last; inner = inner->next) {
        const struct ir_value *result = inner->results[0];
        struct ir_value *operands[IR_MAX_ELEMENTWISE_OPERANDS];
        for (int i = 0; i < inner->noperands; i++)
            operands[i] = inlined(s, region, inner->operands[i]);
        s->copies[result->id] = inner->code == IR_CONST ? ir_const(&s->b, result->dtype, NULL, inner->as.bits)
                                                        : opt_rebuild(&s->b, inner, operands);
    }
    struct ir_value *is_first = ir_binary(&s->b, IR_EQ, loop->regions[0]->args[0], ir_int(&s->b, DT_I32, 0));
    for (int i = 0; i < op->nresults; i++)
        next[i] = ir_select(&s->b, is_first, next[i], inlined(s, region, region->last->operands[i]));
}

/* The same reduction or scan, on pieces. Its results take their place. */
static void fold_pieces(struct splitter *s, const struct ir_op *op, struct ir_value **pieces,
                        const struct ir_shape *shape)
{
    struct ir_op *copy = ir_clone(&s->b, op, s->copies, s->plan_count);
    for (int i = 0; i < op->nresults; i++) {
        s->copies[op->results[i]->id] = NULL; /* the copy is only a piece */
        copy->operands[i] = pieces[i];
        copy->results[i]->shape = *shape;
        pieces[i] = copy->results[i];
    }
}

static struct ir_shape collapsed(struct ir_shape shape, int axis)
{
    shape.dims[axis] = 1;
    return shape;
}

void split_reduce(struct splitter *s, const struct ir_op *op)
{
    const struct ir_shape *shape = &op->operands[0]->shape;
    uint32_t along = ir_axis_bits(shape, op->as.fold.axis);
    uint32_t across = all_index_bits(shape) & ~along;
    struct window window = window_choose(shape, s->limits.piece_elements);
    struct ir_shape piece = window_shape(shape, &window);
    struct ir_value **running = new_values(s, op->nresults);
    struct ir_value **next = new_values(s, op->nresults);

    struct ir_op *outer = split_open_results(s, &window, across & ~window.inside);
    struct ir_op *inner = split_open_loop(s, &window, along & ~window.inside);
    struct ir_shape live = *shape;
    live.dims[op->as.fold.axis] = fold_extent(op);
    split_skip_padding(s, inner, along & ~window.inside, shape, &live);
    for (int i = 0; i < op->nresults; i++) {
        running[i] = split_carry(s, inner, op->results[i]->dtype, &piece);
        next[i] = split_piece(s, op->operands[i], &window);
    }
    combine(s, op, inner, running, next);
    ir_end_region(&s->b, next, inner->nresults);

    for (int i = 0; i < op->nresults; i++)
        next[i] = inner->results[i];
    piece = collapsed(piece, op->as.fold.axis);
    fold_pieces(s, op, next, &piece);
    struct window result = { 0 };
    window_copy(&result, all_index_bits(&op->results[0]->shape), &window, across);
    for (int i = 0; i < op->nresults; i++)
        split_set_result(s, i, &result, next[i]);
    split_close_results(s, outer);
}

static struct ir_value *last_scanned(struct ir_builder *b, struct ir_value *piece, struct ir_fold fold)
{
    struct ir_value *operands[1 + IR_MAX_RANK] = { piece };
    for (int axis = 0; axis < piece->shape.rank; axis++)
        operands[1 + axis] = ir_int(b, DT_I32, axis == fold.axis && !fold.reverse ? piece->shape.dims[axis] - 1 : 0);
    struct ir_shape shape = collapsed(piece->shape, fold.axis);
    return ir_build_value(b, IR_EXTRACT, piece->dtype, &shape, operands, 1 + shape.rank);
}

void split_scan(struct splitter *s, const struct ir_op *op)
{
    const struct ir_shape *shape = &op->operands[0]->shape;
    struct window window = window_choose(shape, s->limits.piece_elements);
    uint32_t along = ir_axis_bits(shape, op->as.fold.axis) & ~window.inside;
    struct ir_shape piece = window_shape(shape, &window);
    struct ir_shape edge = collapsed(piece, op->as.fold.axis);
    struct ir_value **running = new_values(s, op->nresults);
    struct ir_value **next = new_values(s, op->nresults);

    struct ir_op *outer = split_open_results(s, &window, all_index_bits(shape) & ~window.inside & ~along);
    struct ir_op *inner = split_open_loop(s, &window, along);
    if (op->as.fold.reverse) {
        struct ir_value *last = ir_binary(&s->b, IR_SUB, inner->operands[0], ir_int(&s->b, DT_I32, 1));
        window_fix(&window, along, ir_binary(&s->b, IR_SUB, last, inner->regions[0]->args[0]));
    }
    for (int i = 0; i < op->nresults; i++) {
        running[i] = split_carry(s, inner, op->results[i]->dtype, &edge);
        next[i] = split_piece(s, op->operands[i], &window);
    }
    fold_pieces(s, op, next, &piece);
    combine(s, op, inner, running, next);
    for (int i = 0; i < op->nresults; i++) {
        split_set_result(s, i, &window, next[i]);
        next[i] = last_scanned(&s->b, next[i], op->as.fold);
    }
    ir_end_region(&s->b, next, inner->nresults);
    split_close_results(s, outer);
}

/* The extents of an MMA, or of a piece of one. */
struct mma_extents {
    int32_t batch, rows, columns, depth;
};

static struct mma_extents extents_of(const struct ir_op *mma)
{
    const struct ir_shape *a = &mma->operands[0]->shape;
    const struct ir_shape *b = &mma->operands[1]->shape;
    return (struct mma_extents){ a->rank == 3 ? a->dims[0] : 1, a->dims[a->rank - 2], b->dims[b->rank - 1],
                                 a->dims[a->rank - 1] };
}

static bool operands_fit(const struct splitter *s, const struct ir_op *mma, struct mma_extents p)
{
    int64_t a = (int64_t)p.batch * p.rows * p.depth;
    int64_t b = (int64_t)p.batch * p.depth * p.columns;
    bool smallest = a == 1 && b == 1;
    return smallest || (a <= s->limits.max_elements && b <= s->limits.max_elements &&
                        (a + b) * dtype_size(mma->operands[0]->dtype) <= s->limits.max_operand_bytes);
}

bool split_operands_fit(const struct splitter *s, const struct ir_op *mma)
{
    return operands_fit(s, mma, extents_of(mma));
}

static void halve_result(struct mma_extents *p)
{
    if (p->batch > 1)
        p->batch /= 2;
    else if (p->rows >= p->columns)
        p->rows /= 2;
    else
        p->columns /= 2;
}

static struct mma_extents choose_piece(const struct splitter *s, const struct ir_op *mma)
{
    struct mma_extents p = extents_of(mma);
    p.depth = p.depth < SPLIT_MMA_DEPTH ? p.depth : SPLIT_MMA_DEPTH;
    while (split_is_large(s, mma->results[0]) && (int64_t)p.batch * p.rows * p.columns > s->limits.piece_elements)
        halve_result(&p);
    while (!operands_fit(s, mma, p)) {
        if (p.depth > MIN_MMA_DEPTH || p.batch * p.rows * p.columns < p.depth)
            p.depth /= 2;
        else
            halve_result(&p);
    }
    return p;
}

static struct window matrix_window(const struct ir_shape *shape, int32_t batch, int32_t rows, int32_t columns)
{
    struct ir_shape piece = { .rank = shape->rank, .dims = { batch } };
    piece.dims[shape->rank - 2] = rows;
    piece.dims[shape->rank - 1] = columns;
    return window_of_shape(shape, &piece);
}

void split_mma(struct splitter *s, const struct ir_op *op)
{
    const struct ir_shape *left = &op->operands[0]->shape;
    const struct ir_shape *right = &op->operands[1]->shape;
    const struct ir_shape *shape = &op->results[0]->shape;
    int rows = shape->rank - 2;
    int columns = shape->rank - 1;
    struct mma_extents p = choose_piece(s, op);
    struct window result = matrix_window(shape, p.batch, p.rows, p.columns);
    struct ir_op *outer = split_open_results(s, &result, all_index_bits(shape) & ~result.inside);
    struct ir_value *first = split_piece(s, op->operands[2], &result);

    struct window a = matrix_window(left, 1, 1, p.depth);
    struct window b = { 0 };
    uint32_t depth_bits = ir_axis_bits(left, columns);
    struct ir_op *inner = split_open_loop(s, &a, depth_bits & ~a.inside);
    struct ir_shape live = *left;
    live.dims[columns] = ir_mma_depth(op);
    split_skip_padding(s, inner, depth_bits & ~a.inside, left, &live);
    window_copy(&a, all_index_bits(left) & ~depth_bits, &result, all_index_bits(shape) & ~ir_axis_bits(shape, columns));
    window_copy(&b, ir_axis_bits(right, rows), &a, depth_bits);
    window_copy(&b, all_index_bits(right) & ~ir_axis_bits(right, rows), &result,
                all_index_bits(shape) & ~ir_axis_bits(shape, rows));

    struct ir_value *operands[3];
    operands[0] = split_piece(s, op->operands[0], &a);
    operands[1] = split_piece(s, op->operands[1], &b);
    operands[2] = ir_add_carried(s->b.kernel, inner, first);
    struct ir_value *sum = ir_build_value(&s->b, IR_MMA, first->dtype, &first->shape, operands, 3);
    sum->op->as = op->as;
    ir_end_region(&s->b, &sum, inner->nresults);
    split_set_result(s, 0, &result, inner->results[0]);
    split_close_results(s, outer);
}

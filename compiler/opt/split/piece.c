/* The code for one window of a value. */
#include "compiler/opt/live.h"
#include "compiler/opt/split/split.h"

enum { MAX_SMALL_DEPTH = 4, MAX_ACCESS_OPERANDS = ACCESS_FIRST_INDEX + IR_MAX_RANK };

struct known_piece {
    struct window window;
    struct ir_value *value;
    const struct ir_op *made_for;
    const struct ir_block *block;
    struct known_piece *next;
};

/* How many elements from the start of the piece lie next to each other along `axis`. */
static int32_t unbroken_length(const struct ir_shape *shape, const struct window *window, int axis)
{
    uint32_t inside = (window->inside & ir_axis_bits(shape, axis)) >> axis_first_bit(shape, axis);
    return (int32_t)(~inside & (inside + 1));
}

/* Cuts in two each axis along which the piece has gaps, so that the inner part has none. `inner` gains, for each old
 * axis, the new one that is its inner part. */
static struct ir_shape cut_at_gaps(const struct ir_shape *shape, const struct window *window, int *inner)
{
    struct ir_shape piece = window_shape(shape, window);
    struct ir_shape cut = { 0 };
    for (int axis = 0; axis < shape->rank; axis++) {
        int32_t length = unbroken_length(shape, window, axis);
        bool has_room = cut.rank + shape->rank - axis < IR_MAX_RANK;
        if (length < piece.dims[axis] && length > 1 && has_room)
            cut.dims[cut.rank++] = shape->dims[axis] / length;
        else
            length = shape->dims[axis];
        inner[axis] = cut.rank;
        cut.dims[cut.rank++] = length;
    }
    return cut;
}

/* What a window adds to an index that runs along `*along`, which becomes the axis that it now runs along. */
static struct ir_value *index_offset(struct ir_builder *b, const struct ir_shape *cut, const struct window *window,
                                     const int *inner, int8_t *along)
{
    int axis = inner[*along];
    bool was_cut = axis > (*along ? inner[*along - 1] + 1 : 0);
    *along = (int8_t)axis;
    if (was_cut)
        return ir_binary(b, IR_MUL, window_positions(b, cut, window, axis - 1), ir_int(b, DT_I32, cut->dims[axis]));
    if (unbroken_length(cut, window, axis) == window_shape(cut, window).dims[axis])
        return window_start(b, cut, window, axis);
    *along = -1;
    return window_positions(b, cut, window, axis);
}

/* What is live of an axis that the window cuts differs from piece to piece. */
static void keep_padding_out(struct ir_builder *b, struct ir_op *op, const struct ir_access *whole,
                             const struct window *window, const int *inner)
{
    struct ir_shape piece = window_shape(&whole->shape, window), live = op->as.access.shape;
    struct ir_builder before = ir_builder_before(b->kernel, op);
    for (int axis = 0; axis < whole->live.rank; axis++) {
        if (whole->live.dims[axis] == whole->shape.dims[axis])
            continue;
        struct ir_value *end = ir_int(&before, DT_I32, whole->live.dims[axis]);
        if (piece.dims[axis] == whole->shape.dims[axis]) {
            live.dims[inner[axis]] = whole->live.dims[axis];
        } else if (unbroken_length(&whole->shape, window, axis) == piece.dims[axis]) {
            struct ir_value *start = window_start(&before, &whole->shape, window, axis);
            limit_access(b->kernel, op, inner[axis], ir_binary(&before, IR_SUB, end, start));
        } else {
            struct ir_value *is_live =
                ir_binary(&before, IR_LT, window_positions(&before, &whole->shape, window, axis), end);
            mask_access(&before, op, ir_reshape(&before, is_live, &op->as.access.shape));
        }
    }
    set_access_live(op, &live);
}

struct ir_value *split_access(struct ir_builder *b, enum ir_opcode code, const struct ir_access *access,
                              struct ir_value *const *operands, const struct window *window)
{
    int inner[IR_MAX_RANK] = { 0 };
    struct ir_shape cut = cut_at_gaps(&access->shape, window, inner);
    struct ir_access part = *access;
    part.shape = window_shape(&cut, window);
    int count = ACCESS_FIRST_INDEX + operands[ACCESS_VIEW]->op->as.view.rank;
    struct ir_value *pieces[MAX_ACCESS_OPERANDS];
    for (int i = 0; i < count; i++) {
        struct ir_value *piece = operands[i]->shape.rank ? ir_reshape(b, operands[i], &part.shape) : operands[i];
        if (i >= ACCESS_FIRST_INDEX && part.along[i - ACCESS_FIRST_INDEX] >= 0) {
            struct ir_value *offset = index_offset(b, &cut, window, inner, &part.along[i - ACCESS_FIRST_INDEX]);
            piece = ir_binary(b, IR_ADD, piece, ir_cast(b, offset, DT_I64));
        }
        pieces[i] = ir_spanned_bits(piece) ? piece : ir_unbroadcast(b, piece, NULL);
    }
    struct ir_op *op = ir_build(b, code, pieces, count);
    op->as.access = part;
    keep_padding_out(b, op, access, window, inner);
    if (code == IR_STORE)
        return NULL;
    struct ir_shape shape = window_shape(&access->shape, window);
    return ir_reshape(b, ir_add_result(b->kernel, op, operands[ACCESS_VIEW]->dtype, &part.shape), &shape);
}

static struct ir_value *compute_take(struct splitter *s, const struct ir_op *op, const struct window *window)
{
    struct ir_value *operands[] = { op->operands[0], split_piece(s, op->operands[1], window) };
    if (split_is_large(s, operands[0]))
        return split_gather(s, operands[0], operands[1]);
    return ir_build_value(&s->b, IR_TAKE, operands[0]->dtype, &operands[1]->shape, operands, 2);
}

static struct ir_value *compute_rearrangement(struct splitter *s, const struct ir_op *op, const struct window *window)
{
    struct window source = window_on_operand(op, window);
    struct ir_value *piece = split_piece(s, op->operands[0], &source);
    struct ir_shape shape = window_shape(&op->results[0]->shape, window);
    if (op->code == IR_PERMUTE)
        return ir_permute(&s->b, piece, op->as.axes);
    return (op->code == IR_BROADCAST ? ir_broadcast : ir_reshape)(&s->b, piece, &shape);
}

static struct ir_value *compute_from_pieces(struct splitter *s, const struct ir_op *op, const struct window *window)
{
    struct ir_value *pieces[MAX_ACCESS_OPERANDS];
    for (int i = 0; i < op->noperands; i++)
        pieces[i] = split_piece(s, op->operands[i], window);
    struct ir_builder b = s->b;
    b.location = op->location;
    if (ir_op_class(op) == IR_ACCESS)
        return split_access(&b, op->code, &op->as.access, pieces, window);
    return opt_rebuild(&b, op, pieces);
}

struct ir_value *split_compute(struct splitter *s, const struct ir_op *op, const struct window *window)
{
    if (ir_op_class(op) == IR_ACCESS || ir_op_class(op) == IR_ELEMENTWISE)
        return compute_from_pieces(s, op, window);
    if (op->code == IR_FOR || op->code == IR_MMA)
        return (op->code == IR_FOR ? split_loop_piece : split_mma_piece)(s, op, window);
    const struct ir_value *result = op->results[0];
    if (op->code == IR_IOTA)
        return window_positions(&s->b, &result->shape, window, op->as.axis);
    if (op->code == IR_CONST) {
        struct ir_shape shape = window_shape(&result->shape, window);
        return ir_const(&s->b, result->dtype, &shape, op->as.bits);
    }
    return op->code == IR_TAKE ? compute_take(s, op, window) : compute_rearrangement(s, op, window);
}

/* Reading a piece from memory again beats picking it out of registers by a run-time index. */
static struct ir_value *small_piece(struct splitter *s, struct ir_value *value, const struct window *window)
{
    const struct ir_op *op = value->op;
    bool cheap =
        op && (ir_op_class(op) == IR_LEAF || opt_is_shape_op(op) || op->code == IR_CAST || op->code == IR_LOAD);
    if (!cheap || !split_can_rematerialize(s, op) || s->small_depth == MAX_SMALL_DEPTH)
        return window_extract(&s->b, value, window);
    s->small_depth++;
    struct ir_value *piece = split_compute(s, op, window);
    s->small_depth--;
    return piece;
}

void split_remember(struct splitter *s, const struct ir_value *value, const struct window *window,
                    struct ir_value *piece)
{
    struct known_piece *known = ARENA_NEW(s->b.kernel->arena, struct known_piece);
    *known = (struct known_piece){ *window, piece, s->current, s->b.block, s->plans[value->id].pieces };
    s->plans[value->id].pieces = known;
}

struct ir_value *split_piece(struct splitter *s, struct ir_value *value, const struct window *window)
{
    if (!split_is_large(s, value))
        return all_index_bits(&value->shape) & ~window->inside ? small_piece(s, value, window) : value;
    struct split_plan *plan = &s->plans[value->id];
    for (const struct known_piece *known = plan->pieces;
         known && known->made_for == s->current && known->block == s->b.block; known = known->next)
        if (window_equal(&known->window, window))
            return known->value;
    struct ir_value *piece = plan->rematerialized ? split_compute(s, value->op, window) : split_read(s, value, window);
    split_remember(s, value, window, piece);
    return piece;
}

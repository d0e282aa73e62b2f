/* Puts loops in the place of each op that consumes a large tile or stores one. The large ops themselves, and the large
 * values that regions yield, are then dead. */
#include "compiler/opt/split/split.h"

#include "base/bits.h"
#include "compiler/opt/live.h"

struct ir_op *split_open_loop(struct splitter *s, struct window *window, uint32_t bits)
{
    struct ir_value *count = ir_int(&s->b, DT_I32, INT64_C(1) << __builtin_popcount(bits));
    struct ir_op *loop = ir_begin_loop(&s->b, count, NULL, 0);
    window_fix(window, bits, loop->regions[0]->args[0]);
    return loop;
}

void split_skip_padding(struct splitter *s, struct ir_op *loop, uint32_t bits, const struct ir_shape *shape,
                        const struct ir_shape *live)
{
    int axis = 0;
    while (axis < shape->rank && !(bits & ir_axis_bits(shape, axis)))
        axis++;
    if (!loop || axis == shape->rank || live->dims[axis] == shape->dims[axis])
        return;
    /* Windows keep the low bits of an axis, so the counter's high bits are those of this one. */
    int own = __builtin_popcount(bits & ir_axis_bits(shape, axis));
    int64_t pieces = ceil_div(live->dims[axis], shape->dims[axis] >> own);
    struct ir_builder before = ir_builder_before(s->b.kernel, loop);
    loop->operands[0] = ir_int(&before, DT_I32, pieces << (__builtin_popcount(bits) - own));
}

struct ir_value *split_carry(struct splitter *s, struct ir_op *loop, enum dtype dtype, const struct ir_shape *shape)
{
    struct ir_builder before = ir_builder_before(s->b.kernel, loop);
    return ir_add_carried(s->b.kernel, loop, ir_const(&before, dtype, shape, 0));
}

struct ir_op *split_open_results(struct splitter *s, struct window *window, uint32_t bits)
{
    for (int i = 0; i < s->current->nresults; i++)
        if (bits || split_is_large(s, s->current->results[i]))
            split_allocate(s, s->current->results[i], 1);
    return bits ? split_open_loop(s, window, bits) : NULL;
}

void split_set_result(struct splitter *s, int index, const struct window *window, struct ir_value *piece)
{
    struct ir_value *result = s->current->results[index];
    if (s->plans[result->id].address)
        split_write(s, &s->plans[result->id], &result->shape, window, piece);
    else
        ir_replace(result, piece);
}

void split_close_results(struct splitter *s, struct ir_op *loop)
{
    if (!loop)
        return;
    ir_end_region(&s->b, NULL, loop->nresults);
    for (int i = 0; i < s->current->nresults; i++) {
        struct ir_value *result = s->current->results[i];
        struct window whole = window_whole(&result->shape);
        if (!split_is_large(s, result))
            ir_replace(result, split_read(s, result, &whole));
    }
}

static const struct ir_shape *shape_of_work(const struct ir_op *op)
{
    return ir_op_class(op) == IR_ACCESS ? &op->as.access.shape : &op->results[0]->shape;
}

static void split_piecewise(struct splitter *s, const struct ir_op *op)
{
    const struct ir_shape *shape = shape_of_work(op);
    bool large = ir_shape_size(shape) > s->limits.max_elements;
    int64_t elements = s->runs_mma_loop[op->mark] ? s->limits.max_elements : s->limits.piece_elements;
    struct window window = large ? window_choose(shape, elements) : window_whole(shape);
    struct ir_op *loop = split_open_results(s, &window, all_index_bits(shape) & ~window.inside);
    if (ir_op_class(op) == IR_ACCESS)
        split_skip_padding(s, loop, all_index_bits(shape) & ~window.inside, shape, ir_access_live(op));
    struct ir_value *piece = split_compute(s, op, &window);
    if (piece)
        split_set_result(s, 0, &window, piece);
    split_close_results(s, loop);
}

static void split_table(struct splitter *s, const struct ir_op *op)
{
    const struct ir_value *table = op->results[0];
    int64_t elements = s->limits.piece_elements;
    struct window window = { .inside = (uint32_t)elements - 1 };
    struct ir_shape shape = window_shape(&table->shape, &window);
    split_allocate(s, table, 1);
    for (int64_t first = 0; first < ir_shape_size(&table->shape); first += elements) {
        window_fix(&window, all_index_bits(&table->shape) & ~window.inside, ir_int(&s->b, DT_I32, first / elements));
        struct ir_value *piece = ir_build_value(&s->b, IR_TABLE, table->dtype, &shape, NULL, 0);
        piece->op->as.table = (const char *)op->as.table + first * dtype_size(table->dtype);
        split_set_result(s, 0, &window, piece);
    }
}

static void copy_to(struct splitter *s, struct ir_value *value, const struct split_plan *to)
{
    if (s->plans[value->id].address == to->address)
        return;
    struct window window = window_choose(&value->shape, s->limits.piece_elements);
    struct ir_op *loop = split_open_loop(s, &window, all_index_bits(&value->shape) & ~window.inside);
    split_write(s, to, &value->shape, &window, split_piece(s, value, &window));
    ir_end_region(&s->b, NULL, loop->nresults);
}

/* A carried tile has two buffers, which change places each round: any part of the next value may need any of this one.
 */
static void carry_addresses(struct splitter *s, struct ir_op *loop, int index)
{
    struct ir_kernel *kernel = s->b.kernel;
    struct ir_value *value = loop->results[index];
    struct split_plan *result = &s->plans[value->id];
    struct split_plan *arg = &s->plans[ir_carried_arg(loop, index)->id];
    split_allocate(s, value, 2);
    copy_to(s, *ir_carried_first(loop, index), result);
    struct ir_value *bytes = ir_int(&s->b, DT_I64, ir_shape_size(&value->shape) * dtype_size(value->dtype));
    arg->buffer = result->buffer;
    arg->address = ir_add_carried(kernel, loop, result->address);
    arg->next_address = ir_add_carried(kernel, loop, ir_binary(&s->b, IR_ADD, result->address, bytes));
    result->address = loop->results[loop->nresults - 2];

    const struct ir_value *next = *ir_yielded(loop->regions[0], index);
    struct split_plan *stored = &s->plans[next->id];
    if (next->block == loop->regions[0] && next->op && ir_op_class(next->op) != IR_CONTROL && !stored->rematerialized &&
        !stored->address)
        *stored = (struct split_plan){ .buffer = arg->buffer, .address = arg->next_address };
}

static void enter_control(struct splitter *s, struct ir_op *op)
{
    for (int i = 0, count = op->nresults; i < count; i++) {
        if (split_is_large(s, op->results[i]) && op->code == IR_IF)
            split_allocate(s, op->results[i], 1);
        else if (split_is_large(s, op->results[i]))
            carry_addresses(s, op, i);
    }
}

static void leave_region(struct splitter *s, struct ir_op *yield)
{
    const struct ir_op *owner = yield->block->owner;
    for (int i = 0; owner && i < owner->nresults; i++) {
        if (!split_is_large(s, owner->results[i]))
            continue;
        struct ir_value *value = *ir_yielded(yield->block, i);
        if (owner->code == IR_IF) {
            copy_to(s, value, &s->plans[owner->results[i]->id]);
            continue;
        }
        const struct split_plan *arg = &s->plans[ir_carried_arg(owner, i)->id];
        copy_to(s, value, &(struct split_plan){ .buffer = arg->buffer, .address = arg->next_address });
        split_keep_alive(s, arg->buffer);
        ir_add_operand(s->b.kernel, yield, arg->next_address);
        ir_add_operand(s->b.kernel, yield, arg->address);
    }
}

static bool exceeds_limits(const struct splitter *s, const struct ir_op *op)
{
    for (int i = 0; i < op->noperands; i++)
        if (split_is_large(s, op->operands[i]))
            return true;
    for (int i = 0; i < op->nresults; i++)
        if (split_is_large(s, op->results[i]))
            return true;
    if (op->code == IR_STORE)
        return ir_shape_size(&op->as.access.shape) > s->limits.max_elements;
    return op->code == IR_MMA && !split_operands_fit(s, op);
}

static bool is_mma_loop(const struct splitter *s, const struct ir_op *op)
{
    return op->code == IR_FOR && op->nresults && s->plans[op->results[0]->id].is_mma_loop;
}

static void split_op(struct splitter *s, struct ir_op *op)
{
    if (op->code == IR_YIELD) {
        leave_region(s, op);
    } else if (ir_op_class(op) == IR_CONTROL && !is_mma_loop(s, op)) {
        enter_control(s, op);
    } else if (op->code == IR_REDUCE) {
        split_reduce(s, op);
    } else if (op->code == IR_SCAN) {
        split_scan(s, op);
    } else if (op->code == IR_MMA) {
        split_mma(s, op);
    } else if (op->code == IR_TABLE) {
        split_table(s, op);
    } else if (!op->nresults || !s->plans[op->results[0]->id].rematerialized) {
        split_piecewise(s, op);
        ir_op_erase(op);
    }
}

static bool any_exceeds_limits(const struct splitter *s, const struct ir_kernel *kernel)
{
    IR_WALK(op, kernel->body)
        if (exceeds_limits(s, op))
            return true;
    return false;
}

static int depth_step(const struct ir_op *mma, const void *splitter)
{
    return exceeds_limits(splitter, mma) ? SPLIT_MMA_DEPTH : 1;
}

bool opt_split_large_tiles(struct ir_kernel *kernel, const struct opt_tile_limits *limits)
{
    struct splitter s = { .limits = *limits };
    int64_t piece = limits->piece_elements < limits->max_elements ? limits->piece_elements : limits->max_elements;
    s.limits.piece_elements = INT64_C(1) << (63 - __builtin_clzll((uint64_t)piece));
    if (!any_exceeds_limits(&s, kernel))
        return false;
    round_depths(kernel, depth_step, &s);
    opt_dce(kernel);
    split_plan(&s, kernel);
    for (struct ir_op *op = kernel->body->first; op;
         op = (is_mma_loop(&s, op) ? ir_walk_past : ir_walk_next)(op, kernel->body)) {
        ir_resolve_operands(op);
        if (is_mma_loop(&s, op))
            ir_apply_replacements(op->regions[0]);
        s.b = ir_builder_before(kernel, op);
        s.current = op;
        if (exceeds_limits(&s, op))
            split_op(&s, op);
    }
    split_place_buffers(&s);
    ir_apply_replacements(kernel->body);
    opt_simplify(kernel);
    /* Pieces of a gather may count up where the whole did not. */
    if (opt_simplify_accesses(kernel))
        opt_simplify(kernel);
    return true;
}

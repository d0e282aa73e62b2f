/* Counts that scatter over a small array, as a histogram's do, all contend for a few cache lines. A block gathers them
 * in shared memory instead, from where the array's view is made to the end of that region, and then adds them at once.
 * An array with more bins than there is room for still takes them directly. */
#include "compiler/gpu/layout/access.h"
#include "compiler/gpu/lower/edit.h"

enum { MAX_BINS = 4096, MIN_TILE_ELEMENTS = 128, BIN_BYTES = 4 };

static bool is_count(const struct survey *s, const struct ir_op *op)
{
    return op->code == IR_ATOMIC && !ir_uses_scratch(op) && op->as.access.atomic == ATOMIC_ADD &&
           !access_gives_tile(s, op) && (access_dtype(op) == DT_I32 || access_dtype(op) == DT_U32) &&
           ir_access_view(op)->as.view.rank == 1 && op->as.access.checked && !access_along(op, 0) &&
           !is_uniform(access_index(op, 0)) && ir_shape_size(&op->as.access.shape) >= MIN_TILE_ELEMENTS;
}

/* Whether nothing in the kernel can tell that the additions come late. */
static bool may_wait(const struct survey *s, const struct ir_op *first)
{
    IR_WALK(op, s->kernel->body) {
        bool is_alike = is_count(s, op) && ir_access_view(op) == ir_access_view(first) &&
                        op->as.access.scope == first->as.access.scope && op->as.access.order == first->as.access.order;
        struct ir_effects effects = ir_own_effects(op);
        if (!is_alike && ((effects.flags & (FX_ACQUIRE | FX_RELEASE)) ||
                          ((effects.read | effects.written) & ir_own_effects(first).written)))
            return false;
    }
    return !s->kernel->gpu.synchronizes;
}

/* `limit` is the array's extent, or zero if it has too many bins. */
static void add_privately(const struct survey *s, struct ir_op *op, struct ir_value *bins, struct ir_value *limit)
{
    struct ir_builder b = ir_builder_before(s->kernel, op);
    struct ir_value *index = access_index(op, 0),
                    *values = ir_broadcast(&b, op->operands[ACCESS_VALUE], &op->as.access.shape);
    enum dtype wide = s->facts[index->id].min >= INT32_MIN && s->facts[index->id].max <= INT32_MAX ? DT_U32 : DT_U64;
    struct ir_value *is_inside = ir_binary(&b, IR_LT, ir_cast(&b, index, wide), ir_cast(&b, limit, wide));
    build_op(
        &b, IR_SHARED_ADD,
        OPERANDS(bins, ir_cast(&b, index, DT_I32), values, ir_binary(&b, IR_AND, op->operands[ACCESS_MASK], is_inside)),
        NULL);
    ir_begin_if(&b, ir_binary(&b, IR_EQ, limit, ir_int(&b, DT_I32, 0)), NULL, 0);
    ir_op_move(op, ir_build(&b, IR_YIELD, NULL, 0));
}

/* Opens a loop over the bins in use, one for each thread at a step. Returns that step's, and the number of the first.
 */
static struct ir_value *begin_bin_loop(struct ir_builder *b, const struct ir_value *bins, struct ir_value *limit,
                                       struct ir_value **first)
{
    int bits = (int)lesser(consumer_thread_bits(b->kernel), index_bit_count(&bins->shape));
    struct ir_value *rounded = ir_binary(b, IR_ADD, limit, ir_int(b, DT_I32, low_bits(bits)));
    struct ir_op *loop = ir_begin_loop(b, ir_binary(b, IR_SHR, rounded, ir_int(b, DT_I32, bits)), NULL, 0);
    *first = ir_binary(b, IR_MUL, loop->regions[0]->args[0], ir_int(b, DT_I32, bit(bits)));
    struct panels in_order = panels_row_major(bits, BIN_BYTES);
    struct ir_value *offset = ir_binary(b, IR_MUL, *first, ir_int(b, DT_I32, BIN_BYTES));
    struct ir_op *part =
        build_op(b, IR_SHARED_TILE, OPERANDS(shared_base(bins), offset), WITH(.offsets = in_order.plain));
    return ir_add_result(b->kernel, part, bins->dtype, &(struct ir_shape){ 1, { 1 << bits } });
}

static void clear(struct ir_builder b, const struct ir_value *bins, struct ir_value *limit)
{
    struct ir_value *first, *part = begin_bin_loop(&b, bins, limit, &first);
    build_op(&b, IR_SHARED_STORE, OPERANDS(part, ir_const(&b, part->dtype, &part->shape, 0)), NULL);
    ir_end_region(&b, NULL, 0);
}

static void flush(struct ir_builder b, const struct ir_op *like, const struct ir_value *bins, struct ir_value *limit)
{
    struct ir_value *first, *part = begin_bin_loop(&b, bins, limit, &first);
    struct ir_value *counts = add_result_like(b.kernel, build_op(&b, IR_SHARED_LOAD, OPERANDS(part), NULL), part, NULL);
    struct ir_value *zero = ir_int(&b, counts->dtype, 0), *is_used = ir_binary(&b, IR_NE, counts, zero);
    struct ir_op *add = build_op(
        &b, IR_ATOMIC, OPERANDS(like->operands[ACCESS_VIEW], is_used, counts, zero, ir_cast(&b, first, DT_I64)), NULL);
    add->as.access = like->as.access;
    add->as.access.shape = part->shape;
    add->as.access.live.rank = 0;
    add->as.access.along[0] = 0;
    add_result_like(b.kernel, add, counts, NULL);
    ir_end_region(&b, NULL, 0);
}

bool gpu_privatize_atomics(struct job *job)
{
    struct survey *s = survey_kernel(job, SURVEY_FACTS);
    int position = 0;
    while (position < s->op_count && !is_count(s, s->ops[position]))
        position++;
    if (position == s->op_count || !may_wait(s, s->ops[position]))
        return false;
    struct ir_op *first = s->ops[position], *view = ir_access_view(first);
    /* Clearing and adding more bins than there are counts would cost more than it saves. */
    bool repeats = ir_enclosing_loop(first->block) != ir_enclosing_loop(view->block);
    int count = repeats ? MAX_BINS : (int)lesser(ir_shape_size(&first->as.access.shape), MAX_BINS);

    struct ir_builder b = builder_after(s->kernel, view);
    b.location = first->location;
    struct ir_value *zeros = ir_const(&b, access_dtype(first), &(struct ir_shape){ 1, { count } }, 0);
    struct ir_value *buffer =
        build_handle(&b, IR_SHARED_ALLOC, NO_OPERANDS, WITH(.bytes = count * BIN_BYTES, .align = VECTOR_BYTES));
    struct panels in_order = panels_row_major(log2_of(count), BIN_BYTES);
    struct ir_value *bins = build_shared_tile(&b, buffer, 0, zeros, &in_order);
    struct ir_value *extent = ir_view_extent(view, 0), *fits = ir_binary(&b, IR_LE, extent, ir_int(&b, DT_I64, count));
    struct ir_value *limit = ir_select(&b, fits, ir_cast(&b, extent, DT_I32), ir_int(&b, DT_I32, 0));
    clear(b, bins, limit);
    const struct ir_users *users = &s->users[view->results[0]->id];
    for (int i = 0; i < users->count; i++)
        add_privately(s, users->ops[i], bins, limit);
    b.before = view->block->last;
    flush(b, first, bins, limit);
    return true;
}

/* Stored tiles are row-major. Their offsets are filled in last, once every lifetime is known. */
#include "compiler/opt/split/split.h"

#include <stdlib.h>

enum { MIN_SIZE_BITS = 8, SIZE_CLASSES = 64 };

struct buffer {
    int size_bits;
    int first, last; /* places in the walk */
    const struct ir_block *block;
    struct ir_op *offset;
    struct buffer *next_free;
};

void split_allocate(struct splitter *s, const struct ir_value *value, int copies)
{
    struct split_plan *plan = &s->plans[value->id];
    if (plan->address)
        return;
    struct ir_builder *b = &s->b;
    int size_bits = __builtin_ctzll((uint64_t)(ir_shape_size(&value->shape) * dtype_size(value->dtype) * copies));
    struct ir_value *terms[] = { ir_build_value(b, IR_WORKSPACE, DT_I64, NULL, NULL, 0), ir_int(b, DT_I64, 0) };
    /* An assume hides the sum from the builder, which would fold the offset that is not yet there. */
    struct ir_value *sum = ir_build_value(b, IR_ADD, DT_I64, NULL, terms, 2);
    plan->address = ir_assume(b, sum, (struct ir_facts){ INT64_MIN, INT64_MAX, 1 });
    plan->buffer = ARENA_NEW(b->kernel->arena, struct buffer);
    *plan->buffer = (struct buffer){ .size_bits = size_bits < MIN_SIZE_BITS ? MIN_SIZE_BITS : size_bits,
                                     .first = s->current->mark,
                                     .last = s->current->mark,
                                     .block = s->current->block,
                                     .offset = terms[1]->op };
    ARENA_PUSH(b->kernel->arena, s->buffers, s->buffer_count, plan->buffer);
}

void split_keep_alive(const struct splitter *s, struct buffer *buffer)
{
    int last = split_last_round(s->current, buffer->block, s->current->mark);
    buffer->last = last > buffer->last ? last : buffer->last;
}

static struct ir_value *make_view(struct splitter *s, const struct split_plan *plan, enum dtype dtype,
                                  const struct ir_shape *shape)
{
    split_keep_alive(s, plan->buffer);
    struct ir_value *operands[1 + 2 * IR_MAX_RANK] = { plan->address };
    for (int axis = 0; axis < shape->rank; axis++) {
        operands[1 + axis] = ir_int(&s->b, DT_I64, shape->dims[axis]);
        operands[1 + shape->rank + axis] =
            ir_int(&s->b, DT_I64, (int64_t)dtype_size(dtype) << axis_first_bit(shape, axis));
    }
    struct ir_value *view = ir_build_value(&s->b, IR_VIEW, dtype, NULL, operands, 1 + 2 * shape->rank);
    view->op->as.view = (struct ir_view){ .rank = shape->rank, .aliases = WORKSPACE_ALIAS, .name = "workspace" };
    return view;
}

/* Loads, or stores `piece`, at the window's own place in the view or else at `positions`. */
static struct ir_value *transfer(struct splitter *s, struct ir_value *view, const struct ir_shape *shape,
                                 const struct window *window, struct ir_value *piece, struct ir_value *positions)
{
    struct ir_value *zero = ir_const(&s->b, view->dtype, NULL, 0);
    struct ir_value *operands[ACCESS_FIRST_INDEX + IR_MAX_RANK] = { view, ir_int(&s->b, DT_BOOL, true),
                                                                    piece ? piece : zero, zero };
    struct ir_access access = { .shape = *shape };
    for (int axis = 0; axis < view->op->as.view.rank; axis++) {
        operands[ACCESS_FIRST_INDEX + axis] = positions ? positions : ir_int(&s->b, DT_I64, 0);
        access.along[axis] = (int8_t)(positions ? -1 : axis);
    }
    return split_access(&s->b, piece ? IR_STORE : IR_LOAD, &access, operands, window);
}

struct ir_value *split_read(struct splitter *s, const struct ir_value *value, const struct window *window)
{
    struct ir_value *view = make_view(s, &s->plans[value->id], value->dtype, &value->shape);
    return transfer(s, view, &value->shape, window, NULL, NULL);
}

struct ir_value *split_gather(struct splitter *s, const struct ir_value *value, struct ir_value *positions)
{
    struct ir_value *view = make_view(s, &s->plans[value->id], value->dtype, &value->shape);
    struct window whole = window_whole(&positions->shape);
    return transfer(s, view, &positions->shape, &whole, NULL, ir_cast(&s->b, positions, DT_I64));
}

void split_write(struct splitter *s, const struct split_plan *to, const struct ir_shape *shape,
                 const struct window *window, struct ir_value *piece)
{
    transfer(s, make_view(s, to, piece->dtype, shape), shape, window, piece, NULL);
}

static int by_end(const void *a, const void *b)
{
    const struct buffer *x = *(struct buffer *const *)a;
    const struct buffer *y = *(struct buffer *const *)b;
    return x->last != y->last ? x->last - y->last : x->offset->results[0]->id - y->offset->results[0]->id;
}

void split_place_buffers(struct splitter *s)
{
    struct ir_kernel *kernel = s->b.kernel;
    size_t count = (size_t)s->buffer_count;
    struct buffer **ending = arena_copy(kernel->arena, s->buffers, count, sizeof(struct buffer *));
    qsort(ending, count, sizeof(struct buffer *), by_end);
    struct buffer *unused[SIZE_CLASSES] = { NULL };
    for (size_t i = 0; i < count; i++) {
        struct buffer *buffer = s->buffers[i];
        for (; (*ending)->last < buffer->first; ending++) {
            (*ending)->next_free = unused[(*ending)->size_bits];
            unused[(*ending)->size_bits] = *ending;
        }
        struct buffer *reused = unused[buffer->size_bits];
        if (reused) {
            buffer->offset->as.bits = reused->offset->as.bits;
            unused[buffer->size_bits] = reused->next_free;
        } else {
            buffer->offset->as.bits = (uint64_t)kernel->workspace_bytes;
            kernel->workspace_bytes += INT64_C(1) << buffer->size_bits;
        }
    }
}

#include "compiler/ir/ir.h"

#include "base/bits.h"
#include "compiler/ir/fold.h"

#include <string.h>

#define IR_AS_INFO(id, ...) [IR_##id] = { __VA_ARGS__ },
const struct ir_op_info ir_op_table[] = { IR_OPS(IR_AS_INFO) IR_GPU_OPS(IR_AS_INFO) };

#define IR_AS_MATH_INFO(id, ...) [MATH_##id] = { __VA_ARGS__ },
const struct ir_math_info ir_math_table[] = { IR_MATH_FUNCTIONS(IR_AS_MATH_INFO) };

int64_t ir_shape_size(const struct ir_shape *shape)
{
    int64_t size = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        size *= shape->dims[axis];
    return size;
}

struct ir_shape ir_padded_shape(const struct ir_shape *shape)
{
    struct ir_shape padded = { .rank = shape->rank };
    for (int axis = 0; axis < shape->rank; axis++)
        padded.dims[axis] = (int32_t)next_power_of_two(shape->dims[axis]);
    return padded;
}

/* The elements in the axes from `*end` down to the next that has padding, which are a run with no gaps. */
static int64_t next_run(const struct ir_shape *shape, int *end)
{
    int64_t size = 1;
    while (*end && !(size & (size - 1)))
        size *= shape->dims[--*end];
    return size;
}

bool ir_reshape_keeps_indices(const struct ir_shape *from, const struct ir_shape *to)
{
    for (int from_end = from->rank, to_end = to->rank; from_end || to_end;)
        if (next_run(from, &from_end) != next_run(to, &to_end))
            return false;
    return true;
}

uint32_t ir_axis_bits(const struct ir_shape *shape, int axis)
{
    uint32_t bits = (uint32_t)next_power_of_two(shape->dims[axis]) - 1;
    for (int inner = axis + 1; inner < shape->rank; inner++)
        bits *= (uint32_t)next_power_of_two(shape->dims[inner]);
    return bits;
}

bool ir_shape_equal(const struct ir_shape *a, const struct ir_shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof a->dims[0]) == 0;
}

bool ir_const_int(const struct ir_value *value, int64_t *result)
{
    const struct ir_op *op = ir_defined_by(value, IR_CONST);
    if (!op || dtype_is_float(value->dtype))
        return false;
    *result = fold_to_int(value->dtype, op->as.bits);
    return true;
}

struct ir_op *ir_ancestor_in(const struct ir_block *block, struct ir_op *op)
{
    while (op && op->block != block)
        op = op->block->owner;
    return op;
}

struct ir_op *ir_enclosing_loop(const struct ir_block *block)
{
    struct ir_op *op = block->owner;
    while (op && (!ir_is_loop(op) || op->gpu->persistent))
        op = op->block->owner;
    return op;
}

struct ir_gpu *ir_edit_gpu(struct ir_kernel *kernel, struct ir_op *op)
{
    struct ir_gpu *gpu = arena_copy(kernel->arena, op->gpu, 1, sizeof *gpu);
    op->gpu = gpu;
    return gpu;
}

bool ir_block_within(const struct ir_block *inner, const struct ir_block *outer)
{
    while (inner != outer && inner->owner)
        inner = inner->owner->block;
    return inner == outer;
}

struct ir_op *ir_walk_past(const struct ir_op *op, const struct ir_block *root)
{
    while (!op->next) {
        const struct ir_block *block = op->block;
        if (block == root)
            return NULL;
        op = block->owner;
        if (op->nregions == 2 && block == op->regions[0] && op->regions[1]->first)
            return op->regions[1]->first;
    }
    return op->next;
}

struct ir_op *ir_walk_next(const struct ir_op *op, const struct ir_block *root)
{
    for (int i = 0; i < op->nregions; i++)
        if (op->regions[i]->first)
            return op->regions[i]->first;
    return ir_walk_past(op, root);
}

bool ir_op_ends_owner(const struct ir_op *op)
{
    const struct ir_op *owner = op->block->owner;
    return op->code == IR_YIELD && owner && owner->regions[owner->nregions - 1] == op->block;
}

void ir_op_erase(struct ir_op *op)
{
    *(op->prev ? &op->prev->next : &op->block->first) = op->next;
    *(op->next ? &op->next->prev : &op->block->last) = op->prev;
}

void ir_op_insert(struct ir_op *op, struct ir_block *block, struct ir_op *before)
{
    op->block = block;
    op->next = before;
    op->prev = before ? before->prev : block->last;
    *(op->prev ? &op->prev->next : &block->first) = op;
    *(before ? &before->prev : &block->last) = op;
    for (int i = 0; i < op->nresults; i++)
        op->results[i]->block = block;
}

void ir_op_move(struct ir_op *op, struct ir_op *before)
{
    ir_op_erase(op);
    ir_op_insert(op, before->block, before);
}

struct ir_value *ir_resolve(struct ir_value *value)
{
    struct ir_value *last = value;
    while (last->replacement)
        last = last->replacement;
    while (value != last) { /* so that a long chain is followed only once */
        struct ir_value *next = value->replacement;
        value->replacement = last;
        value = next;
    }
    return last;
}

void ir_replace(struct ir_value *value, struct ir_value *replacement)
{
    replacement = ir_resolve(replacement);
    if (replacement != value)
        value->replacement = replacement;
}

void ir_resolve_operands(struct ir_op *op)
{
    for (int i = 0; i < op->noperands; i++)
        op->operands[i] = ir_resolve(op->operands[i]);
}

void ir_apply_replacements(struct ir_block *block)
{
    IR_WALK(op, block)
        ir_resolve_operands(op);
}

size_t ir_table_bytes(const struct ir_op *table)
{
    const struct ir_value *value = table->results[0];
    return (size_t)ir_shape_size(&value->shape) * (size_t)dtype_size(value->dtype);
}

uint64_t ir_table_element(const struct ir_op *table, int64_t index)
{
    size_t size = (size_t)dtype_size(table->results[0]->dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)table->as.table + (size_t)index * size, size);
    return bits;
}

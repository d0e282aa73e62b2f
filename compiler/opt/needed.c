/* How much of each tile anything depends on. That goes back from the live parts of accesses, folds and MMAs. */
#include "base/bits.h"
#include "compiler/opt/live.h"
#include "compiler/opt/passes.h"

enum { MAX_SWEEPS = 8 };

struct needed {
    const struct ir_shape *shapes; /* by id */
    int count;
};

struct analysis {
    struct ir_shape *needed; /* of rank 0 until something needs the value */
    bool grew;               /* for a value that the sweep has passed */
};

static bool need(struct analysis *a, const struct ir_value *value, const struct ir_shape *part)
{
    struct ir_shape *needed = &a->needed[value->id];
    bool grew = false;
    needed->rank = value->shape.rank;
    for (int axis = 0; axis < needed->rank; axis++) {
        int32_t extent = (int32_t)lesser(part->dims[axis], value->shape.dims[axis]);
        grew |= extent > needed->dims[axis];
        needed->dims[axis] = (int32_t)greater(needed->dims[axis], extent);
    }
    return grew;
}

static bool need_alike(struct analysis *a, const struct ir_value *value, const struct ir_value *like)
{
    return a->needed[like->id].rank && need(a, value, &a->needed[like->id]);
}

static struct ir_shape before_reshape(const struct ir_shape *from, const struct ir_shape *to,
                                      const struct ir_shape *part)
{
    struct ir_shape source = { .rank = from->rank };
    for (int i = 0; i < from->rank; i++) {
        uint32_t own = ir_axis_bits(from, i), last = 0;
        for (int axis = 0; axis < to->rank; axis++) {
            uint32_t bits = ir_axis_bits(to, axis), shared = own & bits;
            uint32_t index = (uint32_t)(part->dims[axis] - 1) * lowest_bit(bits);
            last |= index > (shared | (shared - 1)) ? shared : index & shared;
        }
        source.dims[i] = own ? (int32_t)(last / lowest_bit(own)) + 1 : 1;
    }
    return source;
}

/* Cuts `part` to where the condition may hold, if that is what positions_below gives. */
static void keep_where_true(struct ir_shape *part, const struct ir_value *condition)
{
    if (ir_defined_by(condition, IR_BROADCAST))
        condition = condition->op->operands[0];
    const struct ir_op *test = ir_defined_by(condition, IR_LT);
    const struct ir_op *iota = test ? ir_defined_by(test->operands[0], IR_IOTA) : NULL;
    int64_t count;
    if (iota && condition->shape.dims[iota->as.axis] > 1 && ir_const_int(test->operands[1], &count) && count > 0)
        part->dims[iota->as.axis] = (int32_t)lesser(part->dims[iota->as.axis], count);
}

/* What the op needs of an operand, to give `part` of its results. */
static struct ir_shape operand_part(const struct ir_op *op, int operand, struct ir_shape part)
{
    const struct ir_shape *whole = &op->operands[operand]->shape;
    struct ir_shape source = part;
    switch (op->code) {
    case IR_RESHAPE:
        return before_reshape(whole, &op->results[0]->shape, &part);
    case IR_PERMUTE:
        for (int axis = 0; axis < part.rank; axis++)
            source.dims[op->as.axes[axis]] = part.dims[axis];
        return source;
    case IR_EXTRACT:
        for (int axis = 0; axis < part.rank; axis++)
            if (!ir_is_zero(op->operands[1 + axis]))
                source.dims[axis] = whole->dims[axis];
        return source;
    case IR_REDUCE:
    case IR_SCAN:
        if (op->code == IR_REDUCE || op->as.fold.reverse)
            source.dims[op->as.fold.axis] = whole->dims[op->as.fold.axis];
        return source;
    case IR_MMA:
    case IR_MMA_ASYNC:
        if (operand < 2)
            source.dims[part.rank - 1 - operand] = ir_mma_depth(op);
        return source;
    case IR_SHARED_LOAD:
        return op->gpu->flip || !ir_shape_equal(whole, &op->results[0]->shape) ? *whole : part;
    case IR_SELECT:
        if (operand == 1)
            keep_where_true(&source, op->operands[0]);
        return source;
    default:
        return ir_op_class(op) == IR_ELEMENTWISE || op->code == IR_BROADCAST || op->code == IR_CONVERT_LAYOUT ? part
                                                                                                              : *whole;
    }
}

static void visit_control(struct analysis *a, const struct ir_op *op)
{
    for (int i = 0; i < op->nresults && ir_is_loop(op); i++) {
        a->grew |= need_alike(a, op->results[i], ir_carried_arg(op, i));
        need_alike(a, ir_carried_arg(op, i), op->results[i]);
        need_alike(a, *ir_carried_first(op, i), op->results[i]);
    }
}

static void visit(struct analysis *a, const struct ir_op *op)
{
    const struct ir_op *owner = op->block->owner;
    if (ir_op_class(op) == IR_CONTROL) {
        visit_control(a, op);
    } else if (op->code == IR_YIELD) {
        for (int i = 0; owner && ir_op_class(owner) == IR_CONTROL && i < owner->nresults; i++)
            need_alike(a, *ir_yielded(op->block, i), owner->results[i]);
    } else if (op->code == IR_MMA_WAIT) {
        for (int i = 0; i < op->nresults; i++)
            need_alike(a, op->operands[i], op->results[i]);
    } else if (op->code == IR_SHARED_STORE && a->needed[op->operands[0]->id].rank) {
        need_alike(a, op->operands[1], op->operands[0]);
    } else if (ir_op_class(op) == IR_ACCESS) {
        for (int i = ACCESS_MASK; i < op->noperands; i++)
            need(a, op->operands[i], ir_access_live(op));
    } else if (!op->nresults || !op->results[0]->shape.rank || op->code == IR_CALL) {
        for (int i = 0; i < op->noperands; i++)
            need(a, op->operands[i], &op->operands[i]->shape);
    } else {
        for (int r = 0; r < op->nresults; r++) {
            const struct ir_shape *part = &a->needed[op->results[r]->id];
            for (int i = 0; part->rank && i < op->noperands; i++) {
                if (!op->operands[i]->shape.rank)
                    continue;
                struct ir_shape source = operand_part(op, i, *part);
                need(a, op->operands[i], &source);
            }
        }
    }
}

static bool is_padded(const struct ir_op *op)
{
    if (op->code == IR_REDUCE || op->code == IR_SCAN)
        return op->as.fold.live;
    if (op->code == IR_MMA || op->code == IR_MMA_ASYNC)
        return op->as.live_depth;
    return ir_op_class(op) == IR_ACCESS && op->as.access.live.rank;
}

const struct needed *opt_find_needed(const struct ir_kernel *kernel)
{
    bool has_padding = false;
    IR_WALK(op, kernel->body)
        has_padding |= is_padded(op);
    if (!has_padding)
        return NULL;
    const struct ir_op **ops = NULL;
    int count = 0;
    IR_WALK(op, kernel->body)
        ARENA_PUSH(kernel->arena, ops, count, op);
    struct analysis a = { .needed = ARENA_ARRAY(kernel->arena, struct ir_shape, kernel->value_count) };
    for (int sweep = 0; sweep < MAX_SWEEPS; sweep++) {
        a.grew = false;
        for (int i = count - 1; i >= 0; i--)
            visit(&a, ops[i]);
        if (!a.grew)
            return arena_copy(kernel->arena, &(struct needed){ a.needed, kernel->value_count }, 1,
                              sizeof(struct needed));
    }
    return NULL;
}

const struct ir_shape *opt_needed_shape(const struct needed *needed, const struct ir_value *value)
{
    bool is_known = needed && value->id < needed->count && needed->shapes[value->id].rank;
    return is_known ? &needed->shapes[value->id] : &value->shape;
}

/* Each check returns NULL, or what is wrong. */
#include "compiler/ir/verify.h"

#include "base/bits.h"
#include "compiler/ir/print.h"

enum { MAX_SIZE_BITS = 31 };

enum visibility { UNDEFINED, VISIBLE, OUT_OF_SCOPE };

static const char *unless(bool holds, const char *fault)
{
    return holds ? NULL : fault;
}

static bool is_valid_shape(const struct ir_shape *shape)
{
    if (shape->rank < 0 || shape->rank > IR_MAX_RANK)
        return false;
    int bits = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 1)
            return false;
        bits += log2_of(next_power_of_two(shape->dims[axis]));
    }
    return bits <= MAX_SIZE_BITS;
}

static bool is_scalar(const struct ir_value *value, enum dtype dtype)
{
    return value->dtype == dtype && !value->shape.rank;
}

static bool all_scalars(struct ir_value *const *values, int count, enum dtype dtype)
{
    for (int i = 0; i < count; i++)
        if (!is_scalar(values[i], dtype))
            return false;
    return true;
}

static bool same_types(struct ir_value *const *a, struct ir_value *const *b, int count)
{
    for (int i = 0; i < count; i++)
        if (a[i]->dtype != b[i]->dtype || !ir_shape_equal(&a[i]->shape, &b[i]->shape))
            return false;
    return true;
}

static bool is_arithmetic_float(enum dtype dtype)
{
    return dtype == DT_F16 || dtype == DT_BF16 || dtype == DT_F32 || dtype == DT_F64;
}

static bool takes_dtype(enum ir_opcode code, enum dtype dtype)
{
    switch (code) {
    case IR_SELECT:
    case IR_CAST:
        return true;
    case IR_BITCAST:
        return dtype != DT_BOOL;
    case IR_DIV:
    case IR_FMA:
        return is_arithmetic_float(dtype);
    case IR_MATH:
        return dtype == DT_F32 || dtype == DT_F64;
    case IR_MUL_HIGH:
    case IR_FLOOR_DIV:
    case IR_MOD:
    case IR_SHL:
    case IR_SHR:
    case IR_POPCOUNT:
    case IR_LEADING_ZEROS:
    case IR_ASSUME:
        return dtype_is_integer(dtype);
    case IR_AND:
    case IR_OR:
    case IR_XOR:
        return !dtype_is_float(dtype);
    default:
        return dtype_is_integer(dtype) || is_arithmetic_float(dtype) || (dtype == DT_BOOL && ir_is_comparison(code));
    }
}

static const char *check_elementwise(const struct ir_op *op)
{
    if (op->code == IR_MATH && op->noperands != ir_math_table[op->as.arith.function].operands)
        return "wrong number of operands";
    const struct ir_value *result = op->results[0];
    enum dtype input = op->operands[op->noperands - 1]->dtype;
    for (int i = 0; i < op->noperands; i++) {
        if (!ir_shape_equal(&op->operands[i]->shape, &result->shape))
            return "an operand's shape is not the result's";
        if (op->operands[i]->dtype != (op->code == IR_SELECT && i == 0 ? DT_BOOL : input))
            return "the operands' dtypes do not agree";
    }
    if (!takes_dtype(op->code, input))
        return "the op does not take this dtype";
    if (op->code == IR_BITCAST)
        return unless(result->dtype != DT_BOOL && dtype_size(result->dtype) == dtype_size(input), "wrong result dtype");
    return unless(op->code == IR_CAST || result->dtype == (ir_is_comparison(op->code) ? DT_BOOL : input),
                  "wrong result dtype");
}

static const char *check_leaf(const struct ir_kernel *kernel, const struct ir_op *op)
{
    const struct ir_value *result = op->results[0];
    switch (op->code) {
    case IR_CONST:
        return unless(op->as.bits <=
                          (result->dtype == DT_BOOL ? 1 : UINT64_MAX >> (64 - 8 * dtype_size(result->dtype))),
                      "bits beyond the dtype");
    case IR_TABLE:
        return unless(op->as.table != NULL, "no elements");
    case IR_IOTA:
        return unless(result->dtype == DT_I32 && op->as.axis >= 0 && op->as.axis < result->shape.rank,
                      "not int32 along one of its axes");
    case IR_PARAM:
        if (dtype_is_integer(result->dtype) &&
            (op->as.param.facts.divisor < 1 || op->as.param.facts.min > op->as.param.facts.max))
            return "facts that nothing can meet";
        return unless(!result->shape.rank && op->as.param.slot >= 0 && op->as.param.slot < kernel->slot_count,
                      "not a scalar in one of the kernel's slots");
    case IR_BID:
    case IR_NUM_BLOCKS:
        return unless(is_scalar(result, DT_I32) && op->as.axis >= 0 && op->as.axis < GRID_RANK,
                      "not an int32 scalar for an axis of the grid");
    case IR_HEADER:
        return unless(is_scalar(result, DT_I32) || is_scalar(result, DT_I64), "not an int32 or int64 scalar");
    default:
        return unless(is_scalar(result, DT_I64), "not an int64 scalar");
    }
}

static bool is_permutation(const struct ir_op *op, const struct ir_shape *from, const struct ir_shape *to)
{
    uint32_t seen = 0;
    for (int axis = 0; axis < to->rank; axis++) {
        int8_t source = op->as.axes[axis];
        if (source < 0 || source >= from->rank || from->dims[source] != to->dims[axis])
            return false;
        seen |= 1U << source;
    }
    return from->rank == to->rank && seen == (1U << to->rank) - 1;
}

static bool fits_within(const struct ir_shape *part, const struct ir_shape *whole, bool by_unit_axes)
{
    for (int axis = 0; axis < part->rank && axis < whole->rank; axis++)
        if (part->dims[axis] != whole->dims[axis] && part->dims[axis] > (by_unit_axes ? 1 : whole->dims[axis]))
            return false;
    return part->rank == whole->rank;
}

static const char *check_rearrangement(const struct ir_op *op)
{
    if (!op->noperands || op->operands[0]->dtype != op->results[0]->dtype)
        return "wrong result dtype";
    const struct ir_shape *from = &op->operands[0]->shape;
    const struct ir_shape *to = &op->results[0]->shape;
    switch (op->code) {
    case IR_RESHAPE:
        return unless(ir_shape_size(from) == ir_shape_size(to), "the number of elements changes");
    case IR_PERMUTE:
        return unless(is_permutation(op, from, to), "not a permutation of the operand's axes");
    case IR_BROADCAST:
        return unless(!from->rank || fits_within(from, to, true), "the operand does not broadcast to this shape");
    case IR_PAD: {
        struct ir_shape padded = ir_padded_shape(from);
        return unless(ir_shape_equal(&padded, to), "not the operand's padded shape");
    }
    case IR_EXTRACT:
        return unless(fits_within(to, from, false) && op->noperands == 1 + from->rank &&
                          all_scalars(op->operands + 1, from->rank, DT_I32),
                      "not a sub-tile with an int32 scalar for each axis");
    default:
        return unless(from->rank == 1 && op->operands[1]->dtype == DT_I32 &&
                          ir_shape_equal(&op->operands[1]->shape, to),
                      "not a 1-D tile and int32 positions of the result's shape");
    }
}

static const char *check_combiner(const struct ir_op *op)
{
    const struct ir_block *region = op->regions[0];
    int count = op->noperands;
    if (region->nargs != 2 * count || region->last->noperands != count)
        return "the region must take two values for each operand and yield one";
    for (int i = 0; i < count; i++) {
        enum dtype dtype = op->operands[i]->dtype;
        if (!is_scalar(region->args[i], dtype) || !is_scalar(region->args[count + i], dtype) ||
            !is_scalar(region->last->operands[i], dtype))
            return "the region's values are not scalars of the operands' dtypes";
    }
    for (const struct ir_op *inner = region->first; inner != region->last; inner = inner->next)
        if ((inner->code != IR_CONST && ir_op_class(inner) != IR_ELEMENTWISE) || inner->nresults != 1 ||
            inner->results[0]->shape.rank)
            return "the region holds more than constants and element-wise ops on scalars";
    return NULL;
}

static const char *check_fold(const struct ir_op *op)
{
    if (!op->noperands || op->nresults != op->noperands)
        return "not one result for each operand";
    const struct ir_shape *from = &op->operands[0]->shape;
    if (op->as.fold.axis < 0 || op->as.fold.axis >= from->rank)
        return "no such axis";
    struct ir_shape to = *from;
    if (op->code == IR_REDUCE)
        to.dims[op->as.fold.axis] = 1;
    for (int i = 0; i < op->noperands; i++)
        if (!ir_shape_equal(&op->operands[i]->shape, from) || !ir_shape_equal(&op->results[i]->shape, &to) ||
            op->operands[i]->dtype != op->results[i]->dtype)
            return "the operands' and results' types do not agree";
    return check_combiner(op);
}

static const char *check_mma(const struct ir_op *op)
{
    const struct ir_value *a = op->operands[0];
    const struct ir_value *b = op->operands[1];
    const struct ir_shape *acc = &op->operands[2]->shape;
    int rows = acc->rank - 2;
    int columns = acc->rank - 1;
    if (rows < 0 || rows > 1 || a->shape.rank != acc->rank || b->shape.rank != acc->rank)
        return "not all of rank 2 or all of rank 3";
    if (a->shape.dims[rows] != acc->dims[rows] || b->shape.dims[columns] != acc->dims[columns] ||
        a->shape.dims[columns] != b->shape.dims[rows] ||
        (rows && (a->shape.dims[0] != acc->dims[0] || b->shape.dims[0] != acc->dims[0])))
        return "the shapes do not multiply";
    if (!dtypes_multiply(a->dtype, b->dtype))
        return "the operands' dtypes do not agree";
    return unless(same_types(op->results, op->operands + 2, 1), "the result's type is not the accumulator's");
}

static const char *check_view(const struct ir_op *op)
{
    int rank = op->as.view.rank;
    return unless(rank >= 0 && rank <= IR_MAX_RANK && op->noperands == 1 + 2 * rank &&
                      all_scalars(op->operands, op->noperands, DT_I64) && !op->results[0]->shape.rank,
                  "not an address, extents and strides, all int64 scalars");
}

static const char *check_access(const struct ir_op *op)
{
    const struct ir_access *access = &op->as.access;
    const struct ir_op *view = op->noperands ? ir_defined_by(op->operands[ACCESS_VIEW], IR_VIEW) : NULL;
    if (!view || op->noperands != ACCESS_FIRST_INDEX + view->as.view.rank)
        return "not a view with an index for each axis";
    if (!is_valid_shape(&access->shape) || !is_valid_shape(&access->live))
        return "a shape is malformed";
    if (access->live.rank && !fits_within(&access->live, &access->shape, false))
        return "what is live is no part of the tile";
    enum dtype element = view->results[0]->dtype;
    for (int i = ACCESS_MASK; i < op->noperands; i++) {
        const struct ir_value *operand = op->operands[i];
        enum dtype wanted = i < ACCESS_FIRST_INDEX ? element : DT_I64;
        bool is_rounded = op->code == IR_ASYNC_COPY && i == ACCESS_EXPECTED && operand->dtype == DT_TF32;
        if (operand->dtype != (i == ACCESS_MASK ? DT_BOOL : wanted) && !is_rounded)
            return "an operand has the wrong dtype";
        if (operand->shape.rank && !ir_shape_equal(&operand->shape, &access->shape))
            return "an operand is neither a scalar nor of the access's shape";
    }
    for (int axis = 0; axis < view->as.view.rank; axis++)
        if (access->along[axis] < -1 || access->along[axis] >= access->shape.rank)
            return "an index runs along no axis of the tile";
    if (op->nresults != (op->code == IR_LOAD || op->code == IR_ATOMIC))
        return "wrong number of results";
    return unless(!op->nresults ||
                      (op->results[0]->dtype == element && ir_shape_equal(&op->results[0]->shape, &access->shape)),
                  "the result's type is not the access's");
}

/* Whether `values` are `extra` others, then one of each result's type. */
static bool ends_with_results(const struct ir_op *op, struct ir_value *const *values, int count, int extra)
{
    return count == extra + op->nresults && (!op->nresults || same_types(values + extra, op->results, op->nresults));
}

static const char *check_control(const struct ir_op *op)
{
    if (!ends_with_results(op, op->operands, op->noperands, op->code == IR_FOR) && op->code != IR_IF)
        return "the first carried values do not match the results";
    for (int i = 0; i < op->nregions; i++) {
        const struct ir_block *region = op->regions[i];
        if (op->code == IR_IF ? region->nargs : !ends_with_results(op, region->args, region->nargs, op->code == IR_FOR))
            return "the region has the wrong arguments";
        if (!ends_with_results(op, region->last->operands, region->last->noperands, op->code == IR_LOOP))
            return "what a region yields does not match the results";
    }
    if (op->code == IR_FOR) {
        enum dtype counter = op->regions[0]->args[0]->dtype;
        return unless(dtype_is_signed(counter) && is_scalar(op->operands[0], counter) &&
                          is_scalar(op->regions[0]->args[0], counter),
                      "the trip count and the counter are not signed scalars of one dtype");
    }
    const struct ir_op *tested = op->code == IR_IF ? op : op->regions[0]->last;
    return unless(is_scalar(tested->operands[0], DT_BOOL), "the condition is not a scalar bool");
}

static const char *check_call(const struct ir_op *op)
{
    if (op->noperands < 1 || !is_scalar(op->operands[0], DT_I64) || op->nresults > 1)
        return "not an address, arguments and at most one result";
    const struct ir_shape *shape = &op->operands[0]->shape;
    for (int i = 1; i < op->noperands; i++) {
        const struct ir_shape *own = &op->operands[i]->shape;
        if (own->rank && shape->rank && !ir_shape_equal(own, shape))
            return "the arguments' shapes do not agree";
        shape = own->rank ? own : shape;
    }
    return unless(!op->nresults || ir_shape_equal(&op->results[0]->shape, shape), "wrong result shape");
}

static const char *check_types(const struct ir_kernel *kernel, const struct ir_op *op)
{
    if (op->code == IR_REDUCE || op->code == IR_SCAN)
        return check_fold(op);
    switch (ir_op_class(op)) {
    case IR_ACCESS:
        return check_access(op);
    case IR_CONTROL:
        return check_control(op);
    case IR_ORDERING:
        return op->code == IR_CALL ? check_call(op) : unless(!op->nresults, "wrong number of results");
    case IR_LEAF:
        return op->nresults == 1 ? check_leaf(kernel, op) : "wrong number of results";
    case IR_ELEMENTWISE:
        return op->nresults == 1 ? check_elementwise(op) : "wrong number of results";
    case IR_GPU:
        return op->code == IR_MMA_ASYNC && op->nresults == 1 ? check_mma(op) : NULL; /* the back end checks the rest */
    case IR_PURE:
        break;
    }
    if (op->nresults != 1)
        return "wrong number of results";
    if (op->code == IR_MMA)
        return check_mma(op);
    return op->code == IR_VIEW ? check_view(op) : check_rearrangement(op);
}

static bool are_well_defined(const struct ir_kernel *kernel, struct ir_value *const *values, int count,
                             const struct ir_op *op, const uint8_t *visibility)
{
    for (int i = 0; i < count; i++) {
        const struct ir_value *value = values[i];
        if (value->id < 0 || value->id >= kernel->value_count || visibility[value->id] != UNDEFINED ||
            value->op != op || value->index != i || !is_valid_shape(&value->shape))
            return false;
    }
    return true;
}

static const char *check_structure(const struct ir_kernel *kernel, const struct ir_op *op, const uint8_t *visibility)
{
    const struct ir_op_info *info = &ir_op_table[op->code];
    if ((info->operands != IR_MANY && op->noperands != info->operands) || op->nregions != info->regions)
        return "wrong number of operands or regions";
    if (op->next ? op->next->prev != op || op->next->block != op->block : op->block->last != op)
        return "the block's list is broken";
    if ((op->code == IR_YIELD) != !op->next)
        return "a yield must end each block, and stand nowhere else";
    if (!are_well_defined(kernel, op->results, op->nresults, op, visibility))
        return "a result is malformed or defined twice";
    for (int i = 0; i < op->nregions; i++) {
        const struct ir_block *region = op->regions[i];
        if (region->owner != op || !region->last || region->last->code != IR_YIELD || region->first->block != region)
            return "a region does not end in a yield";
        if (!are_well_defined(kernel, region->args, region->nargs, NULL, visibility))
            return "a region's argument is malformed or defined twice";
    }
    for (int i = 0; i < op->noperands; i++) {
        const struct ir_value *operand = op->operands[i];
        if (operand->id >= kernel->value_count || visibility[operand->id] != VISIBLE)
            return "an operand is not defined here";
        if (ir_defined_by(operand, IR_VIEW) && (ir_op_class(op) != IR_ACCESS || i != ACCESS_VIEW))
            return "only an access may use a view";
    }
    return NULL;
}

static void mark(uint8_t *visibility, struct ir_value *const *values, int count, enum visibility state)
{
    for (int i = 0; i < count; i++)
        visibility[values[i]->id] = (uint8_t)state;
}

static void update_visibility(const struct ir_op *op, uint8_t *visibility)
{
    if (op->nregions)
        mark(visibility, op->regions[0]->args, op->regions[0]->nargs, VISIBLE);
    else
        mark(visibility, op->results, op->nresults, VISIBLE);
    if (op->code != IR_YIELD)
        return;
    mark(visibility, op->block->args, op->block->nargs, OUT_OF_SCOPE);
    IR_FOR_EACH_OP(done, op->block)
        mark(visibility, done->results, done->nresults, OUT_OF_SCOPE);
    if (ir_op_ends_owner(op))
        mark(visibility, op->block->owner->results, op->block->owner->nresults, VISIBLE);
}

static const char *describe(const struct ir_kernel *kernel, const struct ir_op *op, const char *fault)
{
    struct text text = { .arena = kernel->arena };
    text_printf(&text, "%s: ", fault);
    ir_print_op(&text, op);
    for (int i = 0; i < op->noperands; i++) {
        text_add(&text, i ? ", " : "; its operands are ");
        ir_print_type(&text, op->operands[i]->dtype, &op->operands[i]->shape);
    }
    return text_string(&text);
}

const char *ir_verify(const struct ir_kernel *kernel)
{
    if (!kernel->body->last)
        return "the kernel does not end in a yield";
    uint8_t *visibility = ARENA_ARRAY(kernel->arena, uint8_t, kernel->value_count);
    IR_WALK(op, kernel->body) {
        const char *fault = check_structure(kernel, op, visibility);
        if (!fault)
            fault = check_types(kernel, op);
        if (fault)
            return describe(kernel, op, fault);
        update_visibility(op, visibility);
    }
    return NULL;
}

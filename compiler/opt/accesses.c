#include "compiler/opt/facts.h"
#include "compiler/opt/index_bits.h"
#include "compiler/opt/passes.h"

struct search {
    struct ir_builder b;
    const struct ir_facts *facts;
    const uint32_t *varying;
    int budget;
    int64_t length; /* of the tile axis that is tried */
};

/* A tile that, modulo 2^width, is `start` plus the position along one axis. `start` is NULL if it is not. */
struct run {
    struct ir_value *start;
    bool aligned; /* `start` is a multiple of the axis's length */
    bool exact;   /* adding the position does not wrap */
};

static struct run find_run(struct search *s, struct ir_value *x, uint32_t bits, bool wrap_is_harmless);

static struct run run_through_shape_op(struct search *s, const struct ir_op *op, uint32_t bits, bool wrap_is_harmless)
{
    struct bit_map map = bit_map_of(op);
    uint32_t source_bits = 0;
    uint32_t left = bits;
    for (int bit = 0; bit < map.count; bit++) {
        if (left && map.to[bit] == __builtin_ctz(left)) { /* they must keep their order */
            source_bits |= 1U << bit;
            left &= left - 1;
        }
    }
    struct run run = left ? (struct run){ 0 } : find_run(s, op->operands[0], source_bits, wrap_is_harmless);
    if (run.start)
        run.start = opt_rebuild(&s->b, op, &run.start);
    return run;
}

/* A reshaped iota counts along the axis that its low bits have become. */
static struct run run_of_iota(struct search *s, struct ir_value *iota, uint32_t bits)
{
    uint32_t spanned = ir_spanned_bits(iota);
    if (bits != (uint32_t)(s->length - 1) << __builtin_ctz(spanned) || bits & ~spanned)
        return (struct run){ 0 };
    struct ir_value *high = ir_int(&s->b, DT_I32, bits == spanned ? 0 : -s->length);
    return (struct run){ ir_binary(&s->b, IR_AND, iota, high), true, true };
}

static struct run run_through_cast(struct search *s, const struct ir_op *op, uint32_t bits, bool wrap_is_harmless)
{
    struct ir_value *x = op->operands[0];
    enum dtype dtype = op->results[0]->dtype;
    struct run run = dtype_is_integer(x->dtype) ? find_run(s, x, bits, false) : (struct run){ 0 };
    bool widens = dtype_size(dtype) > dtype_size(x->dtype);
    if (!run.start || (widens && !run.exact && !(wrap_is_harmless && x->dtype == DT_I32)))
        return (struct run){ 0 };
    return (struct run){ ir_cast(&s->b, run.start, dtype), run.aligned,
                         run.exact && facts_cast_keeps_value(op, s->facts) };
}

/* Whether `x op y` counts up as x does, given that y does not change along the axis. */
static bool keeps_run(const struct search *s, const struct ir_op *op, struct run x, struct ir_facts y)
{
    if (op->code == IR_MOD)
        return x.aligned && y.min > 0 && y.divisor >= s->length;
    if (op->code == IR_AND)
        return x.aligned && y.min == y.max && (y.min & (s->length - 1)) == s->length - 1;
    return op->code == IR_OR ? x.aligned && y.divisor >= s->length : true;
}

static struct run run_through_arithmetic(struct search *s, const struct ir_op *op, uint32_t bits)
{
    int counting = ir_commutes(op->code) && !(s->varying[op->operands[0]->id] & bits);
    struct ir_value *other = op->operands[!counting];
    struct ir_facts facts = s->facts[other->id];
    if (s->varying[other->id] & bits)
        return (struct run){ 0 };
    struct run run = find_run(s, op->operands[counting], bits, false);
    if (!run.start || !keeps_run(s, op, run, facts))
        return (struct run){ 0 };
    return (struct run){ ir_binary(&s->b, op->code, run.start, other),
                         run.aligned && (op->code == IR_AND || facts.divisor >= s->length),
                         run.exact && op->as.arith.no_wrap };
}

static struct run run_through_op(struct search *s, struct ir_value *x, uint32_t bits, bool wrap_is_harmless)
{
    switch (x->op->code) {
    case IR_IOTA:
        return run_of_iota(s, x, bits);
    case IR_RESHAPE:
    case IR_PERMUTE:
    case IR_BROADCAST:
        return run_through_shape_op(s, x->op, bits, wrap_is_harmless);
    case IR_ASSUME:
        return find_run(s, x->op->operands[0], bits, wrap_is_harmless);
    case IR_CAST:
        return run_through_cast(s, x->op, bits, wrap_is_harmless);
    case IR_ADD:
    case IR_SUB:
    case IR_MOD:
    case IR_AND:
    case IR_OR:
        return run_through_arithmetic(s, x->op, bits);
    default:
        return (struct run){ 0 };
    }
}

/* `bits` are those of x's element index that hold the position along the axis. */
static struct run find_run(struct search *s, struct ir_value *x, uint32_t bits, bool wrap_is_harmless)
{
    struct ir_facts limits = facts_of_dtype(x->dtype);
    if (!x->op || s->budget-- <= 0 || s->length > limits.max)
        return (struct run){ 0 };
    struct run run = run_through_op(s, x, bits, wrap_is_harmless);
    /* A run that wrapped would hold both ends of the dtype's range. */
    struct ir_facts facts = s->facts[x->id];
    bool misses_an_end = facts_are_exact(facts, x->dtype) && (facts.min > limits.min || facts.max < limits.max);
    run.exact |= run.aligned || misses_an_end;
    return run;
}

/* The first element of `x`, computed on scalars, or NULL. */
static struct ir_value *first_element(struct search *s, struct ir_value *x)
{
    const struct ir_op *op = x->op;
    if (!ir_spanned_bits(x))
        return ir_unbroadcast(&s->b, x, NULL);
    if (!op || s->budget-- <= 0)
        return NULL;
    if (op->code == IR_IOTA)
        return ir_int(&s->b, DT_I32, 0);
    if (opt_is_shape_op(op))
        return first_element(s, op->operands[0]);
    if (ir_op_class(op) != IR_ELEMENTWISE)
        return NULL;
    struct ir_value *operands[IR_MAX_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < op->noperands; i++) {
        operands[i] = first_element(s, op->operands[i]);
        if (!operands[i])
            return NULL;
    }
    return opt_rebuild(&s->b, op, operands);
}

static bool make_scalar(struct search *s, struct ir_value **operand, bool uniform)
{
    s->budget = OPT_SEARCH_BUDGET;
    struct ir_value *scalar = uniform && (*operand)->shape.rank ? first_element(s, *operand) : NULL;
    if (scalar)
        *operand = scalar;
    return scalar != NULL;
}

/* An int32 index that wraps goes from beyond the extent to below zero, and is out of bounds either way. */
static bool is_wrap_harmless(const struct search *s, const struct ir_op *op, int axis)
{
    const struct ir_value *extent = ir_view_extent(ir_access_view(op), axis);
    return !((op->as.access.checked >> axis) & 1) || s->facts[extent->id].max <= (int64_t)INT32_MAX + 1;
}

static bool is_followed(const struct ir_op *op, int tile_axis)
{
    for (int axis = 0; axis < op->noperands - ACCESS_FIRST_INDEX; axis++)
        if (op->as.access.along[axis] == tile_axis)
            return true;
    return false;
}

static bool follow_tile_axis(struct search *s, struct ir_op *op, int axis)
{
    struct ir_access *access = &op->as.access;
    struct ir_value **index = &op->operands[ACCESS_FIRST_INDEX + axis];
    uint32_t varying = s->varying[(*index)->id];
    for (int tile_axis = access->shape.rank - 1; tile_axis >= 0; tile_axis--) {
        uint32_t bits = ir_axis_bits(&access->shape, tile_axis);
        if (!bits || bits & ~varying || is_followed(op, tile_axis))
            continue;
        s->budget = OPT_SEARCH_BUDGET;
        s->length = access->shape.dims[tile_axis];
        struct run run = find_run(s, *index, bits, is_wrap_harmless(s, op, axis));
        if (run.start) {
            *index = run.start;
            access->along[axis] = (int8_t)tile_axis;
            make_scalar(s, index, varying == bits);
            return true;
        }
    }
    return false;
}

bool opt_simplify_accesses(struct ir_kernel *kernel)
{
    struct search s = { .facts = opt_find_facts(kernel) };
    s.varying = opt_find_varying_bits(kernel, s.facts);
    bool changed = false;
    IR_WALK(op, kernel->body) {
        if (ir_op_class(op) != IR_ACCESS)
            continue;
        s.b = ir_builder_before(kernel, op);
        for (int i = op->noperands - 1; i >= ACCESS_MASK; i--) {
            int axis = i - ACCESS_FIRST_INDEX;
            if (!s.varying[op->operands[i]->id])
                changed |= make_scalar(&s, &op->operands[i], true);
            else if (axis >= 0 && op->as.access.along[axis] < 0)
                changed |= follow_tile_axis(&s, op, axis);
        }
    }
    return changed;
}

/* Which bits of the element index each value depends on.
 *
 * An integer is followed, modulo 2^width, as  rest + offset + the sum of step[b] over the index bits b that are set.
 * If `rest` is a multiple of G, and the terms that are not add up to something in [0, G), then those terms cannot
 * change which multiple of G the value lies above. That is all that a division by G, or a comparison with a multiple
 * of G, looks at. */
#include "compiler/ir/fold.h"
#include "compiler/opt/facts.h"
#include "compiler/opt/index_bits.h"
#include "compiler/opt/passes.h"

enum { MAX_GROUP_BITS = 30 };

struct form {
    uint32_t rest_bits;
    int64_t rest_divisor;
    uint64_t offset;
    const uint64_t *steps; /* by index bit; NULL if all are zero */
};

/* The terms of a form that are not multiples of a group's size. */
struct low_terms {
    uint32_t bits;
    int64_t min, max;
};

struct analysis {
    struct arena *arena;
    const struct ir_facts *facts;
    struct form *forms;
    uint32_t *varying;
};

static uint64_t step_of(const struct form *form, int bit)
{
    return form->steps ? form->steps[bit] : 0;
}

static uint64_t *new_steps(const struct analysis *a, struct form *form)
{
    uint64_t *steps = ARENA_ARRAY(a->arena, uint64_t, MAX_INDEX_BITS);
    form->steps = steps;
    return steps;
}

/* The bits whose steps have one of `value_bits` set. */
static uint32_t stepping_bits(const struct form *form, uint64_t value_bits)
{
    uint32_t bits = 0;
    for (int bit = 0; form->steps && bit < MAX_INDEX_BITS; bit++)
        bits |= (uint32_t)((form->steps[bit] & value_bits) != 0) << bit;
    return bits;
}

static int64_t signed_step(uint64_t step, enum dtype dtype)
{
    int unused = 64 - 8 * dtype_size(dtype);
    return (int64_t)(step << unused) >> unused;
}

static int64_t largest_group(const struct ir_value *x)
{
    int bits = 8 * dtype_size(x->dtype) - 1;
    return INT64_C(1) << (bits < MAX_GROUP_BITS ? bits : MAX_GROUP_BITS);
}

/* Whether x is a multiple of `group` plus low terms that stay within it. */
static bool find_low_terms(const struct analysis *a, const struct ir_value *x, int64_t group, struct low_terms *low)
{
    const struct form *form = &a->forms[x->id];
    if (form->rest_divisor < group || group > largest_group(x))
        return false;
    low->bits = stepping_bits(form, (uint64_t)group - 1);
    low->min = low->max = (int64_t)(form->offset & (uint64_t)(group - 1));
    for (uint32_t left = low->bits; left; left &= left - 1) {
        int64_t step = signed_step(step_of(form, __builtin_ctz(left)), x->dtype);
        if (step <= -group || step >= group)
            return false;
        *(step < 0 ? &low->min : &low->max) += step;
    }
    return low->min >= 0 && low->max < group;
}

/* The bits that cannot move x past a multiple of `divisor`. */
static uint32_t bits_within_group(const struct analysis *a, const struct ir_value *x, int64_t divisor)
{
    uint32_t bits = 0;
    struct low_terms low;
    for (int64_t group = 2; group <= divisor && group <= largest_group(x); group *= 2)
        if (find_low_terms(a, x, group, &low))
            bits |= low.bits;
    return bits & ~a->forms[x->id].rest_bits;
}

static uint32_t comparison_bits(const struct analysis *a, const struct ir_op *op)
{
    const struct ir_value *x = op->operands[0];
    const struct ir_value *y = op->operands[1];
    const struct form *forms[] = { &a->forms[x->id], &a->forms[y->id] };
    uint32_t bits = a->varying[x->id] | a->varying[y->id];
    for (int64_t group = 2; bits && group <= largest_group(x); group *= 2) {
        struct low_terms left;
        struct low_terms right;
        if (!find_low_terms(a, x, group, &left) || !find_low_terms(a, y, group, &right))
            continue;
        bool below = left.max < right.min + (op->code == IR_LE);
        bool above = right.max < left.min + (op->code == IR_LT);
        if (below || above)
            bits &= forms[0]->rest_bits | forms[1]->rest_bits | (a->varying[x->id] & ~left.bits) |
                    (a->varying[y->id] & ~right.bits);
    }
    return bits;
}

static uint32_t masked_bits(const struct analysis *a, const struct ir_value *x, int64_t mask)
{
    const struct form *form = &a->forms[x->id];
    uint64_t reach = mask ? UINT64_MAX >> __builtin_clzll((uint64_t)mask) : 0; /* carries only move up */
    uint32_t bits = stepping_bits(form, reach) | ((uint64_t)form->rest_divisor > reach ? 0 : form->rest_bits);
    return bits & ~bits_within_group(a, x, facts_of_constant(mask).divisor);
}

static uint32_t operand_bits(const struct analysis *a, const struct ir_op *op)
{
    uint32_t bits = 0;
    for (int i = 0; i < op->noperands; i++)
        bits |= a->varying[op->operands[i]->id];
    return bits;
}

static uint32_t elementwise_bits(const struct analysis *a, const struct ir_op *op)
{
    uint32_t bits = operand_bits(a, op);
    if (!bits || op->noperands != 2 || !dtype_is_integer(op->operands[0]->dtype))
        return bits;
    if (ir_is_comparison(op->code))
        return comparison_bits(a, op);
    const struct ir_value *x = op->operands[0];
    struct ir_facts y = a->facts[op->operands[1]->id];
    uint32_t kept = a->varying[op->operands[1]->id];
    if (op->code == IR_AND && y.min == y.max)
        return bits & masked_bits(a, x, y.min);
    if (op->code == IR_FLOOR_DIV && y.min >= 0)
        return kept | (bits & ~bits_within_group(a, x, y.divisor));
    if (op->code == IR_SHR && y.min >= 0 && y.min <= MAX_GROUP_BITS)
        return kept | (bits & ~bits_within_group(a, x, INT64_C(1) << y.min));
    return bits;
}

static uint32_t load_bits(const struct analysis *a, const struct ir_op *op)
{
    const struct ir_access *access = &op->as.access;
    uint32_t bits = access->order == ORDER_WEAK ? operand_bits(a, op) : UINT32_MAX;
    for (int axis = 0; axis < op->noperands - ACCESS_FIRST_INDEX; axis++)
        if (access->along[axis] >= 0)
            bits |= ir_axis_bits(&access->shape, access->along[axis]);
    return bits;
}

static uint32_t moved_bits(const struct analysis *a, const struct ir_op *op)
{
    struct bit_map map = bit_map_of(op);
    return bit_map_forward(&map, operand_bits(a, op));
}

static uint32_t result_bits(const struct analysis *a, const struct ir_value *value)
{
    const struct ir_op *op = value->op;
    switch (op->code) {
    case IR_CONST:
    case IR_IOTA:
        return ir_spanned_bits(value);
    case IR_RESHAPE:
    case IR_PERMUTE:
    case IR_BROADCAST:
    case IR_EXTRACT:
    case IR_REDUCE:
        return moved_bits(a, op);
    case IR_CONVERT_LAYOUT:
        return a->varying[op->operands[0]->id];
    case IR_TAKE:
        return a->varying[op->operands[1]->id];
    case IR_SCAN:
        return operand_bits(a, op) | ir_axis_bits(&value->shape, op->as.fold.axis);
    case IR_LOAD:
        return load_bits(a, op);
    case IR_IF:
        return a->varying[(*ir_yielded(op->regions[0], value->index))->id] |
               a->varying[(*ir_yielded(op->regions[1], value->index))->id];
    default:
        return ir_op_class(op) == IR_ELEMENTWISE ? elementwise_bits(a, op) : UINT32_MAX;
    }
}

/* x * x_scale + y * y_scale */
static struct form combine(const struct analysis *a, const struct form *x, uint64_t x_scale, const struct form *y,
                           uint64_t y_scale)
{
    uint64_t divisors = (uint64_t)x->rest_divisor * x_scale | (uint64_t)y->rest_divisor * y_scale;
    struct form sum = { .rest_bits = x->rest_bits | y->rest_bits,
                        .rest_divisor = facts_of_constant((int64_t)divisors).divisor,
                        .offset = x->offset * x_scale + y->offset * y_scale };
    if (x->steps || y->steps) {
        uint64_t *steps = new_steps(a, &sum);
        for (int bit = 0; bit < MAX_INDEX_BITS; bit++)
            steps[bit] = step_of(x, bit) * x_scale + step_of(y, bit) * y_scale;
    }
    return sum;
}

static struct form iota_form(const struct analysis *a, const struct ir_value *value)
{
    struct form form = { .rest_divisor = FACTS_MAX_DIVISOR };
    uint64_t *steps = new_steps(a, &form) + axis_first_bit(&value->shape, value->op->as.axis);
    for (int bit = 0; 1 << bit < value->shape.dims[value->op->as.axis]; bit++)
        steps[bit] = UINT64_C(1) << bit;
    return form;
}

static struct form moved_form(const struct analysis *a, const struct ir_op *op)
{
    const struct form *source = &a->forms[op->operands[0]->id];
    struct bit_map map = bit_map_of(op);
    struct form form = *source;
    form.rest_bits = bit_map_forward(&map, source->rest_bits);
    if (source->steps) {
        uint64_t *steps = new_steps(a, &form);
        for (int bit = 0; bit < map.count; bit++)
            steps[map.to[bit]] = source->steps[bit];
    }
    return form;
}

/* The narrow value may have wrapped, but never within a group. */
static struct form widened_form(const struct analysis *a, const struct ir_value *x)
{
    const struct form *source = &a->forms[x->id];
    struct low_terms low = { 0 };
    int64_t group = largest_group(x);
    while (group > 1 && !find_low_terms(a, x, group, &low))
        group /= 2;
    low.bits = group > 1 ? low.bits : 0;
    struct form form = { .rest_bits = source->rest_bits | (a->varying[x->id] & ~low.bits),
                         .rest_divisor = group,
                         .offset = source->offset & (uint64_t)(group - 1) };
    uint64_t *steps = low.bits ? new_steps(a, &form) : NULL;
    for (uint32_t left = low.bits; left; left &= left - 1)
        steps[__builtin_ctz(left)] = (uint64_t)signed_step(step_of(source, __builtin_ctz(left)), x->dtype);
    return form;
}

static bool find_arithmetic_form(const struct analysis *a, const struct ir_op *op, struct form *form)
{
    const struct ir_value *x = op->operands[0];
    const struct ir_value *y = op->operands[op->noperands - 1];
    const struct form *first = &a->forms[x->id];
    struct ir_facts scale = a->facts[y->id];
    bool constant = scale.min == scale.max;
    if (!dtype_is_integer(x->dtype))
        return false;
    if (op->code == IR_ADD || op->code == IR_SUB)
        *form = combine(a, first, 1, &a->forms[y->id], op->code == IR_ADD ? 1 : UINT64_MAX);
    else if (op->code == IR_NEG)
        *form = combine(a, first, UINT64_MAX, first, 0);
    else if (op->code == IR_MUL && constant)
        *form = combine(a, first, (uint64_t)scale.min, first, 0);
    else if (op->code == IR_SHL && constant && scale.min >= 0 && scale.min < 64)
        *form = combine(a, first, UINT64_C(1) << scale.min, first, 0);
    else if (op->code == IR_CAST || op->code == IR_BITCAST)
        *form = dtype_size(op->results[0]->dtype) > dtype_size(x->dtype) ? widened_form(a, x) : *first;
    else
        return false;
    return true;
}

static bool find_form(const struct analysis *a, const struct ir_value *value, struct form *form)
{
    const struct ir_op *op = value->op;
    struct ir_facts facts = a->facts[value->id];
    if (!op || !dtype_is_integer(value->dtype))
        return false;
    if (facts.min == facts.max)
        *form = (struct form){ .rest_divisor = FACTS_MAX_DIVISOR, .offset = (uint64_t)facts.min };
    else if (op->code == IR_IOTA)
        *form = iota_form(a, value);
    else if (op->code == IR_CONVERT_LAYOUT)
        *form = a->forms[op->operands[0]->id];
    else if (opt_is_shape_op(op))
        *form = moved_form(a, op);
    else if (ir_op_class(op) != IR_ELEMENTWISE || !find_arithmetic_form(a, op, form))
        return false;
    return form->steps || form->rest_divisor >= facts.divisor;
}

static void visit(const struct analysis *a, struct ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        const struct ir_value *value = values[i];
        struct ir_facts facts = a->facts[value->id];
        uint32_t bits = facts.min == facts.max ? 0 : all_index_bits(&value->shape);
        if (bits && value->op)
            bits &= result_bits(a, value);
        struct form *form = &a->forms[value->id];
        if (find_form(a, value, form))
            bits &= form->rest_bits | stepping_bits(form, fold_from_int(value->dtype, -1));
        else
            *form = (struct form){ .rest_bits = bits, .rest_divisor = facts.divisor };
        a->varying[value->id] = bits;
    }
}

uint32_t *opt_find_varying_bits(const struct ir_kernel *kernel, const struct ir_facts *facts)
{
    struct analysis a = { .arena = kernel->arena,
                          .facts = facts,
                          .forms = ARENA_ARRAY(kernel->arena, struct form, kernel->value_count),
                          .varying = ARENA_ARRAY(kernel->arena, uint32_t, kernel->value_count) };
    IR_WALK(op, kernel->body) {
        const struct ir_op *done = ir_op_ends_owner(op) ? op->block->owner : op;
        if (op->nregions)
            visit(&a, op->regions[0]->args, op->regions[0]->nargs);
        else
            visit(&a, done->results, done->nresults);
    }
    return a.varying;
}

/* The range and the power-of-two divisor of every integer. Wrapping loses the range and keeps the divisor. */
#include "compiler/opt/facts.h"

#include "compiler/ir/fold.h"
#include "compiler/opt/passes.h"

enum { MAX_GUESSES = 3, MAX_SHIFT = 62 };

__extension__ typedef __int128 wide_int;

/* Facts about a result before it is made to fit its dtype. */
struct exact {
    wide_int min, max, divisor;
};

static wide_int least(wide_int x, wide_int y)
{
    return x < y ? x : y;
}

static wide_int greatest(wide_int x, wide_int y)
{
    return x > y ? x : y;
}

static struct exact exact(struct ir_facts facts)
{
    return (struct exact){ facts.min, facts.max, facts.divisor };
}

struct ir_facts facts_of_dtype(enum dtype dtype)
{
    int width = dtype == DT_BOOL ? 1 : 8 * dtype_size(dtype);
    if (width == 64 || dtype_is_float(dtype))
        return (struct ir_facts){ INT64_MIN, INT64_MAX, 1 };
    int64_t min = dtype_is_signed(dtype) ? -(INT64_C(1) << (width - 1)) : 0;
    return (struct ir_facts){ min, min + (INT64_C(1) << width) - 1, 1 };
}

struct ir_facts facts_of_constant(int64_t value)
{
    return (struct ir_facts){ value, value, INT64_C(1) << __builtin_ctzll((uint64_t)(value | FACTS_MAX_DIVISOR)) };
}

bool facts_are_exact(struct ir_facts facts, enum dtype dtype)
{
    return dtype != DT_U64 || facts.min >= 0;
}

static bool fits(struct exact x, enum dtype dtype)
{
    struct ir_facts limits = facts_of_dtype(dtype);
    return x.min >= (dtype == DT_U64 ? 0 : limits.min) && x.max <= limits.max;
}

bool facts_cast_keeps_value(const struct ir_op *op, const struct ir_facts *facts)
{
    if (!op || op->code != IR_CAST)
        return false;
    const struct ir_value *x = op->operands[0];
    return dtype_is_integer(x->dtype) && dtype_is_integer(op->results[0]->dtype) &&
           facts_are_exact(facts[x->id], x->dtype) && fits(exact(facts[x->id]), op->results[0]->dtype);
}

/* A range that comes out empty belongs to code that never runs, and says nothing. */
static struct ir_facts settle(struct exact x, enum dtype dtype)
{
    struct ir_facts limits = facts_of_dtype(dtype);
    wide_int divisor = greatest(1, least(x.divisor, FACTS_MAX_DIVISOR));
    bool wraps = x.min < limits.min || x.max > limits.max;
    wide_int min = ((wraps ? limits.min : x.min) + divisor - 1) & -divisor;
    wide_int max = (wraps ? limits.max : x.max) & -divisor;
    if (min > max)
        return limits;
    return min == max ? facts_of_constant((int64_t)min)
                      : (struct ir_facts){ (int64_t)min, (int64_t)max, (int64_t)divisor };
}

static struct exact both(struct exact x, struct exact y)
{
    return (struct exact){ greatest(x.min, y.min), least(x.max, y.max), greatest(x.divisor, y.divisor) };
}

static struct exact either(struct exact x, struct exact y)
{
    return (struct exact){ least(x.min, y.min), greatest(x.max, y.max), least(x.divisor, y.divisor) };
}

static struct exact spanning(wide_int a, wide_int b, wide_int c, wide_int d, wide_int divisor)
{
    return (struct exact){ least(least(a, b), least(c, d)), greatest(greatest(a, b), greatest(c, d)), divisor };
}

static struct exact ring_op(enum ir_opcode code, struct exact x, struct exact y)
{
    if (code == IR_MUL)
        return spanning(x.min * y.min, x.min * y.max, x.max * y.min, x.max * y.max, x.divisor * y.divisor);
    if (code == IR_ADD)
        return (struct exact){ x.min + y.min, x.max + y.max, least(x.divisor, y.divisor) };
    return (struct exact){ x.min - y.max, x.max - y.min, least(x.divisor, y.divisor) };
}

bool facts_show_no_wrap(const struct ir_op *op, const struct ir_facts *facts)
{
    enum dtype dtype = op->results[0]->dtype;
    struct ir_facts x = facts[op->operands[0]->id];
    struct ir_facts y = facts[op->operands[1]->id];
    return facts_are_exact(x, dtype) && facts_are_exact(y, dtype) && fits(ring_op(op->code, exact(x), exact(y)), dtype);
}

static wide_int floor_divide(wide_int x, wide_int positive)
{
    return x / positive - (x % positive < 0);
}

static struct exact quotient(struct exact x, struct exact y)
{
    if (y.min < 0) {
        wide_int size = greatest(-x.min, x.max);
        return (struct exact){ -size, size, 1 };
    }
    wide_int low = greatest(y.min, 1);
    wide_int high = greatest(y.max, 1);
    bool by_power_of_two = y.min == y.max && y.min == y.divisor;
    struct exact result = spanning(floor_divide(x.min, low), floor_divide(x.min, high), floor_divide(x.max, low),
                                   floor_divide(x.max, high), by_power_of_two ? x.divisor / y.divisor : 1);
    return y.min ? result : either(result, exact(facts_of_constant(0)));
}

static struct exact modulus(struct exact x, struct exact y)
{
    struct exact result = { least(y.min + 1, 0), greatest(y.max - 1, 0), least(x.divisor, y.divisor) };
    if (x.min >= 0 && y.min >= 0)
        result.max = least(result.max, x.max);
    return result;
}

static struct exact bitwise(enum ir_opcode code, struct exact x, struct exact y, struct exact any)
{
    struct exact result = { any.min, any.max, (code == IR_AND ? greatest : least)(x.divisor, y.divisor) };
    if (code == IR_AND && (x.min >= 0 || y.min >= 0)) {
        result.min = any.max == 1 && x.min && y.min;
        result.max = least(x.min >= 0 ? x.max : any.max, y.min >= 0 ? y.max : any.max);
    } else if (x.min >= 0 && y.min >= 0) {
        uint64_t used = (uint64_t)(x.max | y.max);
        result.min = code == IR_OR ? greatest(x.min, y.min) : 0;
        result.max = used ? UINT64_MAX >> __builtin_clzll(used) : 0;
    }
    return result;
}

static struct exact shifted(enum ir_opcode code, struct exact x, struct exact count, struct exact any)
{
    if (count.min >= 0 && count.max <= MAX_SHIFT) {
        struct exact scale = { (wide_int)1 << count.min, (wide_int)1 << count.max, (wide_int)1 << count.min };
        return code == IR_SHL ? ring_op(IR_MUL, x, scale) : quotient(x, scale);
    }
    if (code == IR_SHL)
        return (struct exact){ any.min, any.max, x.divisor };
    return (struct exact){ least(x.min, 0), greatest(x.max, 0), 1 };
}

static struct exact compared(enum ir_opcode code, struct exact x, struct exact y)
{
    bool apart = x.max < y.min || y.max < x.min;
    bool same = x.min == y.max && x.max == y.min;
    if (code == IR_LT)
        return (struct exact){ x.max < y.min, x.min < y.max, 1 };
    if (code == IR_LE)
        return (struct exact){ x.max <= y.min, x.min <= y.max, 1 };
    return code == IR_EQ ? (struct exact){ same, !apart, 1 } : (struct exact){ apart, !same, 1 };
}

/* The ops for which it matters whether a uint64 counts as negative. */
static struct exact ordered_op(enum ir_opcode code, struct exact x, struct exact y, struct exact any)
{
    switch (code) {
    case IR_FLOOR_DIV:
        return quotient(x, y);
    case IR_MOD:
        return modulus(x, y);
    case IR_MIN:
        return (struct exact){ least(x.min, y.min), least(x.max, y.max), least(x.divisor, y.divisor) };
    case IR_MAX:
        return (struct exact){ greatest(x.min, y.min), greatest(x.max, y.max), least(x.divisor, y.divisor) };
    case IR_ABS:
        return (struct exact){ greatest(0, greatest(x.min, -x.max)), greatest(-x.min, x.max), x.divisor };
    case IR_SHL:
    case IR_SHR:
        return shifted(code, x, y, any);
    default:
        return ir_is_comparison(code) ? compared(code, x, y) : any;
    }
}

/* Whether it is cdiv's `x // n + (x % n != 0)`, perhaps by a shift and a mask, with x and n positive. */
static bool is_positive_ceiling(const struct ir_op *sum, const struct ir_facts *facts)
{
    const struct ir_op *down = sum->operands[0]->op, *carry = ir_defined_by(sum->operands[1], IR_CAST);
    const struct ir_op *test = carry ? ir_defined_by(carry->operands[0], IR_NE) : NULL;
    const struct ir_op *rest = test && ir_is_zero(test->operands[1]) ? test->operands[0]->op : NULL;
    int64_t shift, mask;
    if (!down || !rest || down->noperands != 2 || rest->noperands != 2 || down->operands[0] != rest->operands[0] ||
        facts[down->operands[0]->id].min < 1)
        return false;
    if (down->code == IR_FLOOR_DIV && rest->code == IR_MOD)
        return down->operands[1] == rest->operands[1] && facts[down->operands[1]->id].min > 0;
    return down->code == IR_SHR && rest->code == IR_AND && ir_const_int(down->operands[1], &shift) &&
           ir_const_int(rest->operands[1], &mask) && shift >= 0 && shift < 63 && mask == (INT64_C(1) << shift) - 1;
}

static struct exact elementwise_facts(const struct ir_op *op, const struct ir_facts *facts)
{
    enum dtype dtype = op->results[0]->dtype;
    const struct ir_value *last = op->operands[op->noperands - 1];
    struct exact any = exact(facts_of_dtype(dtype));
    struct exact x = exact(facts[op->operands[op->code == IR_SELECT]->id]);
    struct exact y = exact(facts[last->id]);
    if (dtype_is_float(last->dtype))
        return any;
    if (op->code == IR_ADD && is_positive_ceiling(op, facts))
        return (struct exact){ greatest(x.min, 1), least(x.max + 1, any.max), 1 };
    switch (op->code) {
    case IR_ADD:
    case IR_SUB:
    case IR_MUL:
        return op->as.arith.no_wrap && dtype != DT_U64 ? both(ring_op(op->code, x, y), any) : ring_op(op->code, x, y);
    case IR_NEG:
        return (struct exact){ -x.max, -x.min, x.divisor };
    case IR_AND:
    case IR_OR:
    case IR_XOR:
        return bitwise(op->code, x, y, any);
    case IR_POPCOUNT:
    case IR_LEADING_ZEROS:
        return (struct exact){ 0, (wide_int)8 * dtype_size(dtype), 1 };
    case IR_SELECT:
        return either(x, y);
    case IR_ASSUME:
        return both(x, exact(op->as.facts));
    case IR_CAST:
    case IR_BITCAST:
        return dtype == DT_BOOL ? compared(IR_NE, x, exact(facts_of_constant(0))) : x;
    default:
        return last->dtype == DT_U64 && (x.min < 0 || y.min < 0) ? any : ordered_op(op->code, x, y, any);
    }
}

static struct exact table_facts(const struct ir_op *op)
{
    const struct ir_value *table = op->results[0];
    struct exact result = { INT64_MAX, INT64_MIN, FACTS_MAX_DIVISOR };
    for (int64_t i = ir_shape_size(&table->shape) - 1; i >= 0; i--)
        result = either(result, exact(facts_of_constant(fold_to_int(table->dtype, ir_table_element(op, i)))));
    return result;
}

static struct exact result_facts(const struct ir_value *value, const struct ir_facts *facts)
{
    const struct ir_op *op = value->op;
    struct exact any = exact(facts_of_dtype(value->dtype));
    switch (op->code) {
    case IR_CONST:
        return exact(facts_of_constant(fold_to_int(value->dtype, op->as.bits)));
    case IR_TABLE:
        return table_facts(op);
    case IR_IOTA:
        return (struct exact){ 0, value->shape.dims[op->as.axis] - 1, 1 };
    case IR_PARAM:
        return value->dtype == DT_BOOL ? any : both(any, exact(op->as.param.facts));
    case IR_BID:
        return (struct exact){ 0, INT32_MAX - 1, 1 };
    case IR_NUM_BLOCKS:
        return (struct exact){ 1, INT32_MAX, 1 };
    case IR_WORKSPACE:
        return (struct exact){ any.min, any.max, IR_WORKSPACE_ALIGNMENT };
    case IR_SCRATCH:
        return (struct exact){ any.min, any.max, IR_SCRATCH_ALIGNMENT };
    case IR_RESHAPE:
    case IR_PERMUTE:
    case IR_BROADCAST:
    case IR_EXTRACT:
    case IR_TAKE:
    case IR_CONVERT_LAYOUT:
        return exact(facts[op->operands[0]->id]);
    case IR_IF:
        return either(exact(facts[(*ir_yielded(op->regions[0], value->index))->id]),
                      exact(facts[(*ir_yielded(op->regions[1], value->index))->id]));
    case IR_FOR:
    case IR_LOOP:
        return either(exact(facts[(*ir_carried_first(op, value->index))->id]),
                      exact(facts[(*ir_yielded(op->regions[0], value->index))->id]));
    default:
        return ir_op_class(op) == IR_ELEMENTWISE ? elementwise_facts(op, facts) : any;
    }
}

/* A carried value is guessed to keep its first divisor. `refuted`, by id, holds a lower one once that has failed. */
static void enter_region(const struct ir_op *op, struct ir_facts *facts, const int64_t *refuted, bool guess)
{
    const struct ir_block *region = op->regions[0];
    for (int i = 0; i < region->nargs; i++)
        facts[region->args[i]->id] = facts_of_dtype(region->args[i]->dtype);
    if (op->code == IR_FOR)
        facts[region->args[0]->id] =
            (struct ir_facts){ 0, (int64_t)greatest(facts[op->operands[0]->id].max, 1) - 1, 1 };
    for (int i = 0; guess && ir_is_loop(op) && i < op->nresults; i++) {
        const struct ir_value *arg = ir_carried_arg(op, i);
        struct exact guessed = exact(facts[arg->id]);
        guessed.divisor = facts[(*ir_carried_first(op, i))->id].divisor;
        if (refuted[arg->id])
            guessed.divisor = least(guessed.divisor, refuted[arg->id]);
        if (dtype_is_integer(arg->dtype))
            facts[arg->id] = settle(guessed, arg->dtype);
    }
}

static bool guesses_held(const struct ir_op *loop, const struct ir_facts *facts, int64_t *refuted)
{
    bool held = true;
    for (int i = 0; i < loop->nresults; i++) {
        int arg = ir_carried_arg(loop, i)->id;
        int64_t next = facts[(*ir_yielded(loop->regions[0], i))->id].divisor;
        if (next < facts[arg].divisor) {
            refuted[arg] = next;
            held = false;
        }
    }
    return held;
}

static bool sweep(const struct ir_kernel *kernel, struct ir_facts *facts, int64_t *refuted, bool guess)
{
    bool held = true;
    IR_WALK(op, kernel->body) {
        if (op->nregions) {
            enter_region(op, facts, refuted, guess);
            continue;
        }
        const struct ir_op *done = ir_op_ends_owner(op) ? op->block->owner : op;
        if (ir_is_loop(done))
            held &= guesses_held(done, facts, refuted);
        for (int i = 0; i < done->nresults; i++) {
            const struct ir_value *value = done->results[i];
            facts[value->id] = dtype_is_float(value->dtype) ? facts_of_dtype(value->dtype)
                                                            : settle(result_facts(value, facts), value->dtype);
        }
    }
    return held;
}

struct ir_facts *opt_find_facts(const struct ir_kernel *kernel)
{
    struct ir_facts *facts = ARENA_ARRAY(kernel->arena, struct ir_facts, kernel->value_count);
    int64_t *refuted = ARENA_ARRAY(kernel->arena, int64_t, kernel->value_count);
    for (int attempt = 0; attempt <= MAX_GUESSES; attempt++)
        if (sweep(kernel, facts, refuted, attempt < MAX_GUESSES))
            break;
    return facts;
}

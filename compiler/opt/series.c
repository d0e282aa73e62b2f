#include "compiler/opt/series.h"

#include "base/bits.h"
#include "compiler/ir/fold.h"
#include "compiler/ir/hash.h"
#include "compiler/opt/passes.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static struct ir_value *roll(struct roller *r, struct ir_value **values);

/* Finds first + stride * (step / run % period), which also covers the digits of a step's number. Or NULL. */
static struct ir_value *roll_digits(struct roller *r, const uint64_t *bits, const struct ir_value *like)
{
    int run = 1, period = 2;
    while (run < r->steps - 1 && bits[run] == bits[0])
        run++;
    while (period * run < r->steps && bits[(size_t)period * run] != bits[0])
        period++;
    uint64_t stride = bits[run] - bits[0];
    for (int i = 0; i < r->steps; i++)
        if (bits[i] != fold_from_int(like->dtype, (int64_t)(bits[0] + stride * (i / run % period))))
            return NULL;
    struct ir_builder *b = &r->b;
    struct ir_value *digit = ir_binary(b, IR_FLOOR_DIV, r->counter, ir_int(b, DT_I32, run));
    if (period * run < r->steps)
        digit = ir_binary(b, IR_MOD, digit, ir_int(b, DT_I32, period));
    struct ir_value *offset =
        ir_binary(b, IR_MUL, ir_cast(b, digit, like->dtype), ir_const(b, like->dtype, NULL, stride));
    return ir_broadcast(b, ir_binary(b, IR_ADD, offset, ir_const(b, like->dtype, NULL, bits[0])), &like->shape);
}

static struct ir_value *look_up(struct roller *r, const uint64_t *bits, const struct ir_value *like)
{
    struct ir_shape shape = { 1, { (int32_t)highest_bit(2 * r->steps - 1) } };
    size_t size = (size_t)dtype_size(like->dtype);
    char *bytes = arena_alloc(r->b.kernel->arena, shape.dims[0], size);
    for (int i = 0; i < shape.dims[0]; i++)
        memcpy(bytes + i * size, &bits[i % r->steps], size);
    struct ir_value *operands[] = { ir_build_value(&r->b, IR_TABLE, like->dtype, &shape, NULL, 0), r->counter };
    operands[0]->op->as.table = bytes;
    return ir_broadcast(&r->b, ir_build_value(&r->b, IR_TAKE, like->dtype, NULL, operands, 2), &like->shape);
}

static struct ir_value *roll_constants(struct roller *r, const uint64_t *bits, const struct ir_value *like)
{
    if (!memcmp(bits, bits + 1, (r->steps - 1) * sizeof *bits))
        return ir_const(&r->b, like->dtype, &like->shape, bits[0]);
    struct ir_value *digits = dtype_is_integer(like->dtype) ? roll_digits(r, bits, like) : NULL;
    return digits ? digits : look_up(r, bits, like);
}

static bool adds_constant(const struct ir_value *value)
{
    return ir_defined_by(value, IR_ADD) && ir_defined_by(value->op->operands[1], IR_CONST);
}

/* Where the constant is zero, the sum has been folded away. */
static struct ir_value *roll_sums(struct roller *r, struct ir_value **values)
{
    struct ir_value **bases = ARENA_ARRAY(r->b.kernel->arena, struct ir_value *, r->steps);
    uint64_t *bits = ARENA_ARRAY(r->b.kernel->arena, uint64_t, r->steps);
    struct ir_arith arith = { .no_wrap = true };
    for (int i = 0; i < r->steps; i++) {
        bool is_sum = adds_constant(values[i]);
        bases[i] = is_sum ? values[i]->op->operands[0] : values[i];
        bits[i] = is_sum ? values[i]->op->operands[1]->op->as.bits : 0;
        arith.no_wrap &= !is_sum || values[i]->op->as.arith.no_wrap;
    }
    struct ir_value *terms[] = { roll(r, bases), roll_constants(r, bits, values[0]) };
    return terms[0] ? ir_elementwise(&r->b, IR_ADD, values[0]->dtype, terms, 2, &arith) : NULL;
}

static void find_key(const struct ir_op *op, struct ir_attribute_key *key)
{
    struct ir_op unchecked = *op;
    if (ir_op_class(op) == IR_ACCESS)
        unchecked.as.access.checked = 0;
    ir_attribute_key(&unchecked, key);
}

static bool have_one_type(const struct ir_value *a, const struct ir_value *b)
{
    return a->dtype == b->dtype && ir_shape_equal(&a->shape, &b->shape);
}

bool series_ops_are_alike(const struct ir_op *op, const struct ir_op *other)
{
    if (!other || op->code != other->code || op->noperands != other->noperands || op->nresults != other->nresults)
        return false;
    for (int i = 0; i < op->nresults; i++)
        if (!have_one_type(op->results[i], other->results[i]))
            return false;
    if (op->code == IR_TABLE)
        return !memcmp(op->as.table, other->as.table, ir_table_bytes(op));
    struct ir_attribute_key key, other_key;
    find_key(op, &key);
    find_key(other, &other_key);
    return key.count == other_key.count && !memcmp(key.words, other_key.words, key.count * sizeof *key.words);
}

uint64_t series_hash_op(const struct ir_op *op)
{
    struct ir_attribute_key key;
    find_key(op, &key);
    uint64_t hash = XXH3_64bits_withSeed(key.words, key.count * sizeof *key.words, op->code);
    for (int i = 0; i < op->nresults; i++) {
        const struct ir_value *result = op->results[i];
        hash = XXH3_64bits_withSeed(result->shape.dims, result->shape.rank * sizeof(int32_t), hash + result->dtype);
    }
    return hash;
}

struct ir_value *series_roll_operand(struct roller *r, struct ir_op *const *ops, int operand)
{
    struct ir_value **operands = ARENA_ARRAY(r->b.kernel->arena, struct ir_value *, r->steps);
    for (int i = 0; i < r->steps; i++)
        operands[i] = ir_resolve(ops[i]->operands[operand]);
    return roll(r, operands);
}

struct ir_op *series_roll_ops(struct roller *r, struct ir_op *const *ops)
{
    struct ir_kernel *kernel = r->b.kernel;
    const struct ir_op *op = ops[0];
    union ir_attributes attributes = op->as;
    for (int i = 0; i < r->steps; i++) {
        if (!series_ops_are_alike(op, ops[i]))
            return NULL;
        if (ir_op_class(op) == IR_ACCESS)
            attributes.access.checked |= ops[i]->as.access.checked;
    }
    struct ir_value **operands = ARENA_ARRAY(kernel->arena, struct ir_value *, op->noperands);
    for (int i = 0; i < op->noperands; i++)
        if (!(operands[i] = series_roll_operand(r, ops, i)))
            return NULL;
    struct ir_op *rolled = ir_build(&r->b, op->code, operands, op->noperands);
    rolled->as = attributes;
    rolled->location = op->location;
    for (int i = 0; i < op->nresults; i++)
        ir_add_result(kernel, rolled, op->results[i]->dtype, &op->results[i]->shape);
    for (int i = 0; i < op->nregions; i++)
        for (int j = 0; j < op->regions[i]->nargs; j++)
            ir_add_arg(kernel, rolled->regions[i], op->regions[i]->args[j]->dtype, &op->regions[i]->args[j]->shape);
    return rolled;
}

/* Works the values out afresh in the loop. */
static struct ir_value *roll_definitions(struct roller *r, struct ir_value **values)
{
    struct ir_op **ops = ARENA_ARRAY(r->b.kernel->arena, struct ir_op *, r->steps);
    for (int i = 0; i < r->steps; i++) {
        struct ir_op *op = ops[i] = values[i]->op;
        if (op && op->code == IR_LOAD && op->note == r)
            op->note = NULL; /* a tile that two steps share is better loaded once */
        else if (!op || (ir_op_class(op) != IR_ELEMENTWISE && !opt_is_shape_op(op)))
            return NULL;
    }
    struct ir_op *rolled = series_roll_ops(r, ops);
    return rolled ? rolled->results[0] : NULL;
}

static struct ir_value *roll_anew(struct roller *r, struct ir_value **values)
{
    uint64_t *bits = ARENA_ARRAY(r->b.kernel->arena, uint64_t, r->steps);
    int constants = 0, sums = 0;
    for (int i = 0; i < r->steps; i++) {
        if (ir_defined_by(values[i], IR_CONST))
            bits[constants++] = values[i]->op->as.bits;
        sums += adds_constant(values[i]);
    }
    if (constants == r->steps)
        return roll_constants(r, bits, values[0]);
    return sums && dtype_is_integer(values[0]->dtype) ? roll_sums(r, values) : roll_definitions(r, values);
}

/* NULL if the values follow no rule. */
static struct ir_value *roll(struct roller *r, struct ir_value **values)
{
    size_t bytes = r->steps * sizeof *values;
    for (int i = 0; i < r->known_count; i++)
        if (!memcmp(r->known[i].values, values, bytes))
            return r->known[i].rolled;
    for (int i = 0; i < r->steps; i++)
        if (!have_one_type(values[i], values[0]))
            return NULL;
    struct series series = { values, NULL };
    if (!r->claim || !r->claim(r, &series)) {
        if (!memcmp(values, values + 1, bytes - sizeof *values))
            return values[0];
        if (--r->budget < 0)
            return NULL;
        series.rolled = roll_anew(r, values);
    }
    ARENA_PUSH(r->b.kernel->arena, r->known, r->known_count, series);
    return series.rolled;
}

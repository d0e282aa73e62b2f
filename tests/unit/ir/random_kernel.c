/* Arithmetic is on whole numbers, so that no order of evaluation can change a result. */
#include "tests/unit/ir/random_kernel.h"

#include "compiler/ir/build.h"
#include "compiler/ir/fold.h"

enum { MAX_SIZE_BITS = 7, MAX_POOL = 512, MAX_DEPTH = 2, ARRAY_BYTES = 4096, ROW_BYTES = 128, LOG_ADDRESS = 8192 };
enum { LOG_LENGTH = (MACHINE_BYTES - LOG_ADDRESS) / 8 };
enum { INPUT, OUTPUT, LOG };

struct generator {
    struct ir_builder b;
    uint64_t state;
    struct ir_value *pool[MAX_POOL], *scalars[MACHINE_SLOTS], *views[3], *counter, *condition;
    int pool_count, depth;
};

static const struct ir_shape scalar;

static struct ir_value *any_value(struct generator *g);
static void add_statement(struct generator *g);

static uint64_t next_bits(struct generator *g)
{
    g->state = g->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return g->state >> 32;
}

static int below(struct generator *g, int64_t limit)
{
    return (int)(next_bits(g) % (uint64_t)limit);
}

#define ONE_OF(g, type, ...) ((const type[]){ __VA_ARGS__ })[below(g, COUNT_OF(((const type[]){ __VA_ARGS__ })))]

static enum dtype any_dtype(struct generator *g)
{
    return ONE_OF(g, enum dtype, DT_I32, DT_I32, DT_I32, DT_I32, DT_I64, DT_I64, DT_I8, DT_U8, DT_I16, DT_U32, DT_U64);
}

static int64_t any_number(struct generator *g)
{
    int64_t base = ONE_OF(g, int64_t, 0, 0, 0, 1, 2, 4, 8, 16, 32, 128, -1, -16, INT32_MAX, INT32_MIN, INT64_MAX - 8);
    return below(g, 3) ? base : base + (below(g, 13) - 6);
}

static struct ir_shape any_shape(struct generator *g, int rank)
{
    struct ir_shape shape = { .rank = rank, .dims = { 1, 1, 1 } };
    for (int bits = rank ? below(g, MAX_SIZE_BITS + 1) : 0; bits; bits--)
        shape.dims[below(g, rank)] *= 2;
    return shape;
}

static struct ir_value *unary(struct generator *g, enum ir_opcode code, enum dtype dtype, const struct ir_shape *shape,
                              struct ir_value *x)
{
    return ir_build_value(&g->b, code, dtype, shape, &x, 1);
}

static struct ir_value *cast(struct generator *g, struct ir_value *x, enum dtype dtype)
{
    return x->dtype == dtype ? x : unary(g, IR_CAST, dtype, &x->shape, x);
}

static struct ir_value *binary(struct generator *g, enum ir_opcode code, struct ir_value *x, struct ir_value *y)
{
    return ir_build_value(&g->b, code, ir_is_comparison(code) ? DT_BOOL : x->dtype, &x->shape,
                          (struct ir_value *[]){ x, y }, 2);
}

static struct ir_value *with_number(struct generator *g, enum ir_opcode code, struct ir_value *x, int64_t number)
{
    return binary(g, code, x, ir_const(&g->b, x->dtype, &x->shape, fold_from_int(x->dtype, number)));
}

static struct ir_value *any_scalar(struct generator *g, enum dtype dtype)
{
    struct ir_value *x = g->counter && below(g, 2) ? g->counter : g->scalars[below(g, MACHINE_SLOTS)];
    x = cast(g, x, dtype);
    return below(g, 2) ? x : with_number(g, IR_MUL, x, INT64_C(1) << below(g, 6));
}

static struct ir_value *shuffled(struct generator *g, struct ir_value *x)
{
    int8_t axes[IR_MAX_RANK] = { 0 };
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int other = below(g, axis + 1);
        axes[axis] = axes[other];
        axes[other] = (int8_t)axis;
    }
    struct ir_value *result = unary(g, IR_PERMUTE, x->dtype, &x->shape, x);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        result->shape.dims[axis] = x->shape.dims[axes[axis]];
        result->op->as.axes[axis] = axes[axis];
    }
    return result;
}

static struct ir_value *shrunk(struct generator *g, struct ir_value *x, int64_t size)
{
    struct ir_shape part = x->shape;
    while (ir_shape_size(&part) > size) {
        int32_t *dim = &part.dims[below(g, part.rank)];
        *dim = (*dim + 1) / 2;
    }
    struct ir_value *operands[1 + IR_MAX_RANK] = { x };
    for (int axis = 0; axis < part.rank; axis++)
        operands[1 + axis] = with_number(g, IR_AND, any_scalar(g, DT_I32), x->shape.dims[axis] / part.dims[axis] - 1);
    return ir_build_value(&g->b, IR_EXTRACT, x->dtype, &part, operands, 1 + part.rank);
}

static struct ir_value *fitted(struct generator *g, struct ir_value *x, const struct ir_shape *shape)
{
    int64_t size = ir_shape_size(shape);
    if (ir_shape_equal(&x->shape, shape) && below(g, 8))
        return x;
    if (!x->shape.rank && shape->rank)
        return unary(g, IR_BROADCAST, x->dtype, shape, x);
    x = below(g, 3) ? x : shuffled(g, x);
    int32_t have = (int32_t)ir_shape_size(&x->shape);
    if (have > size)
        x = shrunk(g, x, size);
    if (have < size) {
        int32_t before = 1 << below(g, __builtin_ctzll((uint64_t)(size / have)) + 1);
        x = unary(g, IR_RESHAPE, x->dtype, &(struct ir_shape){ 3, { 1, have, 1 } }, x);
        x = unary(g, IR_BROADCAST, x->dtype, &(struct ir_shape){ 3, { before, have, (int32_t)size / have / before } },
                  x);
    }
    return unary(g, IR_RESHAPE, x->dtype, shape, x);
}

static struct ir_value *recent(struct generator *g)
{
    return g->pool[g->pool_count - 1 - below(g, below(g, g->pool_count) + 1)];
}

static struct ir_value *pick(struct generator *g, enum dtype dtype, const struct ir_shape *shape)
{
    if (!below(g, 6))
        return ir_const(&g->b, dtype, shape, fold_from_int(dtype, any_number(g)));
    return cast(g, fitted(g, recent(g), shape), dtype);
}

static void keep(struct generator *g, struct ir_value *x)
{
    if (g->pool_count < MAX_POOL)
        g->pool[g->pool_count++] = x;
}

static struct ir_value *iota(struct generator *g, const struct ir_shape *shape, int axis)
{
    struct ir_value *x = ir_build_value(&g->b, IR_IOTA, DT_I32, shape, NULL, 0);
    x->op->as.axis = axis;
    return x;
}

static struct ir_value *perturbed(struct generator *g, struct ir_value *x)
{
    struct ir_value *other = fitted(g, any_scalar(g, x->dtype), &x->shape);
    switch (below(g, 8)) {
    case 0:
        return cast(g, x, any_dtype(g));
    case 1: {
        enum ir_opcode code = ONE_OF(g, enum ir_opcode, IR_MUL, IR_AND, IR_OR, IR_MOD, IR_FLOOR_DIV, IR_SHR, IR_SHL);
        return with_number(g, code, x, ONE_OF(g, int64_t, -8, -1, 1, 2, 3, 4, 7, 8, 15, 16, 24, 31));
    }
    case 2:
        return with_number(g, IR_ADD, x, any_number(g));
    case 3:
        return binary(g, ONE_OF(g, enum ir_opcode, IR_SUB, IR_ADD), other, x);
    case 4:
        return below(g, 3) ? x : unary(g, ONE_OF(g, enum ir_opcode, IR_NEG, IR_ABS), x->dtype, &x->shape, x);
    default:
        return binary(g, ONE_OF(g, enum ir_opcode, IR_ADD, IR_ADD, IR_ADD, IR_SUB, IR_MOD), x, other);
    }
}

/* Something like an index. */
static struct ir_value *affine(struct generator *g, const struct ir_shape *shape)
{
    if (!shape->rank)
        return any_scalar(g, DT_I32);
    int axis = below(g, shape->rank);
    struct ir_shape line = { 1, { below(g, 4) ? shape->dims[axis] : (int32_t)ir_shape_size(shape) } };
    struct ir_value *x = below(g, 2) ? iota(g, shape, axis) : iota(g, &line, 0);
    for (int steps = below(g, 4); steps; steps--)
        x = perturbed(g, x);
    x = fitted(g, x, shape);
    return below(g, 4) ? x : binary(g, IR_ADD, x, cast(g, affine(g, shape), x->dtype));
}

static struct ir_value *compared(struct generator *g, struct ir_value *x)
{
    struct ir_value *y = below(g, 3) ? fitted(g, any_scalar(g, x->dtype), &x->shape) : affine(g, &x->shape);
    y = below(g, 6) ? cast(g, y, x->dtype)
                    : ir_const(&g->b, x->dtype, &x->shape, fold_from_int(x->dtype, below(g, 3) - 1));
    enum ir_opcode code = ONE_OF(g, enum ir_opcode, IR_LT, IR_LT, IR_LT, IR_LE, IR_LE, IR_EQ, IR_NE);
    return below(g, 3) ? binary(g, code, x, y) : binary(g, code, y, x);
}

static struct ir_value *any_mask(struct generator *g, const struct ir_shape *shape)
{
    struct ir_value *mask = compared(g, affine(g, shape));
    if (!below(g, 5))
        return with_number(g, IR_XOR, mask, 1);
    if (below(g, 3))
        return mask;
    struct ir_value *other = any_mask(g, shape);
    return binary(g, ONE_OF(g, enum ir_opcode, IR_AND, IR_OR), mask, other);
}

static struct ir_value *selected(struct generator *g, const struct ir_shape *shape, enum dtype dtype)
{
    struct ir_value *operands[3] = { any_mask(g, shape) };
    operands[1] = pick(g, dtype, shape);
    operands[2] = below(g, 2) ? pick(g, dtype, shape) : ir_const(&g->b, dtype, shape, 1);
    return ir_build_value(&g->b, IR_SELECT, dtype, shape, operands, 3);
}

static struct ir_op *make_access(struct generator *g, enum ir_opcode code, struct ir_value **operands,
                                 const struct ir_access *attributes)
{
    enum dtype dtype = operands[ACCESS_VIEW]->dtype;
    operands[ACCESS_EXPECTED] = ir_int(&g->b, dtype, 0);
    struct ir_op *op = ir_build(&g->b, code, operands, ACCESS_FIRST_INDEX + operands[ACCESS_VIEW]->op->as.view.rank);
    op->as.access = *attributes;
    if (code != IR_STORE)
        ir_add_result(g->b.kernel, op, dtype, &attributes->shape);
    return op;
}

/* Adds `x` into the log, whose final contents the test compares. */
static void observe(struct generator *g, struct ir_value *x)
{
    struct ir_access line = { .shape = { 1, { (int32_t)ir_shape_size(&x->shape) } }, .order = ORDER_RELAXED };
    struct ir_value *operands[ACCESS_FIRST_INDEX + 1] = { g->views[LOG], ir_int(&g->b, DT_BOOL, true) };
    operands[ACCESS_VALUE] = cast(g, unary(g, IR_RESHAPE, x->dtype, &line.shape, x), DT_I64);
    operands[ACCESS_FIRST_INDEX] = ir_int(&g->b, DT_I64, below(g, LOG_LENGTH / 2));
    make_access(g, IR_ATOMIC, operands, &line);
}

/* A store is always of a plain tile, and a scatter always adds, so that duplicates cannot matter. */
static void add_access(struct generator *g, enum ir_opcode code)
{
    struct ir_access attributes = { .shape = any_shape(g, code == IR_STORE ? 2 : below(g, 4)), .checked = 3 };
    const struct ir_shape *shape = &attributes.shape;
    struct ir_value *operands[ACCESS_FIRST_INDEX + 2] = { g->views[code != IR_LOAD || !below(g, 3)] };
    operands[ACCESS_MASK] = below(g, 4) ? ir_const(&g->b, DT_BOOL, shape, true) : any_mask(g, shape);
    operands[ACCESS_VALUE] = pick(g, DT_I32, shape);
    int first = below(g, 2);
    for (int axis = 0; axis < 2; axis++) {
        bool tiled = code == IR_STORE || (shape->rank > 1 && !below(g, 3));
        struct ir_value *index = tiled ? with_number(g, IR_MOD, any_scalar(g, DT_I32), 11) : affine(g, shape);
        attributes.along[axis] = (int8_t)(tiled ? axis ^ first : -1);
        operands[ACCESS_FIRST_INDEX + axis] = cast(g, index, DT_I64);
        if (!tiled && below(g, 2))
            operands[ACCESS_MASK] = binary(g, IR_AND, operands[ACCESS_MASK], compared(g, index));
    }
    struct ir_op *op = make_access(g, code, operands, &attributes);
    if (code == IR_LOAD)
        keep(g, op->results[0]);
    if (code == IR_STORE && below(g, 2)) { /* and then an update in place */
        keep(g, make_access(g, IR_LOAD, operands, &attributes)->results[0]);
        if (below(g, 2))
            keep(g, any_value(g));
        operands[ACCESS_VALUE] = with_number(g, IR_ADD, pick(g, DT_I32, shape), 1);
        make_access(g, IR_STORE, operands, &attributes);
        g->pool_count -= below(g, 2);
    }
}

/* A scan composes affine maps, which does not commute. */
static void add_fold(struct generator *g, enum ir_opcode code)
{
    struct ir_shape shape = any_shape(g, 1 + below(g, 3));
    enum dtype dtype = any_dtype(g);
    struct ir_value *operands[2] = { pick(g, dtype, &shape) };
    operands[1] = with_number(g, IR_OR, pick(g, dtype, &shape), 1);
    struct ir_op *op = ir_build(&g->b, code, operands, 2);
    op->as.fold.axis = below(g, shape.rank);
    op->as.fold.reverse = code == IR_SCAN && below(g, 2);
    if (code == IR_REDUCE)
        shape.dims[op->as.fold.axis] = 1;
    struct ir_builder outside = g->b;
    g->b = ir_builder_at_end(&outside, op->regions[0]);
    struct ir_value *args[4];
    for (int i = 0; i < 4; i++)
        args[i] = ir_add_arg(g->b.kernel, op->regions[0], dtype, NULL);
    if (code == IR_SCAN)
        operands[0] = binary(g, IR_ADD, binary(g, IR_MUL, args[0], args[3]), args[2]);
    else
        operands[0] = with_number(g, IR_ADD, binary(g, IR_ADD, args[0], args[2]), 3);
    operands[1] = binary(g, code == IR_SCAN ? IR_MUL : IR_MAX, args[1], args[3]);
    ir_build(&g->b, IR_YIELD, operands, 2);
    g->b = outside;
    keep(g, ir_add_result(g->b.kernel, op, dtype, &shape));
    keep(g, ir_add_result(g->b.kernel, op, dtype, &shape));
}

static struct ir_value *product(struct generator *g, struct ir_value *sum)
{
    int rank = sum->shape.rank;
    struct ir_shape left = sum->shape;
    struct ir_shape right = sum->shape;
    left.dims[rank - 1] = right.dims[rank - 2] = 1 << below(g, 4);
    struct ir_value *operands[3] = { pick(g, DT_I8, &left), NULL, sum };
    operands[1] = pick(g, DT_I8, &right);
    return ir_build_value(&g->b, IR_MMA, DT_I32, &sum->shape, operands, 3);
}

static void add_product(struct generator *g)
{
    struct ir_shape shape = any_shape(g, 2 + !below(g, 4));
    keep(g, product(g, pick(g, DT_I32, &shape)));
}

/* Masks a tile as attention does: by a select, or by adding a bias. */
static void add_masking(struct generator *g)
{
    struct ir_shape shape = any_shape(g, 2);
    struct ir_value *x = cast(g, cast(g, fitted(g, recent(g), &shape), DT_I16), DT_F32);
    bool biased = below(g, 2);
    int usual = 1 + below(g, 2);
    struct ir_value *operands[3] = { any_mask(g, &shape) };
    operands[usual] = biased ? ir_const(&g->b, DT_F32, &shape, 0) : x;
    operands[3 - usual] = ir_const(&g->b, DT_F32, &shape, fold_from_int(DT_F32, -99));
    struct ir_value *masked = ir_build_value(&g->b, IR_SELECT, DT_F32, &shape, operands, 3);
    observe(g, biased ? binary(g, IR_ADD, x, fitted(g, masked, &shape)) : masked);
}

static struct ir_value *next_carried(struct generator *g, const struct ir_op *op, int index)
{
    const struct ir_value *result = op->results[index];
    if (op->code == IR_IF || below(g, 2))
        return pick(g, result->dtype, &result->shape);
    struct ir_value *arg = ir_carried_arg(op, index);
    if (arg->dtype == DT_I32 && arg->shape.rank >= 2 && below(g, 2))
        return product(g, arg);
    enum ir_opcode code = ONE_OF(g, enum ir_opcode, IR_ADD, IR_ADD, IR_SUB, IR_MUL);
    if (below(g, 2))
        return with_number(g, code, arg, any_number(g));
    return binary(g, code, arg, fitted(g, any_scalar(g, arg->dtype), &arg->shape));
}

/* The first value that an IR_LOOP carries counts its rounds. */
static void fill_region(struct generator *g, struct ir_op *op, struct ir_block *region)
{
    struct generator outside = *g;
    g->b = ir_builder_at_end(&g->b, region);
    g->depth++;
    if (op->code == IR_FOR)
        ir_add_arg(g->b.kernel, region, DT_I32, NULL);
    for (int i = 0; ir_is_loop(op) && i < op->nresults; i++)
        keep(g, ir_add_arg(g->b.kernel, region, op->results[i]->dtype, &op->results[i]->shape));
    g->counter = ir_is_loop(op) ? region->args[0] : g->counter;
    if (ir_is_loop(op) && below(g, 2)) {
        add_product(g);
        observe(g, g->pool[g->pool_count - 1]);
        for (int i = 0; i < 4; i++)
            add_masking(g);
    }
    for (int statements = below(g, 5); statements; statements--)
        add_statement(g);
    struct ir_value *next[5];
    int count = 0;
    if (op->code == IR_LOOP) {
        next[count++] = with_number(g, IR_LT, g->counter, below(g, 3));
        next[count++] = with_number(g, IR_ADD, g->counter, 1);
    }
    for (int i = op->code == IR_LOOP; i < op->nresults; i++)
        next[count++] = next_carried(g, op, i);
    ir_build(&g->b, IR_YIELD, next, count);
    outside.state = g->state;
    *g = outside;
}

/* As the specializer merges values after an early exit. */
static void choose_again(struct generator *g, struct ir_value *x)
{
    struct ir_value *choices[2] = { x, x };
    struct ir_value *other = recent(g);
    bool alike = other->dtype == x->dtype && ir_shape_equal(&other->shape, &x->shape);
    other = alike ? other : pick(g, x->dtype, &x->shape);
    choices[below(g, 2)] = other;
    struct ir_op *op = ir_build(&g->b, IR_IF, &g->condition, 1);
    for (int side = 0; side < 2; side++) {
        struct ir_builder inside = ir_builder_at_end(&g->b, op->regions[side]);
        ir_build(&inside, IR_YIELD, &choices[side], 1);
    }
    keep(g, ir_add_result(g->b.kernel, op, x->dtype, &x->shape));
}

static void add_control(struct generator *g, enum ir_opcode code)
{
    struct ir_value *operands[4] = { NULL };
    if (code == IR_IF)
        operands[0] = g->condition = g->condition && below(g, 3) ? g->condition : any_mask(g, &scalar);
    else
        operands[0] = code == IR_FOR ? with_number(g, IR_MOD, pick(g, DT_I32, &scalar), 5) : ir_int(&g->b, DT_I32, 0);
    int count = 2 + below(g, 3);
    for (int i = 1; i < count; i++) {
        struct ir_shape shape = any_shape(g, 2);
        operands[i] = below(g, 2) ? recent(g) : pick(g, DT_I32, &shape);
    }
    struct ir_op *op = ir_build(&g->b, code, operands, code == IR_IF ? 1 : count);
    for (int i = code != IR_LOOP; i < count; i++)
        ir_add_result(g->b.kernel, op, operands[i]->dtype, &operands[i]->shape);
    for (int i = 0; i < op->nregions; i++)
        fill_region(g, op, op->regions[i]);
    for (int i = 0; i < op->nresults; i++)
        keep(g, op->results[i]);
    if (code == IR_IF && below(g, 2))
        choose_again(g, op->results[0]);
}

static struct ir_value *any_table(struct generator *g, const struct ir_shape *shape)
{
    int32_t *elements = ARENA_ARRAY(g->b.kernel->arena, int32_t, ir_shape_size(shape));
    for (int i = 0; i < ir_shape_size(shape); i++)
        elements[i] = 2 * below(g, 20) - 6;
    struct ir_value *table = ir_build_value(&g->b, IR_TABLE, DT_I32, shape, NULL, 0);
    table->op->as.table = elements;
    return table;
}

static struct ir_value *any_value(struct generator *g)
{
    struct ir_shape shape = below(g, 2) ? recent(g)->shape : any_shape(g, below(g, 4));
    enum dtype dtype = any_dtype(g);
    switch (below(g, 10)) {
    case 0:
    case 1:
        return affine(g, &shape);
    case 2:
    case 3:
        return selected(g, &shape, dtype);
    case 4: {
        struct ir_shape line = any_shape(g, 1);
        struct ir_value *operands[2] = { below(g, 2) ? pick(g, DT_I32, &line) : any_table(g, &line) };
        operands[1] = with_number(g, IR_AND, pick(g, DT_I32, &shape), line.dims[0] - 1);
        return ir_build_value(&g->b, IR_TAKE, DT_I32, &shape, operands, 2);
    }
    default: {
        struct ir_value *x = pick(g, dtype, &shape);
        struct ir_value *y = pick(g, dtype, &shape);
        enum ir_opcode code = ONE_OF(g, enum ir_opcode, IR_ADD, IR_SUB, IR_MUL, IR_MUL_HIGH, IR_FLOOR_DIV, IR_MOD,
                                     IR_MIN, IR_MAX, IR_AND, IR_OR, IR_XOR, IR_SHL, IR_SHR, IR_LT, IR_LE, IR_EQ);
        return cast(g, binary(g, code, x, y), dtype);
    }
    }
}

static void add_statement(struct generator *g)
{
    int kind = below(g, 12);
    if (kind < 3)
        add_access(g, ONE_OF(g, enum ir_opcode, IR_LOAD, IR_LOAD, IR_LOAD, IR_STORE, IR_ATOMIC));
    else if (kind == 3)
        add_fold(g, ONE_OF(g, enum ir_opcode, IR_REDUCE, IR_SCAN));
    else if (kind == 4 && g->depth < MAX_DEPTH)
        add_control(g, ONE_OF(g, enum ir_opcode, IR_IF, IR_FOR, IR_FOR, IR_LOOP));
    else if (kind == 5 && below(g, 2))
        add_product(g);
    else
        keep(g, any_value(g));
    if (below(g, 2))
        observe(g, g->pool[g->pool_count - 1]);
}

/* The first two slots are extents. */
static void add_scalars(struct generator *g, struct machine *machine)
{
    for (int slot = 0; slot < MACHINE_SLOTS - 1; slot++) {
        struct ir_facts facts = { slot < 2 ? 0 : INT32_MIN, INT32_MAX, 1 << (below(g, 2) * below(g, 5)) };
        if (slot == 2)
            facts = (struct ir_facts){ 16, 48, facts.divisor };
        int64_t value = slot > 4 ? (int32_t)any_number(g) : below(g, 33) + (slot == 2 ? 16 : 0) - (slot > 2 ? 8 : 0);
        machine->slots[slot] = value & -facts.divisor;
        g->scalars[slot] = ir_build_value(&g->b, IR_PARAM, slot < 2 ? DT_I64 : DT_I32, NULL, NULL, 0);
        g->scalars[slot]->op->as.param.slot = slot;
        g->scalars[slot]->op->as.param.facts = facts;
    }
    machine->bid = below(g, 4) ? below(g, 4) : INT32_MAX - 1 - below(g, 4);
    g->scalars[MACHINE_SLOTS - 1] = ir_build_value(&g->b, IR_BID, DT_I32, NULL, NULL, 0);
}

static void add_views(struct generator *g)
{
    struct ir_builder *b = &g->b;
    for (int i = INPUT; i <= OUTPUT; i++) {
        struct ir_value *operands[] = { ir_int(b, DT_I64, (int64_t)i * ARRAY_BYTES),
                                        below(g, 2) ? g->scalars[0] : ir_int(b, DT_I64, 32), g->scalars[1],
                                        ir_int(b, DT_I64, ROW_BYTES), ir_int(b, DT_I64, 4) };
        g->views[i] = ir_build_value(b, IR_VIEW, DT_I32, NULL, operands, COUNT_OF(operands));
        g->views[i]->op->as.view = (struct ir_view){ .rank = 2, .aliases = 1U << i };
    }
    struct ir_value *log[] = { ir_int(b, DT_I64, LOG_ADDRESS), ir_int(b, DT_I64, LOG_LENGTH), ir_int(b, DT_I64, 8) };
    g->views[LOG] = ir_build_value(b, IR_VIEW, DT_I64, NULL, log, COUNT_OF(log));
    g->views[LOG]->op->as.view = (struct ir_view){ .rank = 1, .aliases = 1U << LOG };
}

struct ir_kernel *random_kernel(struct arena *arena, uint64_t seed, struct machine *machine)
{
    struct ir_kernel *kernel = ir_kernel_new(arena, "random");
    kernel->slot_count = MACHINE_SLOTS;
    struct generator g = { .b = { .kernel = kernel, .block = kernel->body },
                           .state = seed * UINT64_C(0x9e3779b97f4a7c15) };
    *machine = (struct machine){ 0 };
    for (int i = 0; i < LOG_ADDRESS; i++)
        machine->memory[i] = (unsigned char)next_bits(&g);
    add_scalars(&g, machine);
    add_views(&g);
    keep(&g, g.scalars[3]);
    for (int statements = 2 + below(&g, 12); statements; statements--)
        add_statement(&g);
    observe(&g, g.pool[g.pool_count - 1]);
    ir_build(&g.b, IR_YIELD, NULL, 0);
    return kernel;
}

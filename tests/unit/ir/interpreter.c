#include "tests/unit/ir/interpreter.h"

#include "compiler/ir/fold.h"
#include "compiler/ir/print.h"
#include "compiler/opt/opt.h"

#include <string.h>

enum { POISON = 0xa5, MAX_FOLDED = 4 };

struct interpreter {
    const struct ir_kernel *kernel;
    struct machine *machine;
    unsigned char *workspace;
    uint64_t **elements; /* by id */
    const struct ir_facts *facts;
    const uint32_t *varying;
    const char *fault;
};

struct position {
    int32_t at[IR_MAX_RANK];
};

static void run_block(struct interpreter *in, const struct ir_block *block);

static void require(struct interpreter *in, bool holds, const char *fault, const struct ir_op *op)
{
    if (holds || in->fault)
        return;
    struct text text = { .arena = in->kernel->arena };
    text_printf(&text, "%s: ", fault);
    ir_print_op(&text, op);
    in->fault = text_string(&text);
}

static int64_t size_of(const struct ir_value *value)
{
    return ir_shape_size(&value->shape);
}

static uint64_t *elements(struct interpreter *in, const struct ir_value *value)
{
    if (!in->elements[value->id])
        in->elements[value->id] = ARENA_ARRAY(in->kernel->arena, uint64_t, size_of(value));
    return in->elements[value->id];
}

static uint64_t element(struct interpreter *in, const struct ir_value *value, int64_t index)
{
    return elements(in, value)[value->shape.rank ? index : 0];
}

static int64_t integer(struct interpreter *in, const struct ir_value *value, int64_t index)
{
    return fold_to_int(value->dtype, element(in, value, index));
}

static struct position position_of(const struct ir_shape *shape, int64_t index)
{
    struct position p = { 0 };
    for (int axis = shape->rank - 1; axis >= 0; index /= shape->dims[axis--])
        p.at[axis] = (int32_t)(index % shape->dims[axis]);
    return p;
}

/* Positions wrap, which is how a unit axis broadcasts. */
static uint64_t *at(struct interpreter *in, const struct ir_value *value, const struct position *p)
{
    int64_t index = 0;
    for (int axis = 0; axis < value->shape.rank; axis++)
        index = index * value->shape.dims[axis] + p->at[axis] % value->shape.dims[axis];
    return &elements(in, value)[index];
}

static void check_claims(struct interpreter *in, struct ir_value *const *values, int count, const struct ir_op *op)
{
    for (int k = 0; k < count; k++) {
        const struct ir_value *value = values[k];
        struct ir_facts facts = in->facts[value->id];
        for (int64_t i = 0; i < size_of(value); i++) {
            int64_t x = integer(in, value, i);
            require(in, dtype_is_float(value->dtype) || (x >= facts.min && x <= facts.max && x % facts.divisor == 0),
                    "wrong facts", op);
            require(in, element(in, value, i) == element(in, value, i & in->varying[value->id]), "wrong varying bits",
                    op);
        }
    }
}

static bool wraps(enum ir_opcode code, enum dtype dtype, const uint64_t *bits)
{
    __extension__ __int128 x[3] = { bits[0], bits[1], fold_elementwise(code, dtype, dtype, bits, NULL) };
    for (int i = 0; i < 3 && dtype_is_signed(dtype); i++)
        x[i] = fold_to_int(dtype, (uint64_t)x[i]);
    if (code == IR_MUL)
        return __builtin_mul_overflow(x[0], x[1], &x[0]) || x[0] != x[2];
    return (code == IR_ADD ? x[0] + x[1] : x[0] - x[1]) != x[2];
}

static uint64_t compute_elementwise(struct interpreter *in, const struct ir_op *op, int64_t index)
{
    uint64_t bits[IR_MAX_ELEMENTWISE_OPERANDS] = { 0 };
    for (int i = 0; i < op->noperands; i++)
        bits[i] = element(in, op->operands[i], index);
    if (op->code == IR_ASSUME)
        return bits[0];
    enum dtype input = op->operands[op->noperands - 1]->dtype;
    require(in, !op->as.arith.no_wrap || !wraps(op->code, input, bits), "it wraps", op);
    require(in, !op->as.arith.plain || (fold_to_int(input, bits[0]) >= 0 && fold_to_int(input, bits[1]) > 0),
            "it is not plain", op);
    return fold_elementwise(op->code, op->results[0]->dtype, input, bits, &op->as.arith);
}

static uint64_t compute_product(struct interpreter *in, const struct ir_op *op, struct position p)
{
    int columns = op->results[0]->shape.rank - 1;
    enum dtype dtype = op->results[0]->dtype;
    double sum = fold_to_double(dtype, *at(in, op->operands[2], &p));
    for (int32_t k = 0; k < op->operands[0]->shape.dims[columns]; k++) {
        struct position left = p;
        struct position right = p;
        left.at[columns] = right.at[columns - 1] = k;
        sum += fold_to_double(op->operands[0]->dtype, *at(in, op->operands[0], &left)) *
               fold_to_double(op->operands[1]->dtype, *at(in, op->operands[1], &right));
    }
    return dtype_is_float(dtype) ? fold_from_double(dtype, sum) : fold_from_int(dtype, (int64_t)sum);
}

static uint64_t compute_rearranged(struct interpreter *in, const struct ir_op *op, struct position p)
{
    const struct ir_shape *shape = &op->results[0]->shape;
    struct position source = p;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (op->code == IR_PERMUTE)
            source.at[op->as.axes[axis]] = p.at[axis];
        if (op->code == IR_EXTRACT)
            source.at[axis] += shape->dims[axis] * (int32_t)integer(in, op->operands[1 + axis], 0);
    }
    return *at(in, op->operands[0], &source);
}

static uint64_t compute(struct interpreter *in, const struct ir_op *op, int64_t index)
{
    const struct ir_value *result = op->results[0];
    switch (op->code) {
    case IR_CONST:
        return op->as.bits;
    case IR_TABLE:
        return ir_table_element(op, index);
    case IR_IOTA:
        return (uint64_t)position_of(&result->shape, index).at[op->as.axis];
    case IR_PARAM:
        return fold_from_int(result->dtype, in->machine->slots[op->as.param.slot]);
    case IR_BID:
        return (uint64_t)in->machine->bid;
    case IR_WORKSPACE:
        return MACHINE_BYTES;
    case IR_VIEW:
        return 0;
    case IR_RESHAPE:
        return element(in, op->operands[0], index);
    case IR_TAKE:
        return element(in, op->operands[0], integer(in, op->operands[1], index));
    case IR_MMA:
        return compute_product(in, op, position_of(&result->shape, index));
    default:
        if (ir_op_class(op) == IR_ELEMENTWISE)
            return compute_elementwise(in, op, index);
        return compute_rearranged(in, op, position_of(&result->shape, index));
    }
}

/* NULL where the access is inactive. */
static unsigned char *locate(struct interpreter *in, const struct ir_op *op, int64_t index)
{
    const struct ir_op *view = ir_access_view(op);
    const struct ir_access *access = &op->as.access;
    struct position p = position_of(&access->shape, index);
    uint64_t address = element(in, view->operands[0], 0);
    bool active = element(in, op->operands[ACCESS_MASK], index);
    bool strays = false;
    for (int axis = 0; axis < view->as.view.rank; axis++) {
        uint64_t coordinate = element(in, op->operands[ACCESS_FIRST_INDEX + axis], index) +
                              (uint64_t)(access->along[axis] < 0 ? 0 : p.at[access->along[axis]]);
        bool outside = coordinate >= element(in, ir_view_extent(view, axis), 0);
        active &= !(outside && (access->checked >> axis) & 1);
        strays |= outside;
        address += coordinate * element(in, ir_view_stride(view, axis), 0);
    }
    require(in, !active || !(strays || address >= (uint64_t)(MACHINE_BYTES + in->kernel->workspace_bytes)), "it strays",
            op);
    if (!active || in->fault)
        return NULL;
    return address < MACHINE_BYTES ? &in->machine->memory[address] : &in->workspace[address - MACHINE_BYTES];
}

/* The only atomic is an add. */
static void run_access(struct interpreter *in, const struct ir_op *op)
{
    enum dtype dtype = op->operands[ACCESS_VIEW]->dtype;
    for (int64_t i = 0; i < ir_shape_size(&op->as.access.shape); i++) {
        unsigned char *place = locate(in, op, i);
        uint64_t bits[] = { 0, element(in, op->operands[ACCESS_VALUE], i) };
        if (place)
            memcpy(bits, place, (size_t)dtype_size(dtype));
        if (op->nresults)
            elements(in, op->results[0])[i] = bits[!place && op->code == IR_LOAD];
        if (op->code == IR_ATOMIC)
            bits[1] = fold_elementwise(IR_ADD, dtype, dtype, bits, NULL);
        if (place && op->code != IR_LOAD)
            memcpy(place, &bits[1], (size_t)dtype_size(dtype));
    }
}

static void fold_line(struct interpreter *in, const struct ir_op *op, struct position p)
{
    const struct ir_block *region = op->regions[0];
    int32_t length = op->operands[0]->shape.dims[op->as.fold.axis];
    uint64_t running[MAX_FOLDED] = { 0 };
    for (int32_t step = 0; step < length; step++) {
        p.at[op->as.fold.axis] = op->as.fold.reverse ? length - 1 - step : step;
        for (int i = 0; i < op->nresults; i++) {
            *elements(in, region->args[i]) = running[i];
            *elements(in, region->args[op->nresults + i]) = *at(in, op->operands[i], &p);
        }
        run_block(in, region);
        for (int i = 0; i < op->nresults; i++) {
            running[i] = step ? element(in, *ir_yielded(region, i), 0) : *at(in, op->operands[i], &p);
            *at(in, op->results[i], &p) = running[i];
        }
    }
}

static void run_fold(struct interpreter *in, const struct ir_op *op)
{
    for (int64_t i = 0; i < size_of(op->operands[0]); i++) {
        struct position p = position_of(&op->operands[0]->shape, i);
        if (!p.at[op->as.fold.axis])
            fold_line(in, op, p);
    }
}

static void assign(struct interpreter *in, const struct ir_value *to, const struct ir_value *from)
{
    memcpy(elements(in, to), elements(in, from), (size_t)size_of(to) * sizeof(uint64_t));
}

static void run_region(struct interpreter *in, const struct ir_op *op, const struct ir_block *region)
{
    for (int i = 0; ir_is_loop(op) && i < op->nresults; i++)
        assign(in, ir_carried_arg(op, i), op->results[i]);
    check_claims(in, region->args, region->nargs, op);
    run_block(in, region);
    for (int i = 0; i < op->nresults; i++)
        assign(in, op->results[i], *ir_yielded(region, i));
}

static void run_control(struct interpreter *in, const struct ir_op *op)
{
    const struct ir_block *body = op->regions[0];
    for (int i = 0; ir_is_loop(op) && i < op->nresults; i++)
        assign(in, op->results[i], *ir_carried_first(op, i));
    if (op->code == IR_IF)
        run_region(in, op, op->regions[!element(in, op->operands[0], 0)]);
    for (int64_t round = 0; op->code == IR_FOR && round < integer(in, op->operands[0], 0); round++) {
        *elements(in, body->args[0]) = (uint64_t)round;
        run_region(in, op, body);
    }
    for (bool again = op->code == IR_LOOP; again; again = !in->fault && element(in, body->last->operands[0], 0))
        run_region(in, op, body);
}

static void run_block(struct interpreter *in, const struct ir_block *block)
{
    for (const struct ir_op *op = block->first; op != block->last && !in->fault; op = op->next) {
        if (ir_op_class(op) == IR_CONTROL)
            run_control(in, op);
        else if (ir_op_class(op) == IR_ACCESS)
            run_access(in, op);
        else if (op->nregions)
            run_fold(in, op);
        else
            for (int64_t i = 0; i < size_of(op->results[0]); i++)
                elements(in, op->results[0])[i] = compute(in, op, i);
        if (op->code != IR_CONST)
            check_claims(in, op->results, op->nresults, op);
    }
}

const char *interpret(const struct ir_kernel *kernel, struct machine *machine)
{
    struct interpreter in = { .kernel = kernel,
                              .machine = machine,
                              .workspace = ARENA_ARRAY(kernel->arena, unsigned char, kernel->workspace_bytes),
                              .elements = ARENA_ARRAY(kernel->arena, uint64_t *, kernel->value_count),
                              .facts = opt_find_facts(kernel) };
    in.varying = opt_find_varying_bits(kernel, in.facts);
    memset(in.workspace, POISON, (size_t)kernel->workspace_bytes);
    run_block(&in, kernel->body);
    return in.fault;
}

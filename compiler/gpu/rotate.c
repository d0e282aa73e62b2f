/* A loop whose iteration j is
 *
 *     s = first(j);  p, scale = work(s);  acc = second(p, load(j), acc * scale)
 *
 * becomes one whose iteration is
 *
 *     s = first(j);  acc = second(p, load(j - 1), acc);  p, scale = work(s);  acc = acc * scale
 *
 * between a first iteration without `second` and a last `second` alone. The same operations meet the same values. */
#include "compiler/gpu/plan.h"
#include "compiler/gpu/rewrite.h"
#include "compiler/ir/build.h"

enum { MAX_LIVE_REGISTERS = 192, MAX_CHAIN = 8 };

struct rotation {
    struct ir_kernel *kernel;
    struct ir_op *loop, *first, *second;
    int place;     /* of the accumulator among the carried values */
    bool *is_late; /* by id: made after `second` is done, since it needs the accumulator or overwrites `p` */
    int value_count;
    struct ir_op *chain[MAX_CHAIN]; /* what makes the right operand of `second`, last first */
    int chain_length;
    struct ir_value **delayed; /* what `second` and the chain take from their iteration */
    int delayed_count;
};

static bool is_inside(const struct rotation *r, const struct ir_value *value)
{
    return defining_block(value) == r->loop->regions[0];
}

static bool has_effects(const struct ir_block *block)
{
    IR_FOR_EACH_OP(op, block) {
        if (ir_is_loop(op) || (ir_op_class(op) == IR_ORDERING && op->code != IR_YIELD) ||
            (ir_op_class(op) == IR_ACCESS && (op->code != IR_LOAD || op->as.access.order != ORDER_WEAK)))
            return true;
        for (int i = 0; i < op->nregions; i++)
            if (has_effects(op->regions[i]))
                return true;
    }
    return false;
}

static bool uses_marked(const struct ir_op *op, const bool *marks)
{
    for (int i = 0; i < op->noperands; i++)
        if (marks[op->operands[i]->id])
            return true;
    for (int i = 0; i < op->nregions; i++)
        IR_FOR_EACH_OP(inner, op->regions[i])
            if (uses_marked(inner, marks))
                return true;
    return false;
}

/* Marks what the loop's body makes from `source`. */
static bool *dependents_of(const struct rotation *r, const struct ir_value *source)
{
    bool *marks = ARENA_ARRAY(r->kernel->arena, bool, r->value_count);
    marks[source->id] = true;
    IR_FOR_EACH_OP(op, r->loop->regions[0])
        for (int i = 0; i < op->nresults; i++)
            marks[op->results[i]->id] |= uses_marked(op, marks);
    return marks;
}

/* A tile that something else also uses would have to be loaded twice. */
static bool find_chain(struct rotation *r, const int *uses)
{
    struct ir_value *value = r->second->operands[MMA_B];
    for (; is_inside(r, value) && value->op && r->chain_length < MAX_CHAIN; value = value->op->operands[0]) {
        if (uses[value->id] > 1)
            return false;
        r->chain[r->chain_length++] = value->op;
        if (opt_is_shape_op(value->op))
            continue;
        for (int i = 0; i < value->op->noperands && value->op->code == IR_LOAD; i++) {
            struct ir_value *operand = value->op->operands[i];
            if (is_inside(r, operand) && (i == ACCESS_VIEW || !is_uniform(operand) || r->is_late[operand->id]))
                return false;
            if (is_inside(r, operand) && !ir_defined_by(operand, IR_CONST))
                ARENA_PUSH(r->kernel->arena, r->delayed, r->delayed_count, operand);
        }
        return value->op->code == IR_LOAD;
    }
    return !is_inside(r, value);
}

static int registers_for(const struct ir_value *tile, int thread_bits)
{
    return (dtype_size(tile->dtype) << index_bit_count(&tile->shape) >> thread_bits) / 4;
}

static bool can_rotate(struct rotation *r, const struct target *target, int thread_bits, const int *uses)
{
    const struct ir_block *body = r->loop->regions[0];
    IR_FOR_EACH_OP(op, body) {
        if (op->code == IR_MMA) {
            r->first = r->second;
            r->second = op;
        }
    }
    if (!r->first || has_effects(body) || !mma_fits_wgmma(target, r->first, thread_bits, false) ||
        !mma_fits_wgmma(target, r->second, thread_bits, false))
        return false;
    struct ir_value *left = r->second->operands[MMA_A], *result = r->second->results[0];
    for (r->place = 0; r->place < r->loop->nresults && body->last->operands[r->place] != result;)
        r->place++;
    int live = registers_for(r->first->results[0], thread_bits) + registers_for(left, thread_bits) +
               registers_for(result, thread_bits);
    if (r->place == r->loop->nresults || uses[result->id] != 1 || live > MAX_LIVE_REGISTERS ||
        !dependents_of(r, r->first->results[0])[left->id])
        return false;

    r->is_late = dependents_of(r, body->args[1 + r->place]);
    IR_FOR_EACH_OP(op, body)
        if (op != r->second && op->nresults && r->is_late[op->results[0]->id] && op->code == IR_MMA)
            return false;
    if (r->is_late[left->id])
        return false;
    r->is_late[left->id] = uses[left->id] == 1 && ir_defined_by(left, IR_CAST);
    ARENA_PUSH(r->kernel->arena, r->delayed, r->delayed_count, left);
    return find_chain(r, uses);
}

static struct ir_value **new_map(const struct rotation *r)
{
    return ARENA_ARRAY(r->kernel->arena, struct ir_value *, r->value_count);
}

static struct ir_value *mapped(struct ir_value *const *map, struct ir_value *value)
{
    return map[value->id] ? map[value->id] : value;
}

/* `state` holds the loop's carried values, the accumulator as `second` takes it, and then the delayed values. */
static struct ir_value *build_second(const struct rotation *r, struct ir_builder *b, struct ir_value *const *state)
{
    struct ir_value **map = new_map(r);
    for (int i = 0; i < r->delayed_count; i++)
        map[r->delayed[i]->id] = state[r->loop->nresults + i];
    for (int i = r->chain_length - 1; i >= 0; i--) {
        for (int j = 0; j < r->chain[i]->noperands; j++)
            if (is_inside(r, r->chain[i]->operands[j]) && ir_defined_by(r->chain[i]->operands[j], IR_CONST))
                ir_clone(b, r->chain[i]->operands[j]->op, map, r->value_count);
        ir_clone(b, r->chain[i], map, r->value_count);
    }
    map[r->second->operands[MMA_ACC]->id] = state[r->place];
    return ir_clone(b, r->second, map, r->value_count)->results[0];
}

static struct ir_value **build_iteration(const struct rotation *r, struct ir_builder *b, struct ir_value *counter,
                                         struct ir_value *const *state, bool is_first)
{
    const struct ir_block *body = r->loop->regions[0];
    struct ir_value **map = new_map(r);
    map[body->args[0]->id] = counter;
    for (int i = 0; i < r->loop->nresults; i++)
        map[body->args[1 + i]->id] = state[i];
    for (int late = 0; late < 2; late++) {
        IR_FOR_EACH_OP(op, body) {
            if (op == r->second || op->code == IR_YIELD || (op->nresults && r->is_late[op->results[0]->id] != late))
                continue;
            ir_clone(b, op, map, r->value_count);
            if (op == r->first && !is_first)
                map[body->args[1 + r->place]->id] = build_second(r, b, state);
        }
    }
    struct ir_value **next = ARENA_ARRAY(r->kernel->arena, struct ir_value *, r->loop->nresults + r->delayed_count);
    for (int i = 0; i < r->loop->nresults; i++)
        next[i] = mapped(map, i == r->place ? r->second->operands[MMA_ACC] : body->last->operands[i]);
    for (int i = 0; i < r->delayed_count; i++)
        next[r->loop->nresults + i] = mapped(map, r->delayed[i]);
    return next;
}

static void build_rotated(const struct rotation *r, struct ir_builder *b)
{
    struct ir_value *trips = r->loop->operands[0], *one = ir_int(b, trips->dtype, 1);
    int count = r->loop->nresults + r->delayed_count;
    struct ir_value **state = build_iteration(r, b, ir_int(b, trips->dtype, 0), r->loop->operands + 1, true);
    struct ir_value *later_trips = ir_binary(b, IR_SUB, ir_binary(b, IR_MAX, trips, one), one);
    struct ir_op *loop = ir_build(b, IR_FOR, &later_trips, 1);
    struct ir_block *body = loop->regions[0];
    ir_add_arg(r->kernel, body, trips->dtype, NULL);
    for (int i = 0; i < count; i++) {
        ir_add_operand(r->kernel, loop, state[i]);
        ir_add_arg(r->kernel, body, state[i]->dtype, &state[i]->shape);
        ir_add_result(r->kernel, loop, state[i]->dtype, &state[i]->shape);
    }
    struct ir_builder inner = ir_builder_at_end(b, body);
    struct ir_value *counter = ir_elementwise(&inner, IR_ADD, trips->dtype, (struct ir_value *[]){ body->args[0], one },
                                              2, &(struct ir_arith){ .no_wrap = true });
    ir_build(&inner, IR_YIELD, build_iteration(r, &inner, counter, body->args + 1, false), count);

    struct ir_value **results = arena_copy(r->kernel->arena, loop->results, count, sizeof *results);
    results[r->place] = build_second(r, b, loop->results);
    ir_build(b, IR_YIELD, results, r->loop->nresults);
}

static void rotate(const struct rotation *r)
{
    struct ir_builder b = ir_builder_before(r->kernel, r->loop);
    struct ir_value *trips = r->loop->operands[0], *runs = ir_binary(&b, IR_LT, ir_int(&b, trips->dtype, 0), trips);
    struct ir_op *guard = ir_build(&b, IR_IF, &runs, 1);
    struct ir_builder then = ir_builder_at_end(&b, guard->regions[0]),
                      otherwise = ir_builder_at_end(&b, guard->regions[1]);
    build_rotated(r, &then);
    ir_build(&otherwise, IR_YIELD, r->loop->operands + 1, r->loop->nresults);
    for (int i = 0; i < r->loop->nresults; i++) {
        struct ir_value *result = r->loop->results[i];
        ir_replace(result, ir_add_result(r->kernel, guard, result->dtype, &result->shape));
    }
    ir_op_erase(r->loop);
    ir_apply_replacements(r->kernel->body);
}

static bool rotate_loops(struct job *job, struct ir_block *block, int thread_bits)
{
    bool changed = false;
    IR_FOR_EACH_OP(op, block) {
        bool has_product = false;
        for (int i = 0; i < op->nregions; i++) {
            IR_FOR_EACH_OP(inner, op->regions[i])
                has_product |= inner->code == IR_MMA;
            changed |= rotate_loops(job, op->regions[i], thread_bits);
        }
        struct rotation r = { .kernel = job->kernel, .loop = op, .value_count = job->kernel->value_count };
        if (op->code == IR_FOR && has_product &&
            can_rotate(&r, &job->target, thread_bits, ir_count_uses(job->kernel))) {
            rotate(&r);
            changed = true;
        }
    }
    return changed;
}

bool gpu_rotate_products(struct job *job, int thread_bits)
{
    return has_wgmma(&job->target) && rotate_loops(job, job->kernel->body, thread_bits);
}

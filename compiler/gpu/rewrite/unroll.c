/* A loop that streams small tiles waits for memory once in each iteration. So
 *
 *     for i in range(n):  x = load(i);  work(x)
 *
 * becomes a loop over groups of iterations, here two,
 *
 *     x0 = load(i);  x1 = load(i + 1);  work(x0);  work(x1)
 *
 * and what is left goes in ever smaller groups. The work keeps its order, so no result changes. A load under
 * a guard that is known in time goes first too, with the guard as its mask. */
#include "compiler/gpu/hw/operands.h"
#include "compiler/gpu/rewrite/rewrite.h"
#include "compiler/gpu/survey.h"

enum {
    MAX_GROUP = 16,
    WORDS_IN_FLIGHT = 40, /* of one thread */
    WORDS_IN_SHORT_LOOPS = 16,
    BLOCK_WORDS = 16384,
    MAX_GROUP_COST = 1536, /* roughly, instructions */
    HEAVY_OP_COST = 8,
    MAX_KERNEL_COST = 8 * MAX_GROUP_COST,
};

enum timing {
    AVAILABLE, /* made outside the loop, or from what is early */
    EARLY,     /* a load that moves, or what it needs */
    LATE,      /* needs an earlier iteration, or memory that the loop writes */
};

struct unroller {
    struct ir_kernel *kernel;
    const struct ir_op *loop;
    int thread_bits, value_count;
    int cost_left; /* so that many loops do not multiply the time to compile */
    int words_in_flight;
    const struct ir_facts *facts;
    enum timing *timings; /* by id */
    struct ir_value **maps[MAX_GROUP];
};

static int elements_per_thread(const struct unroller *u, const struct ir_shape *shape)
{
    return 1 << greater(index_bit_count(shape) - u->thread_bits, 0);
}

static int64_t cost_of(const struct unroller *u, const struct ir_op *op)
{
    bool is_heavy = op->code == IR_MATH || op->code == IR_DIV || op->code == IR_SCAN;
    if (op->code == IR_REDUCE)
        return elements_per_thread(u, &op->operands[0]->shape) + 4 * HEAVY_OP_COST;
    if (ir_op_class(op) == IR_ACCESS)
        return elements_per_thread(u, &op->as.access.shape) + HEAVY_OP_COST;
    if (!op->nresults || opt_is_shape_op(op) || op->code == IR_CONST)
        return 0;
    return elements_per_thread(u, &op->results[0]->shape) * (is_heavy ? HEAVY_OP_COST : 1);
}

/* Gives the cost of an iteration, or zero if no load may pass one. */
static int64_t step_cost(const struct unroller *u, const struct ir_block *body)
{
    int64_t cost = 1;
    IR_WALK(op, body) {
        if (ir_is_loop(op) || op->code == IR_MMA ||
            ir_effects_conflict(ir_own_effects(op), (struct ir_effects){ .flags = FX_READ }))
            return 0;
        if (op->code == IR_ATOMIC && !hw_has_atomic(op->as.access.atomic, op->results[0]->dtype))
            return 0; /* it may be a loop itself */
        cost += cost_of(u, op);
    }
    return cost;
}

static bool is_late(const struct unroller *u, const struct ir_value *value)
{
    return u->timings[value->id] == LATE && !is_made_outside(value, u->loop);
}

/* A promise may hold, and a position be within its tile, only there. */
static bool needs_its_guard(const struct ir_op *op)
{
    return op->code == IR_ASSUME || op->code == IR_EXTRACT || op->code == IR_TAKE;
}

static void find_late(const struct unroller *u, const struct ir_block *block, uint64_t written_aliases, bool all)
{
    IR_FOR_EACH_OP(op, block) {
        bool late = op->code == IR_LOAD
                        ? ir_has_effect(op, FX_ORDERED_ACCESS) || (ir_own_effects(op).read & written_aliases)
                        : !opt_is_simple(op);
        late |= all || (block->owner != u->loop && needs_its_guard(op));
        for (int i = 0; i < op->noperands; i++)
            late |= is_late(u, op->operands[i]);
        for (int i = 0; i < op->nresults; i++)
            u->timings[op->results[i]->id] = late ? LATE : op->code == IR_LOAD ? EARLY : AVAILABLE;
        for (int i = 0; op->code == IR_IF && i < op->nregions; i++)
            find_late(u, op->regions[i], written_aliases, all || is_late(u, op->operands[0]));
    }
}

static bool is_early(const struct unroller *u, const struct ir_op *op)
{
    return op->nresults && u->timings[op->results[0]->id] == EARLY;
}

/* Returns the words that one thread then holds for each iteration. */
static int find_early(const struct unroller *u, const struct ir_block *block)
{
    int words = 0;
    IR_FOR_EACH_OP_REVERSE(op, block) {
        int guarded = op->code == IR_IF ? find_early(u, op->regions[0]) + find_early(u, op->regions[1]) : 0;
        if (!guarded && !is_early(u, op))
            continue;
        words += guarded;
        if (op->code == IR_LOAD)
            words += (elements_per_thread(u, &op->results[0]->shape) * dtype_size(op->results[0]->dtype) + 3) / 4;
        for (int i = 0; i < op->noperands; i++)
            if (!is_made_outside(op->operands[i], u->loop))
                u->timings[op->operands[i]->id] = EARLY;
    }
    return words;
}

static void lift(const struct unroller *u, struct ir_op *op, struct ir_op *branch, bool is_taken)
{
    ir_op_move(op, branch);
    if (op->code == IR_FLOOR_DIV || op->code == IR_MOD)
        op->as.arith.plain = false;
    if (op->code != IR_LOAD)
        return;
    struct ir_builder b = ir_builder_before(u->kernel, op);
    struct ir_value *guard = ir_binary(&b, IR_XOR, branch->operands[0], ir_int(&b, DT_BOOL, !is_taken));
    op->operands[ACCESS_MASK] = ir_binary(&b, IR_AND, op->operands[ACCESS_MASK], guard);
}

/* Takes the early loads out of branches, whose conditions become their masks. */
static bool lift_guarded(const struct unroller *u, struct ir_block *block)
{
    bool changed = false;
    IR_FOR_EACH_OP(branch, block) {
        for (int arm = 0; branch->code == IR_IF && arm < branch->nregions; arm++) {
            lift_guarded(u, branch->regions[arm]);
            for (struct ir_op *op = branch->regions[arm]->first, *next; op; op = next) {
                next = op->next;
                if (op->nresults && (op->results[0]->id >= u->value_count || is_early(u, op))) {
                    lift(u, op, branch, arm == 0);
                    changed = true;
                }
            }
        }
    }
    return changed;
}

static bool only_accumulates(const struct ir_block *body)
{
    IR_FOR_EACH_OP(op, body)
        if (op->code != IR_LOAD && op->code != IR_YIELD && !opt_is_simple(op))
            return false;
    return true;
}

static int choose_group(struct unroller *u, const struct ir_op *loop)
{
    int64_t cost = step_cost(u, loop->regions[0]);
    if (!cost || dtype_size(loop->operands[0]->dtype) < 4)
        return 1;
    u->loop = loop;
    for (int i = 0; i < loop->nresults; i++)
        u->timings[ir_carried_arg(loop, i)->id] = LATE;
    find_late(u, loop->regions[0], ir_block_effects(loop->regions[0]).written, false);
    int words = find_early(u, loop->regions[0]), hint = u->kernel->hints.num_stages;
    if (!words)
        return 1;
    int steps = u->words_in_flight / words;
    /* Left alone, the assembler saves registers by waiting for each load before the next. */
    if (steps == 1 && 2 * words <= BLOCK_WORDS >> u->thread_bits && only_accumulates(loop->regions[0]))
        steps = 2;
    int64_t most = lesser(hint > 0 ? hint : steps, lesser(MAX_GROUP_COST, u->cost_left / 2) / cost);
    most = lesser(most, u->facts[loop->operands[0]->id].max);
    int group = (int)highest_bit((uint32_t)greater(lesser(most, MAX_GROUP), 1));
    u->cost_left -= 2 * (group - 1) * (int)cost;
    return group;
}

static struct ir_value *exact(struct ir_builder *b, enum ir_opcode code, struct ir_value *x, struct ir_value *y)
{
    return ir_elementwise(b, code, x->dtype, (struct ir_value *[]){ x, y }, 2, &(struct ir_arith){ .no_wrap = true });
}

/* Fills the rest of a region with `size` iterations from `start`. */
static void build_group(const struct unroller *u, struct ir_builder b, const struct ir_op *loop, struct ir_value *start,
                        int size, struct ir_value **carried)
{
    const struct ir_block *body = loop->regions[0];
    for (int i = 0; i < size; i++)
        u->maps[i][body->args[0]->id] = exact(&b, IR_ADD, start, ir_int(&b, start->dtype, i));
    /* Op by op, so that loads which need other loads also go out together. */
    IR_FOR_EACH_OP(op, body)
        for (int i = 0; i < size && is_early(u, op); i++)
            ir_clone(&b, op, u->maps[i], u->value_count);

    /* This always holds. With no branch in their way, ptxas moves the loads back down to save registers. */
    struct ir_builder outer = b;
    struct ir_value *runs = ir_binary(&b, IR_LT, u->maps[size - 1][body->args[0]->id], loop->operands[0]);
    struct ir_op *work = ir_begin_if(&b, size > 1 ? runs : ir_int(&b, DT_BOOL, true), carried, loop->nresults);
    for (int i = 0; i < size; i++) {
        for (int j = 0; j < loop->nresults; j++)
            u->maps[i][ir_carried_arg(loop, j)->id] = carried[j];
        IR_FOR_EACH_OP(op, body)
            if (!is_early(u, op))
                ir_clone(&b, op, u->maps[i], u->value_count);
        carried = b.block->last->operands;
        if (i + 1 < size)
            ir_op_erase(b.block->last);
    }
    ir_build(&outer, IR_YIELD, work->results, loop->nresults);
}

static void unroll(const struct unroller *u, struct ir_op *loop, int group)
{
    struct ir_builder b = ir_builder_before(u->kernel, loop);
    enum dtype dtype = loop->operands[0]->dtype;
    struct ir_value *zero = ir_int(&b, dtype, 0), *trips = ir_binary(&b, IR_MAX, loop->operands[0], zero);
    struct ir_value *step = ir_int(&b, dtype, group), *groups = ir_binary(&b, IR_FLOOR_DIV, trips, step);
    struct ir_builder inner = b;
    struct ir_op *part = ir_begin_loop(&inner, groups, loop->operands + 1, loop->nresults);
    struct ir_value *start = exact(&inner, IR_MUL, inner.block->args[0], step);
    build_group(u, inner, loop, start, group, inner.block->args + 1);

    for (int size = group / 2; size; size /= 2) {
        struct ir_value **carried = part->results, *is_left = ir_binary(&b, IR_AND, trips, ir_int(&b, dtype, size));
        start = ir_binary(&b, IR_AND, trips, ir_int(&b, dtype, -2 * size));
        inner = b;
        part = ir_begin_if(&inner, ir_binary(&b, IR_NE, is_left, zero), carried, loop->nresults);
        build_group(u, inner, loop, start, size, carried);
    }
    for (int i = 0; i < loop->nresults; i++)
        ir_replace(loop->results[i], part->results[i]);
    ir_op_erase(loop);
}

/* A kernel that makes several passes mostly has many blocks and short loops, where spare registers are worth more. */
static int choose_words(const struct ir_kernel *kernel, int thread_bits)
{
    int loops = 0;
    IR_FOR_EACH_OP(op, kernel->body)
        loops += op->code == IR_FOR;
    return (int)lesser(loops > 1 ? WORDS_IN_SHORT_LOOPS : WORDS_IN_FLIGHT, BLOCK_WORDS >> thread_bits);
}

static struct unroller open_unroller(struct ir_kernel *kernel)
{
    int thread_bits = consumer_thread_bits(kernel);
    return (struct unroller){ .kernel = kernel,
                              .thread_bits = thread_bits,
                              .value_count = kernel->value_count,
                              .cost_left = MAX_KERNEL_COST,
                              .words_in_flight = choose_words(kernel, thread_bits),
                              .facts = opt_find_facts(kernel),
                              .timings = ARENA_ARRAY(kernel->arena, enum timing, kernel->value_count) };
}

bool gpu_unroll_loads(struct job *job)
{
    struct ir_kernel *kernel = job->kernel;
    struct unroller u = open_unroller(kernel);
    bool changed = false;
    IR_WALK(op, kernel->body)
        if (op->code == IR_FOR && choose_group(&u, op) > 1)
            changed |= lift_guarded(&u, op->regions[0]);
    if (changed)
        u = open_unroller(kernel);
    u.cost_left = MAX_KERNEL_COST;
    for (struct ir_op *op = kernel->body->first, *next; op; op = next) {
        int group = op->code == IR_FOR ? choose_group(&u, op) : 1;
        next = (group > 1 ? ir_walk_past : ir_walk_next)(op, kernel->body);
        if (group == 1)
            continue;
        for (int i = 0; i < group; i++)
            if (!u.maps[i])
                u.maps[i] = ARENA_ARRAY(kernel->arena, struct ir_value *, u.value_count);
        unroll(&u, op, group);
        changed = true;
    }
    ir_apply_replacements(kernel->body);
    return changed;
}

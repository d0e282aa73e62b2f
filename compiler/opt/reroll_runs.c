/* Turns a long run of steps that repeat the same ops, as `static_iter` makes, back into a loop. A GPU's assembler takes
 * worse than linear time over such code, and it outgrows the instruction cache. Shorter runs stay as they were written.
 *
 * Folding and CSE leave the arithmetic on indices different in each step, so only a block's "members" must repeat: the
 * ops with effects or regions, the ops in those regions, and the work on their tiles. The rest is rolled on demand. */
#include "base/bits.h"
#include "compiler/opt/passes.h"
#include "compiler/opt/series.h"

enum {
    MIN_STEPS = 8,
    MAX_PERIOD = 256,
    MAX_FAILURES = 64, /* in one block */
    MIN_WEIGHT = 8192, /* roughly, in instructions */
    MMA_WEIGHT = 256,
    ACCESS_FACTOR = 2,
    MATH_FACTOR = 8,
    THREADS = 128,
    MAX_REGISTERS = 32, /* for one tile: a larger one gets more threads, or is split */
    VECTOR_BYTES = 16,
};

struct member {
    struct ir_op *op; /* whose mark is its index */
    uint64_t hash;
    int64_t weight_before;
};

struct members {
    struct ir_kernel *kernel;
    struct ir_block *block;
    struct member *all; /* in the order of a walk, and then one with no op */
    int count, failures;
    const struct ir_facts *facts;
};

/* An op that is no member but follows from one of the run has the run's `tainted` as its note. */
struct run {
    struct roller r;
    const struct members *members;
    int first, period;
    struct ir_op *loop, **copies;
    struct ir_value **yielded;
    int yielded_count;
    char tainted;
};

static int64_t share_of(const struct ir_shape *shape, int64_t most)
{
    return lesser(most, 1 + (ir_shape_size(shape) - 1) / THREADS);
}

/* As if a thread held `most` elements of a tile at the most. */
static int64_t weight_of(const struct ir_op *op, int64_t most)
{
    if (op->code == IR_MMA)
        return MMA_WEIGHT;
    if (ir_op_class(op) == IR_ACCESS)
        return share_of(&op->as.access.shape, most) * ACCESS_FACTOR;
    if (ir_op_class(op) != IR_ELEMENTWISE && op->code != IR_REDUCE && op->code != IR_SCAN)
        return 0;
    return share_of(&op->operands[0]->shape, most) * (op->code == IR_MATH || op->code == IR_DIV ? MATH_FACTOR : 1);
}

static struct ir_op *definer(const struct ir_value *value)
{
    return value->op ? value->op : value->block->owner;
}

/* -1 if it is no member. */
static int index_of(const struct members *m, const struct ir_op *op)
{
    return op && op->mark >= 0 && op->mark < m->count && m->all[op->mark].op == op ? op->mark : -1;
}

static bool is_member(const struct members *m, const struct ir_op *op)
{
    if (op->block != m->block)
        return op->code != IR_CONST;
    if (!opt_is_simple(op) || op->code == IR_MMA)
        return op->code != IR_YIELD;
    const struct ir_value *result = op->results[0];
    if (op->code == IR_VIEW || (!result->shape.rank && !dtype_is_float(result->dtype) && op->code != IR_RESHAPE))
        return false;
    for (int i = 0; i < op->noperands; i++) {
        const struct ir_value *operand = op->operands[i];
        bool is_outer = ir_defining_block(operand) != m->block || !operand->op;
        if (is_outer ? dtype_is_float(operand->dtype) && !ir_defined_by(operand, IR_CONST)
                     : index_of(m, operand->op) >= 0)
            return true;
    }
    return false;
}

/* Returns whether they weigh enough to hold a run. */
static bool find_members(struct members *m)
{
    int64_t weight = 0;
    m->all = NULL;
    m->count = 0;
    IR_WALK(op, m->block) {
        if (!is_member(m, op))
            continue;
        op->mark = m->count;
        ARENA_PUSH(m->kernel->arena, m->all, m->count, ((struct member){ op, 0, weight }));
        weight += weight_of(op, MAX_REGISTERS);
    }
    ARENA_PUSH(m->kernel->arena, m->all, m->count, ((struct member){ NULL, 0, weight }));
    m->count--;
    if (weight < MIN_WEIGHT)
        return false;
    for (int i = 0; i < m->count; i++)
        m->all[i].hash = series_hash_op(m->all[i].op) + (m->all[i].op->block == m->block);
    m->facts = NULL;
    return true;
}

static struct ir_op *member_at(const struct run *run, int step, int place)
{
    return run->members->all[run->first + step * run->period + place].op;
}

/* Among the run's members; negative if the value does not come from one. */
static int position_of(const struct run *run, const struct ir_value *value)
{
    int position = index_of(run->members, definer(value)) - run->first;
    return position < run->period * run->r.steps ? position : -1;
}

static bool follows_from_run(const struct run *run, const struct ir_value *value)
{
    return position_of(run, value) >= 0 || (value->op && value->op->note == &run->tainted);
}

/* What corresponds to `value` in an op that is like its definer. */
static struct ir_value *counterpart(const struct ir_value *value, const struct ir_op *op)
{
    if (value->op)
        return op->results[value->index];
    return op->regions[value->block != value->block->owner->regions[0]]->args[value->index];
}

/* Has the loop carry a value of the last step, and gives the argument. `first` is NULL if nothing reads it. */
static struct ir_value *carry(struct run *run, struct ir_value *first, struct ir_value *last)
{
    struct ir_builder b = ir_builder_before(run->members->kernel, run->loop);
    if (!first || ir_defined_by(first, IR_CONST)) /* which may lie in a region of the first step */
        first = ir_const(&b, last->dtype, &last->shape, first ? first->op->as.bits : 0);
    ARENA_PUSH(run->members->kernel->arena, run->yielded, run->yielded_count, last);
    return ir_add_carried(run->members->kernel, run->loop, first);
}

/* Takes the series in which each step has its own member's value, or that of the step before. */
static bool claim(struct roller *r, struct series *series)
{
    struct run *run = (struct run *)r;
    struct ir_value **values = series->values, *second = values[1];
    int position = position_of(run, second), place = position % run->period, lag = position < run->period;
    if (position < 0)
        return second == values[0] && follows_from_run(run, second);
    for (int step = lag; step < r->steps; step++) {
        const struct ir_op *op = member_at(run, step - lag, place);
        if (definer(values[step]) != op || !series_ops_are_alike(op, definer(second)) ||
            values[step] != counterpart(second, op))
            return true;
    }
    if (!lag)
        series->rolled = counterpart(second, run->copies[place]);
    else if (!follows_from_run(run, values[0]))
        series->rolled = carry(run, values[0], counterpart(second, member_at(run, r->steps - 1, place)));
    return true;
}

/* Where an extract's position is not constant, picking costs as much as an op on the whole tile. */
static bool picks_too_much(const struct run *run)
{
    int64_t work = 0, picking = 0;
    for (int place = 0; place < run->period; place++) {
        const struct ir_op *op = member_at(run, 0, place), *copy = run->copies[place];
        bool is_picked = false;
        for (int i = 1; op->code == IR_EXTRACT && i < op->noperands; i++)
            is_picked |= ir_defined_by(op->operands[i], IR_CONST) && !ir_defined_by(copy->operands[i], IR_CONST);
        picking += is_picked ? share_of(&op->operands[0]->shape, INT64_MAX) : 0;
        work += weight_of(op, INT64_MAX);
    }
    return picking > work / 2;
}

/* A loop would forget which steps' accesses are aligned. A longer step, such as a row of a stencil, may be fine. */
static bool differ_in_alignment(const struct run *run, struct ir_op *const *ops)
{
    if (ir_op_class(ops[0]) != IR_ACCESS || !ops[0]->as.access.shape.rank)
        return false;
    int64_t full = VECTOR_BYTES / dtype_size(ops[0]->operands[ACCESS_VIEW]->dtype), divisors = 0;
    for (int i = 0; i < run->r.steps && ops[i]->noperands > ACCESS_FIRST_INDEX; i++)
        divisors |= lesser(full, run->members->facts[ops[i]->operands[ops[i]->noperands - 1]->id].divisor);
    return divisors & (divisors - 1);
}

static bool roll_members(struct run *run)
{
    const struct members *m = run->members;
    struct roller *r = &run->r;
    struct ir_op **ops = ARENA_ARRAY(m->kernel->arena, struct ir_op *, r->steps);
    for (int place = 0; place < run->period; place++) {
        for (int step = 0; step < r->steps; step++)
            ops[step] = member_at(run, step, place);
        const struct ir_block *home = ops[0]->block;
        if (home == m->block)
            r->b.before = NULL;
        r->budget = OPT_SEARCH_BUDGET;
        struct ir_op *copy = run->copies[place] = series_roll_ops(r, ops);
        if (!copy || differ_in_alignment(run, ops))
            return false;
        if (home == m->block) {
            r->b.before = copy; /* what its regions need is built outside them, where later ops can share it */
        } else {
            ir_op_erase(copy);
            ir_op_insert(copy, run->copies[home->owner->mark - run->first]->regions[home != home->owner->regions[0]],
                         NULL);
        }
    }
    r->b.before = NULL;
    return !picks_too_much(run);
}

/* Notes the tainted ops, which go with the members. Returns whether what comes later needs only the last step's. */
static bool note_tainted(struct run *run)
{
    const struct members *m = run->members;
    bool is_past = false;
    for (struct ir_op *op = member_at(run, 0, 0); op; op = ir_walk_next(op, m->block)) {
        is_past |= op == run->loop;
        for (int i = 0; i < op->noperands && (is_past || index_of(m, op) < 0); i++) {
            if (!follows_from_run(run, op->operands[i]))
                continue;
            if (!is_past)
                op->note = &run->tainted;
            else if (position_of(run, op->operands[i]) < (run->r.steps - 1) * run->period)
                return false;
        }
    }
    return true;
}

static struct ir_value *result_for(struct run *run, struct ir_value *last)
{
    int index = 0;
    while (index < run->yielded_count && run->yielded[index] != last)
        index++;
    if (index == run->yielded_count)
        carry(run, NULL, last);
    return run->loop->results[index];
}

static void replace_run(struct run *run)
{
    const struct members *m = run->members;
    for (struct ir_op *op = run->loop->next; op; op = ir_walk_next(op, m->block))
        for (int i = 0; i < op->noperands; i++)
            if (position_of(run, op->operands[i]) >= 0)
                op->operands[i] = result_for(run, op->operands[i]);
    for (int i = 0; i < run->yielded_count; i++)
        run->yielded[i] = counterpart(run->yielded[i], run->copies[position_of(run, run->yielded[i]) % run->period]);
    ir_end_region(&run->r.b, run->yielded, run->yielded_count);
    for (struct ir_op *op = member_at(run, 0, 0); op != run->loop; op = op->next)
        if (index_of(m, op) >= 0 || op->note == &run->tainted)
            ir_op_erase(op);
}

static bool roll_run(struct members *m, int first, int period, int steps)
{
    int end = first + period * steps;
    if (steps < MIN_STEPS || (end < m->count && m->all[end].op->block != m->block))
        return false;
    if (!m->facts)
        m->facts = opt_find_facts(m->kernel);
    struct ir_op *last = ir_ancestor_in(m->block, m->all[end - 1].op);
    struct run *run = ARENA_NEW(m->kernel->arena, struct run);
    *run = (struct run){ .members = m, .first = first, .period = period };
    run->r = (struct roller){ ir_builder_before(m->kernel, last->next), .steps = steps, .claim = claim };
    run->copies = ARENA_ARRAY(m->kernel->arena, struct ir_op *, period);
    run->loop = ir_begin_loop(&run->r.b, ir_int(&run->r.b, DT_I32, steps), NULL, 0);
    run->loop->location = last->location;
    run->r.counter = run->loop->regions[0]->args[0];
    if (note_tainted(run) && roll_members(run)) {
        replace_run(run);
        return true;
    }
    ir_op_erase(run->loop);
    return false;
}

/* Where a step had best begin: where the least is live, and not within a multiply-add. -1 if all are in regions. */
static int best_cut(const struct members *m, int first, int period)
{
    int reach[MAX_PERIOD] = { 0 }, best = -1;
    int64_t live[MAX_PERIOD] = { 0 };
    for (int user = first + 2 * period; user < first + 3 * period; user++) {
        for (int i = 0; i < m->all[user].op->noperands; i++) {
            const struct ir_value *value = m->all[user].op->operands[i];
            int source = index_of(m, definer(value));
            if (source < first + period)
                continue;
            int64_t cost = ir_shape_size(&value->shape) * dtype_size(value->dtype) << !!ir_defined_by(value, IR_MUL);
            for (int *covered = &reach[(source - first) % period]; source + *covered < user;)
                live[(source + ++*covered - first) % period] += cost;
        }
    }
    for (int place = 0; place < period; place++)
        if (m->all[first + place].op->block == m->block && (best < 0 || live[place] < live[best]))
            best = place;
    return best;
}

/* Folding often leaves the first or the last step a little different. */
static bool roll_stretch(struct members *m, int first, int end, int period)
{
    int cut = best_cut(m, first, period), steps = (end - first - cut) / period;
    for (int skip = 0; cut >= 0 && skip < 4; skip++) {
        int head = skip & 1, tail = skip >> 1;
        if (roll_run(m, first + cut + head * period, period, steps - head - tail))
            return true;
    }
    m->failures++;
    return false;
}

static bool is_long(const struct members *m, int first, int end, int period)
{
    return end - first >= period * MIN_STEPS && m->all[end].weight_before - m->all[first].weight_before >= MIN_WEIGHT;
}

static bool roll_one(struct members *m)
{
    for (int period = 1; period <= lesser(MAX_PERIOD, m->count / MIN_STEPS); period++) {
        for (int first = 0, at = 0; first + period < m->count && m->failures < MAX_FAILURES; first = ++at) {
            while (at + period < m->count && m->all[at].hash == m->all[at + period].hash)
                at++;
            if (is_long(m, first, at + period, period) && roll_stretch(m, first, at + period, period))
                return true;
        }
    }
    return false;
}

static bool roll_block(struct ir_kernel *kernel, struct ir_block *block)
{
    struct members m = { .kernel = kernel, .block = block };
    int length = 0;
    IR_FOR_EACH_OP(op, block)
        length++;
    bool changed = false;
    while (length > MIN_STEPS && find_members(&m) && roll_one(&m))
        changed = true;
    return changed;
}

bool opt_reroll_runs(struct ir_kernel *kernel)
{
    bool changed = false;
    IR_WALK(op, kernel->body)
        if (op->code == IR_YIELD)
            changed |= roll_block(kernel, op->block);
    if (changed)
        opt_simplify(kernel);
    return changed;
}

/* A loop whose accumulators are too many for the registers, such as attention's over 256 queries, mostly treats their
 * rows or their columns alike. The whole kernel then runs twice, each time for half of those.
 *
 * Each write names the index bit that it does without. That demand goes back through the ops, and what it reaches is
 * made at half the size. */
#include "compiler/gpu/layout/access.h"
#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/resources.h"
#include "compiler/gpu/rewrite/rewrite.h"
#include "compiler/ir/build.h"
#include "compiler/ir/effects.h"
#include "compiler/opt/live.h"

enum { MAX_HELD_REGISTERS = 200, MAX_HALVINGS = 3 };

struct demand {
    uint32_t bit; /* the top one of an axis; zero if no half is wanted */
    bool whole;
};

struct halver {
    const struct survey *s;
    int extent;             /* of the axis that is halved */
    struct demand *demands; /* by id, as is the next */
    struct ir_value **halves;
    bool changed, failed;
};

/* An MMA's loop that carries more than one lone sum, which splitting large tiles deals with, and has no room for it. */
static const struct ir_op *crowded_mma(const struct ir_kernel *kernel)
{
    const struct needed *needed = opt_find_needed(kernel);
    int word_bits = choose_thread_bits(kernel) + 2;
    IR_WALK(mma, kernel->body) {
        const struct ir_op *loop = mma->code == IR_MMA ? ir_enclosing_loop(mma->block) : NULL;
        int own = loop ? held_bytes(needed, mma->results[0]) >> word_bits : 0, held = 0;
        for (int i = 0; loop && i < loop->nresults; i++)
            held += held_bytes(needed, loop->results[i]) >> word_bits;
        held += loop && ir_defined_by(mma->operands[MMA_ACC], IR_CONST) ? own : 0;
        if (held > MAX_HELD_REGISTERS && held > own)
            return mma;
    }
    return NULL;
}

/* The largest tile of a loop with no MMA, if it carries several that take half of an SM's registers. */
static const struct ir_value *crowded_sum(const struct ir_kernel *kernel)
{
    const struct needed *needed = opt_find_needed(kernel);
    const struct ir_value *crowded = NULL;
    IR_WALK(op, kernel->body) {
        const struct ir_value *largest = NULL;
        int64_t words = 0;
        if (op->code == IR_MMA)
            return NULL;
        for (int i = 0; ir_is_loop(op) && i < op->nresults; i++) {
            words += held_bytes(needed, op->results[i]) / 4;
            largest = largest && tile_bytes(largest) >= tile_bytes(op->results[i]) ? largest : op->results[i];
        }
        if (words >= SM_REGISTERS / 2 && largest->shape.rank > 1 && tile_bytes(largest) / 4 <= words / 2)
            crowded = largest;
    }
    return crowded;
}

static uint32_t top_bit(const struct ir_shape *shape, int axis)
{
    return highest_bit(ir_axis_bits(shape, axis));
}

static uint32_t written_bit(const struct halver *h, const struct ir_op *store)
{
    for (int axis = 0; axis < store->as.access.shape.rank; axis++)
        if (store->as.access.shape.dims[axis] == h->extent)
            return top_bit(&store->as.access.shape, axis);
    return 0;
}

/* The bit of an operand that the op needs half of, to give half of `wanted`; zero for all of it. */
static uint32_t operand_bit(struct halver *h, const struct ir_op *op, int operand, uint32_t wanted)
{
    const struct ir_shape *shape = &op->operands[operand]->shape;
    if (!wanted || is_uniform(op->operands[operand]))
        return 0;
    if (opt_is_shape_op(op)) {
        struct linear_map map = map_to_operand(op);
        return map_apply(&map, wanted);
    }
    int axis = axis_of_bit(op->nresults ? &op->results[0]->shape : shape, wanted);
    if (op->code == IR_MMA) /* A has no columns of the result, and B no rows */
        return operand != MMA_ACC && axis == shape->rank - 1 - operand ? 0 : top_bit(shape, axis);
    if (op->code == IR_REDUCE) {
        struct linear_map kept = map_keeping(index_bit_count(shape), ~ir_axis_bits(shape, op->as.fold.axis));
        struct linear_map back = map_inverse(&kept, index_bit_count(&op->results[0]->shape));
        return map_apply(&back, wanted);
    }
    h->failed |= op->code == IR_SCAN ? axis == op->as.fold.axis
                                     : ir_op_class(op) != IR_ELEMENTWISE && ir_op_class(op) != IR_ACCESS;
    return wanted;
}

static void demand(struct halver *h, const struct ir_value *value, uint32_t wanted)
{
    struct demand *d = &h->demands[value->id], before = *d;
    if (ir_defined_by(value, IR_CONST))
        return;
    h->failed |= wanted && ((d->bit && d->bit != wanted) || ir_defined_by(value, IR_TABLE) ||
                            wanted != top_bit(&value->shape, axis_of_bit(&value->shape, wanted)));
    d->whole |= !wanted;
    d->bit |= wanted;
    h->changed |= d->bit != before.bit || d->whole != before.whole;
}

static void pass_on(struct halver *h, const struct ir_value *from, const struct ir_value *to)
{
    if (h->demands[from->id].bit)
        demand(h, to, h->demands[from->id].bit);
    if (h->demands[from->id].whole)
        demand(h, to, 0);
}

/* A loop or a branch runs once, so each of its values has one size. */
static void demand_through_control(struct halver *h, const struct ir_op *op)
{
    demand(h, (op->code == IR_LOOP ? op->regions[0]->last : op)->operands[0], 0);
    for (int i = 0; i < op->nresults; i++) {
        const struct ir_value *result = op->results[i];
        if (ir_is_loop(op)) {
            pass_on(h, ir_carried_arg(op, i), result);
            pass_on(h, result, ir_carried_arg(op, i));
        }
        pass_on(h, result, *ir_yielded(op->regions[0], i));
        pass_on(h, result, ir_is_loop(op) ? *ir_carried_first(op, i) : *ir_yielded(op->regions[1], i));
        h->failed |= h->demands[result->id].bit && h->demands[result->id].whole;
    }
}

static struct demand demand_on(struct halver *h, const struct ir_op *op)
{
    struct demand all = { op->code == IR_STORE ? written_bit(h, op) : 0, op->code == IR_YIELD };
    h->failed |= op->code == IR_STORE && !all.bit;
    for (int i = 0; i < op->nresults; i++) {
        struct demand one = h->demands[op->results[i]->id];
        h->failed |= all.bit && one.bit && all.bit != one.bit;
        all = (struct demand){ all.bit ? all.bit : one.bit, all.whole || one.whole };
    }
    return all;
}

static bool find_demands(struct halver *h)
{
    for (h->changed = true; h->changed && !h->failed;) {
        h->changed = false;
        for (int position = h->s->op_count - 1; position >= 0 && !h->failed; position--) {
            const struct ir_op *op = h->s->ops[position], *owner = op->block->owner;
            if (ir_op_class(op) == IR_CONTROL)
                demand_through_control(h, op);
            if (ir_op_class(op) == IR_CONTROL || (op->code == IR_YIELD && (!owner || ir_op_class(owner) == IR_CONTROL)))
                continue;
            struct demand d = demand_on(h, op);
            for (int i = 0; i < op->noperands; i++) {
                if (d.bit)
                    demand(h, op->operands[i], operand_bit(h, op, i, d.bit));
                if (d.whole)
                    demand(h, op->operands[i], 0);
            }
        }
    }
    return !h->failed;
}

static struct ir_shape halved(struct ir_shape shape, uint32_t wanted)
{
    shape.dims[axis_of_bit(&shape, wanted)] /= 2;
    return shape;
}

static struct ir_value *half_of(const struct halver *h, struct ir_builder *b, struct ir_value *value, uint32_t wanted)
{
    if (!wanted || !ir_defined_by(value, IR_CONST))
        return wanted ? h->halves[value->id] : value;
    struct ir_shape shape = halved(value->shape, wanted);
    return ir_const(b, value->dtype, &shape, value->op->as.bits);
}

/* `positions` moved on to the half that is in hand. */
static struct ir_value *shifted(struct ir_builder *b, struct ir_value *positions, struct ir_value *step, int half)
{
    struct ir_value *offset = ir_cast(b, ir_binary(b, IR_MUL, step, ir_int(b, DT_I32, half)), positions->dtype);
    return ir_binary(b, IR_ADD, positions, offset);
}

static void halve_access(struct ir_builder *b, struct ir_op *access, int axis, struct ir_value *step)
{
    struct ir_shape live = *ir_access_live(access);
    int half = access->as.access.shape.dims[axis] /= 2;
    if (live.dims[axis] < 2 * half) {
        struct ir_builder before = ir_builder_before(b->kernel, access);
        limit_access(b->kernel, access, axis, shifted(&before, ir_int(&before, DT_I32, live.dims[axis]), step, -half));
    }
    live.dims[axis] = half;
    set_access_live(access, &live);
}

static void halve_op(struct halver *h, struct ir_op *op, uint32_t wanted, struct ir_value *step)
{
    struct ir_builder b = ir_builder_before(h->s->kernel, op);
    const struct ir_shape whole = op->nresults ? op->results[0]->shape : op->as.access.shape,
                          shape = halved(whole, wanted);
    int axis = axis_of_bit(&whole, wanted);
    struct ir_value **operands = arena_copy(h->s->arena, op->operands, op->noperands, sizeof *operands);
    for (int i = 0; i < op->noperands; i++) {
        operands[i] = half_of(h, &b, operands[i], operand_bit(h, op, i, wanted));
        if (ir_op_class(op) == IR_ACCESS && i >= ACCESS_FIRST_INDEX &&
            op->as.access.along[i - ACCESS_FIRST_INDEX] == axis)
            operands[i] = shifted(&b, operands[i], step, shape.dims[axis]);
    }
    int count = h->s->kernel->value_count;
    struct ir_op *copy = ir_clone(&b, op, op->nregions ? ARENA_ARRAY(h->s->arena, struct ir_value *, count) : NULL,
                                  op->nregions ? count : 0);
    for (int i = 0; i < op->noperands; i++)
        copy->operands[i] = operands[i];
    if (ir_op_class(op) == IR_ACCESS)
        halve_access(&b, copy, axis, step);
    for (int i = 0; i < op->nresults; i++) {
        copy->results[i]->shape = shape;
        h->halves[op->results[i]->id] = copy->results[i];
    }
    if (op->code == IR_IOTA && op->as.axis == axis)
        h->halves[op->results[0]->id] = shifted(&b, copy->results[0], step, shape.dims[axis]);
    if (op->code == IR_STORE)
        ir_op_erase(op);
}

/* A loop or a branch gains a half of each value beside the whole, which then dies. */
static void halve_control(struct halver *h, struct ir_op *op, const struct ir_op *yield)
{
    struct ir_kernel *kernel = h->s->kernel;
    for (int i = 0; i < op->mark; i++) {
        struct ir_value *result = op->results[i];
        uint32_t wanted = h->demands[result->id].bit;
        struct ir_builder b = ir_builder_before(kernel, yield ? yield->block->last : op);
        if (wanted && yield) {
            ir_add_operand(kernel, b.before, half_of(h, &b, *ir_yielded(yield->block, i), wanted));
        } else if (wanted && ir_is_loop(op)) {
            h->halves[ir_carried_arg(op, i)->id] =
                ir_add_carried(kernel, op, half_of(h, &b, *ir_carried_first(op, i), wanted));
            h->halves[result->id] = op->results[op->nresults - 1];
        } else if (wanted) {
            struct ir_shape shape = halved(result->shape, wanted);
            h->halves[result->id] = ir_add_result(kernel, op, result->dtype, &shape);
        }
    }
}

static void halve_kernel(struct halver *h)
{
    const struct survey *s = h->s;
    struct ir_op *first = s->kernel->body->first;
    struct ir_builder b = ir_builder_before(s->kernel, first);
    struct ir_value *step = ir_begin_loop(&b, ir_int(&b, DT_I32, 2), NULL, 0)->regions[0]->args[0];
    ir_adopt_body(&b, first, NULL);
    ir_end_region(&b, NULL, 0);
    h->halves = ARENA_ARRAY(s->arena, struct ir_value *, s->kernel->value_count);
    for (int i = 0; i < s->op_count - 1; i++) {
        struct ir_op *op = s->ops[i], *owner = op->block->owner;
        if (ir_op_class(op) == IR_CONTROL) {
            op->mark = op->nresults;
            halve_control(h, op, NULL);
        } else if (op->code == IR_YIELD && ir_op_class(owner) == IR_CONTROL) {
            halve_control(h, owner, op);
        } else if (demand_on(h, op).bit) {
            halve_op(h, op, demand_on(h, op).bit, step);
        }
    }
    opt_dce(s->kernel);
    opt_simplify(s->kernel);
}

/* Whether the second run can neither see the first's stores nor land on them. */
static bool runs_are_independent(const struct survey *s)
{
    uint64_t read = ir_block_effects(s->kernel->body).read, written = 0;
    IR_WALK(op, s->kernel->body) {
        struct ir_effects own = ir_own_effects(op);
        if (own.flags && own.flags != FX_READ && own.flags != FX_WRITE)
            return false;
        if (own.written &&
            (op->code != IR_STORE || (own.written & (read | written)) || ir_access_view(op)->as.view.self_overlap ||
             (ir_enclosing_loop(op->block) && !(access_is_on_grid(s, op) && access_has_fixed_view(op)))))
            return false;
        written |= own.written;
    }
    return true;
}

static bool halve_once(struct job *job)
{
    const struct ir_op *mma = crowded_mma(job->kernel);
    const struct ir_value *tile = mma ? mma->results[0] : crowded_sum(job->kernel);
    const struct survey *s = tile ? survey_kernel(job, SURVEY_FACTS) : NULL;
    if (!tile || !runs_are_independent(s))
        return false;
    const struct ir_shape *shape = &tile->shape;
    int rows = shape->dims[shape->rank - 2], columns = shape->dims[shape->rank - 1];
    const int extents[] = { (int)greater(rows, columns), (int)lesser(rows, columns) };
    for (int i = 0; i < 2 && extents[i] > WGMMA_M; i++) {
        struct halver h = { s, extents[i], .demands = ARENA_ARRAY(s->arena, struct demand, s->kernel->value_count) };
        if (find_demands(&h) && !h.demands[tile->id].whole) {
            halve_kernel(&h);
            return true;
        }
    }
    return false;
}

bool gpu_halve_block(struct job *job)
{
    int count = 0;
    while (count < MAX_HALVINGS && halve_once(job))
        count++;
    return count;
}

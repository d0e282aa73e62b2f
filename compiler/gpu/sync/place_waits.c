/* A stage is waited for before its first use, and released once nothing reads it. A wgmma is waited for as late as
 * possible: when its result is needed, or something that it reads is about to be overwritten. */
#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/lower/edit.h"
#include "compiler/gpu/sync/hazards.h"
#include "compiler/gpu/sync/sync.h"

enum { MAX_RUNNING = 4, STEPS_TO_RUN_ON = 3 };

/* The stages that an op is the first or the last of its block to use; it is the op's note. */
struct stage_uses {
    struct ir_value **first, **last;
    int first_count, last_count;
};

struct running {
    struct ir_op *op;
    struct ir_value *result; /* NULL once a later one has taken it as its accumulator */
};

struct waiter {
    const struct survey *s;
    struct running running[MAX_RUNNING];
    int running_count;
    struct ir_value **held; /* stages past their last use that a running wgmma still reads */
    int held_count;
    int *take_numbers, takes; /* by id, in program order */
    int waits;
};

static struct stage_uses *uses_at(const struct survey *s, struct ir_op *op)
{
    return op->note = op->note ? op->note : ARENA_NEW(s->arena, struct stage_uses);
}

static void find_stage_uses(const struct survey *s, struct ir_op *take)
{
    struct ir_op *first = NULL, *last = take->next;
    const struct ir_users *tiles = &s->users[take->results[0]->id];
    for (int i = 0; i < tiles->count; i++) {
        const struct ir_users *users = &s->users[tiles->ops[i]->results[0]->id];
        for (int j = 0; j < users->count; j++) {
            struct ir_op *user = ir_ancestor_in(take->block, users->ops[j]);
            first = !first || user->mark < first->mark ? user : first;
            last = user->mark > last->mark ? user : last;
        }
    }
    first = first ? first : last;
    for (int i = take->mark; i < first->mark; i++)
        if (is_ordering_point(s->ops[i])) /* the copy must be over by then */
            first = ir_ancestor_in(take->block, s->ops[i]);
    struct stage_uses *uses = uses_at(s, first);
    ARENA_PUSH(s->arena, uses->first, uses->first_count, take->results[0]);
    uses = uses_at(s, last);
    ARENA_PUSH(s->arena, uses->last, uses->last_count, take->results[0]);
}

static bool is_being_read(const struct waiter *w, const struct ir_value *stage)
{
    for (int i = 0; i < w->running_count; i++)
        for (int role = MMA_A; role <= MMA_B; role++)
            if (shared_base(w->running[i].op->operands[role]) == stage)
                return true;
    return false;
}

static void release(struct ir_builder *b, const struct ir_value *like, struct ir_value *stage)
{
    build_op(b, IR_STAGE_RELEASE, OPERANDS(ring_of(like)->results[0], stage), NULL);
}

static void release_unread(struct waiter *w, struct ir_builder *b)
{
    int kept = 0;
    for (int i = 0; i < w->held_count; i++) {
        if (is_being_read(w, w->held[i]))
            w->held[kept++] = w->held[i];
        else
            release(b, w->held[i], w->held[i]);
    }
    w->held_count = kept;
}

/* Waits for the oldest `count`. The remark says why it cannot come later. */
static void retire(struct waiter *w, struct ir_builder *b, int count, const char *why)
{
    if (count <= 0)
        return;
    struct ir_op *wait = build_op(b, IR_MMA_WAIT, NO_OPERANDS, WITH(.count = w->running_count - count, .remark = why));
    for (int i = 0; i < w->running_count; i++) {
        if (i >= count)
            w->running[i - count] = w->running[i];
        else if (w->running[i].result)
            ir_add_operand(b->kernel, wait, hand_down(b->kernel, w->running[i].result, wait));
    }
    w->running_count -= count;
    w->waits++;
    release_unread(w, b);
}

static bool is_wgmma(const struct ir_op *op)
{
    return op->gpu->unit == MMA_WGMMA;
}

/* Instructions of one shape accumulate in order, so the later needs no wait. */
static bool continues(const struct waiter *w, const struct ir_op *op, const struct running *earlier)
{
    return is_wgmma(op) && op->operands[MMA_ACC] == earlier->result && use_count(w->s, earlier->result) == 1 &&
           op->gpu->count == earlier->op->gpu->count && op->block == earlier->op->block;
}

/* A loop's next left operand takes over the registers of the last. */
static bool overwrites_left_operand(const struct ir_op *op, const struct ir_op *mma)
{
    const struct ir_value *left = before_shape_ops(mma->operands[MMA_A]);
    const struct ir_op *loop = left->op ? NULL : left->block->owner;
    return loop && before_shape_ops(*ir_yielded(left->block, left->index - (loop->code == IR_FOR)))->op == op;
}

static const char *why_needed(const struct waiter *w, const struct ir_op *op, const struct running *running)
{
    for (int i = 0; i < op->noperands; i++)
        if (op->operands[i] == running->result && !continues(w, op, running))
            return "its result is needed";
    if (overwrites_left_operand(op, running->op))
        return "its left operand's registers are needed";
    for (int role = MMA_A; role <= MMA_B && ir_has_effect(op, FX_WRITE_SHARED); role++)
        if (buffers_overlap(op->operands[0], running->op->operands[role]))
            return "its operand's shared memory is needed";
    /* The producer may need a stage before it can take the message. */
    return op->code == IR_SEND ? "the producer needs a scalar" : NULL;
}

/* MMAs run on through a branch that leaves them alone. */
static void wait_before(struct waiter *w, struct ir_builder *b, const struct ir_op *op)
{
    for (int position = op->mark; position < end_of(w->s, op) && w->running_count; position++) {
        const struct ir_op *inner = w->s->ops[position];
        if (ir_is_loop(inner) || (inner != op && (inner->code == IR_MMA || inner->code == IR_STAGE_TAKE)))
            retire(w, b, w->running_count, "a loop, or a branch with loads or MMAs, follows");
        for (int i = w->running_count - 1; i >= 0; i--) {
            const char *why = why_needed(w, inner, &w->running[i]);
            if (why) {
                retire(w, b, i + 1, why);
                break;
            }
        }
    }
}

static void wait_for_stage(struct waiter *w, struct ir_builder *b, struct ir_value *stage)
{
    /* The producer cannot reach it while a running wgmma holds a stage that it needs on the way. */
    for (int i = 0; i < w->held_count; i++)
        if (w->take_numbers[stage->id] - w->take_numbers[w->held[i]->id] >= ring_of(w->held[i])->gpu->stages)
            retire(w, b, w->running_count, "the ring has too few stages");
    build_op(b, IR_STAGE_WAIT, OPERANDS(stage), NULL);
}

static void issue(struct waiter *w, struct ir_builder *b, struct ir_op *op)
{
    retire(w, b, w->running_count + 1 - MAX_RUNNING, "too many are running");
    op->code = IR_MMA_ASYNC;
    for (int i = 0; i < w->running_count; i++) {
        if (w->running[i].result == op->operands[MMA_ACC]) {
            w->running[i].result = NULL;
            ir_edit_gpu(b->kernel, op)->in_flight = true;
        }
    }
    w->running[w->running_count++] = (struct running){ op, op->results[0] };
}

/* The first of the MMAs that accumulate into `result`, one after another. */
static struct ir_op *chain_start(const struct ir_value *result)
{
    struct ir_op *op = result->op;
    while (op->gpu->in_flight)
        op = op->operands[MMA_ACC]->op;
    return op;
}

static int takes_from(const struct ir_op *ring, const struct ir_block *block)
{
    int count = 0;
    IR_WALK(op, block)
        count += op->code == IR_STAGE_TAKE && op->operands[0]->op == ring;
    return count;
}

/* The step's first wait, if it comes before anything that could take the place of what the last step's MMAs read. */
static struct ir_op *early_wait(const struct waiter *w, const struct ir_block *body)
{
    IR_FOR_EACH_OP(op, body) {
        for (int i = 0; i < w->running_count; i++)
            if (w->running[i].op == op || before_shape_ops(w->running[i].op->operands[MMA_A])->op == op)
                return NULL;
        /* The assembler would wait before an accumulator that threads have just worked out. */
        const struct ir_value *acc = op->code == IR_MMA_ASYNC && !op->gpu->in_flight ? op->operands[MMA_ACC] : NULL;
        if (op->nregions || ir_has_effect(op, FX_WRITE_SHARED) || (acc && acc->op && !ir_is_zero(acc)))
            return NULL;
        if (op->code == IR_MMA_WAIT)
            return op;
    }
    return NULL;
}

/* Until that wait, their left operands stay beside the new step's accumulators. */
static bool registers_last(const struct waiter *w, const struct ir_op *wait)
{
    const struct ir_block *body = wait->block;
    int registers = SPARE_REGISTERS;
    for (int i = 0; i < body->nargs; i++)
        registers += tile_registers(w->s->kernel, w->s->needed, body->args[i]);
    for (int i = 0; i < w->running_count; i++)
        registers += shared_base(w->running[i].op->operands[MMA_A])
                         ? 0
                         : tile_registers(w->s->kernel, w->s->needed, w->running[i].op->operands[MMA_A]);
    for (const struct ir_op *op = body->first; op != wait; op = op->next)
        if (op->code == IR_MMA_ASYNC && op->operands[MMA_ACC]->op)
            registers += tile_registers(w->s->kernel, w->s->needed, op->results[0]);
    return registers + SPARE_REGISTERS / 2 <= register_limit(w->s->kernel);
}

/* Why the running MMAs cannot run on into the loop's next step; NULL if they can. */
static const char *why_not_run_on(const struct waiter *w, const struct ir_block *body, bool has_wait)
{
    for (const struct running *running = w->running; running < w->running + w->running_count; running++) {
        const struct ir_value *result = running->result, *acc = result ? chain_start(result)->operands[MMA_ACC] : NULL;
        if (result && (acc->op || acc->block != body || use_count(w->s, acc) > 1 || use_count(w->s, result) > 1 ||
                       *ir_yielded(body, acc->index - (body->owner->code == IR_FOR)) != result))
            return "its accumulator is used by more than the next step's MMA";
        const struct ir_value *left = running->op->operands[MMA_A];
        if (!shared_base(left) && (!has_wait || !before_shape_ops(left)->op))
            return "the next step needs its left operand's registers";
        for (int role = MMA_A; role <= MMA_B; role++) {
            const struct ir_value *base = shared_base(running->op->operands[role]);
            if (!base || base->op->block != body)
                continue;
            if (!ring_of(base) && !has_wait)
                return "the next step needs its operand's shared memory";
            if (ring_of(base) && ring_of(base)->gpu->stages < STEPS_TO_RUN_ON * takes_from(ring_of(base), body))
                return "the ring has too few stages; use smaller tiles";
        }
    }
    IR_WALK(op, body)
        if (ir_is_loop(op) || op->code == IR_SEND)
            return "the loop holds another, or sends the producer a scalar";
    return NULL;
}

/* Each step waits for the step before, perhaps by a wait that it has anyway, and releases that one's stages. The last
 * step's are released after the loop. */
static void run_on(struct waiter *w, struct ir_op *loop, struct ir_op *own_wait)
{
    struct ir_kernel *kernel = w->s->kernel;
    struct ir_builder before = ir_builder_before(kernel, loop), after = builder_after(kernel, loop);
    struct ir_builder inner = builder_after(kernel, own_wait ? own_wait : w->running[w->running_count - 1].op);
    if (!own_wait)
        build_op(&inner, IR_MMA_WAIT, NO_OPERANDS, WITH(.count = w->running_count));
    struct ir_op *wait = build_op(&after, IR_MMA_WAIT, NO_OPERANDS, NULL);
    /* The assembler may move accumulators where the loop meets the path that skips it, so that wait comes before. */
    ir_edit_gpu(kernel, loop)->in_flight = true;
    for (int i = 0; i < w->running_count; i++) {
        if (!w->running[i].result)
            continue;
        struct ir_op *first = chain_start(w->running[i].result);
        ir_edit_gpu(kernel, first)->in_flight = true;
        struct ir_value *result = loop->results[first->operands[MMA_ACC]->index - (loop->code == IR_FOR)];
        ir_add_operand(kernel, wait, hand_down(kernel, result, wait));
    }
    for (int i = 0; i < w->held_count; i++) {
        release(&inner, w->held[i], ir_add_carried(kernel, loop, ir_int(&before, DT_I32, NO_STAGE)));
        ir_add_operand(kernel, loop->regions[0]->last, w->held[i]);
        release(&after, w->held[i], loop->results[loop->nresults - 1]);
    }
    w->running_count = w->held_count = 0;
}

static void end_block(struct waiter *w, struct ir_block *block, bool has_waited)
{
    struct ir_builder b = ir_builder_before(w->s->kernel, block->last);
    if (!w->running_count || w->running[w->running_count - 1].op->block != block)
        return;
    bool is_loop = ir_is_loop(block->owner) && !block->owner->gpu->persistent;
    struct ir_op *own_wait = has_waited ? early_wait(w, block) : NULL;
    const char *why = !is_loop                                   ? "its branch or the kernel ends"
                      : has_waited && !own_wait                  ? "the step ends"
                      : own_wait && !registers_last(w, own_wait) ? "the next step needs its registers"
                                                                 : why_not_run_on(w, block, has_waited);
    if (why)
        retire(w, &b, w->running_count, why);
    else
        run_on(w, block->owner, own_wait);
}

static void walk_block(struct waiter *w, struct ir_block *block)
{
    int waits = w->waits;
    for (struct ir_op *op = block->first, *next; op; op = next) {
        const struct stage_uses *uses = op->note;
        struct ir_builder b = ir_builder_before(w->s->kernel, op);
        next = op->next;
        if (op->code != IR_YIELD)
            wait_before(w, &b, op);
        for (int i = 0; uses && i < uses->first_count; i++)
            wait_for_stage(w, &b, uses->first[i]);
        if (op->code == IR_STAGE_TAKE)
            w->take_numbers[op->results[0]->id] = w->takes++;
        if (is_wgmma(op))
            issue(w, &b, op);
        for (int i = 0; i < op->nregions && ir_op_class(op) == IR_CONTROL; i++)
            walk_block(w, op->regions[i]);
        b.before = next ? next : op;
        for (int i = 0; uses && i < uses->last_count; i++)
            ARENA_PUSH(w->s->arena, w->held, w->held_count, uses->last[i]);
        if (uses)
            release_unread(w, &b);
    }
    end_block(w, block, w->waits > waits);
}

bool gpu_place_waits(struct job *job)
{
    struct survey *s = survey_kernel(job, 0);
    struct waiter w = { s, .take_numbers = ARENA_ARRAY(s->arena, int, s->kernel->value_count) };
    struct ir_block *consumers = consumer_block(s->kernel);
    IR_WALK(op, consumers)
        if (op->code == IR_STAGE_TAKE)
            find_stage_uses(s, op);
    int values = s->kernel->value_count;
    walk_block(&w, consumers);
    return w.takes || s->kernel->value_count > values;
}

/* Warp specialization by cloning. Each role gets the whole kernel less the other's effects, and dead-code removal then
 * leaves it what it needs. A scalar that the producer cannot work out, such as the result of a reduction or an atomic,
 * is sent to it. So is word of an acquire, which keeps its later copies behind that. */
#include "compiler/gpu/lower/edit.h"

static bool belongs_to_producer(const struct ir_op *op)
{
    return ir_has_effect(op, FX_PRODUCER);
}

static bool is_for_both(const struct survey *s, const struct ir_op *op)
{
    return ir_op_class(op) == IR_CONTROL || op->code == IR_YIELD || op->code == IR_STAGE_TAKE ||
           op->code == IR_GRID_WAIT || op->code == IR_SHARED_TILE || op->code == IR_SHARED_ALLOC ||
           !needs_consumers(s, op);
}

/* The producer's clone gets a constant in the place of each result. Those that are still needed after dead-code removal
 * become receives; the `note` of each is the consumers' value. */
static void leave_to_consumers(const struct survey *s, struct ir_op *op, struct ir_op *clone, struct ir_value *mailbox,
                               bool follows_acquires)
{
    struct ir_builder b = ir_builder_before(s->kernel, clone);
    bool must_wait = op->gpu->acquires && follows_acquires;
    for (int i = 0; i < op->nresults; i++) {
        struct ir_value *result = op->results[i], *stand_in = ir_const(&b, result->dtype, &result->shape, 0);
        stand_in->op->note = result;
        ir_replace(clone->results[i], stand_in);
    }
    if (must_wait)
        build_op(&b, IR_RECEIVE, OPERANDS(mailbox), WITH(.acquires = true))->note = op->results[0];
    ir_op_erase(clone);
}

static void prune_producer(const struct survey *s, struct ir_op *roles, struct ir_value *mailbox)
{
    bool follows_acquires = false;
    IR_WALK(op, roles->regions[1])
        follows_acquires |= op->code == IR_ASYNC_COPY && !op->gpu->stable;
    for (struct ir_op *op = roles->regions[1]->first, *clone = roles->regions[0]->first; op;) {
        bool stays = belongs_to_producer(op) || is_for_both(s, op);
        struct ir_op *next = (stays ? ir_walk_next : ir_walk_past)(clone, roles->regions[0]);
        if (!stays)
            leave_to_consumers(s, op, clone, mailbox, follows_acquires);
        op = (stays ? ir_walk_next : ir_walk_past)(op, roles->regions[1]);
        clone = next;
    }
    ir_apply_replacements(roles->regions[0]);
    opt_dce(s->kernel);
}

/* Returns whether there was anything to send. */
static bool connect_roles(const struct survey *s, struct ir_block *producer, struct ir_value *mailbox)
{
    bool sends = false;
    IR_WALK(op, producer) {
        struct ir_value *value = op->note;
        /* One message serves for an acquire and its result. */
        bool is_merged = op->code == IR_RECEIVE && op->prev && op->prev->note == value;
        if (is_merged)
            ir_op_erase(op);
        if (!value || is_merged)
            continue;
        struct ir_builder b = builder_after(s->kernel, value->op);
        while (b.before->code == IR_SEND)
            b.before = b.before->next;
        build_op(&b, IR_SEND, (struct ir_value *[]){ mailbox, value }, 1 + op->nresults, NULL);
        sends = true;
        if (op->code == IR_RECEIVE)
            continue;
        b = ir_builder_before(s->kernel, op);
        struct ir_op *receive =
            build_op(&b, IR_RECEIVE, OPERANDS(mailbox), op->next->note == value ? op->next->gpu : NULL);
        ir_replace(op->results[0],
                   keep_facts(&b, add_result_like(s->kernel, receive, value, NULL), s->facts[value->id]));
    }
    ir_apply_replacements(producer);
    return sends;
}

/* One thread can drive TMA. Beside other copies, that is the first of the 128. */
static void finish_producer(const struct survey *s, struct ir_op *roles, struct ir_value *mailbox)
{
    struct ir_builder b = ir_builder_before(s->kernel, roles->regions[0]->last);
    bool only_tma = true;
    IR_FOR_EACH_OP(ring, s->kernel->body) {
        if (ring->code != IR_RING)
            continue;
        only_tma &= ring->gpu->fill == FILL_TMA;
        if (ring->gpu->fill != FILL_TMA || ring->gpu->multicast)
            build_op(&b, IR_RING_DRAIN, OPERANDS(ring->results[0]), NULL);
    }
    ir_edit_gpu(s->kernel, roles)->one_thread = only_tma;
    ir_edit_gpu(s->kernel, mailbox->op)->count = only_tma ? 1 : WARPGROUP_SIZE;
    IR_WALK(op, roles->regions[0])
        if (!only_tma &&
            (op->gpu->box || (op->code == IR_STAGE_ACQUIRE && ring_of(op->operands[0])->gpu->fill == FILL_TMA)))
            ir_edit_gpu(s->kernel, op)->one_thread = true;
}

bool gpu_specialize_warps(struct job *job)
{
    struct survey *s = survey_kernel(job, SURVEY_FACTS | SURVEY_SOURCES);
    struct ir_kernel *kernel = job->kernel;
    if (!s->has_producer)
        return false;
    struct ir_builder b = ir_builder_before(kernel, kernel->body->last);
    struct ir_value *mailbox = build_handle(&b, IR_MAILBOX, NO_OPERANDS, NULL);
    struct ir_op *roles = build_op(&b, IR_IF_PRODUCER, NO_OPERANDS, NULL);
    struct ir_op *end = open_empty_region(kernel, roles->regions[1]).before;
    for (struct ir_op *op = kernel->body->first, *next; op != mailbox->op; op = next) {
        next = op->next;
        if (op->code != IR_RING)
            ir_op_move(op, end);
    }
    ir_clone_region(ir_builder_at_end(&b, roles->regions[0]), roles->regions[1],
                    ARENA_ARRAY(s->arena, struct ir_value *, kernel->value_count), kernel->value_count);
    prune_producer(s, roles, mailbox);
    finish_producer(s, roles, mailbox);
    if (!connect_roles(s, roles->regions[0], mailbox))
        ir_op_erase(mailbox->op);
    IR_WALK(op, roles->regions[1])
        if (belongs_to_producer(op))
            ir_op_erase(op);
    opt_dce(kernel);
    return true;
}

/* Checks the synchronization of a lowered kernel, on every path. Each check returns NULL, or what is wrong. */
#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/layout/tma.h"
#include "compiler/gpu/lower/edit.h"
#include "compiler/gpu/resources.h"
#include "compiler/gpu/sync/buffers.h"
#include "compiler/gpu/sync/fences.h"
#include "compiler/gpu/sync/hazards.h"
#include "compiler/gpu/sync/sync.h"
#include "compiler/ir/print.h"

enum { MAX_RUNNING = 16 };

enum stage_state { NO_TOKEN, TAKEN, ACQUIRED, AWAITED, GIVEN_UP };

struct running {
    const struct ir_value *result, *reads[2];
};

struct flight {
    struct running items[MAX_RUNNING];
    int count;
};

struct verifier {
    const struct survey *s;
    const struct ir_op *at;
    enum stage_state *stages; /* by id */
    int unawaited;
    const unsigned *readers;
    bool in_producer, has_tma, has_turn, has_started_turns;
    int *bytes_due; /* by the id of a stage that TMA fills */
};

static const char *move_stage(struct verifier *v, const struct ir_value *stage, enum stage_state from,
                              enum stage_state to, const char *fault)
{
    if (v->stages[stage->id] != from)
        return fault;
    v->stages[stage->id] = to;
    v->unawaited -= from == TAKEN;
    return ir_defining_block(stage) == v->at->block ? NULL : "a stage changes hands on only some paths";
}

static bool reads(const struct flight *flight, const struct ir_value *stage)
{
    for (int i = 0; i < flight->count; i++)
        if (flight->items[i].reads[MMA_A] == stage || flight->items[i].reads[MMA_B] == stage)
            return true;
    return false;
}

static const char *check_stages(struct verifier *v, const struct ir_op *op, const struct flight *flight)
{
    for (int i = 0; i < op->noperands; i++) {
        const struct ir_value *stage = shared_base(op->operands[i]);
        if (ring_of(stage) && v->stages[stage->id] != (v->in_producer ? ACQUIRED : AWAITED))
            return v->in_producer ? "a stage is filled without being acquired"
                                  : "a stage is read before its wait or after its release";
    }
    if (v->unawaited && is_ordering_point(op) && !v->in_producer)
        return "an acquire or a release comes before the wait for an earlier stage";
    switch (op->code) {
    case IR_STAGE_TAKE:
        v->stages[op->results[0]->id] = TAKEN;
        v->unawaited++;
        return NULL;
    case IR_ASYNC_COPY:
        if (op->gpu->bytes && !ring_of(shared_base(op->operands[ACCESS_EXPECTED]))->gpu->speculates)
            return "TMA fills a ring whose readers do not expect it";
        v->bytes_due[shared_base(op->operands[ACCESS_EXPECTED])->id] += op->gpu->bytes;
        if (op->gpu->fill == FILL_TMA)
            v->bytes_due[shared_base(op->operands[ACCESS_EXPECTED])->id] -= tma_moved_bytes(op);
        return NULL;
    case IR_STAGE_ACQUIRE:
        v->bytes_due[op->operands[0]->id] = op->gpu->bytes;
        return move_stage(v, op->operands[0], TAKEN, ACQUIRED, "a stage is acquired twice");
    case IR_STAGE_COMMIT:
        if (v->bytes_due[op->operands[0]->id])
            return "a stage expects more or fewer bytes than TMA brings";
        return move_stage(v, op->operands[0], ACQUIRED, GIVEN_UP, "a stage is committed without being acquired");
    case IR_STAGE_WAIT:
        return move_stage(v, op->operands[0], TAKEN, AWAITED, "a stage is waited for twice");
    case IR_STAGE_RELEASE:
        if (ring_of(op->operands[1]) && ring_of(op->operands[1]) != op->operands[0]->op)
            return "a stage is released to another ring";
        if (reads(flight, op->operands[1]))
            return "a stage is released while a wgmma may be reading it";
        return move_stage(v, op->operands[1], AWAITED, GIVEN_UP, "a stage is released twice, or without a wait");
    default:
        return NULL;
    }
}

static const char *check_mmas(const struct ir_op *op, struct flight *flight)
{
    if (op->code == IR_MMA_WAIT && flight->count > op->gpu->count) {
        for (int i = 0; i < op->gpu->count; i++)
            flight->items[i] = flight->items[flight->count - op->gpu->count + i];
        flight->count = op->gpu->count;
    }
    bool carries = op->code == IR_YIELD && ir_is_loop(op->block->owner);
    for (int i = 0; i < op->noperands && !carries; i++) {
        bool is_running = false;
        for (int j = 0; j < flight->count; j++)
            is_running |= flight->items[j].result == op->operands[i];
        bool continues = op->code == IR_MMA_ASYNC && i == MMA_ACC && op->gpu->in_flight;
        bool is_raw = ir_defined_by(op->operands[i], IR_MMA_ASYNC) && op->code != IR_MMA_WAIT;
        if ((is_running || is_raw) && !continues)
            return "a wgmma's result is used without a wait";
    }
    if (op->code != IR_MMA_ASYNC)
        return NULL;
    if (flight->count == MAX_RUNNING)
        return "wgmmas are never waited for";
    flight->items[flight->count++] =
        (struct running){ op->results[0], { shared_base(op->operands[MMA_A]), shared_base(op->operands[MMA_B]) } };
    return NULL;
}

static bool is_fence(const struct ir_op *op, enum fence kind)
{
    return op && op->code == IR_FENCE && op->gpu->kind == kind;
}

/* Whether `op` is a fence that reaches as far as the access's scope. */
static bool is_fence_for(const struct ir_op *op, const struct ir_op *access)
{
    enum ir_scope scope = access->as.access.scope;
    enum fence least = scope == SCOPE_BLOCK ? FENCE_BLOCK : scope == SCOPE_SYSTEM ? FENCE_SYSTEM : FENCE_DEVICE;
    return op && op->code == IR_FENCE && op->gpu->kind >= least;
}

static bool is_barrier(const struct ir_op *op)
{
    return op && op->code == IR_BARRIER && op->gpu->among != BARRIER_WARP;
}

/* TMA's writes have no order, so a store that a block repeats must wait for them before its first round. */
static bool may_overtake_itself(const struct ir_op *store)
{
    const struct ir_block *origin = store->block;
    for (const struct ir_op *op = store->prev; op && op->code != IR_ASYNC_STORE && !store->gpu->index; op = op->prev) {
        if (op->code == IR_STORE_WAIT && op->gpu->writing && !op->gpu->count)
            return false;
        if (op->code == IR_SHARED_STORE && op->operands[0] == store->operands[ACCESS_VALUE] && store->gpu->deferred)
            origin = ir_defining_block(op->operands[1]); /* the loop that carries the tile */
    }
    return !store->gpu->index && ir_enclosing_loop(origin);
}

static const char *check_fences(const struct verifier *v, const struct ir_op *op)
{
    const struct ir_op *beside = op->code == IR_STAGE_RELEASE ? op : op->next;
    while (op->code == IR_STAGE_RELEASE && beside && beside->code == IR_STAGE_RELEASE)
        beside = beside->prev;
    if (needs_proxy_fence(op, v->readers) && !is_fence(beside, FENCE_SHARED_PROXY))
        return "shared memory changes proxy with no fence";
    if (op->code == IR_RECEIVE && op->gpu->acquires && v->has_tma && !is_fence(op->next, FENCE_GLOBAL_PROXY))
        return "TMA follows an acquire with no proxy fence";
    if (op->code == IR_IF_PRODUCER &&
        !(is_barrier(op->prev) &&
          op->prev->gpu->among >= (v->s->kernel->gpu.cluster ? BARRIER_CLUSTER : BARRIER_BLOCK) &&
          (!v->has_tma ||
           (is_fence(op->prev->prev, FENCE_SHARED_PROXY) && is_fence(op->prev->prev->prev, FENCE_MBARRIER_INIT)))))
        return "the mbarriers are used with no fences and barrier since their setup";
    if (op->code == IR_ASYNC_STORE && may_overtake_itself(op))
        return "a TMA store may overtake the one of the last iteration";
    if (ir_op_class(op) != IR_ACCESS)
        return NULL;
    if (orders_earlier_accesses(v->s, op) && !(is_fence_for(op->prev, op) && is_barrier(op->prev->prev)))
        return "a release has no barrier and fence before it";
    if (op->gpu->acquires &&
        !(op->gpu->by_itself ? is_barrier(op->next) : is_fence_for(op->next, op) && is_barrier(op->next->next)))
        return "an acquire has no fence and barrier after it";
    return NULL;
}

static const char *check_ping_pong(struct verifier *v, const struct ir_op *op)
{
    if (op->code == IR_PING_PONG_START) {
        bool is_once = !v->has_started_turns && op->block == consumer_block(v->s->kernel);
        v->has_started_turns = true;
        return is_once ? NULL : "ping-pong is out of step";
    }
    if (op->code == IR_PING_PONG_WAIT || op->code == IR_PING_PONG_SIGNAL) {
        v->has_turn = !v->has_turn;
        return v->has_started_turns && v->has_turn == (op->code == IR_PING_PONG_WAIT) ? NULL
                                                                                      : "ping-pong is out of step";
    }
    bool may_block = op->nregions || op->code == IR_YIELD || op->code == IR_BARRIER || op->code == IR_SEND;
    return v->has_turn && may_block ? "a warpgroup keeps the tensor cores while it may wait for the other" : NULL;
}

static const char *check_block(struct verifier *v, const struct ir_block *block, struct flight *flight);

/* What a loop yields goes by the name of its argument in the next step, and of its result after the last. */
static struct flight renamed(const struct flight *flight, const struct ir_op *loop, bool to_results)
{
    struct flight next = *flight;
    for (int i = 0; i < loop->nresults; i++) {
        const struct ir_value *yielded = *ir_yielded(loop->regions[0], i),
                              *name = to_results ? loop->results[i] : ir_carried_arg(loop, i);
        for (int j = 0; j < flight->count; j++) {
            next.items[j].result = flight->items[j].result == yielded ? name : next.items[j].result;
            for (int role = MMA_A; role <= MMA_B; role++)
                next.items[j].reads[role] = flight->items[j].reads[role] == yielded ? name : next.items[j].reads[role];
        }
    }
    return next;
}

static const char *check_loop(struct verifier *v, const struct ir_op *loop, struct flight *flight)
{
    const char *fault = NULL;
    for (int step = 0; !fault && (!step || (step == 1 && flight->count)); step++) {
        for (int i = 0; i < loop->nresults; i++)
            if (ring_of(*ir_yielded(loop->regions[0], i)))
                v->stages[ir_carried_arg(loop, i)->id] = v->stages[loop->results[i]->id] = AWAITED;
        *flight = step ? renamed(flight, loop, false) : *flight;
        fault = check_block(v, loop->regions[0], flight);
    }
    *flight = renamed(flight, loop, true);
    return fault;
}

static const char *check_regions(struct verifier *v, const struct ir_op *op, struct flight *flight)
{
    if (ir_is_loop(op))
        return check_loop(v, op, flight);
    struct flight before = *flight;
    for (int i = 0; i < op->nregions; i++) {
        v->in_producer = op->code == IR_IF_PRODUCER ? i == 0 : v->in_producer;
        *flight = before;
        const char *fault = check_block(v, op->regions[i], flight);
        if (fault)
            return fault;
        if (flight->count != before.count)
            return "wgmmas are issued or waited for on only some paths";
    }
    return NULL;
}

static bool holds_stage(const struct verifier *v, struct ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (v->stages[values[i]->id] != NO_TOKEN && v->stages[values[i]->id] != GIVEN_UP)
            return true;
    return false;
}

static const char *check_block(struct verifier *v, const struct ir_block *block, struct flight *flight)
{
    IR_FOR_EACH_OP(op, block) {
        v->at = op;
        const char *fault = check_stages(v, op, flight);
        fault = fault ? fault : check_mmas(op, flight);
        fault = fault ? fault : check_fences(v, op);
        fault = fault ? fault : check_ping_pong(v, op);
        fault = fault || !op->nregions ? fault : check_regions(v, op, flight);
        if (fault)
            return fault;
    }
    for (int i = 0; i < block->last->noperands && ir_is_loop(block->owner); i++)
        if (v->stages[block->last->operands[i]->id] == AWAITED)
            v->stages[block->last->operands[i]->id] = GIVEN_UP;
    bool holds = holds_stage(v, block->args, block->nargs);
    for (const struct ir_op *op = block->first; op && !holds; op = op->next)
        holds = holds_stage(v, (v->at = op)->results, op->nresults);
    return !holds ? NULL : v->in_producer ? "a stage is never committed" : "a stage is never released";
}

/* The first op from `op` on in which one role meets the other. */
static const struct ir_op *next_meeting(const struct ir_op *op, const struct ir_block *role)
{
    while (op && op->code != IR_STAGE_TAKE && op->code != IR_SEND && op->code != IR_RECEIVE)
        op = ir_walk_next(op, role);
    return op;
}

static bool are_nested_alike(const struct ir_op *a, const struct ir_op *b)
{
    while (a->block->owner != b->block->owner && a->block->owner->code == b->block->owner->code) {
        if ((a->block == a->block->owner->regions[0]) != (b->block == b->block->owner->regions[0]))
            return false;
        a = a->block->owner;
        b = b->block->owner;
    }
    return a->block->owner == b->block->owner;
}

/* Both roles must meet the same stages and scalars, in one order and in the same loops and branches. */
static const char *check_roles(struct verifier *v)
{
    const struct ir_op *roles = roles_of(v->s->kernel);
    if (!roles)
        return NULL;
    const struct ir_block *producer = roles->regions[0], *consumers = roles->regions[1];
    const struct ir_op *p = next_meeting(producer->first, producer), *c = next_meeting(consumers->first, consumers);
    while (p && c && p->operands[0] == c->operands[0] && are_nested_alike(p, c) &&
           (p->code == IR_STAGE_TAKE || (p->code == IR_RECEIVE && c->code == IR_SEND && c->noperands > p->nresults))) {
        p = next_meeting(ir_walk_next(p, producer), producer);
        c = next_meeting(ir_walk_next(c, consumers), consumers);
    }
    v->at = p && (!c || p->code != IR_STAGE_TAKE) ? p : c;
    return !v->at                         ? NULL
           : v->at->code == IR_STAGE_TAKE ? "the producer and the consumers take different stages"
                                          : "the producer does not receive the scalars as they are sent";
}

static bool comes_from(const struct ir_op *op, int operand, enum ir_opcode code)
{
    return operand < op->noperands && ir_defined_by(op->operands[operand], code);
}

/* What ir_verify leaves to the back end, and the other checks rely on. */
static bool is_well_formed(const struct ir_op *op)
{
    switch (op->code) {
    case IR_RING:
    case IR_SHARED_ALLOC:
    case IR_MAILBOX:
    case IR_MMA_ASYNC:
        return op->nresults == 1;
    case IR_SHARED_TILE:
        return op->nresults == 1 && (comes_from(op, 0, IR_SHARED_ALLOC) || comes_from(op, 0, IR_STAGE_TAKE));
    case IR_SHARED_STORE:
    case IR_SHARED_LOAD:
    case IR_SHARED_GATHER:
    case IR_SHARED_ADD:
        return comes_from(op, 0, IR_SHARED_TILE);
    case IR_ASYNC_COPY:
        return comes_from(op, ACCESS_EXPECTED, IR_SHARED_TILE);
    case IR_ASYNC_STORE:
        return comes_from(op, ACCESS_VALUE, IR_SHARED_TILE);
    case IR_STAGE_TAKE:
        return op->nresults == 1 && comes_from(op, 0, IR_RING);
    case IR_STAGE_RELEASE:
    case IR_RING_DRAIN:
        return comes_from(op, 0, IR_RING);
    case IR_STAGE_ACQUIRE:
    case IR_STAGE_COMMIT:
    case IR_STAGE_WAIT:
        return comes_from(op, 0, IR_STAGE_TAKE);
    case IR_SEND:
    case IR_RECEIVE:
        return comes_from(op, 0, IR_MAILBOX);
    case IR_MMA_WAIT:
        return op->nresults == op->noperands && op->gpu->count >= 0;
    default:
        return true;
    }
}

static bool is_drained(const struct survey *s, const struct ir_op *ring)
{
    const struct ir_op *roles = roles_of(s->kernel);
    for (const struct ir_op *op = roles ? roles->regions[0]->last->prev : NULL; op && op->code == IR_RING_DRAIN;
         op = op->prev)
        if (op->operands[0]->op == ring)
            return true;
    return false;
}

static const char *check_kernel(struct verifier *v)
{
    struct flight flight = { 0 };
    const char *fault;
    v->at = find_misused_buffer(v->s, &fault);
    fault = fault ? fault : check_block(v, v->s->kernel->body, &flight);
    if (fault)
        return fault;
    v->at = v->s->kernel->body->last;
    if (flight.count)
        return "a wgmma is never waited for";
    IR_FOR_EACH_OP(ring, v->s->kernel->body) {
        v->at = ring;
        if (ring->code == IR_RING && (ring->gpu->fill != FILL_TMA || ring->gpu->multicast) && !is_drained(v->s, ring))
            return "the producer may exit with copies or arrivals on their way";
    }
    fault = check_roles(v);
    if (!fault)
        v->at = find_hazard(v->s, &fault);
    return fault;
}

static const char *describe(struct arena *arena, const char *fault, const struct ir_op *op)
{
    struct text text = { .arena = arena };
    text_printf(&text, "%s: ", fault);
    ir_print_op(&text, op);
    return text_string(&text);
}

const char *gpu_verify(struct job *job)
{
    IR_WALK(op, job->kernel->body)
        if (!is_well_formed(op))
            return describe(job->kernel->arena, "an operand or a result is of the wrong kind", op);
    struct survey *s = survey_kernel(job, SURVEY_FACTS);
    struct verifier v = { s, .stages = ARENA_ARRAY(s->arena, enum stage_state, s->kernel->value_count),
                          .bytes_due = ARENA_ARRAY(s->arena, int, s->kernel->value_count), .readers = find_readers(s),
                          .has_tma = uses_tma(s->kernel) };
    const char *fault = check_kernel(&v);
    return fault ? describe(s->arena, fault, v.at) : NULL;
}

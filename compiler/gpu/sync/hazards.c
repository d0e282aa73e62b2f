/* One walk serves the pass, which inserts what is lacking, and the verifier, which reports it. */
#include "compiler/gpu/sync/hazards.h"

#include "compiler/gpu/layout/access.h"
#include "compiler/gpu/lower/edit.h"
#include "compiler/gpu/sync/sync.h"

#include <limits.h>
#include <string.h>

enum { MAX_UNSYNCED = 32, NO_WAIT = INT_MAX };

enum progress {
    IN_FLIGHT, /* asynchronous, and not yet waited for */
    UNSYNCED,  /* over in its own thread */
    WARP_SYNCED,
};

/* An access that other threads may not have seen the end of. */
struct access {
    const struct ir_op *op;
    const struct ir_op *buffer; /* NULL for global memory */
    int start, end;
    enum progress progress;
    int age; /* while in flight: how many of its kind have been issued since, at least */
};

struct state {
    struct access *items;
    int count;
};

struct needs {
    bool barrier, warp_barrier, mma_wait;
    int store_wait;
};

/* A replay follows only the accesses that it starts with. A probe is one that changes nothing. */
enum mode { WALK, REPLAY, PROBE };

struct walker {
    const struct survey *s;
    uint64_t written;
    bool inserts, changed, probe_found;
    const struct ir_op *fault;
    const char *lack;
};

/* Stages have their own protocol, so a ring matters only to the buffers that take its place. */
static struct access shared_access(const struct ir_op *op, const struct ir_value *tile)
{
    const struct ir_value *base = shared_base(tile);
    enum progress progress = op && ir_has_effect(op, FX_ASYNC) ? IN_FLIGHT : UNSYNCED;
    if (!base)
        return (struct access){ 0 };
    const struct ir_op *buffer = ring_of(base) ? ring_of(base) : base->op;
    if (ring_of(base))
        return (struct access){
            op, buffer, buffer->gpu->offset, buffer->gpu->offset + buffer->gpu->stages * buffer->gpu->bytes, progress, 0
        };
    int start = buffer->gpu->offset + tile->op->gpu->offset, end = buffer->gpu->offset + buffer->gpu->bytes;
    if (tile->op->noperands == 1)
        end = (int)lesser(
            end, start + greater(2 * highest_bit(map_reach(&tile->op->gpu->offsets)), dtype_size(tile->dtype)));
    return (struct access){ op, buffer, start, end, progress, 0 };
}

bool buffers_overlap(const struct ir_value *a, const struct ir_value *b)
{
    struct access x = shared_access(NULL, a), y = shared_access(NULL, b);
    return x.buffer && y.buffer && x.start < y.end && y.start < x.end;
}

/* Returns how many there are. TMA has its arrays to itself. */
static int accesses_of(const struct walker *w, const struct ir_op *op, struct access *accesses)
{
    int count = 0;
    for (int i = 0; i < op->noperands && count < 2; i++)
        count += (accesses[count] = shared_access(op, op->operands[i])).buffer != NULL;
    if (ir_op_class(op) == IR_ACCESS && !op->gpu->box && (ir_access_view(op)->as.view.aliases & w->written))
        accesses[count++] = (struct access){ .op = op, .progress = UNSYNCED };
    return count;
}

/* Whether any element that both touch is touched by one and the same thread. */
static bool stay_in_threads(const struct survey *s, const struct ir_op *a, const struct ir_op *b)
{
    const struct ir_op *view = ir_access_view(a);
    struct layout layout = access_layout_of(a), other = access_layout_of(b);
    bool only_owners = a->code != IR_LOAD && b->code != IR_LOAD;
    if (a->gpu->run || b->gpu->run) /* lanes write each other's elements */
        return false;
    return view == ir_access_view(b) && !view->as.view.self_overlap && layout_equal(&layout, &other) &&
           (only_owners || !layout_copy_bits(&layout)) && ir_shape_equal(&a->as.access.shape, &b->as.access.shape) &&
           !memcmp(a->as.access.along, b->as.access.along, view->as.view.rank) && access_is_on_grid(s, a) &&
           access_is_on_grid(s, b) && a->as.access.checked == b->as.access.checked && access_has_fixed_view(a);
}

/* Updates whose old values nobody reads, and which give the same result in any order. */
static bool commute(const struct survey *s, const struct ir_op *a, const struct ir_op *b)
{
    return a->code == IR_ATOMIC && b->code == IR_ATOMIC && a->as.access.atomic == b->as.access.atomic &&
           a->as.access.atomic < ATOMIC_XCHG && access_dtype(a) == access_dtype(b) &&
           dtype_is_integer(access_dtype(a)) && !access_gives_tile(s, a) && !access_gives_tile(s, b);
}

static bool writes(const struct access *access)
{
    return ir_has_effect(access->op, access->buffer ? FX_WRITE_SHARED : FX_WRITE);
}

static bool conflict(const struct survey *s, const struct access *a, const struct access *b)
{
    if (!a->buffer != !b->buffer || !(writes(a) || writes(b)))
        return false;
    if (a->buffer)
        return a->start < b->end && b->start < a->end &&
               !(a->op->code == IR_SHARED_ADD && b->op->code == IR_SHARED_ADD);
    return !accesses_are_disjoint(a->op, b->op) && !stay_in_threads(s, a->op, b->op) && !commute(s, a->op, b->op);
}

static struct needs needs_of(const struct walker *w, const struct state *state, const struct access *now, int count)
{
    struct needs needs = { .store_wait = NO_WAIT };
    for (const struct access *earlier = state->items; earlier < state->items + state->count; earlier++) {
        for (int i = 0; i < count; i++) {
            if (!conflict(w->s, earlier, &now[i]))
                continue;
            bool in_one_warp = earlier->buffer && earlier->buffer == now[i].buffer && earlier->buffer->gpu->per_warp;
            needs.barrier |= !in_one_warp;
            needs.warp_barrier |= earlier->progress != WARP_SYNCED;
            needs.mma_wait |= earlier->progress == IN_FLIGHT && earlier->op->code == IR_MMA_ASYNC;
            if (earlier->progress == IN_FLIGHT && earlier->op->code == IR_ASYNC_STORE)
                needs.store_wait = (int)lesser(needs.store_wait, earlier->age);
        }
    }
    return needs;
}

static void add(const struct walker *w, struct state *state, const struct access *access)
{
    for (struct access *old = state->items; old < state->items + state->count; old++) {
        bool is_alike = access->buffer ? old->buffer == access->buffer && old->start == access->start &&
                                             old->end == access->end && old->op->code == access->op->code
                                       : !old->buffer && old->op == access->op;
        if (is_alike) {
            bool both_fly = old->progress == IN_FLIGHT && access->progress == IN_FLIGHT;
            old->age = both_fly                     ? (int)lesser(old->age, access->age)
                       : old->progress == IN_FLIGHT ? old->age
                                                    : access->age;
            old->progress = lesser(old->progress, access->progress);
            return;
        }
    }
    ARENA_PUSH(w->s->arena, state->items, state->count, *access);
}

static void merge(const struct walker *w, struct state *state, const struct state *other)
{
    for (int i = 0; i < other->count; i++)
        add(w, state, &other->items[i]);
}

static struct state copy_of(const struct walker *w, const struct state *state)
{
    struct state copy = { 0 };
    for (int i = 0; i < state->count; i++)
        ARENA_PUSH(w->s->arena, copy.items, copy.count, state->items[i]);
    return copy;
}

/* What a barrier, a wait or another asynchronous op does to the accesses before it. */
static void advance(const struct walker *w, struct state *state, const struct ir_op *op)
{
    bool is_barrier = op->code == IR_BARRIER;
    bool reaches_all = is_barrier && (op->gpu->among != BARRIER_WARP || w->s->thread_bits == LANE_BITS);
    enum ir_opcode awaited = op->code == IR_MMA_WAIT     ? IR_MMA_ASYNC
                             : op->code == IR_STORE_WAIT ? IR_ASYNC_STORE
                                                         : IR_YIELD;
    struct state kept = { 0 };
    if (!is_barrier && awaited == IR_YIELD && !ir_has_effect(op, FX_ASYNC))
        return;
    for (struct access *access = state->items; access < state->items + state->count; access++) {
        if (access->progress == IN_FLIGHT) {
            access->age += access->op->code == op->code;
            access->progress = access->op->code == awaited && access->age >= op->gpu->count ? UNSYNCED : IN_FLIGHT;
        } else if (reaches_all) {
            continue;
        } else if (is_barrier) {
            access->progress = WARP_SYNCED;
        }
        ARENA_PUSH(w->s->arena, kept.items, kept.count, *access);
    }
    *state = kept;
}

static void lacks(struct walker *w, struct state *state, struct ir_op *op, enum ir_opcode code,
                  const struct ir_gpu *gpu)
{
    if (w->inserts && code != IR_MMA_WAIT) {
        struct ir_builder b = ir_builder_before(w->s->kernel, op);
        advance(w, state, build_op(&b, code, NO_OPERANDS, gpu));
        w->changed = true;
    } else if (!w->fault) {
        w->fault = op;
        w->lack = code == IR_BARRIER ? "no barrier since another thread's access"
                                     : "shared memory is given up while an asynchronous op may be reading it";
    }
}

static void visit(struct walker *w, struct state *state, struct ir_op *op, enum mode mode)
{
    struct access now[3];
    int count = accesses_of(w, op, now);
    struct needs needs = needs_of(w, state, now, count);
    if (mode == PROBE) {
        w->probe_found |= needs.barrier;
        needs = (struct needs){ .store_wait = NO_WAIT };
    }
    if (needs.mma_wait)
        lacks(w, state, op, IR_MMA_WAIT, NULL);
    if (needs.store_wait != NO_WAIT)
        lacks(w, state, op, IR_STORE_WAIT, WITH(.count = needs.store_wait));
    /* A long list would make this quadratic. */
    needs.barrier |= w->inserts && mode == WALK && count && state->count >= MAX_UNSYNCED;
    if (needs.barrier || needs.warp_barrier)
        lacks(w, state, op, IR_BARRIER, WITH(.among = needs.barrier ? BARRIER_CONSUMERS : BARRIER_WARP));
    advance(w, state, op);
    for (int i = 0; i < count && mode == WALK; i++)
        add(w, state, &now[i]);
}

static void walk(struct walker *w, struct state *state, struct ir_block *block, enum mode mode);

/* Two blocks of the grid share no memory of arrays but their hardware block's workspace and scratch. */
static struct state carried_round(const struct walker *w, const struct state *state, const struct ir_op *loop)
{
    struct state carried = { 0 };
    for (const struct access *access = state->items; access < state->items + state->count; access++)
        if (!loop->gpu->persistent || access->buffer || ir_uses_scratch(access->op) ||
            (ir_access_view(access->op)->as.view.aliases & WORKSPACE_ALIAS))
            ARENA_PUSH(w->s->arena, carried.items, carried.count, *access);
    return carried;
}

static void walk_loop(struct walker *w, struct state *state, struct ir_op *loop, enum mode mode)
{
    struct ir_block *body = loop->regions[0];
    if (mode != PROBE && w->inserts) { /* what came before needs one barrier, not one at each step */
        struct state probed = copy_of(w, state);
        w->probe_found = false;
        walk(w, &probed, body, PROBE);
        if (w->probe_found)
            lacks(w, state, loop, IR_BARRIER, NULL);
    }
    struct state before = copy_of(w, state);
    walk(w, state, body, mode);
    /* Again with what the last step leaves, and a third time with what outlasts a whole step. */
    struct state again = carried_round(w, state, loop);
    for (int i = 0; i < 2 && mode == WALK; i++) {
        walk(w, &again, body, REPLAY);
        merge(w, state, &again);
    }
    if (loop->code == IR_FOR && w->s->facts[loop->operands[0]->id].min < 1)
        merge(w, state, &before);
}

static void walk(struct walker *w, struct state *state, struct ir_block *block, enum mode mode)
{
    for (struct ir_op *op = block->first; op && (mode == WALK || state->count); op = op->next) {
        if (ir_is_loop(op)) {
            walk_loop(w, state, op, mode);
        } else if (op->code == IR_IF) {
            struct state otherwise = copy_of(w, state);
            walk(w, state, op->regions[0], mode);
            walk(w, &otherwise, op->regions[1], mode);
            merge(w, state, &otherwise);
        } else {
            visit(w, state, op, mode);
        }
    }
}

static struct walker walk_kernel(const struct survey *s, bool inserts)
{
    struct walker w = { s, ir_block_effects(s->kernel->body).written, .inserts = inserts };
    struct ir_block *consumers = consumer_block(s->kernel);
    struct state state = { 0 };
    walk(&w, &state, consumers, WALK);
    for (int i = 0; i < state.count; i++)
        if (state.items[i].progress == IN_FLIGHT && state.items[i].op->code == IR_ASYNC_STORE)
            lacks(&w, &state, consumers->last, IR_STORE_WAIT, NULL);
    return w;
}

const struct ir_op *find_hazard(const struct survey *s, const char **lack)
{
    struct walker w = walk_kernel(s, false);
    *lack = w.lack;
    return w.fault;
}

bool gpu_place_barriers(struct job *job)
{
    return walk_kernel(survey_kernel(job, SURVEY_FACTS), true).changed;
}

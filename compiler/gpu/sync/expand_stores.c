/* A TMA store goes out a box at a time, through the two halves of its buffer in turn. If a loop makes it after an MMA
 * loop, the tile waits in registers instead, and one box goes out at each step of that MMA loop's next run. */
#include "compiler/gpu/layout/tma.h"
#include "compiler/gpu/lower/edit.h"
#include "compiler/gpu/sync/sync.h"

enum { MAX_DEFERRED_BYTES = 256 }; /* of one thread, for all the tiles that wait, since they do so together */

/* What a store needs beside its view: the tile, then its start on each axis. */
struct pending {
    struct ir_value *values[1 + TENSOR_MAP_MAX_RANK], *next_round;
    int count;
};

static uint32_t round_bits(const struct ir_op *store)
{
    struct layout layout = access_layout_of(store);
    return layout_register_bits(&layout) & ~store->gpu->box;
}

static int round_count(const struct ir_op *store)
{
    int count = 1;
    for (uint32_t index = 0; (index = tma_next_box(store, index, round_bits(store)));)
        count++;
    return count;
}

static struct pending own_operands(const struct ir_op *store)
{
    struct pending pending = { { store->operands[ACCESS_VALUE] }, .count = 1 };
    for (int i = ACCESS_FIRST_INDEX; i < store->noperands; i++)
        pending.values[pending.count++] = store->operands[i];
    return pending;
}

/* Its operands are parameters and constants, so it can be made anywhere. */
static struct ir_value *view_here(struct ir_builder *b, const struct ir_op *store)
{
    const struct ir_op *view = ir_access_view(store);
    struct ir_value *operands[1 + 2 * TENSOR_MAP_MAX_RANK];
    for (int i = 0; i < view->noperands; i++)
        operands[i] = ir_clone(b, view->operands[i]->op, NULL, 0)->results[0];
    struct ir_value *copy = ir_build_value(b, IR_VIEW, access_dtype(store), NULL, operands, view->noperands);
    copy->op->as = view->as;
    return copy;
}

static void build_round(struct ir_builder *b, const struct ir_op *store, struct ir_value *view,
                        const struct pending *pending, int round)
{
    struct ir_gpu part = *store->gpu;
    part.mask = round_bits(store);
    for (int i = 0; i < round; i++)
        part.index = tma_next_box(store, part.index, part.mask);
    const struct ir_value *staging = store->operands[ACCESS_EXPECTED];
    struct ir_value *buffer = shared_base(staging);
    struct panels panels = panels_of(staging);
    b->location = store->location;
    if (!round && (store->gpu->writing || ir_enclosing_loop(store->block))) /* the same tile may be on its way */
        build_op(b, IR_STORE_WAIT, NO_OPERANDS, WITH(.writing = true));
    if (!round && store->gpu->other_warps)
        build_op(b, IR_BARRIER, NO_OPERANDS, NULL);
    struct ir_value *tile = build_shared_tile(b, buffer, round % 2 * buffer->op->gpu->bytes / 2, staging, &panels);
    build_op(b, IR_SHARED_STORE, OPERANDS(tile, pending->values[0]),
             WITH(.layout = part.layout, .mask = part.mask, .index = part.index));
    struct ir_value *operands[ACCESS_FIRST_INDEX + TENSOR_MAP_MAX_RANK] = { view, ir_int(b, DT_BOOL, true), tile,
                                                                            ir_const(b, tile->dtype, NULL, 0) };
    for (int i = ACCESS_FIRST_INDEX; i < store->noperands; i++) {
        struct ir_value *start = pending->values[1 + i - ACCESS_FIRST_INDEX];
        operands[i] = start == store->operands[i] ? start
                                                  : keep_facts(b, ir_cast(b, start, DT_I64),
                                                               (struct ir_facts){ TMA_LEAST_START, INT32_MAX, 1 });
    }
    build_op(b, IR_ASYNC_STORE, operands, store->noperands, &part)->as = store->as;
}

/* Sends the rounds whose number stands in that relation to `next_round`, if that is not past the last. With no
 * relation, all of them. */
static void send_pending(struct ir_builder *b, const struct ir_op *store, const struct pending *pending,
                         const enum ir_opcode *relation)
{
    ir_begin_if(b, ir_binary(b, IR_LT, pending->next_round, ir_int(b, DT_I32, round_count(store))), NULL, 0);
    struct ir_value *view = view_here(b, store);
    for (int round = 0; round < round_count(store); round++) {
        if (relation)
            ir_begin_if(b, ir_binary(b, *relation, pending->next_round, ir_int(b, DT_I32, round)), NULL, 0);
        build_round(b, store, view, pending, round);
        if (relation)
            ir_end_region(b, NULL, 0);
    }
    ir_end_region(b, NULL, 0);
}

static int thread_bytes(const struct ir_op *store)
{
    struct layout layout = access_layout_of(store);
    return (layout_register_count(&layout) >> __builtin_popcount(round_bits(store))) * round_count(store) *
           dtype_size(access_dtype(store));
}

/* The nearest loop before the store, if its MMAs run on from step to step and it hides no other store. A store
 * that shares elements with another keeps its place. */
static struct ir_op *loop_to_hide_behind(const struct ir_op *store, int deferred_bytes)
{
    struct ir_op *loop = store->prev;
    while (loop && !ir_is_loop(loop))
        loop = loop->prev;
    bool fits = deferred_bytes + thread_bytes(store) <= MAX_DEFERRED_BYTES;
    /* A step that waits for its MMAs has other uses for the time and the registers. */
    for (const struct ir_op *op = loop ? loop->regions[0]->first : NULL; op; op = op->next)
        fits &= op->code != IR_MMA_WAIT || !op->noperands;
    return fits && !store->gpu->writing && loop && !loop->note && loop->next->code == IR_MMA_WAIT ? loop : NULL;
}

static struct ir_op *outer_loop(const struct ir_op *op)
{
    struct ir_op *owner = op->block->owner;
    while (owner && owner->code == IR_IF)
        owner = owner->block->owner;
    return ir_is_loop(owner) ? owner : NULL;
}

/* Makes `next`, from the store's block, the loop's next value for `arg`. Branches that skip the store keep `arg`. */
static void yield_upwards(struct ir_kernel *kernel, struct ir_block *block, struct ir_value *next, struct ir_value *arg)
{
    for (; block != arg->block; block = block->owner->block) {
        struct ir_op *branch = block->owner;
        for (int i = 0; i < branch->nregions; i++)
            ir_add_operand(kernel, branch->regions[i]->last, branch->regions[i] == block ? next : arg);
        next = ir_add_result(kernel, branch, arg->dtype, &arg->shape);
        next->layout = arg->layout;
    }
    ir_add_operand(kernel, block->last, next);
}

/* Once, and not in each round. A tile that starts elsewhere lies wholly outside the array. */
static struct ir_value *narrow_start(struct ir_builder *b, struct ir_value *start)
{
    struct ir_value *fits = ir_binary(b, IR_LE, ir_cast(b, start, DT_U64), ir_int(b, DT_U64, INT32_MAX));
    return ir_select(b, fits, ir_cast(b, start, DT_I32), ir_int(b, DT_I32, TMA_LEAST_START));
}

static void defer(const struct survey *s, struct ir_op *store, struct ir_op *steps, struct ir_op *outer)
{
    struct ir_kernel *kernel = s->kernel;
    struct ir_builder b = ir_builder_before(kernel, outer), here = ir_builder_before(kernel, store);
    struct pending own = own_operands(store), carried = own, left = own;
    struct layout layout = access_layout_of(store);
    ir_edit_gpu(kernel, store)->deferred = true;
    steps->note = store;
    for (int i = 0; i < own.count; i++) {
        own.values[i] = i ? narrow_start(&here, own.values[i]) : own.values[i];
        carried.values[i] = ir_add_carried(kernel, outer, ir_const(&b, own.values[i]->dtype, &own.values[i]->shape, 0));
        left.values[i] = outer->results[outer->nresults - 1];
        if (!i) {
            set_layout(kernel, carried.values[i], &layout);
            set_layout(kernel, left.values[i], &layout);
        }
        yield_upwards(kernel, store->block, own.values[i], carried.values[i]);
    }
    struct ir_value *next_round = ir_add_carried(kernel, outer, ir_int(&b, DT_I32, round_count(store)));
    left.next_round = outer->results[outer->nresults - 1];
    yield_upwards(kernel, store->block, ir_int(&here, DT_I32, 0), next_round);

    b = ir_builder_before(kernel, steps->regions[0]->last);
    carried.next_round = ir_add_carried(kernel, steps, next_round);
    send_pending(&b, store, &carried, &(enum ir_opcode){ IR_EQ });
    struct ir_value *last = ir_int(&b, DT_I32, round_count(store) - 1);
    ir_add_operand(kernel, b.before,
                   ir_binary(&b, IR_ADD, ir_binary(&b, IR_MIN, carried.next_round, last), ir_int(&b, DT_I32, 1)));

    b = builder_after(kernel, steps->next);
    while (b.before->code == IR_STAGE_RELEASE)
        b.before = b.before->next;
    carried.next_round = steps->results[steps->nresults - 1];
    if (steps->code != IR_FOR || s->facts[steps->operands[0]->id].min < round_count(store))
        send_pending(&b, store, &carried, &(enum ir_opcode){ IR_LE });
    b = builder_after(kernel, outer);
    send_pending(&b, store, &left, NULL);
}

bool gpu_expand_stores(struct job *job)
{
    struct survey *s = survey_kernel(job, SURVEY_FACTS);
    bool changed = false;
    int deferred_bytes = 0;
    for (int i = 0; i < s->op_count; i++) {
        struct ir_op *store = s->ops[i];
        if (store->code != IR_STORE || !store->gpu->box)
            continue;
        struct ir_op *steps = loop_to_hide_behind(store, deferred_bytes), *outer = outer_loop(store);
        struct ir_builder b = ir_builder_before(s->kernel, store);
        struct pending own = own_operands(store);
        if (steps && outer) {
            deferred_bytes += thread_bytes(store);
            defer(s, store, steps, outer);
        }
        for (int round = 0; !(steps && outer) && round < round_count(store); round++)
            build_round(&b, store, store->operands[ACCESS_VIEW], &own, round);
        ir_op_erase(store);
        changed = true;
    }
    if (changed)
        opt_dce(s->kernel);
    return changed;
}

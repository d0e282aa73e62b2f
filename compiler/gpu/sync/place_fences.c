#include "compiler/gpu/layout/access.h"
#include "compiler/gpu/lower/edit.h"
#include "compiler/gpu/resources.h"
#include "compiler/gpu/sync/fences.h"
#include "compiler/gpu/sync/sync.h"

static const struct ir_value *home_of(const struct ir_value *base)
{
    return ring_of(base) ? ring_of(base)->results[0] : base;
}

unsigned *find_readers(const struct survey *s)
{
    unsigned *readers = ARENA_ARRAY(s->arena, unsigned, s->kernel->value_count);
    IR_WALK(op, s->kernel->body)
        for (int i = 0; i < op->noperands && !ir_has_effect(op, FX_WRITE_SHARED); i++)
            if (shared_base(op->operands[i]))
                readers[home_of(shared_base(op->operands[i]))->id] |=
                    ir_has_effect(op, FX_ASYNC) ? READ_ASYNC : READ_BY_THREADS;
    return readers;
}

bool needs_proxy_fence(const struct ir_op *op, const unsigned *readers)
{
    const struct ir_value *first = op->noperands ? op->operands[0] : NULL;
    if (op->code == IR_SHARED_STORE) /* a stage's readers fence for themselves, since cp.async lands later */
        return !ring_of(shared_base(first)) && (readers[shared_base(first)->id] & READ_ASYNC);
    if (op->code == IR_STAGE_WAIT)
        return ring_of(first)->gpu->fill != FILL_TMA && (readers[home_of(first)->id] & READ_ASYNC);
    return op->code == IR_STAGE_RELEASE && (first->op->gpu->fill == FILL_TMA || first->op->gpu->speculates) &&
           (readers[first->id] & READ_BY_THREADS);
}

bool orders_earlier_accesses(const struct survey *s, const struct ir_op *op)
{
    if (!ir_has_effect(op, FX_RELEASE))
        return false;
    for (int i = 0; i < op->mark; i++)
        if (ir_op_class(s->ops[i]) == IR_ACCESS || (ir_is_loop(s->ops[i]) && end_of(s, s->ops[i]) > op->mark))
            return true;
    return false;
}

bool uses_tma(const struct ir_kernel *kernel)
{
    IR_WALK(op, kernel->body)
        if (op->gpu->box)
            return true;
    return false;
}

static void fence(struct ir_builder *b, enum fence kind)
{
    build_op(b, IR_FENCE, NO_OPERANDS, WITH(.kind = kind));
}

/* Orders belong to the block: a barrier gathers its threads, and one fence serves all of a thread's elements. */
static void order_access(const struct survey *s, struct ir_op *access)
{
    static const enum fence kinds[] = { FENCE_DEVICE, FENCE_BLOCK, FENCE_DEVICE, FENCE_SYSTEM };
    struct layout layout = access_layout_of(access);
    const struct ir_gpu *by_owners = WITH(.kind = kinds[access->as.access.scope], .layout = layout.threads);
    struct ir_builder before = ir_builder_before(s->kernel, access), after = builder_after(s->kernel, access);
    if (orders_earlier_accesses(s, access)) {
        build_op(&before, IR_BARRIER, NO_OPERANDS, NULL);
        build_op(&before, IR_FENCE, NO_OPERANDS, by_owners);
    }
    /* An acquiring instruction is much cheaper than a fence, but several would wait for each other. */
    if (access->gpu->acquires && layout_register_count(&layout) == 1)
        ir_edit_gpu(s->kernel, access)->by_itself = true;
    else if (access->gpu->acquires)
        build_op(&after, IR_FENCE, NO_OPERANDS, by_owners);
    if (access->gpu->acquires)
        build_op(&after, IR_BARRIER, NO_OPERANDS, NULL);
}

/* One fence serves a run of releases. */
static bool follows_fence(const struct ir_op *release)
{
    while (release && release->code == IR_STAGE_RELEASE)
        release = release->prev;
    return release && release->code == IR_FENCE && release->gpu->kind == FENCE_SHARED_PROXY;
}

static void publish_mbarriers(struct ir_kernel *kernel, bool has_tma)
{
    struct ir_builder b = ir_builder_before(kernel, roles_of(kernel));
    if (has_tma) {
        fence(&b, FENCE_MBARRIER_INIT);
        fence(&b, FENCE_SHARED_PROXY);
    }
    build_op(&b, IR_BARRIER, NO_OPERANDS, WITH(.among = kernel->gpu.cluster ? BARRIER_CLUSTER : BARRIER_BLOCK));
}

bool gpu_place_fences(struct job *job)
{
    struct survey *s = survey_kernel(job, 0);
    const unsigned *readers = find_readers(s);
    bool has_tma = uses_tma(s->kernel), changed = s->has_producer;
    for (int i = 0; i < s->op_count; i++) {
        struct ir_op *op = s->ops[i], *prev = op->prev, *next = op->next;
        struct ir_builder b =
            op->code == IR_STAGE_RELEASE ? ir_builder_before(s->kernel, op) : builder_after(s->kernel, op);
        if (needs_proxy_fence(op, readers) && !(op->code == IR_STAGE_RELEASE && follows_fence(op)))
            fence(&b, FENCE_SHARED_PROXY);
        else if (op->code == IR_RECEIVE && op->gpu->acquires && has_tma)
            fence(&b, FENCE_GLOBAL_PROXY);
        else if (op->code == IR_RING)
            ir_edit_gpu(s->kernel, op)->thread_reads = readers[op->results[0]->id] & READ_BY_THREADS;
        else if (ir_op_class(op) == IR_ACCESS && is_ordering_point(op))
            order_access(s, op);
        changed |= op->prev != prev || op->next != next;
    }
    if (s->has_producer)
        publish_mbarriers(s->kernel, has_tma);
    return changed;
}

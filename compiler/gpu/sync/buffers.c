/* This goes by the ops that name a tile. That an asynchronous one reads on after that is for hazards.c. */
#include "compiler/gpu/sync/buffers.h"

#include "compiler/gpu/resources.h"

/* Of a buffer or a ring. */
struct life {
    const struct ir_op *op;
    int first, end; /* positions; a use in a loop or a branch counts for all of it */
    const struct ir_op *last_store;
    const struct ir_block *written_in; /* where a store is known to have come before */
    struct life *next;                 /* among those that start at one position, and then among the live */
};

static int64_t end_byte(const struct ir_op *op)
{
    return op->gpu->offset + (int64_t)op->gpu->bytes * (op->code == IR_RING ? op->gpu->stages : 1);
}

static bool share_bytes(const struct ir_op *a, const struct ir_op *b)
{
    return a->gpu->offset < end_byte(b) && b->gpu->offset < end_byte(a);
}

static const char *check_scratch(const struct survey *s, const struct ir_op *access)
{
    const struct ir_kernel *kernel = s->kernel;
    if (!ir_block_within(access->block, consumer_block(kernel)))
        return "the producer uses scratch";
    if (ir_has_effect(access, FX_ASYNC) || access->gpu->box || access->gpu->read_only)
        return "scratch is taken for global memory";
    return kernel->gpu.scratch_offset + kernel->scratch_bytes > kernel->gpu.shared_bytes
               ? "scratch lies outside the kernel's shared memory"
               : NULL;
}

static const char *check_place(const struct survey *s, const struct ir_op *op, int header_bytes)
{
    if (op->code == IR_SHARED_TILE) {
        const struct ir_op *home = ring_of(op->operands[0]) ? ring_of(op->operands[0]) : op->operands[0]->op;
        int64_t last = op->gpu->bytes ? op->gpu->bytes - 1 : (int64_t)map_reach(&op->gpu->offsets);
        bool fits = op->gpu->offset >= 0 && op->gpu->offset + last < home->gpu->bytes;
        return fits ? NULL : "a tile lies outside its buffer or stage";
    }
    if (op->code != IR_SHARED_ALLOC && op->code != IR_RING)
        return ir_uses_scratch(op) ? check_scratch(s, op) : NULL;
    if (op->gpu->offset < 0 || end_byte(op) > s->kernel->gpu.shared_bytes)
        return "it lies outside the kernel's shared memory";
    if (s->kernel->scratch_bytes && end_byte(op) > s->kernel->gpu.scratch_offset)
        return "it lies over scratch";
    if (op->gpu->align > 0 && op->gpu->offset % op->gpu->align)
        return "a buffer is not aligned";
    return op->gpu->offset < header_bytes ? "it lies over the mbarriers" : NULL;
}

/* A loop that writes a buffer is taken to run: the one that clears a histogram does if any bin is used. */
static const char *check_contents(struct life *life, const struct ir_op *op)
{
    bool is_written = life->written_in && ir_block_within(op->block, life->written_in);
    if (op->code != IR_SHARED_STORE) {
        bool is_other_part =
            is_written && life->last_store->gpu->mask && op->gpu->index != life->last_store->gpu->index;
        return is_written && !is_other_part ? NULL : "a buffer is read before it is written";
    }
    life->last_store = op;
    if (!is_written)
        life->written_in = op->block;
    while (ir_is_loop(life->written_in->owner))
        life->written_in = life->written_in->owner->block;
    return NULL;
}

static const char *note_uses(const struct survey *s, struct life **lives, struct ir_op *op)
{
    const struct ir_block *consumers = consumer_block(s->kernel);
    for (int i = 0; i < op->noperands; i++) {
        const struct ir_value *base = op->code == IR_STAGE_WAIT ? op->operands[i] : shared_base(op->operands[i]);
        if (!base)
            continue;
        const struct ir_op *ring = ring_of(base), *whole = ir_ancestor_in(ring ? consumers : base->op->block, op);
        struct life *life = lives[(ring ? ring : base->op)->mark];
        if (whole) {
            life->first = (int)lesser(life->first, whole->mark);
            life->end = (int)greater(life->end, end_of(s, whole));
        }
        const char *fault = ring ? NULL : check_contents(life, op);
        if (fault)
            return fault;
    }
    return NULL;
}

static const struct ir_op *find_overlap(const struct survey *s, struct life *const *lives, const char **fault)
{
    struct life **starting = ARENA_ARRAY(s->arena, struct life *, s->op_count + 1), *live = NULL;
    for (int i = s->op_count - 1; i >= 0; i--) {
        if (lives[i]) {
            lives[i]->next = starting[lives[i]->first];
            starting[lives[i]->first] = lives[i];
        }
    }
    for (int i = 0; i < s->op_count; i++) {
        for (struct life *life = starting[i], *next; life; life = next) {
            for (struct life **link = &live; *link;) {
                if ((*link)->end <= i) {
                    *link = (*link)->next;
                } else if (share_bytes((*link)->op, life->op)) {
                    *fault = life->op->code == IR_RING      ? "two rings share bytes"
                             : (*link)->op->code == IR_RING ? "a buffer lies over a ring before its last stage is read"
                                                            : "two buffers that share bytes are live at once";
                    return life->op;
                } else {
                    link = &(*link)->next;
                }
            }
            next = life->next;
            life->next = live;
            live = life;
        }
    }
    return NULL;
}

const struct ir_op *find_misused_buffer(const struct survey *s, const char **fault)
{
    struct life **lives = ARENA_ARRAY(s->arena, struct life *, s->op_count); /* by position */
    int header_bytes = 0;
    IR_FOR_EACH_OP(op, s->kernel->body)
        if (op->code == IR_RING)
            header_bytes =
                (int)greater(header_bytes, op->gpu->mbarriers + (int64_t)2 * MBARRIER_BYTES * op->gpu->stages);
    IR_WALK(op, s->kernel->body) {
        if (op->code == IR_SHARED_ALLOC || op->code == IR_RING) {
            /* The producer may fill a ring from the start. */
            struct life life = { .op = op, .first = op->code == IR_RING ? 0 : s->op_count };
            lives[op->mark] = arena_copy(s->arena, &life, 1, sizeof life);
        }
        *fault = check_place(s, op, header_bytes);
        *fault = *fault ? *fault : note_uses(s, lives, op);
        if (*fault)
            return op;
    }
    return find_overlap(s, lives, fault);
}

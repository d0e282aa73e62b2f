/* Which large values to recompute. Cost is counted in ops, and is capped so that code grows linearly. */
#include "compiler/opt/split/split.h"

enum { MAX_COST = 128, MAX_REPEATED_COST = 24, ALIAS_CLASSES = 64 };

struct usage {
    const struct ir_op *consumer; /* in whose loop the value would be computed */
    bool repeated;                /* there are several, or one that would compute it more than once */
    bool gathered;
    bool moved;      /* its elements may change places on the way to a consumer */
    int last_needed; /* a place in the walk, at the latest */
    int cost;
    const struct ir_value *counted_for;
};

struct planner {
    const struct splitter *s;
    struct usage *usage;                            /* by id */
    const struct ir_op *next_writes[ALIAS_CLASSES]; /* the first after the op in hand */
};

bool split_can_rematerialize(const struct splitter *s, const struct ir_op *op)
{
    if (op->code == IR_LOAD)
        return op->as.access.order == ORDER_WEAK && !(ir_access_view(op)->as.view.aliases & s->written_aliases);
    return opt_is_simple(op) && op->code != IR_TABLE && op->code != IR_MMA;
}

int split_last_round(const struct ir_op *op, const struct ir_block *outer, int place)
{
    for (const struct ir_block *block = op->block; block != outer; block = block->owner->block)
        if (ir_is_loop(block->owner))
            place = block->last->mark;
    return place;
}

static void note_write(struct planner *p, const struct ir_op *op)
{
    for (uint64_t left = ir_aliases_changed(ir_own_effects(op)); left; left &= left - 1)
        p->next_writes[__builtin_ctzll(left)] = op;
}

/* Whether `store` writes each element of a tile just where `load` found it, and no two in one place. */
static bool writes_in_place(const struct ir_op *store, const struct ir_op *load)
{
    const struct ir_access *access = &load->as.access;
    if (store->code != IR_STORE || store->operands[ACCESS_VIEW] != load->operands[ACCESS_VIEW] ||
        store->as.access.order != ORDER_WEAK || ir_access_view(load)->as.view.self_overlap ||
        !ir_shape_equal(&store->as.access.shape, &access->shape))
        return false;
    uint32_t followed = 0;
    for (int axis = 0; axis < load->noperands - ACCESS_FIRST_INDEX; axis++) {
        const struct ir_value *index = load->operands[ACCESS_FIRST_INDEX + axis];
        if (index->shape.rank || index != store->operands[ACCESS_FIRST_INDEX + axis] ||
            access->along[axis] != store->as.access.along[axis])
            return false;
        followed |= access->along[axis] < 0 ? 0 : ir_axis_bits(&access->shape, access->along[axis]);
    }
    return followed == all_index_bits(&access->shape);
}

/* Whether each element is still in memory whenever it may be needed. */
static bool outlives_its_uses(const struct planner *p, const struct ir_op *load)
{
    const struct usage *usage = &p->usage[load->results[0]->id];
    for (uint64_t left = ir_access_view(load)->as.view.aliases; left; left &= left - 1) {
        const struct ir_op *write = p->next_writes[__builtin_ctzll(left)];
        if (!write || write->mark > usage->last_needed)
            continue;
        if (write->mark < usage->last_needed || usage->moved || !writes_in_place(write, load))
            return false;
    }
    return true;
}

static bool gives_recomputable_tile(const struct planner *p, const struct ir_op *op)
{
    if (op->nresults != 1 || !split_is_large(p->s, op->results[0]))
        return false;
    return split_can_rematerialize(p->s, op) || p->s->plans[op->results[0]->id].is_mma_loop ||
           (op->code == IR_LOAD && op->as.access.order == ORDER_WEAK && outlives_its_uses(p, op));
}

static void note_uses(const struct planner *p, const struct ir_op *op)
{
    struct usage result = { .consumer = op, .last_needed = op->mark };
    if (gives_recomputable_tile(p, op)) {
        p->s->plans[op->results[0]->id].rematerialized = true;
        result = p->usage[op->results[0]->id];
        result.consumer = result.repeated ? op : result.consumer;
        result.moved |= ir_op_class(op) != IR_ELEMENTWISE && op->code != IR_RESHAPE && op->code != IR_FOR;
    }
    for (int i = 0; i < op->noperands; i++) {
        const struct ir_value *operand = op->operands[i];
        struct usage *usage = &p->usage[operand->id];
        if (!split_is_large(p->s, operand))
            continue;
        usage->repeated |= (usage->consumer && usage->consumer != result.consumer) || operand->block != op->block ||
                           op->code == IR_BROADCAST || (op->code == IR_MMA && i < 2);
        usage->gathered |= op->code == IR_TAKE && i == 0;
        usage->moved |= result.moved;
        usage->consumer = result.consumer;
        int needed = split_last_round(op, operand->block, result.last_needed);
        usage->last_needed = needed > usage->last_needed ? needed : usage->last_needed;
    }
}

static bool moves_window(const struct ir_op *op)
{
    return op->code == IR_PERMUTE || op->code == IR_BROADCAST || op->code == IR_EXTRACT;
}

/* The ops for one piece of `value` that have not yet been counted for `root`. Only equal windows share work. */
static int count_ops(const struct planner *p, const struct ir_value *value, const struct ir_value *root)
{
    struct usage *usage = &p->usage[value->id];
    if (!split_is_large(p->s, value) || usage->counted_for == root)
        return 0;
    usage->counted_for = root;
    if (value != root && !p->s->plans[value->id].rematerialized)
        return 1;
    if (moves_window(value->op))
        return 1 + p->usage[value->op->operands[0]->id].cost;
    int cost = 1;
    for (int i = 0; i < value->op->noperands; i++)
        cost += count_ops(p, value->op->operands[i], root);
    return cost;
}

static void decide(const struct planner *p, const struct ir_value *value)
{
    struct usage *usage = &p->usage[value->id];
    int cost = count_ops(p, value, value);
    bool rematerialized = !usage->gathered && cost <= (usage->repeated ? MAX_REPEATED_COST : MAX_COST);
    if (p->s->plans[value->id].is_mma_loop) {
        /* It runs inside the loop of the store that it ends in, if that asks for each piece once. */
        rematerialized &= !usage->repeated && !usage->moved && ir_op_class(usage->consumer) == IR_ACCESS;
        p->s->runs_mma_loop[(rematerialized ? usage->consumer : value->op)->mark] = true;
    }
    p->s->plans[value->id].rematerialized = rematerialized;
    usage->cost = rematerialized ? cost : 1;
}

/* All that is in an MMA loop is rematerialized with it. Returns how many ops are left to plan. */
static int keep_outside_mma_loops(const struct splitter *s, struct ir_op **ops, int count)
{
    int kept = 0;
    for (int i = 0, end = -1; i < count; i++) {
        struct ir_op *op = ops[i];
        if (i > end)
            ops[kept++] = op;
        else if (op->nresults)
            s->plans[op->results[0]->id].rematerialized = true;
        if (i > end && split_is_mma_loop(s, op)) {
            s->plans[op->results[0]->id].is_mma_loop = true;
            end = op->regions[0]->last->mark;
        }
    }
    return kept;
}

void split_plan(struct splitter *s, struct ir_kernel *kernel)
{
    struct planner p = { .s = s, .usage = ARENA_ARRAY(kernel->arena, struct usage, kernel->value_count) };
    s->plans = ARENA_ARRAY(kernel->arena, struct split_plan, kernel->value_count);
    s->copies = ARENA_ARRAY(kernel->arena, struct ir_value *, kernel->value_count);
    s->plan_count = kernel->value_count;
    s->written_aliases = WORKSPACE_ALIAS;
    struct ir_op **ops = NULL;
    int count = 0;
    IR_WALK(op, kernel->body) {
        op->mark = count;
        ARENA_PUSH(kernel->arena, ops, count, op);
        s->written_aliases |= ir_aliases_changed(ir_own_effects(op));
    }
    s->runs_mma_loop = ARENA_ARRAY(kernel->arena, bool, count);
    count = keep_outside_mma_loops(s, ops, count);
    for (int i = count - 1; i >= 0; i--) {
        note_uses(&p, ops[i]);
        note_write(&p, ops[i]);
    }
    for (int i = 0; i < count; i++)
        if (ops[i]->nresults && s->plans[ops[i]->results[0]->id].rematerialized)
            decide(&p, ops[i]->results[0]);
}

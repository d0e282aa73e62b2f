#include "runtime/tune/influence.h"

#include "compiler/spec/value/array.h"

#define OWN_ALIASES (UINT64_C(1) << ALIAS_LIST_TABLES | UINT64_C(1) << ALIAS_REPORTS)

/* The values that some others depend on. */
struct slice {
    struct arena *arena;
    bool *has; /* by id */
    struct ir_value **values;
    int count, followed;
};

static struct slice slice_new(const struct ir_kernel *kernel)
{
    return (struct slice){ .arena = kernel->arena, .has = ARENA_ARRAY(kernel->arena, bool, kernel->value_count) };
}

static void add(struct slice *slice, struct ir_value *value)
{
    if (slice->has[value->id])
        return;
    slice->has[value->id] = true;
    ARENA_PUSH(slice->arena, slice->values, slice->count, value);
}

static void add_operands(struct slice *slice, const struct ir_op *op, int first)
{
    for (int i = first; i < op->noperands; i++)
        add(slice, op->operands[i]);
}

static void add_sources(struct slice *slice, const struct ir_value *value)
{
    const struct ir_op *op = value->op ? value->op : value->block->owner;
    if (ir_op_class(op) != IR_CONTROL) {
        add_operands(slice, op, 0);
        return;
    }
    if (op->code == IR_IF)
        add(slice, op->operands[0]);
    int index = value->index - (!value->op && op->code == IR_FOR);
    if (index >= 0 && ir_is_loop(op))
        add(slice, *ir_carried_first(op, index));
    for (int i = 0; index >= 0 && i < op->nregions; i++)
        add(slice, *ir_yielded(op->regions[i], index));
}

static void complete(struct slice *slice)
{
    while (slice->followed < slice->count)
        add_sources(slice, slice->values[slice->followed++]);
}

/* 0 unless `op` is an access to one of the caller's arrays. */
static uint64_t aliases_of(const struct ir_op *op)
{
    return op && ir_op_class(op) == IR_ACCESS ? ir_access_view(op)->as.view.aliases & ~OWN_ALIASES : 0;
}

static bool is_unchecked(const struct ir_op *access)
{
    uint32_t axes = (1U << ir_access_view(access)->as.view.rank) - 1;
    return (access->as.access.checked & axes) != axes;
}

/* `slices` has a slice for each influence. Returns whether the op is wrong for some operands. */
static bool add_slice_roots(struct slice *slices, const struct ir_op *op)
{
    struct slice *safety = &slices[INFLUENCE_SAFETY];
    bool assumes = op->code == IR_ASSUME && !ir_defined_by(op->operands[0], IR_REPORTS);
    bool is_unsafe = assumes || (aliases_of(op) && is_unchecked(op));
    if (op->code == IR_IF || op->code == IR_FOR)
        add(&slices[op->code == IR_IF ? INFLUENCE_BRANCH : INFLUENCE_TRIP_COUNT], op->operands[0]);
    else if (op->code == IR_LOOP)
        add(safety, op->regions[0]->last->operands[0]);
    else if (op->code == IR_VIEW || assumes)
        add_operands(safety, op, 0);
    else if (is_unsafe)
        add(safety, op->operands[ACCESS_MASK]);
    if (aliases_of(op) && (is_unsafe || op->code != IR_LOAD))
        add_operands(safety, op, ACCESS_FIRST_INDEX);
    return is_unsafe;
}

static uint64_t aliases_read(const struct slice *slice)
{
    uint64_t aliases = 0;
    for (int i = 0; i < slice->count; i++)
        aliases |= aliases_of(slice->values[i]->op);
    return aliases;
}

/* What is stored where the slice reads belongs to it too. */
static void complete_through_memory(struct slice *slice, const struct ir_kernel *kernel)
{
    complete(slice);
    for (uint64_t known = 0, aliases; (aliases = aliases_read(slice)) != known; known = aliases) {
        IR_WALK(op, kernel->body)
            if (op->code != IR_LOAD && aliases_of(op) & aliases)
                add_operands(slice, op, 0);
        complete(slice);
    }
}

/* A compare-and-swap, or adding zero, may be only a way to look. */
static bool signals(const struct ir_op *op)
{
    int64_t value;
    if (op->code != IR_ATOMIC || op->as.access.atomic == ATOMIC_XCHG)
        return op->code != IR_LOAD;
    if (op->as.access.atomic == ATOMIC_CAS)
        return !ir_const_int(op->operands[ACCESS_VALUE], &value);
    return !ir_const_int(op->operands[ACCESS_VALUE], &value) || value;
}

static bool may_wait_for_host(const struct ir_kernel *kernel)
{
    struct slice ends = slice_new(kernel);
    uint64_t signalled = 0;
    IR_WALK(op, kernel->body) {
        signalled |= aliases_of(op) && signals(op) ? aliases_of(op) : 0;
        if (op->code == IR_LOOP)
            add(&ends, op->regions[0]->last->operands[0]);
    }
    complete(&ends);
    for (int i = 0; i < ends.count; i++) {
        const struct ir_op *op = ends.values[i]->op;
        if (aliases_of(op) && op->as.access.order != ORDER_WEAK &&
            (op->as.access.scope == SCOPE_SYSTEM || !(aliases_of(op) & signalled)))
            return true;
    }
    return false;
}

static void mark_sources(enum influence *slots, struct slice *slices, const struct ir_kernel *kernel,
                         enum influence influence)
{
    struct slice addresses = slice_new(kernel);
    complete_through_memory(slices, kernel);
    for (int i = 0; i < slices->count; i++)
        if (aliases_of(slices->values[i]->op))
            add(&addresses, ir_access_view(slices->values[i]->op)->operands[0]);
    complete(&addresses);
    for (int i = 0; i < addresses.count; i++)
        if (ir_defined_by(addresses.values[i], IR_PARAM))
            slots[addresses.values[i]->op->as.param.slot] = influence;
}

struct input_influence influence_analyze(const struct ir_kernel *kernel)
{
    struct input_influence inputs = { .slots = ARENA_ARRAY(kernel->arena, enum influence, kernel->slot_count),
                                      .needs_host = may_wait_for_host(kernel) };
    struct slice slices[INFLUENCE_SAFETY + 1];
    bool may_not_end = false;
    for (int influence = INFLUENCE_BRANCH; influence <= INFLUENCE_SAFETY; influence++)
        slices[influence] = slice_new(kernel);
    IR_WALK(op, kernel->body) {
        inputs.is_unsafe |= add_slice_roots(slices, op);
        inputs.needs_host |= op->code == IR_CALL;
        may_not_end |= op->code == IR_LOOP;
    }
    /* Any branch or count may be what guards an unchecked access, or frees a lock. */
    for (enum influence influence = INFLUENCE_BRANCH; influence <= INFLUENCE_SAFETY; influence++)
        mark_sources(inputs.slots, &slices[influence], kernel,
                     inputs.is_unsafe || may_not_end ? INFLUENCE_SAFETY : influence);
    return inputs;
}

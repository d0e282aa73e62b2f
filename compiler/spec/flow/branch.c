/* Run-time branches. Each arm is run in turn and undone, and only what it assigned is merged. */
#include "compiler/spec/flow/flow.h"
#include "compiler/spec/host/host.h"
#include "compiler/spec/typing/typing.h"

enum {
    MAX_CHEAP_OPS = 16,     /* in an arm that runs whatever the condition */
    OPS_WITH_SHADOW = 6,    /* for each integer op, most of which will be dead */
    MAX_NESTED_GUARDS = 16, /* further ones follow each other, so that depth does not grow with length */
    MAX_NESTED_ARMS = 32,   /* likewise */
    RECENT_RESULTS = 8,
};

bool flag_is(const struct value *flag, bool truth)
{
    int64_t constant;
    if (flag->kind == VALUE_TILE)
        return ir_const_int(flag->tile, &constant) && constant == truth;
    return flag->truth == truth;
}

struct ir_value *flag_tile(struct spec *s, const struct value *flag)
{
    return convert(s, flag, DT_BOOL);
}

const struct value *flag_not(struct spec *s, const struct value *flag)
{
    return flag->kind == VALUE_BOOL ? value_bool(!flag->truth) : value_tile(s, negation(s, flag->tile));
}

struct variable *hidden_variable(struct spec *s, const struct value *value)
{
    struct variable *variable = ARENA_NEW(s->arena, struct variable);
    *variable = (struct variable){ .value = value, .role = VARIABLE_HIDDEN };
    return variable;
}

struct arm {
    struct change *changes;
    int count;
    bool has_left, is_void;
    struct tile_list yields;
};

struct join {
    struct ir_op *op;
    struct arm arms[2];
};

static void run_arm(struct spec *s, struct arm *arm, struct ir_block *region, flow_action *action, void *context)
{
    struct ir_builder outer = open_region(s, region);
    int mark = record_assignments(s);
    if (action && s->host)
        run_host_arm(s, action, context);
    else if (action)
        action(s, context);
    arm->has_left = flag_is(s->frame->skip.value, true);
    arm->is_void = s->frame->arm_is_void;
    s->frame->arm_is_void = false;
    arm->count = undo_assignments(s, mark, &arm->changes);
    close_region(s, outer);
}

static bool is_cheap(const struct spec *s, const struct ir_block *region)
{
    int count = 0, limit = MAX_CHEAP_OPS * (s->checked || s->has_long_axis ? OPS_WITH_SHADOW : 1);
    IR_FOR_EACH_OP(op, region) {
        bool is_arithmetic = ir_op_class(op) == IR_ELEMENTWISE && op->code != IR_MATH && op->code != IR_ASSUME;
        if (op->code != IR_CONST && (!is_arithmetic || op->results[0]->shape.rank || ++count > limit))
            return false;
    }
    return true;
}

static void hoist_arms(struct ir_op *op)
{
    for (int i = 0; i < 2; i++)
        while (op->regions[i]->first)
            ir_op_move(op->regions[i]->first, op);
}

static struct ir_value *add_result(struct spec *s, struct join *join, struct ir_value *a, struct ir_value *b)
{
    struct tile_list *first = &join->arms[0].yields, *second = &join->arms[1].yields;
    for (int i = first->count - 1; i >= 0 && i >= first->count - RECENT_RESULTS; i--)
        if (value_identical(s, value_tile(s, first->items[i]), value_tile(s, a)) &&
            value_identical(s, value_tile(s, second->items[i]), value_tile(s, b)))
            return join->op->results[i];
    ARENA_PUSH(s->arena, first->items, first->count, a);
    ARENA_PUSH(s->arena, second->items, second->count, b);
    return ir_add_result(s->b.kernel, join->op, a->dtype, &a->shape);
}

static struct ir_value *join_tiles(struct spec *s, void *context, struct ir_value *a, struct ir_value *b)
{
    struct join *join = context;
    struct ir_value *x = available_outside(s, join->op, a), *y = available_outside(s, join->op, b);
    struct ir_value *condition = join->op->operands[0];
    if (x && y && value_identical(s, value_tile(s, x), value_tile(s, y)))
        return x;
    if (!x || !y || (a->shape.rank && !s->mode.in_combiner))
        return add_result(s, join, a, b);
    bool is_negation = x->dtype == DT_BOOL && flag_is(value_tile(s, x), false) && flag_is(value_tile(s, y), true);
    return is_negation && !x->shape.rank ? negation(s, condition) : ir_select(&s->b, condition, x, y);
}

/* For a tile that the other arm has no use for. */
static struct ir_value *export_tile(struct spec *s, void *context, struct ir_value *tile, struct ir_value *same)
{
    struct join *join = context;
    struct ir_value *outside = available_outside(s, join->op, same);
    if (outside)
        return outside;
    struct ir_value *zero = ir_const(&s->b, tile->dtype, &tile->shape, 0);
    return tile->block == join->op->regions[0] ? add_result(s, join, tile, zero) : add_result(s, join, zero, tile);
}

static const struct value *join_values(struct spec *s, struct join *join, const struct value *a, const struct value *b)
{
    int line = join->op->location.line;
    if (a == &absent_value || b == &absent_value) {
        const struct value *only = a == &absent_value ? b : a;
        return only ? zip_tiles(s, only, only, export_tile, join) : NULL;
    }
    if ((a && a->kind == VALUE_UNUSABLE) || (b && b->kind == VALUE_UNUSABLE))
        return a && a->kind == VALUE_UNUSABLE ? a : b;
    if (!a || !b)
        return a == b ? NULL : value_unusable(s, "only one side of the run-time branch on line %d sets it", line);
    const struct value *x = a, *y = b;
    if (!unify(s, &x, &y))
        return value_unusable(s, "it is %s on one path and %s on another, where they meet after line %d",
                              describe(s, a), describe(s, b), line);
    return zip_tiles(s, x, y, join_tiles, join);
}

static void merge_variable(struct spec *s, struct join *join, struct variable *variable, const struct value *values[2])
{
    for (int i = 0; i < 2; i++)
        if ((join->arms[i].has_left && variable->role == VARIABLE_NAMED) ||
            (join->arms[i].is_void && variable->role != VARIABLE_TAKEN))
            values[i] = &absent_value;
    const struct value *value = join_values(s, join, values[0], values[1]);
    if (value == &absent_value && variable->role == VARIABLE_NAMED)
        value = value_unusable(s, "it depends on how the branch on line %d was left", join->op->location.line);
    assign(s, variable, value);
}

static void merge_arms(struct spec *s, struct join *join)
{
    const struct arm *first = &join->arms[0], *second = &join->arms[1];
    int stamp = ++s->stamp;
    for (int i = 0; i < second->count; i++) {
        second->changes[i].variable->stamp = stamp;
        second->changes[i].variable->position = i;
    }
    for (int i = 0; i < first->count; i++) {
        struct variable *variable = first->changes[i].variable;
        const struct value *values[] = { first->changes[i].value, variable->value };
        if (variable->stamp == stamp) {
            values[1] = second->changes[variable->position].value;
            second->changes[variable->position].variable = NULL;
        }
        merge_variable(s, join, variable, values);
    }
    for (int i = 0; i < second->count; i++) {
        struct variable *variable = second->changes[i].variable;
        if (variable)
            merge_variable(s, join, variable, (const struct value *[]){ variable->value, second->changes[i].value });
    }
}

void branch(struct spec *s, const struct value *condition, flow_action *if_true, flow_action *if_false, void *context)
{
    if (flag_is(condition, true) || flag_is(condition, false)) {
        flow_action *chosen = flag_is(condition, true) ? if_true : if_false;
        if (chosen)
            chosen(s, context);
        return;
    }
    struct span span = s->span;
    struct join join = { .op = ir_build(&s->b, IR_IF, &condition->tile, 1) };
    run_arm(s, &join.arms[0], join.op->regions[0], if_true, context);
    run_arm(s, &join.arms[1], join.op->regions[1], if_false, context);
    s->span = span;
    if (s->mode.in_combiner || (is_cheap(s, join.op->regions[0]) && is_cheap(s, join.op->regions[1])))
        hoist_arms(join.op);
    struct ir_builder after = s->b;
    s->b = ir_builder_before(after.kernel, join.op);
    merge_arms(s, &join);
    s->b = after;
    if (!join.op->nresults && !join.op->regions[0]->first && !join.op->regions[1]->first)
        ir_op_erase(join.op);
    for (int i = 0; i < 2; i++)
        end_region(s, join.op->regions[i], join.arms[i].yields.items, join.arms[i].yields.count);
}

enum { FLAG_COUNT = 4 };

struct guard {
    flow_action *action;
    void *context;
    struct variable *flags[FLAG_COUNT]; /* `skip` first, which each of the others implies */
    const struct value *before[FLAG_COUNT];
};

static bool flag_follows_skip(struct spec *s, const struct guard *guard, int index)
{
    return value_identical(s, guard->before[index], guard->before[0]);
}

static void run_live_side(struct spec *s, void *context)
{
    const struct guard *guard = context;
    for (int i = 0; i < FLAG_COUNT && guard->flags[i]; i++)
        assign(s, guard->flags[i], value_bool(false));
    guard->action(s, guard->context);
    for (int i = 0; i < FLAG_COUNT && guard->flags[i]; i++) /* one that stayed clear needs no merging */
        if (flag_is(guard->flags[i]->value, false) && !flag_follows_skip(s, guard, i))
            assign(s, guard->flags[i], guard->before[i]);
}

static void run_skipped_side(struct spec *s, void *context)
{
    const struct guard *guard = context;
    for (int i = 0; i < FLAG_COUNT && guard->flags[i]; i++)
        if (flag_follows_skip(s, guard, i))
            assign(s, guard->flags[i], value_bool(true));
}

void when_live(struct spec *s, flow_action *action, void *context)
{
    struct frame *frame = s->frame;
    if (flag_is(frame->skip.value, false)) {
        action(s, context);
        return;
    }
    if (flag_is(frame->skip.value, true))
        return;
    struct guard guard = {
        action, context, { &frame->skip, &frame->returned, &frame->halted, loop_stop_flag(s) }, { 0 }
    };
    for (int i = 0; i < FLAG_COUNT && guard.flags[i]; i++)
        guard.before[i] = guard.flags[i]->value;
    branch(s, flag_not(s, frame->skip.value), run_live_side, run_skipped_side, &guard);
}

struct steps {
    flow_step *step;
    void *context;
    int next, count;
};

static void run_while_live(struct spec *s, struct steps *steps)
{
    while (steps->next < steps->count && flag_is(s->frame->skip.value, false))
        steps->step(s, steps->context, steps->next++);
}

static void run_remaining(struct spec *s, struct steps *steps);

static void run_under_guard(struct spec *s, void *steps)
{
    if (++s->frame->guards < MAX_NESTED_GUARDS)
        run_remaining(s, steps);
    else
        run_while_live(s, steps);
    s->frame->guards--;
}

static void run_remaining(struct spec *s, struct steps *steps)
{
    run_while_live(s, steps);
    while (steps->next < steps->count && !flag_is(s->frame->skip.value, true))
        when_live(s, run_under_guard, steps);
}

void run_steps(struct spec *s, flow_step *step, void *context, int count)
{
    run_remaining(s, &(struct steps){ step, context, 0, count });
}

/* Arms nest in runs. The innermost `else` of a run only notes that no arm was taken, and the next run follows. */
struct choice {
    int count;
    const struct expr *(*condition)(void *context, int index);
    flow_step *arm;
    void *context;
    int next, nested;
    struct variable *taken; /* NULL if one run holds all the arms */
    struct change *outcome; /* of the runs so far, where one of their arms was taken */
    int outcome_count;
};

static void take_arm(struct spec *s, void *context)
{
    const struct choice *choice = context;
    choice->arm(s, choice->context, choice->next - 1);
}

static void try_next_arms(struct spec *s, void *context)
{
    struct choice *choice = context;
    if (choice->taken && choice->nested++ == MAX_NESTED_ARMS) {
        assign(s, choice->taken, s->frame->halted.value);
        s->frame->arm_is_void = true;
        return;
    }
    const struct value *holds = value_bool(false);
    while (flag_is(holds, false)) {
        int index = choice->next++;
        holds =
            index == choice->count ? value_bool(true) : eval_condition(s, choice->condition(choice->context, index));
    }
    branch(s, holds, take_arm, try_next_arms, choice);
}

static void keep_outcome(struct spec *s, void *context)
{
    const struct choice *choice = context;
    for (int i = 0; i < choice->outcome_count; i++)
        if (choice->outcome[i].variable != choice->taken)
            assign(s, choice->outcome[i].variable, choice->outcome[i].value);
}

void choose(struct spec *s, int count, const struct expr *(*condition)(void *context, int index), flow_step *arm,
            void *context)
{
    struct choice choice = { .count = count, .condition = condition, .arm = arm, .context = context };
    if (count <= MAX_NESTED_ARMS) {
        try_next_arms(s, &choice);
        return;
    }
    choice.taken = hidden_variable(s, value_bool(true));
    choice.taken->role = VARIABLE_TAKEN;
    for (const struct value *taken = value_bool(false); !flag_is(taken, true);) {
        int mark = record_assignments(s);
        choice.nested = 0;
        branch(s, taken, keep_outcome, try_next_arms, &choice);
        taken = choice.taken->value;
        choice.outcome_count = undo_assignments(s, mark, &choice.outcome);
    }
    keep_outcome(s, &choice);
    choice.taken->role = VARIABLE_RETIRED;
}

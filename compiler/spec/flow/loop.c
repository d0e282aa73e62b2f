/* Loops, unrolled or left to run time. `break` and `continue` copy the names that the loop assigns into hidden
 * variables, which are merged like any others, and read back when the iteration or the loop ends. */
#include "compiler/spec/eval/iterator.h"
#include "compiler/spec/flow/flow.h"
#include "compiler/spec/flow/range.h"
#include "compiler/spec/lower/message.h"
#include "compiler/spec/typing/overflow.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/typing/typing.h"
#include "compiler/spec/value/scratch.h"

#include <limits.h>

/* A name that the loop assigns. */
struct loop_name {
    struct variable *variable;
    struct variable at_break, at_continue; /* a run-time loop uses only the first, for both */
    bool is_target;
    const struct value *first; /* what a run-time loop carries in; NULL if it is local to an iteration */
    const struct value *inner; /* `first` as the body sees it */
    const struct value *last;  /* what the loop leaves */
    const struct value
        *at_exits; /* the loose integer that every `break` of a `while` has seen; else None, or NULL before any */
};

enum {
    EXIT_COUNT = 4,
    ROUNDS_BETWEEN_LOOKS = 256, /* for failures, which a GPU counts in the host's memory */
};

struct loop {
    const struct stmt *syntax;
    const struct value *iterable; /* NULL in a `while` */
    struct cursor cursor;         /* in `iterable`, if that is an iterator */
    struct loop_name *names;
    int count;
    struct variable stop;
    bool is_unrolled, breaks, continues;

    struct ir_op *op;
    int first_scratch; /* the number that the body's first scratch array gets */
    struct counted_range range;
    struct tile_list yields;
    struct ir_value *next_round;           /* of a loop that watches for failures; else NULL */
    bool widened;                          /* a carried type has grown, so the body must be specialized again */
    const struct value *exits[EXIT_COUNT]; /* what the loop leaves in each of exit_variable's */
};

struct variable *loop_stop_flag(struct spec *s)
{
    return s->frame->loop ? &s->frame->loop->stop : NULL;
}

/* How the function was left, which only a loop's last iteration can change. */
static struct variable *exit_variable(struct spec *s, int index)
{
    struct frame *frame = s->frame;
    return (struct variable *[EXIT_COUNT]){ &frame->returned, &frame->halted, &frame->result, &frame->refusal }[index];
}

static void note_name(struct spec *s, struct loop *loop, const char *name, bool is_target)
{
    struct variable *variable = find_variable(s, name);
    if (variable->stamp == s->stamp)
        return;
    variable->stamp = s->stamp;
    struct variable hidden = { .role = VARIABLE_HIDDEN, .value = &absent_value };
    struct loop_name entry = {
        .variable = variable, .at_break = hidden, .at_continue = hidden, .is_target = is_target
    };
    ARENA_PUSH(s->arena, loop->names, loop->count, entry);
}

static void note_target(struct spec *s, struct loop *loop, const struct expr *target, bool is_loops)
{
    if (target->kind == EXPR_NAME)
        note_name(s, loop, target->name, is_loops);
    else if (target->kind == EXPR_STARRED)
        note_target(s, loop, target->starred, is_loops);
    for (int i = 0; target->kind == EXPR_TUPLE && i < target->tuple.count; i++)
        note_target(s, loop, target->tuple.items[i], is_loops);
}

static void note_block(struct spec *s, struct loop *loop, const struct stmt_list *block);

static void note_statement(struct spec *s, struct loop *loop, const struct stmt *stmt)
{
    for (int i = 0; stmt->kind == STMT_ASSIGN && i < stmt->assign.targets.count; i++)
        note_target(s, loop, stmt->assign.targets.items[i], false);
    for (int i = 0; stmt->kind == STMT_IF && i <= stmt->branch.count; i++)
        note_block(s, loop, i < stmt->branch.count ? &stmt->branch.arms[i].body : &stmt->branch.otherwise);
    for (int i = 0; stmt->kind == STMT_WITH && i < stmt->with.count; i++)
        if (stmt->with.contexts[i].target)
            note_target(s, loop, stmt->with.contexts[i].target, false);
    if (stmt->kind == STMT_WITH)
        note_block(s, loop, &stmt->with.body);
    if (stmt->kind == STMT_AUGMENTED)
        note_target(s, loop, stmt->augmented.target, false);
    if (stmt->kind == STMT_DEF)
        note_name(s, loop, stmt->function->name, false);
    if (stmt->kind == STMT_FOR)
        note_target(s, loop, stmt->loop.target, true);
    if (stmt->kind == STMT_FOR || stmt->kind == STMT_WHILE)
        note_block(s, loop, &stmt->loop.body);
}

static void note_block(struct spec *s, struct loop *loop, const struct stmt_list *block)
{
    charge(s, block->count);
    for (int i = 0; i < block->count; i++)
        note_statement(s, loop, block->items[i]);
}

/* What a carried name holds now, in the type that it came in with. */
static const struct value *conform(struct spec *s, struct loop *loop, struct loop_name *name)
{
    const struct value *now = name->variable->value;
    if (now->kind == VALUE_UNUSABLE)
        fail(s, "'%s' is carried round the loop on line %d, but %s", name->variable->name, loop->op->location.line,
             now->string);
    const struct value *inner = name->inner,
                       *value = expire_scratch(s, narrow_back(s, now, inner), loop->first_scratch);
    if (!unify(s, &inner, &value))
        fail(s,
             "'%s' must keep its type in the loop on line %d, but it enters as %s and becomes %s; give it that type "
             "before the loop, or cast it in the body",
             name->variable->name, loop->op->location.line, describe(s, name->inner), describe(s, now));
    if (inner == name->inner)
        return value;
    struct ir_builder inside = s->b;
    s->b = ir_builder_before(inside.kernel, loop->op);
    unify(s, &name->first, &value);
    name->first = materialize(s, name->first);
    s->b = inside;
    loop->widened = true;
    return &absent_value;
}

static void save_names(struct spec *s, struct loop *loop, bool is_break)
{
    charge(s, loop->count);
    for (int i = 0; i < loop->count; i++) {
        struct loop_name *name = &loop->names[i];
        const struct value *now = name->variable->value;
        if (name->first && is_break && !loop->iterable)
            name->at_exits = now->kind == VALUE_INT && (!name->at_exits || value_identical(s, name->at_exits, now))
                                 ? now
                                 : &none_value;
        if (name->first)
            assign(s, &name->at_break, conform(s, loop, name));
        else if (loop->is_unrolled || (is_break && !loop->iterable))
            assign(s, is_break ? &name->at_break : &name->at_continue, name->variable->value);
    }
}

void leave_iteration(struct spec *s, bool is_break)
{
    struct loop *loop = s->frame->loop;
    save_names(s, loop, is_break);
    assign(s, &s->frame->skip, value_bool(true));
    if (is_break)
        assign(s, &loop->stop, value_bool(true));
    *(is_break ? &loop->breaks : &loop->continues) = true;
}

static void break_loop(struct spec *s, void *unused)
{
    (void)unused;
    leave_iteration(s, true);
}

static void continue_loop(struct spec *s, void *context)
{
    s->span = ((const struct loop *)context)->syntax->span;
    leave_iteration(s, false);
}

static void restore_names(struct spec *s, struct loop *loop, bool is_break)
{
    for (int i = 0; i < loop->count; i++) {
        struct variable *saved = is_break ? &loop->names[i].at_break : &loop->names[i].at_continue;
        if (saved->value != &absent_value)
            assign(s, loop->names[i].variable, saved->value);
        assign(s, saved, &absent_value);
    }
}

static void run_unrolled_iteration(struct spec *s, void *context, int index)
{
    struct loop *loop = context;
    const struct value *iterable = loop->iterable;
    if (iterable && iterable->kind == VALUE_ITERATOR) {
        s->span = loop->syntax->loop.subject->span;
        const struct value *item = next_item(s, &loop->cursor);
        if (item)
            assign_target(s, loop->syntax->loop.target, item);
        else
            leave_iteration(s, true);
    } else if (iterable) {
        const struct value *item =
            iterable->kind == VALUE_RANGE ? range_item(s, iterable, index) : iterable->items[index];
        assign_target(s, loop->syntax->loop.target, item);
    } else {
        const struct value *holds = eval_condition(s, loop->syntax->loop.subject);
        if (holds->kind != VALUE_BOOL)
            fail(s, "this loop runs while compiling, so its condition must be constant, but %s",
                 explain_run_time(s, holds));
        branch(s, holds, NULL, break_loop, NULL);
    }
    run_block(s, &loop->syntax->loop.body);
    if (loop->continues) {
        when_live(s, continue_loop, loop);
        restore_names(s, loop, false);
        assign(s, &s->frame->skip, loop->stop.value);
        loop->continues = false;
    }
}

static void unroll(struct spec *s, struct loop *loop)
{
    int64_t count = !loop->iterable || loop->cursor.source ? INT_MAX
                    : loop->iterable->kind == VALUE_RANGE  ? range_length(s, loop->iterable)
                                                           : loop->iterable->count;
    run_steps(s, run_unrolled_iteration, loop, count < INT_MAX ? (int)count : INT_MAX); /* the budget is lower */
    if (loop->breaks) {
        when_live(s, break_loop, NULL);
        restore_names(s, loop, true);
    }
}

static struct ir_value *carry_tile(struct spec *s, void *context, struct ir_value *first, struct ir_value *same)
{
    struct loop *loop = context;
    ir_add_operand(s->b.kernel, loop->op, first);
    return ir_add_arg(s->b.kernel, loop->op->regions[0], same->dtype, &same->shape);
}

/* For a tile that only the last iteration's value of matters. */
static struct ir_value *export_tile(struct spec *s, void *context, struct ir_value *tile, struct ir_value *same)
{
    struct loop *loop = context;
    struct ir_value *outside = available_outside(s, loop->op, same);
    if (outside)
        return outside;
    struct ir_value *zero = ir_const(&s->b, tile->dtype, &tile->shape, 0);
    carry_tile(s, loop, zero, zero);
    ARENA_PUSH(s->arena, loop->yields.items, loop->yields.count, tile);
    return ir_add_result(s->b.kernel, loop->op, tile->dtype, &tile->shape);
}

static struct ir_value *yield_tile(struct spec *s, void *context, struct ir_value *inner, struct ir_value *next)
{
    struct loop *loop = context;
    ARENA_PUSH(s->arena, loop->yields.items, loop->yields.count, next);
    return ir_add_result(s->b.kernel, loop->op, inner->dtype, &inner->shape);
}

/* Adds the carried values' results to the op, then those of whatever else outlives it. */
static void collect_results(struct spec *s, struct loop *loop)
{
    struct ir_builder inside = s->b;
    s->b = ir_builder_before(inside.kernel, loop->op);
    for (int i = 0; i < loop->count; i++) {
        struct loop_name *name = &loop->names[i];
        const struct value *next = name->at_break.value;
        if (name->first)
            name->last = zip_tiles(s, name->inner, next == &absent_value ? name->inner : next, yield_tile, loop);
        if (name->at_exits && name->at_exits != &none_value)
            name->last = name->at_exits;
    }
    if (loop->next_round)
        yield_tile(s, loop, loop->next_round, loop->next_round);
    for (int i = 0; i < loop->count; i++) {
        struct loop_name *name = &loop->names[i];
        const struct value *left = name->at_break.value;
        if (name->first)
            continue;
        name->last = left && left != &absent_value
                         ? zip_tiles(s, left, left, export_tile, loop)
                         : value_unusable(s, "it is first set in the loop on line %d, which may not run; set it before",
                                          loop->op->location.line);
    }
    for (int i = 0; i < EXIT_COUNT; i++) {
        const struct value *value = exit_variable(s, i)->value;
        loop->exits[i] = zip_tiles(s, value, value, export_tile, loop);
    }
    s->b = inside;
}

/* A `for` that can stop early becomes a `loop` that carries its counter. */
static void end_body(struct spec *s, struct loop *loop)
{
    struct ir_op *op = loop->op;
    if (op->code == IR_LOOP || !flag_is(loop->stop.value, false)) {
        struct ir_value *again = flag_tile(s, flag_not(s, loop->stop.value));
        ARENA_PUSH(s->arena, loop->yields.items, loop->yields.count, again);
    }
    if (op->code == IR_FOR && loop->yields.count) {
        struct ir_value *counter = op->regions[0]->args[0];
        struct ir_value *next = exact_binary(s, IR_ADD, counter, ir_int(&s->b, counter->dtype, 1));
        struct ir_value **again = &loop->yields.items[0];
        *again = ir_binary(&s->b, IR_AND, *again, ir_binary(&s->b, IR_LT, next, op->operands[0]));
        struct ir_builder before = ir_builder_before(s->b.kernel, op);
        op->code = IR_LOOP;
        op->operands[0] = ir_int(&before, counter->dtype, 0);
        yield_tile(s, loop, counter, next);
    }
    collect_results(s, loop);
    end_region(s, op->regions[0], loop->yields.items, loop->yields.count);
}

static bool listens_to_other_blocks(struct spec *s, const struct ir_block *body)
{
    IR_WALK(op, body) {
        charge(s, 1);
        if ((op->code == IR_ATOMIC || op->code == IR_LOAD) && op->as.access.order != ORDER_WEAK &&
            ir_access_view(op)->as.view.aliases != UINT64_C(1) << ALIAS_REPORTS)
            return true;
    }
    return false;
}

/* A block that has failed never gives back its lock or raises its flag, so those that wait for it must give up. */
static void watch_for_failures(struct spec *s, struct loop *loop)
{
    s->may_wait = true;
    if (!s->watches_failures)
        return;
    struct ir_builder before = ir_builder_before(s->b.kernel, loop->op);
    struct ir_value *zero = ir_int(&before, DT_I32, 0), *round = carry_tile(s, loop, zero, zero);
    round = ir_binary(&s->b, IR_ADD, round, ir_int(&s->b, DT_I32, 1));
    loop->next_round = ir_binary(&s->b, IR_AND, round, ir_int(&s->b, DT_I32, ROUNDS_BETWEEN_LOOKS - 1));
    halt_if_others_failed(s, ir_binary(&s->b, IR_EQ, loop->next_round, zero));
}

static void build_loop(struct spec *s, struct loop *loop)
{
    const struct stmt *syntax = loop->syntax;
    loop->op = ir_build(&s->b, loop->iterable ? IR_FOR : IR_LOOP, &loop->range.count, loop->iterable ? 1 : 0);
    loop->widened = false;
    loop->first_scratch = s->scratch_count;
    struct ir_block *body = loop->op->regions[0];
    struct ir_builder outer = open_region(s, body);
    int mark = record_assignments(s);
    struct ir_value *counter = loop->iterable ? ir_add_arg(s->b.kernel, body, loop->range.count->dtype, NULL) : NULL;
    for (int i = 0; i < loop->count; i++) {
        struct loop_name *name = &loop->names[i];
        name->inner = name->first ? zip_tiles(s, name->first, name->first, carry_tile, loop) : NULL;
        name->at_exits = NULL;
        assign(s, name->variable, name->inner);
    }
    assign(s, &s->frame->result, &absent_value);
    assign(s, &s->frame->refusal, &absent_value);
    if (counter)
        assign_target(s, syntax->loop.target, counted_item(s, &loop->range, counter));
    else
        branch(s, eval_condition(s, syntax->loop.subject), NULL, break_loop, NULL);
    run_block(s, &syntax->loop.body);
    when_live(s, continue_loop, loop);
    bool has_fixed_length = loop->iterable && flag_is(loop->stop.value, false);
    if (!loop->widened && !has_fixed_length && listens_to_other_blocks(s, body))
        watch_for_failures(s, loop);
    if (loop->widened)
        ir_op_erase(loop->op);
    else
        end_body(s, loop);
    struct change *changes;
    undo_assignments(s, mark, &changes);
    close_region(s, outer);
}

static void adopt_results(struct spec *s, void *context)
{
    struct loop *loop = context;
    ir_op_erase(loop->op);
    ir_op_insert(loop->op, s->b.block, s->b.before);
    for (int i = 0; i < loop->count; i++)
        assign(s, loop->names[i].variable, loop->names[i].last);
    for (int i = 0; i < EXIT_COUNT; i++)
        assign(s, exit_variable(s, i), loop->exits[i]);
    if (!loop->iterable && !loop->breaks) /* nothing else ends it */
        assign(s, &s->frame->returned, value_bool(true));
}

static const struct value *carried_in(struct spec *s, const struct loop *loop, const struct loop_name *name)
{
    const struct value *value = name->variable->value;
    if (!value || value->kind == VALUE_UNUSABLE)
        return NULL;
    value = map_numbers(s, materialize(s, value), with_overflow_flags);
    enum dtype counted = loop->iterable ? loop->range.dtype : DT_I32;
    bool is_counter = value->kind == VALUE_TILE && value->tile->dtype == counted && !value->tile->shape.rank;
    return name->is_target && name == loop->names && !is_counter ? NULL : value;
}

static void leave_to_run_time(struct spec *s, struct loop *loop)
{
    if (loop->iterable)
        loop->range = count_range(s, loop->iterable);
    for (int i = 0; i < loop->count; i++) {
        struct loop_name *name = &loop->names[i];
        name->first = carried_in(s, loop, name);
        if (name->first)
            assign(s, name->variable, name->first);
    }
    do
        build_loop(s, loop);
    while (loop->widened);
    s->span = loop->syntax->span;
    if (!loop->iterable || loop->op->code == IR_FOR) {
        adopt_results(s, loop);
        return;
    }
    for (int i = 0; i < loop->count; i++)
        if (loop->names[i].first)
            assign(s, loop->names[i].variable, loop->names[i].first);
    struct ir_value *count = loop->range.count;
    branch(s, value_tile(s, ir_binary(&s->b, IR_LT, ir_int(&s->b, count->dtype, 0), count)), adopt_results, NULL, loop);
    int64_t constant;
    if (ir_const_int(count, &constant) && constant < 1)
        ir_op_erase(loop->op);
}

static void run_live_loop(struct spec *s, void *context)
{
    struct loop *loop = context, *outer = s->frame->loop;
    s->stamp++;
    note_statement(s, loop, loop->syntax);
    s->frame->loop = loop;
    (loop->is_unrolled ? unroll : leave_to_run_time)(s, loop);
    s->frame->loop = outer;
    loop->stop.role = VARIABLE_RETIRED;
    for (int i = 0; i < loop->count; i++)
        loop->names[i].at_break.role = loop->names[i].at_continue.role = VARIABLE_RETIRED;
    assign(s, &s->frame->skip, s->frame->returned.value);
    if (outer)
        assign(s, &outer->stop, s->frame->returned.value);
}

void run_loop(struct spec *s, const struct stmt *syntax)
{
    struct loop *loop = ARENA_NEW(s->arena, struct loop);
    charge(s, 8); /* by its size */
    loop->syntax = syntax;
    loop->stop = (struct variable){ .role = VARIABLE_HIDDEN, .value = value_bool(false) };
    loop->is_unrolled = s->mode.is_static;
    if (syntax->kind == STMT_FOR) {
        const struct value *iterable = eval(s, syntax->loop.subject);
        s->span = syntax->loop.subject->span;
        if (iterable->kind == VALUE_LIST)
            fail(s, "a list of arrays cannot be iterated over; write 'for i in range(len(...))'");
        if (iterable->kind == VALUE_ITERATOR)
            loop->cursor = open_cursor(s, iterable);
        loop->iterable = iterable->kind == VALUE_RANGE || loop->cursor.source ? iterable : items_of(s, iterable);
        loop->is_unrolled = iterable->kind != VALUE_RANGE || (s->mode.is_static && value_is_constant(s, iterable));
    }
    locate(s, syntax->span);
    when_live(s, run_live_loop, loop);
}

/* `with`. A @contextmanager runs up to its `yield`, and what is left of it is kept as a stack of steps. These run
 * after the body, unguarded by the flags that the body may have raised, so they run however it was left. */
#include "compiler/spec/flow/flow.h"
#include "compiler/spec/value/record.h"

/* Statements to run, or else a context to end. */
struct remainder {
    const struct remainder *outer;
    struct stmt_list block;
    const struct context *context;
};

struct context {
    const struct value *manager;
    int64_t entered_at; /* in steps */
    struct span span;
    struct frame *frame; /* of a @contextmanager, as is the next; NULL for a struct */
    const struct remainder *remainder;
};

static void push(struct spec *s, const struct remainder **stack, struct remainder remainder)
{
    remainder.outer = *stack;
    *stack = arena_copy(s->arena, &remainder, 1, sizeof remainder);
}

static bool may_suspend(struct spec *s, const struct stmt *stmt);

/* The place of its first statement that may, or its length. */
static int first_suspension(struct spec *s, const struct stmt_list *block)
{
    int at = 0;
    while (at < block->count && !may_suspend(s, block->items[at]))
        at++;
    return at;
}

static const struct stmt_list *arm_body(const struct stmt *stmt, int arm)
{
    return arm < stmt->branch.count ? &stmt->branch.arms[arm].body : &stmt->branch.otherwise;
}

static bool may_suspend(struct spec *s, const struct stmt *stmt)
{
    charge(s, 1);
    for (int arm = 0; stmt->kind == STMT_IF && arm <= stmt->branch.count; arm++)
        if (first_suspension(s, arm_body(stmt, arm)) < arm_body(stmt, arm)->count)
            return true;
    return stmt->kind == STMT_YIELD ||
           (stmt->kind == STMT_WITH && first_suspension(s, &stmt->with.body) < stmt->with.body.count);
}

static const struct stmt_list *constant_arm(struct spec *s, const struct stmt *stmt)
{
    for (int arm = 0; arm < stmt->branch.count; arm++) {
        const struct value *holds = eval_condition(s, stmt->branch.arms[arm].condition);
        if (holds->kind != VALUE_BOOL)
            fail(s, "a branch that holds a 'yield' must be constant, but %s", explain_run_time(s, holds));
        if (holds->truth)
            return arm_body(stmt, arm);
    }
    return &stmt->branch.otherwise;
}

static void enter_contexts(struct spec *s, const struct stmt *with, const struct remainder **stack);
static void unwind(struct spec *s, const struct remainder *stack, const struct remainder *end);

/* Gives what the block yields, or NULL if it has run to its end. */
static const struct value *run_to_yield(struct spec *s, struct stmt_list block, const struct remainder **stack)
{
    for (;;) {
        int at = first_suspension(s, &block);
        run_block(s, &(struct stmt_list){ block.items, at });
        if (s->frame->result.value != &absent_value)
            fail_at(s, s->frame->function->span, "a @contextmanager cannot return before its 'yield'");
        if (at == block.count)
            return NULL;
        const struct stmt *stmt = block.items[at];
        block = (struct stmt_list){ block.items + at + 1, block.count - at - 1 };
        const struct remainder *outer = *stack;
        push(s, stack, (struct remainder){ .block = block });
        locate(s, stmt->span);
        if (stmt->kind == STMT_YIELD)
            return stmt->value ? eval(s, stmt->value) : &none_value;
        const struct remainder *rest = *stack;
        if (stmt->kind == STMT_WITH)
            enter_contexts(s, stmt, stack);
        const struct value *value =
            run_to_yield(s, stmt->kind == STMT_WITH ? stmt->with.body : *constant_arm(s, stmt), stack);
        if (value)
            return value;
        unwind(s, *stack, rest);
        *stack = outer;
    }
}

static const struct value *start_generator(struct spec *s, struct context *context)
{
    const struct function *function = context->manager->items[0]->function;
    const struct value *arguments = context->manager->items[1];
    struct call_state state;
    begin_call(s, function, &state);
    enter_frame(s, function->syntax, function->module, function->enclosing);
    context->frame = s->frame;
    for (int i = 0; i < arguments->count; i++)
        assign_name(s, function->syntax->parameters[i].name, arguments->items[i]);
    const struct value *value = run_to_yield(s, function->syntax->body, &context->remainder);
    if (!value)
        fail_at(s, function->syntax->span, "'%s' is a @contextmanager, but reaches no 'yield'", function->syntax->name);
    end_call(s, &state);
    return value;
}

static void enter_contexts(struct spec *s, const struct stmt *with, const struct remainder **stack)
{
    for (const struct ast_context *syntax = with->with.contexts; syntax < with->with.contexts + with->with.count;
         syntax++) {
        struct context *context = ARENA_NEW(s->arena, struct context);
        const struct value *manager = eval(s, syntax->manager), *enter = find_method(manager, "__enter__");
        *context = (struct context){ .manager = manager, .entered_at = s->steps, .span = syntax->manager->span };
        locate(s, context->span);
        if (!value_is_a(manager, "_Context") && !(enter && find_method(manager, "__exit__")))
            fail(s, "'with' takes the call of a @contextmanager, or a struct with __enter__ and __exit__, not %s",
                 describe(s, manager));
        const struct value *value = enter ? CALL(s, enter, manager) : start_generator(s, context);
        if (syntax->target)
            assign_target(s, syntax->target, value);
        push(s, stack, (struct remainder){ .context = context });
    }
}

static void end_context(struct spec *s, const struct context *context)
{
    struct frame *frame = s->frame;
    const struct value *manager = context->manager;
    bool is_sure = flag_is(frame->skip.value, true) || value_identical(s, frame->skip.value, frame->halted.value);
    frame->unsure_since = is_sure ? 0 : context->entered_at;
    locate(s, context->span);
    if (context->frame) {
        struct call_state state;
        begin_call(s, manager->items[0]->function, &state);
        reenter_frame(s, context->frame);
        unwind(s, context->remainder, NULL);
        end_call(s, &state);
    } else {
        CALL(s, find_method(manager, "__exit__"), manager, &none_value, &none_value, &none_value);
    }
    frame->unsure_since = 0;
}

static void unwind(struct spec *s, const struct remainder *stack, const struct remainder *end)
{
    for (; stack != end; stack = stack->outer) {
        if (stack->context)
            end_context(s, stack->context);
        else
            run_block(s, &stack->block);
    }
}

void run_with(struct spec *s, const struct stmt *syntax)
{
    const struct remainder *stack = NULL;
    enter_contexts(s, syntax, &stack);
    run_block(s, &syntax->with.body);
    unwind(s, stack, NULL);
}

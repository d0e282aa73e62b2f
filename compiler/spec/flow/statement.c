#include "compiler/spec/flow/flow.h"
#include "compiler/spec/host/host.h"
#include "compiler/spec/lower/message.h"
#include "compiler/spec/typing/typing.h"
#include "compiler/spec/value/record.h"

static void unpack(struct spec *s, const struct expr *target, const struct value *value)
{
    const struct expr_list *targets = &target->tuple;
    if (value->kind != VALUE_TUPLE && value->kind != VALUE_RANGE && value->kind != VALUE_ITERATOR)
        fail_at(s, target->span, "only a tuple can be unpacked, not %s", describe(s, value));
    value = items_of(s, value);
    int starred = 0;
    while (starred < targets->count && targets->items[starred]->kind != EXPR_STARRED)
        starred++;
    int surplus = value->count - targets->count;
    if (starred < targets->count ? surplus < -1 : surplus != 0)
        fail_at(s, target->span, "cannot unpack %d value%s into %d", value->count, value->count == 1 ? "" : "s",
                targets->count);
    for (int i = 0; i < targets->count; i++) {
        if (i == starred)
            assign_target(s, targets->items[i]->starred, value_tuple(s, value->items + i, surplus + 1));
        else
            assign_target(s, targets->items[i], value->items[i < starred ? i : i + surplus]);
    }
}

static void set_item(struct spec *s, const struct expr *target, const struct value *value)
{
    const struct value *object = eval(s, target->subscript.object), *method = find_method(object, "__setitem__");
    if (!method)
        fail_at(s, target->span, "%s", AST_NO_ELEMENT_ASSIGNMENT);
    CALL(s, method, object, eval(s, target->subscript.index), value);
}

void assign_target(struct spec *s, const struct expr *target, const struct value *value)
{
    charge(s, 1);
    if (target->kind == EXPR_NAME)
        assign_name(s, target->name, value);
    else if (target->kind == EXPR_SUBSCRIPT)
        set_item(s, target, value);
    else
        unpack(s, target, value);
}

static void raise_flag(struct spec *s, struct variable *flag, const struct value *raised)
{
    if (flag)
        assign(s, flag, flag_is(flag->value, false) ? raised : apply_binary(s, AST_BITOR, flag->value, raised));
}

static void raise_return_flags(struct spec *s, const struct value *raised)
{
    raise_flag(s, &s->frame->returned, raised);
    raise_flag(s, &s->frame->skip, raised);
    raise_flag(s, loop_stop_flag(s), raised);
}

void leave_function(struct spec *s, const struct value *result)
{
    assign(s, &s->frame->result, result);
    raise_return_flags(s, value_bool(true));
}

void halt(struct spec *s, const struct value *failed)
{
    raise_flag(s, &s->frame->halted, failed);
    raise_return_flags(s, failed);
}

static void run_return(struct spec *s, const struct stmt *stmt)
{
    const struct value *result = stmt->value ? eval(s, stmt->value) : &none_value;
    if (result->kind != VALUE_NONE && s->frame->function == s->entry && !s->is_function && !s->host)
        fail_at(s, stmt->span, "a kernel returns nothing; store the result in an array");
    s->span = stmt->span;
    note_return(s, result);
    /* What a call that always fails gives is never used. */
    leave_function(s, flag_is(s->frame->halted.value, true) ? &absent_value : result);
}

static const struct expr *arm_condition(void *stmt, int index)
{
    return ((const struct stmt *)stmt)->branch.arms[index].condition;
}

static void run_arm(struct spec *s, void *context, int index)
{
    const struct stmt *stmt = context;
    run_block(s, index < stmt->branch.count ? &stmt->branch.arms[index].body : &stmt->branch.otherwise);
}

static void run_assert(struct spec *s, const struct stmt *stmt)
{
    const struct value *condition = eval(s, stmt->assertion.condition);
    if (condition->kind != VALUE_TILE || !condition->tile->shape.rank)
        condition = truth_of(s, condition);
    if (condition->kind == VALUE_BOOL && condition->truth)
        return;
    locate(s, stmt->span);
    emit_assert_statement(s, condition, stmt);
}

static void run_assignment(struct spec *s, const struct stmt *stmt)
{
    const struct value *value = eval(s, stmt->assign.value);
    for (int i = 0; i < stmt->assign.targets.count; i++)
        assign_target(s, stmt->assign.targets.items[i], value);
}

static void run_augmented(struct spec *s, const struct stmt *stmt)
{
    const struct value *left = eval(s, stmt->augmented.target);
    const struct value *right = eval(s, stmt->augmented.link.operand);
    locate(s, stmt->span);
    enum ast_operator op = stmt->augmented.link.op;
    const struct value *method = find_in_place_method(left, op);
    assign_target(s, stmt->augmented.target, method ? CALL(s, method, left, right) : apply_binary(s, op, left, right));
}

static void run_statement(struct spec *s, void *block, int index)
{
    const struct stmt *stmt = ((const struct stmt_list *)block)->items[index];
    locate(s, stmt->span);
    charge(s, 1);
    switch (stmt->kind) {
    case STMT_EXPR:
        eval(s, stmt->value);
        break;
    case STMT_ASSIGN:
        run_assignment(s, stmt);
        break;
    case STMT_AUGMENTED:
        run_augmented(s, stmt);
        break;
    case STMT_IF:
        choose(s, stmt->branch.count, arm_condition, run_arm, (void *)stmt);
        break;
    case STMT_FOR:
    case STMT_WHILE:
        run_loop(s, stmt);
        break;
    case STMT_WITH:
        run_with(s, stmt);
        break;
    case STMT_YIELD:
        fail(s, "'yield' must be reached once, in a @contextmanager, outside its loops and run-time branches");
    case STMT_BREAK:
    case STMT_CONTINUE:
        leave_iteration(s, stmt->kind == STMT_BREAK);
        break;
    case STMT_PASS:
        break;
    case STMT_RETURN:
        run_return(s, stmt);
        break;
    case STMT_ASSERT:
        run_assert(s, stmt);
        break;
    case STMT_DEF:
        assign_name(s, stmt->function->name, make_closure(s, stmt->function));
        break;
    }
}

void run_block(struct spec *s, const struct stmt_list *block)
{
    run_steps(s, run_statement, (void *)block, block->count);
}

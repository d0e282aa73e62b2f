/* Builds statements for the grammar, and checks what needs no types. */
#include "lang/parser.h"

#include <string.h>

struct stmt *stmt_new(struct parser *p, enum stmt_kind kind, struct span span)
{
    struct stmt *stmt = ARENA_NEW(p->arena, struct stmt);
    stmt->kind = kind;
    stmt->span = span;
    return stmt;
}

struct stmt_list stmt_list_add(struct parser *p, struct stmt_list list, struct stmt *item)
{
    ARENA_PUSH(p->arena, list.items, list.count, item);
    return list;
}

struct stmt *stmt_value(struct parser *p, enum stmt_kind kind, struct span span, struct expr *value)
{
    struct stmt *stmt = stmt_new(p, kind, span);
    stmt->value = value;
    return stmt;
}

static void check_tuple_target(struct parser *p, struct expr_list items)
{
    bool starred = false;
    for (int i = 0; i < items.count; i++) {
        struct expr *item = items.items[i];
        if (item->kind == EXPR_STARRED) {
            if (starred)
                diag_fail(p->diag, item->span, "only one name in a tuple can be starred");
            starred = true;
            item = item->starred;
        }
        check_target(p, item);
    }
}

struct expr *check_target(struct parser *p, struct expr *target)
{
    target->is_target = true;
    if (target->kind == EXPR_TUPLE)
        check_tuple_target(p, target->tuple);
    else if (target->kind == EXPR_ATTRIBUTE)
        diag_fail(p->diag, target->span, "cannot assign to a field: make a changed copy with replace(%s, %s=...)",
                  span_quote(p->arena, target->attribute.object->span), target->attribute.name);
    else if (target->kind != EXPR_NAME && target->kind != EXPR_SUBSCRIPT)
        diag_fail(p->diag, target->span, "cannot assign to '%s': only names and tuples of names can be assigned",
                  span_quote(p->arena, target->span));
    return target;
}

struct stmt *stmt_assign(struct parser *p, struct span span, struct expr_list targets, struct expr *value)
{
    struct stmt *stmt = stmt_new(p, STMT_ASSIGN, span);
    stmt->assign.targets = targets;
    stmt->assign.value = value;
    return stmt;
}

struct stmt *stmt_augmented(struct parser *p, struct span span, struct expr *target, struct span op, struct expr *value)
{
    const char *spelling = span_string(p->arena, (struct span){ op.source, op.start, op.end - 1 });
    if (check_target(p, target)->kind == EXPR_SUBSCRIPT)
        diag_fail(p->diag, target->span, "%s", AST_NO_ELEMENT_ASSIGNMENT);
    if (target->kind != EXPR_NAME)
        diag_fail(p->diag, target->span, "'%s=' takes one name, not a tuple", spelling);
    struct ast_link link = { AST_ADD, op, value };
    while (strcmp(ast_operator_spelling(link.op), spelling) != 0)
        link.op++;
    struct stmt *stmt = stmt_new(p, STMT_AUGMENTED, span);
    stmt->augmented.target = target;
    stmt->augmented.link = link;
    return stmt;
}

struct stmt *stmt_assert(struct parser *p, struct span span, struct expr *condition, struct expr *message)
{
    if (condition->kind == EXPR_TUPLE && condition->tuple.count)
        diag_fail(p->diag, condition->span,
                  "a tuple is always true; write assert condition, \"message\" without the parentheses");
    struct stmt *stmt = stmt_new(p, STMT_ASSERT, span);
    stmt->assertion.condition = condition;
    stmt->assertion.message = message;
    return stmt;
}

struct stmt *stmt_jump(struct parser *p, enum stmt_kind kind, struct span span)
{
    if (!p->loop_depth)
        diag_fail(p->diag, span, "'%s' is outside a loop", span_quote(p->arena, span));
    return stmt_new(p, kind, span);
}

struct stmt *stmt_arm(struct parser *p, struct stmt *branch, struct expr *condition, struct stmt_list body)
{
    struct ast_arm arm = { condition, body };
    ARENA_PUSH(p->arena, branch->branch.arms, branch->branch.count, arm);
    return branch;
}

struct stmt *stmt_loop(struct parser *p, struct span span, struct expr *target, struct expr *subject)
{
    struct stmt *stmt = stmt_new(p, target ? STMT_FOR : STMT_WHILE, span);
    stmt->loop.target = target;
    stmt->loop.subject = subject;
    return stmt;
}

struct stmt *stmt_with(struct parser *p, struct expr_list managers)
{
    struct stmt *with = stmt_new(p, STMT_WITH, (struct span){ 0 });
    for (int i = 0; i < managers.count; i++)
        stmt_context(p, with, (struct ast_context){ expr_unstarred(p, managers.items[i]), NULL });
    return with;
}

struct stmt *stmt_context(struct parser *p, struct stmt *with, struct ast_context context)
{
    struct expr_list managers = { &context.manager, 1 };
    if (context.manager->kind == EXPR_TUPLE && context.manager->tuple.count && !context.target) /* with (a, b): */
        managers = context.manager->tuple;
    for (int i = 0; i < managers.count; i++)
        ARENA_PUSH(p->arena, with->with.contexts, with->with.count,
                   ((struct ast_context){ expr_unstarred(p, managers.items[i]), context.target }));
    return with;
}

struct stmt *stmt_raise(struct parser *p, struct span keyword, struct expr *exception)
{
    if (!exception || exception->kind != EXPR_CALL || strcmp(expr_last_name(exception), "static_exception") != 0)
        diag_fail(
            p->diag, keyword,
            "a kernel cannot raise while it runs; write assert condition, \"message\", or to fail while compiling, "
            "raise static_exception(...)");
    return stmt_value(p, STMT_EXPR, span_join(keyword, exception->span), exception);
}

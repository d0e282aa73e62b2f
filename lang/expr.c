/* Builds expressions for the grammar, and keeps their height within bounds. */
#include "base/map.h"
#include "lang/parser.h"

#include <string.h>

const char *ast_operator_spelling(enum ast_operator op)
{
#define AS_SPELLING(id, spelling) spelling,
    static const char *const spellings[] = { AST_OPERATORS(AS_SPELLING) };
    return spellings[op];
}

const char *expr_last_name(const struct expr *expr)
{
    const struct expr *named = expr->kind == EXPR_CALL ? expr->call.callee : expr;
    return named->kind == EXPR_NAME ? named->name : named->kind == EXPR_ATTRIBUTE ? named->attribute.name : "";
}

struct expr *expr_new(struct parser *p, enum expr_kind kind, struct span span)
{
    struct expr *expr = ARENA_NEW(p->arena, struct expr);
    expr->kind = kind;
    expr->height = 1;
    expr->span = span;
    return expr;
}

struct expr *expr_adopt(struct parser *p, struct expr *parent, struct expr *child)
{
    if (child && child->height >= parent->height)
        parent->height = child->height + 1;
    if (parent->height > AST_MAX_HEIGHT)
        fail_too_deep(p, parent->span);
    return child;
}

struct expr *expr_name(struct parser *p, struct span span)
{
    struct expr *expr = expr_new(p, EXPR_NAME, span);
    expr->name = span_string(p->arena, span);
    return expr;
}

struct expr_list expr_list_add(struct parser *p, struct expr_list list, struct expr *item)
{
    ARENA_PUSH(p->arena, list.items, list.count, item);
    return list;
}

static struct expr_list adopt_all(struct parser *p, struct expr *parent, struct expr_list children)
{
    for (int i = 0; i < children.count; i++)
        expr_adopt(p, parent, children.items[i]);
    return children;
}

struct expr *expr_tuple(struct parser *p, struct span span, struct expr_list items)
{
    struct expr *expr = expr_new(p, EXPR_TUPLE, span);
    expr->tuple = adopt_all(p, expr, items);
    return expr;
}

struct expr *expr_bracketed(struct parser *p, struct span span, struct expr_list items)
{
    struct expr *expr = expr_tuple(p, span, items);
    p->bracketed = expr_list_add(p, p->bracketed, expr);
    return expr;
}

struct expr *expr_starred(struct parser *p, struct span span, struct expr *value)
{
    struct expr *expr = expr_new(p, EXPR_STARRED, span);
    expr->starred = expr_adopt(p, expr, value);
    return expr;
}

struct expr *expr_unstarred(struct parser *p, struct expr *value)
{
    if (value->kind == EXPR_STARRED)
        diag_fail(p->diag, value->span, "'*' unpacks only into a tuple or a call; for a tuple, add a comma");
    return value;
}

struct expr *expr_link(struct parser *p, struct expr *chain, struct span span, struct ast_link link)
{
    chain->span = span;
    expr_adopt(p, chain, link.operand);
    ARENA_PUSH(p->arena, chain->chain.links, chain->chain.count, link);
    return chain;
}

struct expr *expr_chain(struct parser *p, enum expr_kind kind, struct span span, struct expr *first,
                        struct ast_link link)
{
    struct expr *chain = expr_new(p, kind, span);
    chain->chain.first = expr_adopt(p, chain, first);
    return expr_link(p, chain, span, link);
}

struct expr *expr_binary(struct parser *p, struct span span, struct expr *left, struct ast_link link)
{
    return left->kind == EXPR_BINARY ? expr_link(p, left, span, link) : expr_chain(p, EXPR_BINARY, span, left, link);
}

struct expr *expr_prefixed(struct parser *p, struct expr *chain, struct span span, struct expr *operand)
{
    struct ast_link *links = chain->chain.links;
    for (int outer = 0, inner = chain->chain.count - 1; outer < inner; outer++, inner--) {
        struct ast_link link = links[outer];
        links[outer] = links[inner];
        links[inner] = link;
    }
    chain->span = span;
    chain->chain.first = expr_adopt(p, chain, operand);
    return chain;
}

struct expr *expr_choice(struct parser *p, struct expr *conditional, struct expr *condition, struct expr *value)
{
    struct ast_choice choice = { expr_adopt(p, conditional, condition), expr_adopt(p, conditional, value) };
    ARENA_PUSH(p->arena, conditional->conditional.choices, conditional->conditional.count, choice);
    return conditional;
}

struct expr *expr_otherwise(struct parser *p, struct expr *conditional, struct span span, struct expr *value)
{
    conditional->span = span;
    conditional->conditional.otherwise = expr_adopt(p, conditional, value);
    return conditional;
}

struct ast_arguments argument_add(struct parser *p, struct ast_arguments list, struct ast_argument item)
{
    ARENA_PUSH(p->arena, list.items, list.count, item);
    return list;
}

struct expr *expr_call(struct parser *p, struct span span, struct expr *callee, struct ast_arguments arguments)
{
    struct expr *call = expr_new(p, EXPR_CALL, span);
    call->call.callee = expr_adopt(p, call, callee);
    call->call.arguments = arguments;
    struct map keywords = { 0 };
    for (int i = 0; i < arguments.count; i++) {
        struct ast_argument *argument = &arguments.items[i];
        expr_adopt(p, call, argument->value);
        if (!argument->keyword) {
            if (keywords.count)
                diag_fail(p->diag, argument->span, "a positional argument cannot follow a keyword argument");
        } else if (map_get(&keywords, argument->keyword) && *argument->keyword != '*') {
            diag_fail(p->diag, argument->span, "keyword argument '%s' is given twice", argument->keyword);
        } else {
            map_put(p->arena, &keywords, argument->keyword, argument);
        }
    }
    return call;
}

struct expr *expr_attribute(struct parser *p, struct span span, struct expr *object, struct span name)
{
    struct expr *expr = expr_new(p, EXPR_ATTRIBUTE, span);
    expr->attribute.object = expr_adopt(p, expr, object);
    expr->attribute.name = span_string(p->arena, name);
    expr->attribute.name_span = name;
    return expr;
}

struct expr *expr_subscript(struct parser *p, struct span span, struct expr *object, struct expr *index)
{
    struct expr *expr = expr_new(p, EXPR_SUBSCRIPT, span);
    expr->subscript.object = expr_adopt(p, expr, object);
    expr->subscript.index = expr_adopt(p, expr, index);
    return expr;
}

struct expr *expr_slice(struct parser *p, struct span span, struct expr *start, struct expr *stop, struct expr *step)
{
    if (!start) /* an empty part sits at the end of the token before it */
        span.start += (uint32_t)strspn(span.source->text + span.start, " \t\n");
    struct expr *expr = expr_new(p, EXPR_SLICE, span);
    expr->slice.start = expr_adopt(p, expr, start);
    expr->slice.stop = expr_adopt(p, expr, stop);
    expr->slice.step = expr_adopt(p, expr, step);
    return expr;
}

struct expr *expr_generator(struct parser *p, struct span span, struct expr *element)
{
    struct expr *expr = expr_new(p, EXPR_GENERATOR, span);
    expr->generator.element = expr_adopt(p, expr, element);
    return expr;
}

struct expr *expr_clause(struct parser *p, struct expr *generator, struct span span, struct ast_clause clause)
{
    generator->span = span;
    generator->height++; /* each clause is a loop inside the one before */
    expr_adopt(p, generator, clause.target);
    expr_adopt(p, generator, clause.iterable);
    adopt_all(p, generator, clause.conditions);
    ARENA_PUSH(p->arena, generator->generator.clauses, generator->generator.count, clause);
    return generator;
}

struct expr *expr_lambda(struct parser *p, struct span span, struct ast_function *function, struct expr *body)
{
    struct expr *expr = expr_new(p, EXPR_LAMBDA, span);
    for (int i = 0; i < function->parameter_count; i++)
        expr_adopt(p, expr, function->parameters[i].fallback);
    struct stmt *result = stmt_value(p, STMT_RETURN, body->span, expr_adopt(p, expr, body));
    function->body = stmt_list_add(p, function->body, result);
    expr->lambda = function;
    return expr;
}

#include "compiler/spec/host/syntax.h"

#include <string.h>

struct binding {
    const char *name;
    const struct binding *earlier;
};

struct walk {
    struct spec *s;
    struct function_list functions;
    bool seeks_names;
    const struct binding *bound;
    struct map seen;
    const struct value **names;
    int name_count;
};

static void bind_name(struct walk *walk, const char *name)
{
    walk->bound = arena_copy(walk->s->arena, &(struct binding){ name, walk->bound }, 1, sizeof *walk->bound);
}

static void bind_target(struct walk *walk, const struct expr *target)
{
    if (target->kind == EXPR_NAME)
        bind_name(walk, target->name);
    else if (target->kind == EXPR_STARRED)
        bind_target(walk, target->starred);
    for (int i = 0; target->kind == EXPR_TUPLE && i < target->tuple.count; i++)
        bind_target(walk, target->tuple.items[i]);
}

static void bind_block(struct walk *walk, const struct stmt_list *block)
{
    for (int at = 0; at < block->count; at++) {
        const struct stmt *stmt = block->items[at];
        for (int i = 0; stmt->kind == STMT_ASSIGN && i < stmt->assign.targets.count; i++)
            bind_target(walk, stmt->assign.targets.items[i]);
        for (int i = 0; stmt->kind == STMT_IF && i <= stmt->branch.count; i++)
            bind_block(walk, i < stmt->branch.count ? &stmt->branch.arms[i].body : &stmt->branch.otherwise);
        for (int i = 0; stmt->kind == STMT_WITH && i < stmt->with.count; i++)
            if (stmt->with.contexts[i].target)
                bind_target(walk, stmt->with.contexts[i].target);
        if (stmt->kind == STMT_WITH)
            bind_block(walk, &stmt->with.body);
        if (stmt->kind == STMT_DEF)
            bind_name(walk, stmt->function->name);
        if (stmt->kind == STMT_FOR)
            bind_target(walk, stmt->loop.target);
        if (stmt->kind == STMT_FOR || stmt->kind == STMT_WHILE)
            bind_block(walk, &stmt->loop.body);
    }
}

static void read_name(struct walk *walk, const char *name)
{
    if (!walk->seeks_names || map_get(&walk->seen, name))
        return;
    for (const struct binding *binding = walk->bound; binding; binding = binding->earlier) {
        charge(walk->s, 1);
        if (strcmp(binding->name, name) == 0)
            return;
    }
    map_put(walk->s->arena, &walk->seen, name, walk);
    ARENA_PUSH(walk->s->arena, walk->names, walk->name_count, value_string(walk->s, name));
}

static void walk_expr(struct walk *walk, const struct expr *expr);
static void walk_block(struct walk *walk, const struct stmt_list *block);

static void walk_exprs(struct walk *walk, const struct expr_list *list)
{
    for (int i = 0; i < list->count; i++)
        walk_expr(walk, list->items[i]);
}

static void walk_body(struct walk *walk, const struct ast_function *function)
{
    const struct binding *outer = walk->bound;
    for (int i = 0; walk->seeks_names && i < function->parameter_count; i++)
        bind_name(walk, function->parameters[i].name);
    if (walk->seeks_names)
        bind_block(walk, &function->body);
    walk_block(walk, &function->body);
    walk->bound = outer;
}

static void walk_function(struct walk *walk, const struct ast_function *function)
{
    ARENA_PUSH(walk->s->arena, walk->functions.items, walk->functions.count, function);
    walk_exprs(walk, &function->decorators);
    for (int i = 0; i < function->parameter_count; i++)
        walk_expr(walk, function->parameters[i].fallback);
    walk_body(walk, function);
}

static void walk_generator(struct walk *walk, const struct expr *expr)
{
    const struct binding *outer = walk->bound;
    for (int i = 0; i < expr->generator.count; i++) {
        walk_expr(walk, expr->generator.clauses[i].iterable);
        bind_target(walk, expr->generator.clauses[i].target);
        walk_exprs(walk, &expr->generator.clauses[i].conditions);
    }
    walk_expr(walk, expr->generator.element);
    walk->bound = outer;
}

/* `expr` may be NULL. */
static void walk_expr(struct walk *walk, const struct expr *expr)
{
    charge(walk->s, 0);
    switch (expr ? expr->kind : EXPR_NONE) {
    case EXPR_NAME:
        read_name(walk, expr->name);
        break;
    case EXPR_FSTRING:
        for (int i = 0; i < expr->fstring.count; i++)
            walk_expr(walk, expr->fstring.pieces[i].value);
        break;
    case EXPR_TUPLE:
        walk_exprs(walk, &expr->tuple);
        break;
    case EXPR_STARRED:
        walk_expr(walk, expr->starred);
        break;
    case EXPR_UNARY:
    case EXPR_BINARY:
    case EXPR_POWER:
    case EXPR_COMPARE:
    case EXPR_LOGICAL:
        for (int i = 0; i <= expr->chain.count; i++)
            walk_expr(walk, i ? expr->chain.links[i - 1].operand : expr->chain.first);
        break;
    case EXPR_CONDITIONAL:
        for (int i = 0; i < expr->conditional.count; i++) {
            walk_expr(walk, expr->conditional.choices[i].condition);
            walk_expr(walk, expr->conditional.choices[i].value);
        }
        walk_expr(walk, expr->conditional.otherwise);
        break;
    case EXPR_CALL:
        for (int i = 0; i <= expr->call.arguments.count; i++)
            walk_expr(walk, i ? expr->call.arguments.items[i - 1].value : expr->call.callee);
        break;
    case EXPR_ATTRIBUTE:
        walk_expr(walk, expr->attribute.object);
        break;
    case EXPR_SUBSCRIPT:
        walk_expr(walk, expr->subscript.object);
        walk_expr(walk, expr->subscript.index);
        break;
    case EXPR_SLICE:
        walk_expr(walk, expr->slice.start);
        walk_expr(walk, expr->slice.stop);
        walk_expr(walk, expr->slice.step);
        break;
    case EXPR_LAMBDA:
        walk_function(walk, expr->lambda);
        break;
    case EXPR_GENERATOR:
        walk_generator(walk, expr);
        break;
    case EXPR_INT:
    case EXPR_FLOAT:
    case EXPR_IMAGINARY:
    case EXPR_BOOL:
    case EXPR_STRING:
    case EXPR_NONE:
    case EXPR_ELLIPSIS:
        break;
    }
}

static void walk_statement(struct walk *walk, const struct stmt *stmt)
{
    switch (stmt->kind) {
    case STMT_EXPR:
    case STMT_RETURN:
    case STMT_YIELD:
        walk_expr(walk, stmt->value);
        break;
    case STMT_ASSIGN:
        walk_expr(walk, stmt->assign.value);
        walk_exprs(walk, &stmt->assign.targets); /* for their subscripts */
        break;
    case STMT_AUGMENTED:
        walk_expr(walk, stmt->augmented.target);
        walk_expr(walk, stmt->augmented.link.operand);
        break;
    case STMT_IF:
        for (int i = 0; i < stmt->branch.count; i++) {
            walk_expr(walk, stmt->branch.arms[i].condition);
            walk_block(walk, &stmt->branch.arms[i].body);
        }
        walk_block(walk, &stmt->branch.otherwise);
        break;
    case STMT_FOR:
    case STMT_WHILE:
        walk_expr(walk, stmt->loop.subject);
        walk_block(walk, &stmt->loop.body);
        break;
    case STMT_WITH:
        for (int i = 0; i < stmt->with.count; i++) {
            walk_expr(walk, stmt->with.contexts[i].manager);
            walk_expr(walk, stmt->with.contexts[i].target);
        }
        walk_block(walk, &stmt->with.body);
        break;
    case STMT_ASSERT:
        walk_expr(walk, stmt->assertion.condition);
        walk_expr(walk, stmt->assertion.message);
        break;
    case STMT_DEF:
        walk_function(walk, stmt->function);
        break;
    case STMT_BREAK:
    case STMT_CONTINUE:
    case STMT_PASS:
        break;
    }
}

static void walk_block(struct walk *walk, const struct stmt_list *block)
{
    charge(walk->s, block->count);
    for (int i = 0; i < block->count; i++)
        walk_statement(walk, block->items[i]);
}

struct function_list functions_in_module(struct spec *s, const struct module *module)
{
    struct walk walk = { .s = s };
    for (int at = 0; at < module->decls.count; at++) {
        const struct decl *decl = module->decls.items[at];
        bool is_record = decl->kind == DECL_ENUM || decl->kind == DECL_STRUCT;
        if (decl->kind == DECL_KERNEL || decl->kind == DECL_HOST || decl->kind == DECL_DEF)
            walk_function(&walk, decl->function);
        if (decl->kind == DECL_CONSTANT)
            walk_expr(&walk, decl->value);
        for (int i = 0; is_record && i < decl->record.member_count; i++)
            walk_expr(&walk, decl->record.members[i].value);
        for (int i = 0; is_record && i < decl->record.method_count; i++)
            walk_function(&walk, decl->record.methods[i]);
    }
    return walk.functions;
}

struct function_list functions_in_expression(struct spec *s, const struct expr *expr)
{
    struct walk walk = { .s = s };
    walk_expr(&walk, expr);
    return walk.functions;
}

const struct value *free_names(struct spec *s, const struct ast_function *function)
{
    struct walk walk = { .s = s, .seeks_names = true };
    walk_body(&walk, function);
    return value_tuple(s, walk.names, walk.name_count);
}

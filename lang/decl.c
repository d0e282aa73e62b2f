/* Builds top-level declarations for the grammar. */
#include "base/map.h"
#include "lang/parser.h"

#include <string.h>

struct decl *decl_new(struct parser *p, enum decl_kind kind, struct span name)
{
    struct decl *decl = ARENA_NEW(p->arena, struct decl);
    decl->kind = kind;
    decl->name = span_string(p->arena, name);
    decl->span = name;
    ARENA_PUSH(p->arena, p->decls.items, p->decls.count, decl);
    return decl;
}

void declare_function(struct parser *p, enum decl_kind kind, struct ast_function *function)
{
    decl_new(p, kind, function->span)->function = function;
}

static void declare_constant(struct parser *p, const struct expr *target, struct expr *value)
{
    if (target->kind == EXPR_NAME) {
        decl_new(p, DECL_CONSTANT, target->span)->value = value;
        return;
    }
    bool paired = target->kind == EXPR_TUPLE && value->kind == EXPR_TUPLE && target->tuple.count == value->tuple.count;
    for (int i = 0; paired && i < value->tuple.count; i++)
        paired = value->tuple.items[i]->kind != EXPR_STARRED;
    if (!paired)
        diag_fail(p->diag, target->span, "at the top level each name needs a value of its own, as in A, B = 1, 2");
    for (int i = 0; i < value->tuple.count; i++)
        declare_constant(p, target->tuple.items[i], value->tuple.items[i]);
}

void declare_statement(struct parser *p, const struct stmt *stmt)
{
    if (stmt->kind == STMT_ASSIGN) {
        for (int i = 0; i < stmt->assign.targets.count; i++)
            declare_constant(p, stmt->assign.targets.items[i], stmt->assign.value);
    } else if (stmt->kind != STMT_EXPR || stmt->value->kind != EXPR_STRING) {
        fail_top_level(p, stmt->span);
    }
}

/* The dotted name at `path`, without the spaces and line continuations that may surround its dots. */
static const char *dotted_name(struct parser *p, struct span path)
{
    struct text name = { .arena = p->arena };
    for (const char *at = path.source->text + path.start; at < path.source->text + path.end; at++)
        if (!strchr(" \t\f\n\\", *at))
            text_append(&name, at, 1);
    return text_string(&name);
}

void declare_import(struct parser *p, struct span path, struct span member, struct span alias)
{
    struct span name = member.source ? member : path;
    struct decl *decl = decl_new(p, member.source ? DECL_FROM : DECL_IMPORT, alias.source ? alias : name);
    decl->import.path = dotted_name(p, path);
    decl->import.path_span = path;
    if (member.source)
        decl->import.member = span_string(p->arena, member);
    else if (!alias.source)
        decl->name = decl->import.path;
}

static struct decl *open_record(const struct parser *p)
{
    return p->decls.items[p->decls.count - 1];
}

void declare_member(struct parser *p, struct span name, struct expr *annotation, struct expr *value)
{
    struct decl *decl = open_record(p);
    if (annotation && decl->kind == DECL_ENUM)
        diag_fail(p->diag, annotation->span, "an enum's member has no type; write NAME or NAME = value");
    struct ast_member member = { span_string(p->arena, name), name, annotation, value };
    ARENA_PUSH(p->arena, decl->record.members, decl->record.member_count, member);
}

void declare_method(struct parser *p, struct ast_function *method)
{
    struct decl *decl = open_record(p);
    if (decl->kind == DECL_ENUM)
        diag_fail(p->diag, method->span, "an enum cannot have methods; define '%s' outside it", method->name);
    ARENA_PUSH(p->arena, decl->record.methods, decl->record.method_count, method);
}

static void claim_name(struct parser *p, struct map *names, const char *name, struct span *span)
{
    const struct span *other = map_get(names, name);
    if (other)
        diag_fail_noting(p->diag, *span, *other, "the other definition is here", "'%s' is defined twice in '%s'", name,
                         open_record(p)->name);
    map_put(p->arena, names, name, span);
}

void check_record(struct parser *p)
{
    const struct decl *decl = open_record(p);
    struct map names = { 0 };
    for (int i = 0; i < decl->record.member_count; i++)
        claim_name(p, &names, decl->record.members[i].name, &decl->record.members[i].span);
    for (int i = 0; i < decl->record.method_count; i++)
        claim_name(p, &names, decl->record.methods[i]->name, &decl->record.methods[i]->span);
}

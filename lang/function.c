/* Builds functions for the grammar, and checks their parameters. */
#include "base/map.h"
#include "lang/parser.h"

#include <string.h>

struct parameter_list parameter_list_add(struct parser *p, struct parameter_list list, struct ast_parameter item)
{
    ARENA_PUSH(p->arena, list.items, list.count, item);
    return list;
}

struct ast_parameter parameter_new(struct parser *p, struct span name, enum ast_passing passing,
                                   struct expr *annotation, struct expr *fallback)
{
    return (struct ast_parameter){ span_string(p->arena, name), name, passing, annotation, fallback };
}

static void end_positional_only(struct parser *p, struct ast_function *function, struct span slash, bool after_star)
{
    if (after_star || !function->parameter_count || function->parameters[0].passing == PASS_POSITIONAL_ONLY)
        diag_fail(p->diag, slash, "'/' comes once, after at least one parameter and before any '*'");
    for (int i = 0; i < function->parameter_count; i++)
        function->parameters[i].passing = PASS_POSITIONAL_ONLY;
}

static void check_parameters(struct parser *p, const struct ast_function *function)
{
    struct map names = { 0 };
    for (int i = 0; i < function->parameter_count; i++) {
        struct ast_parameter *parameter = &function->parameters[i];
        if (map_get(&names, parameter->name))
            diag_fail(p->diag, parameter->span, "duplicate parameter '%s'", parameter->name);
        map_put(p->arena, &names, parameter->name, parameter);
        if (i && parameter[-1].fallback && !parameter->fallback && parameter->passing <= PASS_EITHER)
            diag_fail(p->diag, parameter->span, "parameter '%s' needs a default, since '%s' before it has one",
                      parameter->name, parameter[-1].name);
    }
}

struct ast_function *function_new(struct parser *p, const char *name, struct span span, struct parameter_list written)
{
    struct ast_function *function = ARENA_NEW(p->arena, struct ast_function);
    function->name = name;
    function->span = span;
    function->parameters = ARENA_ARRAY(p->arena, struct ast_parameter, (size_t)written.count);
    bool after_star = false;
    for (int i = 0; i < written.count; i++) {
        struct ast_parameter parameter = written.items[i];
        if (parameter.passing == PASS_KEYWORDS) {
            if (i + 1 < written.count)
                diag_fail(p->diag, parameter.span, "'**%s' must be the last parameter", parameter.name);
        } else if (parameter.passing == PASS_POSITIONAL_ONLY) {
            end_positional_only(p, function, parameter.span, after_star);
        } else if (parameter.passing == PASS_VARIADIC) {
            if (after_star)
                diag_fail(p->diag, parameter.span, "a function can have only one '*'");
            if (!parameter.name && i + 1 == written.count)
                diag_fail(p->diag, parameter.span, "a bare '*' must be followed by a parameter");
            after_star = true;
        } else if (after_star) {
            parameter.passing = PASS_KEYWORD_ONLY;
        }
        if (parameter.name)
            function->parameters[function->parameter_count++] = parameter;
    }
    check_parameters(p, function);
    return function;
}

struct ast_function *function_body(struct ast_function *function, struct stmt_list body)
{
    const struct stmt *first = body.items[0];
    if (first->kind == STMT_EXPR && first->value->kind == EXPR_STRING) {
        function->doc = first->value->string;
        body.items++;
        body.count--;
    }
    function->body = body;
    return function;
}

/* Whether `decorator` is how Python marks a kernel: ct.kernel, ct.kernel(...), triton.jit and the like. */
static bool marks_kernel(const struct expr *decorator)
{
    if (decorator->kind == EXPR_CALL)
        decorator = decorator->call.callee;
    if (decorator->kind == EXPR_ATTRIBUTE)
        return !strcmp(decorator->attribute.name, "kernel") || !strcmp(decorator->attribute.name, "jit");
    return decorator->kind == EXPR_NAME && !strcmp(decorator->name, "kernel");
}

struct ast_function *function_decorate(struct parser *p, struct ast_function *function, struct expr_list decorators)
{
    for (int i = 0; i < decorators.count; i++) {
        const struct expr *decorator = decorators.items[i];
        if (marks_kernel(decorator))
            diag_fail(p->diag, decorator->span,
                      "a kernel is declared without this decorator: write 'kernel %s(...):'%s", function->name,
                      decorator->kind == EXPR_CALL ? ", with its options in @hints(...)" : "");
    }
    function->decorators = decorators;
    return function;
}

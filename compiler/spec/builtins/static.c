/* What happens while compiling. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/lower/message.h"
#include "compiler/spec/value/record.h"

#include <stdlib.h>
#include <string.h>

/* An argument has no expression if it is a default, or came through another call. */
static const struct value *force(struct spec *s, const struct input *input)
{
    return input->expr ? eval_static(s, input->expr) : input->value;
}

static const struct value *builtin_static_eval(struct spec *s, const struct call *call)
{
    return force(s, &call->inputs[0]);
}

static const struct value *builtin_static_assert(struct spec *s, const struct call *call)
{
    const struct value *holds = value_loosen(s, force(s, &call->inputs[0]));
    if (holds->kind == VALUE_TILE)
        fail_at(s, call->inputs[0].span, "static_assert needs a constant, but %s ('assert' checks at run time)",
                explain_run_time(s, holds));
    if (holds->kind != VALUE_BOOL)
        fail_at(s, call->inputs[0].span, "static_assert needs a constant bool, got %s", describe(s, holds));
    if (holds->truth)
        return &none_value;
    const struct value *message = force(s, &call->inputs[1]);
    const char *text =
        message->kind == VALUE_NONE ? span_quote(s->arena, call->inputs[0].span) : constant_text(s, message);
    fail(s, "%s%s", s->span.source->in_library ? "" : "static assertion failed: ", text);
}

/* There are no exception classes, so the name in `ValueError("why")` is only shown. */
static const struct value *builtin_static_exception(struct spec *s, const struct call *call)
{
    const struct expr *expr = call->inputs[0].expr;
    const char *name = expr && expr->kind == EXPR_CALL ? expr_last_name(expr) : "";
    if (!strstr(name, "Error") && !strstr(name, "Exception"))
        fail(s, "%s", constant_text(s, force(s, &call->inputs[0])));
    const struct ast_arguments *arguments = &expr->call.arguments;
    for (int i = 0; i < arguments->count; i++)
        name = arena_printf(s->arena, "%s%s%s", name, i ? ", " : ": ",
                            constant_text(s, eval_static(s, arguments->items[i].value)));
    fail(s, "%s", name);
}

static const struct value *builtin_static_iter(struct spec *s, const struct call *call)
{
    const struct value *iterable = force(s, &call->inputs[0]);
    iterable = iterable->kind == VALUE_RANGE ? iterable : items_of(s, iterable);
    int64_t count = iterable->kind == VALUE_RANGE ? range_length(s, iterable) : iterable->count;
    if (count > MAX_STATIC_ITEMS)
        fail(s, "static_iter unrolls at most %d items, and this has %lld; use a run-time loop", MAX_STATIC_ITEMS,
             (long long)count);
    return items_of(s, iterable);
}

static const struct value *builtin_ensure_constant(struct spec *s, const struct call *call)
{
    const struct value *value = call->inputs[0].value;
    if (!value_is_constant(s, value))
        fail_at(s, call->inputs[0].span, "'value' must be constant, but %s", explain_run_time(s, value));
    return value;
}

static const struct value *builtin_by_target(struct spec *s, const struct call *call)
{
    const struct value *chosen = NULL, *fallback = &none_value;
    for (const struct input *input = call->inputs; input < call->inputs + call->count; input++) {
        char *end = NULL;
        long sm = input->name && strncmp(input->name, "sm_", 3) == 0 ? strtol(input->name + 3, &end, 10) : 0;
        if (input->name && strcmp(input->name, "default") == 0)
            fallback = input->value;
        else if (input->name && strcmp(input->name, "cpu") == 0)
            chosen = s->target.kind == TARGET_CPU ? input->value : chosen;
        else if (sm <= 0 || (*end && strcmp(end, "a") != 0))
            fail_at(s, input->span, "ByTarget takes keywords such as 'sm_90', 'cpu' and 'default'");
        else if (sm == s->target.sm && (!chosen || (*end == 'a') == s->target.arch_specific))
            chosen = input->value;
    }
    return chosen ? chosen : fallback;
}

static const struct value *builtin_is_loose(struct spec *s, const struct call *call)
{
    (void)s;
    const struct value *x = call->inputs[0].value;
    return value_bool(value_is_loose(value_has_role(x, RECORD_COMPLEX) ? x->items[0] : x));
}

static const struct value *builtin_isinstance(struct spec *s, const struct call *call)
{
    const struct value *x = call->inputs[0].value, *type = call->inputs[1].value;
    if (type->kind == VALUE_STRUCT_TYPE)
        return value_bool(x->kind == VALUE_STRUCT && x->record == type->record);
    if (type == find_builtin(s, "str"))
        return value_bool(x->kind == VALUE_STRING);
    if (is_builtin(type, "tuple"))
        return value_bool(x->kind == VALUE_TUPLE);
    if (!is_builtin(type, "int") && !is_builtin(type, "float"))
        fail_input(s, &call->inputs[1], "a struct type, str, tuple, int or float");
    if (x->kind != VALUE_TILE)
        return value_bool(x->kind == (is_builtin(type, "int") ? VALUE_INT : VALUE_FLOAT));
    return value_bool((is_builtin(type, "int") ? dtype_is_integer : dtype_is_float)(x->tile->dtype));
}

static const struct value *builtin_find_map(struct spec *s, const struct call *call)
{
    (void)s;
    const struct value *values = call->inputs[0].value, *method = NULL;
    for (int i = 0; i < values->count && !method; i++)
        method = find_method(values->items[i], "__map__");
    return method ? method : &none_value;
}

const struct builtin static_builtins[] = {
    { "static_eval", "expr, /", builtin_static_eval, 0, BUILTIN_LAZY },
    { "static_assert", "condition, message=None, /", builtin_static_assert, 0, BUILTIN_LAZY },
    { "static_exception", "exception, /", builtin_static_exception, 0, BUILTIN_LAZY },
    { "static_iter", "iterable", builtin_static_iter, 0, BUILTIN_LAZY },
    { "ensure_constant", "value, /", builtin_ensure_constant, 0, 0 },
    { "ByTarget", "*, default=None", builtin_by_target, 0, BUILTIN_KEYWORDS },
    { "_is_loose", "x, /", builtin_is_loose, 0, 0 },
    /* With int or float, it asks whether a number or tile is of that kind. */
    { "_isinstance", "x, type, /", builtin_isinstance, 0, 0 },
    /* The __map__ of the first struct that has one, or None. */
    { "_find_map", "*values", builtin_find_map, 0, 0 },
    { 0 },
};

/* @grid, @check, @hints, @tune and @backward. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/host/host.h"
#include "compiler/spec/interface/interface.h"

#include <string.h>

enum { NO_FIELD = sizeof(struct ir_hints) };

static const struct hint {
    const char *name;
    size_t offset;
    int min, max;
    bool is_power_of_two;
} known_hints[] = {
    { "num_warps", offsetof(struct ir_hints, num_warps), 1, 32, true },
    { "num_worker_warps", offsetof(struct ir_hints, num_warps), 1, 32, true },
    { "num_stages", offsetof(struct ir_hints, num_stages), 1, 16, false },
    { "num_ctas", offsetof(struct ir_hints, num_ctas), 1, 16, true },
    { "occupancy", offsetof(struct ir_hints, occupancy), 1, 32, false },
    { "opt_level", NO_FIELD, 0, 3, false }, /* cuTile's: the code is always optimized */
};

const struct ast_arguments *find_decorator(struct spec *s, const char *name)
{
    const struct expr_list *decorators = &s->entry->decorators;
    for (int i = 0; i < decorators->count; i++) {
        if (strcmp(expr_last_name(decorators->items[i]), name) == 0) {
            s->span = decorators->items[i]->span;
            return &decorators->items[i]->call.arguments;
        }
    }
    return NULL;
}

void check_kernel_decorators(struct spec *s)
{
    static const char *const names[] = { "grid", "check", "hints", "tune" };
    bool seen[COUNT_OF(names)] = { false };
    for (int i = 0; i < s->entry->decorators.count; i++) {
        const struct expr *decorator = s->entry->decorators.items[i];
        struct suggestion suggestion = { .wanted = expr_last_name(decorator) };
        size_t which = 0;
        while (which < COUNT_OF(names) && strcmp(suggestion.wanted, names[which]) != 0)
            suggestion_offer(&suggestion, names[which++]);
        s->span = decorator->span;
        if (which == COUNT_OF(names))
            fail(s, "a kernel's decorators are @grid, @check, @hints and @tune, not @%s%s",
                 span_quote(s->arena, decorator->span), suggestion_text(s->arena, &suggestion));
        if (decorator->kind != EXPR_CALL || seen[which])
            fail(s, seen[which] ? "@%s is given twice" : "@%s needs arguments", names[which]);
        seen[which] = true;
        const struct ast_arguments *arguments = &decorator->call.arguments;
        bool by_position = which < 2;
        for (int j = 0; j < arguments->count; j++)
            if (!arguments->items[j].keyword != by_position)
                fail_at(s, arguments->items[j].span, "@%s takes its arguments by %s", names[which],
                        by_position ? "position" : "keyword");
    }
}

const struct decl *find_backward(struct spec *s, const struct decl *host)
{
    const struct decl *found = NULL;
    for (int i = 0; i < host->function->decorators.count; i++) {
        const struct expr *decorator = host->function->decorators.items[i];
        const struct ast_arguments *arguments = &decorator->call.arguments;
        s->span = decorator->span;
        if (strcmp(expr_last_name(decorator), "backward") != 0)
            fail(s, "a host function's only decorator is @backward, not @%s", span_quote(s->arena, decorator->span));
        if (found)
            fail(s, "@backward is given twice");
        if (decorator->kind != EXPR_CALL || arguments->count != 1 || arguments->items->keyword)
            fail(s, "@backward takes one argument, a host function");
        const struct value *value = eval_global(s, host->module, arguments->items->value);
        found = value->kind == VALUE_FUNCTION ? value->function->decl : NULL;
        if (!found || found->kind != DECL_HOST)
            fail_at(s, arguments->items->span, "@backward takes a function that is declared with 'host def', not %s",
                    describe(s, value));
    }
    return found;
}

bool has_decorator(const struct ast_function *def, const char *name)
{
    for (int i = 0; i < def->decorators.count; i++)
        if (strcmp(expr_last_name(def->decorators.items[i]), name) == 0)
            return true;
    return false;
}

void check_def_decorators(struct spec *s, const struct ast_function *def, bool is_method)
{
    for (int i = 0; i < def->decorators.count; i++) {
        const char *name = expr_last_name(def->decorators.items[i]);
        bool is_for_methods = strcmp(name, "property") == 0 || strcmp(name, "staticmethod") == 0;
        if (is_for_methods ? !is_method : strcmp(name, "function") != 0 && strcmp(name, "contextmanager") != 0)
            fail_at(s, def->decorators.items[i]->span,
                    "a def takes no decorator but @contextmanager, cuTile's @function and, in a struct, @property and "
                    "@staticmethod");
    }
}

static const struct hint *find_hint(struct suggestion *suggestion)
{
    for (size_t i = 0; i < COUNT_OF(known_hints); i++) {
        if (strcmp(known_hints[i].name, suggestion->wanted) == 0)
            return &known_hints[i];
        suggestion_offer(suggestion, known_hints[i].name);
    }
    return NULL;
}

bool is_hint(const char *name)
{
    return find_hint(&(struct suggestion){ .wanted = name });
}

/* Zero for None. */
static int hint_value(struct spec *s, const struct hint *hint, const struct value *value, struct span span)
{
    struct input input = { hint->name, value, span, NULL };
    if (!is_given(&input))
        return 0;
    int64_t number = want_int(s, &input);
    if (number < hint->min || number > hint->max || (hint->is_power_of_two && number & (number - 1)))
        fail_input(s, &input,
                   arena_printf(s->arena, "%s from %d to %d", hint->is_power_of_two ? "a power of two" : "an integer",
                                hint->min, hint->max));
    return (int)number;
}

struct ir_hints kernel_hints(struct spec *s, struct ir_hints overrides)
{
    const struct ast_arguments *arguments = find_decorator(s, "hints");
    for (int i = 0; arguments && i < arguments->count; i++) {
        const struct ast_argument *argument = &arguments->items[i];
        struct suggestion suggestion = { .wanted = argument->keyword };
        const struct hint *hint = find_hint(&suggestion);
        if (!hint)
            fail_at(s, argument->span, "unknown hint '%s'%s", argument->keyword,
                    suggestion_text(s->arena, &suggestion));
        int value = hint_value(s, hint, eval_static(s, argument->value), argument->span);
        int *field = hint->offset == NO_FIELD ? NULL : (int *)((char *)&overrides + hint->offset);
        if (field && !*field)
            *field = value;
    }
    return overrides;
}

static struct spec_tunable reflect_tunable(struct spec *s, const struct spec_kernel *kernel,
                                           const struct ast_argument *argument)
{
    struct spec_tunable tunable = { .name = argument->keyword, .parameter = -1 };
    struct suggestion suggestion = { .wanted = tunable.name };
    for (int i = 0; i < kernel->parameter_count; i++) {
        if (kernel->parameters[i].kind != PARAMETER_CONSTANT)
            continue;
        suggestion_offer(&suggestion, kernel->parameters[i].name);
        if (strcmp(kernel->parameters[i].name, tunable.name) == 0)
            tunable.parameter = i;
    }
    const struct hint *hint = tunable.parameter < 0 ? find_hint(&suggestion) : NULL;
    s->span = argument->span;
    if (tunable.parameter < 0 && (!hint || hint->offset == NO_FIELD))
        fail(s, "'%s' is neither a Constant parameter nor a hint that can be tuned%s", tunable.name,
             hint ? "" : suggestion_text(s->arena, &suggestion));
    const struct value *values = eval_global(s, s->home, argument->value);
    if ((values->kind != VALUE_TUPLE && values->kind != VALUE_RANGE) || !items_of(s, values)->count)
        fail(s, "@tune takes a tuple of candidates for '%s', not %s", tunable.name, describe(s, values));
    values = items_of(s, values);
    const struct value **candidates = value_items(s, values->count);
    for (int i = 0; i < values->count; i++)
        candidates[i] = hint ? value_int(s, hint_value(s, hint, values->items[i], argument->span)) : values->items[i];
    const char *source = arena_printf(s->arena, "(%s)", source_text(s, argument->value));
    tunable.hint_offset = hint ? hint->offset : 0;
    tunable.count = values->count;
    values = value_tuple(s, candidates, values->count);
    tunable.candidates =
        (s->home == s->program->main ? to_argument(s, values, source, NULL) : spell_constant(s, values, NULL)).items;
    return tunable;
}

void reflect_tunables(struct spec *s, struct spec_kernel *kernel)
{
    const struct ast_arguments *arguments = find_decorator(s, "tune");
    if (!arguments)
        return;
    struct spec_tunable *tunables = ARENA_ARRAY(s->arena, struct spec_tunable, arguments->count);
    for (int i = 0; i < arguments->count; i++)
        tunables[i] = reflect_tunable(s, kernel, &arguments->items[i]);
    kernel->tunable_count = arguments->count;
    kernel->tunables = tunables;
}

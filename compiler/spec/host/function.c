/* The host function that was called from outside: its results, and what its backward is given. */
#include "compiler/spec/host/host.h"
#include "compiler/spec/interface/interface.h"

#include <string.h>

struct outcome {
    const struct value *result;
    const char **names;
    struct argument *values;
    int count, result_count;
    struct tile_list slots;
};

static void add_value(struct spec *s, struct outcome *outcome, const char *name, struct argument value)
{
    int count = outcome->count;
    ARENA_PUSH(s->arena, outcome->names, count, name);
    ARENA_PUSH(s->arena, outcome->values, outcome->count, value);
}

static const struct value *result_at(const struct outcome *outcome, int index)
{
    return outcome->result->kind == VALUE_TUPLE ? outcome->result->items[index] : outcome->result;
}

static const char *numbered(struct spec *s, const struct outcome *outcome, const char *stem, int index)
{
    return outcome->result->kind == VALUE_TUPLE ? arena_printf(s->arena, "%s%d", stem, index) : stem;
}

/* The result that `name` stands for, as "result" or "grad" is the stem; or -1. */
static int find_result(struct spec *s, const struct outcome *outcome, const char *stem, const char *name)
{
    charge(s, outcome->result_count);
    for (int i = 0; i < outcome->result_count; i++)
        if (strcmp(name, numbered(s, outcome, stem, i)) == 0)
            return i;
    return -1;
}

static int find_parameter(const struct ast_function *function, const char *name)
{
    for (int i = 0; i < function->parameter_count; i++)
        if (strcmp(name, function->parameters[i].name) == 0)
            return i;
    return -1;
}

/* For a call that leaves the parameter out. */
static struct argument spell_default(struct spec *s, struct outcome *outcome, int index)
{
    const struct value *value = s->host->parameters[index];
    bool is_given_anyway = !s->entry->parameters[index].fallback || value->kind == VALUE_ARRAY ||
                           value->kind == VALUE_LIST || (value_has_items(value) && !value_is_constant(s, value));
    return is_given_anyway ? (struct argument){ .kind = ARG_NONE } : spell_constant(s, value, &outcome->slots);
}

static _Noreturn void refuse_binding(struct spec *s, const struct outcome *outcome, const struct ast_parameter *wanted,
                                     const char *problem)
{
    const char *ours = outcome->result->kind == VALUE_TUPLE ? "result0, result1..., grad0, grad1..." : "result, grad";
    diag_fail_noting(&s->diag, wanted->span, s->span, "it returns here",
                     "the backward '%s' takes '%s', which %s; it can name the parameters of '%s', %s, and local arrays",
                     s->host->backward->name, wanted->name, problem, s->entry->name, ours);
}

static void keep_local(struct spec *s, struct outcome *outcome, const struct ast_parameter *wanted)
{
    const struct variable *variable = map_get(&s->frame->variables, wanted->name);
    const struct value *value = variable ? variable->value : NULL;
    if (!value && wanted->fallback)
        return;
    if (!value)
        refuse_binding(s, outcome, wanted, "is not set where the function returns");
    if (value->kind == VALUE_UNUSABLE)
        refuse_binding(s, outcome, wanted, arena_printf(s->arena, "cannot be read, since %s", value->string));
    if (value->kind != VALUE_ARRAY && value->kind != VALUE_NONE && !value_is_numeric(value))
        refuse_binding(s, outcome, wanted, arena_printf(s->arena, "is %s", describe(s, value)));
    add_value(s, outcome, wanted->name, spell_argument(s, value, &outcome->slots));
}

static void keep(struct spec *s, struct outcome *outcome, const struct ast_parameter *wanted)
{
    int parameter = find_parameter(s->entry, wanted->name), result = find_result(s, outcome, "result", wanted->name);
    bool is_gradient = find_result(s, outcome, "grad", wanted->name) >= 0;
    if (parameter >= 0 && (result >= 0 || is_gradient))
        refuse_binding(s, outcome, wanted, "is the name of a parameter too, so rename that");
    if (parameter >= 0)
        add_value(s, outcome, wanted->name, spell_default(s, outcome, parameter));
    else if (result >= 0)
        add_value(s, outcome, wanted->name, spell_argument(s, result_at(outcome, result), &outcome->slots));
    else if (!is_gradient)
        keep_local(s, outcome, wanted);
}

void note_return(struct spec *s, const struct value *result)
{
    if (!s->host || s->frame != s->host->frame || flag_is(s->frame->halted.value, true))
        return;
    struct outcome outcome = { .result = result };
    outcome.result_count = result->kind == VALUE_TUPLE ? result->count : result->kind != VALUE_NONE;
    for (int i = 0; i < outcome.result_count; i++) {
        const struct value *item = result_at(&outcome, i);
        if (item->kind != VALUE_ARRAY && item->kind != VALUE_NONE)
            fail(s, "a host function gives its caller nothing, an array, or a tuple of arrays and Nones, but not %s",
                 describe(s, item));
        add_value(s, &outcome, numbered(s, &outcome, "result", i), spell_argument(s, item, &outcome.slots));
    }
    const struct ast_function *backward = s->host->backward ? s->host->backward->function : NULL;
    for (int i = 0; backward && i < backward->parameter_count; i++)
        keep(s, &outcome, &backward->parameters[i]);
    struct spec_action action = { .kind = ACTION_RETURN,
                                  .number = outcome.result_count,
                                  .count = outcome.count,
                                  .names = outcome.names,
                                  .values = outcome.values };
    emit_action(s, action, &outcome.slots);
}

/* A loop that never ends must meet the limit, even if nothing needs what it works out. Any call keeps it alive. */
static void keep_loops(struct spec *s)
{
    IR_WALK(op, s->b.kernel->body) {
        if (op->code != IR_LOOP)
            continue;
        struct ir_builder inside = ir_builder_before(s->b.kernel, op->regions[0]->first);
        count_multiprocessors(&inside);
    }
}

void run_host_function(struct spec *s, const struct decl *decl, const struct signature *signature,
                       struct spec_host_function *result)
{
    struct host_state *host = s->host = ARENA_NEW(s->arena, struct host_state);
    host->backward = find_backward(s, decl);
    s->b.kernel->name = decl->name;
    bind_signature(s, signature);
    host->frame = s->frame;
    host->parameters = value_items(s, signature->count);
    for (int i = 0; i < signature->count; i++)
        host->parameters[i] = find_variable(s, s->entry->parameters[i].name)->value;
    locate(s, decl->span);
    run_function_body(s);
    keep_loops(s);
    *result = (struct spec_host_function){ end_program(s, NULL, 0), host->action_count, host->actions };
}

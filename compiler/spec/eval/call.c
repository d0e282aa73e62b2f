/* Calls. A def is inlined, and typed afresh each time. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/eval/iterator.h"
#include "compiler/spec/flow/closure.h"
#include "compiler/spec/host/host.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/value/record.h"

#include <string.h>

struct function *new_function(struct spec *s, const struct ast_function *syntax, const struct module *module)
{
    struct function *function = ARENA_NEW(s->arena, struct function);
    *function =
        (struct function){ .syntax = syntax, .module = module, .defaults = value_items(s, syntax->parameter_count) };
    return function;
}

const struct value *value_function(struct spec *s, const struct function *function)
{
    struct value *value = value_new(s, VALUE_FUNCTION);
    value->function = function;
    return value;
}

const struct value *make_closure(struct spec *s, const struct ast_function *syntax)
{
    check_def_decorators(s, syntax, false);
    struct function *function = new_function(s, syntax, s->frame->module);
    function->enclosing = s->frame;
    for (int i = 0; i < syntax->parameter_count; i++)
        if (syntax->parameters[i].fallback)
            function->defaults[i] = eval(s, syntax->parameters[i].fallback);
    return value_function(s, function);
}

static bool is_core_function(const struct ast_function *syntax, const char *name)
{
    return syntax->span.source->in_library && strcmp(syntax->name, name) == 0;
}

/* The nearest keyword, or else the first few. */
static const char *suggest_keyword(struct spec *s, const struct ast_function *syntax, const char *wanted)
{
    enum { MAX_LISTED = 12 };
    if (strcmp(wanted, "other") == 0 && (is_core_function(syntax, "load") || is_core_function(syntax, "load_at")))
        return "; did you mean 'padding_value'?";
    struct suggestion suggestion = { .wanted = wanted };
    const char *list = "";
    int count = 0;
    for (int i = 0; i < syntax->parameter_count; i++) {
        const struct ast_parameter *parameter = &syntax->parameters[i];
        if (parameter->passing != PASS_EITHER && parameter->passing != PASS_KEYWORD_ONLY)
            continue;
        suggestion_offer(&suggestion, parameter->name);
        if (count++ <= MAX_LISTED)
            list = arena_printf(s->arena, "%s%s%s", list, count > 1 ? ", " : "; it has ",
                                count > MAX_LISTED ? "..." : parameter->name);
    }
    return suggestion.best ? suggestion_text(s->arena, &suggestion) : list;
}

static bool takes_keywords(const struct ast_function *syntax)
{
    return syntax->parameter_count && syntax->parameters[syntax->parameter_count - 1].passing == PASS_KEYWORDS;
}

/* False if it is left for `**`. */
static bool bind_keyword(struct spec *s, const struct ast_function *syntax, struct input *bound,
                         const struct input *argument)
{
    charge(s, syntax->parameter_count / 8);
    for (int i = 0; i < syntax->parameter_count; i++) {
        const struct ast_parameter *parameter = &syntax->parameters[i];
        if (parameter->passing == PASS_VARIADIC || parameter->passing == PASS_KEYWORDS ||
            strcmp(parameter->name, argument->name) != 0)
            continue;
        if (parameter->passing == PASS_POSITIONAL_ONLY && takes_keywords(syntax))
            break;
        if (parameter->passing == PASS_POSITIONAL_ONLY)
            fail_at(s, argument->span, "%s() takes '%s' by position only", syntax->name, argument->name);
        if (bound[i].value)
            fail_at(s, argument->span, "%s() got two values for '%s'", syntax->name, argument->name);
        bound[i] = *argument;
        return true;
    }
    if (!takes_keywords(syntax))
        fail_at(s, argument->span, "%s() has no parameter '%s'%s", syntax->name, argument->name,
                suggest_keyword(s, syntax, argument->name));
    return false;
}

static bool takes_tuple(const struct ast_parameter *parameter)
{
    return strcmp(parameter->name, "shape") == 0 || strcmp(parameter->name, "axes") == 0;
}

static void bind_positional(struct spec *s, const struct ast_function *syntax, struct input *bound,
                            const struct input *arguments, int count)
{
    int i = 0;
    for (; i < syntax->parameter_count && syntax->parameters[i].passing <= PASS_EITHER; i++)
        if (i < count)
            bound[i] = arguments[i];
    int extra = count > i ? count - i : 0;
    if (i < syntax->parameter_count && syntax->parameters[i].passing == PASS_VARIADIC) {
        const struct value **items = value_items(s, extra);
        for (int j = 0; j < extra; j++)
            items[j] = arguments[i + j].value;
        bound[i] = (struct input){ .value = value_tuple(s, items, extra), .span = s->span };
    } else if (extra) {
        const char *hint = i < syntax->parameter_count ? arena_printf(s->arena, "; '%s' and what follows go by keyword",
                                                                      syntax->parameters[i].name)
                                                       : "";
        if (i && !*hint && takes_tuple(&syntax->parameters[i - 1]))
            hint = arena_printf(s->arena, "; '%s' is one tuple, so put parentheses around its items",
                                syntax->parameters[i - 1].name);
        if (is_core_function(syntax, "arange"))
            hint = "; it is a length, as in arange(8, start=0)";
        fail(s, "%s() takes %d positional argument%s, got %d%s", syntax->name, i, i == 1 ? "" : "s", count, hint);
    }
}

static const struct value *default_value(struct spec *s, const struct function *function, int index)
{
    const struct ast_parameter *parameter = &function->syntax->parameters[index];
    if (!parameter->fallback)
        fail(s, "%s() is missing the argument '%s'", function->syntax->name, parameter->name);
    if (!function->defaults[index])
        function->defaults[index] = eval_global(s, function->module, parameter->fallback);
    return function->defaults[index];
}

struct input *bind_given(struct spec *s, const struct ast_function *syntax, const struct input *arguments, int count)
{
    charge(s, syntax->parameter_count);
    struct input *bound = ARENA_ARRAY(s->arena, struct input, syntax->parameter_count);
    int positional = 0;
    while (positional < count && !arguments[positional].name)
        positional++;
    bind_positional(s, syntax, bound, arguments, positional);
    int room = takes_keywords(syntax) ? count - positional : 0, left = 0;
    const struct value **keys = value_items(s, room), **values = value_items(s, room);
    for (int i = positional; i < count; i++) {
        if (bind_keyword(s, syntax, bound, &arguments[i]))
            continue;
        keys[left] = value_string(s, arguments[i].name);
        values[left++] = arguments[i].value;
    }
    if (takes_keywords(syntax))
        bound[syntax->parameter_count - 1] =
            (struct input){ .value = CALL(s, core_value(s, "_Dict"), value_tuple(s, keys, left),
                                          value_tuple(s, values, left)),
                            .span = s->span };
    return bound;
}

struct input *bind_arguments(struct spec *s, const struct function *function, const struct input *arguments, int count)
{
    const struct ast_function *syntax = function->syntax;
    struct input *bound = bind_given(s, syntax, arguments, count);
    for (int i = 0; i < syntax->parameter_count; i++) {
        if (!bound[i].value)
            bound[i] = (struct input){ .value = default_value(s, function, i), .span = s->span };
        bound[i].name = syntax->parameters[i].name;
    }
    return bound;
}

static void fall_off_the_end(struct spec *s, void *unused)
{
    (void)unused;
    note_return(s, &none_value);
    leave_function(s, &none_value);
}

const struct value *run_function_body(struct spec *s)
{
    const struct ast_function *function = s->frame->function;
    run_block(s, &function->body);
    when_live(s, fall_off_the_end, NULL);
    const struct value *result = s->frame->result.value;
    if (result->kind == VALUE_UNUSABLE)
        fail_at(s, function->span, "all that '%s' can return at run time must have one type, but %s", function->name,
                result->string);
    return result->kind == VALUE_ABSENT ? &none_value : result;
}

void begin_call(struct spec *s, const struct function *function, struct call_state *state)
{
    const struct ast_function *syntax = function->syntax;
    *state = (struct call_state){ { s->diag.frames, s->span, "in the call of", syntax->name },
                                  s->b.location,
                                  s->call_site,
                                  !syntax->span.source->in_library ||
                                      (function->decl && function->decl->kind == DECL_HOST) };
    if ((s->mode.calls += state->counted) > MAX_CALL_DEPTH)
        fail(s, "calls nest more than %d deep; recursion must end by a constant condition", MAX_CALL_DEPTH);
    if (state->counted || function->module == s->home)
        s->call_site = arena_copy(s->b.kernel->arena, &state->location, 1, sizeof state->location);
    s->diag.frames = &state->frame;
}

void end_call(struct spec *s, const struct call_state *state)
{
    s->b.location = state->location;
    s->call_site = state->call_site;
    leave_frame(s);
    s->diag.frames = state->frame.outer;
    s->span = state->frame.span;
    s->mode.calls -= state->counted;
}

const struct value *inline_call(struct spec *s, const struct function *function, const struct input *bound)
{
    const struct ast_function *syntax = function->syntax;
    struct call_state state;
    begin_call(s, function, &state);
    enter_frame(s, syntax, function->module, function->enclosing);
    for (int i = 0; i < syntax->parameter_count; i++)
        assign_name(s, syntax->parameters[i].name, bound[i].value);
    const struct value *result = run_function_body(s);
    end_call(s, &state);
    return result;
}

/* Nothing runs until a `with` enters it. */
static const struct value *make_context(struct spec *s, const struct function *function, const struct input *bound)
{
    int count = function->syntax->parameter_count;
    const struct value **values = value_items(s, count);
    for (int i = 0; i < count; i++)
        values[i] = bound[i].value;
    return CALL(s, core_value(s, "_Context"), value_function(s, function), value_tuple(s, values, count));
}

static const struct value *call_def(struct spec *s, const struct function *function, const struct input *arguments,
                                    int count)
{
    enum decl_kind kind = function->decl ? function->decl->kind : DECL_DEF;
    if (function->syntax->span.source->in_library || kind == DECL_KERNEL || kind == DECL_HOST) /* these take tuples */
        arguments = exhaust_arguments(s, arguments, count);
    if (kind == DECL_KERNEL || kind == DECL_HOST)
        return (kind == DECL_KERNEL ? launch_kernel : call_host_function)(s, function, arguments, count);
    const struct input *bound = bind_arguments(s, function, arguments, count);
    if (has_decorator(function->syntax, "contextmanager"))
        return make_context(s, function, bound);
    return (kind == DECL_EXTERN ? call_extern : inline_call)(s, function, bound);
}

static const struct value *call_method(struct spec *s, const struct value *receiver, const struct value *method,
                                       const struct input *arguments, int count)
{
    struct input *all = ARENA_ARRAY(s->arena, struct input, count + 1);
    all[0] = (struct input){ .value = receiver, .span = s->span };
    for (int i = 0; i < count; i++)
        all[i + 1] = arguments[i];
    return call_value(s, method, all, count + 1);
}

static const struct value *construct(struct spec *s, const struct record *record, const struct input *arguments,
                                     int count)
{
    const struct input *bound = bind_arguments(s, record->constructor, arguments, count);
    const struct value **fields = value_items(s, record->count);
    for (int i = 0; i < record->count; i++)
        fields[i] = bound[i].value;
    return finish_struct(s, make_struct(s, record, fields));
}

static const struct value *call_dtype(struct spec *s, const struct value *callee, const struct input *arguments,
                                      int count)
{
    const struct element_type *type = callee->dtype;
    require_usable(s, type);
    if (count != 1 && type->kind != ELEMENT_SCALAR && record_of(s, type)->constructor)
        return explicit_cast(s, construct(s, record_of(s, type), arguments, count), type, ROUND_NEAREST);
    if (!count && type->kind == ELEMENT_SCALAR)
        return zero_element(s, type);
    if (count != 1 || arguments->name)
        fail(s, "%s() takes one positional argument, the value to cast", repr(s, callee));
    const struct value *value = value_loosen(s, arguments->value);
    if (value->kind == VALUE_STRING && type->kind == ELEMENT_SCALAR && dtype_is_float(type->dtype))
        return CALL(s, callee, CALL(s, find_builtin(s, "float"), value));
    bool is_typed =
        (value_has_role(value, RECORD_COMPLEX) ? value_loosen(s, value->items[0]) : value)->kind == VALUE_TILE;
    if (type == element_scalar(DT_BOOL) && !is_typed)
        return truth_of(s, value);
    return explicit_cast(s, arguments->value, type, ROUND_NEAREST);
}

static const struct value *call_enum(struct spec *s, const struct value *callee, const struct input *arguments,
                                     int count)
{
    const struct value *members = items_of(s, callee);
    if (count != 1 || !value_is_constant(s, arguments->value))
        fail(s, "%s takes one constant, the value of a member", describe(s, callee));
    for (int i = 0; i < members->count; i++)
        if (value_identical(s, callee->enumeration->values[i], value_loosen(s, arguments->value)))
            return members->items[i];
    fail(s, "no member of %s has the value %s", describe(s, callee), repr(s, arguments->value));
}

const struct value *call_value(struct spec *s, const struct value *callee, const struct input *arguments, int count)
{
    charge(s, 1);
    switch (callee->kind) {
    case VALUE_FUNCTION:
        return (callee->function->builtin ? call_builtin : call_def)(s, callee->function, arguments, count);
    case VALUE_METHOD:
        return call_method(s, callee->items[0], callee->items[1], arguments, count);
    case VALUE_STRUCT_TYPE:
        return construct(s, callee->record, arguments, count);
    case VALUE_DTYPE:
        return call_dtype(s, callee, arguments, count);
    case VALUE_ENUM:
        return call_enum(s, callee, arguments, count);
    case VALUE_FOREIGN:
        return call_value(s, get_attribute(s, callee, "__call__"), arguments, count);
    default:
        if (value_is_a(callee, "_Closure"))
            return call_def(s, open_closure(s, callee), arguments, count);
        if (callee == find_builtin(s, "str"))
            return call_value(s, core_value(s, "_str"), arguments, count);
        if (!find_method(callee, "__call__"))
            fail(s, "%s cannot be called", describe(s, callee));
        return call_method(s, callee, find_method(callee, "__call__"), arguments, count);
    }
}

const struct value *call_with(struct spec *s, const struct value *callee, const struct value *const *values, int count)
{
    struct input *arguments = ARENA_ARRAY(s->arena, struct input, count);
    for (int i = 0; i < count; i++)
        arguments[i] = (struct input){ .value = values[i], .span = s->span };
    return call_value(s, callee, arguments, count);
}

struct input_list {
    struct input *items;
    int count;
};

/* A positional argument may be written after a keyword, if it is starred. */
static void add_input(struct spec *s, struct input_list *list, struct input input)
{
    ARENA_PUSH(s->arena, list->items, list->count, input);
    for (int i = list->count - 1; !input.name && i > 0 && list->items[i - 1].name; i--) {
        list->items[i] = list->items[i - 1];
        list->items[i - 1] = input;
    }
}

static void add_keywords(struct spec *s, struct input_list *list, const struct ast_argument *argument)
{
    const struct value *dict = eval(s, argument->value);
    if (!value_is_a(dict, "_Dict"))
        fail_at(s, argument->span, "'**' takes a dict, such as a function's **kwargs, not %s", describe(s, dict));
    for (int i = 0; i < dict->items[0]->count; i++)
        add_input(s, list,
                  (struct input){ dict->items[0]->items[i]->string, dict->items[1]->items[i], argument->span, NULL });
}

static void refuse_repeated_keywords(struct spec *s, const struct input_list *list)
{
    struct map seen = { 0 };
    charge(s, list->count);
    for (struct input *input = list->items; input < list->items + list->count; input++) {
        if (input->name && map_get(&seen, input->name))
            fail_at(s, input->span, "keyword argument '%s' is given twice", input->name);
        if (input->name)
            map_put(s->arena, &seen, input->name, input);
    }
}

const struct value *eval_call(struct spec *s, const struct expr *call)
{
    const struct value *callee = eval(s, call->call.callee);
    const struct builtin *builtin = callee->kind == VALUE_FUNCTION ? callee->function->builtin : NULL;
    bool is_lazy = builtin && builtin->flags & BUILTIN_LAZY, has_dicts = false;
    struct input_list list = { 0 };
    for (int i = 0; i < call->call.arguments.count; i++) {
        const struct ast_argument *argument = &call->call.arguments.items[i];
        if (argument->keyword && *argument->keyword == '*') {
            add_keywords(s, &list, argument);
            has_dicts = true;
            continue;
        }
        struct input input = { argument->keyword, &none_value, argument->span, is_lazy ? argument->value : NULL };
        if (is_lazy || argument->value->kind != EXPR_STARRED) {
            input.value = is_lazy ? &none_value : eval(s, argument->value);
            add_input(s, &list, input);
            continue;
        }
        const struct value *tuple = items_of(s, eval(s, argument->value->starred));
        charge(s, tuple->count);
        for (int j = 0; j < tuple->count; j++)
            add_input(s, &list, input_part(&input, tuple->items[j]));
    }
    if (has_dicts)
        refuse_repeated_keywords(s, &list);
    locate(s, call->span);
    return call_value(s, callee, list.items, list.count);
}

/* One host function's call of another, which is inlined. Where run-time values decide how deep a recursion goes, one
 * inlined copy of the body serves as a subroutine for all the deeper calls. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/host/host.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/value/view.h"

struct activation {
    struct activation *outer;
    const struct function *function;
    int regions; /* that were open at the call */
    /* The rest is for a subroutine. */
    const struct value *parameters; /* a tuple, or NULL if it is no subroutine */
    const struct value *result;     /* for its type; NULL while that is sought */
    int enter;                      /* its ACTION_ENTER */
};

/* Where a trial goes on when it meets a call whose result has no type yet. */
struct escape {
    jmp_buf jump;
};

static const struct value *on_host(struct spec *s, const struct value *value, enum dtype dtype)
{
    struct ir_value *tile = explicit_cast(s, value, element_scalar(dtype), ROUND_NEAREST)->tile;
    return value_tile(s, ir_cast(&s->b, tile, host_dtype(s, dtype)));
}

static bool suits_constant(const struct annotation *annotation, const struct value *value, bool is_float)
{
    switch (annotation->accepts.constant) {
    case CONSTANT_INT:
    case CONSTANT_BOOL:
        return value_is_numeric(value) && !is_float;
    case CONSTANT_FLOAT:
        return value_is_numeric(value);
    case CONSTANT_STRING:
        return value->kind == VALUE_STRING || value->kind == VALUE_FORMAT;
    case CONSTANT_DTYPE:
        return value->kind == VALUE_DTYPE || value->kind == VALUE_STRUCT_TYPE || value->kind == VALUE_FUNCTION;
    case CONSTANT_TUPLE:
        return value->kind == VALUE_TUPLE;
    case CONSTANT_ENUM:
        return value->kind == VALUE_MEMBER && value->enumeration == annotation->enumeration;
    default:
        return value->kind != VALUE_ARRAY && value->kind != VALUE_LIST;
    }
}

/* The argument as a call from outside would leave it; NULL if such a call would be refused. */
static const struct value *accept(struct spec *s, const struct annotation *annotation, const struct value *value)
{
    const struct spec_parameter *accepts = &annotation->accepts;
    bool is_float = value_is_numeric(value) && dtype_is_float(dtype_of(s, value));
    if (accepts->kind == PARAMETER_ANY || (value->kind == VALUE_NONE && accepts->optional))
        return value;
    if (accepts->kind == PARAMETER_CONSTANT && !suits_constant(annotation, value, is_float))
        return NULL;
    if (accepts->kind == PARAMETER_CONSTANT)
        return accepts->constant == CONSTANT_FLOAT ? CALL(s, find_builtin(s, "float"), value) : value;
    if (accepts->kind == PARAMETER_ARRAY && value->kind != VALUE_ARRAY)
        return accepts->indexed_with_int64 ? value : NULL;
    if (accepts->kind == PARAMETER_ARRAY)
        return accepted_element(s, annotation, value->array->element, value->array->rank) ? value : NULL;
    const struct value *lender = annotation->dtype_source ? look_up(s, annotation->dtype_source) : NULL;
    if (lender && lender->kind != VALUE_ARRAY && lender->kind != VALUE_LIST)
        return NULL;
    const struct element_type *element = lender ? lender->array->element : accepts->element;
    if (element->kind != ELEMENT_SCALAR)
        return value;
    enum dtype dtype = element->dtype;
    if (!value_is_numeric(value) || (is_float && !dtype_is_float(dtype)))
        return NULL;
    return on_host(s, value, accepts->is_untyped || !dtype_is_float(dtype) ? host_dtype(s, dtype) : dtype);
}

/* A default may use the parameters before it, as a kernel's may. */
static struct input *bind_parameters(struct spec *s, const struct function *function, const struct input *arguments,
                                     int count)
{
    const struct ast_function *syntax = function->syntax;
    struct input *bound = bind_given(s, syntax, arguments, count);
    struct diag_frame call = { s->diag.frames, s->span, "in the call of", syntax->name };
    enter_frame(s, NULL, function->module, NULL);
    for (int i = 0; i < syntax->parameter_count; i++) {
        const struct ast_parameter *parameter = &syntax->parameters[i];
        if (!bound[i].value && !parameter->fallback)
            fail_at(s, call.span, "%s() is missing the argument '%s'", syntax->name, parameter->name);
        s->diag.frames = &call;
        const struct annotation *annotation = callee_annotation(s, function, i);
        if (!bound[i].value)
            bound[i] = (struct input){ .value = eval(s, parameter->fallback), .span = parameter->fallback->span };
        s->diag.frames = call.outer;
        s->span = bound[i].span;
        const struct value *accepted = accept(s, annotation, bound[i].value);
        if (!accepted)
            fail(s, "'%s' of '%s' is declared as %s, but this is %s", parameter->name, syntax->name,
                 annotation->accepts.annotation, describe(s, bound[i].value));
        assign_name(s, parameter->name, bound[i].value = accepted);
    }
    leave_frame(s);
    s->span = call.span;
    return bound;
}

/* With no part that only some values of its type have. */
static const struct value *regular(struct spec *s, const struct value *value)
{
    if (value->kind == VALUE_ARRAY) {
        struct array *array = plain_array(s, value->array);
        array->is_conditional = !array->rank;
        return value_array(s, VALUE_ARRAY, array);
    }
    if (value->kind != VALUE_TUPLE && value->kind != VALUE_STRUCT)
        return materialize(s, value);
    const struct value **items = value_items(s, value->count);
    for (int i = 0; i < value->count; i++)
        items[i] = regular(s, value->items[i]);
    return value_regroup(s, value, items);
}

/* Only a Constant keeps its value from one level to the next. */
static const struct value *subroutine_parameters(struct spec *s, const struct function *function,
                                                 const struct input *bound)
{
    const struct ast_function *syntax = function->syntax;
    const struct value **items = value_items(s, syntax->parameter_count);
    for (int i = 0; i < syntax->parameter_count; i++) {
        enum parameter_kind kind = callee_annotation(s, function, i)->accepts.kind;
        items[i] = kind == PARAMETER_CONSTANT ? bound[i].value : regular(s, bound[i].value);
    }
    return value_tuple(s, items, syntax->parameter_count);
}

static bool same_type(struct spec *s, const struct value *a, const struct value *b)
{
    charge(s, 1);
    if (a->kind != b->kind)
        return false;
    if (a->kind == VALUE_TILE)
        return a->tile->dtype == b->tile->dtype;
    if (a->kind == VALUE_ARRAY || a->kind == VALUE_LIST)
        return a->array->rank == b->array->rank && element_equal(a->array->element, b->array->element);
    if (!value_has_items(a))
        return value_identical(s, a, b);
    bool same = a->count == b->count && a->record == b->record;
    for (int i = 0; same && i < a->count; i++)
        same = same_type(s, a->items[i], b->items[i]);
    return same;
}

/* An action that takes the tiles of `given`, and gives new ones for those of `model`. */
static const struct value *pass_through(struct spec *s, enum action_kind kind, int enter, const struct value *given,
                                        const struct value *model)
{
    struct tile_list operands = { 0 }, results = { 0 };
    append_tiles(s, &operands, given);
    append_tiles(s, &results, model);
    struct ir_op *op = emit_action(s, (struct spec_action){ .kind = kind, .number = enter }, &operands);
    for (int i = 0; i < results.count; i++)
        results.items[i] = ir_add_result(s->b.kernel, op, results.items[i]->dtype, NULL);
    return replace_tiles(s, model, results.items);
}

/* False if it met such a call; the state is then as it was, but for the current frame's assignments. */
static bool try_action(struct spec *s, flow_action *action, void *context)
{
    struct host_state *host = s->host;
    struct escape escape, *outer = host->escape;
    struct activation *activation = host->activation;
    struct frame *frame = s->frame, before = *frame;
    const struct diag_frame *frames = s->diag.frames;
    const struct ir_location *call_site = s->call_site;
    struct ir_builder builder = s->b;
    struct mode mode = s->mode;
    host->escape = &escape;
    if (!setjmp(escape.jump)) {
        action(s, context);
        host->escape = outer;
        return true;
    }
    host->escape = outer;
    host->activation = activation;
    s->frame = frame;
    frame->loop = before.loop;
    frame->guards = before.guards;
    frame->recorders = before.recorders;
    s->diag.frames = frames;
    s->call_site = call_site;
    s->b = builder;
    s->mode = mode;
    return false;
}

void run_host_arm(struct spec *s, flow_action *action, void *context)
{
    if (!s->host->escape)
        action(s, context);
    else if (!try_action(s, action, context))
        halt(s, value_bool(true));
}

struct body {
    struct activation *activation;
    const struct value *given, *result;
};

static void run_body(struct spec *s, void *context)
{
    struct body *body = context;
    struct activation *activation = body->activation;
    activation->enter = s->host->action_count;
    const struct value *values = pass_through(s, ACTION_ENTER, activation->enter, body->given, body->given);
    struct input *bound = ARENA_ARRAY(s->arena, struct input, values->count);
    for (int i = 0; i < values->count; i++)
        bound[i].value = values->items[i];
    body->result = regular(s, inline_call(s, activation->function, bound));
}

/* By the paths that do not recurse, in a region that is thrown away. NULL if there are none. */
static const struct value *find_result_type(struct spec *s, struct body *body)
{
    struct ir_value *never = ir_int(&s->b, DT_BOOL, false);
    struct ir_op *holder = ir_build(&s->b, IR_IF, &never, 1);
    struct span span = s->span;
    struct ir_builder outer = open_region(s, holder->regions[0]);
    int mark = record_assignments(s);
    bool returns = try_action(s, run_body, body) && !flag_is(s->frame->halted.value, true);
    struct change *changes;
    undo_assignments(s, mark, &changes);
    close_region(s, outer);
    ir_op_erase(holder);
    s->span = span;
    return returns ? body->result : NULL;
}

static const struct value *run_subroutine(struct spec *s, struct activation *activation)
{
    struct body body = { activation, activation->parameters, NULL };
    const char *name = activation->function->syntax->name;
    const struct value *type = find_result_type(s, &body);
    if (!type && s->host->escape) /* it may be waiting for the type of an outer one */
        longjmp(s->host->escape->jump, 1);
    activation->result = type ? type : &none_value;
    run_body(s, &body);
    if (!same_type(s, body.result, activation->result))
        fail(s, "'%s' calls itself, so it must always return one type, but it gives %s and %s", name,
             describe(s, activation->result), describe(s, body.result));
    return pass_through(s, ACTION_LEAVE, activation->enter, body.result, body.result);
}

const struct value *call_host_function(struct spec *s, const struct function *function, const struct input *arguments,
                                       int count)
{
    if (!is_on_host(s))
        fail(s, "'%s' is a host function, which only another one can call", function->syntax->name);
    const struct input *bound = bind_parameters(s, function, arguments, count);
    struct activation activation = { s->host->activation, function, s->mode.regions, NULL, NULL, 0 };
    for (const struct activation *outer = activation.outer; outer; outer = outer->outer) {
        if (outer->function != function || outer->regions == activation.regions)
            continue;
        if (!activation.parameters)
            activation.parameters = subroutine_parameters(s, function, bound);
        if (!outer->parameters || !same_type(s, outer->parameters, activation.parameters))
            continue;
        if (!outer->result)
            longjmp(s->host->escape->jump, 1);
        return pass_through(s, ACTION_RECURSE, outer->enter, activation.parameters, outer->result);
    }
    s->host->activation = &activation;
    const struct value *result =
        activation.parameters ? run_subroutine(s, &activation) : inline_call(s, function, bound);
    s->host->activation = activation.outer;
    return result;
}

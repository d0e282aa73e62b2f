/* Finding and calling builtins. */
#include "compiler/spec/builtins/builtin.h"

#include "compiler/spec/eval/iterator.h"
#include "compiler/spec/flow/flow.h"
#include "compiler/spec/host/host.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/value/record.h"

#include <string.h>

const struct builtin *const builtin_families[] = {
    python_builtins,    static_builtins,  creation_builtins, shape_builtins,     elementwise_builtins,
    reduction_builtins, matrix_builtins,  memory_builtins,   grid_builtins,      output_builtins,
    overlap_builtins,   reorder_builtins, host_builtins,     embedding_builtins, NULL,
};

/* Names for dtypes, besides each scalar's own. */
static const struct named_dtype {
    const char *name;
    enum element_kind kind;
    enum dtype dtype;
} named_dtypes[] = {
    { "bool_", ELEMENT_SCALAR, DT_BOOL },     { "ScalarInt64", ELEMENT_SCALAR, DT_I64 },
    { "complex32", ELEMENT_COMPLEX, DT_F16 }, { "bcomplex32", ELEMENT_COMPLEX, DT_BF16 },
    { "complex64", ELEMENT_COMPLEX, DT_F32 }, { "complex128", ELEMENT_COMPLEX, DT_F64 },
};

static const struct element_type *find_dtype(const char *name)
{
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (strcmp(name, dtype_name(dtype)) == 0)
            return element_scalar(dtype);
    for (const struct named_dtype *named = named_dtypes; named < named_dtypes + COUNT_OF(named_dtypes); named++)
        if (strcmp(name, named->name) == 0)
            return (named->kind == ELEMENT_SCALAR ? element_scalar : element_complex)(named->dtype);
    return NULL;
}

/* As a message names it: without a method's owner, or the mark of a private name. */
static const char *short_name(const struct builtin *builtin)
{
    const char *dot = strchr(builtin->name, '.');
    return dot ? dot + 1 : builtin->name + (builtin->name[0] == '_');
}

static const struct value *instantiate(struct spec *s, const struct builtin *builtin)
{
    const char *lambda = arena_printf(s->arena, "lambda %s: 0", builtin->parameters);
    struct ast_function *syntax = parse_expression(&s->diag, builtin->name, lambda)->lambda;
    ((struct source *)syntax->span.source)->in_library = true;
    syntax->name = short_name(builtin);
    struct function *function = new_function(s, syntax, s->program->core);
    function->builtin = builtin;
    return value_function(s, function);
}

static const struct value *make_builtin(struct spec *s, const char *name)
{
    const struct element_type *dtype = find_dtype(name);
    if (dtype)
        return value_dtype(s, dtype);
    for (const struct builtin *const *family = builtin_families; *family; family++)
        for (const struct builtin *builtin = *family; builtin->name; builtin++)
            if (strcmp(name, builtin->name) == 0)
                return instantiate(s, builtin);
    return find_annotation(s, name);
}

const struct value *find_builtin(struct spec *s, const char *name)
{
    const struct value *value = map_get(&s->builtins, name);
    if (!value && (value = make_builtin(s, name)))
        map_put(s->arena, &s->builtins, name, (void *)value);
    return value;
}

void suggest_builtins(struct suggestion *suggestion)
{
    for (const struct builtin *const *family = builtin_families; *family; family++)
        for (const struct builtin *builtin = *family; builtin->name; builtin++)
            if (short_name(builtin) == builtin->name)
                suggestion_offer(suggestion, builtin->name);
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        suggestion_offer(suggestion, dtype_name(dtype));
    for (size_t i = 0; i < COUNT_OF(named_dtypes); i++)
        suggestion_offer(suggestion, named_dtypes[i].name);
    suggest_annotations(suggestion);
}

bool is_builtin(const struct value *value, const char *name)
{
    return value->kind == VALUE_FUNCTION && value->function->builtin &&
           strcmp(value->function->builtin->name, name) == 0;
}

const struct value *map_fields(struct spec *s, const struct call *call, const struct value *model)
{
    const struct value **fields = value_items(s, model->count);
    struct input *whole = arena_copy(s->arena, call->inputs, call->count, sizeof *whole);
    for (int i = 0; i < call->count; i++) {
        if (whole[i].value->kind != VALUE_STRUCT)
            continue;
        if (!records_agree(whole[i].value->record, model->record))
            fail_input(s, &whole[i], arena_printf(s->arena, "a %s too", record_name(model->record)));
        struct ir_shape shape = shape_of(s, whole[i].value);
        if (shape.rank)
            whole[i].value = broadcast_value(s, materialize(s, whole[i].value), &shape, "a field");
    }
    for (int field = 0; field < model->count; field++) {
        struct input *inputs = arena_copy(s->arena, whole, call->count, sizeof *inputs);
        for (int i = 0; i < call->count; i++)
            if (inputs[i].value->kind == VALUE_STRUCT)
                inputs[i].value = inputs[i].value->items[field];
        bool is_usable = model->items[field]->kind != VALUE_UNUSABLE;
        fields[field] =
            is_usable ? run_builtin(s, &(struct call){ call->builtin, inputs, call->count }) : model->items[field];
    }
    /* A field's declared type must not wrap its total. */
    bool keeps_dtypes = call->builtin->flags & (BUILTIN_FOLDS | BUILTIN_MOVES) && value_has_role(model, RECORD_PLAIN);
    return keeps_dtypes ? value_regroup(s, model, fields) : make_struct(s, model->record, fields);
}

/* As opposed to a condition, a shape, an index or an option. */
static bool is_operand(const struct input *input)
{
    static const char *const names[] = { "x", "y", "z", "x1", "x2", "other", "self", "value", "tiles" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(input->name, names[i]) == 0)
            return true;
    return false;
}

static const struct value *run_on_operands(struct spec *s, const struct value *operands, const void *context)
{
    const struct call *call = context;
    struct input *inputs = arena_copy(s->arena, call->inputs, call->count, sizeof *inputs);
    for (int i = 0, next = 0; next < operands->count; i++)
        if (is_operand(&inputs[i]))
            inputs[i].value = operands->items[next++];
    return call->builtin->run(s, &(struct call){ call->builtin, inputs, call->count });
}

static const struct value *run_with_shadows(struct spec *s, const struct call *call)
{
    unsigned flags = call->builtin->flags;
    const struct input *flush = input_named(call, "flush_to_zero");
    bool rounds = is_given(input_named(call, "rounding_mode")) || (flush && flush->value != value_bool(false));
    const struct value **operands = value_items(s, call->count);
    int count = 0;
    for (int i = 0; i < call->count; i++)
        if (is_operand(&call->inputs[i]))
            operands[count++] = call->inputs[i].value;
    enum operation_kind kind = rounds                   ? OPERATION_ROUNDS
                               : flags & BUILTIN_MOVES  ? OPERATION_MOVES
                               : flags & BUILTIN_FOLDS  ? OPERATION_FOLDS
                               : flags & BUILTIN_SCALES ? OPERATION_SCALES
                                                        : OPERATION_COMPUTES;
    return run_operation(s, kind, run_on_operands, value_tuple(s, operands, count), call);
}

const struct value *run_builtin(struct spec *s, const struct call *call)
{
    if (call->builtin->flags & BUILTIN_FIELDWISE && call->inputs[0].value->kind == VALUE_STRUCT)
        return map_fields(s, call, call->inputs[0].value);
    unsigned flags = call->builtin->flags;
    bool combines_items = flags & BUILTIN_ON_ITEMS && !value_is_numeric(call->inputs[0].value);
    bool has_shadow =
        flags & (BUILTIN_ELEMENTWISE | BUILTIN_MOVES | BUILTIN_FOLDS) && !(flags & BUILTIN_ON_BITS) && !combines_items;
    return has_shadow ? run_with_shadows(s, call) : call->builtin->run(s, call);
}

bool is_builtin_method(struct spec *s, const char *name)
{
    for (const struct builtin *const *family = builtin_families; *family; family++)
        for (const struct builtin *builtin = *family; builtin->name; builtin++)
            if (!(builtin->flags & (BUILTIN_ON_STRUCTS | BUILTIN_KEYWORDS | BUILTIN_LAZY)) &&
                strcmp(name, arena_printf(s->arena, "__%s__", short_name(builtin))) == 0)
                return true;
    return false;
}

/* A struct among the arguments may define `__NAME__`, or `__map__(function, *arguments)` for all the element-wise
 * builtins. NULL if none does. */
static const struct value *hand_over(struct spec *s, const struct builtin *builtin, const struct input *arguments,
                                     int count)
{
    for (int i = 0; i < count && !(builtin->flags & BUILTIN_ON_STRUCTS); i++) {
        if (arguments[i].value->kind != VALUE_STRUCT)
            continue;
        const struct value *method =
            find_method(arguments[i].value, arena_printf(s->arena, "__%s__", short_name(builtin)));
        if (method)
            return call_value(s, method, arguments, count);
        method = builtin->flags & BUILTIN_ELEMENTWISE ? find_method(arguments[i].value, "__map__") : NULL;
        if (method)
            return call_value(s, value_pair(s, VALUE_METHOD, find_builtin(s, builtin->name), method), arguments, count);
    }
    return NULL;
}

const struct value *call_builtin(struct spec *s, const struct function *function, const struct input *arguments,
                                 int count)
{
    const struct builtin *builtin = function->builtin;
    if (is_on_host(s) && strcmp(builtin->name, "zeros") == 0)
        return call_value(s, find_builtin(s, "host.zeros"), arguments, count);
    if (builtin->flags & BUILTIN_ON_DEVICE && !(builtin->flags & BUILTIN_ON_HOST && is_on_host(s)))
        require_running_kernel(s, short_name(builtin));
    if (!(builtin->flags & BUILTIN_ITERATES) || (builtin->flags & BUILTIN_ON_ITEMS && count > 1))
        arguments = exhaust_arguments(s, arguments, count);
    if (builtin->flags & BUILTIN_KEYWORDS)
        return builtin->run(s, &(struct call){ builtin, arguments, count });
    if (builtin->flags & BUILTIN_ON_ITEMS && count > 1 && arguments[count - 1].name &&
        (arguments->value->kind == VALUE_TUPLE || arguments->value->kind == VALUE_RANGE))
        fail_at(s, arguments[count - 1].span,
                "%s() of a tuple combines its items, and takes no keywords; '%s' is for a tile", builtin->name,
                arguments[count - 1].name);
    const struct value *result = hand_over(s, builtin, arguments, count);
    if (result)
        return result;
    result = run_builtin(
        s, &(struct call){ builtin, bind_arguments(s, function, arguments, count), function->syntax->parameter_count });
    if (is_on_host(s) && result->kind == VALUE_TILE && result->tile->shape.rank)
        fail(s,
             "a host function has no tiles, but this is %s; make an array with empty() or zeros(), and fill it in a "
             "kernel",
             describe(s, result));
    return result;
}

/* From the host's arguments to values, and back. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/host/host.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/lower/message.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/value/array.h"
#include "compiler/spec/value/record.h"

#include <string.h>

enum { IMPORT_SEARCH_DEPTH = 3 };

/* A function or enum member that the host passed, with the expression that it used. */
struct named_constant {
    const struct value *value;
    const char *text;
};

const char *source_text(struct spec *s, const struct expr *expr)
{
    return arena_string(s->arena, expr->span.source->text + expr->span.start, expr->span.end - expr->span.start);
}

static double double_of(uint64_t bits)
{
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static uint64_t bits_of(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

void name_constant(struct spec *s, const struct value *value, const char *text)
{
    ARENA_PUSH(s->arena, s->named_constants, s->named_constant_count, ((struct named_constant){ value, text }));
}

/* A default may be a lambda that captures earlier parameters; anything else is read at the top level. */
static const struct value *eval_named(struct spec *s, int parameter, const char *text)
{
    const struct expr *fallback = s->entry->parameters[parameter].fallback;
    const struct expr *expr = parse_expression(&s->diag, name_argument(s, parameter), text);
    const struct value *value;
    if (fallback && strstr(text, arena_printf(s->arena, "(%s)", source_text(s, fallback))) == text) {
        struct frame *parameters = s->frame;
        enter_frame(s, NULL, parameters->module, NULL);
        for (int i = 0; i < parameter; i++)
            assign_name(
                s, s->entry->parameters[i].name,
                ((const struct variable *)map_get(&parameters->variables, s->entry->parameters[i].name))->value);
        value = eval_static(s, expr);
        leave_frame(s);
    } else {
        value = eval_global(s, s->program->main, expr);
    }
    name_constant(s, value, text);
    return value;
}

static struct ir_value *typed_constant(struct spec *s, void *context, enum dtype dtype, int64_t offset)
{
    const struct argument *argument = context;
    return ir_const(&s->b, dtype, NULL, offset ? argument->imaginary_bits : argument->bits);
}

enum dtype host_dtype(const struct spec *s, enum dtype dtype)
{
    return dtype == DT_BOOL || (dtype == DT_U64 && s->mode.in_host) ? dtype : dtype_is_float(dtype) ? DT_F64 : DT_I64;
}

static struct ir_value *scalar_parameter(struct spec *s, void *unused, enum dtype dtype, int64_t offset)
{
    (void)unused, (void)offset;
    struct ir_value *value = next_slot(s, dtype, NULL);
    return s->mode.at_launch ? ir_cast(&s->b, value, host_dtype(s, dtype)) : value;
}

static const struct value *untyped_parameter(struct spec *s, const struct element_type *type)
{
    if (type->kind == ELEMENT_COMPLEX) {
        const struct value *real = untyped_parameter(s, element_scalar(DT_F32));
        return make_complex(s, real, untyped_parameter(s, element_scalar(DT_F32)));
    }
    struct ir_value *f32 = next_slot(s, DT_F32, NULL), *f64 = next_slot(s, DT_F64, NULL);
    return s->mode.at_launch ? value_tile(s, f64) : value_untyped(s, f32, f64, true);
}

static const struct element_type *annotated_element(struct spec *s, int parameter, const struct annotation *annotation,
                                                    const struct argument *argument)
{
    const struct element_type *element = accepted_element(s, annotation, argument->element, argument->array->rank);
    if (!element)
        fail_argument(s, parameter, "is an array of %s and rank %d, but the parameter is %s",
                      element_name(s->arena, argument->element), argument->array->rank, annotation->accepts.annotation);
    return element;
}

static const struct value *from_argument(struct spec *s, int parameter, const struct annotation *annotation,
                                         const struct argument *argument)
{
    const struct value **items;
    charge(s, 1);
    switch (argument->kind) {
    case ARG_NONE:
        break;
    case ARG_BOOL:
        return value_bool(argument->bits);
    case ARG_INT:
        return argument->is_unsigned ? value_bigint(s, bigint_from_unsigned(s->arena, argument->bits))
                                     : value_int(s, (int64_t)argument->bits);
    case ARG_FLOAT:
        return value_float(s, double_of(argument->bits));
    case ARG_COMPLEX:
        return make_complex(s, value_float(s, double_of(argument->bits)),
                            value_float(s, double_of(argument->imaginary_bits)));
    case ARG_TYPED:
        return build_element(s, argument->element, typed_constant, (void *)argument);
    case ARG_STRING:
        if (memchr(argument->text, 0, argument->length))
            fail_argument(s, parameter, "is a string that holds a NUL character");
        return value_string(s, argument->text);
    case ARG_DTYPE:
        return value_dtype(s, argument->element);
    case ARG_ENUM:
    case ARG_FUNCTION:
        return eval_named(s, parameter, argument->text);
    case ARG_TUPLE:
        items = value_items(s, argument->item_count);
        for (int i = 0; i < argument->item_count; i++)
            items[i] = from_argument(s, parameter, annotation, &argument->items[i]);
        return follow_recipe(s, value_tuple(s, items, argument->item_count));
    case ARG_SCALAR:
        return argument->is_untyped ? untyped_parameter(s, argument->element)
                                    : build_element(s, argument->element, scalar_parameter, NULL);
    case ARG_ARRAY:
    case ARG_LIST:
        return array_argument(s, parameter, argument, annotated_element(s, parameter, annotation, argument),
                              annotation->accepts.indexed_with_int64 || s->mode.in_host);
    }
    return &none_value;
}

static bool is_callable(const struct value *value)
{
    return value->kind == VALUE_FUNCTION || value->kind == VALUE_METHOD || value->kind == VALUE_STRUCT_TYPE ||
           value->kind == VALUE_STRUCT || value->kind == VALUE_DTYPE;
}

static void check_named(struct spec *s, int parameter, const struct annotation *annotation,
                        const struct argument *argument, const struct value *value)
{
    if ((argument->kind == ARG_ENUM && value->kind != VALUE_MEMBER) ||
        (argument->kind == ARG_FUNCTION && !is_callable(value) &&
         !s->embedder.answer)) /* which names any constant so */
        fail_argument(s, parameter, "should name %s, but '%s' is %s",
                      argument->kind == ARG_ENUM ? "an enum member" : "a function", argument->text, describe(s, value));
    if (annotation->enumeration && value->kind == VALUE_MEMBER && value->enumeration != annotation->enumeration)
        fail_argument(s, parameter, "is %s, but the parameter is %s", describe(s, value),
                      annotation->accepts.annotation);
}

/* The launch has converted a number, but leaves a struct as it is. */
static void check_borrowed_dtype(struct spec *s, int parameter, const char *source, const struct argument *argument)
{
    const struct value *array = ((const struct variable *)map_get(&s->frame->variables, source))->value;
    if (array->kind != VALUE_ARRAY && array->kind != VALUE_LIST)
        fail_argument(s, parameter, "takes its dtype from '%s', which is not an array", source);
    if (!element_equal(array->array->element, argument->element))
        fail_argument(s, parameter, "is %s, but the dtype of '%s' is %s", element_name(s->arena, argument->element),
                      source, element_name(s->arena, array->array->element));
}

void bind_signature(struct spec *s, const struct signature *signature)
{
    const struct ast_function *entry = s->entry;
    s->signature = signature;
    s->written = ARENA_ARRAY(s->arena, bool, entry->parameter_count);
    s->read = ARENA_ARRAY(s->arena, bool, entry->parameter_count);
    s->written_slots = ARENA_ARRAY(s->arena, bool, signature_slot_count(signature));
    s->diag.constants = NULL;
    enter_frame(s, entry, s->home, NULL);
    struct text constants = { .arena = s->arena };
    for (int i = 0; i < signature->count; i++) {
        const struct ast_parameter *parameter = &entry->parameters[i];
        const struct argument *argument = &signature->arguments[i];
        static const struct annotation unchecked = { .accepts.rank = -1 };
        const struct annotation *annotation = s->is_function ? &unchecked : parameter_annotation(s, s->home, parameter);
        locate(s, parameter->span);
        const struct value *value = from_argument(s, i, annotation, argument);
        check_named(s, i, annotation, argument, value);
        if (annotation->dtype_source && argument->kind == ARG_SCALAR)
            check_borrowed_dtype(s, i, annotation->dtype_source, argument);
        assign_name(s, parameter->name, value);
        if (annotation->accepts.kind == PARAMETER_CONSTANT)
            text_printf(&constants, "%s%s=%s", constants.length ? ", " : "", parameter->name, repr(s, value));
    }
    s->diag.constants = constants.length ? text_string(&constants) : NULL;
}

/* How code in `module` can spell `target`; NULL if it cannot. */
static const char *path_to(struct spec *s, const struct module *module, const struct decl *target, int depth)
{
    charge(s, module->decls.count / 8);
    for (int i = 0; i < module->decls.count; i++) {
        const char *name = module->decls.items[i]->name;
        if (decl_origin(module->decls.items[i]) == target && (module == s->program->main || !is_private(module, name)))
            return name;
    }
    for (int i = 0; depth && i < module->decls.count; i++) {
        const struct decl *decl = module->decls.items[i];
        const char *path = decl->kind == DECL_IMPORT ? path_to(s, decl->import.module, target, depth - 1) : NULL;
        if (path)
            return arena_printf(s->arena, "%s.%s", decl->name, path);
    }
    return NULL;
}

const char *canonical_text(struct spec *s, const struct value *value)
{
    if (is_builtin(value, REBUILD))
        return REBUILD;
    const struct function *function = value->kind == VALUE_FUNCTION ? value->function : NULL;
    const struct decl *decl = function ? function->decl : value->kind == VALUE_MEMBER ? value->enumeration->decl : NULL;
    const char *name = decl ? decl->name : function && function->builtin ? function->builtin->name : NULL;
    bool is_bare = name && (!decl || decl->module == s->program->core) && !module_find(s->program->main, name) &&
                   !strpbrk(name, ".") && name[0] != '_' && strcmp(name, "min") != 0 && strcmp(name, "max") != 0;
    const char *path = is_bare ? name : decl ? path_to(s, s->program->main, decl, IMPORT_SEARCH_DEPTH) : NULL;
    if (!path || function)
        return path;
    return arena_printf(s->arena, "%s.%s", path, decl->record.members[value->member].name);
}

static struct argument named_argument(struct spec *s, const struct value *value, const char *source)
{
    const char *text = canonical_text(s, value);
    for (int i = 0; !text && i < s->named_constant_count; i++)
        if (s->named_constants[i].value == value)
            text = s->named_constants[i].text;
    text = text ? text : source;
    return (struct argument){ .kind = value->kind == VALUE_MEMBER ? ARG_ENUM : ARG_FUNCTION,
                              .text = text,
                              .length = strlen(text) };
}

static struct argument number_argument(struct spec *s, const struct value *value)
{
    value = value_is_untyped(value) ? value_loosen(s, value) : value;
    if (value->kind == VALUE_TILE)
        return (
            struct argument){ .kind = ARG_TYPED, .element = element_of(s, value), .bits = value->tile->op->as.bits };
    if (value->kind == VALUE_FLOAT)
        return (struct argument){ .kind = ARG_FLOAT, .bits = bits_of(value->number) };
    if (value->kind == VALUE_BOOL)
        return (struct argument){ .kind = ARG_BOOL, .bits = value->truth };
    return (struct argument){ .kind = ARG_INT,
                              .bits = bigint_wrap(value->integer),
                              .is_unsigned = dtype_of(s, value) == DT_U64 };
}

static bool is_constant_scalar(struct spec *s, const struct value *value)
{
    return value_is_loose(value_loosen(s, value));
}

static struct argument complex_argument(struct spec *s, const struct value *value)
{
    bool is_loose = !value_is_typed_float(value->items[0]);
    return (struct argument){ .kind = is_loose ? ARG_COMPLEX : ARG_TYPED,
                              .element = is_loose ? NULL : element_of(s, value),
                              .bits = number_argument(s, value->items[0]).bits,
                              .imaginary_bits = number_argument(s, value->items[1]).bits };
}

static struct argument launch_argument(struct spec *s, struct ir_value *scalar, struct tile_list *yields)
{
    enum dtype dtype = scalar->dtype == DT_BOOL ? DT_BOOL : dtype_is_float(scalar->dtype) ? DT_F64 : DT_I64;
    ARENA_PUSH(s->arena, yields->items, yields->count, ir_cast(&s->b, scalar, dtype));
    return (struct argument){ .kind = ARG_SCALAR, .element = element_scalar(dtype) };
}

struct argument to_argument(struct spec *s, const struct value *value, const char *source, struct tile_list *yields)
{
    charge(s, 4); /* by its size */
    if (is_constant_scalar(s, value))
        return number_argument(s, value);
    if (value_has_role(value, RECORD_COMPLEX) && is_constant_scalar(s, value->items[0]) &&
        is_constant_scalar(s, value->items[1]))
        return complex_argument(s, value);
    if (value->kind == VALUE_TILE && !value->tile->shape.rank && yields)
        return launch_argument(s, value->tile, yields);
    if (value->kind == VALUE_NONE)
        return (struct argument){ .kind = ARG_NONE };
    if (value->kind == VALUE_STRING)
        return (struct argument){ .kind = ARG_STRING, .text = value->string, .length = strlen(value->string) };
    if (value->kind != VALUE_FUNCTION && as_dtype(s, value))
        return (struct argument){ .kind = ARG_DTYPE, .element = as_dtype(s, value) };
    if (value->kind == VALUE_MEMBER ||
        (is_callable(value) && (value->kind != VALUE_STRUCT || find_method(value, "__call__"))))
        return named_argument(s, value, source);
    if (value->kind != VALUE_TUPLE)
        fail(s,
             "an argument can be a number, bool, string, None, dtype, enum member, function or tuple of these, not %s",
             describe(s, value));
    struct argument *items = ARENA_ARRAY(s->arena, struct argument, value->count);
    for (int i = 0; i < value->count; i++) {
        const struct value *item = value->items[i];
        items[i] =
            to_argument(s, item, value_is_numeric(item) ? source : arena_printf(s->arena, "%s[%d]", source, i), yields);
    }
    return (struct argument){ .kind = ARG_TUPLE, .item_count = value->count, .items = items };
}

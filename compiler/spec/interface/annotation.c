#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/value/record.h"

#include <string.h>

static const struct annotation named_annotations[] = {
    { .accepts = { .annotation = "Constant", .kind = PARAMETER_CONSTANT, .rank = -1 } },
    { .accepts = { .annotation = "Array", .kind = PARAMETER_ARRAY, .rank = -1 } },
    { .accepts = { .annotation = "IndexedWithInt64",
                   .kind = PARAMETER_ARRAY,
                   .rank = -1,
                   .indexed_with_int64 = true } },
    { .accepts = { .annotation = "str", .constant = CONSTANT_STRING }, .is_constant_kind = true },
    { .accepts = { .annotation = "DType", .constant = CONSTANT_DTYPE }, .is_constant_kind = true },
};

static const struct value *value_annotation(struct spec *s, const struct annotation *annotation)
{
    struct value *value = value_new(s, VALUE_ANNOTATION);
    value->annotation = arena_copy(s->arena, annotation, 1, sizeof *annotation);
    return value;
}

const struct value *find_annotation(struct spec *s, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(named_annotations); i++)
        if (strcmp(name, named_annotations[i].accepts.annotation) == 0)
            return value_annotation(s, &named_annotations[i]);
    return NULL;
}

void suggest_annotations(struct suggestion *suggestion)
{
    for (size_t i = 0; i < COUNT_OF(named_annotations); i++)
        suggestion_offer(suggestion, named_annotations[i].accepts.annotation);
}

/* Gives how the kind is spelt. */
static const char *restrict_constant(struct spec *s, struct annotation *annotation, const struct value *kind)
{
    enum constant_kind *constant = &annotation->accepts.constant;
    if (kind->kind == VALUE_ANNOTATION && kind->annotation->is_constant_kind) {
        *constant = kind->annotation->accepts.constant;
        return kind->annotation->accepts.annotation;
    }
    if (kind->kind == VALUE_ENUM) {
        *constant = CONSTANT_ENUM;
        annotation->enumeration = kind->enumeration;
        return kind->enumeration->decl->name;
    }
    *constant = is_builtin(kind, "int")                        ? CONSTANT_INT
                : is_builtin(kind, "float")                    ? CONSTANT_FLOAT
                : is_builtin(kind, "tuple")                    ? CONSTANT_TUPLE
                : as_dtype(s, kind) == element_scalar(DT_BOOL) ? CONSTANT_BOOL
                                                               : CONSTANT_ANY;
    if (*constant == CONSTANT_ANY)
        fail(s, "Constant[...] takes int, float, bool, str, DType, tuple or an enum, not %s", describe(s, kind));
    return repr(s, kind);
}

static const char *restrict_array(struct spec *s, struct annotation *annotation, const struct value *index)
{
    const struct value *items = as_tuple(s, index);
    if (items->count < 1 || items->count > 2)
        fail(s, "Array[...] takes a dtype, or a dtype and a rank");
    const struct value *type = items->items[0];
    const char *name;
    if (type->kind == VALUE_STRUCT_TYPE && type->record->role != RECORD_COMPLEX) {
        annotation->record = type->record;
        name = record_name(type->record);
    } else {
        annotation->accepts.element = want_dtype(s, &(struct input){ "dtype", type, s->span, NULL });
        name = element_name(s->arena, annotation->accepts.element);
    }
    if (items->count == 1)
        return name;
    int64_t rank = want_int(s, &(struct input){ "rank", items->items[1], s->span, NULL });
    if (rank < 0 || rank > MAX_RANK)
        fail(s, "an array's rank must be from 0 to %d, not %lld", MAX_RANK, (long long)rank);
    annotation->accepts.rank = (int)rank;
    return arena_printf(s->arena, "%s, %d", name, (int)rank);
}

const struct value *subscript_annotation(struct spec *s, const struct annotation *generic, const struct value *index)
{
    struct annotation annotation = *generic;
    const char *name = generic->accepts.annotation;
    if (generic->is_constant_kind || strpbrk(name, "[|"))
        fail(s, "%s cannot be subscripted", name);
    const char *inside =
        (generic->accepts.kind == PARAMETER_CONSTANT ? restrict_constant : restrict_array)(s, &annotation, index);
    annotation.accepts.annotation = arena_printf(s->arena, "%s[%s]", name, inside);
    return value_annotation(s, &annotation);
}

/* False if `value` is nothing that a parameter can be annotated with. */
static bool as_annotation(struct spec *s, const struct value *value, struct annotation *annotation)
{
    if (value->kind == VALUE_ANNOTATION) {
        *annotation = *value->annotation;
        return true;
    }
    const struct element_type *type = as_dtype(s, value);
    bool is_complex = value->kind == VALUE_STRUCT_TYPE && value->record->role == RECORD_COMPLEX;
    if (type)
        *annotation = (struct annotation){ .accepts = { .annotation = value->kind == VALUE_FUNCTION ? repr(s, value)
                                                                      : is_complex                  ? "complex"
                                                                                   : element_name(s->arena, type),
                                                        .kind = PARAMETER_SCALAR,
                                                        .element = type,
                                                        .is_untyped = is_complex || is_builtin(value, "float"),
                                                        .rank = -1 } };
    return type != NULL;
}

const struct value *optional_annotation(struct spec *s, const struct value *a, const struct value *b)
{
    struct annotation annotation;
    if ((a->kind != VALUE_NONE && b->kind != VALUE_NONE) ||
        !as_annotation(s, a->kind == VALUE_NONE ? b : a, &annotation))
        return NULL;
    annotation.accepts.optional = true;
    annotation.accepts.annotation = arena_printf(s->arena, "%s | None", annotation.accepts.annotation);
    return value_annotation(s, &annotation);
}

/* The number of the entry's parameter whose dtype `expr` is, or -1. */
static int dtype_source(struct spec *s, const struct expr *expr)
{
    if (expr->kind != EXPR_ATTRIBUTE || expr->attribute.object->kind != EXPR_NAME ||
        strcmp(expr->attribute.name, "dtype") != 0)
        return -1;
    charge(s, s->entry->parameter_count / 8);
    for (int i = 0; i < s->entry->parameter_count; i++)
        if (strcmp(s->entry->parameters[i].name, expr->attribute.object->name) == 0)
            return i;
    return -1;
}

/* For `x.dtype` and `x.dtype | None` on one of the entry's parameters; otherwise NULL. */
static const struct annotation *borrowed_annotation(struct spec *s, const struct module *module,
                                                    const struct ast_parameter *parameter)
{
    const struct expr *expr = parameter->annotation;
    bool optional = expr->kind == EXPR_BINARY && expr->chain.count == 1 && expr->chain.links->op == AST_BITOR &&
                    expr->chain.links->operand->kind == EXPR_NONE;
    expr = optional ? expr->chain.first : expr;
    const struct expr *inside = expr->kind == EXPR_SUBSCRIPT ? expr->subscript.index : expr;
    inside = inside->kind == EXPR_TUPLE && inside->tuple.count ? inside->tuple.items[0] : inside;
    int source = s->entry ? dtype_source(s, inside) : -1, own = 0;
    while (source >= 0 && own < s->entry->parameter_count && &s->entry->parameters[own] != parameter)
        own++;
    if (source < 0 || own == s->entry->parameter_count ||
        (source >= own && module_find(module, s->entry->parameters[source].name)))
        return NULL;
    const char *name = s->entry->parameters[source].name;
    if (inside != expr)
        fail_at(s, inside->span,
                "only a run-time scalar can be annotated with a parameter's dtype; write @check(%s.dtype == %s.dtype)",
                parameter->name, name);
    enum parameter_kind kind =
        source < own ? parameter_annotation(s, module, &s->entry->parameters[source])->accepts.kind : PARAMETER_SCALAR;
    if (kind != PARAMETER_ANY && kind != PARAMETER_ARRAY)
        fail_at(s, expr->span, "'%s' must be an array that comes before '%s', to give it its dtype", name,
                parameter->name);
    struct annotation *annotation = ARENA_NEW(s->arena, struct annotation);
    annotation->accepts =
        (struct spec_parameter){ .annotation = arena_printf(s->arena, "%s.dtype%s", name, optional ? " | None" : ""),
                                 .kind = PARAMETER_SCALAR,
                                 .rank = -1,
                                 .optional = optional };
    annotation->dtype_source = name;
    return annotation;
}

const struct annotation *parameter_annotation(struct spec *s, const struct module *module,
                                              const struct ast_parameter *parameter)
{
    static const struct annotation none = { .accepts = { .annotation = "", .rank = -1 } };
    if (parameter->passing == PASS_VARIADIC || parameter->passing == PASS_KEYWORDS)
        fail_at(s, parameter->span, "a kernel, a host def or an extern def cannot take '%s%s'; take a tuple",
                parameter->passing == PASS_VARIADIC ? "*" : "**", parameter->name);
    if (!parameter->annotation)
        return &none;
    const struct annotation *borrowed = borrowed_annotation(s, module, parameter);
    if (borrowed)
        return borrowed;
    const struct value *value = eval_global(s, module, parameter->annotation);
    struct annotation *annotation = ARENA_NEW(s->arena, struct annotation);
    if (is_builtin(value, "tuple"))
        return &none;
    if (!as_annotation(s, value, annotation) || annotation->is_constant_kind) {
        const char *text = span_quote(s->arena, parameter->annotation->span);
        if (value->kind == VALUE_ENUM || value->kind == VALUE_ANNOTATION)
            fail_at(s, parameter->annotation->span, "only a Constant can be of this kind; write Constant[%s]", text);
        fail_at(s, parameter->annotation->span,
                "a parameter's annotation must be Constant, Array, int, float, bool or a dtype, not %s",
                describe(s, value));
    }
    s->span = parameter->annotation->span;
    if (annotation->accepts.kind == PARAMETER_SCALAR)
        require_usable(s, annotation->accepts.element);
    return annotation;
}

const struct annotation *callee_annotation(struct spec *s, const struct function *callee, int parameter)
{
    const struct ast_function *entry = s->entry;
    struct span span = s->span;
    s->entry = callee->syntax;
    const struct annotation *annotation =
        parameter_annotation(s, callee->module, &callee->syntax->parameters[parameter]);
    s->entry = entry;
    s->span = span;
    return annotation;
}

const struct element_type *accepted_element(struct spec *s, const struct annotation *annotation,
                                            const struct element_type *element, int rank)
{
    const struct spec_parameter *accepts = &annotation->accepts;
    if (accepts->rank >= 0 && accepts->rank != rank)
        return NULL;
    if (annotation->record)
        return adopt_dtype(s, annotation->record, element);
    return !accepts->element ? element : element_equal(accepts->element, element) ? accepts->element : NULL;
}

/* Struct types and values. Complex numbers and masked values are structs of the standard library. */
#include "compiler/spec/value/record.h"

#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/typing/typing.h"

#include <string.h>

static enum record_role role_of(const struct decl *decl)
{
    static const char *const names[] = {
        [RECORD_COMPLEX] = "complex", [RECORD_MASKED] = "Masked", [RECORD_NA] = "_NAType"
    };
    for (enum record_role role = RECORD_COMPLEX; decl->span.source->in_library && role <= RECORD_NA; role++)
        if (strcmp(decl->name, names[role]) == 0)
            return role;
    return RECORD_PLAIN;
}

static const struct element_type *field_type(struct spec *s, const struct decl *decl, const struct expr *annotation)
{
    const struct value *value = eval_global(s, decl->module, annotation);
    const struct element_type *type = as_dtype(s, value);
    if (!type)
        fail_at(s, annotation->span,
                "a field's type must be a dtype or a struct with typed fields, not %s; a bare name takes any type",
                describe(s, value));
    return type;
}

void name_field(struct spec *s, struct record *record, int field, const char *name)
{
    record->names[field] = name;
    if (!map_get(&record->fields, name))
        map_put(s->arena, &record->fields, name, (void *)&record->names[field]);
}

static const struct operator_names {
    const char *method, *reflected;
    const char *builtin; /* the operator as a function, for a struct's __map__ */
    const char *in_place;
} operator_names[AST_INVERT + 1] = {
    [AST_ADD] = { "__add__", "__radd__", "add", "__iadd__" },
    [AST_SUB] = { "__sub__", "__rsub__", "sub", "__isub__" },
    [AST_MUL] = { "__mul__", "__rmul__", "mul", "__imul__" },
    [AST_MATMUL] = { "__matmul__", "__rmatmul__", NULL, "__imatmul__" },
    [AST_DIV] = { "__truediv__", "__rtruediv__", "truediv", "__itruediv__" },
    [AST_FLOORDIV] = { "__floordiv__", "__rfloordiv__", "floordiv", "__ifloordiv__" },
    [AST_MOD] = { "__mod__", "__rmod__", "mod", "__imod__" },
    [AST_POW] = { "__pow__", "__rpow__", "pow", "__ipow__" },
    [AST_SHL] = { "__lshift__", "__rlshift__", "bitwise_lshift", "__ilshift__" },
    [AST_SHR] = { "__rshift__", "__rrshift__", "bitwise_rshift", "__irshift__" },
    [AST_BITAND] = { "__and__", "__rand__", "bitwise_and", "__iand__" },
    [AST_BITOR] = { "__or__", "__ror__", "bitwise_or", "__ior__" },
    [AST_BITXOR] = { "__xor__", "__rxor__", "bitwise_xor", "__ixor__" },
    [AST_LT] = { "__lt__", "__gt__", "less", NULL },
    [AST_LE] = { "__le__", "__ge__", "less_equal", NULL },
    [AST_GT] = { "__gt__", "__lt__", "greater", NULL },
    [AST_GE] = { "__ge__", "__le__", "greater_equal", NULL },
    [AST_EQ] = { "__eq__", "__eq__", "equal", NULL },
    [AST_NE] = { "__ne__", "__ne__", "not_equal", NULL },
    [AST_NOT] = { "__not__", NULL, "_not", NULL },
    [AST_NEG] = { "__neg__", NULL, "negative", NULL },
    [AST_POS] = { "__pos__", NULL, "_positive", NULL },
    [AST_INVERT] = { "__invert__", NULL, "bitwise_not", NULL },
};

static bool is_called(struct spec *s, const char *name)
{
    static const char *const others[] = { "__bool__", "__call__",    "__contains__", "__enter__",
                                          "__exit__", "__getitem__", "__map__",      "__post_init__",
                                          "__repr__", "__setitem__", "__str__" };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strcmp(name, others[i]) == 0)
            return true;
    for (const struct operator_names *op = operator_names; op < operator_names + COUNT_OF(operator_names); op++)
        if ((op->method && strcmp(name, op->method) == 0) || (op->reflected && strcmp(name, op->reflected) == 0) ||
            (op->in_place && strcmp(name, op->in_place) == 0))
            return true;
    return is_builtin_method(s, name);
}

/* Python would call such a method by itself, so one that nothing here calls must not pass in silence. */
static void check_special_method(struct spec *s, const struct ast_function *method)
{
    const char *name = method->name;
    size_t length = strlen(name);
    if (length <= strlen("____") || strncmp(name, "__", 2) != 0 || strcmp(name + length - 2, "__") != 0 ||
        method->span.source->in_library)
        return;
    charge(s, 64);
    if (!is_called(s, name))
        fail_at(s, method->span, "nothing would call the special method '%s'; %s", name,
                strcmp(name, "__init__") == 0 || strcmp(name, "__new__") == 0
                    ? "a struct is made from its fields, so work those out in a def, and check them in __post_init__"
                    : "give it a plain name, and call it where it is needed");
}

const struct record *declare_record(struct spec *s, const struct decl *decl)
{
    int count = decl->record.member_count;
    struct record *record = ARENA_NEW(s->arena, struct record);
    *record = (struct record){ .decl = decl,
                               .role = role_of(decl),
                               .count = count,
                               .names = ARENA_ARRAY(s->arena, const char *, count),
                               .types = ARENA_ARRAY(s->arena, const struct element_type *, count) };
    struct ast_function *constructor = ARENA_NEW(s->arena, struct ast_function);
    *constructor = (struct ast_function){ .name = decl->name,
                                          .span = decl->span,
                                          .parameters = ARENA_ARRAY(s->arena, struct ast_parameter, count),
                                          .parameter_count = count };
    for (int i = 0; i < count; i++) {
        const struct ast_member *field = &decl->record.members[i];
        name_field(s, record, i, field->name);
        record->types[i] = field->annotation ? field_type(s, decl, field->annotation) : NULL;
        constructor->parameters[i] =
            (struct ast_parameter){ field->name, field->span, PASS_EITHER, NULL, field->value };
    }
    record->constructor = new_function(s, constructor, decl->module);
    for (int i = 0; i < decl->record.method_count; i++) {
        const struct ast_function *method = decl->record.methods[i];
        check_def_decorators(s, method, true);
        check_special_method(s, method);
        map_put(s->arena, &record->methods, method->name,
                (void *)value_function(s, new_function(s, method, decl->module)));
    }
    return record;
}

const struct record *complex_record(struct spec *s)
{
    return core_value(s, "complex")->record;
}

const char *record_name(const struct record *record)
{
    return record->decl ? record->decl->name : "struct";
}

int record_field(const struct record *record, const char *name)
{
    const char **place = map_get(&record->fields, name);
    return place ? (int)(place - record->names) : -1;
}

int require_field(struct spec *s, const struct record *record, const char *name)
{
    int field = record_field(record, name);
    if (field >= 0)
        return field;
    struct suggestion suggestion = { .wanted = name };
    for (int i = 0; i < record->count; i++)
        suggestion_offer(&suggestion, record->names[i]);
    fail(s, "%s has no field '%s'%s", record->decl ? record->decl->name : "this struct", name,
         suggestion_text(s->arena, &suggestion));
}

bool records_agree(const struct record *a, const struct record *b)
{
    if (a->decl && b->decl)
        return a->decl == b->decl;
    for (int i = 0; i < a->count && i < b->count; i++)
        if (strcmp(a->names[i], b->names[i]) != 0)
            return false;
    return a->count == b->count;
}

const struct value *find_method(const struct value *value, const char *name)
{
    return value->kind == VALUE_STRUCT ? map_get(&value->record->methods, name) : NULL;
}

const struct value *find_in_place_method(const struct value *value, enum ast_operator op)
{
    return find_method(value, operator_names[op].in_place);
}

/* Of two structs, the one that ranks higher is asked first, since it may hold the other. */
static int precedence(const struct value *value)
{
    if (value->kind != VALUE_STRUCT)
        return 0;
    return value->record->role == RECORD_COMPLEX ? 1 : value->record->role == RECORD_PLAIN ? 2 : 3;
}

/* Asks `self` alone. `other` is NULL for a unary operator. */
static const struct value *ask_struct(struct spec *s, const struct operator_names *names, const struct value *self,
                                      const struct value *other, bool is_right)
{
    const struct value *method = find_method(self, is_right ? names->reflected : names->method);
    if (method)
        return other ? CALL(s, method, self, other) : CALL(s, method, self);
    method = names->builtin ? find_method(self, "__map__") : NULL;
    if (!method)
        return NULL;
    const struct value *operands[] = { core_value(s, names->builtin), is_right ? other : self,
                                       is_right ? self : other };
    return call_with(s, method, operands, other ? 3 : 2);
}

const struct value *call_operator_method(struct spec *s, enum ast_operator op, const struct value *a,
                                         const struct value *b)
{
    const struct operator_names *names = &operator_names[op];
    bool right_first = b && precedence(b) > precedence(a);
    const struct value *result = right_first ? ask_struct(s, names, b, a, true) : NULL;
    if (!result)
        result = ask_struct(s, names, a, b, false);
    return result || !b || right_first ? result : ask_struct(s, names, b, a, true);
}

static void normalize_complex(struct spec *s, const struct value **parts)
{
    if (value_is_loose(parts[0]) && value_is_loose(parts[1])) {
        for (int i = 0; i < 2; i++)
            parts[i] = value_float(s, loose_double(s, parts[i]));
        return;
    }
    enum dtype dtype = promote(s, parts[0], parts[1], "complex");
    require_arithmetic(s, dtype, "complex");
    bool is_typed = value_is_typed_float(parts[0]) || value_is_typed_float(parts[1]);
    for (int i = 0; i < 2; i++)
        parts[i] = is_typed ? value_tile(s, convert(s, parts[i], dtype)) : as_untyped(s, parts[i]);
}

const struct value *make_struct(struct spec *s, const struct record *record, const struct value *const *fields)
{
    const struct value **items = value_items(s, record->count);
    for (int i = 0; i < record->count; i++) {
        const struct element_type *type = record->types[i];
        bool is_kept = !type || fields[i]->kind == VALUE_UNUSABLE ||
                       (record->role == RECORD_MASKED && fields[i]->kind == VALUE_BOOL);
        items[i] = is_kept ? fields[i]
                           : implicit_cast(s, fields[i], type, arena_printf(s->arena, "field '%s'", record->names[i]));
    }
    if (record->role == RECORD_COMPLEX)
        normalize_complex(s, items);
    struct value *value = value_group(s, VALUE_STRUCT, items, record->count);
    value->record = record;
    if (record->role == RECORD_PLAIN)
        return value;
    struct ir_shape shape = shape_of(s, value);
    return shape.rank ? broadcast_value(s, materialize(s, value), &shape, "a field") : value;
}

const struct value *finish_struct(struct spec *s, const struct value *value)
{
    const struct value *method = find_method(value, "__post_init__");
    if (method)
        CALL(s, method, value);
    return value;
}

const struct value *make_complex(struct spec *s, const struct value *real, const struct value *imaginary)
{
    return make_struct(s, complex_record(s), (const struct value *[]){ real, imaginary });
}

const struct value *read_field(struct spec *s, const struct value *object, int field)
{
    const struct value *value = object->items[field];
    if (value->kind == VALUE_UNUSABLE)
        fail(s, "field '%s' cannot be used: %s", object->record->names[field], value->string);
    return value;
}

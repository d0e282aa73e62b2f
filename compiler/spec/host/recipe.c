/* Constants on their way from a host function to a kernel, which is specialized apart from it. The recipes are:
 *
 *   "name", full name                      a declaration or a builtin
 *   "member", full name, name              of an enum
 *   "struct", full name, fields...
 *   "method", receiver, function
 *   "def", label, text, number, names, defaults, values...
 *
 * The last is the function of that number in the labelled module or, unless it is None, in the text of an argument.
 * `names` is None if it is no closure. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/host/host.h"
#include "compiler/spec/host/syntax.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/value/record.h"

#include <string.h>

enum { MAX_RECIPE_DEPTH = 64 };
enum { DEF_LABEL = 1, DEF_TEXT, DEF_NUMBER, DEF_NAMES, DEF_DEFAULTS, DEF_VALUES };

struct parts {
    const struct value **items;
    int count;
};

static void add_part(struct spec *s, struct parts *parts, const struct value *value)
{
    ARENA_PUSH(s->arena, parts->items, parts->count, value);
}

static struct parts start_recipe(struct spec *s, const char *kind, const struct decl *decl)
{
    struct parts parts = { 0 };
    add_part(s, &parts, find_builtin(s, REBUILD));
    add_part(s, &parts, value_string(s, kind));
    if (decl)
        add_part(s, &parts, value_string(s, decl_full_name(s->arena, decl)));
    return parts;
}

static void add_place(struct spec *s, struct parts *parts, const struct function *function)
{
    const struct span *span = &function->syntax->span;
    struct function_list all = functions_in_module(s, function->module);
    const struct value *text = &none_value;
    int number = 0;
    while (number < all.count && all.items[number] != function->syntax)
        number++;
    if (number == all.count) {
        text = value_string(s, span->source->text);
        all = functions_in_expression(s, parse_expression(&s->diag, span->source->name, text->string));
        for (number = 0; number < all.count && all.items[number]->span.start != span->start;)
            number++;
    }
    add_part(s, parts, value_string(s, function->module->label));
    add_part(s, parts, text);
    add_part(s, parts, value_int(s, number));
}

/* NULL unless a frame around the function has the name. */
static const struct value *captured_value(struct spec *s, const struct function *function, const char *name)
{
    for (const struct frame *frame = function->enclosing; frame; frame = frame->enclosing) {
        const struct variable *variable = map_get(&frame->variables, name);
        if (!variable || (!variable->value && variable->read_as_global.source))
            continue;
        enter_frame(s, function->syntax, function->module, function->enclosing);
        const struct value *value = look_up(s, name);
        leave_frame(s);
        if (value->kind == VALUE_ARRAY || value->kind == VALUE_LIST)
            fail(s,
                 "'%s' goes to a Constant, so it cannot capture the array '%s'; pass that to the kernel, or put what "
                 "is needed of it in a local, as in n = %s.shape[0]",
                 function->syntax->name, name, name);
        return value;
    }
    return NULL;
}

static struct parts closure_recipe(struct spec *s, const struct value *closure)
{
    const struct function *function = closure->function;
    struct parts parts = start_recipe(s, "def", NULL), names = { 0 }, values = { 0 }, defaults = { 0 };
    add_place(s, &parts, function);
    const struct value *free = free_names(s, function->syntax);
    for (int i = 0; i < free->count; i++) {
        const struct value *value = captured_value(s, function, free->items[i]->string);
        if (!value || (value == closure && strcmp(free->items[i]->string, function->syntax->name) == 0))
            continue;
        add_part(s, &names, free->items[i]);
        add_part(s, &values, value);
    }
    for (int i = 0; function->enclosing && i < function->syntax->parameter_count; i++)
        if (function->syntax->parameters[i].fallback)
            add_part(s, &defaults, within_reach(s, function->defaults[i], function->syntax->parameters[i].name));
    add_part(s, &parts, function->enclosing ? value_tuple(s, names.items, names.count) : &none_value);
    add_part(s, &parts, value_tuple(s, defaults.items, defaults.count));
    for (int i = 0; i < values.count; i++)
        add_part(s, &parts, values.items[i]);
    return parts;
}

/* No parts if it needs no recipe, or has none. */
static struct parts recipe_of(struct spec *s, const struct value *value)
{
    struct parts parts = { 0 };
    if (value->kind == VALUE_FUNCTION && value->function->builtin) {
        parts = start_recipe(s, "name", NULL);
        add_part(s, &parts, value_string(s, arena_printf(s->arena, ":%s", value->function->builtin->name)));
    } else if (value->kind == VALUE_FUNCTION) {
        parts = value->function->decl ? start_recipe(s, "name", value->function->decl) : closure_recipe(s, value);
    } else if (value->kind == VALUE_ENUM) {
        parts = start_recipe(s, "name", value->enumeration->decl);
    } else if (value->kind == VALUE_STRUCT_TYPE && value->record->decl) {
        parts = start_recipe(s, "name", value->record->decl);
    } else if (value->kind == VALUE_METHOD || (value->kind == VALUE_STRUCT && value->record->decl)) {
        parts = value->kind == VALUE_METHOD ? start_recipe(s, "method", NULL)
                                            : start_recipe(s, "struct", value->record->decl);
        for (int i = 0; i < value->count; i++)
            add_part(s, &parts, value->items[i]);
    }
    return parts;
}

/* As text, since a parameter may ask for a member. */
static const char *member_recipe(struct spec *s, const struct value *member)
{
    const struct decl *decl = member->enumeration->decl;
    return arena_printf(s->arena, REBUILD "(\"member\",\"%s\",\"%s\")", decl_full_name(s->arena, decl),
                        decl->record.members[member->member].name);
}

static struct argument spell(struct spec *s, const struct value *value, struct tile_list *slots, int depth)
{
    charge(s, 4); /* by its size */
    if (depth > MAX_RECIPE_DEPTH)
        fail(s, "this Constant nests more than %d deep; nested defs that call each other cannot go to a kernel",
             MAX_RECIPE_DEPTH);
    if (value->kind == VALUE_TILE && slots && value->tile->dtype == host_dtype(s, value->tile->dtype) &&
        value->tile->dtype != DT_U64)
        value = value_loosen(s, value); /* as it would go were it not constant */
    if (value->kind == VALUE_TILE && slots && !value->tile->shape.rank && !value_is_constant(s, value)) {
        add_operand(s, slots, value->tile);
        return (struct argument){ .kind = ARG_SCALAR, .element = element_scalar(value->tile->dtype) };
    }
    if (value->kind == VALUE_FORMAT && value_is_constant(s, value))
        value = value_string(s, constant_text(s, value));
    if (value->kind == VALUE_MEMBER || value->kind == VALUE_FUNCTION) {
        const char *text = canonical_text(s, value);
        text = text || value->kind == VALUE_FUNCTION ? text : member_recipe(s, value);
        if (text)
            return (struct argument){ .kind = value->kind == VALUE_MEMBER ? ARG_ENUM : ARG_FUNCTION,
                                      .text = text,
                                      .length = strlen(text) };
    }
    bool is_plain = (value->kind == VALUE_STRUCT_TYPE && as_dtype(s, value)) ||
                    (value_has_role(value, RECORD_COMPLEX) && value_is_constant(s, value));
    struct parts parts = is_plain ? (struct parts){ 0 } : recipe_of(s, value);
    if (parts.count)
        value = value_tuple(s, parts.items, parts.count);
    if (value->kind != VALUE_TUPLE)
        return to_argument(s, value, "", NULL);
    struct argument *items = ARENA_ARRAY(s->arena, struct argument, value->count);
    for (int i = 0; i < value->count; i++)
        items[i] = spell(s, value->items[i], slots, depth + 1);
    return (struct argument){ .kind = ARG_TUPLE, .item_count = value->count, .items = items };
}

struct argument spell_constant(struct spec *s, const struct value *value, struct tile_list *slots)
{
    return spell(s, value, slots, 0);
}

/* A recipe may have been recorded from other source. */
static void require_fit(struct spec *s, bool fits)
{
    if (!fits)
        fail(s, "this Constant was made by a host function of another version of the source; record it again");
}

static const struct value *part_at(struct spec *s, const struct value *parts, int index, enum value_kind kind)
{
    require_fit(s, index < parts->count && parts->items[index]->kind == kind);
    return parts->items[index];
}

static const struct value *rebuild_named(struct spec *s, const struct value *parts)
{
    const char *name = part_at(s, parts, 1, VALUE_STRING)->string;
    const struct decl *decl = program_find(s->arena, s->program, name);
    const struct value *value = *name == ':' ? find_builtin(s, name + 1) : decl ? decl_value(s, decl) : NULL;
    require_fit(s, value);
    return value;
}

static const struct ast_function *find_syntax(struct spec *s, const struct value *parts, const struct module *module)
{
    const struct value *text = parts->items[DEF_TEXT];
    struct function_list all = text->kind == VALUE_STRING
                                   ? functions_in_expression(s, parse_expression(&s->diag, "<argument>", text->string))
                                   : functions_in_module(s, module);
    int64_t number = -1;
    require_fit(s, value_const_int(s, parts->items[DEF_NUMBER], &number) && number >= 0 && number < all.count);
    return all.items[number];
}

static const struct value *rebuild_function(struct spec *s, const struct value *parts)
{
    const struct value *defaults = part_at(s, parts, DEF_DEFAULTS, VALUE_TUPLE);
    const struct module *module = map_get(&s->program->labels, part_at(s, parts, DEF_LABEL, VALUE_STRING)->string);
    require_fit(s, module);
    struct function *function = new_function(s, find_syntax(s, parts, module), module);
    const struct value *value = value_function(s, function);
    if (parts->items[DEF_NAMES]->kind == VALUE_NONE)
        return value;
    for (int i = 0, used = 0; i < function->syntax->parameter_count; i++)
        if (function->syntax->parameters[i].fallback) {
            require_fit(s, used < defaults->count);
            function->defaults[i] = defaults->items[used++];
        }
    const struct value *names = part_at(s, parts, DEF_NAMES, VALUE_TUPLE);
    require_fit(s, parts->count == DEF_VALUES + names->count);
    enter_frame(s, NULL, module, NULL);
    function->enclosing = s->frame;
    assign_name(s, function->syntax->name, value);
    for (int i = 0; i < names->count; i++)
        assign_name(s, part_at(s, names, i, VALUE_STRING)->string, parts->items[DEF_VALUES + i]);
    leave_frame(s);
    return value;
}

static const struct value *rebuild(struct spec *s, const struct value *parts)
{
    const char *kind = part_at(s, parts, 0, VALUE_STRING)->string;
    if (strcmp(kind, "def") == 0)
        return rebuild_function(s, parts);
    if (strcmp(kind, "method") == 0) {
        part_at(s, parts, 2, VALUE_FUNCTION);
        return value_pair(s, VALUE_METHOD, parts->items[1], parts->items[2]);
    }
    const struct value *named = rebuild_named(s, parts);
    if (strcmp(kind, "struct") == 0) {
        require_fit(s, named->kind == VALUE_STRUCT_TYPE && named->record->count == parts->count - 2);
        return make_struct(s, named->record, parts->items + 2);
    }
    if (strcmp(kind, "member") != 0)
        return named;
    const char *name = part_at(s, parts, 2, VALUE_STRING)->string;
    const struct value *member = named->kind == VALUE_ENUM ? map_get(&named->enumeration->members, name) : NULL;
    require_fit(s, member);
    name_constant(s, member, member_recipe(s, member));
    return member;
}

const struct value *builtin_rebuild(struct spec *s, const struct call *call)
{
    return rebuild(s, call->inputs[0].value);
}

const struct value *follow_recipe(struct spec *s, const struct value *tuple)
{
    if (!tuple->count || !is_builtin(tuple->items[0], REBUILD))
        return tuple;
    return rebuild(s, value_tuple(s, tuple->items + 1, tuple->count - 1));
}

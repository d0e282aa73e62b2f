#include "compiler/spec/eval/scope.h"

#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/host/host.h"
#include "compiler/spec/interface/embedding.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/value/record.h"

#include <string.h>

/* Past this many definitions waiting on each other, the earlier ones are worked out first, in order. */
enum { LAZY_GLOBAL_DEPTH = 64 };

static const struct value being_defined = { .kind = VALUE_ABSENT };

void reenter_frame(struct spec *s, struct frame *frame)
{
    struct variable flag = { .role = VARIABLE_HIDDEN, .value = s->frame ? s->frame->halted.value : value_bool(false) };
    frame->caller = s->frame;
    frame->skip = frame->returned = frame->halted = flag;
    frame->result = (struct variable){ .role = VARIABLE_HIDDEN, .value = &absent_value };
    frame->refusal =
        (struct variable){ .role = VARIABLE_HIDDEN, .value = s->frame ? s->frame->refusal.value : &absent_value };
    s->frame = frame;
}

void enter_frame(struct spec *s, const struct ast_function *function, const struct module *module,
                 struct frame *enclosing)
{
    charge(s, 8); /* by its size */
    struct frame *frame = ARENA_NEW(s->arena, struct frame);
    *frame = (struct frame){ .function = function, .module = module, .enclosing = enclosing };
    reenter_frame(s, frame);
}

void leave_frame(struct spec *s)
{
    struct frame *callee = s->frame;
    callee->has_returned = true;
    s->frame = callee->caller;
    if (s->frame && callee->halted.value != s->frame->halted.value) {
        halt(s, callee->halted.value);
        assign(s, &s->frame->refusal, callee->refusal.value);
    }
}

struct variable *find_variable(struct spec *s, const char *name)
{
    struct variable *variable = map_get(&s->frame->variables, name);
    if (!variable) {
        variable = ARENA_NEW(s->arena, struct variable);
        variable->name = name;
        map_put(s->arena, &s->frame->variables, name, variable);
    }
    return variable;
}

void assign(struct spec *s, struct variable *variable, const struct value *value)
{
    struct frame *frame = s->frame;
    if (frame->recorders && value != variable->value)
        ARENA_PUSH(s->arena, frame->trail, frame->trail_count, ((struct change){ variable, variable->value }));
    variable->value = value;
    variable->assigned_at = s->steps;
}

void assign_name(struct spec *s, const char *name, const struct value *value)
{
    struct variable *variable = find_variable(s, name);
    if (variable->read_as_global.source)
        diag_fail_noting(&s->diag, s->span, variable->read_as_global, "it is read here, before it is set",
                         "'%s' is a top-level name, which a function cannot change; give the local another name", name);
    assign(s, variable, value);
}

int record_assignments(struct spec *s)
{
    s->frame->recorders++;
    return s->frame->trail_count;
}

int undo_assignments(struct spec *s, int mark, struct change **changes)
{
    struct frame *frame = s->frame;
    int count = 0, stamp = ++s->stamp;
    charge(s, frame->trail_count - mark);
    *changes = ARENA_ARRAY(s->arena, struct change, frame->trail_count - mark);
    for (int i = mark; i < frame->trail_count; i++) {
        struct variable *variable = frame->trail[i].variable;
        if (variable->stamp == stamp || variable->role == VARIABLE_RETIRED)
            continue;
        variable->stamp = stamp;
        (*changes)[count++] = (struct change){ variable, variable->value };
        variable->value = frame->trail[i].value;
    }
    frame->trail_count = mark;
    frame->recorders--;
    return count;
}

static const struct value *declare_enum(struct spec *s, const struct decl *decl)
{
    struct enumeration *enumeration = ARENA_NEW(s->arena, struct enumeration);
    enumeration->decl = decl;
    enumeration->values = value_items(s, decl->record.member_count);
    const struct value *next = value_int(s, 0);
    for (int i = 0; i < decl->record.member_count; i++) {
        const struct ast_member *syntax = &decl->record.members[i];
        const struct value *value = syntax->value ? eval_global(s, decl->module, syntax->value) : next;
        next = loose_binary(s, AST_ADD, value->kind == VALUE_INT ? value : next, value_int(s, 1));
        enumeration->values[i] = value;
        struct value *member = value_new(s, VALUE_MEMBER);
        member->enumeration = enumeration;
        member->member = i;
        map_put(s->arena, &enumeration->members, syntax->name, member);
    }
    struct value *type = value_new(s, VALUE_ENUM);
    type->enumeration = enumeration;
    return type;
}

static const struct value *declare_function(struct spec *s, const struct decl *decl)
{
    if (decl->kind != DECL_KERNEL && decl->kind != DECL_HOST)
        check_def_decorators(s, decl->function, false);
    struct function *function = new_function(s, decl->function, decl->module);
    function->decl = decl;
    return value_function(s, function);
}

const struct value *define_decl(struct spec *s, const struct decl *decl)
{
    struct value *value;
    switch (decl->kind) {
    case DECL_CONSTANT:
        return eval_global(s, decl->module, decl->value);
    case DECL_ENUM:
        return declare_enum(s, decl);
    case DECL_STRUCT:
        value = value_new(s, VALUE_STRUCT_TYPE);
        value->record = declare_record(s, decl);
        return value;
    case DECL_IMPORT:
        value = value_new(s, VALUE_MODULE);
        value->module = decl->import.module;
        return value;
    case DECL_FROM:
        s->span = decl->span;
        return module_member(s, decl->import.module, decl->import.member);
    default:
        return declare_function(s, decl);
    }
}

static void define_earlier_constants(struct spec *s, const struct decl *decl)
{
    const struct decl_list *decls = &decl->module->decls;
    for (int i = 0; i < decls->count && decls->items[i] != decl; i++)
        if (decls->items[i]->kind == DECL_CONSTANT && !s->globals[decls->items[i]->index])
            decl_value(s, decls->items[i]);
}

const struct value *decl_value(struct spec *s, const struct decl *decl)
{
    const struct value **known = &s->globals[decl->index];
    if (*known == &being_defined)
        fail(s, "the definition of '%s' depends on itself", decl->name);
    if (*known)
        return *known;
    charge(s, 1);
    struct span use = s->span;
    struct diag_frame frame = { s->diag.frames, use, "in the use of", decl->name };
    s->diag.frames = use.source ? &frame : frame.outer;
    *known = &being_defined;
    if (++s->global_depth == LAZY_GLOBAL_DEPTH)
        define_earlier_constants(s, decl);
    *known = define_decl(s, decl);
    s->global_depth--;
    s->diag.frames = frame.outer;
    s->span = use;
    return *known;
}

const struct decl *decl_origin(const struct decl *decl)
{
    while (decl && decl->kind == DECL_FROM)
        decl = module_find(decl->import.module, decl->import.member);
    return decl;
}

const struct value *eval_global(struct spec *s, const struct module *module, const struct expr *expr)
{
    struct ir_builder builder = s->b;
    struct mode mode = s->mode;
    struct frame *frame = s->frame;
    s->b = ir_builder_before(builder.kernel, s->prologue_end);
    s->b.location = builder.location;
    s->mode = (struct mode){ .is_static = true };
    s->frame = NULL;
    enter_frame(s, NULL, module, NULL);
    const struct value *value = eval(s, expr);
    s->b = builder;
    s->mode = mode;
    s->frame = frame;
    return value;
}

const struct value *core_value(struct spec *s, const char *name)
{
    const struct decl *decl = module_find(s->program->core, name);
    return decl ? decl_value(s, decl) : find_builtin(s, name);
}

bool is_private(const struct module *module, const char *name)
{
    return name[0] == '_' && module->source && module->source->in_library;
}

bool is_out_of_reach(const struct spec *s, const struct module *module, const char *name)
{
    return is_private(module, name) && !(s->span.source && s->span.source->in_library);
}

static const struct value *public_core_value(struct spec *s, const char *name)
{
    bool is_recipe = s->frame && s->span.source != s->frame->module->source && strcmp(name, REBUILD) == 0;
    return is_out_of_reach(s, s->program->core, name) && !is_recipe ? NULL : core_value(s, name);
}

static void suggest_members(struct spec *s, const struct module *module, struct suggestion *suggestion)
{
    for (int i = 0; i < module->decls.count; i++)
        if (module->decls.items[i]->name[0] != '_' || module == s->program->main)
            suggestion_offer(suggestion, module->decls.items[i]->name);
    if (module == s->program->core)
        suggest_builtins(suggestion);
}

const char *unknown_name_advice(struct arena *arena, const char *name)
{
    static const struct {
        const char *names, *before, *after;
    } advice[] = {
        { " ct np torch ", "add 'import core as ", "' at the top of the file" },
        { " math special random compare sorting ", "add 'import ", "' at the top of the file" },
        { " erf sigmoid round log1p expm1 fma isinf isfinite ", "add 'import math', and use math.", "" },
        { " sort argsort top_k ", "add 'import sorting', and use sorting.", "" },
        { " tl program_id num_programs static_range ", "porting.md in the manual translates Triton's '", "'" },
        { " constexpr ", "write Constant or Constant[int] in place of ", "" },
        { " dot ", "use mma() or '@' in place of ", "()" },
    };
    const char *word = arena_printf(arena, " %s ", name);
    for (size_t i = 0; i < COUNT_OF(advice); i++)
        if (strstr(advice[i].names, word))
            return arena_printf(arena, "; %s%s%s", advice[i].before, name, advice[i].after);
    return NULL;
}

const struct value *module_member(struct spec *s, const struct module *module, const char *name)
{
    const struct decl *decl = module_find(module, name);
    if (decl && is_out_of_reach(s, module, name))
        fail(s, "'%s' is private to the standard library", name);
    const struct value *value = module == s->program->core ? public_core_value(s, name)
                                : decl                     ? decl_value(s, decl)
                                                           : NULL;
    if (value)
        return value;
    struct suggestion suggestion = { .wanted = name };
    suggest_members(s, module, &suggestion);
    const char *advice = module == s->program->core ? unknown_name_advice(s->arena, name) : NULL;
    fail(s, "the module '%s' has no '%s'%s", module->name, name,
         advice ? advice : suggestion_text(s->arena, &suggestion));
}

static _Noreturn void fail_unknown(struct spec *s, const char *name)
{
    struct suggestion suggestion = { .wanted = name };
    for (const struct frame *frame = s->frame; frame; frame = frame->enclosing) {
        for (size_t i = 0; i < frame->variables.capacity; i++) {
            const struct map_entry *entry = &frame->variables.entries[i];
            if (entry->name && ((const struct variable *)entry->value)->value)
                suggestion_offer(&suggestion, entry->name);
        }
    }
    bool sees_builtins = !s->frame->module->lent_scope;
    suggest_members(s, s->frame->module, &suggestion);
    if (sees_builtins)
        suggest_members(s, s->program->core, &suggestion);
    const char *advice = sees_builtins ? unknown_name_advice(s->arena, name) : NULL;
    fail(s, "unknown name '%s'%s", name, advice ? advice : suggestion_text(s->arena, &suggestion));
}

static struct ir_value *check_in_reach(struct spec *s, void *name, struct ir_value *tile, struct ir_value *same)
{
    if (ir_defined_by(tile, IR_CONST))
        return ir_const(&s->b, tile->dtype, &tile->shape, tile->op->as.bits);
    if (ir_block_within(s->b.block, tile->block))
        return same;
    if (!name || !s->frame->function)
        fail(s, "this iterator needs values from a run-time branch or loop that has ended; use tuple(...) there");
    fail(s, "this function captures '%s' from a run-time branch or loop that has ended; pass it as an argument",
         (const char *)name);
}

const struct value *within_reach(struct spec *s, const struct value *value, const char *name)
{
    return zip_tiles(s, value, value, check_in_reach, (void *)name);
}

static const struct value *read_variable(struct spec *s, const struct frame *frame, const struct variable *variable)
{
    const struct value *value = variable->value;
    if (value->kind == VALUE_UNUSABLE)
        fail(s, "'%s' cannot be read here: %s", variable->name, value->string);
    if (frame->unsure_since && variable->assigned_at >= frame->unsure_since)
        fail(s, "'%s' cannot be read while a context ends: the body of the 'with' assigns it, and may have left early",
             variable->name);
    return !frame->has_returned ? value : within_reach(s, value, variable->name);
}

const struct value *look_up_local(struct spec *s, const struct frame *frame, const char *name, bool *is_local)
{
    for (*is_local = false; frame && !*is_local; frame = frame->enclosing) {
        const struct variable *variable = map_get(&frame->variables, name);
        if (variable && variable->value)
            return read_variable(s, frame, variable);
        *is_local = variable && !variable->read_as_global.source;
    }
    return NULL;
}

const struct value *look_up(struct spec *s, const char *name)
{
    bool is_local;
    const struct value *value = look_up_local(s, s->frame, name, &is_local);
    if (value)
        return value;
    const struct decl *decl = module_find(s->frame->module, name);
    if (!is_local && (decl || (value = lent_name(s, name)))) {
        if (s->frame->function)
            find_variable(s, name)->read_as_global = s->span;
        return decl ? decl_value(s, decl) : value;
    }
    bool is_extremum = strcmp(name, "min") == 0 || strcmp(name, "max") == 0;
    value = is_extremum ? find_builtin(s, arena_printf(s->arena, "python.%s", name)) : public_core_value(s, name);
    if (value && !decl && !s->frame->module->lent_scope)
        return value;
    if (is_local)
        fail(s, "'%s' is read before it is set", name);
    fail_unknown(s, name);
}

#include "compiler/spec/flow/closure.h"

#include "compiler/spec/flow/flow.h"
#include "compiler/spec/host/syntax.h"
#include "compiler/spec/value/record.h"

enum { MAX_CLOSURE_DEPTH = 4 }; /* one may capture itself */

bool is_closure(const struct value *value)
{
    return value_is_a(value, "_Closure") || (value->kind == VALUE_FUNCTION && value->function->enclosing);
}

static const struct value *function_of(const struct value *closure)
{
    return closure->kind == VALUE_FUNCTION ? closure : closure->items[0];
}

struct capture {
    const struct variable *variable; /* NULL for a top-level name, a default, or what a slot holds */
    const struct value *value;       /* NULL unless it can no longer change */
    bool has_slot;
};

static struct capture find_capture(const struct value *closure, const struct value *names, int slot)
{
    const struct function *function = function_of(closure)->function;
    if (closure->kind == VALUE_STRUCT && closure->items[1]->items[slot]->count)
        return (struct capture){ .value = closure->items[1]->items[slot]->items[0], .has_slot = true };
    if (slot >= names->count)
        return (struct capture){ .value = function->defaults[slot - names->count] };
    for (const struct frame *frame = function->enclosing; frame; frame = frame->enclosing) {
        const struct variable *variable = map_get(&frame->variables, names->items[slot]->string);
        if (variable && !variable->read_as_global.source)
            return (struct capture){ variable, frame->has_returned ? variable->value : NULL, false };
    }
    return (struct capture){ 0 };
}

static const struct value *with_slots(struct spec *s, const struct value *closure, const struct value *function,
                                      const struct value *slots)
{
    const struct value *made =
        make_struct(s, core_value(s, "_Closure")->record, (const struct value *[]){ function, slots });
    return value_identical(s, closure, made) ? closure : made;
}

bool unify_closures(struct spec *s, const struct value **a, const struct value **b)
{
    const struct value *function = function_of(*a);
    const struct ast_function *syntax = function->function->syntax;
    if (syntax != function_of(*b)->function->syntax || s->mode.closures == MAX_CLOSURE_DEPTH)
        return false;
    const struct value *names = free_names(s, syntax);
    int count = names->count + syntax->parameter_count;
    const struct value **slots[] = { value_items(s, count), value_items(s, count) };
    for (int i = 0; i < count; i++) {
        struct capture own[] = { find_capture(*a, names, i), find_capture(*b, names, i) };
        bool is_shared =
            !own[0].has_slot && !own[1].has_slot && own[0].variable == own[1].variable && own[0].value == own[1].value;
        if (!is_shared && (!own[0].value || !own[1].value))
            return false;
        for (int side = 0; side < 2; side++)
            slots[side][i] = value_tuple(s, arena_copy(s->arena, &own[side].value, 1, sizeof(void *)), !is_shared);
    }
    const struct value *first = value_tuple(s, slots[0], count), *second = value_tuple(s, slots[1], count);
    s->mode.closures++;
    bool agree = unify(s, &first, &second);
    s->mode.closures--;
    if (agree) {
        *a = with_slots(s, *a, function, first);
        *b = with_slots(s, *b, function, second);
    }
    return agree;
}

const struct function *open_closure(struct spec *s, const struct value *closure)
{
    const struct function *model = closure->items[0]->function;
    const struct value *names = free_names(s, model->syntax), *slots = closure->items[1];
    struct function *function = new_function(s, model->syntax, model->module);
    enter_frame(s, NULL, model->module, model->enclosing);
    function->enclosing = s->frame;
    for (int i = 0; i < slots->count; i++) {
        if (i >= names->count)
            function->defaults[i - names->count] = find_capture(closure, names, i).value;
        else if (slots->items[i]->count)
            assign_name(s, names->items[i]->string, slots->items[i]->items[0]);
    }
    leave_frame(s);
    return function;
}

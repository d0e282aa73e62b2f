/* A host function's call of a kernel. Only the names are bound here: the rest is checked as for any launch. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/host/host.h"
#include "compiler/spec/interface/interface.h"

#include <string.h>

struct launch {
    struct ir_value *options[LAUNCH_OPTIONS];
    struct input *given, *hints;
    int given_count, hint_count;
};

static bool has_parameter(const struct ast_function *kernel, const char *name)
{
    for (int i = 0; i < kernel->parameter_count; i++)
        if (strcmp(kernel->parameters[i].name, name) == 0)
            return true;
    return false;
}

/* An option gives way to a parameter of the same name. */
static bool is_option(struct spec *s, const struct ast_function *kernel, const struct input *input, const char *name)
{
    return input->name &&
           strcmp(input->name, has_parameter(kernel, name) ? arena_printf(s->arena, "%s_", name) : name) == 0;
}

static void set_grid(struct spec *s, struct launch *launch, const struct input *grid)
{
    if (!is_given(grid))
        return;
    const struct value *extents = as_tuple(s, grid->value);
    if (extents->count < 1 || extents->count > GRID_RANK)
        fail_input(s, grid, "one to three integers");
    for (int axis = 0; axis < GRID_RANK; axis++) {
        struct input extent = input_part(grid, axis < extents->count ? extents->items[axis] : value_int(s, 1));
        launch->options[axis] = ir_cast(&s->b, want_integer_scalar(s, &extent), DT_I64);
    }
}

static void sort_argument(struct spec *s, struct launch *launch, const struct ast_function *kernel,
                          const struct input *input)
{
    if (is_option(s, kernel, input, "grid"))
        set_grid(s, launch, input);
    else if (is_option(s, kernel, input, "dependent"))
        launch->options[LAUNCH_DEPENDENT] = flag_tile(s, truth_of(s, input->value));
    else if (input->name && is_hint(input->name) && !has_parameter(kernel, input->name))
        ARENA_PUSH(s->arena, launch->hints, launch->hint_count, *input);
    else
        ARENA_PUSH(s->arena, launch->given, launch->given_count, *input);
}

const struct value *launch_kernel(struct spec *s, const struct function *kernel, const struct input *arguments,
                                  int count)
{
    const struct ast_function *syntax = kernel->syntax;
    if (!is_on_host(s))
        fail(s,
             "'%s' is a kernel, which only the host can launch; move what you need into a def, or launch it from a "
             "host def",
             syntax->name);
    struct span span = s->span;
    struct ir_value *open = ir_int(&s->b, DT_I64, INT64_MIN);
    struct launch launch = { .options = { open, open, open, ir_int(&s->b, DT_BOOL, false) } };
    for (int i = 0; i < count; i++)
        sort_argument(s, &launch, syntax, &arguments[i]);
    const struct input *bound = bind_given(s, syntax, launch.given, launch.given_count);

    struct tile_list operands = { 0 };
    for (int i = 0; i < LAUNCH_OPTIONS; i++)
        add_operand(s, &operands, launch.options[i]);
    int most = syntax->parameter_count + launch.hint_count, used = 0;
    const char **names = ARENA_ARRAY(s->arena, const char *, most);
    struct argument *values = ARENA_ARRAY(s->arena, struct argument, most);
    for (int i = 0; i < most; i++) {
        bool is_parameter = i < syntax->parameter_count;
        const struct input *input = is_parameter ? &bound[i] : &launch.hints[i - syntax->parameter_count];
        if (!input->value)
            continue;
        bool is_constant = !is_parameter || callee_annotation(s, kernel, i)->accepts.kind == PARAMETER_CONSTANT;
        s->span = input->span;
        names[used] = !is_parameter ? input->name : used == i ? "" : syntax->parameters[i].name;
        values[used++] = (is_constant ? spell_constant : spell_argument)(s, input->value, &operands);
    }
    s->span = span;
    struct spec_action action = { .kind = ACTION_LAUNCH,
                                  .text = decl_full_name(s->arena, kernel->decl),
                                  .count = used,
                                  .names = names,
                                  .values = values };
    emit_action(s, action, &operands);
    return &none_value;
}

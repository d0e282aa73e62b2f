#include "runtime/host/program.h"

#include "runtime/dtype.h"
#include "runtime/module/value.h"

#include <sys/param.h>

struct host_link {
    tile_kernel *kernel;
    const tile_arg **names, **values; /* of a return, whose caller may hold on to them; NULL where they are holes */
};

static int64_t slots_of(const struct spec_action *action)
{
    return signature_slot_count(&(struct signature){ action->count, action->values });
}

static bool is_plain(const struct argument *value)
{
    bool plain = value->kind < ARG_SCALAR;
    for (int i = 0; i < value->item_count; i++)
        plain &= is_plain(&value->items[i]);
    return plain;
}

static bool is_sound_return(const struct spec_action *action)
{
    bool is_sound = action->number <= action->count;
    for (const struct argument *value = action->values; value < action->values + action->count; value++)
        is_sound &= is_plain(value) || value->kind == ARG_ARRAY ||
                    (value->kind == ARG_SCALAR && value->element->kind == ELEMENT_SCALAR);
    return is_sound;
}

/* Or -1 if the step does not suit its action. `enters` has the step of each ACTION_ENTER so far. */
static int64_t count_results(const struct spec_action *action, int64_t operands, const struct step *const *enters,
                             int action_count)
{
    int64_t rank = action->number;
    switch (action->kind) {
    case ACTION_ALLOCATE:
        return operands >= 1 && operands <= 1 + MAX_RANK ? 1 : -1;
    case ACTION_RESHAPE:
        operands -= 1 + 2 * rank;
        return rank <= MAX_RANK && operands >= 0 && operands <= MAX_RANK ? 1 + 2 * operands : -1;
    case ACTION_READ_LIST:
        return rank <= MAX_RANK && operands == 3 ? 1 + 2 * rank : -1;
    case ACTION_LAUNCH:
        return operands == LAUNCH_OPTIONS + slots_of(action) ? 0 : -1;
    case ACTION_RETURN:
        return operands == slots_of(action) && is_sound_return(action) ? 0 : -1;
    case ACTION_RECURSE:
        return rank < action_count && enters[rank] && enters[rank]->operands[2] == operands ? 0 : -1;
    case ACTION_ENTER:
    case ACTION_LEAVE:
        return operands;
    case ACTION_PRINT:
    case ACTION_FAIL:
        break;
    }
    return 0;
}

bool host_source_is_sound(struct arena *arena, const struct host_source *source)
{
    const struct host_expr *expr = source->expr;
    const struct step **enters = ARENA_ARRAY(arena, const struct step *, source->action_count);
    bool *used = ARENA_ARRAY(arena, bool, source->action_count);
    for (const struct step *step = expr->steps; step < expr->steps + expr->step_count; step++) {
        uint32_t index = step->operands[0];
        if (step->kind != STEP_ACT)
            continue;
        if (index >= (uint32_t)source->action_count || used[index])
            return false;
        int64_t results = count_results(&source->actions[index], step->operands[2], enters, source->action_count);
        if (results < 0 || step->target + results > expr->register_count)
            return false;
        used[index] = true;
        enters[index] = source->actions[index].kind == ACTION_ENTER ? step : NULL;
    }
    return true;
}

static void resolve_return(struct task *task, tile_module *module, const struct spec_action *action,
                           struct host_link *link)
{
    link->names = ARENA_ARRAY(&task->arena, const tile_arg *, action->count);
    link->values = ARENA_ARRAY(&task->arena, const tile_arg *, action->count);
    for (int i = 0; i < action->count; i++) {
        const struct argument *value = &action->values[i];
        struct argument name = { .kind = ARG_STRING, .text = action->names[i], .length = strlen(action->names[i]) };
        link->names[i] = module_keep(task, module, &name);
        if (value->kind == ARG_ARRAY)
            link->values[i] =
                module_keep(task, module, &(struct argument){ .kind = ARG_DTYPE, .element = value->element });
        else if (value->kind > ARG_TYPED && is_plain(value))
            link->values[i] = module_keep(task, module, value);
    }
}

struct host_links host_source_resolve(struct task *task, tile_kernel *function, const struct host_source *source)
{
    struct host_link *links = ARENA_ARRAY(&task->arena, struct host_link, source->action_count);
    for (int i = 0; i < source->action_count; i++) {
        const struct spec_action *action = &source->actions[i];
        tile_kernel *kernel =
            action->kind == ACTION_LAUNCH ? module_kernel_named(task, function->module, action->text) : NULL;
        links[i].kernel = kernel && !kernel->info.is_host ? kernel : NULL;
        if (action->kind == ACTION_RETURN)
            resolve_return(task, function->module, action, &links[i]);
    }
    return (struct host_links){ links };
}

struct layout {
    struct arena *arena;
    tile_arg *items;
    struct hole *holes;
    int item_count, hole_count, word_count;
};

static int count_items(const struct argument *values, int count)
{
    int total = count;
    for (int i = 0; i < count; i++)
        total += is_plain(&values[i]) ? 0 : count_items(values[i].items, values[i].item_count);
    return total;
}

/* The host's own dtypes go as literals do. */
static tile_arg blank_scalar(tile_dtype dtype)
{
    tile_arg arg = tile_arg_of_kind(dtype == TILE_BOOL         ? TILE_KIND_BOOL
                                    : dtype == TILE_INT64      ? TILE_KIND_INT
                                    : dtype == TILE_FLOAT64    ? TILE_KIND_FLOAT
                                    : dtype == TILE_COMPLEX128 ? TILE_KIND_COMPLEX
                                                               : TILE_KIND_SCALAR);
    if (arg.kind == TILE_KIND_SCALAR)
        arg.as.scalar.dtype = dtype;
    return arg;
}

static void lay_out(struct layout *layout, int item, const struct argument *value)
{
    tile_arg *arg = &layout->items[item];
    if (is_plain(value)) {
        *arg = value_to_arg(layout->arena, value);
        return;
    }
    struct hole hole = { HOLE_TUPLE, item, layout->item_count, 0 };
    if (value->kind == ARG_TUPLE) {
        *arg = tile_tuple(NULL, value->item_count);
        layout->item_count += value->item_count;
        for (int i = 0; i < value->item_count; i++)
            lay_out(layout, hole.start + i, &value->items[i]);
    } else {
        tile_dtype dtype = dtype_from_element(layout->arena, value->element);
        *arg = value->array ? tile_array(NULL, dtype, value->array->rank, NULL, NULL) : blank_scalar(dtype);
        hole.kind = value->kind == ARG_ARRAY                                          ? HOLE_ARRAY
                    : value->kind == ARG_LIST                                         ? HOLE_LIST
                    : arg->kind == TILE_KIND_SCALAR || arg->kind == TILE_KIND_COMPLEX ? HOLE_SCALAR
                                                                                      : HOLE_NUMBER;
        hole.start = layout->word_count;
        hole.size = value->element->size;
        layout->word_count += argument_slot_count(value);
    }
    ARENA_PUSH(layout->arena, layout->holes, layout->hole_count, hole);
}

static const int *link_return(struct arena *arena, const tile_kernel *function, const struct spec_action *action,
                              const struct host_link *link, tile_arg *items)
{
    int *parameters = ARENA_ARRAY(arena, int, action->count);
    for (int i = 0; i < action->count; i++) {
        if (action->values[i].kind == ARG_ARRAY)
            items[i].as.array.dtype = link->values[i]->as.dtype;
        else if (link->values[i])
            items[i] = *link->values[i];
        items[i].name = link->names[i]->as.text.chars;
        parameters[i] = -1;
        for (int k = 0; k < function->info.parameter_count && i >= action->number; k++)
            parameters[i] = strcmp(function->info.parameters[k].name, items[i].name) == 0 ? k : parameters[i];
    }
    return parameters;
}

static struct action new_action(struct arena *arena, const tile_kernel *function, const struct spec_action *action,
                                const struct host_link *link)
{
    struct layout layout = { .arena = arena,
                             .items = ARENA_ARRAY(arena, tile_arg, count_items(action->values, action->count)),
                             .item_count = action->count,
                             .word_count = action->kind == ACTION_LAUNCH ? LAUNCH_OPTIONS : 0 };
    for (int i = 0; i < action->count; i++) {
        lay_out(&layout, i, &action->values[i]);
        layout.items[i].name = *action->names[i] ? copy_string(arena, action->names[i]) : NULL;
    }
    return (struct action){
        .kind = action->kind,
        .number = action->number,
        .text = copy_string(arena, action->text ? action->text : ""),
        .place = copy_string(arena, action->place),
        .kernel = link->kernel,
        .count = action->count,
        .item_count = layout.item_count,
        .items = layout.items,
        .hole_count = layout.hole_count,
        .holes = layout.holes ? layout.holes : ARENA_ARRAY(layout.arena, struct hole, 0), /* loops add to it */
        .parameters = action->kind == ACTION_RETURN ? link_return(arena, function, action, link, layout.items) : NULL,
    };
}

const struct host_program *host_program_new(struct arena *arena, const tile_kernel *function,
                                            const struct host_source *source, struct host_links links)
{
    struct host_program *program = ARENA_NEW(arena, struct host_program);
    struct action *actions = ARENA_ARRAY(arena, struct action, source->action_count);
    const struct host_expr *expr = program->expr = host_expr_copy(arena, source->expr);
    for (const struct step *step = expr->steps; step < expr->steps + expr->step_count; step++) {
        uint32_t index = step->operands[0];
        if (step->kind != STEP_ACT)
            continue;
        actions[index] = new_action(arena, function, &source->actions[index], &links.actions[index]);
        actions[index].step = step;
        program->most_items = MAX(program->most_items, actions[index].item_count);
    }
    program->actions = actions;
    return program;
}

#include "runtime/tune/results.h"

#include "runtime/module/value.h"

#include <inttypes.h>

/* Choices go by name and value, so that they outlast changes to the standard library's candidates. */
struct stored_result {
    const char *tuning_key;
    tile_grid grid;
    int count;
    struct stored_choice {
        const char *name, *value;
    } * choices;
};

struct stored_results {
    struct wire wire;
    int count;
    struct stored_result *items; /* the oldest first */
};

void wire_tuning_grid(struct wire *wire, tile_grid *grid)
{
    if (wire_bool(wire, !grid_is_default(*grid))) {
        grid->x = wire_number(wire, grid->x);
        grid->y = wire_number(wire, grid->y);
        grid->z = wire_number(wire, grid->z);
    } else {
        *grid = tile_default_grid();
    }
}

static void wire_result(struct wire *wire, struct stored_result *config)
{
    config->tuning_key = wire_string(wire, config->tuning_key);
    wire_tuning_grid(wire, &config->grid);
    config->choices = wire_array(wire, config->choices, &config->count, sizeof *config->choices);
    for (int i = 0; i < config->count; i++) {
        config->choices[i].name = wire_string(wire, config->choices[i].name);
        config->choices[i].value = wire_string(wire, config->choices[i].value);
    }
}

static void read_results(struct task *task, void *context)
{
    struct stored_results *all = context;
    (void)task;
    all->items = wire_array(&all->wire, NULL, &all->count, sizeof *all->items);
    for (int i = 0; i < all->count; i++) {
        struct wire record = wire_read_record(&all->wire);
        wire_result(&record, &all->items[i]);
    }
}

static struct ir_hash disk_key(struct task *task, const tile_kernel *kernel)
{
    const tile_module *module = kernel->module;
    const char *dot = strrchr(kernel->name, '.'); /* an imported kernel shares the results of its own module */
    const char *key = arena_printf(&task->arena, "tuning 1;%s;%s;%s;%016" PRIx64 "%016" PRIx64,
                                   module->device->backend->model, module->device->target_name,
                                   dot ? dot + 1 : kernel->name, kernel->source_hash.high, kernel->source_hash.low);
    return hash_bytes(key, strlen(key));
}

static struct stored_results read_stored(struct task *task, const tile_kernel *kernel)
{
    struct stored_results all = { 0 };
    bool found = disk_load(task, &kernel->module->device->disk, disk_key(task, kernel), &all.wire, read_results, &all);
    return found ? all : (struct stored_results){ 0 };
}

/* From the module's arena. */
static void add(tile_kernel *kernel, struct tuned_config config)
{
    struct arena *arena = &kernel->module->arena;
    config.earlier = kernel->configs;
    config.tuning_key = copy_string(arena, config.tuning_key);
    config.choices = arena_copy(arena, config.choices, kernel->info.tunable_count, sizeof *config.choices);
    kernel->configs = arena_copy(arena, &config, 1, sizeof config);
}

static const char *format_candidate(struct arena *arena, const struct spec_tunable *tunable, int index)
{
    return format_argument(arena, &tunable->candidates[index]);
}

static int find_candidate(struct arena *arena, const struct spec_tunable *tunable, const struct stored_result *stored)
{
    for (const struct stored_choice *choice = stored->choices; choice < stored->choices + stored->count; choice++)
        for (int i = 0; i < tunable->count && strcmp(choice->name, tunable->name) == 0; i++)
            if (strcmp(choice->value, format_candidate(arena, tunable, i)) == 0)
                return i;
    return NO_CHOICE;
}

void tuning_results_load(struct task *task, tile_kernel *kernel)
{
    const struct spec_kernel *info = &kernel->info;
    if (!info->tunable_count || !kernel->module->device->backend)
        return;
    struct stored_results all = read_stored(task, kernel);
    int *choices = ARENA_ARRAY(&task->arena, int, info->tunable_count);
    for (int i = 0; i < all.count; i++) {
        const struct stored_result *stored = &all.items[i];
        int found = 0;
        for (int k = 0; k < info->tunable_count; k++) {
            choices[k] = find_candidate(&task->arena, &info->tunables[k], stored);
            found += choices[k] != NO_CHOICE;
        }
        if (found == stored->count)
            add(kernel, (struct tuned_config){ NULL, stored->tuning_key, stored->grid, choices });
    }
}

static struct stored_result by_name(struct arena *arena, const struct spec_kernel *info, struct tuned_config config)
{
    struct stored_result stored = { .tuning_key = config.tuning_key, .grid = config.grid };
    for (int i = 0; i < info->tunable_count; i++) {
        const struct spec_tunable *tunable = &info->tunables[i];
        if (config.choices[i] == NO_CHOICE)
            continue;
        struct stored_choice choice = { tunable->name, format_candidate(arena, tunable, config.choices[i]) };
        ARENA_PUSH(arena, stored.choices, stored.count, choice);
    }
    return stored;
}

/* Another process may have stored more since the module was loaded. */
static const char *store(struct task *task, const tile_kernel *kernel, struct stored_result newest)
{
    tile_device *device = kernel->module->device;
    const char *problem = disk_reserve(task, &device->disk, disk_key(task, kernel));
    if (problem)
        return problem;
    struct stored_results old = read_stored(task, kernel), all = { .wire = wire_writer(task) };
    for (int i = 0; i < old.count; i++)
        if (strcmp(old.items[i].tuning_key, newest.tuning_key) != 0 || !grid_equal(old.items[i].grid, newest.grid))
            ARENA_PUSH(&task->arena, all.items, all.count, old.items[i]);
    ARENA_PUSH(&task->arena, all.items, all.count, newest);
    wire_count(&all.wire, all.count);
    for (int i = 0; i < all.count; i++) {
        struct wire record = wire_writer(task);
        wire_result(&record, &all.items[i]);
        wire_write_record(&all.wire, &record);
    }
    const char *label = arena_printf(&task->arena, "%s %s", device->target_name, kernel->info.name);
    problem = disk_keep(task, &device->disk, disk_key(task, kernel), label, all.wire.out);
    task_release(task);
    return problem;
}

const char *tuning_results_save(struct task *task, tile_kernel *kernel, struct tuned_config config)
{
    task_lock(task, &kernel->module->lock, &kernel->module->arena);
    add(kernel, config);
    const char *problem = store(task, kernel, by_name(&task->arena, &kernel->info, config));
    task_release(task);
    if (!problem)
        return NULL;
    return arena_printf(&task->arena,
                        "the tuning result of '%s' is not saved, and is lost with this module: %s; set TILE_CACHE_DIR "
                        "to a folder that can be written",
                        kernel->info.name, problem);
}

tile_instance config_request(struct arena *arena, const tile_instance *request, const int *choices)
{
    const tile_kernel *kernel = request->kernel;
    tile_arg *args = ARENA_ARRAY(arena, tile_arg, request->nargs + kernel->info.tunable_count);
    size_t count = 0;
    for (; count < request->nargs; count++)
        args[count] = request->args[count];
    for (int i = 0; i < kernel->info.tunable_count; i++)
        if (choices[i] != NO_CHOICE)
            args[count++] = tile_named(kernel->info.tunables[i].name, kernel->candidates[i][choices[i]]);
    return (tile_instance){ request->kernel, args, count };
}

bool config_may_serve(struct arena *arena, const struct tuned_config *config, const struct spec_kernel *info,
                      const struct signature *signature)
{
    const char *key = arena_printf(arena, " %s", config->tuning_key);
    for (int i = 0; i < signature->count; i++) {
        const char *type = signature->arguments[i].array ? format_argument(arena, &signature->arguments[i]) : NULL;
        if (type &&
            !strstr(key, arena_printf(arena, " %s=%.*s]", info->parameters[i].name, (int)strcspn(type, "]"), type)))
            return false;
    }
    return true;
}

bool config_needs_validation(const tile_kernel *kernel, const int *choices)
{
    bool replaces_default = false;
    for (int i = 0; i < kernel->info.tunable_count; i++) {
        int parameter = kernel->info.tunables[i].parameter;
        if (choices[i] == NO_CHOICE || parameter < 0)
            continue;
        if (!kernel->info.parameters[parameter].has_default)
            return false;
        replaces_default = true;
    }
    return replaces_default;
}

#include "tools/launch.h"

static void free_copies(void *object)
{
    struct launch *launch = object;
    for (size_t i = 0; i < launch->ncopied; i++)
        tile_free(launch->device, launch->copied[i]->device, NULL);
}

static void list_storage(struct launch *launch, const struct value *value)
{
    for (size_t i = 0; i < value->nitems; i++)
        list_storage(launch, &value->items[i]);
    if (!value->array)
        return;
    for (size_t i = 0; i < launch->ncopied; i++)
        if (launch->copied[i] == value->array->storage)
            return;
    TOOL_PUSH(launch->tool, launch->copied, launch->ncopied, value->array->storage);
}

static void copy_to_device(struct launch *launch)
{
    struct tool *tool = launch->tool;
    for (size_t i = 0; i < launch->arguments.count; i++)
        list_storage(launch, &launch->arguments.items[i].value);
    tool_defer(tool, free_copies, launch);
    for (size_t i = 0; i < launch->ncopied; i++) {
        struct storage *storage = launch->copied[i];
        tool_check(tool, tile_alloc(launch->device, storage->size, 1, NULL, &storage->device, &tool->err));
        tool_check(tool, tile_copy(launch->device, storage->device, storage->host, storage->size, NULL, &tool->err));
    }
}

/* The array within `value` that was passed as `wanted`, within `arg`; or NULL. */
static const struct array *find_array(const struct value *value, const tile_arg *arg, const tile_arg *wanted)
{
    const struct array *found = arg == wanted ? value->array : NULL;
    for (size_t i = 0; i < value->nitems && !found; i++)
        found = find_array(&value->items[i], &arg->as.sequence.items[i], wanted);
    return found;
}

/* Where a result starts. Its strides count its own elements, which need not be those of the argument that it is in. */
static struct storage *result_storage(struct launch *launch, const tile_result *result)
{
    const struct array *whole = NULL;
    for (size_t i = 0; result->argument && i < launch->nargs && !whole; i++)
        whole = find_array(&launch->arguments.items[i].value, &launch->args[i], result->argument);
    size_t index = (size_t)(result - launch->results);
    if (result->owner == (int64_t)index)
        launch->result_storages[index] =
            array_new(launch->tool, TILE_UINT8, 1, &(int64_t){ (int64_t)result->bytes }).storage;
    struct storage *part = TOOL_NEW(launch->tool, struct storage);
    if (whole)
        part->host = array_nth(whole, 0) + result->offset;
    else if (result->owner >= 0)
        part->host = launch->result_storages[result->owner]->host + result->offset;
    return part;
}

static void free_results(void *object)
{
    struct launch *launch = object;
    tile_results_free(launch->device, launch->results, launch->nresults, NULL);
}

/* So that options can name them before they are worked out. */
static void add_results(struct launch *launch)
{
    struct tool *tool = launch->tool;
    size_t count = 0;
    tile_status status = tile_call_shapes(launch->kernel, launch->args, launch->nargs, NULL, NULL, &count, &tool->err);
    launch->results = tool_alloc(tool, count, sizeof *launch->results);
    launch->result_storages = tool_alloc(tool, count, sizeof(struct storage *));
    if (count)
        status =
            tile_call_shapes(launch->kernel, launch->args, launch->nargs, NULL, launch->results, &count, &tool->err);
    tool_check(tool, status);
    launch->nresults = count;
    tool_defer(tool, free_results, launch);
    for (const tile_result *result = launch->results; result < launch->results + count; result++) {
        struct argument argument = { result->name, { .text = "None", .arg = tile_none() } };
        if (result->kind == TILE_KIND_ARRAY) {
            struct array *array = argument.value.array = TOOL_NEW(tool, struct array);
            *array = (struct array){ .storage = result_storage(launch, result),
                                     .dtype = result->dtype,
                                     .rank = result->rank };
            memcpy(array->shape, result->shape, result->rank * sizeof *array->shape);
            memcpy(array->strides, result->strides, result->rank * sizeof *array->strides);
            argument.value.text = result->name;
            argument.value.arg = array_arg(array, array->storage->host);
        }
        TOOL_PUSH(tool, launch->arguments.items, launch->arguments.count, argument);
    }
}

struct launch *launch_prepare(struct tool *tool, const struct command *command, tile_device *device, tile_grid grid,
                              uint64_t seed)
{
    struct launch *launch = TOOL_NEW(tool, struct launch);
    *launch = (struct launch){ .tool = tool, .device = device, .grid = grid };
    tile_module *module = command_load(tool, command, device);
    tool_check(tool, tile_module_kernel(module, command->kernel, &launch->kernel, &tool->err));
    launch->arguments = (struct arguments){ .scope = { tool, module, seed }, .kernel = launch->kernel };
    arguments_read(&launch->arguments, command->assignments);
    if (strcmp(tile_device_name(device), "cpu") != 0)
        copy_to_device(launch);
    launch->args = arguments_for_launch(&launch->arguments);
    launch->nargs = launch->arguments.count;
    if (tile_kernel_is_host(launch->kernel))
        add_results(launch);
    return launch;
}

static tile_status run_once(struct launch *launch)
{
    tile_error *err = &launch->tool->err;
    if (!launch->nresults || launch->grid.x != tile_default_grid().x)
        return tile_launch(launch->kernel, launch->grid, launch->args, launch->nargs, NULL, err);
    free_results(launch);
    return tile_call(launch->kernel, launch->args, launch->nargs, NULL, launch->results, &launch->nresults, err);
}

void launch_run(struct launch *launch, int64_t times)
{
    struct tool *tool = launch->tool;
    for (int64_t i = 0; i < times; i++)
        tool_check(tool, run_once(launch));
    tool_check(tool, tile_synchronize(launch->device, NULL, &tool->err));
    for (size_t i = 0; i < launch->nresults; i++) {
        const tile_result *result = &launch->results[i];
        if (result->memory)
            tool_check(tool, tile_copy(launch->device, launch->result_storages[i]->host, result->memory, result->bytes,
                                       NULL, &tool->err));
    }
    for (size_t i = 0; i < launch->ncopied; i++) {
        const struct storage *storage = launch->copied[i];
        tool_check(tool, tile_copy(launch->device, storage->host, storage->device, storage->size, NULL, &tool->err));
    }
}

const unsigned char *launch_access(struct launch *launch)
{
    struct tool *tool = launch->tool;
    tile_compile_info info = { .size = sizeof info, .access = tool_alloc(tool, launch->arguments.count, 1) };
    tool_check(tool, tile_compile(launch->kernel, launch->args, launch->nargs, &info, &tool->err));
    for (size_t i = 0; i < launch->nresults; i++)
        info.access[launch->nargs + i] = TILE_WRITES;
    return info.access;
}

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
    return launch;
}

void launch_run(struct launch *launch, int64_t times)
{
    struct tool *tool = launch->tool;
    for (int64_t i = 0; i < times; i++)
        tool_check(tool,
                   tile_launch(launch->kernel, launch->grid, launch->args, launch->arguments.count, NULL, &tool->err));
    tool_check(tool, tile_synchronize(launch->device, NULL, &tool->err));
    for (size_t i = 0; i < launch->ncopied; i++) {
        const struct storage *storage = launch->copied[i];
        tool_check(tool, tile_copy(launch->device, storage->host, storage->device, storage->size, NULL, &tool->err));
    }
}

const unsigned char *launch_access(struct launch *launch)
{
    struct tool *tool = launch->tool;
    tile_compile_info info = { .size = sizeof info, .access = tool_alloc(tool, launch->arguments.count, 1) };
    tool_check(tool, tile_compile(launch->kernel, launch->args, launch->arguments.count, &info, &tool->err));
    return info.access;
}

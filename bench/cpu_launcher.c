/* Launches a module's kernel on the CPU for cpu.py, from C, so that Python's overhead is not measured. */
#include "cpu_operand.h"
#include "tile.h"

enum { MAX_ARGUMENTS = 16 };

/* The arguments are arrays, then integer Constants by name. Both give NULL, or what went wrong. */
TILE_API const char *launcher_open(const char *path, const char *name, tile_kernel **kernel);
TILE_API const char *launcher_run(tile_kernel *kernel, const struct operand *arrays, int array_count,
                                  const char *const *names, const int64_t *values, int name_count, int repeats);

static _Thread_local tile_error error;

const char *launcher_open(const char *path, const char *name, tile_kernel **kernel)
{
    tile_device *device = NULL;
    tile_module *module = NULL; /* kept until the process ends */
    if (tile_device_open("cpu", NULL, &device, &error) != TILE_OK)
        return error.message;
    tile_status status = tile_module_load(device, path, NULL, &module, &error);
    tile_device_close(device);
    return status == TILE_OK && tile_module_kernel(module, name, kernel, &error) == TILE_OK ? NULL : error.message;
}

const char *launcher_run(tile_kernel *kernel, const struct operand *arrays, int array_count, const char *const *names,
                         const int64_t *values, int name_count, int repeats)
{
    if (array_count + name_count > MAX_ARGUMENTS)
        return "too many arguments";
    tile_arg args[MAX_ARGUMENTS];
    size_t count = 0;
    for (int i = 0; i < array_count; i++)
        args[count++] = tile_array(arrays[i].data, arrays[i].is_integer ? TILE_INT32 : TILE_FLOAT32, arrays[i].rank,
                                   arrays[i].shape, NULL);
    for (int i = 0; i < name_count; i++)
        args[count++] = tile_named(names[i], tile_int(values[i]));
    for (int i = 0; i < repeats; i++)
        if (tile_launch(kernel, tile_default_grid(), args, count, NULL, &error) != TILE_OK)
            return error.message;
    return NULL;
}

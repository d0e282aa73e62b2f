#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

tile_device *fuzz_device(void)
{
    static tile_device *device;
    tile_device_opts opts = { .size = sizeof opts, .target = "sm_90a", .cache_dir = "off" };
    if (!device && tile_device_open("none", &opts, &device, NULL) != TILE_OK)
        abort();
    return device;
}

static void free_module(void *module)
{
    tile_module_free(module);
}

tile_module *fuzz_load(struct tool *tool, tile_buffer source)
{
    tile_module *module;
    tool_check(tool, tile_module_load_data(fuzz_device(), source.data, source.size, NULL, &module, &tool->err));
    tool_defer(tool, free_module, module);
    return module;
}

tile_arg *fuzz_arguments(struct tool *tool, const tile_kernel *kernel, int rank, size_t *count)
{
    static const int64_t shape[TILE_MAX_RANK] = { 8, 8, 8, 8, 8, 8, 8, 8 };
    void *memory = tool_alloc(tool, 1, 1); /* never touched */
    tile_arg *args = NULL;
    const tile_param *param;
    for (*count = 0; (param = tile_kernel_param(kernel, *count)) && !param->has_default;) {
        tile_arg array = tile_array(memory, param->dtype ? param->dtype : TILE_FLOAT32,
                                    param->rank < 0 ? rank : param->rank, shape, NULL);
        TOOL_PUSH(tool, args, *count, param->is_constant || param->kind == TILE_KIND_SCALAR ? tile_int(8) : array);
    }
    return args;
}

static void run(struct tool *tool, int size, char **data)
{
    tile_buffer input = { memcpy(tool_alloc(tool, (size_t)size + 1, 1), *data, (size_t)size), (size_t)size };
    fuzz(tool, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tool_run("fuzz", run, (int)size, &(char *){ (char *)data });
    return 0;
}

/* Command-line values, one NAME=VALUE a line; or, if it starts with the kernel's name, a file of instances. */
#include "tests/fuzz/fuzz.h"
#include "tools/instances.h"
#include "tools/results.h"

static const char source[] = "enum Mode:\n    A\n"
                             "struct Point:\n    x: float32\n    y: int8\n"
                             "kernel k(x, y, text: Constant[str], c: Constant):\n    pass\n";

void fuzz(struct tool *tool, tile_device *device, tile_buffer input)
{
    tile_module *module = fuzz_load(tool, device, (tile_buffer){ (char *)source, strlen(source) });
    if (strncmp(input.data, "k ", 2) == 0) {
        instances_read(tool, &(struct instances){ 0 }, module, input, "instances");
        return;
    }
    struct arguments arguments = { .scope = { tool, module, 0 }, .kernel = tile_module_kernel_at(module, 0) };
    arguments_read(&arguments, split(tool, input.data, "\n"));
    arguments_for_launch(&arguments);
    for (size_t i = 0; i < arguments.count; i++)
        result_print(tool, arguments.items[i].name, &arguments.items[i].value, true);
}

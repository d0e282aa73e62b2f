/* The scanner, the parser and the specializer. */
#include "tests/fuzz/fuzz.h"

void fuzz(struct tool *tool, tile_device *device, tile_buffer input)
{
    tile_module *module = fuzz_load(tool, device, input);
    tile_kernel *kernel;
    for (size_t i = 0, count; (kernel = tile_module_kernel_at(module, i)); i++) {
        tile_arg *args = fuzz_arguments(tool, kernel, &count);
        tile_emit(kernel, args, count, TILE_FORMAT_IR, tool_buffer(tool), &tool->err);
    }
}

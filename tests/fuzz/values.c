/* Command-line values, one NAME=VALUE a line, and perhaps an --expect.
 * Input that starts with the kernel's name is a file of instances. */
#include "tests/fuzz/fuzz.h"
#include "tools/instances.h"
#include "tools/results.h"

#include <stdlib.h>

#define EXPECT "\n--expect x="

static const char source[] = "enum Mode:\n    A\n"
                             "struct Point:\n    x: float32\n    y: int8\n"
                             "kernel k(x, y, text: Constant[str], c: Constant):\n    pass\n";

/* Loading costs more than most inputs do, but a module keeps each value that it has worked out. */
static tile_module *shared_module(void)
{
    enum { USES = 1000 };
    static tile_module *module;
    static unsigned uses;
    if (uses++ % USES == 0) {
        tile_module_free(module);
        if (tile_module_load_data(fuzz_device(), source, strlen(source), NULL, &module, NULL) != TILE_OK)
            abort();
    }
    return module;
}

void fuzz(struct tool *tool, tile_buffer input)
{
    tile_module *module = shared_module();
    if (strncmp(input.data, "k ", 2) == 0) {
        instances_read(tool, &(struct instances){ 0 }, module, input, "instances");
        return;
    }
    struct arguments arguments = { .scope = { tool, module, 0 }, .kernel = tile_module_kernel_at(module, 0) };
    char *expected = strstr(input.data, EXPECT);
    if (expected)
        *expected = '\0';
    arguments_read(&arguments, split(tool, input.data, "\n"));
    arguments_for_launch(&arguments);
    for (size_t i = 0; i < arguments.count; i++)
        result_print(tool, arguments.items[i].name, &arguments.items[i].value, true);
    if (expected) {
        struct value actual = result_named(&arguments, "x");
        result_expected(&arguments, &actual, expected + strlen(EXPECT));
    }
}

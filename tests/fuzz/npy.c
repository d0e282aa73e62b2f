/* .npy files: whatever is read can be shown and saved. */
#include "tools/npy.h"
#include "tests/fuzz/fuzz.h"
#include "tools/print.h"

static void close_file(void *file)
{
    fclose(file);
}

void fuzz(struct tool *tool, tile_device *device, tile_buffer input)
{
    (void)device;
    FILE *file = fmemopen(input.data, input.size, "rb");
    if (!file)
        return;
    tool_defer(tool, close_file, file);
    struct array array = npy_read(tool, file, "input");
    print_array(tool, stdout, &array, true);
    npy_write(tool, NULL, &array);
}

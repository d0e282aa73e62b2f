/* .npy files: whatever is read can be shown, and saved as a file that reads back the same. */
#include "tools/npy.h"
#include "tests/fuzz/fuzz.h"
#include "tools/files.h"
#include "tools/print.h"

#include <stdlib.h>

#define SAVED "saved.npy"

enum { MAJOR = sizeof NPY_MAGIC - 1, MINOR, LENGTH_AT, SPARE_BYTES = 512 };

/* Makes the header end at its line end, and adds elements, so that a change to the text is not just a wrong length. */
static tile_buffer mended(struct tool *tool, tile_buffer input)
{
    size_t start = input.size > LENGTH_AT && input.data[MAJOR] == 1 ? LENGTH_AT + 2 : LENGTH_AT + 4;
    const char *end = input.size > start ? memchr(input.data + start, '\n', input.size - start) : NULL;
    if (!end || input.data[MINOR])
        return input;
    size_t length = (size_t)(end + 1 - input.data) - start;
    char *data = memcpy(tool_alloc(tool, input.size + SPARE_BYTES, 1), input.data, input.size);
    for (size_t i = LENGTH_AT; i < start; i++, length >>= 8)
        data[i] = (char)length;
    return (tile_buffer){ data, input.size + SPARE_BYTES };
}

static void close_file(void *file)
{
    fclose(file);
}

static void read_back(struct tool *tool, int unused, char **original)
{
    (void)unused;
    npy_write(tool, SAVED, (struct array *)original);
    struct array before = array_packed(tool, (struct array *)original);
    struct array after = npy_read(tool, file_open(tool, SAVED), SAVED);
    if (before.rank != after.rank || memcmp(before.shape, after.shape, sizeof after.shape) != 0 ||
        before.storage->size != after.storage->size ||
        memcmp(before.storage->host, after.storage->host, after.storage->size) != 0)
        abort();
}

void fuzz(struct tool *tool, tile_buffer input)
{
    input = mended(tool, input);
    FILE *file = fmemopen(input.data, input.size, "rb");
    if (!file)
        return;
    tool_defer(tool, close_file, file);
    struct array array = npy_read(tool, file, "input");
    print_array(tool, stdout, &array, true);
    if (tool_run("read back", read_back, 0, (char **)&array) != EXIT_SUCCESS)
        abort();
}

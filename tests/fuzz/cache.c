/* Entries of the disk cache in $TILE_CACHE_DIR, which must be empty at first. The input takes the place of a real
 * entry, with its key and checksum mended. Whatever it holds, the compile must succeed. */
#include "runtime/wire.h"
#include "tests/fuzz/fuzz.h"
#include "tools/command.h"
#include "tools/files.h"

#include <glob.h>
#include <stdlib.h>

static void compile(struct tool *tool)
{
    static const char source[] = "kernel k():\n    pass\n";
    tile_device *device = command_open_device(tool, "none", (tile_device_opts){ .target = "sm_80" });
    tile_module *module = fuzz_load(tool, device, (tile_buffer){ (char *)source, strlen(source) });
    if (tile_compile(tile_module_kernel_at(module, 0), NULL, 0, NULL, NULL) != TILE_OK)
        abort();
}

static const char *only_entry(struct tool *tool)
{
    glob_t found;
    if (glob(tool_format(tool, "%s/*", getenv("TILE_CACHE_DIR")), 0, NULL, &found) || found.gl_pathc != 1)
        abort();
    const char *path = tool_format(tool, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

void fuzz(struct tool *tool, tile_device *device, tile_buffer input)
{
    (void)device;
    enum { HASH = sizeof(struct ir_hash) }; /* an entry starts with a checksum of the rest, then its key */
    if (input.size < 2 * HASH)
        return;
    compile(tool);
    const char *path = only_entry(tool);
    tile_buffer entry = file_read(tool, path);
    memcpy(input.data + HASH, entry.data + HASH, HASH);
    struct ir_hash checksum = hash_bytes(input.data + HASH, input.size - HASH);
    memcpy(input.data, &checksum, HASH);
    file_write(tool, path, &input, 1);
    compile(tool);
    file_write(tool, path, &entry, 1);
}

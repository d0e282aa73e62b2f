/* Reading files, and replacing them whole or not at all. */
#ifndef TILE_TOOLS_FILES_H
#define TILE_TOOLS_FILES_H

#include "tools/tool.h"

/* The run closes it. */
FILE *file_open(struct tool *tool, const char *path);
/* A terminator follows the contents. */
tile_buffer file_read(struct tool *tool, const char *path);

/* Writes the parts one after another. A regular file keeps its old contents unless all of that succeeds.
 * A NULL path, or "-", is standard output. */
void file_write(struct tool *tool, const char *path, const tile_buffer *parts, size_t count);

/* Files that belong together: no regular one is replaced until batch_finish. Start with `{ .tool = tool }`. */
struct file_batch {
    struct tool *tool;
    struct staged_file **files;
    size_t count;
};

void batch_write(struct file_batch *batch, const char *path, const tile_buffer *parts, size_t count);
void batch_finish(const struct file_batch *batch);

/* Fails if writing to `path` would destroy one of the module's sources. */
void file_protect_sources(struct tool *tool, const char *path, const tile_module *module);

/* `path` with `suffix` in place of its own, if it has one. */
char *path_with_suffix(struct tool *tool, const char *path, const char *suffix);

#endif

/* Reading files, and replacing them whole or not at all. */
#ifndef TILE_TOOLS_FILES_H
#define TILE_TOOLS_FILES_H

#include "tools/tool.h"

/* The run closes it, and counts it among its inputs. */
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

/* Keeps outputs from replacing a file that was read by other means. `role` is a word for it, such as "source". */
void file_note_input(struct tool *tool, const char *path, const char *role);
/* Fails if `path` is, by any name, one of the run's inputs or an output that was claimed before. It may be a file
 * that was read under the subject `updated`, unless that is NULL. batch_write claims its own. */
void file_claim_output(struct tool *tool, const char *path, const char *updated);

/* `path` with `suffix` in place of its own, if it has one. */
char *path_with_suffix(struct tool *tool, const char *path, const char *suffix);

#endif

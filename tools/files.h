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

/* Files that belong together: no regular one is replaced until outputs_commit. Start with `{ .tool = tool }`. */
struct output_set {
    struct tool *tool;
    struct staged_file **files;
    size_t count;
};

void outputs_write(struct output_set *outputs, const char *path, const tile_buffer *parts, size_t count);
void outputs_commit(const struct output_set *outputs);

/* Keeps outputs from replacing a file that was read by other means. `role` is a word for it, such as "source". */
void file_note_input(struct tool *tool, const char *path, const char *role);
/* Fails if `path` is, by any name, one of the run's inputs or an output that was claimed before. It may be a file
 * that was read under the subject `updated`, unless that is NULL. outputs_write claims its own. */
void file_claim_output(struct tool *tool, const char *path, const char *updated);

/* `path` with `suffix` in place of its own, if it has one. */
char *path_with_suffix(struct tool *tool, const char *path, const char *suffix);

#endif

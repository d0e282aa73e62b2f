/* What tilec does for someone who is writing a file. */
#ifndef TILE_TOOLS_EDITOR_EDITOR_H
#define TILE_TOOLS_EDITOR_EDITOR_H

#include "tools/command.h"

/* --check */
void editor_check(struct tool *tool, const struct command *command);
/* --lsp */
void editor_serve(struct tool *tool, const struct command *command);

#endif

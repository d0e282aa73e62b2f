/* NVIDIA's assembler, where a CUDA toolkit is installed. */
#ifndef TILE_TOOLS_PTXAS_H
#define TILE_TOOLS_PTXAS_H

#include "tools/tool.h"

struct assembled {
    tile_buffer cubin, log;
};

/* Returns false if there is no ptxas, and fails if it does. A device function needs `relocatable`. */
bool ptxas_assemble(struct tool *tool, tile_buffer ptx, const char *target, bool relocatable, struct assembled *result);

#endif

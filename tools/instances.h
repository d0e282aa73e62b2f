/* The instances that tilec is asked to compile. */
#ifndef TILE_TOOLS_INSTANCES_H
#define TILE_TOOLS_INSTANCES_H

#include "tools/words.h"

struct instances {
    tile_instance *items;
    size_t count;
};

/* `kernel` may be NULL if the module has just one. */
void instances_add(struct tool *tool, struct instances *instances, tile_module *module, const char *kernel,
                   struct words assignments);
/* Adds one for each distinct line of KERNEL NAME=VALUE... in `text`. `path` is for messages. */
void instances_read(struct tool *tool, struct instances *instances, tile_module *module, tile_buffer text,
                    const char *path);

#endif

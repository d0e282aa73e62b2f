/* What docs/builtins.md says of each name. tilec is built with that page, and reads its tables. */
#ifndef TILE_TOOLS_EDITOR_MANUAL_H
#define TILE_TOOLS_EDITOR_MANUAL_H

#include "base/map.h"

#include <stdbool.h>

struct manual_entry {
    const char *usage;   /* as the page has it: "a.permute(axes)" */
    const char *meaning; /* Markdown; a name that several rows have gets a paragraph from each */
    bool is_aside;       /* its table gives something other than a meaning */
};

/* Of struct manual_entry: by "load", "math.erf", "@grid", or for an attribute of any value, ".permute". */
struct map manual_read(struct arena *arena);

#endif

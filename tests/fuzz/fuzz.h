/* What each libFuzzer target defines, and what they share. */
#ifndef TILE_TESTS_FUZZ_H
#define TILE_TESTS_FUZZ_H

#include "tools/tool.h"

/* Tries one input, which a terminator follows. It may give up through `tool`. `device` only compiles. */
void fuzz(struct tool *tool, tile_device *device, tile_buffer input);

/* Ends the run if the module is refused. */
tile_module *fuzz_load(struct tool *tool, tile_device *device, tile_buffer source);
/* Arguments that the parameters are likely to accept; sets `count`. */
tile_arg *fuzz_arguments(struct tool *tool, const tile_kernel *kernel, size_t *count);

#endif

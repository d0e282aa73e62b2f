/* What each libFuzzer target defines, and what they share. */
#ifndef TILE_TESTS_FUZZ_H
#define TILE_TESTS_FUZZ_H

#include "tools/tool.h"

/* Tries one input, which a terminator follows. It may give up through `tool`. */
void fuzz(struct tool *tool, tile_buffer input);

/* Only compiles, and lasts as long as the process. */
tile_device *fuzz_device(void);
/* Ends the run if the module is refused. */
tile_module *fuzz_load(struct tool *tool, tile_buffer source);
/* Arguments that the parameters are likely to accept, with arrays of `rank` where that is open; sets `count`. */
tile_arg *fuzz_arguments(struct tool *tool, const tile_kernel *kernel, int rank, size_t *count);

#endif

/* tilerun --tune and --bench. */
#ifndef TILE_TOOLS_MEASURE_H
#define TILE_TOOLS_MEASURE_H

#include "tools/launch.h"

/* Searches the @tune candidates and prints the table. The arrays get the effect of one launch. */
void launch_tune(struct launch *launch);
/* Times the kernel and prints the figures. `flops` is an expression for the work in one launch, or NULL. */
void launch_bench(struct launch *launch, const char *flops);

#endif

/* Other ways to launch and compile, for tuning and timing. */
#ifndef TILE_RUNTIME_LAUNCH_LAUNCH_H
#define TILE_RUNTIME_LAUNCH_LAUNCH_H

#include "runtime/tile.h"

/* As tile_compile, for just that part of its results. */
tile_status compile_for_access(const tile_instance *request, unsigned char *access, tile_error *err);

/* As tile_compile, with no abstract arguments, and tile_launch, as if the kernel had never been tuned. */
tile_status compile_untuned(const tile_instance *request, tile_compile_info *info, tile_error *err);
tile_status launch_untuned(const tile_instance *request, tile_grid grid, const tile_launch_opts *options,
                           tile_error *err);
/* Also waits, drops what the kernel prints, and reports this launch's failure alone. */
tile_status launch_quietly(const tile_instance *request, tile_grid grid, void *stream);

#endif

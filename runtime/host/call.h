/* What the functions of tile.h for kernels do when they are given a host function. */
#ifndef TILE_RUNTIME_HOST_CALL_H
#define TILE_RUNTIME_HOST_CALL_H

#include "runtime/tile.h"

tile_status host_launch(const tile_instance *request, tile_grid grid, const tile_launch_opts *opts, tile_error *err);
/* These are given whole structs. */
tile_status host_tune(const tile_instance *request, tile_grid grid, const tile_tune_opts *options, tile_buffer *table,
                      tile_error *err);
tile_status host_compile(const tile_instance *request, tile_compile_info *info, tile_error *err);
tile_status host_emit(const tile_instance *request, tile_format format, tile_buffer *output, tile_error *err);

#endif

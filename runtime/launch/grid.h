#ifndef TILE_RUNTIME_LAUNCH_GRID_H
#define TILE_RUNTIME_LAUNCH_GRID_H

#include "runtime/tile.h"

#include <stdbool.h>

static inline bool grid_is_default(tile_grid grid)
{
    return grid.x == tile_default_grid().x;
}

static inline bool grid_equal(tile_grid a, tile_grid b)
{
    return a.x == b.x && a.y == b.y && a.z == b.z;
}

#endif

/* Calls a kernel through the typed functions that `tilec --emit c` wrote. */
#include "ops.h"

#include <stdio.h>

enum { N = 1000 };

int main(void)
{
    float host[2][N];
    for (int i = 0; i < N; i++) {
        host[0][i] = (float)i;
        host[1][i] = 10;
    }

    tile_device *device;
    ops_module ops;
    void *memory;
    tile_error err;
    if (tile_device_open(NULL, NULL, &device, &err) || ops_load(device, &ops, &err) ||
        tile_alloc(device, 1, sizeof host, NULL, &memory, &err))
        return fprintf(stderr, "%s\n", err.message), 1;

    ops_const_float32_1d x = { memory, { N }, NULL };
    ops_float32_1d y = { (float *)memory + N, { N }, NULL };
    if (tile_copy(device, memory, host, sizeof host, NULL, &err) ||
        ops_const_launch_saxpy(&ops, tile_default_grid(), 2.0f, x, y, NULL, &err) ||
        tile_copy(device, host, memory, sizeof host, NULL, &err))
        return fprintf(stderr, "%s\n", err.message), 1;
    printf("y = %g %g %g ... %g\n", host[1][0], host[1][1], host[1][2], host[1][N - 1]);

    tile_free(device, memory, NULL);
    ops_free(&ops);
    tile_device_close(device);
    return 0;
}

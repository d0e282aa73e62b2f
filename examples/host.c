/* cc host.c $(pkg-config --cflags --libs tile) && ./a.out */
#include <stdio.h>
#include <tile.h>

static const char source[] = "kernel powers(out, P: Constant[int]):\n    store(out, 0, arange(8, dtype=int32) ** P)\n";

int main(void)
{
    tile_error err;
    tile_device *device = NULL;
    tile_module *module = NULL;
    void *out = NULL;
    int32_t cubes[8];
    int failed = tile_device_open(NULL, NULL, &device, &err) || tile_alloc(device, 8, 4, NULL, &out, &err) ||
                 tile_module_load_data(device, source, strlen(source), NULL, &module, &err);
    tile_arg args[] = { tile_vector(out, TILE_INT32, 8), tile_int(3) };
    failed = failed || tile_launch(tile_module_kernel_at(module, 0), tile_default_grid(), args, 2, NULL, &err) ||
             tile_copy(device, cubes, out, sizeof cubes, NULL, &err);
    for (int i = 0; !failed && i < 8; i++)
        printf("%d cubed is %d\n", i, cubes[i]);
    tile_free(device, out, NULL);
    tile_module_free(module);
    tile_device_close(device);
    return failed && fprintf(stderr, "%s\n", err.message);
}

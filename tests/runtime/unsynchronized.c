/* Makes the calls that its arguments name, never tile_synchronize, and prints how each ends. */
#include <stdio.h>
#include <tile.h>
#include <unistd.h>

static const char source[] = "kernel asserts(n: int, LIMIT: Constant[int]):\n"
                             "    assert n < LIMIT\n"
                             "kernel plain():\n"
                             "    pass\n";

static tile_status take_step(tile_device *device, tile_module *module, const char *step, tile_error *err)
{
    static int limit = 1;
    tile_launch_opts opts = { .size = sizeof opts, .stream = strcmp(step, "capture") == 0 ? (void *)4 : NULL };
    if (strcmp(step, "check") == 0 || strcmp(step, "wait") == 0)
        return tile_device_check(device, strcmp(step, "wait") == 0, err);
    if (strcmp(step, "sleep") == 0)
        return usleep(10000) == 0 ? TILE_OK : TILE_EIO;
    if (strcmp(step, "p") == 0 || opts.stream)
        return tile_launch(tile_module_kernel_at(module, 1), tile_default_grid(), NULL, 0, &opts, err);
    limit += strcmp(step, "new") == 0;
    tile_arg args[] = { tile_int(0), tile_int(limit) };
    return tile_launch(tile_module_kernel_at(module, 0), tile_default_grid(), args, 2, NULL, err);
}

int main(int count, char **steps)
{
    tile_device *device;
    tile_module *module;
    tile_error err;
    if (tile_device_open("cuda", NULL, &device, &err) ||
        tile_module_load_data(device, source, strlen(source), NULL, &module, &err)) {
        puts(err.message);
        return 1;
    }
    for (int i = 1; i < count; i++) {
        tile_status status = take_step(device, module, steps[i], &err);
        puts(status == TILE_OK ? "ok" : status == TILE_EASSERT ? "assert" : "other");
        if (status != TILE_OK)
            (void)fprintf(stderr, "%s\n", err.message);
    }
    tile_module_free(module);
    tile_device_close(device);
    return 0;
}

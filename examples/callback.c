/* A kernel on the CPU calls back into its host: once for each element, then with a whole array.
 * cc callback.c $(pkg-config --cflags --libs tile) && ./a.out */
#include <stdio.h>
#include <tile.h>

static const char source[] = "extern def days_in(month: int32) -> int32\n"
                             "extern def show(values: Array[int32, 1])\n"
                             "kernel month_ends(out):\n"
                             "    store(out, 0, cumsum(days_in(arange(16, dtype=int32))))\n"
                             "    show(out)\n";

enum { MONTHS = 12 };

static int32_t days_in(int32_t month)
{
    static const int32_t days[MONTHS] = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };
    return month < MONTHS ? days[month] : 0;
}

static void show(const tile_arg *values)
{
    const int32_t *data = values->as.array.data;
    for (int64_t i = 0; i < values->as.array.shape[0]; i++)
        printf("%d\n", data[i * values->as.array.strides[0]]);
}

int main(void)
{
    tile_error err;
    tile_device *device = NULL;
    tile_module *module = NULL;
    int32_t ends[MONTHS];
    tile_arg out = tile_vector(ends, TILE_INT32, MONTHS);
    int failed = tile_device_open("cpu", NULL, &device, &err) ||
                 tile_module_load_data(device, source, strlen(source), NULL, &module, &err) ||
                 tile_module_bind(module, "days_in", (tile_callback)days_in, &err) ||
                 tile_module_bind(module, "show", (tile_callback)show, &err) ||
                 tile_launch(tile_module_kernel_at(module, 0), tile_default_grid(), &out, 1, NULL, &err) ||
                 tile_synchronize(device, NULL, &err);
    tile_module_free(module);
    tile_device_close(device);
    return failed && fprintf(stderr, "%s\n", err.message);
}

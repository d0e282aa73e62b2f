#include "tests/api/host.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_MODULES = 64 };

tile_device *device;
char cache_folder[PATH_MAX / 2];
char printed[4096];
_Thread_local tile_error err;

static const char *device_name;
static tile_module *modules[MAX_MODULES];
static int module_count;

static void collect_output(void *context, const char *text, size_t length)
{
    size_t used = strlen(context);
    snprintf((char *)context + used, sizeof printed - used, "%.*s", (int)length, text);
}

tile_device *open_another(size_t max_instances)
{
    const char *target = device_name ? NULL : getenv("TILE_TEST_TARGET");
    tile_device_opts opts = { sizeof opts,    target && *target ? target : NULL,
                              cache_folder,   max_instances,
                              collect_output, printed };
    tile_device *opened;
    OK(tile_device_open(device_name, &opts, &opened, &err));
    return opened;
}

static void close_device(void)
{
    while (module_count)
        tile_module_free(modules[--module_count]);
    tile_device_close(device);
}

void reopen(size_t max_instances)
{
    tile_device *opened = open_another(max_instances);
    close_device();
    device = opened;
}

static void set_up(void)
{
    snprintf(cache_folder, sizeof cache_folder, "%s/tile-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    ck_assert_ptr_nonnull(mkdtemp(cache_folder));
    *printed = '\0';
    device = open_another(0);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void tear_down(void)
{
    close_device();
    nftw(cache_folder, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

void use_device(TCase *tests, const char *name)
{
    device_name = name;
    tcase_add_checked_fixture(tests, set_up, tear_down);
}

bool device_is(const char *name)
{
    return strncmp(tile_device_name(device), name, strlen(name)) == 0;
}

static tile_module *load(const void *bytes, size_t size, const tile_module_opts *opts)
{
    ck_assert_int_lt(module_count, MAX_MODULES);
    OK(tile_module_load_data(device, bytes, size, opts, &modules[module_count], &err));
    return modules[module_count++];
}

tile_module *load_with(const char *source, const tile_module_opts *opts)
{
    return load(source, strlen(source), opts);
}

tile_module *load_bytes(const void *bytes, size_t size)
{
    return load(bytes, size, NULL);
}

tile_kernel *kernel_in(tile_module *module, const char *name)
{
    tile_kernel *kernel;
    OK(tile_module_kernel(module, name, &kernel, &err));
    return kernel;
}

tile_kernel *load_kernel(const char *source)
{
    return kernel_in(load_with(source, NULL), NULL);
}

tile_arg ints(int64_t count, const int32_t *values)
{
    void *memory;
    tile_alloc_opts opts = { .size = sizeof opts, .zeroed = 1 };
    OK(tile_alloc(device, count, sizeof *values, &opts, &memory, &err));
    if (values)
        OK(tile_copy(device, memory, values, count * sizeof *values, NULL, &err));
    return tile_vector(memory, TILE_INT32, count);
}

int32_t int_at(tile_arg vector, int64_t index)
{
    int32_t value;
    OK(tile_copy(device, &value, (int32_t *)vector.as.array.data + index, sizeof value, NULL, &err));
    return value;
}

float float_at(tile_arg vector, int64_t index)
{
    int32_t bits = int_at(vector, index);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

tile_arg slice(tile_arg vector, int64_t start, int64_t count)
{
    return tile_vector((int32_t *)vector.as.array.data + start, vector.as.array.dtype, count);
}

tile_arg as_floats(tile_arg vector)
{
    vector.as.array.dtype = TILE_FLOAT32;
    return vector;
}

tile_stats stats(void)
{
    tile_stats now = { .size = sizeof now };
    tile_device_stats(device, &now);
    return now;
}

void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    fputs(text, file);
    ck_assert_int_eq(fclose(file), 0);
}

const char *scratch_path(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", cache_folder, name);
    return path;
}

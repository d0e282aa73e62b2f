/* What the tests of tile.h share. Each function fails the test on an error. */
#ifndef TILE_TESTS_HOST_H
#define TILE_TESTS_HOST_H

#include "runtime/tile.h"
#include "tests/unit/unit.h"

#include <stdbool.h>

/* These are set up afresh for each test of a program that calls use_device. */
extern tile_device *device;
extern char cache_folder[];
extern char printed[4096];
extern _Thread_local tile_error err;

/* `name` is NULL for the device under test. */
void use_device(TCase *tests, const char *name);
/* Like `device` but for `max_instances`, with the same disk cache. */
tile_device *open_another(size_t max_instances);
/* Frees all that the test has loaded and allocated, and opens the device again. */
void reopen(size_t max_instances);
bool device_is(const char *name);

/* The test's end frees what these three give. */
tile_module *load_with(const char *source, const tile_module_opts *opts);
tile_module *load_bytes(const void *bytes, size_t size);
/* A vector of int32 on the device; zeros if `values` is NULL. */
tile_arg ints(int64_t count, const int32_t *values);

tile_kernel *kernel_in(tile_module *module, const char *name);
tile_kernel *load_kernel(const char *source);
/* Of a vector of int32 or float32. */
int32_t int_at(tile_arg vector, int64_t index);
float float_at(tile_arg vector, int64_t index);
/* vector[start:start + count] */
tile_arg slice(tile_arg vector, int64_t start, int64_t count);
tile_arg as_floats(tile_arg vector);
tile_stats stats(void);
void write_file(const char *path, const char *text);
/* A path in `cache_folder`, valid until the next call. */
const char *scratch_path(const char *name);

#define OK(call) ck_assert_msg((call) == TILE_OK, "%s: %s", #call, err.message)
#define REFUSED(call, wanted, text)                                                                                    \
    do {                                                                                                               \
        tile_status status_ = (call);                                                                                  \
        ck_assert_msg(status_ == (wanted) && err.status == (wanted) && strstr(err.message, text), "%s gave %d: %s",    \
                      #call, status_, status_ ? err.message : "");                                                     \
    } while (0)

#define ARGS(...) (tile_arg[]){ __VA_ARGS__ }, sizeof((tile_arg[]){ __VA_ARGS__ }) / sizeof(tile_arg)
#define LAUNCH(kernel, ...) tile_launch(kernel, tile_default_grid(), ARGS(__VA_ARGS__), NULL, &err)
#define RUN(kernel, ...) OK(LAUNCH(kernel, __VA_ARGS__))
#define STATS_ARE(compiles, disk, memory)                                                                              \
    ck_assert_msg(stats().compiled == (compiles) && stats().disk_hits == (disk) && stats().memory_hits == (memory),    \
                  "compiled=%d disk_hits=%d memory_hits=%d", (int)stats().compiled, (int)stats().disk_hits,            \
                  (int)stats().memory_hits)

#endif

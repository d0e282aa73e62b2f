/* On the CPU a wait for a later block is an error, and no other wait is. That takes seconds to report, so each test
 * runs all its kernels at once, each on a device with two threads of its own. */
#include "tests/api/host.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { BLOCKS = 32, KERNELS = 6, LONG_WAIT_SECONDS = 8 };

struct run {
    pthread_t thread;
    size_t kernel;
    _Atomic int32_t flags[BLOCKS + 4];
    int32_t out[BLOCKS];
    tile_status status;
    tile_error err;
};

static void *launch(void *context)
{
    struct run *run = context;
    tile_device *own = open_another(0);
    tile_module *module;
    OK(tile_module_load(own, "tests/api/waiting.tile", NULL, &module, &err));
    tile_arg flags = tile_vector((void *)run->flags, TILE_INT32, BLOCKS + 4);
    run->status = tile_launch(tile_module_kernel_at(module, run->kernel), tile_blocks(BLOCKS, 1, 1),
                              ARGS(flags, tile_vector(run->out, TILE_INT32, BLOCKS)), NULL, &run->err);
    tile_module_free(module);
    tile_device_close(own);
    return NULL;
}

static void start_all(struct run *runs, size_t first)
{
    setenv("TILE_NUM_THREADS", "2", true);
    for (size_t i = 0; i < KERNELS; i++) {
        runs[i].kernel = first + i;
        ck_assert_int_eq(pthread_create(&runs[i].thread, NULL, launch, &runs[i]), 0);
    }
}

START_TEST(a_wait_for_a_later_block_is_an_error)
{
    static struct run runs[KERNELS];
    start_all(runs, 0);
    for (struct run *run = runs; run < runs + KERNELS; run++) {
        pthread_join(run->thread, NULL);
        ck_assert_msg(run->status == TILE_EDEVICE && strstr(run->err.message, "deadlock: block (") &&
                          strstr(run->err.message, "Wait only for earlier blocks"),
                      "kernel %zu: %s", run->kernel, run->err.message);
    }
}

START_TEST(a_long_wait_or_long_work_is_not)
{
    static struct run runs[KERNELS];
    start_all(runs, KERNELS);
    sleep(LONG_WAIT_SECONDS);
    for (struct run *run = runs; run < runs + KERNELS; run++) {
        run->flags[0] = 1;
        pthread_join(run->thread, NULL);
        ck_assert_msg(run->status == TILE_OK, "kernel %zu: %s", run->kernel, run->err.message);
        for (int block = 0; block < BLOCKS; block++)
            ck_assert_int_eq(run->out[block], 1);
    }
}

void add_tests(TCase *tests)
{
    const char *name = getenv("TILE_DEVICE");
    if (name && strcmp(name, "cpu") != 0)
        exit(77);
    use_device(tests, "cpu");
    tcase_add_test(tests, a_wait_for_a_later_block_is_an_error);
    tcase_add_test(tests, a_long_wait_or_long_work_is_not);
}

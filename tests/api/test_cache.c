/* What counts as the same code, in memory and on disk. */
#include "tests/api/host.h"

#include <pthread.h>
#include <stdio.h>

static const char scale_source[] = "FACTOR = 3\n"
                                   "kernel k(x, out, add: Constant[int] = 0):\n"
                                   "    store(out, 0, load(x, 0, 4) * FACTOR + add)\n";

static int32_t scaled(tile_kernel *kernel, int add)
{
    tile_arg out = ints(4, NULL);
    RUN(kernel, ints(4, (int32_t[]){ 0, 0, 0, 5 }), out, tile_int(add));
    return int_at(out, 3);
}

START_TEST(the_same_code_hits)
{
    ck_assert_int_eq(scaled(load_kernel(scale_source), 0), 15);
    ck_assert_int_eq(stats().entries, 1);
    tile_kernel *reworded = load_kernel("# Not the same text.\n"
                                        "kernel k(a, b, c: Constant[int]):\n"
                                        "    t = load(a, 0, 4)\n"
                                        "    store(b, 0, t * (1 + 2) + c)\n");
    ck_assert_int_eq(scaled(reworded, 0), 15);
    write_file(scratch_path("scale.tile"), scale_source);
    for (int i = 0; i < 3; i++) {
        tile_module *module;
        OK(tile_module_load(device, scratch_path("scale.tile"), NULL, &module, &err));
        ck_assert_int_eq(scaled(kernel_in(module, "k"), 0), 15);
        tile_module_free(module);
    }
    RUN(reworded, ints(4000, NULL), ints(8, NULL), tile_int(0));
    STATS_ARE(1, 0, 5);
    ck_assert_int_eq(stats().entries, 1);
}

START_TEST(other_code_misses)
{
    tile_kernel *kernel = load_kernel(scale_source);
    ck_assert_int_eq(scaled(kernel, 0), 15);
    ck_assert_int_eq(scaled(kernel, 1), 16);
    ck_assert_str_eq(stats().last_miss, "k: new instance for add=1 (was 0)");
    RUN(kernel, ints(4, NULL), as_floats(ints(4, NULL)), tile_int(1));
    ck_assert_str_eq(stats().last_miss, "k: new instance for out=float32[:] (was int32[:])");
    tile_module_opts opts = { .size = sizeof opts, .defines = (const char *[]){ "FACTOR=4" }, .ndefines = 1 };
    ck_assert_int_eq(scaled(kernel_in(load_with(scale_source, &opts), NULL), 0), 20);
    STATS_ARE(4, 0, 0);

    opts =
        (tile_module_opts){ .size = sizeof opts, .include_dirs = (const char *[]){ cache_folder }, .ninclude_dirs = 1 };
    for (int factor = 6; factor <= 7; factor++) {
        char helper[64];
        snprintf(helper, sizeof helper, "def f(x):\n    return x * %d\n", factor);
        write_file(scratch_path("helper.tile"), helper);
        tile_module *module =
            load_with("from helper import f\nkernel k(x, out, n):\n    store(out, 0, f(load(x, 0, 4)))\n", &opts);
        ck_assert_int_eq(scaled(kernel_in(module, NULL), 0), 5 * factor);
    }
    STATS_ARE(6, 0, 0);
}

START_TEST(the_disk_hits_whatever_came_before)
{
    scaled(load_kernel(scale_source), 1);
    scaled(load_kernel(scale_source), 2);
    reopen(0);
    ck_assert_int_eq(scaled(load_kernel(scale_source), 2), 17);
    STATS_ARE(0, 1, 0);

    tile_buffer listing;
    OK(tile_cache_list(device, &listing, &err));
    ck_assert_ptr_nonnull(strstr(listing.data, "k x=int32[:] out=int32[:] add=1\n"));
    tile_buffer_free(&listing);
    OK(tile_cache_clear(device, &err));
    ck_assert_int_eq(scaled(load_kernel(scale_source), 1), 16);
    STATS_ARE(1, 1, 0);
}

enum { THREADS = 8 };

struct racer {
    pthread_barrier_t *start;
    tile_kernel *kernel;
    tile_arg args[2];
    tile_status status;
};

static void *race(void *context)
{
    struct racer *racer = context;
    pthread_barrier_wait(racer->start);
    racer->status = tile_launch(racer->kernel, tile_default_grid(), racer->args, 2, NULL, NULL);
    return NULL;
}

START_TEST(threads_that_miss_together_compile_once)
{
    tile_kernel *kernels[] = { load_kernel(scale_source), load_kernel(scale_source) };
    pthread_barrier_t start;
    pthread_t threads[THREADS];
    struct racer racers[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        racers[i] =
            (struct racer){ &start, kernels[i % 2], { ints(4, (int32_t[]){ i, i, i, i }), ints(4, NULL) }, TILE_EARG };
        ck_assert_int_eq(pthread_create(&threads[i], NULL, race, &racers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_int_eq(racers[i].status, TILE_OK);
        ck_assert_int_eq(int_at(racers[i].args[1], 3), 3 * i);
    }
    STATS_ARE(1, 0, THREADS - 1);
}

START_TEST(queued_work_outlives_its_module)
{
    tile_arg out = ints(4, NULL), x = ints(4, (int32_t[]){ 1, 2, 3, 4 });
    tile_device *other = open_another(0);
    tile_module *module;
    OK(tile_module_load_data(other, scale_source, strlen(scale_source), NULL, &module, &err));
    tile_device_close(other);
    RUN(kernel_in(module, NULL), x, out);
    tile_module_free(module);
    ck_assert_int_eq(int_at(out, 3), 12);
}

void add_tests(TCase *tests)
{
    use_device(tests, NULL);
    tcase_add_test(tests, the_same_code_hits);
    tcase_add_test(tests, other_code_misses);
    tcase_add_test(tests, the_disk_hits_whatever_came_before);
    tcase_add_test(tests, threads_that_miss_together_compile_once);
    tcase_add_test(tests, queued_work_outlives_its_module);
}

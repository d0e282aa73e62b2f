/* Only one candidate here both compiles and agrees with the defaults, so no test depends on a time. */
#include "tests/api/host.h"

#include <stdlib.h>

static const char source[] = "@tune(N=(0, 8, 16), num_warps=(4,))\n"
                             "@grid(cdiv(x.shape[0], N))\n"
                             "kernel bump(x, by: Constant[int] = 1, N: Constant[int] = 4):\n"
                             "    if N == 4:\n"
                             "        print('defaults')\n"
                             "    store(x, bid(0), load(x, bid(0), N) + (by if N != 16 else -by))\n";

static void count_progress(void *context, size_t done, size_t total)
{
    ck_assert(done == ++*(size_t *)context && total == 3);
}

static bool uses_defaults(tile_kernel *kernel, const tile_arg *args, size_t nargs)
{
    *printed = '\0';
    OK(tile_launch(kernel, tile_default_grid(), args, nargs, NULL, &err));
    OK(tile_synchronize(device, NULL, &err));
    return *printed;
}

START_TEST(skips_rejects_and_leaves_one_launch)
{
    tile_kernel *kernel = load_kernel(source);
    tile_arg x = ints(32, NULL);
    size_t done = 0;
    tile_tune_opts opts = { .size = sizeof opts, .progress = count_progress, .progress_context = &done };
    tile_buffer table;
    OK(tile_tune(kernel, tile_default_grid(), &x, 1, &opts, &table, &err));
    ck_assert_msg(strstr(table.data, "N=0 num_warps=4   skipped: ") && strstr(table.data, "  best\n") &&
                      strstr(table.data, "N=16 num_warps=4  rejected: its results disagree"),
                  "%s", table.data);
    ck_assert(done == 3 && int_at(x, 0) == 1 && int_at(x, 31) == 1);
    tile_buffer_free(&table);
    REFUSED(tile_tune(kernel, tile_default_grid(),
                      ARGS(x, tile_int(1), tile_int(8), tile_named("num_warps", tile_int(4))), NULL, NULL, &err),
            TILE_EARG, "nothing to tune");
}

START_TEST(remembers_by_size_class)
{
    static const char lacking[] = "@tune(N=(0, 8))\n"
                                  "@grid(cdiv(x.shape[0], N))\n"
                                  "kernel k(x, by: Constant[int] = 1, N: Constant[int] = 4):\n"
                                  "    if N == 4:\n"
                                  "        print('defaults')\n"
                                  "        assert x.shape[0] != 32\n"
                                  "    store(x, bid(0), load(x, bid(0), N) + by)\n";
    tile_kernel *kernel = load_kernel(lacking);
    ck_assert(uses_defaults(kernel, ARGS(ints(24, NULL))));
    OK(tile_tune(kernel, tile_default_grid(), ARGS(ints(32, NULL)), NULL, NULL, &err));
    for (int round = 0; round < 2; round++) {
        tile_arg x = ints(64, NULL);
        ck_assert(!uses_defaults(kernel, ARGS(slice(x, 0, 24))));
        ck_assert_int_eq(int_at(x, 23), 1);
        ck_assert(uses_defaults(kernel, ARGS(x)));
        ck_assert(uses_defaults(kernel, ARGS(slice(x, 0, 24), tile_int(2))));
        ck_assert(uses_defaults(kernel, ARGS(slice(x, 0, 24), tile_int(1), tile_int(4))));
        reopen(0);
        kernel = load_kernel(lacking);
    }
}

/* The defaults fail on 31 elements, so the one candidate wins. */
static const char halving[] = "@tune(N=(8,))\n"
                              "@grid(cdiv(x.shape[0], N))\n"
                              "kernel k(x, N: Constant[int] = 16):\n"
                              "    assert N == 8 or x.shape[0] != 31\n"
                              "    if bid(0) == 0:\n"
                              "        print(N)\n"
                              "    store(x, bid(0), full(N, 7, int32))\n";

static long tile_size_on(tile_kernel *kernel, tile_grid grid, tile_arg x)
{
    *printed = '\0';
    OK(tile_launch(kernel, grid, &x, 1, NULL, &err));
    OK(tile_synchronize(device, NULL, &err));
    return strtol(printed, NULL, 10);
}

START_TEST(a_callers_grid_keeps_the_constants_that_it_suits)
{
    tile_kernel *kernel = load_kernel(halving);
    tile_arg x = ints(30, NULL);
    for (int round = 0; round < 4; round++)
        ck_assert_int_eq(tile_size_on(kernel, tile_default_grid(), x), 16);
    OK(tile_tune(kernel, tile_default_grid(), ARGS(ints(31, NULL)), NULL, NULL, &err));
    for (int round = 0; round < 4; round++) {
        ck_assert_int_eq(tile_size_on(kernel, tile_blocks(2, 1, 1), x), 16);
        ck_assert_int_eq(tile_size_on(kernel, tile_blocks(4, 1, 1), x), 8);
        ck_assert_int_eq(tile_size_on(kernel, tile_default_grid(), x), 8);
    }
}

START_TEST(a_winner_on_a_callers_grid_serves_that_grid)
{
    tile_kernel *kernel = load_kernel(halving);
    tile_arg x = ints(30, NULL);
    OK(tile_tune(kernel, tile_blocks(5, 1, 1), ARGS(ints(31, NULL)), NULL, NULL, &err));
    ck_assert_int_eq(tile_size_on(kernel, tile_blocks(5, 1, 1), x), 8);
    ck_assert_int_eq(tile_size_on(kernel, tile_blocks(2, 1, 1), x), 16);
    ck_assert_int_eq(tile_size_on(kernel, tile_default_grid(), x), 16);
}

START_TEST(a_winner_that_does_not_compile_gives_way_to_the_defaults)
{
    tile_kernel *kernel = load_kernel("@tune(N=(8,))\n"
                                      "kernel k(x, N: Constant[int] = 16, LENGTH: Constant[int] = x.shape[0]):\n"
                                      "    assert N == 8 or x.shape[0] != 31\n"
                                      "    print(N)\n"
                                      "    store(x, 0, full(0 if N == 8 and LENGTH == 29 else 4, 1, int32))\n");
    tile_arg x = ints(31, NULL);
    OK(tile_tune(kernel, tile_default_grid(), &x, 1, NULL, NULL, &err));
    OK(tile_compile(kernel, ARGS(slice(x, 0, 29)), NULL, &err));
    for (int round = 0; round < 4; round++) {
        ck_assert_int_eq(tile_size_on(kernel, tile_default_grid(), slice(x, 0, 29)), 16);
        ck_assert_int_eq(tile_size_on(kernel, tile_default_grid(), slice(x, 0, 30)), 8);
    }
    REFUSED(LAUNCH(kernel, slice(x, 0, 29), tile_int(8)), TILE_ECOMPILE, "positive integer");
}

static const char copying[] = "@tune(N=(4,))\n"
                              "kernel k(x, out, N: Constant[int] = 8):\n"
                              "    store(out, 0, load(x, 0, N) * 2)\n";

static bool is_rejected(const tile_arg *args, size_t nargs)
{
    tile_buffer table;
    OK(tile_tune(load_kernel(copying), tile_blocks(1, 1, 1), args, nargs, NULL, &table, &err));
    bool rejected = strstr(table.data, "rejected: its results disagree");
    tile_buffer_free(&table);
    return rejected;
}

START_TEST(an_output_that_is_right_already_hides_nothing)
{
    tile_arg x = ints(8, NULL), out = ints(16, (int32_t[16]){ [15] = 7 });
    ck_assert(is_rejected(ARGS(x, out)));
    ck_assert(is_rejected(ARGS(as_floats(x), as_floats(out))));
    ck_assert(is_rejected(ARGS(x, tile_array(out.as.array.data, TILE_INT32, 1, (int64_t[]){ 8 }, (int64_t[]){ 2 }))));
    ck_assert(!is_rejected(ARGS(x, slice(out, 0, 4))));
    for (int i = 0; i < 16; i++)
        ck_assert_int_eq(int_at(out, i), i == 15 ? 7 : 0);
}

START_TEST(times_launches)
{
    tile_arg x = ints(8, NULL);
    tile_timing timing = { .size = sizeof timing };
    OK(tile_time(load_kernel(source), tile_default_grid(), ARGS(x, tile_int(1), tile_int(8)), NULL, &timing, &err));
    ck_assert(timing.fastest > 0 && timing.fastest <= timing.median && timing.median <= timing.slowest);
    ck_assert(timing.runs >= 3 && int_at(x, 7) == 1);

    tile_kernel *kernel = load_kernel("kernel k(x, out, counts):\n"
                                      "    store(out, 0, load(x, 0, 4) + 1)\n"
                                      "    atomic_add(counts[1], 0, 5)\n");
    tile_arg counts[] = { ints(1, NULL), ints(1, NULL) };
    OK(tile_time(kernel, tile_default_grid(), ARGS(x, x, tile_list(counts, 2)), NULL, &timing, &err));
    ck_assert(int_at(x, 3) == 2 && int_at(x, 4) == 1 && int_at(counts[1], 0) == 5);
}

void add_tests(TCase *tests)
{
    use_device(tests, NULL);
    tcase_add_test(tests, skips_rejects_and_leaves_one_launch);
    tcase_add_test(tests, remembers_by_size_class);
    tcase_add_test(tests, a_callers_grid_keeps_the_constants_that_it_suits);
    tcase_add_test(tests, a_winner_on_a_callers_grid_serves_that_grid);
    tcase_add_test(tests, a_winner_that_does_not_compile_gives_way_to_the_defaults);
    tcase_add_test(tests, an_output_that_is_right_already_hides_nothing);
    tcase_add_test(tests, times_launches);
}

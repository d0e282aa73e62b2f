/* A tuning result never changes what a launch computes. In each kernel the defaults fail when `tuning` is set, so the
 * one candidate wins whatever the times are. */
#include "tests/api/host.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT = 8, ROUNDS = 4 }; /* the last round takes the short cut */

static tile_kernel *load_tunable(int candidate, const char *grid, const char *parameters, const char *body)
{
    char source[1024];
    snprintf(source, sizeof source,
             "def exactly(n, N):\n"
             "    assert n %% N == 0\n"
             "    return n // N\n"
             "@tune(N=(%d,))\n"
             "@grid(%s)\n"
             "kernel k(tuning: int, %s, N: Constant[int] = %d):\n"
             "    assert not tuning or N != %d\n"
             "    if bid(0) == 0:\n"
             "        print(N)\n"
             "    %s\n",
             candidate, grid, parameters, DEFAULT, DEFAULT, body);
    return load_kernel(source);
}

#define TUNE(kernel, ...) OK(tile_tune(kernel, tile_default_grid(), ARGS(tile_int(1), __VA_ARGS__), NULL, NULL, &err))
#define N_ON(kernel, grid, ...) n_of_launch(kernel, grid, ARGS(tile_int(0), __VA_ARGS__))
#define N_OF(kernel, ...) N_ON(kernel, tile_default_grid(), __VA_ARGS__)

/* Only the launch itself may print. */
static long n_of_launch(tile_kernel *kernel, tile_grid grid, const tile_arg *args, size_t nargs)
{
    char *end;
    *printed = '\0';
    OK(tile_launch(kernel, grid, args, nargs, NULL, &err));
    OK(tile_synchronize(device, NULL, &err));
    long n = strtol(printed, &end, 10);
    ck_assert_str_eq(end, "\n");
    return n;
}

static tile_arg filled(int count, int32_t value)
{
    int32_t values[256];
    for (int i = 0; i < count; i++)
        values[i] = value;
    return ints(count, values);
}

static const char increment[] = "store(x, bid(0), load(x, bid(0), N) + 1)";

START_TEST(another_size_in_the_class)
{
    static const char *const grids[] = { "x.shape[0] // N", "exactly(x.shape[0], N)" };
    tile_kernel *kernel = load_tunable(32, grids[_i], "x", increment);
    TUNE(kernel, ints(128, NULL));
    for (int stored = 0; stored < 2; stored++) {
        tile_arg uneven = ints(120, NULL), even = ints(96, NULL);
        OK(tile_compile(kernel, ARGS(tile_int(0), uneven), NULL, &err));
        for (int round = 1; round <= ROUNDS; round++) {
            ck_assert(N_OF(kernel, uneven) == DEFAULT && int_at(uneven, 0) == round && int_at(uneven, 119) == round);
            ck_assert(N_OF(kernel, even) == 32 && int_at(even, 0) == round && int_at(even, 95) == round);
        }
        reopen(0);
        kernel = load_tunable(32, grids[_i], "x", increment);
    }
}

START_TEST(another_scalar)
{
    tile_kernel *kernel =
        load_tunable(4, "1", "x, out, n", "store(out, 0, sum(where(arange(N, dtype=int32) < n, load(x, 0, N), 0)))");
    tile_arg x = filled(8, 1), out = ints(1, NULL);
    TUNE(kernel, x, out, tile_int(3));
    for (int round = 0; round < ROUNDS; round++) {
        ck_assert(N_OF(kernel, x, out, tile_int(3)) == 4 && int_at(out, 0) == 3);
        ck_assert(N_OF(kernel, x, out, tile_int(7)) == DEFAULT && int_at(out, 0) == 7);
    }
    for (int n = 40; n >= 0; n--) { /* more than are tried */
        N_OF(kernel, x, out, tile_int(n));
        ck_assert_int_eq(int_at(out, 0), n < 8 ? n : 8);
    }
}

/* Each is tuned, and first launched, on contents for which the two agree. */
START_TEST(other_contents)
{
    static const char *const bodies[] = {
        "store(out, 0, sum(load(x, 0, N)))",
        "store(out, 0, int32(sum(load(x, 0, N).astype(float32))))",
        "store(out, 0, sum(where(arange(N, dtype=int32) < 8 * load(x, 0, ()), 1, 0)))",
        "if load(x, 0, ()):\n        store(out, 0, sum(load(x, 0, N)))",
    };
    tile_kernel *kernel = load_tunable(4, "1", "x, out", bodies[_i]);
    tile_arg zeros = ints(8, NULL), out = ints(1, NULL);
    TUNE(kernel, zeros, out);
    for (int round = 0; round < ROUNDS; round++)
        N_OF(kernel, zeros, out);
    ck_assert(N_OF(kernel, filled(8, 1), out) == DEFAULT && int_at(out, 0) == 8 && int_at(zeros, 7) == 0);
}

/* The two agree on the first length, and not on the second. */
START_TEST(other_contents_that_steer)
{
    static const struct {
        int candidate, first, second;
        const char *body;
    } cases[] = {
        { 4, 3, 7,
          "if load(n, 0, ()) > 0:\n"
          "        store(out, 0, sum(where(arange(N, dtype=int32) < load(n, 0, ()), load(x, 0, N), 0)))" },
        { 4, 3, 7,
          "total = 0\n"
          "    for i in range(load(n, 0, ())):\n"
          "        total += load(x, 0, N)[i]\n"
          "    store(out, 0, total)" },
        { 16, 32, 24,
          "total = 0\n"
          "    for i in range(load(n, 0, ()) // N):\n"
          "        total += sum(load(x, i, N))\n"
          "    store(out, 0, total)" },
    };
    tile_kernel *kernel = load_tunable(cases[_i].candidate, "1", "x, n, out", cases[_i].body);
    tile_arg x = filled(32, 1), n = filled(1, cases[_i].first), out = ints(1, NULL);
    TUNE(kernel, x, n, out);
    N_OF(kernel, x, n, out);
    ck_assert_int_eq(N_OF(kernel, x, filled(1, cases[_i].second), out), DEFAULT);
    ck_assert_int_eq(int_at(out, 0), cases[_i].second);
}

START_TEST(a_sound_winner_serves_any_length)
{
    tile_kernel *kernel = load_tunable(16, "1", "x, n, out",
                                       "total = 0\n"
                                       "    for i in range(0, load(n, 0, ()), N):\n"
                                       "        inside = i + arange(N, dtype=int32) < load(n, 0, ())\n"
                                       "        total += sum(where(inside, load_at(x, i, N), 0))\n"
                                       "    if load(x, 0, ()) > 0:\n"
                                       "        store(out, 0, total)");
    tile_arg x = filled(32, 1), out = ints(1, NULL);
    TUNE(kernel, x, filled(1, 32), out);
    ck_assert(N_OF(kernel, x, filled(1, 21), out) == 16 && int_at(out, 0) == 21);
}

START_TEST(other_contents_of_floats_in_a_list)
{
    tile_kernel *kernel = load_tunable(4, "1", "xs, out", "store(out, 0, sum(load(xs[len(xs) - 1], 0, N)))");
    tile_arg zeros[] = { as_floats(ints(8, NULL)), as_floats(ints(8, NULL)) }, out = as_floats(ints(1, NULL));
    TUNE(kernel, tile_list(zeros, 2), out);
    N_OF(kernel, tile_list(zeros, 2), out);
    zeros[1] = as_floats(filled(8, 0x3f800000));
    ck_assert(N_OF(kernel, tile_list(zeros, 2), out) == DEFAULT && float_at(out, 0) == 8);
}

/* Random indices would collide or stray, and a random lock would never be free. */
START_TEST(contents_that_steer_are_not_scrambled)
{
    tile_kernel *kernel = load_tunable(4, "2 * 8 // N", "x, places, out, lock",
                                       "while atomic_cas(lock, 0, 0, 1) != 0:\n"
                                       "        pass\n"
                                       "    scatter(out, load(places, bid(0), N), load(x, bid(0), N))\n"
                                       "    atomic_xchg(lock, 0, 0)");
    tile_arg places = ints(16, (int32_t[]){ 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0 });
    tile_arg out = ints(16, NULL), lock = ints(1, NULL);
    TUNE(kernel, ints(16, NULL), places, out, lock);
    ck_assert(N_OF(kernel, filled(16, 3), places, out, lock) == 4 && int_at(out, 0) == 3);
}

START_TEST(arrays_that_overlap)
{
    tile_kernel *kernel = load_tunable(4, "1", "x, out",
                                       "for i in range(8 // N):\n"
                                       "        store(out, i, load(x, i, N) + 1)");
    TUNE(kernel, ints(8, NULL), ints(8, NULL));
    for (int round = 0; round < ROUNDS; round++) {
        tile_arg x = ints(12, NULL);
        ck_assert_int_eq(N_OF(kernel, slice(x, 0, 8), ints(8, NULL)), 4);
        ck_assert(N_OF(kernel, slice(x, 0, 8), slice(x, 0, 8)) == 4 && int_at(x, 7) == 1);
    }
    for (int round = 0; round < ROUNDS; round++) {
        tile_arg x = ints(12, NULL);
        ck_assert(N_OF(kernel, slice(x, 0, 8), slice(x, 4, 8)) == DEFAULT && int_at(x, 11) == 1);
    }
}

START_TEST(an_unchecked_access)
{
    tile_kernel *kernel =
        load_tunable(32, "cdiv(x.shape[0], N)", "x", "store(x, bid(0), full(N, 5, int32), check_bounds=False)");
    tile_arg x = ints(128, NULL);
    TUNE(kernel, ints(128, NULL));
    ck_assert(N_OF(kernel, slice(x, 0, 120)) == DEFAULT && int_at(x, 119) == 5 && int_at(x, 120) == 0);
    ck_assert_int_eq(N_OF(kernel, x), 32);
}

START_TEST(a_grid_that_the_caller_names)
{
    tile_kernel *kernel = load_tunable(32, "x.shape[0] // N", "x", increment);
    tile_arg x = ints(128, NULL), uneven = ints(120, NULL);
    TUNE(kernel, ints(128, NULL));
    ck_assert(N_ON(kernel, tile_blocks(4, 1, 1), x) == DEFAULT && int_at(x, 31) == 1 && int_at(x, 32) == 0);

    tile_compile_info info = { .size = sizeof info };
    OK(tile_compile(kernel, ARGS(tile_int(0), x), &info, &err));
    ck_assert(info.grid.x == 4 && N_ON(kernel, info.grid, x) == 32 && int_at(x, 127) == 1);
    OK(tile_compile(kernel, ARGS(tile_int(0), uneven), &info, &err));
    for (int round = 1; round <= ROUNDS; round++)
        ck_assert(N_ON(kernel, info.grid, uneven) == DEFAULT && int_at(uneven, 119) == round);
}

START_TEST(a_constant_with_no_default)
{
    tile_kernel *kernel = load_kernel("@tune(N=(4,))\n"
                                      "kernel k(tuning: int, x, N: Constant[int]):\n"
                                      "    print(N)\n");
    TUNE(kernel, ints(32, NULL));
    for (int length = 20; length <= 32; length += 4)
        ck_assert_int_eq(N_OF(kernel, ints(length, NULL)), 4);
}

static int notices;

static int32_t notice(void)
{
    return ++notices;
}

START_TEST(the_host_sees_no_validation)
{
    if (!device_is("cpu"))
        return;
    tile_module *module = load_with("extern def notice() -> int32\n"
                                    "@tune(N=(4,))\n"
                                    "kernel k(tuning: int, x, N: Constant[int] = 8):\n"
                                    "    assert not tuning or N == 4\n"
                                    "    print(N)\n"
                                    "    store(x, 0, notice())\n",
                                    NULL);
    tile_buffer table;
    tile_arg x = ints(1, NULL);
    OK(tile_module_bind(module, "notice", (tile_callback)notice, &err));
    OK(tile_tune(kernel_in(module, NULL), tile_default_grid(), ARGS(tile_int(1), x), NULL, &table, &err));
    ck_assert_ptr_nonnull(strstr(table.data, "warning: launches keep the default Constants"));
    tile_buffer_free(&table);
    notices = 0;
    ck_assert(N_OF(kernel_in(module, NULL), x) == DEFAULT && notices == 1);
}

void add_tests(TCase *tests)
{
    use_device(tests, NULL);
    tcase_add_loop_test(tests, another_size_in_the_class, 0, 2);
    tcase_add_test(tests, another_scalar);
    tcase_add_loop_test(tests, other_contents, 0, 4);
    tcase_add_loop_test(tests, other_contents_that_steer, 0, 3);
    tcase_add_test(tests, a_sound_winner_serves_any_length);
    tcase_add_test(tests, other_contents_of_floats_in_a_list);
    tcase_add_test(tests, contents_that_steer_are_not_scrambled);
    tcase_add_test(tests, arrays_that_overlap);
    tcase_add_test(tests, an_unchecked_access);
    tcase_add_test(tests, a_grid_that_the_caller_names);
    tcase_add_test(tests, a_constant_with_no_default);
    tcase_add_test(tests, the_host_sees_no_validation);
}

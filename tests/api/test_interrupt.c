/* The launches here never end by themselves, and the compiles take many times as long as they are given. */
#include "tests/api/host.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_t asker;
static int questions_left;

/* Says yes just once, as a host that takes a pending signal does. */
static int count_down(void *left)
{
    ck_assert(pthread_equal(pthread_self(), asker));
    return --*(int *)left == 0;
}

static void interrupt_after(int questions)
{
    asker = pthread_self();
    questions_left = questions;
    tile_set_interrupt(count_down, &questions_left);
}

#define INTERRUPTED(call) REFUSED(call, TILE_EINTERRUPT, "interrupted")

static void check_usable(void)
{
    tile_arg x = ints(4, NULL);
    RUN(load_kernel("kernel k(x):\n    store(x, 0, arange(4, dtype=int32))\n"), x);
    ck_assert_int_eq(int_at(x, 3), 3);
}

static const struct {
    const char *source;
    int64_t blocks;
} endless[] = {
    { "kernel k(x):\n"
      "    v = load(x, 0, ())\n"
      "    while v != 1:\n"
      "        v += 2\n"
      "    store(x, 0, v)\n",
      1 },
    { "kernel k(x):\n"
      "    v = load(x, 0, 4)\n"
      "    for i in range(2000000000):\n"
      "        for j in range(2000000000):\n"
      "            for k in range(x.shape[0]):\n"
      "                v = v * v + j\n"
      "    store(x, 0, v)\n",
      64 },
    { "kernel k(x):\n" /* the thread that launched has nothing left to do */
      "    v = load(x, 0, ())\n"
      "    for i in range(1000000 if bid(0) == 0 else 0):\n"
      "        v = v * v\n"
      "    while bid(0) == 1 and v != 1:\n"
      "        v += 2\n"
      "    store(x, 1, v)\n",
      2 },
    { "kernel k(x):\n" /* no loop, but 2^47 blocks */
      "    store(x, 0, load(x, 0, 4) + 1)\n",
      0 },
};

START_TEST(a_launch)
{
    tile_kernel *kernel = load_kernel(endless[_i].source);
    tile_grid grid = endless[_i].blocks ? tile_blocks(endless[_i].blocks, 1, 1) : tile_blocks(INT32_MAX, 65535, 1);
    tile_arg x = ints(4, NULL);
    OK(tile_compile(kernel, &x, 1, NULL, &err));
    for (int round = 0; round < 3; round++) { /* the last takes the short cut */
        interrupt_after(2);
        INTERRUPTED(tile_launch(kernel, grid, &x, 1, NULL, &err));
    }
    check_usable();
}

START_TEST(timing_and_tuning_leave_the_arrays)
{
    tile_kernel *kernel = load_kernel("@tune(N=(2, 4))\n"
                                      "kernel k(x, N: Constant[int] = 1):\n"
                                      "    v = load(x, 0, ())\n"
                                      "    store(x, 0, v + 2)\n"
                                      "    while N == 4 and v != 1:\n"
                                      "        v += 2\n"
                                      "    store(x, 1, v)\n");
    tile_arg x = ints(4, (int32_t[]){ 4, 5, 6, 7 });
    for (int questions = 1; questions < 40; questions *= 3) {
        interrupt_after(questions);
        INTERRUPTED(tile_tune(kernel, tile_default_grid(), &x, 1, NULL, NULL, &err));
        ck_assert(int_at(x, 0) == 4 && int_at(x, 1) == 5);
    }
    tile_timing timing = { .size = sizeof timing };
    interrupt_after(2);
    INTERRUPTED(tile_time(kernel, tile_default_grid(), ARGS(x, tile_int(4)), NULL, &timing, &err));
    RUN(kernel, x);
    ck_assert_int_eq(int_at(x, 0), 6);
}

/* The module goes while the code generator may still be at work on it. */
START_TEST(a_compile)
{
    static const char source[] = "kernel k(x, U: Constant[int]):\n"
                                 "    v = load(x, 0, 64)\n"
                                 "    for i in static_iter(range(U)):\n"
                                 "        v = v * v + sum(v) + load(x, i, 64)\n"
                                 "    store(x, 0, v)\n";
    tile_arg x = ints(64, NULL);
    for (int questions = 1; questions <= 4; questions *= 2) {
        tile_module *module;
        OK(tile_module_load_data(device, source, strlen(source), NULL, &module, &err));
        interrupt_after(questions);
        INTERRUPTED(LAUNCH(kernel_in(module, NULL), x, tile_int(1000)));
        tile_module_free(module);
    }
    check_usable();
    tile_kernel *kernel = load_kernel(source);
    tile_buffer text;
    OK(tile_emit(kernel, ARGS(x, tile_int(1)), TILE_FORMAT_EXPLANATION, &text, &err));
    ck_assert_msg(strncmp(text.data, "with U=1\n", 9) == 0 && text.size > 20, "%s", text.data);
    tile_buffer_free(&text);
}

START_TEST(an_evaluation_while_compiling)
{
    tile_kernel *kernel = load_kernel("def endless(n):\n"
                                      "    while n != 1:\n"
                                      "        n += 2\n"
                                      "    return n\n"
                                      "kernel k(x):\n"
                                      "    store(x, 0, static_eval(endless(0)))\n");
    interrupt_after(2);
    INTERRUPTED(LAUNCH(kernel, ints(1, NULL)));
}

static void forget_interrupts(void)
{
    tile_set_interrupt(NULL, NULL);
}

void add_tests(TCase *tests)
{
    const char *name = getenv("TILE_DEVICE");
    use_device(tests, NULL);
    tcase_add_checked_fixture(tests, forget_interrupts, forget_interrupts);
    tcase_add_test(tests, a_compile);
    tcase_add_test(tests, an_evaluation_while_compiling);
    if (name && strncmp(name, "cuda", strlen("cuda")) == 0) /* nothing stops a running GPU kernel */
        return;
    tcase_add_loop_test(tests, a_launch, 0, sizeof endless / sizeof *endless);
    tcase_add_test(tests, timing_and_tuning_leave_the_arrays);
}

/* Many threads on the same handles. Build with a sanitizer to get the most from this. */
#include "tests/api/host.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { THREADS = 8, LENGTH = 8, STEPS = 3 };

static const char source[] = "@grid(cdiv(x.shape[0], N))\n"
                             "kernel bump(x, by: Constant[int], more, tag: Constant,\n"
                             "            N: Constant[int] = next_power_of_2(x.shape[0])):\n"
                             "    store(x, bid(0), load(x, bid(0), N) + by + more)\n";

struct worker {
    pthread_t thread;
    tile_kernel *kernel;
    int launches, tags;
    bool reloads;
    uint32_t random;
    tile_arg x;
    int32_t expected[LENGTH];
    bool failed;
};

static uint32_t draw(struct worker *worker, uint32_t bound)
{
    worker->random = worker->random * 1664525 + 1013904223;
    return (worker->random >> 12) % bound;
}

static bool launch_one(struct worker *worker, tile_kernel *kernel)
{
    int start = (int)draw(worker, 2), count = start ? 3 : LENGTH, by = (int)draw(worker, STEPS),
        more = (int)draw(worker, 9);
    for (int i = start; i < start + count; i++)
        worker->expected[i] += by + more;
    return LAUNCH(kernel, slice(worker->x, start, count), tile_int(by), tile_int(more),
                  tile_int(draw(worker, worker->tags))) == TILE_OK;
}

static void *work(void *context)
{
    struct worker *worker = context;
    for (int i = 0; i < worker->launches && !worker->failed; i++) {
        tile_module *module = NULL;
        if (worker->reloads && tile_module_load_data(device, source, strlen(source), NULL, &module, &err) != TILE_OK)
            worker->failed = true;
        worker->failed |= !launch_one(worker, module ? tile_module_kernel_at(module, 0) : worker->kernel);
        tile_module_free(module);
    }
    return NULL;
}

static void run_workers(int launches, int tags, bool reloads)
{
    struct worker workers[THREADS];
    tile_kernel *kernel = load_kernel(source);
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){ .kernel = kernel,
                                      .launches = launches / THREADS,
                                      .tags = tags,
                                      .reloads = reloads,
                                      .random = i,
                                      .x = ints(LENGTH, NULL) };
        ck_assert_int_eq(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        ck_assert(!workers[i].failed);
        for (int k = 0; k < LENGTH; k++)
            ck_assert_int_eq(int_at(workers[i].x, k), workers[i].expected[k]);
    }
    STATS_ARE(2 * STEPS, 0, (uint64_t)launches - 2 * STEPS);
}

START_TEST(a_million_mixed_launches)
{
    run_workers(device_is("emu") ? 800 : 1000000, 20, false);
}

START_TEST(while_the_table_is_being_replaced)
{
    reopen(10);
    run_workers(device_is("emu") ? 400 : 4000, 2, false);
}

START_TEST(while_modules_come_and_go)
{
    run_workers(160, 1, true);
}

static atomic_bool holds_next_compile;
static sem_t compiling, may_go_on;

/* libtile calls this to store new code, which is in the middle of a miss. */
__attribute__((visibility("default"))) int mkostemp(char *template, int flags)
{
    if (atomic_exchange(&holds_next_compile, false)) {
        sem_post(&compiling);
        sem_wait(&may_go_on);
    }
    return mkostemps(template, 0, flags);
}

static void *launch_and_miss(void *context)
{
    struct worker *worker = context;
    worker->failed = LAUNCH(worker->kernel, worker->x, tile_int(7), tile_int(0), tile_int(0)) != TILE_OK;
    return NULL;
}

/* If anything here waited for the other thread, the test would never end. */
START_TEST(a_miss_holds_up_no_other_launch)
{
    struct worker slow = { .kernel = load_kernel(source), .x = ints(LENGTH, NULL) };
    tile_arg x = ints(LENGTH, NULL);
    RUN(slow.kernel, x, tile_int(1), tile_int(0), tile_int(0));
    ck_assert(sem_init(&compiling, 0, 0) == 0 && sem_init(&may_go_on, 0, 0) == 0);
    holds_next_compile = true;
    ck_assert_int_eq(pthread_create(&slow.thread, NULL, launch_and_miss, &slow), 0);
    sem_wait(&compiling);

    for (int i = 0; i < 10; i++) /* new values, then repeats */
        RUN(slow.kernel, x, tile_int(1), tile_int(i < 5 ? i : 0), tile_int(0));
    STATS_ARE(1, 0, 10);
    RUN(slow.kernel, x, tile_int(100), tile_int(0), tile_int(0));
    ck_assert(int_at(x, 0) == 121 && int_at(slow.x, 0) == 0);

    sem_post(&may_go_on);
    pthread_join(slow.thread, NULL);
    ck_assert(!slow.failed && int_at(slow.x, 0) == 7);
    STATS_ARE(3, 0, 10);
}

void add_tests(TCase *tests)
{
    use_device(tests, NULL);
    tcase_add_test(tests, a_million_mixed_launches);
    tcase_add_test(tests, while_the_table_is_being_replaced);
    tcase_add_test(tests, while_modules_come_and_go);
    tcase_add_test(tests, a_miss_holds_up_no_other_launch);
}

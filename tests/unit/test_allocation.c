/* Fails each allocation in turn, and counts the allocations and locks of a hit, by standing in for the C library's
 * functions. Only calls from libtile and the plugin are failed: LLVM keeps what it holds when it runs out. */
#include "tests/api/host.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

#if defined(SANITIZED) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

void add_tests(TCase *tests)
{
    (void)tests;
    puts("the sanitizer has replaced malloc already");
    exit(EXIT_SKIPPED);
}

#else

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
void *__libc_malloc(size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void *__libc_calloc(size_t count, size_t size);
void __libc_free(void *block);

#define EXPORTED __attribute__((visibility("default")))

enum { MAX_LIVE = 4096 };

static struct {
    bool on;
    long countdown; /* the allocation that fails; none if it starts at 0 */
    long allocations, locks;
    void *live[MAX_LIVE];
    int live_count;
} watch;

static bool is_ours(const void *caller)
{
    struct dl_find_object found;
    if (!watch.on || _dl_find_object((void *)caller, &found) != 0)
        return false;
    const char *name = found.dlfo_link_map->l_name;
    return strstr(name, "/libtile.so") || strstr(name, "/tile-codegen.so");
}

static bool fails(const void *caller)
{
    watch.allocations += watch.on;
    return is_ours(caller) && --watch.countdown == 0;
}

static void *noted(const void *caller, void *block)
{
    if (is_ours(caller) && watch.live_count < MAX_LIVE)
        watch.live[watch.live_count++] = block;
    return block;
}

#define CALLER __builtin_return_address(0)

EXPORTED void *malloc(size_t size)
{
    return fails(CALLER) ? NULL : noted(CALLER, __libc_malloc(size));
}

EXPORTED void *calloc(size_t count, size_t size)
{
    return fails(CALLER) ? NULL : noted(CALLER, __libc_calloc(count, size));
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    return fails(CALLER) ? NULL : noted(CALLER, __libc_memalign(alignment, size));
}

EXPORTED void free(void *block)
{
    for (int i = 0; i < watch.live_count; i++)
        if (watch.live[i] == block)
            watch.live[i] = watch.live[--watch.live_count];
    __libc_free(block);
}

EXPORTED void *tsearch(const void *key, void **root, int (*compare)(const void *, const void *))
{
    return fails(CALLER) ? NULL : ((__typeof__(&tsearch))dlsym(RTLD_NEXT, "tsearch"))(key, root, compare);
}

EXPORTED int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    watch.locks += watch.on;
    while (pthread_mutex_trylock(mutex) != 0)
        sched_yield();
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */

static const char source[] = "def half(x):\n    return x / 2\n"
                             "@tune(N=(4, 8))\n"
                             "@grid(cdiv(x.shape[0], N))\n"
                             "kernel k(x, name: Constant[str], N: Constant[int] = next_power_of_2(x.shape[0])):\n"
                             "    assert x.shape[0] < 100\n"
                             "    if name == 'loud':\n"
                             "        print(name)\n"
                             "    store(x, bid(0), load(x, bid(0), N) + 1)\n"
                             "host def f(x):\n"
                             "    spare, out = zeros_like(x), zeros_like(x)\n"
                             "    k(spare, 'quiet', 4)\n"
                             "    k(out, 'quiet', 4)\n"
                             "    return out\n";

struct session {
    tile_device *device;
    tile_module *module, *bundled;
    tile_buffer bundle, text;
    void *memory;
};

#define STEP(call)                                                                                                     \
    do {                                                                                                               \
        if ((call) != TILE_OK)                                                                                         \
            return err.status;                                                                                         \
    } while (0)

static void ignore_output(void *context, const char *text, size_t length)
{
    (void)context, (void)text, (void)length;
}

static tile_status start(struct session *session, const char *name, const char *cache)
{
    tile_device_opts opts = { .size = sizeof opts, .cache_dir = cache, .print = ignore_output };
    STEP(tile_device_open(name, &opts, &session->device, &err));
    return tile_module_load_data(session->device, source, strlen(source), NULL, &session->module, &err);
}

static tile_status compile_and_launch(struct session *session)
{
    tile_alloc_opts zeroed = { .size = sizeof zeroed, .zeroed = 1 };
    STEP(start(session, "cpu", "off"));
    STEP(tile_alloc(session->device, 4, 4, &zeroed, &session->memory, &err));
    STEP(LAUNCH(tile_module_kernel_at(session->module, 0), tile_vector(session->memory, TILE_INT32, 4),
                tile_str("loud")));
    return ((int32_t *)session->memory)[3] == 1 ? TILE_OK : TILE_EASSERT;
}

static tile_status use_the_disk_and_a_bundle(struct session *session)
{
    tile_arg args[] = { tile_any_array(TILE_INT32, 1, NULL), tile_none(), tile_int(4) };
    STEP(start(session, "none", cache_folder));
    STEP(tile_module_eval(session->module, "'quiet'", &args[1], &err));
    tile_instance instance = { tile_module_kernel_at(session->module, 0), args, 3 };
    STEP(tile_emit_bundle(&instance, 1, &session->bundle, &err));
    STEP(tile_module_load_data(session->device, session->bundle.data, session->bundle.size, NULL, &session->bundled,
                               &err));
    STEP(tile_compile(tile_module_kernel_at(session->bundled, 0), args, 3, NULL, &err));
    STEP(tile_compile_def(session->module, "half", ARGS(tile_any_scalar(TILE_FLOAT32)), NULL, &err));
    return tile_cache_list(session->device, &session->text, &err);
}

static tile_status call_a_host_function(struct session *session)
{
    tile_result result;
    tile_arg x = tile_vector((int32_t[4]){ 0 }, TILE_INT32, 4);
    STEP(start(session, "cpu", cache_folder));
    tile_instance instance = { tile_module_kernel_at(session->module, 1), &x, 1 };
    STEP(tile_call(instance.kernel, &x, 1, NULL, &result, &(size_t){ 1 }, &err));
    tile_results_free(session->device, &result, 1, NULL);
    return tile_emit_bundle(&instance, 1, &session->bundle, &err);
}

static tile_status watched(tile_status (*scenario)(struct session *session), long failing)
{
    struct session session = { 0 };
    watch.countdown = failing;
    watch.on = true;
    tile_status status = scenario(&session);
    tile_buffer_free(&session.bundle);
    tile_buffer_free(&session.text);
    tile_free(session.device, session.memory, NULL);
    tile_module_free(session.bundled);
    tile_module_free(session.module);
    tile_device_close(session.device);
    watch.on = false;
    return status;
}

START_TEST(each_failure_is_an_error_and_no_leak)
{
    tile_status (*scenario)(struct session *) = _i == 2 ? call_a_host_function
                                                : _i    ? use_the_disk_and_a_bundle
                                                        : compile_and_launch;
    OK(watched(scenario, 0));
    watch.live_count = 0; /* what one-time loaders keep */
    long failing = 1;
    for (;; failing++) {
        tile_status status = watched(scenario, failing);
        ck_assert_msg(watch.live_count == 0, "failing allocation %ld leaks %d", failing, watch.live_count);
        if (watch.countdown > 0)
            break;
        ck_assert_msg(status == TILE_ENOMEM && strstr(err.message, "out of memory"),
                      "failing allocation %ld gives %d: %s", failing, status, status ? err.message : "");
    }
    ck_assert_int_gt(failing, 20);
}

START_TEST(a_hit_neither_allocates_nor_locks)
{
    tile_kernel *kernel = kernel_in(load_with(source, NULL), "k");
    tile_arg x = ints(8, NULL), name = tile_named("name", tile_str("quiet"));
    watch.on = true;
    tile_status first = LAUNCH(kernel, slice(x, 0, 5), name);
    long allocations = watch.allocations, locks = watch.locks;
    tile_status second = LAUNCH(kernel, slice(x, 0, 7), name);
    watch.on = false;
    ck_assert(first == TILE_OK && second == TILE_OK && allocations > 0 && locks > 0);
    ck_assert_int_eq(watch.allocations, allocations);
    ck_assert_int_eq(watch.locks, locks);
}

START_TEST(planning_or_keeping_a_plan_neither_allocates_nor_locks)
{
    tile_kernel *function = kernel_in(load_with(source, NULL), "f");
    tile_result result;
    OK(tile_call_shapes(function, ARGS(tile_vector(NULL, TILE_INT32, 4)), NULL, &result, &(size_t){ 1 }, &err));
    long allocations = watch.allocations, locks = watch.locks, wrong = 0;
    watch.on = true;
    for (int64_t call = 3; call < 600; call++) {
        tile_arg x = tile_vector(NULL, TILE_INT32, call / 3 * 4);
        wrong +=
            tile_call_shapes(function, &x, 1, NULL, &result, &(size_t){ 1 }, &err) || result.shape[0] != call / 3 * 4;
    }
    watch.on = false;
    ck_assert(!wrong && watch.allocations == allocations && watch.locks == locks);
}

void add_tests(TCase *tests)
{
    use_device(tests, "cpu");
    tcase_add_loop_test(tests, each_failure_is_an_error_and_no_leak, 0, 3);
    tcase_add_test(tests, a_hit_neither_allocates_nor_locks);
    tcase_add_test(tests, planning_or_keeping_a_plan_neither_allocates_nor_locks);
}

#endif

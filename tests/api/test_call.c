/* Host functions. */
#include "tests/api/host.h"

#include <pthread.h>

static const char source[] = "@tune(N=(4, 8))\n"
                             "@grid(cdiv(x.shape[0], N))\n"
                             "kernel times(x, y, out, N: Constant[int] = 4):\n"
                             "    store(out, bid(0), load(x, bid(0), N) * load(y, bid(0), N))\n"
                             "kernel broken(x):\n"
                             "    nowhere(x)\n"
                             "host def cube_backward(grad, square, x, result, label: Constant, n):\n"
                             "    dx = empty_like(grad)\n"
                             "    times(square, grad, dx)\n"
                             "    return dx\n"
                             "@backward(cube_backward)\n"
                             "host def cube(x, label: Constant = ('a', 1), n: Constant[int] = x.shape[0] + 1):\n"
                             "    assert x.shape[0] < 100, 'too long'\n"
                             "    square, out = empty_like(x), empty_like(x)\n"
                             "    times(x, x, square)\n"
                             "    if x.shape[0] == 7:\n"
                             "        broken(x)\n"
                             "    times(square, x, out)\n"
                             "    return out\n"
                             "host def parts(x):\n"
                             "    both = zeros((2, x.shape[0]), int32)\n"
                             "    times(x, x, both[1])\n"
                             "    return both[1], None, both.T, x[1:]\n"
                             "host def in_place(x, pair):\n"
                             "    times(x, pair[0], pair[1][1:])\n"
                             "host def power(xs, times_more):\n"
                             "    out = xs[0]\n"
                             "    for i in range(times_more):\n"
                             "        more = empty_like(out)\n"
                             "        times(out, xs[1][:out.shape[0]], more)\n"
                             "        out = more\n"
                             "    return out\n";

static tile_kernel *function(const char *name)
{
    return kernel_in(load_with(source, NULL), name);
}

static tile_arg one_two_three(void)
{
    return ints(3, (int32_t[]){ 1, 2, 3 });
}

static int32_t result_at(const tile_result *result, int64_t index)
{
    return int_at(tile_vector(result->data, TILE_INT32, result->shape[0]), index);
}

START_TEST(results_say_where_they_lie)
{
    tile_arg x = one_two_three();
    tile_result results[4];
    size_t count = 3;
    REFUSED(tile_call(function("parts"), &x, 1, NULL, results, &count, &err), TILE_EARG, "there is room for 3");
    ck_assert(count == 4 && stats().compiled == 0);
    OK(tile_call(function("parts"), &x, 1, NULL, results, &count, &err));
    ck_assert(result_at(&results[0], 2) == 9 && results[0].offset == 12 && results[0].bytes == 24);
    ck_assert(results[0].memory == results[2].data && results[0].owner == 0 && !results[0].argument);
    ck_assert(results[1].kind == TILE_KIND_NONE && strcmp(results[1].name, "result1") == 0);
    ck_assert(results[2].owner == 0 && !results[2].memory && results[2].strides[0] == 1 && results[2].strides[1] == 3);
    ck_assert(results[3].argument == &x && results[3].owner == -1 && results[3].data == (int32_t *)x.as.array.data + 1);
    tile_results_free(device, results, count, NULL);
    tile_results_free(device, results, count, NULL);
}

START_TEST(shapes_need_no_memory_and_no_device)
{
    tile_device *none;
    tile_module *module;
    tile_result results[4];
    size_t count = 4;
    OK(tile_device_open("none", NULL, &none, &err));
    OK(tile_module_load_data(none, source, strlen(source), NULL, &module, &err));
    tile_arg x = tile_vector(NULL, TILE_INT32, 5000000000);
    OK(tile_call_shapes(kernel_in(module, "parts"), &x, 1, NULL, results, &count, &err));
    ck_assert(results[2].rank == 2 && results[2].shape[0] == 5000000000 && results[2].dtype == TILE_INT32);
    ck_assert(!results[2].data && results[3].argument == &x && results[3].offset == 4);
    REFUSED(tile_call_shapes(kernel_in(module, "cube"), &x, 1, NULL, results, &count, &err), TILE_EASSERT, "too long");
    REFUSED(tile_call(kernel_in(module, "cube"), &x, 1, NULL, results, &count, &err), TILE_EARG, "none");
    tile_module_free(module);
    tile_device_close(none);
}

START_TEST(formulas_name_the_arguments)
{
    tile_buffer text;
    tile_arg x = tile_vector(NULL, TILE_INT32, 50);
    OK(tile_call_formulas(function("parts"), &x, 1, NULL, &text, &err));
    ck_assert(strstr(text.data, "\nextent 0 0\n") && strstr(text.data, "\nresult result3 "));
    tile_buffer_free(&text);
    REFUSED(tile_call_formulas(function("times"), &x, 1, NULL, &text, &err), TILE_EARG, "host function");
    REFUSED(tile_call_formulas(function("parts"), NULL, 0, NULL, &text, &err), TILE_EARG, "missing");
}

START_TEST(the_caller_may_supply_results)
{
    tile_kernel *cube = function("cube");
    tile_arg x = one_two_three(), out = ints(4, NULL), given = slice(out, 1, 3);
    tile_call_opts opts = { .size = sizeof opts, .supplied = &given, .nsupplied = 1 };
    tile_result results[4];
    size_t count = 1;
    OK(tile_call(cube, &x, 1, &opts, results, &count, &err));
    ck_assert(int_at(out, 0) == 0 && int_at(out, 3) == 27 && results->data == given.as.array.data && !results->memory);
    const struct {
        tile_arg arg;
        const char *problem;
    } wrong[] = { { out, "does not have the dtype, shape" },
                  { as_floats(given), "does not have the dtype, shape" },
                  { x, "overlaps an argument" },
                  { tile_read_only(given), "is read-only" },
                  { tile_int(1), "is not an array" } };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        opts.supplied = &wrong[i].arg;
        REFUSED(tile_call(cube, &x, 1, &opts, results, &count, &err), TILE_EARG, wrong[i].problem);
    }
    opts.supplied = &given;
    count = 4;
    REFUSED(tile_call(function("parts"), &x, 1, &opts, results, &count, &err), TILE_EARG, "a view of another");
}

struct counter {
    char *memory;
    int asked, live, limit;
};

static void *take(void *context, size_t bytes, const tile_result *result)
{
    struct counter *counter = context;
    ck_assert(bytes <= 256 && (!result || bytes == 4 * (size_t)result->shape[0]));
    if (counter->asked == counter->limit)
        return NULL;
    counter->live++;
    return counter->memory + 256 * counter->asked++;
}

static void give(void *context, void *memory)
{
    ((struct counter *)context)->live -= memory != NULL;
}

START_TEST(an_allocator_gets_back_all_but_the_results)
{
    static const struct {
        int length, limit;
        tile_status status;
        int asked, live;
    } cases[] = { { 3, 9, TILE_OK, 2, 1 },       { 3, 0, TILE_ENOMEM, 0, 0 },    { 3, 1, TILE_ENOMEM, 1, 0 },
                  { 7, 9, TILE_ECOMPILE, 2, 0 }, { 100, 9, TILE_EASSERT, 0, 0 }, { 0, 9, TILE_OK, 0, 0 } };
    struct counter counter = { ints(256, NULL).as.array.data, .limit = cases[_i].limit };
    tile_call_opts opts = { .size = sizeof opts, .allocator = { take, give, &counter } };
    tile_arg x = slice(ints(100, NULL), 0, cases[_i].length);
    tile_result result = { 0 };
    ck_assert_int_eq(tile_call(function("cube"), &x, 1, &opts, &result, &(size_t){ 1 }, &err), cases[_i].status);
    ck_assert(counter.asked == cases[_i].asked && counter.live == cases[_i].live && !result.memory);
}

START_TEST(what_is_kept_is_what_the_backward_takes)
{
    tile_module *module = load_with(source, NULL);
    tile_kernel *cube = kernel_in(module, "cube");
    tile_arg x = one_two_three(), args[6];
    tile_result kept[6], dx;
    size_t count = 6;
    OK(tile_call(cube, &x, 1, &(tile_call_opts){ .size = sizeof(tile_call_opts), .keep = 1 }, kept, &count, &err));
    ck_assert(count == 6 && strcmp(kept[1].name, "square") == 0 && kept[1].memory && result_at(&kept[1], 2) == 9);
    ck_assert(kept[2].argument == &x && kept[3].data == kept[0].data && !kept[3].memory);
    ck_assert(kept[4].kind == TILE_KIND_TUPLE && kept[5].kind == TILE_KIND_INT && kept[5].value.as.integer == 4);
    args[0] = tile_named("grad", ints(3, (int32_t[]){ 10, 10, 10 }));
    for (size_t i = 1; i < count; i++)
        args[i] = tile_result_named(&kept[i]);
    ck_assert_ptr_null(tile_kernel_backward(kernel_in(module, "parts")));
    OK(tile_call(kernel_in(module, tile_kernel_backward(cube)), args, count, NULL, &dx, &(size_t){ 1 }, &err));
    ck_assert_int_eq(result_at(&dx, 2), 90);
    tile_results_free(device, kept, count, NULL);
    tile_results_free(device, &dx, 1, NULL);
}

static void note_write(void *context, const tile_arg *array)
{
    *(const tile_arg **)context = array;
}

START_TEST(writes_are_known)
{
    tile_kernel *in_place = function("in_place");
    tile_arg pair[] = { one_two_three(), ints(4, NULL) }, args[] = { one_two_three(), tile_tuple(pair, 2) };
    const tile_arg *written = NULL;
    unsigned char access[2];
    tile_compile_info info = { .size = sizeof info, .access = access, .writes = { note_write, &written } };
    OK(tile_compile(in_place, args, 2, &info, &err));
    ck_assert(access[0] == TILE_READS && access[1] == (TILE_READS | TILE_WRITES) && written == &pair[1]);
    ck_assert_int_eq(int_at(pair[1], 3), 0);
    written = NULL;
    OK(tile_call(in_place, args, 2, &(tile_call_opts){ sizeof(tile_call_opts), .writes = info.writes }, NULL, NULL,
                 &err));
    ck_assert(written == &pair[1] && int_at(pair[1], 3) == 9);
    STATS_ARE(1, 0, 1);
    pair[1] = tile_read_only(pair[1]);
    REFUSED(tile_call(in_place, args, 2, NULL, NULL, NULL, &err), TILE_EARG, "read-only");
}

START_TEST(the_functions_for_kernels_take_one_too)
{
    tile_kernel *cube = function("cube");
    tile_arg x = one_two_three();
    tile_timing timing = { .size = sizeof timing };
    tile_buffer text;
    ck_assert(tile_kernel_is_host(cube) && !tile_kernel_is_host(function("times")));
    RUN(cube, x);
    OK(tile_time(cube, tile_default_grid(), &x, 1, NULL, &timing, &err));
    ck_assert(timing.median > 0);
    OK(tile_tune(cube, tile_default_grid(), &x, 1, NULL, &text, &err));
    ck_assert(strstr(text.data, "times:\n") && strstr(text.data, "N=8"));
    tile_buffer_free(&text);
    OK(tile_emit(cube, ARGS(tile_any_array(TILE_INT32, 1, NULL)), TILE_FORMAT_IR, &text, &err));
    ck_assert(strstr(text.data, "every extent is 64") && strstr(text.data, "kernel times"));
    tile_buffer_free(&text);
    REFUSED(tile_launch(cube, tile_blocks(1, 1, 1), &x, 1, NULL, &err), TILE_EARG, "chooses its own grids");
    REFUSED(LAUNCH(cube, x, tile_named("num_warps", tile_int(4))), TILE_EARG, "no parameter 'num_warps'");
    REFUSED(tile_call(function("times"), &x, 1, NULL, NULL, NULL, &err), TILE_EARG, "is a kernel");
    REFUSED(tile_call(NULL, &x, 1, NULL, NULL, NULL, &err), TILE_EARG, "NULL");
}

/* Each call comes four times, so it is planned, kept and found. There are more than the cache holds, and some are too
 * long for the room that a plan starts with. */
START_TEST(a_recent_plan_serves_other_addresses_and_nothing_else)
{
    tile_kernel *power = function("power");
    int32_t values[64];
    for (int i = 0; i < 64; i++)
        values[i] = i + 1;
    tile_arg numbers = ints(64, values);
    for (int call = 0; call < 4 * 96; call++) {
        int start = call % 4 * 4, kind = call / 4, more = (int[]){ 0, 1, 2, 40 }[kind % 4];
        int64_t count = 2 + kind / 8, stride = 1 + kind / 4 % 2;
        tile_arg xs[] = { tile_array(slice(numbers, start, 0).as.array.data, TILE_INT32, 1, &count, &stride),
                          slice(numbers, 16 + start, 16) };
        tile_result result;
        OK(tile_call(power, ARGS(tile_list(xs, 2), tile_int(more)), NULL, &result, &(size_t){ 1 }, &err));
        uint32_t wanted = values[start + stride];
        for (int i = 0; i < more; i++)
            wanted *= values[17 + start];
        ck_assert_int_eq(result.shape[0], count);
        ck_assert_uint_eq((uint32_t)result_at(&result, result.strides[0]), wanted);
        tile_results_free(device, &result, 1, NULL);
    }
}

struct caller {
    tile_kernel *cube;
    tile_arg x;
    int wrong;
};

static void *call_often(void *context)
{
    struct caller *caller = context;
    for (int i = 0; i < 40; i++) {
        tile_arg args[] = { caller->x, tile_int(i % 5) };
        tile_result result;
        int32_t last = 0;
        caller->wrong += tile_call(caller->cube, args, 2, NULL, &result, &(size_t){ 1 }, NULL) != TILE_OK ||
                         tile_copy(device, &last, (int32_t *)result.data + 2, sizeof last, NULL, NULL) != TILE_OK ||
                         last != 27;
        tile_results_free(device, &result, 1, NULL);
    }
    return NULL;
}

/* With so few instances kept, programs are dropped while others run them. */
START_TEST(threads_share_a_function)
{
    reopen(2);
    struct caller callers[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        callers[i] = (struct caller){ i ? callers->cube : function("cube"), one_two_three(), 0 };
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, call_often, &callers[i]), 0);
    for (int i = 0; i < 3; i++)
        ck_assert(pthread_join(threads[i], NULL) == 0 && !callers[i].wrong);
}

void add_tests(TCase *tests)
{
    use_device(tests, NULL);
    tcase_add_test(tests, results_say_where_they_lie);
    tcase_add_test(tests, shapes_need_no_memory_and_no_device);
    tcase_add_test(tests, formulas_name_the_arguments);
    tcase_add_test(tests, the_caller_may_supply_results);
    tcase_add_loop_test(tests, an_allocator_gets_back_all_but_the_results, 0, 6);
    tcase_add_test(tests, what_is_kept_is_what_the_backward_takes);
    tcase_add_test(tests, writes_are_known);
    tcase_add_test(tests, the_functions_for_kernels_take_one_too);
    tcase_add_test(tests, a_recent_plan_serves_other_addresses_and_nothing_else);
    tcase_add_test(tests, threads_share_a_function);
}

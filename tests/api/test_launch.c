/* Arguments, grids, defaults and reports, from C. */
#include "tests/api/host.h"

static const char copy_source[] = "@grid(cdiv(out.shape[0], N))\n"
                                  "kernel copy(x, out, add: int = 0, N: Constant[int] = 4):\n"
                                  "    store(out, bid(0), load(x, bid(0), N) + add)\n";
static const int32_t counting[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };

START_TEST(names_and_defaults)
{
    tile_kernel *kernel = load_kernel(copy_source);
    tile_arg x = ints(16, counting), out = ints(16, NULL);
    RUN(kernel, x, tile_named("N", tile_int(8)), tile_named("add", tile_int(-20)), tile_named("out", out),
        tile_named("num_warps", tile_int(4)));
    ck_assert_int_eq(int_at(out, 15), -5);
    REFUSED(LAUNCH(kernel, x), TILE_EARG, "#1 ('out') of 'copy' is missing; it needs x, out");
    REFUSED(LAUNCH(kernel, x, out, x, x, x), TILE_EARG, "takes 4 arguments, but was given 5");
    REFUSED(LAUNCH(kernel, x, out, tile_named("x", x)), TILE_EARG, "#0 ('x') of 'copy' is given twice");
    REFUSED(LAUNCH(kernel, x, tile_named("uot", out)), TILE_EARG, "no parameter 'uot'");
    REFUSED(LAUNCH(kernel, tile_named("x", x), out), TILE_EARG, "has no name");
    REFUSED(LAUNCH(kernel, x, out, tile_float(1)), TILE_EARG, "is a float, but the parameter is declared as int");
    REFUSED(LAUNCH(kernel, x, out, tile_named("num_warps", tile_int(-1))), TILE_EARG, "must be an int from 0");
    for (int i = 0; i < 4; i++) {
        tile_arg args[] = { x, out, tile_int(1), tile_int(4) };
        args[i].flags = 8;
        REFUSED(tile_launch(kernel, tile_default_grid(), args, 4, NULL, &err), TILE_EARG, "has a flag that");
    }
    REFUSED(LAUNCH(kernel, x, (tile_arg){ 0 }), TILE_EARG, "is not a valid tile_arg");
    ck_assert_int_eq(tile_launch(kernel, tile_default_grid(), NULL, 0, NULL, NULL), TILE_EARG);

    ck_assert_str_eq(tile_kernel_param(kernel, 3)->annotation, "Constant[int]");
    ck_assert(tile_kernel_param(kernel, 3)->is_constant && tile_kernel_param(kernel, 3)->kind == TILE_KIND_INT);
    ck_assert(tile_kernel_param(kernel, 2)->has_default && tile_kernel_param(kernel, 2)->dtype == TILE_INT32);
    ck_assert_ptr_null(tile_kernel_param(kernel, 4));
    unsigned char access[2];
    tile_compile_info info = { .size = sizeof info, .access = access };
    OK(tile_compile(kernel, ARGS(tile_named("out", slice(out, 0, 9)), tile_named("x", x)), &info, &err));
    ck_assert(info.grid.x == 3 && info.grid.y == 1 && access[0] == TILE_WRITES && access[1] == TILE_READS);
}

START_TEST(bad_arrays)
{
    tile_kernel *kernel = load_kernel(copy_source);
    tile_arg x = ints(16, counting);
    void *data = x.as.array.data;
    int64_t huge[] = { INT64_MAX / 2, 4 };
    tile_struct outside = { NULL, 4, 1, &(tile_field){ "a", TILE_INT32, 2 } };
    REFUSED(LAUNCH(kernel, tile_vector(data, TILE_INT32, -1), x), TILE_EARG, "negative extent");
    REFUSED(LAUNCH(kernel, tile_vector(NULL, TILE_INT32, 1), x), TILE_EARG, "null address");
    REFUSED(LAUNCH(kernel, tile_vector(data, 99, 1), x), TILE_EARG, "no valid dtype");
    REFUSED(LAUNCH(kernel, tile_vector(data, tile_struct_dtype(&outside), 1), x), TILE_EARG, "outside the struct");
    REFUSED(LAUNCH(kernel, tile_array(data, TILE_INT32, 9, huge, NULL), x), TILE_EARG, "rank from 0 to 8");
    REFUSED(LAUNCH(kernel, tile_array(data, TILE_INT32, 2, huge, NULL), x), TILE_EARG, "spans more bytes");
    REFUSED(LAUNCH(kernel, tile_any_array(TILE_INT32, 1, NULL), x), TILE_EARG, "a launch needs a value");
    REFUSED(LAUNCH(kernel, x, tile_read_only(x)), TILE_EARG, "read-only");
    RUN(kernel, tile_read_only(x), ints(16, NULL));
    RUN(kernel, tile_vector(NULL, TILE_INT32, 0), x);
    ck_assert_int_eq(int_at(x, 15), 0);
}

START_TEST(views_after_an_aligned_array)
{
    tile_kernel *kernel = load_kernel(copy_source);
    tile_arg x = ints(16, counting), out = ints(8, NULL);
    RUN(kernel, x, out);
    RUN(kernel, slice(x, 1, 15), out);
    ck_assert_int_eq(int_at(out, 7), 8);
    ck_assert_str_eq(stats().last_miss, "copy: new instance for x=int32[:]:offset:ragged (was int32[:])");
    RUN(kernel, tile_array(slice(x, 15, 1).as.array.data, TILE_INT32, 1, (int64_t[]){ 8 }, (int64_t[]){ -2 }), out);
    ck_assert_int_eq(int_at(out, 7), 1);
    RUN(kernel, tile_array(slice(x, 4, 1).as.array.data, TILE_INT32, 1, (int64_t[]){ 8 }, (int64_t[]){ 0 }), out);
    ck_assert_int_eq(int_at(out, 7), 4);
}

START_TEST(overlap_is_noticed)
{
    tile_kernel *kernel = load_kernel("kernel k(a, b, c, out):\n"
                                      "    before = load(a, 0, 4)\n"
                                      "    store(c, 0, before + 100)\n"
                                      "    store(out, 0, load(a, 0, 4) - before)\n");
    tile_arg x = ints(16, counting), out = ints(4, NULL);
    RUN(kernel, slice(x, 0, 4), slice(x, 4, 4), slice(x, 8, 4), out);
    ck_assert_int_eq(int_at(out, 3), 0);
    RUN(kernel, slice(x, 0, 4), slice(x, 4, 4), slice(x, 0, 4), out);
    ck_assert_int_eq(int_at(out, 3), 100);
    ck_assert_ptr_nonnull(strstr(stats().last_miss, "a=int32[:]:overlap0 (was int32[:]), c=int32[:]:overlap0"));
    RUN(kernel, slice(x, 0, 4), slice(x, 4, 4), slice(x, 0, 8), out);
    ck_assert_str_eq(stats().last_miss, "k: new instance for b=int32[:]:overlap0 (was int32[:])");
}

START_TEST(a_repeated_launch_notices_each_change)
{
    tile_kernel *kernel = load_kernel("@grid(cdiv(out.shape[0], 4))\n"
                                      "kernel k(x, out, a: int = 0, b: int = 0, op: Constant[str] = '+'):\n"
                                      "    t = load(x, bid(0), 4)\n"
                                      "    store(out, bid(0), (t if op == '+' else -t) + a + 100 * b)\n");
    int64_t shape[] = { 8 }, strides[] = { 1 };
    char name[] = "a", op[] = "+";
    tile_arg x = ints(16, counting), out = ints(16, NULL);
    tile_arg args[] = { tile_named("out", slice(out, 0, 8)),
                        tile_named("x", tile_array(x.as.array.data, TILE_INT32, 1, shape, strides)),
                        tile_named(name, tile_int(1)), tile_named("op", tile_str(op)) };
#define AFTER(change, index, expected)                                                                                 \
    for (int again = ((change), 0); again < 3; again++) {                                                              \
        OK(tile_launch(kernel, tile_default_grid(), args, 4, NULL, &err));                                             \
        ck_assert_int_eq(int_at(out, index), expected);                                                                \
    }
    AFTER((void)0, 7, 8)
    AFTER(args[1].as.array.data = slice(x, 4, 1).as.array.data, 7, 12)
    AFTER(args[1].as.array.data = slice(x, 1, 1).as.array.data, 7, 9)
    AFTER(strides[0] = 2, 7, 16)
    AFTER(args[2].as.integer = 2, 7, 17)
    AFTER(name[0] = 'b', 7, 215)
    AFTER(op[0] = '-', 7, 185)
    AFTER(shape[0] = 7, 7, 200)
    AFTER(args[0].as.array.extents[0] = 12, 11, 200)
    args[0].flags = TILE_ARG_READ_ONLY;
    REFUSED(tile_launch(kernel, tile_default_grid(), args, 4, NULL, &err), TILE_EARG, "read-only");
    args[0].flags = 0;
    args[0].as.array.data = NULL;
    REFUSED(tile_launch(kernel, tile_default_grid(), args, 4, NULL, &err), TILE_EARG, "null address");

    OK(tile_launch(kernel, tile_blocks(1, 1, 1), ARGS(x, out), NULL, &err));
    ck_assert_int_eq(int_at(out, 15), 0);
    RUN(kernel, x, out);
    ck_assert_int_eq(int_at(out, 15), 15);
}

struct dlpack {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    struct {
        void *data;
        int32_t device_type, device_id, rank;
        uint8_t code, bits;
        uint16_t lanes;
        int64_t *shape, *strides;
        uint64_t byte_offset;
    } tensor;
};

START_TEST(dlpack_tensors)
{
    tile_kernel *kernel = load_kernel(copy_source);
    tile_arg x = ints(16, counting), out = ints(8, NULL);
    struct dlpack managed = { .major = 1,
                              .flags = 1,
                              .tensor = { x.as.array.data, device_is("cuda") ? 2 : 1, 0, 1, 0, 32, 1, (int64_t[]){ 8 },
                                          NULL, 16 } };
    RUN(kernel, slice(x, 0, 8), out);
    RUN(kernel, tile_dlpack(&managed.tensor), out);
    ck_assert_int_eq(int_at(out, 7), 11);
    STATS_ARE(1, 0, 1);
    RUN(kernel, tile_dlpack_versioned(&managed), out);
    REFUSED(LAUNCH(kernel, out, tile_dlpack_versioned(&managed)), TILE_EARG, "read-only");
    managed.tensor.device_type = device_is("cuda") ? 1 : 2;
    REFUSED(LAUNCH(kernel, tile_dlpack(&managed.tensor), out), TILE_EARG, "is in the memory of");
    managed.tensor.lanes = 2;
    REFUSED(LAUNCH(kernel, tile_dlpack(&managed.tensor), out), TILE_EARG, "dtype that is not supported");
    managed.major = 2;
    REFUSED(LAUNCH(kernel, tile_dlpack_versioned(&managed), out), TILE_EARG, "major version");
}

START_TEST(repeated_tensors_and_tuples_notice_each_change)
{
    tile_kernel *kernel = load_kernel("kernel k(out, pair, by: Constant):\n"
                                      "    store(out, 0, load(pair[1], 0, 4) * by[0] + load(pair[0], 0, 4))\n");
    tile_arg x = ints(16, counting), out = ints(8, NULL);
    int64_t length = 4;
    struct dlpack managed = { 1, .tensor = { out.as.array.data, device_is("cuda") ? 2 : 1, 0, 1, 0, 32, 1, &length } };
    tile_arg pair[] = { slice(x, 0, 4), slice(x, 4, 4) }, by = tile_int(10);
    tile_arg args[] = { tile_named("by", tile_tuple(&by, 1)), tile_named("pair", tile_tuple(pair, 2)),
                        tile_named("out", tile_dlpack_versioned(&managed)), tile_named("num_warps", tile_int(4)) };
    AFTER((void)0, 3, 73)
    AFTER(pair[1] = slice(x, 8, 4), 3, 113)
    AFTER(by = tile_int(100), 3, 1103)
    AFTER(managed.tensor.byte_offset = 16, 7, 1103)
    AFTER((length = 3, pair[0] = slice(x, 4, 4)), 7, 1103)
    ck_assert_int_eq(int_at(out, 6), 1006);
    AFTER(pair[0] = slice(out, 0, 4), 6, 2002)
    ck_assert_ptr_null(strstr(stats().last_miss, "overlap"));
    pair[0] = slice(out, 4, 4);
    OK(tile_launch(kernel, tile_default_grid(), args, 4, NULL, &err));
    ck_assert_ptr_nonnull(strstr(stats().last_miss, "overlap"));
    pair[0] = slice(out, 0, 4);
    managed.flags = 1;
    REFUSED(tile_launch(kernel, tile_default_grid(), args, 4, NULL, &err), TILE_EARG, "read-only");
    managed.flags = 0;
    managed.tensor.device_type = device_is("cuda") ? 1 : 2;
    REFUSED(tile_launch(kernel, tile_default_grid(), args, 4, NULL, &err), TILE_EARG, "is in the memory of");
}

START_TEST(lists_and_tuples)
{
    tile_kernel *kernel =
        load_kernel("kernel k(first, pair, second, out):\n"
                    "    total = zeros((1,), int32)\n"
                    "    for i in range(len(first)):\n"
                    "        total += load(first[i], 0, 1) * first[i].shape[0]\n"
                    "    store(out, 0, total + load(pair[0], 1, 1) * pair[1] + load(second[1], 0, 1))\n");
    tile_arg x = ints(16, counting), out = ints(1, NULL), items[400];
    int32_t expected = 1 * 1000 + 1;
    for (int i = 0; i < 400; i++) {
        items[i] = slice(x, i % 13, 1 + i % 3);
        expected += i % 13 * (1 + i % 3);
    }
    tile_arg pair = tile_tuple((tile_arg[]){ x, tile_int(1000) }, 2);
    RUN(kernel, tile_list(items, 400), pair, tile_list(items, 2), out);
    ck_assert_int_eq(int_at(out, 0), expected);

    items[1].as.array.extents[0] = 1LL << 31;
    REFUSED(LAUNCH(kernel, tile_list(items, 3), pair, tile_list(items + 2, 2), out), TILE_EARG, "IndexedWithInt64");
    items[1] = as_floats(x);
    REFUSED(LAUNCH(kernel, tile_list(items, 2), pair, pair, out), TILE_EARG, "item 1 (float32 of rank 1) is unlike");
    REFUSED(LAUNCH(kernel, tile_list(items, 0), pair, pair, out), TILE_EARG, "empty list");
}

START_TEST(grids)
{
    tile_kernel *kernel = load_kernel("kernel k(out):\n"
                                      "    if bid(1) + bid(2) >= 65534:\n"
                                      "        scatter(out, bid(1) + bid(2) - 65534, num_blocks(1) - num_blocks(2))\n");
    tile_arg out = ints(5, NULL);
    OK(tile_launch(kernel, tile_blocks(5, 0, 70000), &out, 1, NULL, &err));
    ck_assert_int_eq(int_at(out, 0), 0);
    REFUSED(tile_launch(kernel, tile_blocks(-1, 1, 1), &out, 1, NULL, &err), TILE_EARG, "(-1, 1, 1)");
    REFUSED(tile_launch(kernel, tile_blocks(1, 1LL << 31, 1), &out, 1, NULL, &err), TILE_EARG, "from 0 to 2147483647");
    for (int axis = device_is("emu") ? 2 : 1; axis <= 2; axis++) {
        OK(tile_launch(kernel, tile_blocks(1, axis == 1 ? 65538 : 1, axis == 2 ? 65538 : 1), &out, 1, NULL, &err));
        for (int i = 0; i < 5; i++)
            ck_assert_int_eq(int_at(out, i), i == 4 ? 0 : axis == 1 ? 65537 : -65537);
    }
}

START_TEST(defaults_worked_out_at_launch)
{
    tile_kernel *kernel =
        load_kernel("def steps(n):\n"
                    "    count = n * 0\n"
                    "    while n > 1:\n"
                    "        n = n // 2 if n % 2 == 0 else 3 * n + 1\n"
                    "        count += 1\n"
                    "    return count\n"
                    "kernel k(x, out, N: Constant[int] = next_power_of_2(x.shape[0]),\n"
                    "         shape: Constant = (N // 2, x.shape[0] > 6), n: int = steps(x.shape[0])):\n"
                    "    store(out, 0, int32(10000 * N + 1000 * shape[0] + 100 * shape[1]) + n)\n");
    static const int32_t expected[][2] = { { 5, 84005 }, { 6, 84008 }, { 7, 84116 }, { 8, 84103 }, { 9, 168119 } };
    tile_arg x = ints(16, NULL), out = ints(1, NULL);
    for (int i = 0; i < 5; i++) {
        RUN(kernel, slice(x, 0, expected[i][0]), out);
        ck_assert_int_eq(int_at(out, 0), expected[i][1]);
    }
    ck_assert_int_eq(stats().compiled, 3);
}

START_TEST(defaults_round_up_and_share_work)
{
    tile_kernel *kernel = load_kernel("def mixed(a, b):\n"
                                      "    total = cdiv(a, b) + a % b\n"
                                      "    for i in range(a % 3):\n"
                                      "        total += cdiv(total, b) + cdiv(a, b)\n"
                                      "    return total + 100 * cdiv(a, b)\n"
                                      "kernel k(out, a: int64, b: int64, n: int = mixed(a, b)):\n"
                                      "    store(out, 0, int32(n - mixed(a, b)))\n"
                                      "    store(out, 1, n)\n");
    tile_arg out = ints(2, NULL);
    for (int a = -9; a <= 9; a++)
        for (int b = -4; b <= 4; b += b == -1 ? 2 : 1) {
            RUN(kernel, out, tile_int(a), tile_int(b));
            ck_assert_int_eq(int_at(out, 0), 0);
        }
    ck_assert_int_eq(int_at(out, 1), 304);
}

/* A GPU reports at the next synchronization; the others at once. */
static tile_status finish(tile_status launched)
{
    return launched != TILE_OK ? launched : tile_synchronize(device, NULL, &err);
}

START_TEST(print_and_assert)
{
    tile_kernel *kernel = load_kernel("kernel k(out, n: int):\n"
                                      "    print('n is', n)\n"
                                      "    assert n < 5, 'too many %s'\n"
                                      "    store(out, 0, n)\n");
    tile_arg out = ints(1, NULL);
    OK(finish(LAUNCH(kernel, out, tile_int(3))));
    REFUSED(finish(LAUNCH(kernel, out, tile_int(7))), TILE_EASSERT, "<string>:3:5: error: ");
    ck_assert_ptr_nonnull(strstr(err.message, "too many %s"));
    ck_assert_int_eq(int_at(out, 0), 3);
    OK(finish(LAUNCH(kernel, out, tile_int(4))));
    ck_assert_str_eq(printed, "n is 3\nn is 7\nn is 4\n");

    tile_kernel *near = load_kernel("kernel k(n: int):\n    assert n < 5\n");
    tile_kernel *far = load_kernel("\n\nkernel k(n: int):\n    assert n < 5\n");
    REFUSED(finish(LAUNCH(near, tile_int(7))), TILE_EASSERT, "<string>:2:5");
    REFUSED(finish(LAUNCH(far, tile_int(7))), TILE_EASSERT, "<string>:4:5");
}

START_TEST(modules_and_their_errors)
{
    tile_module *module;
    tile_kernel *kernel;
    tile_arg value;
    REFUSED(tile_module_load(device, "missing.tile", NULL, &module, &err), TILE_EIO, "missing.tile");
    REFUSED(tile_module_load_data(device, "kernel (", 8, NULL, &module, &err), TILE_ECOMPILE, "<string>:1:");
    ck_assert_ptr_null(module);
    module = load_with("SIDE = 8\nkernel good(x):\n    pass\nkernel bad(x: Constant[3]):\n    pass\n", NULL);
    REFUSED(tile_module_kernel(module, NULL, &kernel, &err), TILE_EARG, "name one: good, bad");
    REFUSED(tile_module_kernel(module, "goood", &kernel, &err), TILE_EARG, "did you mean 'good'?");
    REFUSED(tile_module_kernel(module, "bad", &kernel, &err), TILE_ECOMPILE, "<string>:4:");
    RUN(kernel_in(module, "good"), tile_int(1));
    OK(tile_module_eval(module, "(SIDE * 2, 'a', int8(-3))", &value, &err));
    const tile_arg *items = value.as.sequence.items;
    ck_assert(value.as.sequence.count == 3 && items[0].as.integer == 16 && *items[1].as.text.chars == 'a');
    ck_assert(items[2].as.scalar.dtype == TILE_INT8 && items[2].as.scalar.bytes[0] == 253);
}

static void count_write(void *context, const tile_arg *array)
{
    const tile_arg *first = array->kind == TILE_KIND_LIST ? array->as.sequence.items : array;
    ((int *)context)[first->as.array.extents[0]]++;
}

START_TEST(writes_are_told_array_by_array)
{
    tile_kernel *kernel = load_kernel("kernel k(n, pair, unused, out, COPY: Constant[bool]):\n"
                                      "    store(pair[1][0] if COPY else out, 0, load(pair[0], 0, 1) + n)\n");
    int counts[5] = { 0 }; /* by the array's length */
    tile_launch_opts opts = { .size = sizeof opts, .writes = { count_write, counts } };
    tile_compile_info info = { .size = sizeof info, .writes = opts.writes };
    tile_arg inner = ints(2, NULL), pair[] = { ints(1, NULL), tile_tuple(&inner, 1) };
    tile_arg args[] = { tile_int(1), tile_tuple(pair, 2), ints(3, NULL), ints(4, NULL), tile_bool(true) };
    for (int i = 0; i < 5; i++) /* the later ones take the short cut */
        OK(tile_launch(kernel, tile_default_grid(), args, 5, &opts, &err));
    pair[1].kind = TILE_KIND_LIST;
    OK(tile_launch(kernel, tile_default_grid(), args, 5, &opts, &err));
    OK(tile_launch(kernel, tile_blocks(0, 1, 1), args, 5, &opts, &err));
    args[4] = tile_bool(false);
    OK(tile_compile(kernel, args, 5, &info, &err));
    ck_assert_mem_eq(counts, ((int[]){ 0, 0, 6, 0, 1 }), sizeof counts);
}

START_TEST(an_event_ends_with_its_work)
{
    tile_event *event;
    RUN(load_kernel(copy_source), ints(16, counting), ints(16, NULL));
    OK(tile_event_record(device, NULL, &event, &err));
    ck_assert((event != NULL) == (strncmp(tile_device_name(device), "cuda", 4) == 0));
    OK(tile_synchronize(device, NULL, &err));
    ck_assert(tile_event_done(event));
    tile_event_free(event);
    REFUSED(tile_event_record(device, NULL, NULL, &err), TILE_EARG, "nowhere to put");
}

void add_tests(TCase *tests)
{
    use_device(tests, NULL);
    tcase_add_test(tests, names_and_defaults);
    tcase_add_test(tests, bad_arrays);
    tcase_add_test(tests, views_after_an_aligned_array);
    tcase_add_test(tests, overlap_is_noticed);
    tcase_add_test(tests, a_repeated_launch_notices_each_change);
    tcase_add_test(tests, dlpack_tensors);
    tcase_add_test(tests, repeated_tensors_and_tuples_notice_each_change);
    tcase_add_test(tests, lists_and_tuples);
    tcase_add_test(tests, defaults_round_up_and_share_work);
    tcase_add_test(tests, writes_are_told_array_by_array);
    tcase_add_test(tests, an_event_ends_with_its_work);
    tcase_add_test(tests, grids);
    tcase_add_test(tests, defaults_worked_out_at_launch);
    tcase_add_test(tests, print_and_assert);
    tcase_add_test(tests, modules_and_their_errors);
}

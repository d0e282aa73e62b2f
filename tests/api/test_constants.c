/* Constant arguments from C: which select one instance, which select two, and which are refused. */
#include "tests/api/host.h"

#include <math.h>
#include <stdio.h>

static tile_kernel *comparing(const char *first, const char *second)
{
    char source[400];
    snprintf(source, sizeof source,
             "enum Color:\n    RED\n    BLUE\n"
             "def twice(x):\n    return 2 * x\n"
             "kernel k(out, c: Constant):\n    store(out, 0, int32(%s))\n    store(out, 1, int32(%s))\n",
             first, second);
    return load_kernel(source);
}

static void expect_pair(tile_kernel *kernel, tile_arg constant, int first, int second)
{
    tile_arg out = ints(2, (int32_t[]){ -1, -1 });
    RUN(kernel, out, constant);
    ck_assert_int_eq(int_at(out, 0), first);
    ck_assert_int_eq(int_at(out, 1), second);
}

START_TEST(enum_members)
{
    tile_kernel *kernel = comparing("c == Color.RED", "c == Color.BLUE");
    expect_pair(kernel, tile_enum("Color.RED"), 1, 0);
    expect_pair(kernel, tile_enum("Color.BLUE"), 0, 1);
    expect_pair(kernel, tile_enum("Color.RED"), 1, 0);
    STATS_ARE(2, 0, 1);
    expect_pair(kernel, tile_int(0), 0, 0);
    ck_assert_int_ne(LAUNCH(kernel, ints(2, NULL), tile_enum("Color.GREEN")), TILE_OK);
    ck_assert_ptr_nonnull(strstr(err.message, "GREEN"));
}

START_TEST(dtypes_however_spelt)
{
    tile_kernel *kernel = comparing("c == float16", "c == int32");
    expect_pair(kernel, tile_type(TILE_FLOAT16), 1, 0);
    expect_pair(kernel, tile_type(TILE_INT32), 0, 1);
    expect_pair(kernel, tile_type(tile_dtype_from_dlpack(2, 16, 1)), 1, 0);
    expect_pair(kernel, tile_type(tile_dtype_from_name("int32")), 0, 1);
    STATS_ARE(2, 0, 2);
}

START_TEST(strings_by_content)
{
    tile_kernel *kernel = comparing("c == 'foo'", "c == 'bar'");
    char text[] = "foo";
    expect_pair(kernel, tile_str("foo"), 1, 0);
    expect_pair(kernel, tile_str("bar"), 0, 1);
    expect_pair(kernel, tile_str(text), 1, 0);
    memcpy(text, "bar", sizeof text);
    expect_pair(kernel, tile_str(text), 0, 1);
    STATS_ARE(2, 0, 2);

    static char longer_than_a_key[10000] = "foo";
    memset(longer_than_a_key + 3, 'o', sizeof longer_than_a_key - 4);
    expect_pair(kernel, tile_str(longer_than_a_key), 0, 0);
}

START_TEST(none_into_rank_zero)
{
    tile_kernel *kernel = load_kernel("kernel k(out, c: Constant):\n    store(out, (), int32(c is None))\n");
    tile_arg cell = ints(1, NULL), out = tile_array(cell.as.array.data, TILE_INT32, 0, NULL, NULL);
    RUN(kernel, out, tile_none());
    ck_assert_int_eq(int_at(cell, 0), 1);
    RUN(kernel, out, tile_int(123));
    ck_assert_int_eq(int_at(cell, 0), 0);
}

START_TEST(functions_and_tuples)
{
    tile_kernel *kernel = comparing("c[0](c[1][0])", "len(c[1])");
    tile_arg inner[] = { tile_int(21), tile_none() }, items[] = { tile_function("twice"), tile_tuple(inner, 2) };
    expect_pair(kernel, tile_tuple(items, 2), 42, 2);
    items[0] = tile_function("lambda x: x + 1");
    items[1] = tile_tuple(inner, 1);
    expect_pair(kernel, tile_tuple(items, 2), 22, 1);
}

START_TEST(numbers_by_kind_and_bits)
{
    tile_kernel *kernel = load_kernel("kernel k(out, c: Constant):\n    store(out, 0, 1 / float32(c))\n");
    tile_arg out = as_floats(ints(1, NULL));
    RUN(kernel, out, tile_float(0.0));
    ck_assert(float_at(out, 0) == INFINITY);
    RUN(kernel, out, tile_float(-0.0));
    ck_assert(float_at(out, 0) == -INFINITY);
    RUN(kernel, out, tile_float(NAN));
    RUN(kernel, out, tile_float(-nan("7")));
    ck_assert(isnan(float_at(out, 0)));
    STATS_ARE(3, 0, 1);

    RUN(kernel, out, tile_int(1));
    RUN(kernel, out, tile_float(1));
    ck_assert_str_eq(stats().last_miss, "k: new instance for c=1.0 (was 1)");
    RUN(kernel, out, tile_bool(1));
    ck_assert_str_eq(stats().last_miss, "k: new instance for c=True (was 1.0)");
    RUN(kernel, out, tile_uint(UINT64_MAX));
    ck_assert(float_at(out, 0) == 0x1p-64F);
    RUN(kernel, out, tile_int(-1));
    ck_assert(float_at(out, 0) == -1);
}

START_TEST(conversions_and_refusals)
{
    tile_kernel *kernel = load_kernel("kernel k(out, x, n: Constant[int] = 1, f: Constant[float] = 1.0):\n"
                                      "    store(out, 0, float32(x) + n + f / 2)\n");
    tile_arg out = as_floats(ints(1, NULL)), one = tile_int(1);
    RUN(kernel, out, one, tile_bool(1), tile_int(3));
    ck_assert(float_at(out, 0) == 3.5F);
    RUN(kernel, out, one, one, tile_float(3));
    STATS_ARE(1, 0, 1);
    RUN(kernel, out, tile_float(1.5), one, tile_float(3));
    ck_assert(float_at(out, 0) == 4);
    STATS_ARE(2, 0, 1);

    REFUSED(LAUNCH(kernel, out, tile_str("a")), TILE_EARG, "#1 ('x') of 'k' is a str, which only a Constant parameter");
    REFUSED(LAUNCH(kernel, tile_none(), one), TILE_EARG, "#0 ('out') of 'k' is None, which only a Constant");
    REFUSED(LAUNCH(kernel, out, tile_type(TILE_INT8)), TILE_EARG, "is a dtype, which only a Constant");
    REFUSED(LAUNCH(kernel, out, tile_enum("A.B")), TILE_EARG, "is an enum member, which only a Constant");
    REFUSED(LAUNCH(kernel, out, tile_function("abs")), TILE_EARG, "is a function, which only a Constant");
    REFUSED(LAUNCH(kernel, out, one, tile_float(2)), TILE_EARG,
            "#2 ('n') of 'k' is a float, but the parameter is declared as Constant[int]");
    REFUSED(LAUNCH(kernel, out, one, out), TILE_EARG, "is an array, but");
    REFUSED(LAUNCH(kernel, out, tile_int(1LL << 31)), TILE_EARG,
            "2147483648, which does not fit int32; declare the parameter as int64");
}

void add_tests(TCase *tests)
{
    use_device(tests, NULL);
    tcase_add_test(tests, enum_members);
    tcase_add_test(tests, dtypes_however_spelt);
    tcase_add_test(tests, strings_by_content);
    tcase_add_test(tests, none_into_rank_zero);
    tcase_add_test(tests, functions_and_tuples);
    tcase_add_test(tests, numbers_by_kind_and_bits);
    tcase_add_test(tests, conversions_and_refusals);
}

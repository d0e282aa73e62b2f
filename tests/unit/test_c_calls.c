/* Calls between C and generated CPU code, in both directions, follow the C compiler's own conventions. */
#include "tests/unit/unit.h"
#include "tile.h"

#include <complex.h>
#include <stdbool.h>

static const char source[] = "from masked import Masked\n"
                             "struct Mixed:\n    count: int16\n    weight: float32\n    total: float64\n"
                             "struct Big:\n    x: float64\n    y: int8\n    z: float64\n"
                             "def narrow(a, b, c):\n    return a - b.astype(int8) if c else a\n"
                             "def half(x):\n    return x / 2\n"
                             "def mixed(m, k):\n    return Mixed(m.count + 1, m.weight * k, m.total + m.count)\n"
                             "def big(k, b):\n    return Big(b.z, b.y + 1, b.x * k)\n"
                             "def crowded(a, b, c, d, e, m, f):\n"
                             "    return a + b + c + d + e + f + where(m.valid, m.value, 0)\n"
                             "def digits(n):\n    count = 0\n    while n > 0:\n        n //= 10\n        count += 1\n"
                             "    return count\n"
                             "def tiled(n):\n    t = cumsum(arange(64, dtype=int32) * n, 0)\n    return t[n]\n"
                             "def placed(n):\n    return n + bid(0)\n";

struct mixed {
    int16_t count;
    float weight;
    double total;
};

struct big {
    double x;
    int8_t y;
    double z;
};

struct masked_int64 {
    int64_t value;
    bool valid;
};

static tile_error err;
static tile_module *module;

#define OK(call) ck_assert_msg((call) == TILE_OK, "%s", err.message)

static void open_module(void)
{
    tile_device *device = NULL;
    OK(tile_device_open("cpu", NULL, &device, &err));
    OK(tile_module_load_data(device, source, sizeof source - 1, NULL, &module, &err));
    tile_device_close(device);
}

static void close_module(void)
{
    tile_module_free(module);
}

/* `types` ends with NULL. */
static tile_status compile(const char *name, const char *const *types, tile_def *def)
{
    tile_arg args[8];
    size_t count = 0;
    for (; types[count]; count++) {
        OK(tile_module_eval(module, types[count], &args[count], &err));
        args[count] = tile_any_scalar(args[count].as.dtype);
    }
    return tile_compile_def(module, name, args, count, def, &err);
}

static tile_callback address_of(const char *name, const char *const *types)
{
    tile_def def = { .size = sizeof def };
    OK(compile(name, types, &def));
    return def.address;
}

#define FUNCTION(result, parameters, name, ...)                                                                        \
    ((result(*) parameters)address_of(name,                                                                            \
                                      (const char *[]){ __VA_ARGS__, NULL })) /* NOLINT(bugprone-macro-parentheses) */

START_TEST(numbers)
{
    ck_assert_int_eq(FUNCTION(int8_t, (int8_t, uint16_t, bool), "narrow", "int8", "uint16", "bool")(-3, 258, true), -5);
    ck_assert(FUNCTION(double, (double), "half", "float64")(5) == 2.5);
    ck_assert(FUNCTION(float complex, (float complex), "half", "complex64")(2 - 6 * I) == 1 - 3 * I);
    ck_assert(FUNCTION(double complex, (double complex), "half", "complex128")(2 - 6 * I) == 1 - 3 * I);
}
END_TEST

START_TEST(structs_in_registers_and_in_memory)
{
    struct mixed m =
        FUNCTION(struct mixed, (struct mixed, float), "mixed", "Mixed", "float32")((struct mixed){ -7, 1.5F, 10 }, 4);
    ck_assert(m.count == -6 && m.weight == 6 && m.total == 3);
    struct big b = FUNCTION(struct big, (int32_t, struct big), "big", "int32", "Big")(3, (struct big){ 2, 8, 5 });
    ck_assert(b.x == 5 && b.y == 9 && b.z == 6);
    /* One register is left for the struct, which needs two; the argument after it gets that one. */
    int64_t sum =
        FUNCTION(int64_t, (int, int, int, int, int, struct masked_int64, int), "crowded", "int32", "int32", "int32",
                 "int32", "int32", "Masked[int64]", "int32")(1, 2, 4, 8, 16, (struct masked_int64){ 64, true }, 32);
    ck_assert_int_eq(sum, 127);
}
END_TEST

START_TEST(loops_and_tiles_inside)
{
    ck_assert_int_eq(FUNCTION(int32_t, (int64_t), "digits", "int64")(12345678901), 11);
    ck_assert_int_eq(FUNCTION(int32_t, (int32_t), "tiled", "int32")(10), 550);
}
END_TEST

START_TEST(there_is_no_grid)
{
    tile_def def = { .size = sizeof def };
    ck_assert_int_eq(compile("placed", (const char *[]){ "int32", NULL }, &def), TILE_ECOMPILE);
    ck_assert_msg(strstr(err.message, "compiled alone"), "%s", err.message);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, open_module, close_module);
    tcase_add_test(tests, numbers);
    tcase_add_test(tests, structs_in_registers_and_in_memory);
    tcase_add_test(tests, loops_and_tiles_inside);
    tcase_add_test(tests, there_is_no_grid);
}

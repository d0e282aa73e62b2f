/* A def as a C function, and a C function as an extern def. */
#include "tests/api/host.h"

static const char source[] = "SCALE = 3\n"
                             "def scaled(x, by=SCALE):\n    return x * by\n"
                             "def nullable(x):\n    return x + 1\n"
                             "extern def twice(x: int32) -> int32\n"
                             "kernel k(x):\n    store(x, 0, twice(load(x, 0, 4)))\n";

START_TEST(defs_cache_as_kernels_do)
{
    tile_module *module = load_with(source, NULL);
    tile_def def = { .size = sizeof def };
    OK(tile_compile_def(module, "scaled", ARGS(tile_any_scalar(TILE_INT16)), &def, &err));
    ck_assert(def.result == TILE_INT16 && !def.ptx && ((int16_t(*)(int16_t))def.address)(-5) == -15);
    OK(tile_compile_def(load_with(source, NULL), "scaled", ARGS(tile_named("x", tile_any_scalar(TILE_INT16))), &def,
                        &err));
    STATS_ARE(1, 0, 1);
    OK(tile_compile_def(module, "scaled", ARGS(tile_any_scalar(TILE_INT16), tile_float(0.5)), &def, &err));
    ck_assert(def.result == TILE_FLOAT32 && ((float (*)(int16_t))def.address)(5) == 2.5F);
    STATS_ARE(2, 0, 1);
    reopen(0);
    module = load_with(source, NULL);
    OK(tile_compile_def(module, "scaled", ARGS(tile_any_scalar(TILE_INT16)), &def, &err));
    ck_assert(stats().disk_hits == 1 && ((int16_t(*)(int16_t))def.address)(2) == 6);
    REFUSED(tile_compile_def(module, "scald", NULL, 0, &def, &err), TILE_EARG, "did you mean 'scaled'?");
    REFUSED(tile_compile_def(module, "scaled", NULL, 0, &def, &err), TILE_EARG, "('x') of 'scaled' is missing");
}

struct masked {
    double value;
    bool valid;
};

START_TEST(masked_values)
{
    tile_field fields[] = { { "value", TILE_FLOAT64, 0 }, { "valid", TILE_BOOL, offsetof(struct masked, valid) } };
    tile_struct layout = { "Masked", sizeof(struct masked), 2, fields };
    tile_def def = { .size = sizeof def };
    OK(tile_compile_def(load_with(source, NULL), "nullable", ARGS(tile_any_scalar(tile_struct_dtype(&layout))), &def,
                        &err));
    ck_assert_str_eq(tile_dtype_name(def.result), "Masked");
    struct masked (*function)(struct masked) = (struct masked(*)(struct masked))def.address;
    struct masked three = function((struct masked){ 2, true });
    ck_assert(three.valid && three.value == 3 && !function((struct masked){ 2, false }).valid);
}

static int32_t twice(int32_t x)
{
    return 2 * x;
}

START_TEST(extern_defs)
{
    tile_module *module = load_with(source, NULL);
    tile_arg x = ints(4, (int32_t[]){ 1, 2, 3, 4 });
    REFUSED(LAUNCH(kernel_in(module, "k"), x), TILE_EARG, "'twice' is not bound");
    REFUSED(tile_module_bind(module, "thrice", (tile_callback)twice, &err), TILE_EARG, "no extern def 'thrice'");
    OK(tile_module_bind(module, "twice", (tile_callback)twice, &err));
    RUN(kernel_in(module, "k"), x);
    ck_assert(int_at(x, 0) == 2 && int_at(x, 3) == 8);
}

void add_tests(TCase *tests)
{
    use_device(tests, "cpu");
    tcase_add_test(tests, defs_cache_as_kernels_do);
    tcase_add_test(tests, masked_values);
    tcase_add_test(tests, extern_defs);
}

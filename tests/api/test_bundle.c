/* Bundles, made and run on one device. */
#include "tests/api/host.h"

static const char source[] = "enum Mode:\n    ADD\n    SUB\n"
                             "@grid(cdiv(out.shape[0], N))\n"
                             "kernel step(x, out, mode: Constant[Mode] = Mode.ADD, by: int = 1,\n"
                             "            N: Constant[int] = 8 if out.shape[0] > 4 else 4):\n"
                             "    assert by != 0, 'a step of nothing'\n"
                             "    t = load(x, bid(0), N)\n"
                             "    store(out, bid(0), t + by * N if mode == Mode.ADD else t - by * N)\n"
                             "kernel unused(x):\n    pass\n";

/* A fresh device that has nothing but the bundle. */
static tile_module *bundle_of(const tile_arg *first, size_t first_count, const tile_arg *second, size_t second_count)
{
    tile_kernel *kernel = kernel_in(load_with(source, NULL), "step");
    tile_instance instances[] = { { kernel, first, first_count }, { kernel, second, second_count } };
    tile_buffer bundle;
    OK(tile_emit_bundle(instances, second ? 2 : 1, &bundle, &err));
    OK(tile_cache_clear(device, &err));
    reopen(0);
    tile_module *module = load_bytes(bundle.data, bundle.size);
    tile_buffer_free(&bundle);
    return module;
}

START_TEST(keeps_grid_defaults_and_asserts_for_any_extents)
{
    tile_arg vector = tile_any_array(TILE_INT32, 1, NULL), mode;
    tile_module *module = bundle_of(ARGS(vector, vector), ARGS(vector, vector, tile_enum("Mode.SUB")));
    tile_kernel *kernel = kernel_in(module, NULL);
    tile_arg x = ints(32, NULL), out = ints(32, NULL);
    RUN(kernel, x, out);
    ck_assert_int_eq(int_at(out, 31), 8);
    OK(tile_module_eval(module, "Mode.SUB", &mode, &err));
    RUN(kernel, slice(x, 0, 3), slice(out, 0, 3), mode, tile_int(10));
    ck_assert(int_at(out, 2) == -40 && int_at(out, 3) == 8);
    RUN(kernel, slice(x, 0, 0), slice(out, 0, 21), tile_named("by", tile_int(2)));
    ck_assert(int_at(out, 20) == 16 && int_at(out, 21) == 8);
    tile_status launched = LAUNCH(kernel, x, out, mode, tile_int(0));
    REFUSED(launched ? launched : tile_synchronize(device, NULL, &err), TILE_EASSERT, "a step of nothing");
    ck_assert_int_eq(stats().compiled, 0);
    ck_assert_str_eq(tile_kernel_param(kernel, 2)->annotation, "Constant[Mode]");
    REFUSED(tile_module_eval(module, "Mode.MUL", &mode, &err), TILE_EARG, "no instance in the bundle uses Mode.MUL");
}

START_TEST(says_why_none_fits)
{
    tile_arg vector = tile_any_array(TILE_INT32, 1, NULL);
    tile_kernel *kernel = kernel_in(bundle_of(ARGS(vector, vector, tile_named("N", tile_int(8))), NULL, 0), NULL);
    tile_arg x = ints(32, NULL), out = ints(32, NULL);
    tile_arg strided = tile_array(x.as.array.data, TILE_INT32, 1, (int64_t[]){ 8 }, (int64_t[]){ 2 });
    REFUSED(LAUNCH(kernel, slice(x, 1, 8), out), TILE_EARG, "needs 'x' to be aligned to 16 bytes");
    REFUSED(LAUNCH(kernel, strided, out), TILE_EARG, "needs 'x' to have a stride on axis 0 of 4 bytes");
    REFUSED(LAUNCH(kernel, out, out), TILE_EARG, "needs 'out' not to overlap 'x'");
    REFUSED(LAUNCH(kernel, x, tile_read_only(out)), TILE_EARG, "needs 'out' to be writable");
    REFUSED(LAUNCH(kernel, as_floats(x), out), TILE_EARG, "has x=int32[:]");
    REFUSED(LAUNCH(kernel, x, out, tile_enum("Mode.SUB")), TILE_EARG, "has mode=Mode.ADD");
    REFUSED(LAUNCH(kernel, x, slice(out, 0, 4)), TILE_EARG, "has N=8");
    ck_assert_int_eq(int_at(out, 0), 0);
}

START_TEST(falls_back_on_an_instance_that_assumes_less)
{
    tile_arg vector = tile_any_array(TILE_INT32, 1, NULL), any = tile_any_array(TILE_INT32, 1, "any");
    tile_arg n = tile_named("N", tile_int(8));
    tile_kernel *kernel = kernel_in(bundle_of(ARGS(any, any, n), ARGS(vector, vector, n)), NULL);
    tile_arg x = ints(32, NULL), out = ints(32, NULL);
    RUN(kernel, x, out);
    ck_assert_int_eq(stats().entries, 1);
    RUN(kernel, slice(out, 1, 9), slice(out, 1, 9));
    ck_assert(int_at(out, 0) == 8 && int_at(out, 9) == 16 && int_at(out, 10) == 8);
    RUN(kernel, slice(x, 1, 9), out);
    ck_assert_int_eq(stats().entries, 2);
}

void add_tests(TCase *tests)
{
    use_device(tests, NULL);
    tcase_add_test(tests, keeps_grid_defaults_and_asserts_for_any_extents);
    tcase_add_test(tests, says_why_none_fits);
    tcase_add_test(tests, falls_back_on_an_instance_that_assumes_less);
}

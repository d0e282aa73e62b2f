#include "tests/api/host.h"

START_TEST(each_kind_is_zeroed_aligned_and_usable)
{
    tile_kernel *kernel = load_kernel("kernel k(x):\n    store(x, 249, load(x, 249, 4) + 7)\n");
    tile_alloc_opts opts = { sizeof opts, (tile_memory)_i, 1, 1 << 16 };
    for (int round = 0; round < 2; round++) { /* the second may be given what the first one dirtied */
        void *memory;
        OK(tile_alloc(device, 1000, sizeof(int32_t), &opts, &memory, &err));
        ck_assert_uint_eq((uintptr_t)memory % (1 << 16), 0);
        tile_arg x = tile_vector(memory, TILE_INT32, 1000);
        if (_i == TILE_MEMORY_MANAGED)
            OK(tile_prefetch(device, memory, 4000, 0, NULL, &err));
        RUN(kernel, x);
        if (_i == TILE_MEMORY_MANAGED)
            OK(tile_prefetch(device, memory, 4000, 1, NULL, &err));
        OK(tile_synchronize(device, NULL, &err));
        ck_assert_int_eq(_i == TILE_MEMORY_DEVICE ? int_at(x, 999) : ((int32_t *)memory)[999], 7);
        ck_assert_int_eq(int_at(x, 995), 0);
        OK(tile_free(device, memory, &err));
    }
}

START_TEST(copies)
{
    tile_arg a = ints(3, (int32_t[]){ 1, 2, 3 }), b = ints(3, NULL);
    OK(tile_copy_async(device, b.as.array.data, slice(a, 1, 2).as.array.data, 8, NULL, &err));
    ck_assert(int_at(b, 0) == 2 && int_at(b, 1) == 3 && int_at(b, 2) == 0);
    REFUSED(tile_copy(device, NULL, a.as.array.data, 4, NULL, &err), TILE_EARG, "to a null address");
}

START_TEST(zero_bytes)
{
    void *memory = &memory;
    OK(tile_alloc(device, 0, 8, NULL, &memory, &err));
    ck_assert_ptr_null(memory);
    OK(tile_copy(device, memory, memory, 0, NULL, &err));
    OK(tile_prefetch(device, memory, 0, 0, NULL, &err));
    OK(tile_free(device, memory, &err));
}

START_TEST(refusals)
{
    void *memory;
    tile_alloc_opts opts = { .size = sizeof opts, .alignment = 48 };
    REFUSED(tile_alloc(device, SIZE_MAX / 2, 3, NULL, &memory, &err), TILE_EARG, "overflows");
    REFUSED(tile_alloc(device, 1, 1, &opts, &memory, &err), TILE_EARG, "power of two, not 48");
    REFUSED(tile_alloc(device, SIZE_MAX, 1, NULL, &memory, &err), TILE_ENOMEM, "out of memory");
    REFUSED(tile_alloc(device, 1ULL << 60, 1, NULL, &memory, &err), TILE_ENOMEM, "out of memory");
    ck_assert_ptr_null(memory);
    opts.size = 0;
    REFUSED(tile_alloc(device, 1, 1, &opts, &memory, &err), TILE_EARG, "set that to its sizeof");
    struct {
        tile_alloc_opts known;
        size_t later;
    } newer = { { .size = sizeof newer }, 1 };
    REFUSED(tile_alloc(device, 0, 1, &newer.known, &memory, &err), TILE_EARG, "an option is set that libtile");
    newer.later = 0;
    OK(tile_alloc(device, 0, 1, &newer.known, &memory, &err));
    opts.size = offsetof(tile_alloc_opts, alignment); /* as an older program would have it */
    OK(tile_alloc(device, 1, 1, &opts, &memory, &err));
    ck_assert_uint_eq((uintptr_t)memory % 256, 0);
    OK(tile_free(device, memory, &err));
    REFUSED(tile_free(device, memory, &err), TILE_EARG, "freed before");
}

static tile_comparison compared(tile_device *holder, tile_arg a, tile_arg b, int strict)
{
    tile_compare_opts opts = { .size = sizeof opts, .strict = strict };
    tile_comparison result = { .size = sizeof result };
    OK(tile_compare(holder, &a, &b, &opts, &result, &err));
    return result;
}

START_TEST(arrays_compare_by_exact_value_or_strictly)
{
    int64_t whole[] = { 1, -2, (INT64_C(1) << 53) + 1 };
    double real[] = { 1, -2, 0x1p53 };
    uint64_t natural[] = { 1, (uint64_t)-2 };
    tile_arg two_whole = tile_vector(whole, TILE_INT64, 2), two_real = tile_vector(real, TILE_FLOAT64, 2);
    ck_assert(compared(NULL, two_whole, two_real, 0).equal);
    ck_assert(!compared(NULL, two_whole, two_real, 1).equal);
    ck_assert(compared(NULL, two_real, two_real, 1).equal);
    ck_assert(!compared(NULL, two_whole, tile_vector(natural, TILE_UINT64, 2), 0).equal);
    ck_assert(!compared(NULL, two_whole, tile_vector(whole, TILE_INT64, 3), 0).equal);
    tile_comparison past_a_double =
        compared(NULL, tile_vector(whole, TILE_INT64, 3), tile_vector(real, TILE_FLOAT64, 3), 0);
    ck_assert(!past_a_double.equal && past_a_double.mismatches == 1 && past_a_double.worst[0] == 2);

    tile_arg zeros = ints(3, NULL);
    ck_assert(compared(device, zeros, as_floats(zeros), 0).equal);
    ck_assert(!compared(device, zeros, as_floats(zeros), 1).equal);
    tile_comparison on_device = compared(device, zeros, ints(3, (int32_t[]){ 1, 7, 0 }), 1);
    ck_assert(!on_device.equal && on_device.mismatches == 2 && on_device.worst[0] == 1);
}

/* The sanitizers end the process on a huge request, unless told to do as malloc does. */
__attribute__((visibility("default"))) const char *__asan_default_options(void); /* NOLINT */
__attribute__((visibility("default"), alias("__asan_default_options"))) const char *
__tsan_default_options(void);            /* NOLINT */
const char *__asan_default_options(void) /* NOLINT */
{
    return "allocator_may_return_null=1";
}

void add_tests(TCase *tests)
{
    use_device(tests, NULL);
    tcase_add_loop_test(tests, each_kind_is_zeroed_aligned_and_usable, TILE_MEMORY_DEVICE, TILE_MEMORY_MANAGED + 1);
    tcase_add_test(tests, copies);
    tcase_add_test(tests, zero_bytes);
    tcase_add_test(tests, refusals);
    tcase_add_test(tests, arrays_compare_by_exact_value_or_strictly);
}

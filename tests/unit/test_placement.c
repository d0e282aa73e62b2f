/* The quick way to place an array must give what the general one does. */
#include "runtime/launch/placement.h"
#include "tests/unit/unit.h"

static int64_t draw(uint64_t *seed, const int64_t *choices, size_t count)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return choices[(*seed >> 33) % count];
}

#define DRAW(...) draw(&seed, (const int64_t[]){ __VA_ARGS__ }, sizeof((int64_t[]){ __VA_ARGS__ }) / sizeof(int64_t))

static bool agree(const struct placement *quick, const uint64_t *slots, const struct array *array)
{
    struct array_layout layout = array_layout_of(array);
    uint64_t address = (uintptr_t)array->data;
    size_t bytes = array->rank * sizeof *slots;
    return quick->dtype == array->dtype && key_layout(quick->layout) == key_layout(layout) &&
           quick->first == address + array->low && quick->last == address + array->high && slots[0] == address &&
           memcmp(slots + 1, array->shape, bytes) == 0 && memcmp(slots + 1 + array->rank, array->strides, bytes) == 0;
}

START_TEST(regular_arrays_are_placed_as_any_other)
{
    tile_device device = { .ordinal = -1 };
    struct pack pack = { .kernel = &(tile_kernel){ .module = &(tile_module){ .device = &device } } };
    uint64_t seed = 1;
    int regular = 0;
    for (int trial = 0; trial < 300000; trial++) {
        int64_t shape[TILE_MAX_RANK], strides[TILE_MAX_RANK], dense = 1;
        int rank = (int)DRAW(0, 1, 1, 2, 2, 2, 3, 4, 8), bits = (int)DRAW(8, 16, 32, 64);
        for (int axis = rank - 1; axis >= 0; axis--) {
            shape[axis] = DRAW(1, 1, 2, 3, 4, 4, 8, 16, 16, 100, 65536, 0, -1, INT32_MAX, 1LL << 31);
            strides[axis] = DRAW(dense, dense, dense, dense + 4, 1, 1, 2, 64, 0, -1, INT32_MAX, 1LL << 31);
            dense = dense * (shape[axis] & 0xFFFF) & 0xFFFFFFFFFF;
        }
        char *data = (char *)DRAW(4096, 4096, 4096, 4104, 4100, 4097, 0);
        const int64_t *given = DRAW(0, 1, 1) ? strides : NULL;
        struct dlpack_tensor tensor = { data, DLPACK_CPU, 0, rank, 0, bits, 1, shape, given, 0 };
        tile_arg arg =
            trial % 2 ? tile_dlpack(&tensor) : tile_array(data, dtype_from_dlpack(0, bits, 1), rank, shape, given);
        arg.flags = (uint32_t)DRAW(0, 0, TILE_ARG_READ_ONLY);

        uint64_t storage[1 + 2 * TILE_MAX_RANK];
        struct words slots = { storage, 0, COUNT_OF(storage), NULL };
        struct placement quick = { 0 };
        struct array array;
        bool placed = place_if_regular(&pack, &arg, &slots, &quick);
        regular += placed;
        if (slots.count != (placed ? 1 + 2 * (size_t)rank : 0) ||
            (placed && (array_resolve(&arg, &array) || !agree(&quick, storage, &array))))
            ck_abort_msg("trial %d", trial);
    }
    ck_assert_int_gt(regular, 50000);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, regular_arrays_are_placed_as_any_other);
}

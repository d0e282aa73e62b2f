/* A bundle of version 1, made from version1.tile, must load for ever; and no change to it may do harm. */
#include "tests/api/host.h"

#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define FIXTURE "tests/runtime/version1.tileb"

enum { MAGIC = 8, CHECKSUM = 16 };

static unsigned char bytes[1 << 16];

static size_t read_bundle(const char *path)
{
    FILE *file = fopen(path, "rb");
    ck_assert_ptr_nonnull(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    return size;
}

static void seal(size_t size)
{
    XXH128_hash_t hash = XXH3_128bits(bytes, size - CHECKSUM);
    memcpy(bytes + size - CHECKSUM, &hash, CHECKSUM);
}

/* Works out the default and the grid, and finds the instance. */
static tile_status use(size_t size, tile_compile_info *info)
{
    tile_module *module;
    tile_status status = tile_module_load_data(device, bytes, size, NULL, &module, &err);
    if (status == TILE_OK)
        status = tile_compile(tile_module_kernel_at(module, 0), ARGS(tile_vector((void *)4096, TILE_INT32, 1000)), info,
                              &err);
    tile_module_free(module);
    return status;
}

START_TEST(version_one_still_loads)
{
    tile_compile_info info = { .size = sizeof info };
    OK(use(read_bundle(FIXTURE), &info));
    ck_assert(info.grid.x == 4 && info.grid.y == 1 && info.grid.z == 1);
    STATS_ARE(0, 1, 0);
}

START_TEST(later_versions)
{
    size_t size = read_bundle(FIXTURE);
    static const unsigned char unknown_section[] = { 50, 3, 'n', 'e', 'w' };
    memmove(bytes + MAGIC + 1 + sizeof unknown_section, bytes + MAGIC + 1, size - MAGIC - 1);
    memcpy(bytes + MAGIC + 1, unknown_section, sizeof unknown_section);
    seal(size += sizeof unknown_section);
    OK(use(size, NULL));
    bytes[MAGIC] = 3;
    seal(size);
    REFUSED(use(size, NULL), TILE_EIO, "of version 3");
}

#ifdef __x86_64__
/* The file's code is for "x86_64 x86-64 +sse2". */
START_TEST(cpu_code_is_refused_only_for_what_the_processor_lacks)
{
    static const char *const cases[][2] = { { "x86_64 future +zzz9", NULL },
                                            { "x86_64 x86-64 -sse2", NULL },
                                            { "mips64 x86-64 +sse2", "(with mips64)" },
                                            { "x86_64 x +xop,+gfni", "the device 'cpu' needs" } }; /* none has both */
    size_t size = read_bundle("tests/runtime/version1_x86.tileb");
    memcpy(memmem(bytes, size, "x86_64 ", strlen("x86_64 ")), cases[_i][0], strlen(cases[_i][0]));
    seal(size);
    tile_device *cpu;
    tile_module *module;
    OK(tile_device_open("cpu", NULL, &cpu, &err));
    if (cases[_i][1])
        REFUSED(tile_module_load_data(cpu, bytes, size, NULL, &module, &err), TILE_EDEVICE, cases[_i][1]);
    else
        OK(tile_module_load_data(cpu, bytes, size, NULL, &module, &err));
    tile_module_free(module);
    tile_device_close(cpu);
}
#endif

START_TEST(damage_is_noticed)
{
    size_t size = read_bundle(FIXTURE);
    for (size_t cut = MAGIC; cut < size; cut += 1 + cut / 32)
        REFUSED(use(cut, NULL), TILE_EIO, "damaged or cut short");
    bytes[size / 2] ^= 1;
    REFUSED(use(size, NULL), TILE_EIO, "checksum");
}

START_TEST(wrong_contents_under_a_right_checksum)
{
    size_t size = read_bundle(FIXTURE);
    const unsigned char *code = memmem(bytes, size, ".version", strlen(".version"));
    int refused = 0;
    for (unsigned char *byte = bytes + MAGIC; byte < code; byte++)
        for (int bit = 0; bit < 8; bit++) {
            *byte ^= 1 << bit;
            seal(size);
            refused += use(size, NULL) != TILE_OK;
            *byte ^= 1 << bit;
        }
    ck_assert_int_gt(refused, 100);
}

void add_tests(TCase *tests)
{
    use_device(tests, "none");
    tcase_add_test(tests, version_one_still_loads);
    tcase_add_test(tests, later_versions);
#ifdef __x86_64__
    tcase_add_loop_test(tests, cpu_code_is_refused_only_for_what_the_processor_lacks, 0, 4);
#endif
    tcase_add_test(tests, damage_is_noticed);
    tcase_add_test(tests, wrong_contents_under_a_right_checksum);
}

/* The disk cache under damage, pressure and other processes; and memory that stays flat. */
#include "tests/api/host.h"

#include <fcntl.h>
#include <glob.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char source[] = "kernel k(out, n: Constant[int], tag: Constant[int] = 0):\n    store(out, 0, int32(n))\n";

static bool stores(tile_kernel *kernel, int n)
{
    int32_t out[4] __attribute__((aligned(16))) = { -1 };
    return LAUNCH(kernel, tile_vector(out, TILE_INT32, 4), tile_int(n)) == TILE_OK && out[0] == n;
}

/* As a new process would. Returns whether the disk had the code. */
static bool run_afresh(int n)
{
    reopen(0);
    ck_assert_msg(stores(load_kernel(source), n), "%s", err.message);
    return stats().disk_hits;
}

struct files {
    size_t count;
    off_t bytes;
    char first[512];
};

static struct files files(const char *pattern)
{
    struct files files = { 0 };
    glob_t found = { 0 };
    for (glob(scratch_path(pattern), 0, NULL, &found); files.count < found.gl_pathc; files.count++) {
        struct stat status;
        ck_assert(stat(found.gl_pathv[files.count], &status) == 0);
        files.bytes += status.st_size;
        snprintf(files.first, sizeof files.first, "%s", found.gl_pathv[0]);
    }
    globfree(&found);
    return files;
}

START_TEST(a_damaged_entry_is_rebuilt)
{
    ck_assert(!run_afresh(1) && run_afresh(1));
    struct files entry = files("*");
    for (off_t offset = 0; offset < entry.bytes; offset = 4 * offset + 5) {
        int file = open(entry.first, O_RDWR);
        char byte;
        ck_assert(pread(file, &byte, 1, offset) == 1 && pwrite(file, &(char){ byte ^ 1 }, 1, offset) == 1 &&
                  !close(file));
        ck_assert(!run_afresh(1));
        ck_assert(truncate(entry.first, offset) == 0 && !run_afresh(1));
    }
    ck_assert(run_afresh(1) && files("*").count == 1);
}

START_TEST(an_entry_under_another_name_is_not_used)
{
    run_afresh(1);
    struct files one = files("*");
    ck_assert(rename(one.first, scratch_path("kept")) == 0);
    run_afresh(2);
    struct files two = files("*.tilecache");
    ck_assert(rename(scratch_path("kept"), two.first) == 0 && !run_afresh(2));
}

START_TEST(it_is_private_to_its_user)
{
    size_t length = strlen(cache_folder);
    struct stat status;
    memcpy(cache_folder + length, "/a/b", sizeof "/a/b");
    umask(0);
    run_afresh(1);
    struct files entry = files("*");
    ck_assert(stat(cache_folder, &status) == 0 && (status.st_mode & 0777) == 0700);
    ck_assert(stat(entry.first, &status) == 0 && (status.st_mode & 0777) == 0600);
    ck_assert(chmod(entry.first, 0666) == 0 && !run_afresh(1) && run_afresh(1));
    if (chown(entry.first, geteuid() + 1, -1) == 0)
        ck_assert(!run_afresh(1));
    cache_folder[length] = '\0';
}

START_TEST(an_unwritable_or_full_disk_fails_no_launch)
{
    size_t length = strlen(cache_folder);
    write_file(scratch_path("file"), "");
    memcpy(cache_folder + length, "/file/cache", sizeof "/file/cache");
    ck_assert(!run_afresh(1) && !run_afresh(1));
    cache_folder[length] = '\0';

    reopen(0);
    tile_kernel *kernel = load_kernel(source);
    struct rlimit limit;
    ck_assert(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    bool right = setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 100, limit.rlim_max }) == 0 && stores(kernel, 2);
    setrlimit(RLIMIT_FSIZE, &limit);
    ck_assert(right && files("*").count == 1);
}

static void age_all_files(void)
{
    glob_t found = { 0 };
    glob(scratch_path("*"), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat status;
        stat(found.gl_pathv[i], &status);
        status.st_mtim.tv_sec -= 1000;
        utimensat(AT_FDCWD, found.gl_pathv[i], (struct timespec[]){ status.st_mtim, status.st_mtim }, 0);
    }
    globfree(&found);
}

START_TEST(the_least_recently_used_entry_goes)
{
    char size[32];
    run_afresh(1);
    off_t capacity = files("*").bytes * 7 / 2;
    snprintf(size, sizeof size, "%ld", (long)capacity);
    setenv("TILE_CACHE_SIZE", size, 1);
    write_file(scratch_path("notes.txt"), "");
    write_file(scratch_path("00000000000000000000000000000000.tilecache.killed"), "");
    static const struct {
        int n;
        bool hits;
    } uses[] = { { 2, false }, { 3, false }, { 1, true }, { 4, false }, { 1, true }, { 3, true }, { 2, false } };
    for (size_t i = 0; i < sizeof uses / sizeof *uses; i++) {
        age_all_files();
        ck_assert_msg(run_afresh(uses[i].n) == uses[i].hits, "use %zu", i);
        ck_assert_int_le(files("*").bytes, capacity);
    }
    OK(tile_cache_clear(device, &err));
    ck_assert(files("*").count == 1 && files("notes.txt").count == 1);

    tile_device *refused;
    setenv("TILE_CACHE_SIZE", "2 gigs", 1);
    REFUSED(tile_device_open("cpu", NULL, &refused, &err), TILE_EARG, "TILE_CACHE_SIZE is '2 gigs'");
    unsetenv("TILE_CACHE_SIZE");
}

enum { PROCESSES = 16, INSTANCES = 4 };

/* Those that are to be killed clear the cache as they go, so that they are always writing to it. */
static pid_t start_process(int number, bool for_ever)
{
    pid_t child = fork();
    if (child)
        return child;
    tile_device_opts opts = { .size = sizeof opts, .cache_dir = cache_folder };
    bool right = true;
    do {
        tile_module *module = NULL;
        right = tile_device_open("cpu", &opts, &device, &err) == TILE_OK &&
                tile_module_load_data(device, source, strlen(source), NULL, &module, &err) == TILE_OK;
        for (int i = 0; i < INSTANCES; i++)
            right = right && stores(tile_module_kernel_at(module, 0), (number + i) % INSTANCES);
        right = right && (!for_ever || tile_cache_clear(device, &err) == TILE_OK);
        tile_module_free(module);
        tile_device_close(device);
    } while (right && for_ever);
    _exit(!right);
}

START_TEST(processes_share_it_and_may_be_killed)
{
    ck_assert(!run_afresh(INSTANCES)); /* so each child compiles after a fork from a process that has compiled */
    pid_t children[PROCESSES], victims[] = { start_process(0, true), start_process(1, true) };
    int status;
    for (int i = 0; i < PROCESSES; i++)
        children[i] = start_process(i, false);
    int failures = 0;
    for (int i = 0; i < PROCESSES; i++)
        failures += waitpid(children[i], &status, 0) < 0 || status;
    for (int i = 0; i < 2; i++)
        failures += kill(victims[i], SIGKILL) || waitpid(victims[i], &status, 0) < 0 || WTERMSIG(status) != SIGKILL;
    ck_assert_int_eq(failures, 0);
    for (int n = 0; n < INSTANCES; n++) {
        run_afresh(n);
        ck_assert(run_afresh(n));
    }
}

/* Under a sanitizer this stays at zero, and its own leak check takes over. */
static size_t heap_bytes(void)
{
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

static bool load_launch_and_free(int times)
{
    bool right = true;
    while (right && times--) {
        tile_module *module;
        right = tile_module_load_data(device, source, strlen(source), NULL, &module, &err) == TILE_OK &&
                stores(tile_module_kernel_at(module, 0), 5);
        tile_module_free(module);
    }
    return right;
}

START_TEST(memory_is_flat_over_loads_and_frees)
{
    ck_assert(load_launch_and_free(10));
    size_t before = heap_bytes();
    int cycles = before ? 10000 : 100;
    ck_assert(load_launch_and_free(cycles));
    ck_assert_uint_le(heap_bytes(), before + 32 * 1024);
    STATS_ARE(1, 0, cycles + 9U);
}

START_TEST(memory_is_bounded_in_a_storm_of_instances)
{
    reopen(50);
    tile_kernel *kernel = load_kernel(source);
    tile_arg out = ints(4, NULL);
    size_t peaks[2] = { 0 };
    for (int tag = 0; tag < 4000; tag++) {
        RUN(kernel, out, tile_int(1), tile_int(tag));
        size_t *peak = &peaks[tag >= 400], now = heap_bytes();
        *peak = now > *peak ? now : *peak;
    }
    ck_assert_uint_le(peaks[1], peaks[0] + 256 * 1024);

    for (int n = 0; n < 400; n++)
        ck_assert(stores(kernel, n));
    ck_assert_int_eq(stats().compiled, 400);
    ck_assert_int_le(stats().entries, 256 + 2 * 51);
}

/* The defaults fail, so the one candidate wins. */
static const char tunable[] = "@tune(N=(8,))\n"
                              "kernel k(x, tag: Constant[int], N: Constant[int] = 4):\n"
                              "    assert N == 8\n"
                              "    store(x, 0, 1)\n";

static tile_status tune(tile_kernel *kernel, int tag, tile_buffer *table)
{
    return tile_tune(kernel, tile_default_grid(), ARGS(ints(4, NULL), tile_int(tag)), NULL, table, &err);
}

static bool is_tuned(tile_kernel *kernel, int tag)
{
    return LAUNCH(kernel, ints(4, NULL), tile_int(tag)) == TILE_OK;
}

START_TEST(tuning_results_outlast_eviction_and_clearing)
{
    setenv("TILE_CACHE_SIZE", _i ? "8K" : "1", true);
    reopen(0);
    OK(tune(load_kernel(tunable), 0, NULL));
    age_all_files();
    tile_kernel *kernel = load_kernel(source);
    for (int n = 0; n < 24; n++)
        ck_assert(stores(kernel, n));
    ck_assert(files("*").bytes < 9000 && is_tuned(load_kernel(tunable), 0));
    OK(tile_cache_clear(device, &err));
    ck_assert(files("*").count == 1 && is_tuned(load_kernel(tunable), 0) && !is_tuned(load_kernel(tunable), 1));
    unsetenv("TILE_CACHE_SIZE");
}

START_TEST(tuning_results_that_cannot_be_saved_are_reported)
{
    size_t length = strlen(cache_folder);
    write_file(scratch_path("file"), "");
    memcpy(cache_folder + length, "/file/cache", sizeof "/file/cache");
    reopen(0);
    cache_folder[length] = '\0';
    tile_kernel *kernel = load_kernel(tunable);
    tile_buffer table;
    REFUSED(tune(kernel, 0, &table), TILE_EIO, "is not saved");
    ck_assert(strstr(err.message, "Not a directory") && strstr(table.data, "  best\n") && is_tuned(kernel, 0));
    tile_buffer_free(&table);

    reopen(0);
    OK(tune(load_kernel(tunable), 0, NULL));
    OK(tile_cache_clear(device, &err));
    struct files results = files("*.tilecache");
    ck_assert(chmod(results.first, 0666) == 0);
    REFUSED(tune(load_kernel(tunable), 1, NULL), TILE_EIO, "another user");
    ck_assert(chmod(results.first, 0600) == 0 && is_tuned(load_kernel(tunable), 0));

    char start[sizeof "off"];
    memcpy(start, cache_folder, sizeof start);
    memcpy(cache_folder, "off", sizeof start);
    reopen(0);
    memcpy(cache_folder, start, sizeof start);
    REFUSED(tune(load_kernel(tunable), 0, NULL), TILE_EIO, "the disk cache is off");
    OK(tune(load_kernel(tunable), 0, &table));
    ck_assert_ptr_nonnull(strstr(table.data, "\nwarning: the tuning result of 'k' is not saved"));
    tile_buffer_free(&table);
}

START_TEST(processes_that_tune_at_once_lose_nothing)
{
    enum { TUNERS = 4, EACH = 3 };
    for (int process = 0; process < TUNERS; process++) {
        if (fork() != 0)
            continue;
        tile_kernel *kernel = load_kernel(tunable);
        bool failed = false;
        for (int i = 0; i < EACH; i++)
            failed |= tune(kernel, process * EACH + i, NULL) != TILE_OK;
        _exit(failed);
    }
    for (int status; wait(&status) > 0;)
        ck_assert_int_eq(status, 0);
    tile_kernel *kernel = load_kernel(tunable);
    for (int tag = 0; tag < TUNERS * EACH; tag++)
        ck_assert(is_tuned(kernel, tag));
}

void add_tests(TCase *tests)
{
    use_device(tests, "cpu");
    tcase_add_test(tests, a_damaged_entry_is_rebuilt);
    tcase_add_test(tests, an_entry_under_another_name_is_not_used);
    tcase_add_test(tests, it_is_private_to_its_user);
    tcase_add_test(tests, an_unwritable_or_full_disk_fails_no_launch);
    tcase_add_loop_test(tests, tuning_results_outlast_eviction_and_clearing, 0, 2);
    tcase_add_test(tests, tuning_results_that_cannot_be_saved_are_reported);
    tcase_add_test(tests, processes_that_tune_at_once_lose_nothing);
    tcase_add_test(tests, the_least_recently_used_entry_goes);
    tcase_add_test(tests, processes_share_it_and_may_be_killed);
    tcase_add_test(tests, memory_is_flat_over_loads_and_frees);
    tcase_add_test(tests, memory_is_bounded_in_a_storm_of_instances);
}

/* What a warm tile_launch costs the host. The ways of launching take turns, in batches too short to fill the GPU's
 * queue, and each figure is a median.
 *
 *   tile_launch  the same extents each time, with the arrays changing places
 *   new sizes    other extents each time, which rules out every short cut
 *   DLPack       as the first, with DLPack tensors
 *   bare         cuLaunchKernel of the very same kernel, with parameters that are ready made
 *   empty        cuLaunchKernel of a kernel that does nothing
 *
 * Then the same for tile_call of a host function, beside making its two launches by hand. */
#include "runtime/device/cuda/driver.h"
#include "runtime/launch/array.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BATCH = 200, ROUNDS = 151, MANY_INSTANCES = 10000, ROWS = 512, SIDE = 256 };

/* `tag` makes new instances without making new code. */
static const char source[] =
    "@grid(cdiv(out.shape[0], 1024))\n"
    "kernel add(x, y, out, tag: Constant[int] = 0):\n"
    "    store(out, bid(0), load(x, bid(0), 1024) + load(y, bid(0), 1024))\n"
    "@grid(cdiv(c.shape[0], 128), cdiv(c.shape[1], 128))\n"
    "kernel matmul(a, b, c, tag: Constant[int] = 0):\n"
    "    acc = zeros((128, 128), float32)\n"
    "    for k in range(cdiv(a.shape[1], 64)):\n"
    "        acc = mma(load(a, (bid(0), k), (128, 64)), load(b, (k, bid(1)), (64, 128)), acc)\n"
    "    store(c, (bid(0), bid(1)), acc.astype(c.dtype))\n"
    "host def add_twice(x, y):\n"
    "    assert x.shape == y.shape, 'x and y must be alike'\n"
    "    blocks = min(cdiv(x.size, 1024), 4 * multiprocessors())\n"
    "    part, out = empty_like(x), empty_like(x)\n"
    "    add(x.reshape(-1), y[:], part, grid=blocks)\n"
    "    add(part, y, out, tag=blocks // 1024)\n"
    "    return out\n";

struct bench {
    tile_device *device;
    const struct cuda_driver *driver; /* NULL on the CPU */
    tile_launch_opts options;
    void *memory[3];
    tile_error err;
};

static void check(const struct bench *bench, tile_status status)
{
    if (status == TILE_OK)
        return;
    fprintf(stderr, "%s\n", bench->err.message);
    exit(EXIT_FAILURE);
}

static void check_cuda(struct bench *bench, CUresult result)
{
    check(bench, cuda_status(bench->driver, result, "run the bare kernel", &bench->err));
}

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *samples)
{
    qsort(samples, ROUNDS, sizeof *samples, ascending);
    return samples[ROUNDS / 2];
}

/* CUDA_KERNEL_NODE_PARAMS */
struct bare_launch {
    CUfunction function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra;
    CUkernel kernel;
    CUcontext context;
};

static struct bare_launch empty_launch(struct bench *bench)
{
    static const char ptx[] = ".version 7.0\n.target sm_80\n.address_size 64\n.entry empty(.param .b64 p[3]) { ret; }";
    static void *parameters[1];
    struct bare_launch launch = { .grid = { 1, 1, 1 }, .block = { 128, 1, 1 }, .parameters = parameters };
    CUlibrary library;
    parameters[0] = bench->memory;
    check_cuda(bench, bench->driver->cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0));
    check_cuda(bench, bench->driver->cuLibraryGetKernel(&launch.kernel, library, "empty"));
    check_cuda(bench, bench->driver->cuKernelGetFunction(&launch.function, launch.kernel));
    return launch;
}

#define DRIVER_CALL(name, types, ...) ((CUresult(*) types)dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name))(__VA_ARGS__)

/* What libtile asks of the driver, read back from a graph that is kept for the sake of its parameters. */
static struct bare_launch captured_launch(struct bench *bench, tile_kernel *kernel, const tile_arg *args)
{
    struct bare_launch launch = { 0 };
    void *stream = bench->options.stream, *graph, *node;
    size_t count = 1;
    check_cuda(bench, DRIVER_CALL("cuStreamBeginCapture_v2", (void *, int), stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    check(bench, tile_launch(kernel, tile_default_grid(), args, 3, &bench->options, &bench->err));
    check_cuda(bench, DRIVER_CALL("cuStreamEndCapture", (void *, void **), stream, &graph));
    check_cuda(bench, DRIVER_CALL("cuGraphGetNodes", (void *, void **, size_t *), graph, &node, &count));
    check_cuda(bench, DRIVER_CALL("cuGraphKernelNodeGetParams_v2", (void *, struct bare_launch *), node, &launch));
    if (launch.kernel)
        check_cuda(bench, bench->driver->cuKernelGetFunction(&launch.function, launch.kernel));
    return launch;
}

static double finish_batch(struct bench *bench, double started)
{
    double each = (microseconds() - started) / BATCH;
    check(bench, tile_synchronize(bench->device, bench->options.stream, &bench->err));
    return each;
}

static double time_bare(struct bench *bench, const struct bare_launch *launch)
{
    const unsigned *grid = launch->grid, *block = launch->block;
    double started = microseconds();
    for (int i = 0; i < BATCH; i++)
        check_cuda(bench, bench->driver->cuLaunchKernel(launch->function, grid[0], grid[1], grid[2], block[0], block[1],
                                                        block[2], launch->shared_bytes, bench->options.stream,
                                                        launch->parameters, NULL));
    return finish_batch(bench, started);
}

static void make_args(const struct bench *bench, bool matrices, int turn, int shorter, tile_arg *args)
{
    for (int i = 0; i < 3; i++) {
        void *data = bench->memory[(i + turn) % 3];
        args[i] = matrices ? tile_matrix(data, TILE_BFLOAT16, i == 1 ? SIDE : ROWS - shorter, SIDE)
                           : tile_vector(data, TILE_FLOAT32, 1024 - 4 * shorter);
    }
}

/* Making the arguments is part of the cost. */
static double time_tile(struct bench *bench, tile_kernel *kernel, bool matrices, bool new_sizes)
{
    double started = microseconds();
    for (int i = 0; i < BATCH; i++) {
        tile_arg args[3];
        make_args(bench, matrices, i, new_sizes ? i : 0, args);
        check(bench, tile_launch(kernel, tile_default_grid(), args, 3, &bench->options, &bench->err));
    }
    return finish_batch(bench, started);
}

static double time_dlpack(struct bench *bench, tile_kernel *kernel, bool matrices)
{
    enum { DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4 };
    tile_arg plain[3];
    struct dlpack_tensor tensors[3];
    make_args(bench, matrices, 0, 0, plain);
    for (int i = 0; i < 3; i++)
        tensors[i] = (struct dlpack_tensor){ .device_type = bench->driver ? DLPACK_CUDA : DLPACK_CPU,
                                             .rank = (int32_t)plain[i].as.array.rank,
                                             .code = matrices ? DLPACK_BFLOAT : DLPACK_FLOAT,
                                             .bits = matrices ? 16 : 32,
                                             .lanes = 1,
                                             .shape = plain[i].as.array.extents };
    double started = microseconds();
    for (int turn = 0; turn < BATCH; turn++) {
        tile_arg args[3];
        for (int i = 0; i < 3; i++) {
            tensors[i].data = bench->memory[(i + turn) % 3];
            args[i] = tile_dlpack(&tensors[i]);
        }
        check(bench, tile_launch(kernel, tile_default_grid(), args, 3, &bench->options, &bench->err));
    }
    return finish_batch(bench, started);
}

static void measure(struct bench *bench, const char *label, tile_kernel *kernel, bool matrices)
{
    tile_arg args[3];
    struct bare_launch same = { 0 }, nothing = { 0 };
    make_args(bench, matrices, 0, 0, args);
    if (bench->driver) {
        same = captured_launch(bench, kernel, args);
        nothing = empty_launch(bench);
    }
    double ours[ROUNDS], varied[ROUNDS], dlpack[ROUNDS], bare[ROUNDS], empty[ROUNDS], extra[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        ours[round] = time_tile(bench, kernel, matrices, false);
        bare[round] = bench->driver ? time_bare(bench, &same) : 0;
        varied[round] = time_tile(bench, kernel, matrices, true);
        empty[round] = bench->driver ? time_bare(bench, &nothing) : 0;
        dlpack[round] = time_dlpack(bench, kernel, matrices);
        extra[round] = ours[round] - bare[round];
    }
    printf("%-26s %11.3f %10.3f %8.3f", label, median(ours), median(varied), median(dlpack));
    if (bench->driver)
        printf(" %8.3f %8.3f %+10.3f", median(bare), median(empty), median(extra));
    printf("\n");
}

static void measure_work(struct bench *bench, const char *name, bool matrices)
{
    char label[64];
    tile_module *module;
    tile_kernel *kernel;
    tile_arg args[4];
    check(bench, tile_module_load_data(bench->device, source, strlen(source), NULL, &module, &bench->err));
    check(bench, tile_module_kernel(module, name, &kernel, &bench->err));
    snprintf(label, sizeof label, "%s, 1 instance", name);
    measure(bench, label, kernel, matrices);
    make_args(bench, matrices, 0, 0, args);
    for (int tag = 1; tag < MANY_INSTANCES; tag++) {
        args[3] = tile_int(tag);
        check(bench, tile_compile(kernel, args, 4, NULL, &bench->err));
    }
    snprintf(label, sizeof label, "%s, %d instances", name, MANY_INSTANCES);
    measure(bench, label, kernel, matrices);
    tile_module_free(module);

    snprintf(label, sizeof label, "kernels.%s", name);
    check(bench, tile_module_load(bench->device, label, NULL, &module, &bench->err));
    measure(bench, label, tile_module_kernel_at(module, 0), matrices);
    tile_module_free(module);
}

static double time_by_hand(struct bench *bench, tile_kernel *add)
{
    double started = microseconds();
    for (int i = 0; i < BATCH; i++) {
        tile_arg args[4];
        for (int k = 0; k < 4; k++)
            args[k] = tile_vector((float *)bench->memory[k % 3] + 1024 * (k / 3), TILE_FLOAT32, 1024);
        check(bench, tile_launch(add, tile_blocks(1, 1, 1), args, 3, &bench->options, &bench->err));
        args[0] = args[2];
        args[2] = args[3];
        args[3] = tile_int(0);
        check(bench, tile_launch(add, tile_default_grid(), args, 4, &bench->options, &bench->err));
    }
    return finish_batch(bench, started);
}

static void *ready_memory(void *bench, size_t bytes, const tile_result *result)
{
    return (char *)((struct bench *)bench)->memory[2] + (result ? bytes : 0);
}

static double time_call(struct bench *bench, tile_kernel *function, bool from_pool)
{
    tile_call_opts options = { .size = sizeof options,
                               .stream = bench->options.stream,
                               .allocator = { from_pool ? NULL : ready_memory, NULL, bench } };
    double started = microseconds();
    for (int i = 0; i < BATCH; i++) {
        tile_arg args[] = { tile_vector(bench->memory[0], TILE_FLOAT32, 1024),
                            tile_vector(bench->memory[1], TILE_FLOAT32, 1024) };
        tile_result result;
        check(bench, tile_call(function, args, 2, &options, &result, &(size_t){ 1 }, &bench->err));
        tile_results_free(bench->device, &result, 1, options.stream);
    }
    return finish_batch(bench, started);
}

static void measure_call(struct bench *bench)
{
    tile_module *module;
    tile_kernel *add, *function;
    check(bench, tile_module_load_data(bench->device, source, strlen(source), NULL, &module, &bench->err));
    check(bench, tile_module_kernel(module, "add", &add, &bench->err));
    check(bench, tile_module_kernel(module, "add_twice", &function, &bench->err));
    double by_hand[ROUNDS], called[ROUNDS], pooled[ROUNDS], extra[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        by_hand[round] = time_by_hand(bench, add);
        called[round] = time_call(bench, function, false);
        pooled[round] = time_call(bench, function, true);
        extra[round] = called[round] - by_hand[round];
    }
    printf("\n%-26s %11s %10s %8s %13s\n", "", "tile_call", "by hand", "over it", "with the pool");
    printf("%-26s %11.3f %10.3f %+8.3f %13.3f\n", "two launches, two arrays", median(called), median(by_hand),
           median(extra), median(pooled));
    tile_module_free(module);
}

int main(int argc, char **argv)
{
    struct bench bench = { .options.size = sizeof bench.options };
    check(&bench, tile_device_open(argc > 1 ? argv[1] : NULL, NULL, &bench.device, &bench.err));
    tile_alloc_opts zeroed = { .size = sizeof zeroed, .zeroed = 1 };
    for (int i = 0; i < 3; i++)
        check(&bench, tile_alloc(bench.device, ROWS * SIDE, 2, &zeroed, &bench.memory[i], &bench.err));
    if (strcmp(tile_device_name(bench.device), "cuda:0") == 0) {
        CUstream stream;
        bench.driver = cuda_driver_open(NULL);
        check_cuda(&bench, bench.driver->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        bench.options.stream = stream;
    }
    printf("%-26s %11s %10s %8s%s\n", "microseconds", "tile_launch", "new sizes", "DLPack",
           bench.driver ? "     bare    empty  over bare" : "");
    measure_work(&bench, "add", false);
    if (bench.driver)
        measure_work(&bench, "matmul", true);
    measure_call(&bench);
    tile_device_close(bench.device);
    return EXIT_SUCCESS;
}

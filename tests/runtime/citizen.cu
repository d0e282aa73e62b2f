// libtile in a process that also uses the CUDA runtime and driver. Prints a line for each check, and "done".
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <cuda_runtime.h>
#include <thread>
#include <tile.h>
#include <vector>

#define CHECK(condition)                                                                                               \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            std::printf("line %d: %s\n%s\n", __LINE__, #condition, err.message);                                       \
            std::exit(1);                                                                                              \
        }                                                                                                              \
    } while (0)
#define OK(call) CHECK((int)(call) == 0)

static const char source[] = R"(
kernel bump(x, by: Constant[int]):
    assert x.shape[0] < 100, "too long"
    store(x, 0, load(x, 0, 4) + by)

kernel total(arrays, out):
    for i in range(len(arrays)):
        store(out, 0, load(out, 0, 4) + load(arrays[i], 0, 4))

kernel slow(x, n: int):
    grid_dependency_control_launch_dependents()
    t = load(x, 0, 4)
    for i in range(n):
        t = t * 3 + 1
    store(x, 0, t)

kernel follow(x, out):
    grid_dependency_control_wait()
    store(out, 0, load(x, 0, 4))

kernel never_waits(x, out):
    store(out, 0, load(x, 0, 4))

kernel plus(x, y, out):
    store(out, 0, load(x, 0, 4) + load(y, 0, 4))

host def tripled(x):
    twice, out = zeros_like(x), empty_like(x)
    plus(x, twice, twice)
    plus(x, twice, twice)
    plus(x, twice, out)
    return out
)";

static thread_local tile_error err;
static tile_device *device;
static tile_module *module;

static void open_module()
{
    OK(tile_device_open("cuda", nullptr, &device, &err));
    OK(tile_module_load_data(device, source, strlen(source), nullptr, &module, &err));
}

static tile_arg zeros()
{
    void *memory;
    OK(cudaMalloc(&memory, 16));
    OK(cudaMemset(memory, 0, 16));
    OK(cudaDeviceSynchronize());
    return tile_vector(memory, TILE_INT32, 4);
}

static int32_t last(tile_arg x)
{
    int32_t values[4];
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpy(values, x.as.array.data, sizeof values, cudaMemcpyDeviceToHost));
    return values[3];
}

static void launch(const char *name, std::vector<tile_arg> args, void *stream = nullptr, int dependent = 0)
{
    tile_kernel *kernel;
    tile_launch_opts opts = { sizeof opts, stream, dependent };
    OK(tile_module_kernel(module, name, &kernel, &err));
    OK(tile_launch(kernel, tile_default_grid(), args.data(), args.size(), &opts, &err));
}

static int32_t slow_result(int n)
{
    uint32_t t = 0;
    while (n--)
        t = t * 3 + 1;
    return (int32_t)t;
}

static void threads_with_no_context()
{
    tile_arg x = zeros();
    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    launch("bump", { x, tile_int(1) });
    std::thread([&] { launch("bump", { x, tile_int(1) }); }).join();
    std::thread([&] { launch("bump", { x, tile_int(1) }, stream); }).join();
    std::thread([&] { launch("bump", { x, tile_int(10) }, stream); }).join();
    std::thread([&] {
        launch("bump", { x, tile_int(100) }, cudaStreamPerThread);
        OK(cudaStreamSynchronize(cudaStreamPerThread));
    }).join();
    CHECK(last(x) == 113);
}

static void first_launches_under_capture()
{
    tile_arg x = zeros(), out = zeros(), items[] = { x, x };
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    OK(cudaStreamCreate(&stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch("bump", { x, tile_int(7) }, stream);
    launch("total", { tile_list(items, 2), out }, stream);
    std::thread([] { // another thread's allocation must not break it
        void *memory;
        tile_alloc_opts zeroed = { sizeof zeroed, TILE_MEMORY_DEVICE, 1, 0 };
        OK(tile_alloc(device, 1, 1 << 20, &zeroed, &memory, &err));
    })
        .join();
    OK(cudaStreamEndCapture(stream, &graph));
    CHECK(last(x) == 0);
    OK(cudaGraphInstantiate(&replay, graph, 0));
    for (int i = 0; i < 3; i++)
        OK(cudaGraphLaunch(replay, stream));
    CHECK(last(x) == 21 && last(out) == 2 * (7 + 14 + 21));
    OK(cudaGraphExecDestroy(replay));
    OK(cudaGraphDestroy(graph));
}

static tile_result tripled(tile_arg x, void *stream, const tile_arg *supplied = nullptr)
{
    tile_kernel *function;
    tile_call_opts opts = {};
    opts.size = sizeof opts;
    opts.stream = stream;
    opts.supplied = supplied;
    opts.nsupplied = supplied != nullptr;
    tile_result result;
    size_t count = 1;
    OK(tile_module_kernel(module, "tripled", &function, &err));
    OK(tile_call(function, &x, 1, &opts, &result, &count, &err));
    return result;
}

// Its first call is the captured one, so the pool is made meanwhile.
static void a_host_function_under_capture()
{
    tile_arg x = zeros(), out = zeros();
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    OK(cudaStreamCreate(&stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch("bump", { x, tile_int(7) }, stream);
    tile_result inner = tripled(x, stream);
    tripled(tile_vector(inner.data, TILE_INT32, 4), stream, &out);
    tile_results_free(device, &inner, 1, stream);
    OK(cudaStreamEndCapture(stream, &graph));
    CHECK(last(out) == 0);
    OK(cudaGraphInstantiate(&replay, graph, 0));
    for (int i = 1; i <= 3; i++) {
        OK(cudaGraphLaunch(replay, stream));
        CHECK(last(out) == 9 * 7 * i);
    }
    OK(cudaGraphExecDestroy(replay));
    OK(cudaGraphDestroy(graph));
}

// The first stream's temporary is still in use when the second asks for one.
static void host_functions_in_two_streams()
{
    tile_arg x[] = { zeros(), zeros() };
    cudaStream_t streams[2];
    tile_result results[2];
    for (int i = 0; i < 2; i++)
        OK(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
    for (int i = 0; i < 2; i++) {
        launch("slow", { x[i], tile_int(i ? 10 : 5000000) }, streams[i]);
        results[i] = tripled(x[i], streams[i]);
    }
    for (int i = 0; i < 2; i++) {
        CHECK((uint32_t)last(tile_result_named(&results[i])) == 3 * (uint32_t)slow_result(i ? 10 : 5000000));
        tile_results_free(device, &results[i], 1, streams[i]);
    }
}

static void dependent_launch()
{
    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    for (int round = 0; round < 4; round++) { // the odd ones have no compile between their launches
        tile_arg x = zeros(), out = zeros();
        launch("slow", { x, tile_int(1000000) }, stream);
        launch(round < 2 ? "follow" : "never_waits", { x, out }, stream, 1);
        CHECK(last(out) == slow_result(1000000));
    }
}

// One instance, whose tensor maps must follow each change of address and of extents.
static void tensor_maps_follow_their_arrays()
{
    tile_module *library;
    OK(tile_module_load(device, "kernels.matmul", nullptr, &library, &err));
    const int side = 128, bytes = side * side;
    void *operands[2], *c;
    for (int i = 0; i < 2; i++) {
        OK(cudaMalloc(&operands[i], bytes));
        OK(cudaMemset(operands[i], i + 1, bytes));
    }
    OK(cudaMalloc(&c, 4 * bytes));
    for (int turn = 0; turn < 8; turn++) {
        int which = turn / 2 % 2, depth = turn < 4 ? side : side / 2;
        int64_t shape[] = { side, depth }, transposed[] = { depth, side }, strides[] = { 1, depth };
        tile_arg args[] = { tile_array(operands[which], TILE_INT8, 2, shape, nullptr),
                            tile_array(operands[1], TILE_INT8, 2, transposed, strides),
                            tile_matrix(c, TILE_INT32, side, side) };
        OK(tile_launch(tile_module_kernel_at(library, 0), tile_default_grid(), args, 3, nullptr, &err));
        CHECK(last(args[2]) == (which + 1) * 2 * depth);
    }
    tile_module_free(library);
}

static void an_assert_leaves_the_context_usable()
{
    tile_arg x = zeros();
    launch("bump", { tile_vector(x.as.array.data, TILE_INT32, 400), tile_int(1) });
    CHECK(tile_synchronize(device, nullptr, &err) == TILE_EASSERT && strstr(err.message, "too long"));
    err.message[0] = '\0';
    launch("bump", { x, tile_int(1) });
    OK(tile_synchronize(device, nullptr, &err));
    CHECK(last(x) == 1);

    launch("bump", { tile_vector(x.as.array.data, TILE_INT32, 400), tile_int(1) });
    CHECK(cudaDeviceSynchronize() == cudaSuccess);
    tile_kernel *bump;
    tile_arg args[] = { x, tile_int(1) };
    OK(tile_module_kernel(module, "bump", &bump, &err));
    CHECK(tile_launch(bump, tile_default_grid(), args, 2, nullptr, &err) == TILE_EASSERT);
    CHECK(strstr(err.message, "too long"));
    err.message[0] = '\0';
    OK(tile_device_check(device, 1, &err));
    CHECK(last(x) == 1);
}

static void a_context_of_the_callers()
{
    CUcontext own, current;
#if CUDA_VERSION >= 13000
    OK(cuCtxCreate(&own, nullptr, 0, 0));
#else
    OK(cuCtxCreate(&own, 0, 0));
#endif
    an_assert_leaves_the_context_usable();
    OK(cuCtxGetCurrent(&current));
    CHECK(current == own);
    OK(cuCtxDestroy(own));
    an_assert_leaves_the_context_usable();
}

static void after_a_reset()
{
    OK(cudaDeviceReset());
    void *memory;
    tile_alloc_opts zeroed = { sizeof zeroed, TILE_MEMORY_DEVICE, 1, 0 };
    OK(tile_alloc(device, 4, 4, &zeroed, &memory, &err));
    launch("bump", { tile_vector(memory, TILE_INT32, 4), tile_int(1) });
    CHECK(last(tile_vector(memory, TILE_INT32, 4)) == 1);
    tile_result result = tripled(tile_vector(memory, TILE_INT32, 4), nullptr);
    CHECK(last(tile_result_named(&result)) == 3);
    tile_results_free(device, &result, 1, nullptr);
    an_assert_leaves_the_context_usable();
    OK(cudaDeviceReset());
    launch("bump", { tile_vector(nullptr, TILE_INT32, 0), tile_int(1) });
    launch("slow", { tile_vector(nullptr, TILE_INT32, 0), tile_int(1) });
    OK(tile_synchronize(device, nullptr, &err));
}

static void closing_while_a_kernel_runs()
{
    tile_arg x = zeros();
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    launch("slow", { x, tile_int(20000000) }, stream);
    launch("bump", { x, tile_int(1) }, stream);
    tile_module_free(module);
    tile_device_close(device);
    CHECK(last(x) == slow_result(20000000) + 1);
}

#define RUN(test) (std::puts(#test), std::fflush(stdout), test())

int main()
{
    open_module();
    RUN(threads_with_no_context);
    RUN(first_launches_under_capture);
    RUN(a_host_function_under_capture);
    RUN(host_functions_in_two_streams);
    RUN(dependent_launch);
    RUN(tensor_maps_follow_their_arrays);
    RUN(an_assert_leaves_the_context_usable);
    RUN(a_context_of_the_callers);
    RUN(after_a_reset);
    RUN(closing_while_a_kernel_runs);
    std::puts("done");
}

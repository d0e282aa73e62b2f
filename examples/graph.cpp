// libtile beside the CUDA runtime: its memory, its stream, and a graph whose capture includes the first launches.
//
//     nvcc graph.cpp $(pkg-config --cflags --libs tile) -o graph && ./graph
#include <cstdio>
#include <cuda_runtime.h>
#include <memory>
#include <stdexcept>
#include <tile.h>
#include <vector>

namespace
{

tile_error err;

void check(tile_status status)
{
    if (status != TILE_OK)
        throw std::runtime_error(err.message);
}

void check(cudaError_t status)
{
    if (status != cudaSuccess)
        throw std::runtime_error(cudaGetErrorString(status));
}

using Module = std::unique_ptr<tile_module, decltype(&tile_module_free)>;

Module load(const char *name)
{
    tile_device *device;
    tile_module *module;
    check(tile_device_open("cuda", nullptr, &device, &err));
    tile_status status = tile_module_load(device, name, nullptr, &module, &err);
    tile_device_close(device); // the module keeps it open
    check(status);
    return Module(module, tile_module_free);
}

// Each replay takes two steps along the Fibonacci numbers, in every element.
float fibonacci(int replays)
{
    const int n = 1 << 20;
    Module module = load("kernels.add");
    tile_kernel *add;
    check(tile_module_kernel(module.get(), "add", &add, &err));

    std::vector<float> ones(n, 1.0F);
    float *a, *b;
    cudaStream_t stream;
    check(cudaStreamCreate(&stream));
    check(cudaMalloc(&a, n * sizeof(float)));
    check(cudaMalloc(&b, n * sizeof(float)));
    check(cudaMemsetAsync(a, 0, n * sizeof(float), stream));
    check(cudaMemcpyAsync(b, ones.data(), n * sizeof(float), cudaMemcpyHostToDevice, stream));

    tile_launch_opts opts = {};
    opts.size = sizeof opts;
    opts.stream = stream;
    cudaGraph_t graph;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (float *sum : { a, b }) {
        tile_arg args[] = { tile_vector(a, TILE_FLOAT32, n), tile_vector(b, TILE_FLOAT32, n),
                            tile_vector(sum, TILE_FLOAT32, n) };
        check(tile_launch(add, tile_default_grid(), args, 3, &opts, &err));
    }
    check(cudaStreamEndCapture(stream, &graph));

    cudaGraphExec_t steps;
    check(cudaGraphInstantiate(&steps, graph, 0));
    for (int i = 0; i < replays; i++)
        check(cudaGraphLaunch(steps, stream));
    float last;
    check(cudaMemcpyAsync(&last, a + n - 1, sizeof last, cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));

    check(cudaGraphExecDestroy(steps));
    check(cudaGraphDestroy(graph));
    check(cudaFree(a));
    check(cudaFree(b));
    check(cudaStreamDestroy(stream));
    return last;
}

} // namespace

int main()
{
    try {
        std::printf("Fibonacci number 20 is %.0f\n", fibonacci(10));
        return 0;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}

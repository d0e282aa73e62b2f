/* Applies a function written in the tile language to each row of a table, from a CUDA C kernel. */
#include <cstdio>

template <typename T> struct Masked {
    T value;
    bool valid;
};

struct Sale {
    Masked<float> price;
    Masked<int> quantity;
    Masked<float> discount;
};

extern "C" __device__ Masked<float> revenue(Sale sale);

constexpr int ROWS = 6;

__managed__ Masked<float> prices[ROWS] = { { 2.5f, true }, { 8, true }, {}, {}, { 4, true }, { 4, true } };
__managed__ Masked<int> quantities[ROWS] = { { 4, true }, { 3, true }, { 1, true }, { 0, true }, { -1, true }, {} };
__managed__ Masked<float> discounts[ROWS] = { { 0.25f, true }, {}, { 0.5f, true }, {}, {}, {} };
__managed__ Masked<float> revenues[ROWS];

__global__ void apply()
{
    unsigned row = threadIdx.x;
    revenues[row] = revenue({ prices[row], quantities[row], discounts[row] });
}

int main()
{
    apply<<<1, ROWS>>>();
    cudaDeviceSynchronize();
    if (cudaError_t error = cudaGetLastError())
        return fprintf(stderr, "%s\n", cudaGetErrorString(error)), 1;
    for (Masked<float> result : revenues)
        result.valid ? printf("%g\n", result.value) : printf("NA\n");
    return 0;
}

// The first kernel plants a bad row. With an argument the second traps on it, and without one it reads there.
__global__ void plant(int *rows)
{
    rows[threadIdx.x] = threadIdx.x == 41 ? 1 << 28 : threadIdx.x;
}

__device__ __forceinline__ float weight(const float *weights, int row)
{
    return weights[row];
}

__global__ void embed(float *out, const float *weights, const int *rows)
{
    out[threadIdx.x] = 3 * weight(weights, rows[threadIdx.x]);
}

__global__ void validate(const int *rows)
{
    if (rows[threadIdx.x] >= 64) __trap();
}

#include <cstdio>
#include <cstdlib>

int main(int argc, char **)
{
    int *rows;
    float *out, *weights;
    cudaMalloc(&rows, 256), cudaMalloc(&out, 256), cudaMalloc(&weights, 256);
    plant<<<1, 64>>>(rows);
    if (getenv("WAITS")) puts("waiting"), fflush(stdout), getchar();
    if (argc > 1) validate<<<1, 64>>>(rows);
    else embed<<<1, 64>>>(out, weights, rows);
    return cudaDeviceSynchronize() == cudaSuccess ? 0 : 75;
}

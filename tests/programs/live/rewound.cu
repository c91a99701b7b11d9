// Wrong results to rewind. The first argument chooses one.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <unistd.h>

__constant__ float gain = 0.5f;

__device__ __forceinline__ float warp_sum(float v)
{
    for (int d = 16; d > 0; d >>= 1)
        v += __shfl_xor_sync(0xffffffffu, v, d);
    return v;
}

__global__ void standardise(const float *x, float *y)
{
    __shared__ float sums[2], squares[2];
    float v = x[blockIdx.x * 64 + threadIdx.x];  // loads
    float sum = warp_sum(v), square = warp_sum(v * v);
    if (threadIdx.x % 32 == 0) {
        sums[threadIdx.x / 32] = sum;  // shares
        squares[threadIdx.x / 32] = square;
    }
    __syncthreads();
    float mean = (sums[0] + sums[1]) / 64;  // averages
    float scale = rsqrtf((squares[0] + squares[1]) / 64 - mean * mean);  // inverts
    y[blockIdx.x * 64 + threadIdx.x] = (v - mean) * scale;  // scales
}

__global__ void total(const float *y, float *out, int n)
{
    float sum = 0;
    for (int i = threadIdx.x; i < n; i += 32)
        sum += y[i];
    sum = warp_sum(sum);
    if (threadIdx.x == 0)
        *out = sum;
}

__global__ void root(float *x)
{
    float v = x[blockIdx.x * 64 + threadIdx.x];
    x[blockIdx.x * 64 + threadIdx.x] = sqrtf(v - gain);  // overwrites
}

__global__ void neighbours(const float *x, float *y)
{
    int i = blockIdx.x * 64 + threadIdx.x;
    float left = threadIdx.x > 0 ? x[i - 1] : 0;  // masks
    y[i] = x[i] + left;
}

__global__ void reversed(const float *x, float *y)
{
    __shared__ float tile[64];
    tile[threadIdx.x] = x[threadIdx.x];  // fills
    y[threadIdx.x] = tile[63 - threadIdx.x];  // mirrors
}

__global__ void timed(const float *x, float *y)
{
    float v = x[threadIdx.x];
    y[threadIdx.x] = (v - v) / (clock() == 1);  // reads the clock
}

__global__ void queued(int *next, float *y)
{
    y[atomicAdd(next, 1)] = threadIdx.x;  // takes a ticket
}

__global__ void endless(const float *x, float *y)
{
    for (unsigned i = 0; x[i % 64] != -1; i++)
        y[threadIdx.x] = i;  // never ends
}

__global__ void strays(const float *x, float *y, long far)
{
    float twice = 2 * x[threadIdx.x];
    y[threadIdx.x + (threadIdx.x == 37) * far] = twice;  // faults
}

int main(int argc, char **argv)
{
    auto is = [&](const char *name) { return argc > 1 && !strcmp(argv[1], name); };
    float host[256], wanted[256], *x, *y, *out;
    for (int i = 0; i < 256; i++)
        host[i] = 1 + i % 7;
    for (int i = 0; i < 256; i++)
        wanted[i] = host[i] + (i ? host[i - 1] : 0);
    cudaMalloc(&x, sizeof host);
    cudaMalloc(&y, sizeof host);
    cudaMalloc(&out, 4);
    bool is_again = is("differs") && access(argv[2], F_OK) == 0;
    if (is("differs"))
        fclose(fopen(argv[2], "w"));
    for (int step = 1; step <= 3; step++) {
        if (step == 2 && (argc == 1 || (is("differs") && !is_again)))
            for (int i = 128; i < 192; i++)
                host[i] = 4;
        if (step == 2 && is("copy"))
            host[70] = NAN;
        if (step == 2 && is("root"))
            host[100] = 0.25f;
        cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);  // copies
        if (is("root"))
            root<<<4, 64>>>(x);
        else if (is("neighbours"))
            neighbours<<<4, 64>>>(x, y);
        else if (is("reversed"))
            reversed<<<1, 64>>>(x, y);
        else if (is("timed"))
            timed<<<1, 64>>>(x, y);
        else if (is("queued"))
            queued<<<1, 64>>>((int *)out, y);
        else if (is("endless"))
            endless<<<1, 64>>>(x, y);
        else if (is("strays"))
            strays<<<1, 64>>>(x, y, 1L << 32);
        else {
            standardise<<<4, 64>>>(x, y);
            total<<<1, 32>>>(y, out, 256);
        }
        cudaDeviceSynchronize();
    }
    printf("%g\n", wanted[0]);
}

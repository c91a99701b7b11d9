// Sound kernels, in which tests/rig/wrong plants wrong results.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ __forceinline__ float warp_sum(float v)
{
    for (int d = 16; d > 0; d >>= 1)
        v += __shfl_xor_sync(0xffffffffu, v, d);
    return v;
}

__global__ void spread(const float *x, float *y, int columns)
{
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < columns; i += 32) {
        float v = x[blockIdx.x * columns + i];
        sum += v;
        squares += v * v;
    }
    float mean = warp_sum(sum) / columns;
    float variance = fmaxf(warp_sum(squares) / columns - mean * mean, 0.f);
    float deviation = sqrtf(variance);
    if (threadIdx.x == 0)
        y[blockIdx.x] = 2 * deviation;
}

__global__ void entropy(const float *p, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    float surprise = logf(fmaxf(p[i], 1e-30f));
    y[i] = -p[i] * surprise;
}

__global__ void average(const float *sums, const int *counts, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float mean = sums[i] / max(counts[i], 1);
        y[i] = mean + 1;
    }
}

__global__ void angle(const double *cosines, double *y)
{
    double radians = acos(fmin(cosines[threadIdx.x], 1.0));
    y[threadIdx.x] = radians * 57.29577951308232;
}

__global__ void energy(const __half2 *x, __half2 *y)
{
    __half2 v = __hmul2(x[threadIdx.x], __float2half2_rn(0.0625f));
    __half2 square = __hmul2(v, v);
    y[threadIdx.x] = __hadd2(square, v);
}

__global__ void logistic(const __nv_bfloat16 *x, __nv_bfloat16 *y)
{
    float grown = expf(fminf(__bfloat162float(x[threadIdx.x]), 80.f));
    float share = grown / (1 + grown);
    y[threadIdx.x] = __float2bfloat16(share);
}

__global__ void scaled(const float *x, float *y, int n)
{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        y[i] = 3 * x[i];
}

__global__ void smoothed(const float *x, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float left = i > 0 ? x[i - 1] : 0;
    float right = i + 1 < n ? x[i + 1] : 0;
    y[i] = left + 2 * x[i] + right;
}

__global__ void pooled(const float *x, float *y, int n, int window)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int at = i * window; at < (i + 1) * window && at < n; at++)
        sum += x[at];
    y[i] = sum;
}

__global__ void huber(const float *x, float *y)
{
    float error = x[threadIdx.x], loss;
    if (fabsf(error) < 1)
        loss = 0.5f * error * error;
    else
        loss = fabsf(error) - 0.5f;
    y[threadIdx.x] = loss;
}

__global__ void block_sum(const float *x, float *y)
{
    __shared__ float partial[256];
    partial[threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x];
    __syncthreads();
    for (int half = 128; half > 0; half /= 2) {
        if (threadIdx.x < half)
            partial[threadIdx.x] += partial[threadIdx.x + half];
        __syncthreads();  // each round
    }
    if (threadIdx.x == 0)
        y[blockIdx.x] = partial[0];
}

__global__ void transposed(const float *x, float *y)
{
    __shared__ float tile[16][17];
    tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * 16 + threadIdx.x];
    __syncthreads();
    y[threadIdx.y * 16 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

__global__ void warp_sums(const float *x, float *y)
{
    __shared__ float sums[32];
    float own = warp_sum(x[threadIdx.x]);
    if (threadIdx.x % 32 == 0)
        sums[threadIdx.x / 32] = own;
    __syncthreads();
    float total = warp_sum(threadIdx.x < blockDim.x / 32 ? sums[threadIdx.x % 32] : 0);
    if (threadIdx.x == 0)
        *y = total;
}

// Any order of its atomics gives the same set, in other places.
__global__ void compacted(const int *x, int *y)
{
    __shared__ int count, kept[128];
    if (threadIdx.x == 0)
        count = 0;
    __syncthreads();
    if (x[threadIdx.x] > 0)
        kept[atomicAdd(&count, 1)] = x[threadIdx.x];
    __syncthreads();
    if (threadIdx.x < count)
        y[threadIdx.x] = kept[threadIdx.x];
}

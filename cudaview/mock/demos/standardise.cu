#include <cstdio>

__device__ __forceinline__ float warp_sum(float v)
{
    for (int d = 16; d > 0; d >>= 1)
        v += __shfl_xor_sync(0xffffffffu, v, d);
    return v;
}

__global__ void standardise(const float *x, float *y)
{
    __shared__ float sums[2], squares[2];
    int i = blockIdx.x * 64 + threadIdx.x;
    float v = x[i];
    float sum = warp_sum(v), square = warp_sum(v * v);
    if (threadIdx.x % 32 == 0) {
        sums[threadIdx.x / 32] = sum;
        squares[threadIdx.x / 32] = square;
    }
    __syncthreads();
    float mean = (sums[0] + sums[1]) / 64;
    float variance = (squares[0] + squares[1]) / 64 - mean * mean;
    float scale = rsqrtf(variance);
    y[i] = (v - mean) * scale;
}

__global__ void total(const float *y, float *loss, int n)
{
    float sum = 0;
    for (int i = threadIdx.x; i < n; i += 32)
        sum += y[i] * y[i];
    sum = warp_sum(sum);
    if (threadIdx.x == 0)
        *loss = sum / n;
}

// In the third step, one row is all padding.
int main()
{
    float rows[8][64], result, *x, *y, *loss;
    cudaMalloc(&x, sizeof rows);
    cudaMalloc(&y, sizeof rows);
    cudaMalloc(&loss, sizeof result);
    for (int step = 1; step <= 4; step++) {
        for (int i = 0; i < 512; i++)
            rows[i / 64][i % 64] = step == 3 && i / 64 == 5 ? 4 : (i + step) % 7;
        cudaMemcpy(x, rows, sizeof rows, cudaMemcpyHostToDevice);
        standardise<<<8, 64>>>(x, y);
        total<<<1, 32>>>(y, loss, 512);
        cudaMemcpy(&result, loss, sizeof result, cudaMemcpyDeviceToHost);
        printf("step %d: loss %g\n", step, result);
    }
}

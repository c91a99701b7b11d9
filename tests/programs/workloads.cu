// Healthy kernels, whose results tests/rig/test_interpreter.py compares with NumPy's. Each has the same parameters.
#include <cuda_fp16.h>

#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int n)

__constant__ int primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
__device__ int powers[4] = {1, 10, 100, 1000};

KERNEL(positions)
{
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
    out[i] = in[i] + i;
}

KERNEL(grid_stride)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        out[i] = in[n - 1 - i] / n + in[i] % 7;
}

KERNEL(transpose)
{
    __shared__ int tile[16][17];
    tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * 16 + threadIdx.x];
    __syncthreads();
    out[threadIdx.y * 16 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

KERNEL(scan)
{
    extern __shared__ int totals[];
    int lane = threadIdx.x % 32, sum = in[threadIdx.x];
    for (int distance = 1; distance < 32; distance *= 2) {
        int below = __shfl_up_sync(~0u, sum, distance);
        if (lane >= distance)
            sum += below;
    }
    if (lane == 31)
        totals[threadIdx.x / 32] = sum;
    __syncthreads();
    for (int warp = 0; warp < threadIdx.x / 32; warp++)
        sum += totals[warp];
    out[threadIdx.x] = sum;
}

KERNEL(collectives)
{
    int value = in[threadIdx.x], *row = out + 8 * threadIdx.x;
    row[0] = __ballot_sync(~0u, value & 1);
    row[1] = __shfl_xor_sync(~0u, value, 5);
    row[2] = __shfl_down_sync(~0u, value, 3, 8);
    row[3] = __shfl_sync(~0u, value, 2, 16);
    row[4] = __reduce_max_sync(~0u, value);
    row[5] = __match_any_sync(~0u, value & 3);
    row[6] = __all_sync(~0u, value > -990) + 2 * __any_sync(~0u, value > 990);
    row[7] = __popc(value) + 64 * __clz(value) + 4096 * __ffs(value);
}

KERNEL(histogram)
{
    __shared__ int bins[16];
    if (threadIdx.x < 16)
        bins[threadIdx.x] = 0;
    __syncthreads();
    int value = in[blockIdx.x * blockDim.x + threadIdx.x];
    atomicAdd(&bins[value & 15], 1);
    atomicMin(&out[16], value);
    atomicAdd(&out[17], 1);
    for (int seen = 0, before; (before = atomicCAS(&out[18], seen, seen ^ value)) != seen;)
        seen = before;
    __syncthreads();
    if (threadIdx.x < 16)
        atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}

__device__ __noinline__ void sort(int *values, int count)
{
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0; j--) {
            if (values[j - 1] <= values[j])
                break;
            int larger = values[j - 1];
            values[j - 1] = values[j], values[j] = larger;
        }
}

KERNEL(medians)
{
    int own[5];
    for (int k = 0; k < 5; k++)
        own[k] = in[5 * threadIdx.x + k];
    sort(own, n);
    out[threadIdx.x] = own[n / 2];
}

KERNEL(tables)
{
    int i = threadIdx.x, value = in[i];
    switch (value & 7) {
    case 0: out[i] = primes[i % 8]; break;
    case 1: out[i] = powers[i % 4]; break;
    case 2: out[i] = ((const signed char *)in)[i]; break;
    case 3: out[i] = ((const unsigned short *)in)[i]; break;
    case 4: out[i] = ((const int4 *)in)[i].z; break;
    case 5: ((short *)out)[2 * i + 1] = 1; break;
    }
}

KERNEL(staged)
{
    __shared__ int4 stage[64];
    unsigned target = __cvta_generic_to_shared(&stage[threadIdx.x]);
    int bytes = min(max(4 * (n - 4 * (int)threadIdx.x), 0), 16);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(in + 4 * threadIdx.x), "r"(bytes));
    asm volatile("cp.async.wait_all;");
    __syncthreads();
    ((int4 *)out)[threadIdx.x] = stage[63 - threadIdx.x];
}

KERNEL(reals)
{
    float x = in[threadIdx.x] / 100.0f, *row = (float *)out + 4 * threadIdx.x;
    row[0] = expf(x) / (1 + fabsf(x)) + sqrtf(fmaxf(x, 0.5f));
    row[1] = __half2float(__hadd(__float2half(x), __float2half(2.0f)));
    row[2] = (double)x * n - 0.25;
    row[3] = floorf(x) + (int)x + (x < 1.5f);
}

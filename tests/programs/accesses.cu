// One kernel for each form of memory access. tests/test_addresses.py works out the addresses that each uses.
#include <cuda_pipeline.h>

#define KERNEL(name, type, body) \
    extern "C" __global__ void name(type *data, const int *at, type *out) \
    { \
        int i = at[threadIdx.x]; \
        body; \
    }

KERNEL(load8, char, out[0] = data[i])
KERNEL(load16, short, out[0] = data[i + 3])
KERNEL(load64, double, out[0] = data[i - 2])
KERNEL(load128, float4, out[0] = data[i])
KERNEL(load_cached, float, out[0] = __ldg(data + i))
KERNEL(load_volatile, volatile int, out[0] = data[i])
KERNEL(store32, float, data[i] = 1)
KERNEL(store128, float4, data[i] = make_float4(i, 1, 2, 3))
KERNEL(reduction, float, atomicAdd(data + i, 1.f))
KERNEL(atomic64, unsigned long long, out[0] = atomicAdd(data + i, 1ull))
KERNEL(compare_and_swap, int, out[0] = atomicCAS(data + i, 1, 2))
KERNEL(in_shared, int, __shared__ int s[64]; s[i] = 1; __syncthreads(); atomicAdd(s + i + 1, i); out[0] = s[i + 2])
KERNEL(in_local, int, int own[64]; for (int k = 0; k < 64; k++) own[at[k]] = k; out[0] = own[i])
KERNEL(copy_async, float4, __shared__ float4 s[32]; __pipeline_memcpy_async(s + threadIdx.x, data + i, 16);
       __pipeline_commit(); __pipeline_wait_prior(0); out[0] = s[i])

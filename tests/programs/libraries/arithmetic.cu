// Arithmetic that touches no memory, but stands between an index and its use. Blackwell has opcodes of its own for it.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__global__ void mixed_precision(float *out, const unsigned short *in)
{
    float sum = out[threadIdx.x];
    unsigned short a = in[threadIdx.x], b = in[threadIdx.x + 32];
    asm("add.f32.f16 %0, %1, %0;" : "+f"(sum) : "h"(a));
    asm("add.f32.bf16 %0, %1, %0;" : "+f"(sum) : "h"(b));
    asm("fma.rn.f32.f16 %0, %1, %2, %0;" : "+f"(sum) : "h"(a), "h"(b));
    out[threadIdx.x] = sum;
}

__global__ void largest(__half2 *values)
{
    __half2 *mine = values + threadIdx.x;
    *mine = __hmax2(__hmax2(mine[0], mine[32]), mine[64]);
}

// Every thread has the same operands, so sm_120 does this in uniform registers.
__global__ void uniform(float *out, float scale, float shift, int n, int step)
{
    float sum = 0;
    for (int k = 0; k < n; k += abs(step)) {
        float weight = fmaxf(scale * k + shift, shift * scale) + rintf(scale + k);
        weight = weight > shift ? weight : scale;
        sum += out[static_cast<int>(weight) + threadIdx.x] * __half2float(__float2half(weight));
    }
    out[threadIdx.x] = sum;
}

__global__ void small_floats(float *out, const unsigned *in)
{
    const unsigned *mine = in + threadIdx.x;
    float4 sums = reinterpret_cast<float4 *>(out)[threadIdx.x];
    asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
        : "r"(mine[0]), "r"(mine[32]), "r"(mine[64]), "r"(mine[96]), "r"(mine[128]), "r"(mine[160]));
    reinterpret_cast<float4 *>(out)[threadIdx.x] = sums;
}

// References and small floating-point types, on the GPU and on the host.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

struct Pair { __half low; __nv_bfloat16 high; };

__global__ void bump(float *values, __half *halves, __nv_bfloat16 *brains, __nv_fp8_e4m3 *narrow, __nv_fp8_e5m2 *wide)
{
    float &mine = values[threadIdx.x];
    [[maybe_unused]] __half &half = halves[threadIdx.x];
    [[maybe_unused]] __half2 *twos = (__half2 *)halves;
    mine = mine + 1.0f;
}

template <class T> T *upload(const T *host, size_t size)
{
    T *device;
    cudaMalloc(&device, size);
    cudaMemcpy(device, host, size, cudaMemcpyHostToDevice);
    return device;
}

int main()
{
    float values[32];
    __half halves[32];
    __nv_bfloat16 brains[32];
    __nv_fp8_e4m3 narrow[32];
    __nv_fp8_e5m2 wide[32];
    for (int n = 0; n < 32; n++) {
        values[n] = n == 9 ? 1e30f : 2.0f;
        halves[n] = n * 0.5f, brains[n] = n * -0.25f;
        narrow[n] = __nv_fp8_e4m3(n * 0.5f), wide[n] = __nv_fp8_e5m2(n * 2.0f);
    }
    [[maybe_unused]] Pair pair{halves[3], brains[3]};
    bump<<<1, 32>>>(upload(values, sizeof values), upload(halves, sizeof halves), upload(brains, sizeof brains),
                    upload(narrow, sizeof narrow), upload(wide, sizeof wide));
    return cudaDeviceSynchronize();
}

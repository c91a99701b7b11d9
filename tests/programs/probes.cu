// Each kernel leaves the GPU in a state that answers one question about real hardware. The argument names the kernel.
#include <cassert>
#include <cstdio>
#include <cstring>

#define KERNEL extern "C" __global__ void
#define FAR (1ull << 38)  // elements: no allocation lies that far from another

// Warp 0 waits at the barrier for warp 1, which spins.
KERNEL barrier(int *zeros, int *, int *, unsigned)
{
    volatile int *flag = zeros;
    if (threadIdx.x >= 32)
        while (*flag == 0) {}
    __syncthreads();
    flag[1 + threadIdx.x] = flag[2] + 1;
}

// Lane 5 loads from nowhere into a register that held `mark`. The other lanes load zeros.
KERNEL load(int *zeros, int *out, int *, unsigned mark)
{
    int *from = zeros + (threadIdx.x == 5 ? FAR : threadIdx.x);
    unsigned value = mark;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u32 %0, [%1]; }" : "+r"(value) : "l"(from), "r"(mark));
    while (value != 1) __nanosleep(1000);
    out[threadIdx.x] = value;
}

// Lane 7 alone stores to nowhere, and then the whole warp goes on.
KERNEL elected(int *zeros, int *out, int *, unsigned mark)
{
    volatile int *flag = zeros;
    if (threadIdx.x == 7) out[FAR] = mark;
    __syncwarp();
    while (*flag == 0) {}
}

KERNEL asserts(int *zeros, int *out, int *, unsigned)
{
    assert(threadIdx.x + zeros[0] != 5);
    out[threadIdx.x] = 1;
}

KERNEL traps(int *zeros, int *out, int *, unsigned)
{
    if (threadIdx.x + zeros[0] == 5) __trap();
    out[threadIdx.x] = 1;
}

// Every warp of every block stores to nowhere, and has nothing left to do.
KERNEL crowd(int *, int *out, int *, unsigned mark) { out[FAR + blockIdx.x * blockDim.x + threadIdx.x] = mark; }

// The block's only shared array starts with `mark`.
KERNEL tile(int *zeros, int *out, int *, unsigned mark)
{
    volatile int *flag = zeros;
    __shared__ volatile unsigned words[256];
    words[threadIdx.x] = mark + threadIdx.x;
    __syncthreads();
    out[FAR] = words[threadIdx.x ^ 1];
    while (*flag == 0) {}
}

// An mbarrier that follows `mark` expects 65 arrivals and 4096 bytes. It gets 32 arrivals, and the warp waits.
KERNEL mbarrier(int *, int *out, int *, unsigned mark)
{
#if __CUDA_ARCH__ >= 900
    __shared__ volatile unsigned long long words[2];
    unsigned at = __cvta_generic_to_shared((void *)&words[1]), done = 0;
    if (threadIdx.x == 0) {
        words[0] = mark;
        asm volatile("mbarrier.init.shared.b64 [%0], 65; mbarrier.expect_tx.shared.b64 [%0], 4096;" ::"r"(at) : "memory");
    }
    __syncthreads();
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at) : "memory");
    while (!done)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(at) : "memory");
    out[0] = done;
#endif
}

struct Probe {
    const char *name;
    void (*kernel)(int *, int *, int *, unsigned);
    int blocks, threads;
};

int main(int argc, char **argv)
{
    Probe probes[] = {{"barrier", barrier, 1, 64}, {"load", load, 1, 32},   {"elected", elected, 1, 32},
                      {"asserts", asserts, 1, 32}, {"traps", traps, 1, 32}, {"crowd", crowd, 1024, 128},
                      {"tile", tile, 1, 32},       {"mbarrier", mbarrier, 1, 32}};
    int *arrays[3];
    for (int *&array : arrays) {
        cudaMalloc(&array, 512);
        cudaMemset(array, 0, 512);
    }
    if (argc > 1 && !strcmp(argv[1], "failed-call")) return cudaMalloc(&arrays[0], 1ull << 50) == cudaSuccess;
    for (Probe &probe : probes)
        if (argc > 1 && !strcmp(argv[1], probe.name)) {
            probe.kernel<<<probe.blocks, probe.threads>>>(arrays[0], arrays[1], arrays[2], 0x5eedc0de);
            printf("launched\n");
            fflush(stdout);
            return cudaDeviceSynchronize() != cudaSuccess;
        }
    return 2;
}

#include <cstdint>

#define INIT(barrier, count) asm volatile("mbarrier.init.b64 [%0], %1;" ::"l"(barrier), "r"(count))
#define ARRIVE(barrier) asm volatile("mbarrier.arrive.b64 _, [%0];" ::"l"(barrier) : "memory")
#define WAIT(barrier, parity) \
    asm volatile("{.reg .pred p; AGAIN: mbarrier.try_wait.parity.b64 p, [%0], %1; @!p bra AGAIN;}" \
                 ::"l"(barrier), "r"(parity) : "memory")
#define LOAD(tile, from, barrier) \
    asm volatile("{.reg .u64 to, at; cvta.to.shared.u64 to, %0; cvta.to.shared.u64 at, %2;" \
                 "mbarrier.arrive.expect_tx.shared.b64 _, [at], %3;" \
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [to], [%1], %3, [at];}" \
                 ::"l"(tile), "l"(from), "l"(barrier), "n"(sizeof tile) : "memory")

constexpr int STAGES = 2, CONSUMERS = 224;

// Warp 0 loads tiles, and warps 1-7 add them up.
__global__ void pipeline(const float *in, float *out, int steps)
{
    __shared__ alignas(16) float tiles[STAGES][CONSUMERS];
    __shared__ uint64_t full[STAGES], empty[STAGES];
    if (threadIdx.x == 0) {
        for (int stage = 0; stage < STAGES; stage++) {
            INIT(&full[stage], 1);
            INIT(&empty[stage], CONSUMERS);
        }
    }
    __syncthreads();

    if (threadIdx.x < 32) {
        #pragma unroll 1
        for (int step = 0; step < steps; step++) {
            int stage = step % STAGES, phase = step / STAGES % 2;
            WAIT(&empty[stage], phase);  // the bug: a producer waits on phase ^ 1, since the stages start empty
            if (threadIdx.x == 0) LOAD(tiles[stage], in + step * CONSUMERS, &full[stage]);
        }
    } else {
        float sum = 0;
        #pragma unroll 1
        for (int step = 0; step < steps; step++) {
            int stage = step % STAGES, phase = step / STAGES % 2;
            WAIT(&full[stage], phase);
            sum += tiles[stage][threadIdx.x - 32];
            ARRIVE(&empty[stage]);
        }
        out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
    }
}

#include <cstdio>
#include <cstdlib>

// Build it with -arch=sm_90 -O3 -lineinfo.
int main(int argc, char **argv)
{
    dim3 grid(argc > 1 ? atoi(argv[1]) : 864);
    int n = grid.x * 256;

    float *in, *out;
    cudaMalloc(&in, n * sizeof(float));
    cudaMalloc(&out, n * sizeof(float));
    cudaMemset(in, 0, n * sizeof(float));

    printf("adding up %d values\n", n);
    pipeline<<<grid, 256>>>(in, out, n / CONSUMERS);
    int status = cudaDeviceSynchronize();
    printf("status %d\n", status);
    return status != 0;
}

// Kernels that stop themselves, with an assert or a trap.
#include <cassert>
#include <cstdio>

#define KERNEL extern "C" __global__ void

KERNEL checked(float *out, const float *table, const long *index, int n)
{
    long j = index[threadIdx.x];
    assert(j >= 0 && j < n);
    assert(table[j] != 0 && "a divisor");
    out[threadIdx.x] = 1 / table[j];
}

KERNEL give_up(volatile int *flag)
{
    long long start = clock64();
    while (*flag == 0)
        if (clock64() - start > 2000000000ll)
            __trap();  // by the clock
}

KERNEL count_down(int *lock, int *out)
{
    for (int tries = 0; atomicCAS(lock, 0, 1); tries++)
        if (tries > 1000000)
            __trap();  // by a count
    out[0] += 1;
}

// As the kernels that move tokens between ranks wait for a peer.
KERNEL wait_for_peers(const int *tails, int *out, int ranks)
{
    for (int rank = 0; rank < ranks; rank++) {
        long long start = clock64();
        int tail = 0;
        while (true) {
            asm volatile("ld.acquire.sys.global.s32 %0, [%1];" : "=r"(tail) : "l"(tails + rank));
            if (tail) break;
            if (clock64() - start > 200000000000ll) {
                printf("timeout waiting for rank %d\n", rank);
                asm("trap;");  // after a message
            }
        }
        out[rank] = tail;
    }
}

KERNEL wait_for_tile(int *out, int phase)
{
#if __CUDA_ARCH__ >= 900
    __shared__ unsigned long long full;
    unsigned at = __cvta_generic_to_shared(&full), done = 0, tries = 0;
    while (true) {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(at), "r"(phase) : "memory");
        if (done) break;
        if (++tries == 1 << 20) __trap();  // on an mbarrier
    }
    out[threadIdx.x] = tries;
#endif
}

// These are no time-outs, although each traps in or after a loop.
KERNEL validate(const volatile int *ids, int *out, int n, int most)
{
    for (int i = 0; ids[i] >= 0; i++) {
        if (i >= n) __trap();  // a list with no end
        out[i] = i;
    }
}

KERNEL obey(volatile int *flag, volatile int *cancelled)
{
    while (*flag == 0)
        if (*cancelled) __trap();  // when told to
}

KERNEL refuse(const int *ids, int *out, int most)
{
    if (ids[threadIdx.x] >= most) __trap();  // on bad input
    out[ids[threadIdx.x]] = 1;
}

// What the kernels for sm_90 and later share: the usual wrappers round PTX.
#pragma once
#include <cstdint>

#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int *flags, int n)
#define PAIRED_KERNEL(name) extern "C" __global__ void __cluster_dims__(2) name(const int *in, int *out, int *flags, int n)
#define INLINE __device__ __forceinline__

INLINE uint32_t shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

INLINE void barrier_init(uint64_t *barrier, int arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}

INLINE void barrier_arrive(uint64_t *barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

INLINE void barrier_arrive_in_block(uint64_t *barrier, int rank)
{
    asm volatile("{.reg .b32 far; mapa.shared::cluster.u32 far, %0, %1; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [far];}"
                 ::"r"(shared_address(barrier)), "r"(rank) : "memory");
}

INLINE void barrier_expect(uint64_t *barrier, int bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes) : "memory");
}

INLINE void barrier_wait(uint64_t *barrier, int parity)
{
    asm volatile("{.reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra AGAIN;}"
                 ::"r"(shared_address(barrier)), "r"(parity) : "memory");
}

INLINE void bulk_load(void *to, const void *from, int bytes, uint64_t *barrier)
{
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(barrier)) : "memory");
}

INLINE void cluster_arrive() { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }
INLINE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }
INLINE void named_sync(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }

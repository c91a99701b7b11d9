// Kernels that hang on any GPU. tests/rig/waits/hangs.py finds each wait's line by the label in its comment.
#include <cuda/barrier>
#include <cuda/atomic>

#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int *flags, int n)

__device__ __forceinline__ void named_sync(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }
__device__ __forceinline__ void named_arrive(int id, int threads) { asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory"); }

// Warp 0 sets the flag after a barrier that warp 1 never comes to.
KERNEL(barrier_in_branch)
{
    __shared__ int tile[64];
    volatile int *ready = flags;
    tile[threadIdx.x] = in[threadIdx.x];
    if (threadIdx.x < 32) {
        __syncthreads();  // barrier_in_branch: barrier
        out[threadIdx.x] = tile[63 - threadIdx.x];
        *ready = 1;
    } else {
        while (*ready == 0) {}  // barrier_in_branch: poll
    }
}

// The same mistake within each warp.
KERNEL(barrier_in_odd_lanes)
{
    __shared__ int tile[64];
    __shared__ volatile int ready;
    ready = 0;
    __syncthreads();
    if (threadIdx.x % 2 == 0) {
        tile[threadIdx.x] = in[threadIdx.x] * n;
        __syncthreads();  // barrier_in_odd_lanes: barrier
        ready = 1;
    } else {
        while (!ready) {}  // barrier_in_odd_lanes: poll
    }
    out[threadIdx.x] = tile[threadIdx.x & ~1];
}

// The block has 128 threads, and the count was written for 160.
KERNEL(named_wrong_count)
{
    __shared__ int tile[128];
    tile[threadIdx.x] = in[threadIdx.x];
    named_sync(1, 160);  // named_wrong_count: barrier
    out[threadIdx.x] = tile[127 - threadIdx.x];
}

// The loader and the workers mean to meet, and name different barriers.
KERNEL(named_wrong_id)
{
    __shared__ int tile[32];
    if (threadIdx.x < 32) {
        tile[threadIdx.x] = in[threadIdx.x];
        named_sync(1, 128);  // named_wrong_id: loader
    } else {
        named_sync(2, 128);  // named_wrong_id: workers
        out[threadIdx.x] = tile[threadIdx.x % 32];
    }
}

// The workers never say that the tile is free again.
KERNEL(named_missing_arrive)
{
    enum { FULL = 1, FREE = 2 };
    __shared__ int tile[32];
    if (threadIdx.x < 32) {
#pragma unroll 1
        for (int step = 0; step < n; step++) {
            if (step > 0) named_sync(FREE, 96);  // named_missing_arrive: loader
            tile[threadIdx.x] = in[32 * step + threadIdx.x];
            named_arrive(FULL, 96);
        }
    } else {
        int sum = 0;
#pragma unroll 1
        for (int step = 0; step < n; step++) {
            named_sync(FULL, 96);  // named_missing_arrive: workers
            sum += tile[threadIdx.x % 32];
        }
        out[threadIdx.x] = sum;
    }
}

// Half of each warp shuffles with the whole warp's mask, while the other half has gone on to the barrier.
KERNEL(wrong_mask)
{
    __shared__ int sums[64];
    int value = in[threadIdx.x];
    if (threadIdx.x % 32 < n) {
        value += __shfl_down_sync(0xffffffff, value, 1);  // wrong_mask: shuffle
        sums[threadIdx.x] = value;
    }
    __syncthreads();  // wrong_mask: barrier
    out[threadIdx.x] = sums[threadIdx.x / 32 * 32];
}

// The first warp to take the lock returns with it.
KERNEL(lock_never_released)
{
    if (threadIdx.x % 32 != 0) return;
    while (atomicCAS(flags, 0, 1) != 0) {}  // lock_never_released: lock
    __threadfence();
    if (out[0] < n) return;
    out[0] += in[threadIdx.x];
    __threadfence();
    atomicExch(flags, 0);
}

// Thread 0 waits for the host, which never sets the flag.
KERNEL(flag_never_set)
{
    if (threadIdx.x == 0) {
        cuda::atomic_ref<int, cuda::thread_scope_system> ready(flags[3]);
        while (ready.load(cuda::memory_order_acquire) == 0) __nanosleep(200);  // flag_never_set: poll
    }
    __syncthreads();  // flag_never_set: barrier
    out[threadIdx.x] = in[threadIdx.x];
}

// A barrier for the whole grid, which counts on one block more than was launched.
KERNEL(grid_barrier_short)
{
    out[blockIdx.x * blockDim.x + threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        atomicAdd(flags, 1);
        while (*(volatile int *)flags <= gridDim.x) {}  // grid_barrier_short: poll
    }
    __syncthreads();  // grid_barrier_short: barrier
    out[threadIdx.x] += 1;
}

// The flag is in shared memory, and the warp that should set it has returned.
KERNEL(shared_flag_never_set)
{
    __shared__ volatile int ready;
    __shared__ int total;
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x < 32) {
        if (n < 64) return;
        total = in[0];
        __threadfence_block();
        ready = 1;
    } else {
        while (!ready) {}  // shared_flag_never_set: poll
        out[threadIdx.x] = total;
    }
}

// Unlike __syncthreads(), a cuda::barrier goes on counting threads that have returned.
KERNEL(return_before_cuda_barrier)
{
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> loaded;
    __shared__ int tile[128];
    if (threadIdx.x == 0) init(&loaded, blockDim.x);
    __syncthreads();
    if (threadIdx.x >= 96) return;
    tile[threadIdx.x] = in[threadIdx.x];
    loaded.arrive_and_wait();  // return_before_cuda_barrier: wait
    out[threadIdx.x] = tile[95 - threadIdx.x];
}

// A rank's part in an all-reduce over peers' memory: it raises its flag, and waits for that of each of n ranks.
KERNEL(one_shot_all_reduce)
{
    if (threadIdx.x < n) {
        int seen;
        asm volatile("st.release.sys.global.u32 [%0], 1;" ::"l"(flags + 32 + threadIdx.x) : "memory");
        do {
            asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(seen) : "l"(flags + threadIdx.x) : "memory");  // one_shot_all_reduce: poll
        } while (seen == 0);
    }
    __syncthreads();  // one_shot_all_reduce: barrier
    int sum = 0;
    for (int rank = 0; rank < n; rank++) sum += in[rank * blockDim.x + threadIdx.x];
    out[threadIdx.x] = sum;
}

// In the last round, some lanes of each warp leave the loop before its barriers.
KERNEL(break_before_barrier)
{
    __shared__ int tile[64];
    for (int row = 0; row < n; ++row) {
        for (int first = 0; first < n; first += 32) {
            int column = first + threadIdx.x % 32;
            if (column >= n)
                break;
            tile[threadIdx.x] = in[column];
            __syncthreads();  // break_before_barrier: barrier
            out[column] = tile[63 - threadIdx.x];
            __syncthreads();
        }
        flags[row] = __shfl_down_sync(~0u, tile[threadIdx.x], 1);
    }
}

KERNEL(continue_before_barrier)
{
    __shared__ int tile[64];
    for (int row = 0; row < n; ++row) {
        int sum = __shfl_down_sync(~0u, tile[threadIdx.x], 1);
        if (threadIdx.x % 32 >= n + row)
            continue;
        tile[threadIdx.x] = in[row] + sum;
        __syncthreads();  // continue_before_barrier: barrier
        out[threadIdx.x] = tile[63 - threadIdx.x];
    }
}

// Each half waits for the other before it signals. The code has no branch.
#define IF_HALF(half, instruction) asm volatile("{.reg .pred p; setp.eq.u32 p, %0, " #half "; @p " instruction ";}" ::"r"(threadIdx.x / 64) : "memory")
KERNEL(halves_wait_first)
{
    IF_HALF(0, "bar.sync 1, 128");  // halves_wait_first: first
    IF_HALF(1, "bar.sync 2, 128");  // halves_wait_first: second
    out[threadIdx.x] = n;
    IF_HALF(0, "bar.arrive 2, 128");
    IF_HALF(1, "bar.arrive 1, 128");
}

// With two neighbours, the middle is the lower one.
KERNEL(bisection_sticks)
{
    int low = 0, high = n + threadIdx.x;
    while (low < high) {  // bisection_sticks: loop
        int middle = (low + high) / 2;
        if (in[middle % 64] < n)
            low = middle;
        else
            high = middle;
    }
    out[threadIdx.x] = low;
}

KERNEL(halving_infinity)
{
    float step = 1.0f / in[threadIdx.x];
    int rounds = 0;
    for (; step > 1e-3f; step /= 2, ++rounds)  // halving_infinity: loop
        __syncthreads();
    out[threadIdx.x] = rounds;
}

// Here the shuffle is in the branch, though each wait leads round to the other.
KERNEL(wrong_mask_in_a_loop)
{
    int value = in[threadIdx.x];
#pragma unroll 1
    for (int round = 0; round < n; ++round) {
        if (threadIdx.x % 32 < n + round)
            value += __shfl_down_sync(~0u, value, 1);  // wrong_mask_in_a_loop: shuffle
        __syncthreads();  // wrong_mask_in_a_loop: barrier
    }
    out[threadIdx.x] = value;
}

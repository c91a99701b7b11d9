// Kernels that always finish, on any GPU. No snapshot of one may get a warning.
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda_pipeline.h>

#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int *flags, int n)

__device__ __forceinline__ void named_sync(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }
__device__ __forceinline__ void named_arrive(int id, int threads) { asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory"); }

KERNEL(tail_returns)
{
    __shared__ int tile[128];
    if (threadIdx.x >= 64 + n) return;
    tile[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = tile[threadIdx.x / 2];
}

// The warps that leave have work to do first, so the barrier waits until they exit.
KERNEL(half_leaves_late)
{
    __shared__ int tile[64];
    if (threadIdx.x >= 64) {
        for (int i = threadIdx.x; i < 64 * n; i += 64) out[128 + i] = in[i];
        return;
    }
    tile[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = tile[63 - threadIdx.x];
}

KERNEL(tree_sum)
{
    __shared__ int sums[128];
    sums[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    for (int half = blockDim.x / 2; half >= 32; half /= 2) {
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
        __syncthreads();
    }
    if (threadIdx.x >= 32) return;
    int sum = sums[threadIdx.x];
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(0xffffffff, sum, distance);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

__device__ __noinline__ int from_neighbour(int *tile, int value)
{
    tile[threadIdx.x] = value;
    __syncthreads();
    value = tile[(threadIdx.x + 1) % blockDim.x];
    __syncthreads();
    return value;
}

KERNEL(barrier_in_callee)
{
    __shared__ int tile[128];
    int value = from_neighbour(tile, in[threadIdx.x]);
    for (int step = 0; step < n / 2; step++) value += from_neighbour(tile, value);
    out[threadIdx.x] = value;
}

// Whole warps take different branches, and meet at barrier 0 from different lines.
KERNEL(barrier_on_both_sides)
{
    __shared__ int tile[32];
    if (threadIdx.x < 32) {
        for (int step = 0; step < n; step++) {
            tile[threadIdx.x] = in[32 * step + threadIdx.x];
            asm volatile("bar.sync 0;" ::: "memory");
            asm volatile("bar.sync 0;" ::: "memory");
        }
    } else {
        for (int step = 0; step < n; step++) {
            asm volatile("bar.sync 0;" ::: "memory");
            out[threadIdx.x] += tile[threadIdx.x % 32];
            asm volatile("bar.sync 0;" ::: "memory");
        }
    }
}

KERNEL(named_handover)
{
    enum { FULL = 1, FREE = 2 };
    __shared__ int tile[32];
    if (threadIdx.x < 32) {
        for (int step = 0; step < n; step++) {
            if (step > 0) named_sync(FREE, 128);
            tile[threadIdx.x] = in[32 * step + threadIdx.x];
            named_arrive(FULL, 128);
        }
    } else {
        int sum = 0;
        for (int step = 0; step < n; step++) {
            named_sync(FULL, 128);
            sum += tile[threadIdx.x % 32];
            if (step + 1 < n) named_arrive(FREE, 128);
        }
        out[threadIdx.x] = sum;
    }
}

// Each pair of warps has a barrier of its own, whose id is in a register.
KERNEL(named_by_group)
{
    __shared__ int tile[128];
    int group = threadIdx.x / 64, value = in[threadIdx.x];
    for (int step = 0; step < n / 2 + group; step++) {
        tile[threadIdx.x] = value;
        named_sync(1 + group, blockDim.x / 2);
        value += tile[threadIdx.x ^ 32];
        if (step + 1 < n) named_sync(1 + group, blockDim.x / 2);
    }
    out[threadIdx.x] = value;
}

KERNEL(until_all_agree)
{
    int value = threadIdx.x % n, rounds = 0;
    while (__syncthreads_or(value > 0)) value--, rounds++;
    out[threadIdx.x] = rounds + __syncthreads_count(threadIdx.x % 2);
}

KERNEL(slow_warp)
{
    __shared__ int result;
    if (threadIdx.x == 37) {
        int sum = 0;
        for (int i = 0; i < 4 * n; i++) {
            sum += in[i];
            __nanosleep(100);
        }
        result = sum;
    }
    __syncthreads();
    out[threadIdx.x] = result;
}

KERNEL(masked_shuffles)
{
    int value = in[threadIdx.x];
    unsigned taking_part = __ballot_sync(0xffffffff, threadIdx.x % 32 < n);
    if (threadIdx.x % 32 < n) {
        for (int step = 0; step < threadIdx.x % 3; step++) value += in[step];
        value += __shfl_sync(taking_part, value, 0);
    } else {
        value = __reduce_add_sync(~taking_part, value);
    }
    __syncwarp();
    out[threadIdx.x] = value;
}

KERNEL(shared_flag)
{
    __shared__ volatile int ready;
    __shared__ int total;
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x == 0) {
        int sum = 0;
        for (int i = 0; i < 4 * n; i++) sum += in[i];
        total = sum;
        __threadfence_block();
        ready = 1;
    } else if (threadIdx.x >= 32) {
        while (!ready) {}
        out[threadIdx.x] = total;
    }
    __syncthreads();
}

KERNEL(lock_in_turn)
{
    if (threadIdx.x % 16 == 0) {
        while (atomicCAS(flags, 0, 1) != 0) {}
        __threadfence();
        *(volatile int *)out += in[threadIdx.x];
        __threadfence();
        atomicExch(flags, 0);
    }
    __syncthreads();
    out[1 + threadIdx.x] = 1;
}

KERNEL(grid_barrier)
{
    out[blockIdx.x * blockDim.x + threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        atomicAdd(flags, 1);
        while (*(volatile int *)flags < gridDim.x) {}
    }
    __syncthreads();
    out[1024 + threadIdx.x] = out[threadIdx.x];
}

// Each block waits for the running total of the one before it.
KERNEL(chained_scan)
{
    __shared__ int before;
    if (threadIdx.x == 0) {
        cuda::atomic_ref<int, cuda::thread_scope_device> mine(flags[blockIdx.x + 1]), theirs(flags[blockIdx.x]);
        int total = 1;
        if (blockIdx.x > 0)
            while ((total = theirs.load(cuda::memory_order_acquire)) == 0) __nanosleep(50);
        mine.store(total + n, cuda::memory_order_release);
        before = total;
    }
    __syncthreads();
    out[blockIdx.x * blockDim.x + threadIdx.x] = before + in[threadIdx.x];
}

KERNEL(cuda_barrier_rounds)
{
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> turn;
    __shared__ int tile[128];
    if (threadIdx.x == 0) init(&turn, blockDim.x);
    __syncthreads();
    if (threadIdx.x >= 96) {
        turn.arrive_and_drop();
        return;
    }
    int value = in[threadIdx.x];
    for (int step = 0; step < n / 2; step++) {
        tile[threadIdx.x] = value;
        turn.arrive_and_wait();
        value += tile[95 - threadIdx.x];
        turn.arrive_and_wait();
    }
    out[threadIdx.x] = value;
}

KERNEL(double_buffered)
{
    __shared__ int tiles[2][128];
    int sum = 0;
    __pipeline_memcpy_async(&tiles[0][threadIdx.x], &in[threadIdx.x], 4);
    __pipeline_commit();
    for (int step = 0; step < n; step++) {
        __pipeline_memcpy_async(&tiles[step % 2 ^ 1][threadIdx.x], &in[128 * (step + 1) + threadIdx.x], 4);
        __pipeline_commit();
        __pipeline_wait_prior(1);
        __syncthreads();
        sum += tiles[step % 2][127 - threadIdx.x];
        __syncthreads();
    }
    out[threadIdx.x] = sum;
}

// These run for long, and the registers of an inner test come back to the same values.
KERNEL(nested_counters)
{
    int sum = 0;
#pragma unroll 1
    for (int outer = 0; outer < 50 * n; ++outer)
#pragma unroll 1
        for (int inner = 0; inner < n / 3; ++inner)
            sum += in[inner] * outer;
    out[threadIdx.x] = sum;
}

KERNEL(counter_in_shared)
{
    __shared__ volatile int rounds;
    rounds = 0;
    __syncthreads();
    for (int done = 0; done != n; done |= rounds == 100 ? n : 0) {
        __syncthreads();
        if (threadIdx.x == 0)
            rounds = rounds + 1;
        __syncthreads();
    }
}

// Whole warps leave the loop's work early, and every thread still comes to each barrier.
KERNEL(uniform_break)
{
    __shared__ int tile[128];
    for (int row = 0; row < n; ++row) {
        for (int column = threadIdx.x % 32;; column += 8) {
            if (column >= 40)
                break;
            tile[threadIdx.x] += in[column];
        }
        __syncthreads();
        out[threadIdx.x] = tile[127 - threadIdx.x];
        __syncthreads();
    }
}

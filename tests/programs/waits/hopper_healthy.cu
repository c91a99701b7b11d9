// Kernels that always finish, for sm_90 and later. No snapshot of one may get a warning.
#include <cooperative_groups.h>

#include "hopper.cuh"

constexpr int STAGES = 2, CONSUMERS = 96;

KERNEL(bulk_pipeline)
{
    __shared__ alignas(16) int tiles[STAGES][CONSUMERS];
    __shared__ uint64_t full[STAGES], empty[STAGES];
    if (threadIdx.x < STAGES) {
        barrier_init(&full[threadIdx.x], 1);
        barrier_init(&empty[threadIdx.x], CONSUMERS);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int step = 0; step < n; step++) {
            int stage = step % STAGES, lap = step / STAGES;
            barrier_wait(&empty[stage], lap % 2 ^ 1);
            barrier_expect(&full[stage], sizeof tiles[0]);
            bulk_load(tiles[stage], in + step * CONSUMERS, sizeof tiles[0], &full[stage]);
        }
    }
    if (threadIdx.x < 32) return;
    int sum = 0;
    for (int step = 0; step < n; step++) {
        int stage = step % STAGES, lap = step / STAGES;
        barrier_wait(&full[stage], lap % 2);
        sum += tiles[stage][threadIdx.x - 32];
        barrier_arrive(&empty[stage]);
    }
    out[threadIdx.x] = sum;
}

// The producer's own lanes fill a stage. One lane of each consumer releases it, and they meet at a named barrier.
KERNEL(store_pipeline)
{
    __shared__ int tiles[STAGES][32], sums[CONSUMERS];
    __shared__ uint64_t full[STAGES], empty[STAGES];
    if (threadIdx.x == 0) {
        for (int stage = 0; stage < STAGES; stage++) {
            barrier_init(&full[stage], 32);
            barrier_init(&empty[stage], CONSUMERS / 32);
        }
    }
    __syncthreads();
    int stage = 0, phase = 0;
    if (threadIdx.x < 32) {
        for (int step = 0; step < n; step++) {
            barrier_wait(&empty[stage], phase ^ 1);
            tiles[stage][threadIdx.x] = in[32 * step + threadIdx.x];
            barrier_arrive(&full[stage]);
            if (++stage == STAGES) stage = 0, phase ^= 1;
        }
    } else {
        int sum = 0;
        for (int step = 0; step < n; step++) {
            barrier_wait(&full[stage], phase);
            sum += tiles[stage][threadIdx.x % 32];
            __syncwarp();
            if (threadIdx.x % 32 == 0) barrier_arrive(&empty[stage]);
            if (++stage == STAGES) stage = 0, phase ^= 1;
        }
        sums[threadIdx.x - 32] = sum;
        named_sync(1, CONSUMERS);
        out[threadIdx.x] = sums[127 - threadIdx.x];
    }
    __syncthreads();
}

// Every warp waits for a copy that is still on its way, and no warp has anything left to signal.
KERNEL(one_bulk_copy)
{
    __shared__ alignas(16) int tile[128];
    __shared__ uint64_t loaded;
    if (threadIdx.x == 0) barrier_init(&loaded, 1);
    __syncthreads();
    if (threadIdx.x == 0) {
        barrier_expect(&loaded, sizeof tile);
        bulk_load(tile, in, sizeof tile, &loaded);
    }
    barrier_wait(&loaded, 0);
    out[threadIdx.x] = tile[127 - threadIdx.x];
}

// Both halves are often in their retry loops at once, just after one has signalled.
KERNEL(ping_pong)
{
    __shared__ uint64_t ping, pong;
    if (threadIdx.x == 0) {
        barrier_init(&ping, 64);
        barrier_init(&pong, 64);
    }
    __syncthreads();
    if (threadIdx.x < 64) {
        for (int step = 0; step < n; step++) {
            barrier_arrive(&pong);
            barrier_wait(&ping, step % 2);
        }
    } else {
        for (int step = 0; step < n; step++) {
            barrier_wait(&pong, step % 2);
            out[threadIdx.x] += step;
            barrier_arrive(&ping);
        }
    }
}

PAIRED_KERNEL(cluster_exchange)
{
    __shared__ int tile[128];
    auto cluster = cooperative_groups::this_cluster();
    int value = in[128 * blockIdx.x + threadIdx.x];
    for (int step = 0; step < n / 2; step++) {
        tile[threadIdx.x] = value;
        cluster.sync();
        value += cluster.map_shared_rank(tile, cluster.block_rank() ^ 1)[threadIdx.x];
        cluster.sync();
    }
    out[128 * blockIdx.x + threadIdx.x] = value;
}

// Every warp of block 1 waits on an mbarrier that only block 0 signals.
PAIRED_KERNEL(signal_from_other_block)
{
    __shared__ uint64_t ready;
    if (threadIdx.x == 0) barrier_init(&ready, 1);
    cluster_arrive();
    cluster_wait();
    if (blockIdx.x % 2 == 0) {
        for (int i = 0; i < n; i++) out[threadIdx.x] += in[i];
        __syncthreads();
        if (threadIdx.x == 0) barrier_arrive_in_block(&ready, 1);
    } else {
        barrier_wait(&ready, 0);
        out[128 + threadIdx.x] = out[threadIdx.x];
    }
    cluster_arrive();
    cluster_wait();
}

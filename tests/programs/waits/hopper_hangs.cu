// Kernels that hang, for sm_90 and later. In each pipeline, thread 0 produces and warps 1-3 consume.
#include <cooperative_groups.h>

#include "hopper.cuh"

constexpr int STAGES = 2, CONSUMERS = 96;

INLINE void set_up(uint64_t *full, uint64_t *empty, int arrivals)
{
    if (threadIdx.x == 0) {
        for (int stage = 0; stage < STAGES; stage++) {
            barrier_init(&full[stage], 1);
            barrier_init(&empty[stage], arrivals);
        }
    }
    __syncthreads();
}

// The producer must start with the opposite parity, since the stages start empty.
KERNEL(wrong_phase)
{
    __shared__ alignas(16) int tiles[STAGES][CONSUMERS];
    __shared__ uint64_t full[STAGES], empty[STAGES];
    set_up(full, empty, CONSUMERS);
    if (threadIdx.x == 0) {
        for (int step = 0; step < n; step++) {
            int stage = step % STAGES, lap = step / STAGES;
            barrier_wait(&empty[stage], lap % 2);  // wrong_phase: producer
            barrier_expect(&full[stage], sizeof tiles[0]);
            bulk_load(tiles[stage], in + step * CONSUMERS, sizeof tiles[0], &full[stage]);
        }
    }
    if (threadIdx.x < 32) return;
    int sum = 0;
    for (int step = 0; step < n; step++) {
        int stage = step % STAGES, lap = step / STAGES;
        barrier_wait(&full[stage], lap % 2);  // wrong_phase: consumers
        sum += tiles[stage][threadIdx.x - 32];
        barrier_arrive(&empty[stage]);
    }
    out[threadIdx.x] = sum;
}

// A stage is to be released by every thread of the block, though only the consumers do it.
KERNEL(wrong_init_count)
{
    __shared__ alignas(16) int tiles[STAGES][CONSUMERS];
    __shared__ uint64_t full[STAGES], empty[STAGES];
    set_up(full, empty, blockDim.x);
    if (threadIdx.x == 0) {
        for (int step = 0; step < n; step++) {
            int stage = step % STAGES, lap = step / STAGES;
            barrier_wait(&empty[stage], lap % 2 ^ 1);  // wrong_init_count: producer
            barrier_expect(&full[stage], sizeof tiles[0]);
            bulk_load(tiles[stage], in + step * CONSUMERS, sizeof tiles[0], &full[stage]);
        }
    }
    if (threadIdx.x < 32) return;
    int sum = 0;
    for (int step = 0; step < n; step++) {
        int stage = step % STAGES, lap = step / STAGES;
        barrier_wait(&full[stage], lap % 2);  // wrong_init_count: consumers
        sum += tiles[stage][threadIdx.x - 32];
        barrier_arrive(&empty[stage]);
    }
    out[threadIdx.x] = sum;
}

// The consumers never release a stage.
KERNEL(missing_arrive)
{
    __shared__ alignas(16) int tiles[STAGES][CONSUMERS];
    __shared__ uint64_t full[STAGES], empty[STAGES];
    set_up(full, empty, CONSUMERS);
    if (threadIdx.x == 0) {
        for (int step = 0; step < n; step++) {
            int stage = step % STAGES, lap = step / STAGES;
            barrier_wait(&empty[stage], lap % 2 ^ 1);  // missing_arrive: producer
            barrier_expect(&full[stage], sizeof tiles[0]);
            bulk_load(tiles[stage], in + step * CONSUMERS, sizeof tiles[0], &full[stage]);
        }
    }
    if (threadIdx.x < 32) return;
    int sum = 0;
    for (int step = 0; step < n; step++) {
        int stage = step % STAGES, lap = step / STAGES;
        barrier_wait(&full[stage], lap % 2);  // missing_arrive: consumers
        sum += tiles[stage][threadIdx.x - 32];
    }
    out[threadIdx.x] = sum;
}

// The producer expects twice the bytes that it copies.
KERNEL(wrong_expected_bytes)
{
    __shared__ alignas(16) int tiles[STAGES][CONSUMERS];
    __shared__ uint64_t full[STAGES], empty[STAGES];
    set_up(full, empty, CONSUMERS);
    if (threadIdx.x == 0) {
        for (int step = 0; step < n; step++) {
            int stage = step % STAGES, lap = step / STAGES;
            barrier_wait(&empty[stage], lap % 2 ^ 1);  // wrong_expected_bytes: producer
            barrier_expect(&full[stage], sizeof tiles);
            bulk_load(tiles[stage], in + step * CONSUMERS, sizeof tiles[0], &full[stage]);
        }
    }
    if (threadIdx.x < 32) return;
    int sum = 0;
    for (int step = 0; step < n; step++) {
        int stage = step % STAGES, lap = step / STAGES;
        barrier_wait(&full[stage], lap % 2);  // wrong_expected_bytes: consumers
        sum += tiles[stage][threadIdx.x - 32];
        barrier_arrive(&empty[stage]);
    }
    out[threadIdx.x] = sum;
}

// The producer makes one tile too few, and exits.
KERNEL(producer_stops_early)
{
    __shared__ alignas(16) int tiles[STAGES][CONSUMERS];
    __shared__ uint64_t full[STAGES], empty[STAGES];
    set_up(full, empty, CONSUMERS);
    if (threadIdx.x == 0) {
        for (int step = 0; step < n - 1; step++) {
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
        barrier_wait(&full[stage], lap % 2);  // producer_stops_early: consumers
        sum += tiles[stage][threadIdx.x - 32];
        barrier_arrive(&empty[stage]);
    }
    out[threadIdx.x] = sum;
}

// Each half of the block waits for the other before it signals.
KERNEL(two_barrier_cycle)
{
    __shared__ uint64_t ping, pong;
    if (threadIdx.x == 0) {
        barrier_init(&ping, 64);
        barrier_init(&pong, 64);
    }
    __syncthreads();
    if (threadIdx.x < 64) {
        barrier_wait(&ping, 0);  // two_barrier_cycle: first
        out[threadIdx.x] = in[threadIdx.x];
        barrier_arrive(&pong);
    } else {
        barrier_wait(&pong, 0);  // two_barrier_cycle: second
        out[threadIdx.x] = 2 * in[threadIdx.x];
        barrier_arrive(&ping);
    }
}

KERNEL(one_arrival_short)
{
    __shared__ uint64_t loaded;
    if (threadIdx.x == 0) barrier_init(&loaded, blockDim.x + 1);
    __syncthreads();
    barrier_arrive(&loaded);
    barrier_wait(&loaded, 0);  // one_arrival_short: wait
    out[threadIdx.x] = 1;
}

// A __syncthreads() was left in the consumers' branch, and the producer waits for them.
KERNEL(syncthreads_in_consumers)
{
    __shared__ uint64_t finished;
    __shared__ int sums[96];
    if (threadIdx.x == 0) barrier_init(&finished, 96);
    __syncthreads();
    if (threadIdx.x < 32) {
        barrier_wait(&finished, 0);  // syncthreads_in_consumers: producer
        out[threadIdx.x] = sums[threadIdx.x];
    } else {
        sums[threadIdx.x - 32] = in[threadIdx.x];
        __syncthreads();  // syncthreads_in_consumers: consumers
        barrier_arrive(&finished);
    }
}

// Block 1 of the pair waits for a signal that block 0 sends only after the cluster's barrier.
PAIRED_KERNEL(cluster_sync_in_one_block)
{
    __shared__ uint64_t ready;
    auto cluster = cooperative_groups::this_cluster();
    if (threadIdx.x == 0) barrier_init(&ready, 1);
    cluster.sync();
    if (cluster.block_rank() == 0) {
        out[threadIdx.x] = in[threadIdx.x];
        cluster.sync();  // cluster_sync_in_one_block: cluster
        if (threadIdx.x == 0) barrier_arrive_in_block(&ready, 1);
    } else {
        barrier_wait(&ready, 0);  // cluster_sync_in_one_block: signal
        out[64 + threadIdx.x] = out[threadIdx.x];
    }
}

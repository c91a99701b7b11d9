// Faults whose first explanation is the wrong one, or that need a name which the code does not keep.

#include "subtle.cuh"

__global__ void blend_rows(float *out, const int *picks, const float *palette, int width)
{
    int pick = picks[blockIdx.x];
    out[blockIdx.x * width + threadIdx.x] = palette[pick * width + threadIdx.x];  // bug: garbage_pick
}

__global__ void clear_layers(float *layers, int depth, int area)
{
    if (threadIdx.x < area)
        layers[(size_t)blockIdx.x * area + threadIdx.x] = depth;  // bug: freed_layers
}

__global__ void spread_votes(const int *votes, int *totals)
{
    __shared__ int seen[16];
    __shared__ int ballots[32][20];
    ballots[threadIdx.x][blockIdx.x] = votes[threadIdx.x];  // bug: too_many_voters
    seen[threadIdx.x % 16] = 1;
    __syncthreads();
    totals[threadIdx.x] = ballots[votes[0]][threadIdx.x] + seen[votes[1]];
}

__device__ __forceinline__ void put_pair(float *to, float2 pair)
{
    *reinterpret_cast<float2 *>(to) = pair;  // bug: odd_header
}

__global__ void stage_pairs(const float2 *pairs, float *out, int header)
{
    extern __shared__ float scratch[];
    put_pair(scratch + header + 2 * threadIdx.x, pairs[threadIdx.x]);
    __syncthreads();
    out[threadIdx.x] = scratch[threadIdx.x];
}

__global__ void read_winner(const float *scores, const int *stale, float *out)
{
    __shared__ int winner;
    if (threadIdx.x == 0)
        winner = *stale;
    __syncthreads();
    out[threadIdx.x] = scores[winner + threadIdx.x];  // bug: stale_winner
}

template <typename T> __global__ void pick_tiles(Sheet<T> sheet, float *out)
{
    out[threadIdx.x] = sheet.cells[sheet.order[blockIdx.x] * sheet.shape.area + threadIdx.x];  // bug: named_fields
}
template __global__ void pick_tiles(Sheet<float>, float *);

template <typename... More> __global__ void add_all(float *sums, int count, More... more)
{
    sums[blockIdx.x * blockDim.x + threadIdx.x] = (more + ...) * count;  // bug: before_a_pack
}
template __global__ void add_all(float *, int, float, float);

__global__ void flip_images(float *out, const float *in, int images, int height, int width)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i / (height * width) < images)
        out[i] = in[i / width * 3 * width + i % width + i / 7];  // bug: divided_three_ways
}

__global__ void sum_neighbours(const float *values, const int *links, float *out, int most_links)
{
    out[threadIdx.x] = values[links[blockIdx.y * most_links + blockIdx.x] * 32 + threadIdx.x];  // bug: row_overrun
}

__global__ void pick_losses(const float *scores, const int *labels, float *out, int classes, int ignored)
{
    size_t label = labels[threadIdx.x];
    out[threadIdx.x] = scores[label * classes] * ignored;  // bug: sentinel_argument
}

// Whole algorithms, each with one bug, in several authors' styles. A comment marks the line that faults.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <stdint.h>

namespace cg = cooperative_groups;

#define AT(matrix, row, column, leading) matrix[(row) * (leading) + (column)]
#define TILE 8

extern "C" __global__ void tiled_gemm(int M, int N, int K, const float *A, const float *B, float *C)
{
    __shared__ float As[TILE][TILE], Bs[TILE][TILE];
    const int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
    float acc = 0.f;
    for (int k0 = 0; k0 < K; k0 += TILE) {
        As[ty][tx] = row < M && k0 + tx < K ? AT(A, row, k0 + tx, K) : 0.f;
        Bs[ty][tx] = col < N ? AT(B, k0 + ty, col, N) : 0.f;  // bug: last_tile
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; ++k)
            acc += As[ty][k] * Bs[k][tx];
        __syncthreads();
    }
    if (row < M && col < N)
        AT(C, row, col, N) = acc;
}

namespace containers {

__global__ void find_keys(const int32_t *keys, const int32_t *buckets, int32_t capacity, int32_t *found)
{
    const auto thread = cg::this_grid().thread_rank();
    const int32_t key = keys[thread];
    int32_t bucket = key % capacity;
    for (int probe = 0; probe < 8; ++probe, bucket = (bucket + 1) % capacity) {
        const int32_t held = buckets[bucket];  // bug: signed_remainder
        if (held == key || held == 0)
            break;
    }
    found[thread] = bucket;
}

__global__ void lower_bounds(const uint8_t *sorted, int first, int length, const uint8_t *wanted, int *positions)
{
    int low = first, high = length;
    const uint8_t target = wanted[threadIdx.x];
    while (low < high) {
        const int middle = (low + high) / 2;
        if (sorted[middle] < target)  // bug: midpoint_overflow
            low = middle + 1;
        else
            high = middle;
    }
    positions[threadIdx.x] = low;
}

__global__ void keep_positive(const float *values, uint32_t *tails, int lane_of_queue, float *queue)
{
    const float value = values[blockIdx.x * blockDim.x + threadIdx.x];
    if (value > 0.5f) {
        const uint32_t position = atomicAdd(tails + lane_of_queue, 1);
        queue[position] = value;  // bug: stale_counter
    }
}

}  // namespace containers

__global__ void row_means(float *__restrict__ means, const __half *__restrict__ rows, int count, int width)
{
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    const int row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
    const __half *mine = rows + static_cast<size_t>(row) * width;
    float sum = 0;
    for (int k = warp.thread_rank(); k < width; k += warp.size())
        sum += __half2float(mine[k]);  // bug: warp_per_row
    for (int mask = 16; mask; mask >>= 1)
        sum += warp.shfl_xor(sum, mask);
    if (warp.thread_rank() == 0 && row < count)
        means[row] = sum / width;
}

template <int ITEMS, typename Function> __device__ __forceinline__ void for_each_item(Function function)
{
#pragma unroll
    for (int item = 0; item < ITEMS; ++item)
        function(item, (blockIdx.x * ITEMS + item) * blockDim.x + threadIdx.x);
}

template <typename T, int ITEMS> __global__ void clamp_items(T *output, const T *input, uint32_t n, T limit)
{
    T items[ITEMS];
    for_each_item<ITEMS>([&](int item, uint32_t at) { items[item] = at < n ? input[at] : T{}; });
    for_each_item<ITEMS>([&](int item, uint32_t at) {
        output[at] = items[item] < limit ? items[item] : limit;  // bug: unrolled_items
    });
}
template __global__ void clamp_items<int64_t, 4>(int64_t *, const int64_t *, uint32_t, int64_t);

__global__ void flip(double *flipped, const double *signal, uint32_t samples)
{
    const uint32_t t = threadIdx.x + blockDim.x * blockIdx.x;
    if (t > samples)
        return;
    flipped[samples - 1 - t] = signal[t];  // bug: reversed_index
}

struct Strided {
    float *base;
    uint32_t middle, inner;
    uint32_t outer_stride, middle_stride, inner_stride;

    __device__ uint32_t offset(uint32_t linear) const
    {
        const uint32_t k = linear % inner, rest = linear / inner;
        return rest / middle * outer_stride + rest % middle * middle_stride + k * inner_stride;
    }
};

__global__ void make_contiguous(float *dense, uint32_t total, Strided tensor)
{
    const uint32_t linear = blockIdx.x * blockDim.x + threadIdx.x;
    if (linear < total)
        dense[linear] = __ldg(tensor.base + tensor.offset(linear));  // bug: stale_strides
}

__global__ void embed_text(const signed char *text, const float *glyphs, float *out, int glyph_size)
{
    const float *glyph = glyphs + text[blockIdx.x] * glyph_size;
    out[blockIdx.x * blockDim.x + threadIdx.x] = 2 * glyph[threadIdx.x];  // bug: signed_char
}

__global__ void deposit(const float *positions, float inverse_spacing, int *cells, int particles)
{
    for (int p = threadIdx.x; p < particles; p += blockDim.x) {
        const int cell = (int)floorf(positions[p] * inverse_spacing);
        cells[cell] = p;  // bug: escaped_particle
    }
}

__global__ void shade(uint32_t *image, size_t pitch, int width, int height, uint32_t colour)
{
    const int x = threadIdx.x + blockIdx.x * blockDim.x, y = threadIdx.y + blockIdx.y * blockDim.y;
    if (x >= width && y >= height)
        return;
    uint32_t *row = (uint32_t *)((char *)image + y * pitch);
    row[x] = colour;  // bug: pitched_image
}

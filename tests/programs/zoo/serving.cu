// Kernels of the kind that serve a language model, each with one bug. A comment marks the line that faults.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

__global__ void store_keys(const __half *__restrict__ keys, __half *__restrict__ cache,
                           const int64_t *__restrict__ slots, int heads, int head_size, int page_size)
{
    const int64_t slot = slots[blockIdx.x];
    if (slot < 0)
        return;
    const int64_t page = slot / page_size, within = slot % page_size;
    const int width = heads * head_size;
    for (int i = threadIdx.x; i < width; i += blockDim.x) {
        const int head = i / head_size, column = i % head_size;
        const int64_t target = (page * heads + head) * head_size * page_size + column * page_size + within;
        cache[target] = keys[blockIdx.x * width + i];  // bug: stale_slot
    }
}

__global__ void normalise(__nv_bfloat16 *out, const __nv_bfloat16 *in, const float *weight, int width)
{
    __shared__ float total;
    float squares = 0;
    for (int i = threadIdx.x; i < width; i += blockDim.x) {
        const float x = __bfloat162float(in[blockIdx.x * width + i]);
        squares += x * x;
    }
    if (threadIdx.x == 0)
        total = squares;
    __syncthreads();
    for (int i = threadIdx.x; i < width; i += blockDim.x) {
        const float scale = weight[i];  // bug: sharded_weight
        out[blockIdx.x * width + i] = __float2bfloat16(scale * total);
    }
}

__global__ void sum_segments(float *sums, const float *values, const int *starts, const int *lengths)
{
    const int segment = blockIdx.x * blockDim.x + threadIdx.x;
    const int start = starts[segment], length = lengths[segment];
    float sum = 0;
#pragma unroll 1
    for (int k = start; k < start + length; k++)
        sum += values[k];  // bug: starts_past_the_end
    sums[segment] = sum;
}

__global__ void count_tokens(const int *chosen, int *counts, int tokens, int experts)
{
    const int share = (tokens + blockDim.x - 1) / blockDim.x, first = threadIdx.x * share;
    for (int i = first; i < tokens && i < first + share; i++)
        counts[threadIdx.x * experts + chosen[i]]++;  // bug: unknown_expert
}

__global__ void penalise(float *logits, const int64_t *history, int length, int vocabulary, float penalty)
{
    float *row = logits + static_cast<size_t>(blockIdx.x) * vocabulary;
    if (threadIdx.x < length) {
        const int64_t token = history[blockIdx.x * length + threadIdx.x];
        const float logit = row[token];  // bug: added_token
        row[token] = logit > 0 ? logit / penalty : logit * penalty;
    }
}

__global__ void dequantise(float *out, const uint32_t *packed, const float *scales, int columns, int group)
{
    const int row = blockIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= columns)
        return;
    const uint32_t word = packed[row / 8 * columns + column];
    const float scale = scales[row / group * columns + column];  // bug: wrong_group
    out[row * columns + column] = (static_cast<int>(word >> row % 8 * 4 & 15) - 8) * scale;
}

__global__ void copy_pages(uint4 *target, const uint4 *source, const int *pairs, int words)
{
    const int page = pairs[2 * blockIdx.x + 1];
    for (int i = threadIdx.x; i < words; i += blockDim.x)
        target[page * words + i] = source[i];  // bug: page_overflow
}

__global__ void transpose(float *out, const float *in, int rows, int columns)
{
    __shared__ float tile[8][9];
    int x = blockIdx.x * 8 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
    if (x < columns && y < rows)
        tile[threadIdx.y][threadIdx.x] = in[y * columns + x];
    __syncthreads();
    x = blockIdx.y * 8 + threadIdx.x, y = blockIdx.x * 8 + threadIdx.y;
    if (x < columns && y < rows)
        out[y * rows + x] = tile[threadIdx.x][threadIdx.y];  // bug: untransposed_bounds
}

__global__ void find_stop(int *lengths, const int *tokens, int stride, int stop)
{
    const int *next = tokens + threadIdx.x * stride;
    int length = 0;
    while (next[length] != stop)  // bug: no_stop_token
        length++;
    lengths[threadIdx.x] = length;
}

__global__ void shift_back(float *out, const float *state, int window, size_t width)
{
    float sum = 0;
    for (size_t back = 0; back <= window; back++)
        sum += state[(window - 1 - back) * width + threadIdx.x];  // bug: counted_down
    out[threadIdx.x] = sum;
}

__global__ void gate(__half *out, const __half *in, int width)
{
    for (int64_t i = threadIdx.x; i < width; i += blockDim.x) {
        const float x = __half2float(in[blockIdx.x * 2 * width + i]);
        const float y = __half2float(in[blockIdx.x * 2 * width + width + i]);
        out[blockIdx.x * 2 * width + i] = __float2half(x * y);  // bug: input_stride
    }
}

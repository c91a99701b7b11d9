// Kernels that trust an index or a pointer. A comment marks the line that faults.
#include <assert.h>
#include <stdint.h>

__global__ void gather(const float *table, const int *indices, float *out, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int index = indices[i];
        out[i] = table[index];  // bug: bad_index
    }
}

__global__ void embed(float *out, const int64_t *tokens, const float *weights, int64_t width)
{
    int64_t token = tokens[blockIdx.x];
    for (int64_t k = threadIdx.x; k < 128; k += blockDim.x) {
        float weight = weights[token * width + k];  // bug: ignored_label
        out[blockIdx.x * 128 + k] = weight;
    }
}

__global__ void first_items(const int *owners, const int *starts, const float *items, float *out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int owner = owners[i];
    int start = starts[owner];
    out[i] = items[start];  // bug: second_level
}

__global__ void sparse_product(const int *row_starts, const int *columns, const float *values, const float *x, float *y)
{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = row_starts[row]; k < row_starts[row + 1]; k++) {
        float factor = x[columns[k]];  // bug: sparse_column
        sum += values[k] * factor;
    }
    y[row] = sum;
}

__global__ void add_by_label(const int *labels, const float *losses, float *totals, int n)
{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&totals[labels[i]], losses[i]);  // bug: atomic_scatter
}

__global__ void store_keys(const uint16_t *keys, const int *slots, uint16_t *cache, int slot_stride)
{
    int slot = slots[blockIdx.x], column = threadIdx.x;
    if (slot < 0)
        return;
    uint16_t key = keys[blockIdx.x * blockDim.x + column];
    cache[slot * slot_stride + column] = key;  // bug: slot_overflow
}

struct Particle {
    float x, y, z, mass;
    int cell, flags;
};

__global__ void neighbour_mass(const Particle *particles, const unsigned *neighbours, float *out)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = particles[neighbours[i]].mass;  // bug: struct_field
}

struct Routing {
    int tokens, width;
    const int *experts;
    const float *biases;
    float *out;
};

__global__ void add_expert_bias(Routing routing)
{
    int token = blockIdx.x;
    if (token >= routing.tokens)
        return;
    int expert = routing.experts[token];
    float bias = routing.biases[expert * routing.width + threadIdx.x];  // bug: struct_argument
    routing.out[token * routing.width + threadIdx.x] = bias;
}

__global__ void find_roots(const int *parents, int *roots)
{
    int node = threadIdx.x;
    for (int parent; (parent = parents[node]) != node;)  // bug: chased_index
        node = parent;
    roots[threadIdx.x] = node;
}

__global__ void decode_bytes(const uint8_t *alphabet, const int64_t *codes, uint8_t *out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = alphabet[codes[i]];  // bug: own_register
}

__device__ __noinline__ float interpolate(const float *curve, int knot, float share)
{
    float start = curve[knot];  // bug: real_call
    return start + share * start * start;
}

__global__ void sample_curve(const float *curve, const int *knots, float *out, float share)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = interpolate(curve, knots[i], share) + interpolate(curve, i % 4, share);
}

__global__ void count_values(const int *values, int *counts)
{
    __shared__ int bins[64];
    bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[values[blockIdx.x * 64 + threadIdx.x]], 1);  // bug: shared_bin
    __syncthreads();
    atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}

__global__ void add_bias(float *out, const float *in, const float *bias, int width)
{
    int i = blockIdx.x * width + threadIdx.x;
    float shift = bias[threadIdx.x];  // bug: null_argument
    out[i] = in[i] + shift;
}

__global__ void square(const float *in, float *out, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float value = in[i];
        out[i] = value * value;  // bug: host_pointer
    }
}

__global__ void clear_tensors(float **tensors, int n)
{
    float *tensor = tensors[blockIdx.x];
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        tensor[i] = 0;  // bug: null_in_table
}

__global__ void checked_gather(const float *table, const int64_t *indices, float *out, int64_t size)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int64_t index = indices[i];
    assert(index >= 0 && index < size && "index out of bounds");  // bug: index_assert
    out[i] = table[index];
}

__device__ __forceinline__ float checked_log(float probability)
{
    assert(probability >= 0.0f);  // bug: inlined_assert
    return __logf(probability);
}

__global__ void entropies(const float *probabilities, float *out, int classes)
{
    assert(classes > 0);
    float sum = 0;
    for (int k = 0; k < classes; k++)
        sum -= checked_log(probabilities[threadIdx.x * classes + k]);
    out[threadIdx.x] = sum;
}

__global__ void reserve(const int *wanted, int *granted, int capacity)
{
    int count = wanted[blockIdx.x * blockDim.x + threadIdx.x];
    if (count > capacity)
        __trap();  // bug: plain_trap
    granted[blockIdx.x * blockDim.x + threadIdx.x] = count;
}

__global__ void await_peer(volatile int *flags, int *out, long long patience)
{
    long long start = clock64();
    while (flags[threadIdx.x / 32] == 0) {
        if (clock64() - start > patience)
            __trap();  // bug: poll_timeout
    }
    out[threadIdx.x] = 1;
}

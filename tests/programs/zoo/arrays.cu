// Kernels that run off their arrays. tests/rig/zoo says how each is launched, and a comment marks the line that faults.
#include <cuda_fp16.h>
#include <stdint.h>

__global__ void saxpy(int n, float a, const float *x, float *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = a * x[i] + y[i];  // bug: no_bound
}

__global__ void fill(float *out, float value, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n)
        out[i] = value;  // bug: off_by_one
}

__global__ void smooth(const float *__restrict__ in, float *__restrict__ out, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i == 0 || i >= n)
        return;
    float left = in[i - 1], middle = in[i];
    float right = in[i + 1];  // bug: stencil_edge
    out[i] = 0.25f * left + 0.5f * middle + 0.25f * right;
}

__global__ void rectify(const float *in, float *out, size_t count)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += (size_t)gridDim.x * blockDim.x)
        out[i] = fmaxf(in[i], 0.0f);  // bug: grid_stride
}

__global__ void column_sums(const float *matrix, float *sums, int rows, int columns)
{
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= columns)
        return;
    const float *cell = matrix + column;
    float sum = 0;
    for (int row = 0; row < rows; row++, cell += columns)
        sum += *cell;  // bug: bumped_pointer
    sums[column] = sum;
}

__global__ void transpose(const float *in, float *out, int width, int height)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) {
        float value = in[y * width + x];
        out[x * width + y] = value;  // bug: swapped_stride
    }
}

__global__ void damp(double *field, int nx, int ny, int nz, double factor)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < nx && y < ny)
        field[(z * ny + y) * nx + x] *= factor;  // bug: volume_depth
}

__global__ void upsample(const float *small, float *large, int height, int width, int total)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= total)
        return;
    int x = i % width, y = i / width % height, plane = i / width / height;
    float value = small[(plane * height + y / 2) * (width / 2) + x / 2];  // bug: divided_index
    large[i] = value;
}

__global__ void scale_rows(__half *matrix, const float *scales, int columns)
{
    int row = blockIdx.x;
    float scale = scales[row % 64];
    for (int column = threadIdx.x; column < columns; column += blockDim.x)
        matrix[row * columns + column] = __float2half(scale);  // bug: row_overflow
}

__global__ void invert_bytes(uint8_t *pixels, int64_t count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        pixels[i] = 255 - pixels[i];  // bug: id_overflow
}

__global__ void copy_batch(const float *batches, float *out, int batch, int batch_stride)
{
    size_t start = batch * batch_stride;
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = batches[start + i];  // bug: widened_too_late
    out[i] = value;
}

__global__ void differences(const int *in, int *out, unsigned n)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int before = in[i - 1];  // bug: unsigned_underflow
        out[i] = in[i] - before;
    }
}

__global__ void copy_vectors(const float *in, float *out, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        reinterpret_cast<float4 *>(out)[i] = reinterpret_cast<const float4 *>(in)[i];  // bug: vector_count
}

__global__ void row_norms(const float *rows, float *norms, int stride)
{
    const float *row = rows + (blockIdx.x * blockDim.x + threadIdx.x) * stride;
    float4 v = *reinterpret_cast<const float4 *>(row);  // bug: misaligned_vector
    norms[blockIdx.x * blockDim.x + threadIdx.x] = v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
}

__global__ void stamp_records(char *packet, int header_bytes, int64_t time)
{
    int64_t *stamps = reinterpret_cast<int64_t *>(packet + header_bytes);
    stamps[threadIdx.x] = time + threadIdx.x;  // bug: misaligned_header
}

__global__ void block_sums(const float *in, float *partial, int spacing)
{
    float sum = in[blockIdx.x * blockDim.x + threadIdx.x];
    for (int distance = 16; distance > 0; distance /= 2)
        sum += __shfl_down_sync(~0u, sum, distance);
    __shared__ float of_warp[4];
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0)
        partial[blockIdx.x * spacing] = of_warp[0] + of_warp[1] + of_warp[2] + of_warp[3];  // bug: elected_lane
    __syncthreads();
    of_warp[threadIdx.x % 4] = 0;
}

__device__ __forceinline__ void copy_async(void *to, const void *from, bool wanted)
{
#if __CUDA_ARCH__ >= 800
    unsigned target = __cvta_generic_to_shared(to), bytes = wanted ? 16 : 0;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(from), "r"(bytes));  // bug: async_mask
    asm volatile("cp.async.wait_all;");
#endif
}

__global__ void stage_tile(const float *matrix, float *out, int rows, int columns)
{
    __shared__ float4 tile[128];
    int row = blockIdx.x * 16 + threadIdx.x / 8, column = threadIdx.x % 8 * 4;
    copy_async(&tile[threadIdx.x], matrix + row * columns + column, column < columns);
    __syncthreads();
    out[blockIdx.x * 128 + threadIdx.x] = tile[127 - threadIdx.x].x;
}

template <typename T> struct View {
    T *data;
    int64_t row_stride;
    __device__ __forceinline__ T at(int row, int column) const
    {
        return data[row * row_stride + column];  // bug: inlined_view
    }
};

template <typename T> __global__ void trace_band(T *out, View<const T> matrix, int band)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = matrix.at(i + band, i % 8);
}
template __global__ void trace_band(float *, View<const float>, int);

__global__ void padded_tiles(const float *in, float *out)
{
    extern __shared__ float tiles[];
    tiles[threadIdx.x * 129] = in[threadIdx.x];  // bug: dynamic_shared
    __syncthreads();
    out[threadIdx.x] = tiles[(threadIdx.x ^ 1) * 129];
}

// Kernels that give wrong numbers and never crash. Tests find their lines by the comments.
#include <cuda_fp16.h>
#include <vector>

struct Matrix {
    float *data;
    int rows, cols, pitch;
    __device__ float &operator()(int r, int c) const { return data[r * pitch + c]; }
};

struct Pair {
    float both[2];
    __device__ float &operator[](int i) { return both[i]; }
};

// The last tile of columns is left as it was.
__global__ void doubled(Matrix from, float *to, int height, int width)
{
    int r = blockIdx.y, c = blockIdx.x * 8 + threadIdx.x;
    Pair pair;
    pair[0] = from(r, c), pair[1] = 2;
    if (c < width / 8 * 8)
        to[r * width + c] = pair[0] * pair[1];  // doubles
}

// A row that is all zeros gives 0 / 0.
__global__ void shares(const float *x, float *y, __half *small, int width, float gain)
{
    __shared__ float seen[2][32];
    extern __shared__ int spare[];
    int at = blockIdx.x * width + threadIdx.x;
    float v = x[at];  // loads
    seen[threadIdx.x / 32][threadIdx.x % 32] = v;
    spare[threadIdx.x] = at;
    __syncthreads();
    float sum = seen[0][0] + seen[1][31];
    y[spare[threadIdx.x]] = gain * v / sum;  // divides
    small[at] = __float2half(v);  // narrows
}

__global__ void between(float *x) { x[0] += 0; }

int main()
{
    const int height = 6, width = 20, pitch = 24, rows = 4;
    std::vector<float> padded(height * pitch), wanted(height * width), row(rows * 64);
    for (int i = 0; i < height * pitch; i++) padded[i] = i + 1;  // fills
    for (int i = 0; i < height * width; i++) wanted[i] = 2 * padded[i / width * pitch + i % width];
    float *from, *to, *x, *y;
    __half *small;
    cudaMalloc(&from, 4 * padded.size()), cudaMalloc(&to, 4 * wanted.size());
    cudaMalloc(&x, 4 * row.size()), cudaMalloc(&y, 4 * row.size()), cudaMalloc(&small, 2 * row.size());
    cudaMemcpy(from, padded.data(), 4 * padded.size(), cudaMemcpyHostToDevice);
    doubled<<<dim3(3, height), 8>>>(Matrix{from, height, width, pitch}, to, height, width);
    for (int step = 1; step <= 4; step++) {
        for (int i = 0; i < rows * 64; i++) row[i] = step == 3 && i / 64 == 2 ? 0 : step * (i + 1) / 4.f;
        cudaMemcpy(x, row.data(), 4 * row.size(), cudaMemcpyHostToDevice);
        between<<<1, 1>>>(x);
        shares<<<rows, 64, 80 * sizeof(int)>>>(x, y, small, 64, step * 0.5f);
        cudaDeviceSynchronize();
        row[0] = step;  // has stepped
    }
    return 0;  // ends
}

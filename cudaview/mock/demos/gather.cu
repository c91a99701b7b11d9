__device__ __noinline__ float fetch(const float *table, int index)
{
    return table[index];
}

__global__ void gather(const float *table, const int *indices, float *out, int n)
{
    __shared__ float tile[256];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int index = indices[i];
    float value = 0.0f;
    if (i < n)
        value = fetch(table, index);
    tile[threadIdx.x] = value;
    __syncthreads();
    out[i] = tile[255 - threadIdx.x];
}

#include <cstdio>
#include <cstdlib>

// One index, in block 1, points 2 GiB past the end of the table.
int main(int argc, char **argv)
{
    dim3 grid(argc > 1 ? atoi(argv[1]) : 864);
    int n = grid.x * 256;
    float host_table[1024];
    int *host_indices = (int *)malloc(n * sizeof(int));
    for (int i = 0; i < 1024; i++) host_table[i] = i / 2.0f;
    for (int i = 0; i < n; i++) host_indices[i] = i == 357 ? 1 << 29 : 7 * i % 1024;

    float *table, *out;
    int *indices;
    cudaMalloc(&table, sizeof host_table);
    cudaMalloc(&indices, n * sizeof(int));
    cudaMalloc(&out, n * sizeof(float));
    cudaMemcpy(table, host_table, sizeof host_table, cudaMemcpyHostToDevice);
    cudaMemcpy(indices, host_indices, n * sizeof(int), cudaMemcpyHostToDevice);

    printf("gathering %d values\n", n);
    gather<<<grid, 256>>>(table, indices, out, n);
    int status = cudaDeviceSynchronize();
    printf("status %d\n", status);
    return status != 0;
}

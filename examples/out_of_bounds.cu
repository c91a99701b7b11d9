// Thread 37 reads 2 GiB past the end of `table`.
#include <cstdio>

__global__ void lookup(const float *table, const int *indices, float *out)
{
    int index = indices[threadIdx.x];
    out[threadIdx.x] = table[index];
}

int main()
{
    int host_indices[64], *indices;
    float *table, *out;
    for (int i = 0; i < 64; i++) host_indices[i] = i == 37 ? 1 << 29 : i;
    cudaMalloc(&table, 64 * sizeof(float));
    cudaMalloc(&indices, sizeof host_indices);
    cudaMalloc(&out, 64 * sizeof(float));
    cudaMemcpy(indices, host_indices, sizeof host_indices, cudaMemcpyHostToDevice);
    lookup<<<1, 64>>>(table, indices, out);
    int status = cudaDeviceSynchronize();
    printf("status %d\n", status);
    return status != 0;
}

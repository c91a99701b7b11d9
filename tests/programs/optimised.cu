// Thread 37 reads far past `table`, two inlined calls down from the kernel.
#include "inlined.cu"

int main()
{
    int host_indices[64], *indices;
    float *table, *out;
    for (int i = 0; i < 64; i++) host_indices[i] = i == 37 ? 1 << 29 : i;
    cudaMalloc(&table, 64 * sizeof(float));
    cudaMalloc(&indices, sizeof host_indices);
    cudaMalloc(&out, 64 * sizeof(float));
    cudaMemcpy(indices, host_indices, sizeof host_indices, cudaMemcpyHostToDevice);
    scale<<<1, 64>>>(table, indices, out);
    return cudaDeviceSynchronize() != 0;
}

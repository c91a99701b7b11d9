// A launch and a copy that fail, among calls that fail on purpose.
#include <cstdio>

__global__ void fill(float *values) { values[threadIdx.x] = 1; }

int main()
{
    float host[32] = {}, *values;
    cudaMalloc(&values, sizeof host);
    cudaPointerAttributes attributes;
    cudaPointerGetAttributes(&attributes, nullptr);
    fill<<<1, 2048>>>(values);
    cudaGetLastError();
    for (int n = 0; n < 3; n++)
        cudaMemcpy(nullptr, host, sizeof host, cudaMemcpyHostToDevice);
    puts("done");
}

// large COUNT: doubles the first 8,192 of so many floats.
#include <cstdlib>

__global__ void twice(float *x)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float v = x[i];
    x[i] = 2 * v;
}

int main(int argc, char **argv)
{
    size_t count = atol(argv[1]);
    float *x, *host = (float *)malloc(4 * count);
    for (size_t i = 0; i < count; i++) host[i] = i % 1000;
    cudaMalloc(&x, 4 * count);
    cudaMemcpy(x, host, 4 * count, cudaMemcpyHostToDevice);
    twice<<<32, 256>>>(x);
    return cudaDeviceSynchronize();
}

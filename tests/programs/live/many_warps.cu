// Eight warps come to each line twice. In the second launch, thread 201 alone takes the root of a negative number.
#include <cstdlib>

__global__ void root(float *out, int bad)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float square = i; if (i == bad) square = -1;
    out[i] = sqrtf(square);
    out[i] += 1;
}

int main(int argc, char **argv)
{
    float *out;
    int blocks = argc > 1 ? atoi(argv[1]) : 4;
    cudaMalloc(&out, blocks * 256);
    root<<<blocks, 64>>>(out, -1);
    root<<<blocks, 64>>>(out, 201);
    return cudaDeviceSynchronize();
}

// A kernel to step through for as long as you like. Its argument is the number of blocks.
#include <cstdlib>

__global__ void looping(float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; k++) {
        float term = k * 0.5f + i;
        sum += term;
    }
    y[i] = sum;
}

int main(int argc, char **argv)
{
    float *y;
    cudaMalloc(&y, atoi(argv[1]) * 256 * sizeof(float));
    looping<<<atoi(argv[1]), 256>>>(y, 1000);
    return cudaDeviceSynchronize();
}

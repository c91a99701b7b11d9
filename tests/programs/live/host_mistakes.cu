// host_mistakes GRID_Y BLOCK_X BLOCK_Z POINTER: a launch of any shape, and then a read of a device pointer, or of none.
#include <cstdlib>

__global__ void fill(float *x) { x[0] = 1; }

int main(int argc, char **argv)
{
    float *x;
    cudaMalloc(&x, 64);
    fill<<<dim3(1, atoi(argv[1])), dim3(atoi(argv[2]), 1, atoi(argv[3]))>>>(x);
    cudaDeviceSynchronize();
    volatile float *from = atoi(argv[4]) ? x : nullptr;
    return from[3];
}

// Half of the block waits at a barrier, for a half that spins on a flag which nothing sets.
#include <cstdio>

__global__ void spin(volatile int *flag)
{
    if (threadIdx.x >= 32)
        while (*flag == 0) {}
    __syncthreads();
}

int main()
{
    int *flag;
    cudaMalloc(&flag, sizeof(int));
    cudaMemset(flag, 0, sizeof(int));
    spin<<<1, 64>>>(flag);
    printf("launched\n");
    fflush(stdout);
    return cudaDeviceSynchronize();
}

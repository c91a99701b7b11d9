__global__ void ballot(unsigned *out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int lane = threadIdx.x & 31;
    unsigned votes = 0;
    if (lane < 16)
        votes = __ballot_sync(0xffffffff, lane & 1);
    __syncthreads();
    out[i] = votes;
}

#include <cstdio>
#include <cstdlib>

// The mask names 32 lanes, but only 16 make the call. The result is undefined; here the kernel hangs.
int main(int argc, char **argv)
{
    dim3 grid(argc > 1 ? atoi(argv[1]) : 864);
    int n = grid.x * 256;

    unsigned *out;
    cudaMalloc(&out, n * sizeof(unsigned));

    printf("counting %d votes\n", n);
    ballot<<<grid, 256>>>(out);
    int status = cudaDeviceSynchronize();
    printf("status %d\n", status);
    return status != 0;
}

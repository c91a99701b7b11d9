__global__ void reduce(const float *in, float *out, volatile int *flag)
{
    __shared__ float partial[256];
    int t = threadIdx.x;
    partial[t] = in[blockIdx.x * blockDim.x + t];
    if (t % 2 == 0) {
        __syncthreads();
        partial[t] += partial[t + 1];
    } else {
        while (*flag == 0) {
        }
    }
    out[blockIdx.x * blockDim.x + t] = partial[t];
}

#include <cstdio>
#include <cstdlib>

// Only the even threads reach the barrier, and nothing ever sets the flag.
int main(int argc, char **argv)
{
    dim3 grid(argc > 1 ? atoi(argv[1]) : 864);
    int n = grid.x * 256;

    float *in, *out;
    int *flag;
    cudaMalloc(&in, n * sizeof(float));
    cudaMalloc(&out, n * sizeof(float));
    cudaMalloc(&flag, sizeof(int));
    cudaMemset(in, 0, n * sizeof(float));
    cudaMemset(flag, 0, sizeof(int));

    printf("reducing %d values\n", n);
    reduce<<<grid, 256>>>(in, out, flag);
    int status = cudaDeviceSynchronize();
    printf("status %d\n", status);
    return status != 0;
}

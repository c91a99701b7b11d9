// A correct program to step through: nvcc -g -G -o saxpy saxpy.cu && cudaview ./saxpy
#include <cstdio>

__device__ __noinline__ float scaled(float a, float x)
{
    return a * x;
}

__global__ void saxpy(float a, const float *x, float *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float product = scaled(a, x[i]);
    y[i] = y[i] + product;
}

int main()
{
    const int n = 128;
    float values[n], *x, *y;
    for (int i = 0; i < n; i++) values[i] = i;
    cudaMalloc(&x, sizeof values);
    cudaMalloc(&y, sizeof values);
    cudaMemcpy(x, values, sizeof values, cudaMemcpyHostToDevice);
    cudaMemcpy(y, values, sizeof values, cudaMemcpyHostToDevice);
    saxpy<<<2, 64>>>(2.0f, x, y);
    int status = cudaMemcpy(values, y, sizeof values, cudaMemcpyDeviceToHost);
    printf("status %d, y[100] = %g\n", status, values[100]);
    return status != 0 || values[100] != 300;
}

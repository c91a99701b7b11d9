__constant__ short weights[4] = {3, 1, 4, 1};  // and below, an array in local memory
__global__ void spaces(int *out)
{
    int own[4];
    own[0] = threadIdx.x;
    own[1] = own[0] + 1;
    own[2] = own[0] + 2, own[3] = own[0] + 3;
    *out = own[3] * weights[2];
}

int main()
{
    int *out;
    cudaMalloc(&out, sizeof(int));
    spaces<<<1, 32>>>(out);
    return cudaDeviceSynchronize();
}

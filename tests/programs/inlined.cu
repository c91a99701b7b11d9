__device__ __forceinline__ float load(const float *table, int index)
{
    return table[index];
}

__device__ __forceinline__ float lookup(const float *table, const int *indices, int i)
{
    return load(table, indices[i]);
}

__global__ void scale(const float *table, const int *indices, float *out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = lookup(table, indices, i);
    out[i] = 3.0f * value;
}

// Each bug here leaves a state that looks like another bug's. A comment marks the line that faults.

struct Body {
    double mass;
    float charge;
    long long id;
};

__global__ void negative_word(char *out, char *__restrict__ data, const int *ids, int *flags, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int position = ids[i] * 4 + i % 4;
        data[position] = out[i];  // bug: negative_word
        flags[i] = i * 3 + n;
    }
}

__global__ void wide_remainder(double *out, double *__restrict__ data, const int *ids, int *flags, int n)
{
    for (long long i = 4 * threadIdx.x; i < 4 * threadIdx.x + 4 && i < n; i++) {
        out[i] = data[ids[i] * 48 + i % 48];  // bug: wide_remainder
        flags[i] += __popc(i) + flags[(i + 1) % 64];
    }
}

__global__ void some_reload(float2 *out, float2 *data, const size_t *ids, int *flags, int n, int width)
{
    for (int i = n - 1 - threadIdx.x; i >= 0; i -= blockDim.x) {
        if (i % 3 != 1 || i == 116) {
            out[i] = data[ids[i] * width];  // bug: some_reload
            flags[i] += __popc(i) + flags[(i + 1) % 64];
        }
    }
}

__global__ void one_body(float *out, Body *data, const int *ids)
{
    data[ids[threadIdx.x]].charge = out[threadIdx.x];  // bug: one_body
}

__global__ void row_of_bodies(float *out, Body *data, const long long *ids)
{
    data[ids[threadIdx.x] * 4].charge = out[threadIdx.x];  // bug: row_of_bodies
}

__global__ void wide_product(char *out, char *__restrict__ data, const long long *ids, int *flags, int n)
{
#pragma unroll 1
    for (int i = threadIdx.x; i < n; i += 32)
        out[i] = data[ids[i] * 48 + i % 48];  // bug: wide_product
}

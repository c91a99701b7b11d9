// Correct kernels that look like broken ones in a snapshot. None may get a verdict.
extern "C" __global__ void slow_half(int *data, int n)
{
    if (threadIdx.x % 2)
        for (int i = 0; i < n; i++) data[threadIdx.x] += i;
    __syncthreads();
    data[threadIdx.x] += data[0];
}

extern "C" __global__ void tree(int *data)
{
    for (int stride = 32; stride > 0; stride >>= 1) {
        if (threadIdx.x < stride) data[threadIdx.x] += data[threadIdx.x + stride];
        __syncthreads();
    }
}

extern "C" __global__ void late_voters(int *data, int n)
{
    if (threadIdx.x & 16)
        for (int i = 0; i < n; i++) data[threadIdx.x] += i;
    data[threadIdx.x] = __ballot_sync(0xffffffff, threadIdx.x & 1);
}

extern "C" __global__ void half_mask(int *data)
{
    if ((threadIdx.x & 31) < 16) data[threadIdx.x] = __ballot_sync(0xffff, threadIdx.x & 1);
    __syncthreads();
}

extern "C" __global__ void two_phases(int *data)
{
    data[threadIdx.x] = 1;
    __syncthreads();
    if (threadIdx.x >= 32) data[threadIdx.x] += data[0];
    __syncthreads();
}

// Threads that have exited are not waited for.
extern "C" __global__ void early_return(int *data, int n)
{
    if (threadIdx.x >= n) return;
    __syncthreads();
    data[threadIdx.x] = 1;
}

extern "C" __global__ void early_vote(int *data, int n)
{
    if (threadIdx.x >= n) return;
    data[threadIdx.x] = __ballot_sync(0xffffffff, threadIdx.x & 1);
}

extern "C" __global__ void named_barriers(int *data)
{
    if (threadIdx.x < 32) asm volatile("bar.sync 1, 32;");
    else while (*(volatile int *)data == 0) {}
}

extern "C" __global__ void chase(volatile int *next)
{
    for (int i = 0; i >= 0;) i = next[i];
}

extern "C" __global__ void ncclAllReduce(volatile int *peer)
{
    while (*peer == 0) {}
}

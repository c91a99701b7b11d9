// Thread 37 fails an assert.
#include <cassert>
#include <cstdio>

__global__ void check(int forbidden)
{
    assert(threadIdx.x != forbidden);
}

int main()
{
    check<<<1, 64>>>(37);
    int status = cudaDeviceSynchronize();
    printf("status %d\n", status);
    return status != 0;
}

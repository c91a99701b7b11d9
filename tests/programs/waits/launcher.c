/* launcher CUBIN KERNEL GRID BLOCK SHARED N: launches one of this folder's kernels, and waits for it. */
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

int main(int argc, char **argv)
{
    static char image[1 << 22];
    size_t size = fread(image, 1, sizeof image, fopen(argv[1], "rb"));
    int grid = atoi(argv[3]), block = atoi(argv[4]), shared = atoi(argv[5]), n = atoi(argv[6]);
    handle context, module, kernel, in, out, flags, scratch = 0;
    void *arguments[] = {&in, &out, &flags, &n, &scratch, &scratch};  /* only Triton takes the last two */
    return cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || mockModuleLoad(&module, image, size)
        || cuModuleGetFunction(&kernel, module, argv[2]) || cuMemAlloc_v2(&in, 1 << 14) || cuMemAlloc_v2(&out, 1 << 14)
        || cuMemAlloc_v2(&flags, 1 << 14) || cuLaunchKernel(kernel, grid, 1, 1, block, 1, 1, shared, 0, arguments, 0)
        || cuCtxSynchronize();
}

/* loader CUBIN: launches `gather` from a file, as a JIT or a plug-in would. Its breakpoints start pending. */
#include <stdio.h>

#include "driver.h"

int main(int argc, char **argv)
{
    static char image[1 << 20];
    size_t size = fread(image, 1, sizeof image, fopen(argv[1], "rb"));
    int n = 256;
    handle context, module, kernel, table, indices, out;
    return cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || mockModuleLoad(&module, image, size)
        || cuModuleGetFunction(&kernel, module, "_Z6gatherPKfPKiPfi") || cuMemAlloc_v2(&table, 4096)
        || cuMemAlloc_v2(&indices, 4 * n) || cuMemAlloc_v2(&out, 4 * n)
        || cuLaunchKernel(kernel, 1, 1, 1, n, 1, 1, 0, 0, (void *[]){&table, &indices, &out, &n}, 0) || cuCtxSynchronize();
}

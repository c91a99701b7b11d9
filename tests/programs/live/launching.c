/* launching CUBIN KERNEL GRID BLOCK SHARED TIMES ARGUMENT...: launches a kernel, as Triton would.
 * An argument is i5, f0.5, or a file with the bytes of a buffer. */
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

static char bytes[1 << 27];

static size_t read_file(const char *path) { return fread(bytes, 1, sizeof bytes, fopen(path, "rb")); }

int main(int argc, char **argv)
{
    handle context, module, kernel, values[32] = {0};
    size_t sizes[32] = {0};
    void *arguments[32];
    int failed = cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || mockModuleLoad(&module, bytes, read_file(argv[1]))
        || cuModuleGetFunction(&kernel, module, argv[2]);
    for (int i = 0; i < 32; i++) {
        const char *word = i + 7 < argc ? argv[i + 7] : "i0";
        arguments[i] = &values[i];
        if (word[0] == 'i')
            values[i] = atoll(word + 1);
        else if (word[0] == 'f')
            *(float *)&values[i] = atof(word + 1);
        else
            failed |= cuMemAlloc_v2(&values[i], sizes[i] = read_file(word)) || cuMemcpyHtoD_v2(values[i], bytes, sizes[i]);
    }
    for (int launch = 0; launch < atoi(argv[6]) && !failed; launch++)
        failed = cuLaunchKernel(kernel, atoi(argv[3]), 1, 1, atoi(argv[4]), 1, 1, atoi(argv[5]), 0, arguments, 0)
            || cuCtxSynchronize();
    return failed;  /* ends */
}

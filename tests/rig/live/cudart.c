/* Enough of the CUDA runtime, on the mock libcuda, to run a one-file nvcc program with its real host stubs.
 * As with lazy loading, the module loads at the first launch. */
#include <stdlib.h>
#include <string.h>

#include "driver.h"

enum { DEVICE_TO_HOST = 2, KERNELS = 64 };
typedef struct { unsigned x, y, z; } dim3;
struct fatbin { uint32_t magic; uint16_t version, header; uint64_t size; };

static const struct fatbin *image;
static struct { const void *stub; const char *name; } kernels[KERNELS];
static int registered;
static handle context, module;
static dim3 pushed_grid, pushed_block;
static size_t pushed_shared;

static int start(void) { return context ? 0 : cuInit(0) ?: cuCtxCreate_v2(&context, 0, 0); }

void **__cudaRegisterFatBinary(const struct { int magic, version; const struct fatbin *data; } *wrapper)
{
    image = image ?: wrapper->data;
    return (void **)&image;
}

void __cudaRegisterFunction(void **fatbin, const void *stub, char *device_stub, const char *name)
{
    kernels[registered].stub = stub;
    kernels[registered++].name = name;
}

void __cudaRegisterFatBinaryEnd(void **fatbin) {}
void __cudaUnregisterFatBinary(void **fatbin) {}
char __cudaInitModule(void **fatbin) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream)
{
    pushed_grid = grid, pushed_block = block, pushed_shared = shared;
    return 0;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void **stream)
{
    *grid = pushed_grid, *block = pushed_block, *shared = pushed_shared, *stream = NULL;
    return 0;
}

int __cudaGetKernel(const char **kernel, const void *stub)
{
    for (int i = 0; i < registered; i++)
        if (kernels[i].stub == stub)
            *kernel = kernels[i].name;
    return 0;
}

int __cudaLaunchKernel(const char *kernel, dim3 grid, dim3 block, void **args, size_t shared, void *stream)
{
    handle function;
    return start() ?: (module ? 0 : mockModuleLoad(&module, image, image->header + image->size))
        ?: cuModuleGetFunction(&function, module, kernel)
        ?: cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, 0, args, NULL);
}

int cudaMalloc(handle *address, size_t size) { return start() ?: cuMemAlloc_v2(address, size); }
int cudaDeviceSynchronize(void) { return start() ?: cuCtxSynchronize(); }

int cudaMemcpy(void *to, const void *from, size_t size, int kind)
{
    return kind == DEVICE_TO_HOST ? cuMemcpyDtoH_v2(to, (handle)from, size) : cuMemcpyHtoD_v2((handle)to, from, size);
}

int cudaMemset(handle to, int value, size_t size)
{
    void *bytes = memset(malloc(size), value, size);
    int status = cuMemcpyHtoD_v2(to, bytes, size);
    free(bytes);
    return status;
}

void __cudaRegisterVar() {}

/* Enough of the CUDA runtime, on the mock libcuda, to run a one-file nvcc program with its real host stubs.
 * As with lazy loading, the module loads at the first launch. */
#include <stdlib.h>
#include <string.h>

#include "driver.h"

enum { DEVICE_TO_HOST = 2, KERNELS = 64, MOST_THREADS = 1024 };
enum { INVALID_VALUE = 1, NO_MEMORY = 2, INVALID_CONFIGURATION = 9 };
typedef struct { unsigned x, y, z; } dim3;
struct fatbin { uint32_t magic; uint16_t version, header; uint64_t size; };

static const struct fatbin *image;
static struct { const void *stub; const char *name; } kernels[KERNELS];
static int registered;
static handle context, module;
static dim3 pushed_grid, pushed_block;
static size_t pushed_shared;

static int last_error;

static const struct { const char *name, *text; } ERRORS[] = {
    [INVALID_VALUE] = {"cudaErrorInvalidValue", "invalid argument"},
    [NO_MEMORY] = {"cudaErrorMemoryAllocation", "out of memory"},
    [INVALID_CONFIGURATION] = {"cudaErrorInvalidConfiguration", "invalid configuration argument"},
};

/* A debugger hears of each call that fails. It has heard of a kernel's exception already, so those are left out. */
static int returned(const char *call, int status)
{
    if (status && status <= INVALID_CONFIGURATION && ERRORS[status].name)
        mockReportRuntimeError(call, status, ERRORS[status].name, ERRORS[status].text);
    return status ? last_error = status : 0;
}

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
    if (block.x * block.y * block.z > MOST_THREADS || block.z > 64 || !grid.x || !grid.y || grid.y > 65535)
        return start() ?: returned("cudaLaunchKernel", INVALID_CONFIGURATION);
    return start() ?: (module ? 0 : mockModuleLoad(&module, image, image->header + image->size))
        ?: cuModuleGetFunction(&function, module, kernel)
        ?: cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, 0, args, NULL);
}

int cudaMalloc(handle *address, size_t size) { return start() ?: returned(__func__, size >> 40 ? NO_MEMORY : cuMemAlloc_v2(address, size)); }
int cudaFree(handle address) { return 0; }
int cudaPointerGetAttributes(void *attributes, const void *pointer) { return start() ?: returned(__func__, INVALID_VALUE); }
int cudaPeekAtLastError(void) { return returned(__func__, last_error); }
const char *cudaGetErrorName(int status) { return status <= INVALID_CONFIGURATION ? ERRORS[status].name : "unknown"; }
const char *cudaGetErrorString(int status) { return status <= INVALID_CONFIGURATION ? ERRORS[status].text : "unknown"; }

int cudaGetLastError(void)
{
    int status = returned(__func__, last_error);
    return last_error = 0, status;
}

int cudaStreamSynchronize(void *stream) { return start() ?: cuCtxSynchronize(); }
int cudaDeviceSynchronize(void) { return start() ?: cuCtxSynchronize(); }

int cudaMemcpy(void *to, const void *from, size_t size, int kind)
{
    int is_download = kind == DEVICE_TO_HOST;
    return returned(__func__, is_download ? cuMemcpyDtoH_v2(to, (handle)from, size) : cuMemcpyHtoD_v2((handle)to, from, size));
}

int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, void *stream) { return cudaMemcpy(to, from, size, kind); }

int cudaMemset(handle to, int value, size_t size)
{
    void *bytes = memset(malloc(size), value, size);
    int status = cuMemcpyHtoD_v2(to, bytes, size);
    free(bytes);
    return status;
}

void __cudaRegisterVar() {}

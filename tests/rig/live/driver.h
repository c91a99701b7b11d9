/* What the mock libcuda provides. The cu* functions have the real driver's signatures. */
#include <stddef.h>
#include <stdint.h>

typedef uint64_t handle; /* CUcontext, CUmodule, CUfunction, CUstream or CUdeviceptr */

int cuInit(unsigned flags);
int cuCtxCreate_v2(handle *context, unsigned flags, int device);
int cuCtxSynchronize(void);
int cuCtxDestroy_v2(handle context);
int cuModuleGetFunction(handle *function, handle module, const char *name);
int cuMemAlloc_v2(handle *address, size_t size);
int cuMemcpyHtoD_v2(handle to, const void *from, size_t size);
int cuMemcpyDtoH_v2(void *to, handle from, size_t size);
int cuLaunchKernel(handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, handle stream, void **params, void **extra);
int mockModuleLoad(handle *module, const void *image, size_t size); /* a cubin, or a fatbin that holds one */
void mockReportRuntimeError(const char *call, int code, const char *name, const char *text); /* to a debugger */

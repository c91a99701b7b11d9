/* Mock libcuda.so.1: exports the symbols cuda-gdb looks up and forwards driver calls to backend.py.
 * The back end is a separate process because it must answer while ptrace holds this one stopped. */
#define _GNU_SOURCE
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "driver.h"

/* cuda-gdb writes these when the library is loaded. */
uint32_t cudbgIpcFlag, cudbgRpcEnabled, cudbgApiClientPid, cudbgApiClientRevision, cudbgSessionId,
    cudbgEnableLaunchBlocking, cudbgDebuggerCapabilities, cudbgReportDriverApiErrorFlags,
    cudbgEnablePreemptionDebugging; /* the last: 12.x only */
/* It reads these, and plants internal breakpoints on the two functions. */
uint32_t cudbgUseExternalDebugger = 1, cudbgDebuggerInitialized, cudbgAttachHandlerAvailable = 1, cudbgResumeForAttachDetach;
uint64_t cudbgReportedDriverInternalErrorCode;
uint64_t cudbgReportedDriverApiErrorCode, cudbgReportedDriverApiErrorFuncNameSize, cudbgReportedDriverApiErrorNameSize,
    cudbgReportedDriverApiErrorStringSize;
const char *cudbgReportedDriverApiErrorFuncNameAddr, *cudbgReportedDriverApiErrorNameAddr, *cudbgReportedDriverApiErrorStringAddr;
uint32_t cudbgReportedDriverApiErrorSource;
__attribute__((noipa)) void cudbgReportDriverApiError(void) {}
void cudbgReportDriverInternalError(void) {}

enum { FROM_RUNTIME = 2 };
void mockReportRuntimeError(const char *call, int code, const char *name, const char *text)
{
    cudbgReportedDriverApiErrorCode = code, cudbgReportedDriverApiErrorSource = FROM_RUNTIME;
    cudbgReportedDriverApiErrorFuncNameAddr = call, cudbgReportedDriverApiErrorFuncNameSize = strlen(call) + 1;
    cudbgReportedDriverApiErrorNameAddr = name, cudbgReportedDriverApiErrorNameSize = strlen(name) + 1;
    cudbgReportedDriverApiErrorStringAddr = text, cudbgReportedDriverApiErrorStringSize = strlen(text) + 1;
    cudbgReportDriverApiError();
}

static int backend = -1, side_door = -1;

static int start_backend(void)
{
    int ends[2], side[2];
    char fd[16], side_fd[16];
    if (backend >= 0)
        return 1;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || socketpair(AF_UNIX, SOCK_STREAM, 0, side))
        return 0;
    snprintf(fd, sizeof fd, "%d", ends[1]);
    snprintf(side_fd, sizeof side_fd, "%d", side[1]);
    if (fork() == 0) {
        close(side[0]);
        close(ends[0]);
        setsid(); /* out of reach of the terminal's Ctrl-C */
        if (chdir(ROOT) == 0)
            execl(PYTHON, PYTHON, "-B", "-m", "tests.rig.live.backend", fd, side_fd, MAJOR, NULL);
        _exit(127);
    }
    close(ends[1]);
    close(side[1]);
    backend = ends[0], side_door = side[0];
    return 1;
}

/* cuda-gdb calls these two in a thread that may be in the middle of a call, so they have a socket of their own. */
static void knock(uint32_t debugger)
{
    uint32_t message[2] = {debugger, cudbgSessionId};
    send(side_door, message, sizeof message, MSG_NOSIGNAL);
    recv(side_door, message, 1, 0);
}

/* The real back end starts even in a process that has not called cuInit. While the driver holds its lock it says that
 * attaching is not possible, and cuda-gdb lets the program run and asks again: MOCK_CUDA_BUSY is how many times. */
enum { ATTACH_NOT_POSSIBLE = 0x28 };
void cudbgApiAttach(void)
{
    static int refusals;
    cudbgReportedDriverInternalErrorCode = refusals++ < atoi(getenv("MOCK_CUDA_BUSY") ?: "0") ? ATTACH_NOT_POSSIBLE : 0;
    if (cudbgReportedDriverInternalErrorCode || !start_backend())
        return;
    knock(cudbgApiClientPid);
    cudbgDebuggerInitialized = cudbgResumeForAttachDetach = 1;
}

void cudbgApiDetach(void)
{
    knock(0);
    cudbgResumeForAttachDetach = 0;
}

static int transfer(int sending, void *data, size_t size)
{
    for (ssize_t n; size; size -= n, data = (char *)data + n)
        if ((n = sending ? send(backend, data, size, MSG_NOSIGNAL) : recv(backend, data, size, 0)) <= 0)
            return 0;
    return 1;
}

/* Blocks until the back end answers, which it delays until the debugger has acknowledged any event. */
static int call(const char *name, uint64_t a, uint64_t b, uint64_t c, const void *in, size_t in_size, void *out, size_t out_size)
{
    struct { char name[24]; uint64_t tid, a, b, c, size; } head = {"", gettid(), a, b, c, in_size};
    int status;
    strcpy(head.name, name);
    if (!transfer(1, &head, sizeof head) || !transfer(1, (void *)in, in_size) || !transfer(0, &status, sizeof status))
        return 999;
    return status ? status : transfer(0, out, out_size) ? 0 : 999;
}

int cuInit(unsigned flags)
{
    static int is_initialised;
    if (is_initialised)
        return 0;
    if (flags || !start_backend())
        return 1;
    is_initialised = 1;
    char pipe[512] = "";
    int status = call("init", cudbgRpcEnabled ? cudbgApiClientPid : 0, cudbgSessionId, cudbgDebuggerCapabilities, 0, 0, pipe, sizeof pipe);
    if (*pipe) /* the real driver holds its trigger open in the program itself */
        open(pipe, O_RDONLY | O_NONBLOCK);
    cudbgDebuggerInitialized = cudbgRpcEnabled && !status;
    return status;
}

int cuCtxCreate_v2(handle *context, unsigned flags, int device) { return call("create", flags, device, 0, 0, 0, context, 8); }
int cuCtxSynchronize(void) { return call("synchronize", 0, 0, 0, 0, 0, 0, 0); }
int cuCtxDestroy_v2(handle context) { return call("destroy", context, 0, 0, 0, 0, 0, 0); }
int mockModuleLoad(handle *module, const void *image, size_t size) { return call("load", 0, 0, 0, image, size, module, 8); }
int cuModuleGetFunction(handle *function, handle module, const char *name) { return call("function", module, 0, 0, name, strlen(name), function, 8); }

/* As a real driver does, it reserves the addresses in the process too. A debugger reads zeros there. */
int cuMemAlloc_v2(handle *address, size_t size)
{
    int status = call("allocate", size, 0, 0, 0, 0, address, 8);
    if (!status)
        mmap((void *)*address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    return status;
}

int cuMemcpyHtoD_v2(handle to, const void *from, size_t size) { return call("upload", to, 0, 0, from, size, 0, 0); }
int cuMemcpyDtoH_v2(void *to, handle from, size_t size) { return call("download", from, size, 0, 0, 0, to, size); }

/* A cubin ends with its table of sections or of segments. */
int cuModuleLoadData(handle *module, const void *image)
{
    const Elf64_Ehdr *elf = image;
    size_t sections = elf->e_shoff + elf->e_shnum * elf->e_shentsize, segments = elf->e_phoff + elf->e_phnum * elf->e_phentsize;
    return mockModuleLoad(module, image, sections > segments ? sections : segments);
}

enum { CAPABILITY_MAJOR = 75 };
int cuFuncSetAttribute(handle function, int which, int value) { return 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { return *value = which == CAPABILITY_MAJOR ? atoi(MAJOR) : 0, 0; }

/* Virtual memory: there is one range to reserve, and mapping a part of it is what makes the memory. */
int cuMemAddressReserve(handle *address, size_t size, size_t alignment, handle wanted, uint64_t flags) { return *address = 0x7e0000000000, 0; }
int cuMemCreate(handle *memory, size_t size, const void *properties, uint64_t flags) { return *memory = 1, 0; }
int cuMemMap(handle address, size_t size, size_t offset, handle memory, uint64_t flags) { return call("map", address, size, 0, 0, 0, 0, 0); }
int cuMemSetAccess(handle address, size_t size, const void *access, size_t count) { return 0; }

int cuLaunchKernel(handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, handle stream, void **params, void **extra)
{
    struct { unsigned shape[6]; char params[4096]; } launch = {{gx, gy, gz, bx, by, bz}};
    size_t end = 0;
    struct { uint64_t offset, size; } at;
    for (int i = 0; !call("parameter", function, i, 0, 0, 0, &at, sizeof at) && at.size; i++) {
        memcpy(launch.params + at.offset, params[i], at.size);
        end = at.offset + at.size;
    }
    int status = call("launch", function, shared, 0, &launch, sizeof launch.shape + end, 0, 0);
    return status || !cudbgEnableLaunchBlocking ? status : cuCtxSynchronize();
}

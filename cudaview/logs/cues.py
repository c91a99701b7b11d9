"""The strings that make a line worth reading, for each family. A family's module is loaded when its first cue is seen.

They are matched in either case. Each must be rare in a healthy job's output, since its line is then read in Python.
"""

SANITIZER = "cudaview.logs.sanitizer:Sanitizer"
TRANSCRIPT = "cudaview.logs.transcript:Transcript"
ASSERTS = "cudaview.logs.asserts:Asserts"
PROGRAMS = "cudaview.logs.programs:Programs"
SETUP = "cudaview.logs.setup:Setup"
_STACKS = "cudaview.logs.stacks:Stacks"
_RESULTS = "cudaview.logs.results:Results"

CUES = {
    SANITIZER: ("=========",),
    "cudaview.logs.coredump:Coredump": ("coredump: ",),
    "cudaview.logs.xid:Xids": ("NVRM: Xid ", "off the bus", "from the bus"),
    ASSERTS: ("block: [",),
    "cudaview.logs.collectives:Collectives": ("Watchdog caught", "last enqueued", "the failed collective:"),
    SETUP: (" nranks ",),
    TRANSCRIPT: (
        "cuda-gdb", "(gdb) ", "CUDA Exception", "received signal", "with signal", "ocus to CUDA", "ocus set to",
        "internal-error", "Fatal signal", "Assertion failed.", "GPU coredump", "CUDBG_ERROR", "SMs Mask",
        "Debugger back-end", "coredump flag", "with late attach", "Illegal access to",
    ),
    _STACKS: ("recent call first",),
    _RESULTS: ("found nan in", "unexpected result"),
    PROGRAMS: (
        "traceback (most", 'file "', "cell in", "above exception", "exception ignored", "last error:", "cuda error",
        "cudaerror", "cuda_error", "cuda fail", "cuda runtime error", "cuda driver", "cuda api error", "cuda unknown",
        "[cuda]:", "gpuassert", "blas_status_", "cudnn_status_", "solver_status_", "sparse_status_", "rand_status_",
        "cufft_", "cublas error", "cublas runtime", "cublas handle", "___ ", "call to cu", "cudasuccess", "illegal ",
        "misaligned", "device-side assert", "launch fail", "launch timed", "program counter", "hardware stack",
        "address space", "kernel image", "invalid device", "invalid argument", "invalid config", "invalid resource",
        "too many resources", "too many blocks", "uncorrectable", "cuda-capable", "ptx ", "peer gpu", "peer access",
        "capturing", "during capture", "initialization error", "unknown error", "not yet initialized",
        "forward compatibility", "nvidia driver", "no cuda gpus", "initialize cuda", "out of memory",
        "out of resource", "oom when", "resource_exhausted", "outofmemory", "free memory on", "nccl warn",
        "nccl error", "nccl fail", "ncclsystem", "ncclunhandled", "ncclremote", "ncclin", "nccltimeout", "to cuda ",
        "cuda capabilit", "compute_forward:", "current device:", "failed with error", "returned error",
        "watchdog timeout", "watchdog got", "heartbeat monitor", "rpc call to", "iteration timed", "fingerprint(",
        "monitoredbarrier", " by peer", "timed out waiting", "failed to recv", "(exitcode:", "on signal",
        "with signal", "core dumped", "fatal python", ": segmentation", "oom_kill", "oom-kill", "time limit",
        "closing signal", "sigquit", "first observed failure", "memory while trying", "what():", "cancelled at",
        "death signal", "return code = ", "may be stuck", "is unstuck", "segfault at", "died unexpectedly",
        "caught signal", "srun: error",
    ),
}  # fmt: skip

# These are looked for only near a log's ends. They are commoner, and a job prints them as it starts or gives up.
LATE_CUES = {
    PROGRAMS: (
        "error:", "error #", " fatal ", "ptxas error", "cmake error", "undefined reference", "cannot find -l",
        "' failed", "ggml_assert", "assertion failed", "check failed",
        "terminate called", "panicked at", "killed", "terminated", "segmentation fault", "aborted",
        "bus error", "floating point exception", "hangup", "sigterm", "sigint", "from signal", "exit code",
        "exited with", "shutting down", "[shutdown]", "term_", "traps: ", "running low on memory", "memory pressure",
        "termination timeout", "process exited",
    ),
    SETUP: (
        "nccl info", "cuda_launch_blocking", "nccl_", "alloc_conf", "torch_distributed_debug", "enforce_eager",
        "load weight", "weights took", "loading took", "mib free", "failed to allocate compute",
    ),
    _STACKS: ("(idle)", "(active", "=== rank "),
    _RESULTS: ("out of bounds values",),
    "cudaview.logs.ras:Ras": ("(total)", ") mismatch", ") incomplete", "considered dead", '"nccl_version"'),
}  # fmt: skip

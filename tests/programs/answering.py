"""A job whose kernel spins. For each line of its input it loads a library and takes a signal, and then answers.

Its arguments are libcuda and a cubin of spin.cu. The line `dump` first makes the file that a driver would dump to.
"""

import ctypes
import os
import signal
import socket
import sys
from pathlib import Path

cuda = ctypes.CDLL(sys.argv[1])
context, module, kernel, flag = (ctypes.c_uint64() for _ in range(4))
cuda.cuInit(0)
cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0)
cuda.cuModuleLoadData(ctypes.byref(module), Path(sys.argv[2]).read_bytes())
cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"_Z4spinPVi")
cuda.cuMemAlloc_v2(ctypes.byref(flag), ctypes.c_uint64(4))
cuda.cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, None, (ctypes.c_void_p * 1)(ctypes.addressof(flag)), None)
if title := os.environ.get("TITLE"):
    from setproctitle import setproctitle

    setproctitle(title)
signals = []
signal.signal(signal.SIGINT, lambda *_: signals.append(1))
print(os.getpid(), flush=True)
for line in sys.stdin:
    if line == "dump\n":
        name = os.environ["CUDA_COREDUMP_FILE"].replace("%h", socket.gethostname()).replace("%p", str(os.getpid()))
        Path(name).touch()
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(ctypes.CDLL("libresolv.so.2")._handle))
    signal.raise_signal(signal.SIGINT)
    print("busy", file=sys.stderr, flush=True)
    print("signals", len(signals), flush=True)

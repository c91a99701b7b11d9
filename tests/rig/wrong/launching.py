"""python -m tests.rig.wrong.launching FILE LIBCUDA: runs the launches that `saved` wrote, through the driver's API."""

from __future__ import annotations

import ctypes
import pickle
import sys
from collections.abc import Sequence
from ctypes import c_int, c_uint64
from pathlib import Path

import numpy as np

from tests.rig.rewinding import Launched
from tests.rig.zoo.launching import Driver

MOST_DYNAMIC_SHARED, BY_DEFAULT = 8, 48 << 10  # a CUfunction_attribute, and its value


def saved(launches: Sequence[Launched], path: Path) -> Path:
    def plain(launch: Launched) -> tuple:
        shape, given = launch.gpu.grid.shape, dict(enumerate(launch.arguments))
        arguments = [
            given[n] if isinstance(given.get(n), np.ndarray) else shape.params[offset : offset + size]
            for n, (offset, size) in enumerate(launch.cubin.parameters(shape.entry))
        ]
        return launch.cubin.plain, launch.gpu.grid.kernel, (*shape.grid, *shape.block), launch.shared, arguments

    path.write_bytes(pickle.dumps([*map(plain, launches)]))
    return path


def main(path: str, library: str) -> None:
    driver, modules = Driver(library), {}

    def passed(argument: bytes | np.ndarray) -> bytes:
        if isinstance(argument, bytes):
            return argument
        address = driver.result("cuMemAlloc_v2", c_uint64(argument.nbytes))
        driver.call("cuMemcpyHtoD_v2", address, argument.tobytes(), c_uint64(argument.nbytes))
        return bytes(address)

    driver.call("cuInit", 0)
    driver.result("cuCtxCreate_v2", 0, driver.result("cuDeviceGet", 0, kind=c_int))
    for cubin, name, shape, shared, given in pickle.loads(Path(path).read_bytes()):
        modules[cubin] = modules.get(cubin) or driver.result("cuModuleLoadData", cubin)
        function = driver.result("cuModuleGetFunction", modules[cubin], name.encode())
        if shared > BY_DEFAULT:
            driver.call("cuFuncSetAttribute", function, MOST_DYNAMIC_SHARED, shared)
        arguments = [ctypes.create_string_buffer(passed(each)) for each in given]
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        driver.call("cuLaunchKernel", function, *shape, shared, None, pointers, None)
        driver.call("cuCtxSynchronize")


if __name__ == "__main__":
    main(*sys.argv[1:])

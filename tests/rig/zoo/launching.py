"""Launches a bug through the CUDA driver's API: on a real GPU, or on the mock driver."""

from __future__ import annotations

import ctypes
import os
import random
import struct
from ctypes import byref, c_int, c_uint64
from dataclasses import replace

from tests.rig import toolchain
from tests.rig.dumpfile import extent
from tests.rig.zoo.placement import PAGE, Placement
from tests.rig.zoo.planting import Bug

MARGIN = 256 << 30  # addresses on each side of the buffers that are reserved, so that no wild access finds memory
MAJOR, MINOR = 75, 76  # CUdevice_attribute
PINNED, DEVICE, READ_WRITE = 1, 1, 3  # CUmemAllocationType, CUmemLocationType and CUmemAccess_flags
ZERO = c_uint64(0)


class Driver:
    def __init__(self, library: str) -> None:
        self.library = ctypes.CDLL(library)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise SystemExit(f"{name} failed with CUresult {status}")

    def result(self, name: str, *arguments: object, kind: type = c_uint64):
        """Calls a function whose first parameter points to its result."""
        result = kind()
        self.call(name, byref(result), *arguments)
        return result


def _place_buffers(driver: Driver, bug: Bug, device: c_int) -> Placement:
    size = Placement(bug, 0, random.Random(0)).end + 2 * MARGIN
    reserved = driver.result("cuMemAddressReserve", c_uint64(size), c_uint64(PAGE), ZERO, ZERO)
    placement = Placement(bug, reserved.value + MARGIN, random.Random(0))
    properties = struct.pack("<4i16x", PINNED, 0, DEVICE, device.value)  # CUmemAllocationProp
    access = struct.pack("<3i", DEVICE, device.value, READ_WRITE)  # CUmemAccessDesc
    for mapping in placement.mappings:
        start, size = c_uint64(mapping.start), c_uint64(mapping.size)
        driver.call("cuMemMap", start, size, ZERO, driver.result("cuMemCreate", size, properties, ZERO), ZERO)
        driver.call("cuMemSetAccess", start, size, access, c_uint64(1))
        for buffer in mapping.buffers:
            if contents := placement.contents(buffer):
                address = c_uint64(placement.addresses[buffer.name])
                driver.call("cuMemcpyHtoD_v2", address, contents, c_uint64(len(contents)))
    return placement


def launch(bug: Bug, on_mock: bool = False) -> int:
    """Builds the bug for the first GPU, runs it, and gives the CUresult of waiting for it."""
    if on_mock and bug.blocks:
        os.environ["MOCK_CUDA_BLOCKS"] = ",".join(map(str, bug.blocks))
    driver = Driver(str(toolchain.mock_driver(bug.arch)) if on_mock else "libcuda.so.1")
    driver.call("cuInit", 0)
    device = driver.result("cuDeviceGet", 0, kind=c_int)
    major, minor = (driver.result("cuDeviceGetAttribute", which, device, kind=c_int).value for which in (MAJOR, MINOR))
    cubin, shared = replace(bug, arch=f"sm_{major}{minor}").build()
    driver.result("cuCtxCreate_v2", 0, device)
    module = driver.result("cuModuleLoadData", cubin.plain)
    name = next(name for name, entry in cubin.functions.items() if entry == cubin.entry(bug.kernel))
    function = driver.result("cuModuleGetFunction", module, name.encode())
    arguments = [ctypes.create_string_buffer(given) for given in _place_buffers(driver, bug, device).arguments()]
    pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    shape = (*extent(bug.grid), *extent(bug.block))
    status = driver.library.cuLaunchKernel(function, *shape, shared, None, pointers, None)
    return status or driver.library.cuCtxSynchronize()

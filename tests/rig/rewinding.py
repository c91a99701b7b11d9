"""Launches for the product's rewind, made from a cubin and NumPy arrays with no debugger between.

launch = Launched(cubin, "softmax", grid=3, block=128, arguments=[x, y, 50])
launch.run()            # on the invented GPU; `launch.array(1)` is then y
launch.captured()       # as the product would have taken it at the kernel's first instruction
"""

from __future__ import annotations

import json
import struct
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from cudaview.binary import cubin as product
from cudaview.binary.code import Code
from cudaview.binary.source import InMemory
from cudaview.emulator.captured import Captured, GlobalMemory, LoadedModule
from cudaview.machine.local import LocalMachine
from cudaview.machine.sources import KernelFiles
from cudaview.model.gpu import Device, Kernel
from tests.rig import libraries, toolchain
from tests.rig.cubin import Cubin
from tests.rig.dumpfile import Dim
from tests.rig.interpreter.machine import Machine

HEAP = 0x7F39_0000_0000
NETWORKS = toolchain.KERNELS / "live/networks.py"


@cache
def loaded(cubin: Cubin) -> LoadedModule:
    own = product.Cubin(InMemory(cubin.relocated))
    return LoadedModule(own, Code([[own]], files=KernelFiles(LocalMachine())))


@cache
def read(path: Path) -> Cubin:
    return Cubin(path.read_bytes())


def address_of(position: int) -> int:
    return HEAP + (position << 28)


@dataclass
class Launched:
    """An argument is an array, a number, or the bytes of a struct. Those that are left out are zeros."""

    cubin: Cubin
    kernel: str
    grid: Dim
    block: Dim
    arguments: list
    shared: int = 0
    gpu: Machine = field(default_factory=Machine)
    names: list[str] = field(default_factory=list)  # of a Triton kernel's arguments

    def __post_init__(self) -> None:
        entry = self.cubin.entry(self.kernel)
        layout = self.cubin.parameters(entry)
        params = bytearray(sum(layout[-1]))
        for position, (value, (offset, size)) in enumerate(zip(self.arguments, layout, strict=False)):
            if isinstance(value, np.ndarray):
                self.gpu.memory[address_of(position)], value = bytearray(value.tobytes()), address_of(position)
            if isinstance(value, float):
                value = struct.pack("<f" if size == 4 else "<d", value)
            params[offset : offset + size] = (
                value if isinstance(value, bytes) else value.to_bytes(size, "little", signed=True)
            )
        self.gpu.launch(self.cubin, entry, self.grid, self.block, bytes(params), self.shared)
        self._before = {start: bytes(data) for start, data in self.gpu.memory.items()}

    def run(self) -> Launched:
        assert not self.gpu.run(10**9) and not self.gpu.faults and not self.gpu.warps, self.gpu.faults
        return self

    def array(self, position: int) -> np.ndarray:
        like = self.arguments[position]
        return np.frombuffer(self.gpu.memory[address_of(position)], like.dtype).reshape(like.shape)

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.gpu.view(address, size))

    def captured(self) -> Captured:
        launch, module, memory = self.gpu.grid, loaded(self.cubin), GlobalMemory()
        for start, data in self._before.items():
            memory.add(start, data)
        kernel = Kernel(0, 0, module.code.function(launch.entry), launch.grid, launch.block)
        arguments = module.code.parameters(launch.entry).arguments(launch.params)
        arguments = [each._replace(name=name) for each, name in zip(arguments, self.names, strict=False)] or arguments
        banks = {bank: bytes(data) for bank, data in launch.banks.items()}
        device = Device(0, "Mock", f"sm_{module.cubin.architecture}", 1, 64)
        return Captured(module, kernel, device, launch.shape, banks, arguments, 1, True, memory)


def triton_launch(source: Path, kernel: str, signature: str, constants: dict, arch: str, grid, arguments, **options):
    path = libraries.triton_file(source, kernel, signature, constants, arch, **options)
    about = json.loads(path.with_suffix(".json").read_text())
    return Launched(read(path), kernel, grid, 32 * about["num_warps"], arguments, about["shared"])

"""An invented GPU on the product's emulator: allocations, whole grids, and the order in which warps run.

gpu = Machine(seed=7)
gpu.memory[BUFFER] = bytearray(4096)
gpu.launch(cubin, cubin.entry("scale"), grid=(4, 2, 1), block=128, params=struct.pack("<Qi", BUFFER, 1000))
gpu.run()  # until it ends, faults, or every warp waits; then see gpu.faults, gpu.warps and captured(gpu)
"""

from __future__ import annotations

import math
import mmap
import struct
from collections.abc import Iterable

import numpy as np

from cudaview.binary.sass.operands import parse
from cudaview.emulator import machine
from cudaview.emulator.launch import Launch, Shape
from cudaview.emulator.state import Warp
from cudaview.model.gpu import Dim3
from tests.rig.cubin import Cubin
from tests.rig.dumpfile import Dim, extent
from tests.rig.interpreter.habits import Habits

SMS, WARPS = 4, machine.WARPS  # by default, and for each SM
LARGE, MAP_NORESERVE = 4 << 20, 0x4000
LONGEST_TURN = 24  # instructions that a warp issues before another is chosen


class BadAddress(Exception):
    """The host or the debugger named memory that is not there."""


def tensor_map(address: int, element: str, sizes: tuple[int, ...], box: tuple[int, ...], swizzle: int) -> bytes:
    """The map of a dense tensor, laid out as ptxas's code for `tensormap.replace` does. The innermost comes first."""
    number, size = {"u8": (0, 1), "f16": (6, 2), "f32": (7, 4), "bf16": (10, 2)}[element]
    flags = len(sizes) - 1 << 4 | number << 7 | (0, 32, 64, 128).index(swizzle) << 13
    strides = [size * math.prod(sizes[:axis]) // 16 if axis < len(sizes) else 0 for axis in range(1, 5)]
    data = bytearray(struct.pack("<Q6I", address, flags, *strides, 0).ljust(128, b"\0"))
    struct.pack_into(f"<{len(sizes)}I", data, 32, *(side - 1 for side in sizes))
    struct.pack_into(f"<{len(sizes)}B", data, 55, *(side - 1 for side in box))
    return bytes(data)


class CubinLaunch(Launch):
    def __init__(self, gpu: Machine, cubin: Cubin, shape: Shape) -> None:
        self.cubin, self.kernel = cubin, next(name for name, at in cubin.functions.items() if at == shape.entry)
        super().__init__(gpu, cubin, shape._replace(static_shared=cubin.shared_size(self.kernel)))
        self.fill(self.layout.user_constants, "Q", cubin.variables_base)
        self.banks |= cubin.banks(self.kernel)


class Machine(machine.Machine):
    """With a seed, warps run in random order too."""

    def __init__(self, seed: int | None = None, sms: int = SMS) -> None:
        super().__init__(seed, sms)
        self.grid: CubinLaunch | None = None
        self.breakpoints: set[int] = set()
        self.habits = Habits()
        self._loaded: set[Cubin] = set()

    def allocate(self, address: int, size: int) -> None:
        """A large allocation takes no room until it is touched."""
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE
        self.memory[address] = mmap.mmap(-1, size, flags) if size > LARGE else bytearray(size)

    def load(self, cubin: Cubin) -> None:
        """Give a module's variables their memory."""
        if cubin not in self._loaded:
            self._loaded.add(cubin)
            self.memory |= {address: bytearray(data) for address, data in cubin.variables.items()}

    def launch(
        self,
        cubin: Cubin,
        entry: int,
        grid: Dim,
        block: Dim,
        params: bytes,
        shared: int = 0,
        cluster: int = 1,
        only: Iterable[int] | None = None,
    ) -> None:
        """`shared` is dynamic shared memory, and `cluster` a count of blocks along x.

        `only` lists the blocks to run, by linear index, as if the rest had finished or not yet begun.
        """
        self.load(cubin)
        shape = Shape(entry, Dim3(*extent(grid)), Dim3(*extent(block)), params, 0, shared, cluster)
        self.start(CubinLaunch(self, cubin, shape), only)

    def unknown_constant(self, bank: int, offset: int, size: int) -> bytes:
        """A read past the end of a bank gives zeros."""
        return bytes(self.grid.banks.get(bank, b"")[offset : offset + size])

    def view(self, address: int, size: int) -> memoryview:
        start, data = self.allocation(address) or (address, bytearray())
        if address - start + size > len(data):
            raise BadAddress
        return memoryview(data)[address - start : address - start + size]

    def step(self, warp: Warp) -> None:
        spoiled, lanes = self.habits.spoils and parse(self.grid.cubin.text_at(warp.pc)), warp.active
        with np.errstate(all="ignore"):
            super().step(warp)
        if spoiled and spoiled.opcode == self.habits.spoils:
            name = spoiled.operands[0].name
            warp.write(name, warp.values[name] ^ np.uint64(1 << 20), lanes)

    def run(self, limit: int = 10_000_000) -> bool:
        """Run until a warp faults, none can run, or `limit` instructions have issued. Say if it met the limit."""
        while not self.faulted and (ready := [warp for warp in self.warps.values() if warp.ready]):
            if self.chance:
                ready = self.chance.choices(ready, k=len(ready))
            for warp in ready:
                for _ in range(self.chance.randint(1, LONGEST_TURN) if self.chance else LONGEST_TURN):
                    if self.faulted or not warp.ready:
                        break
                    if limit <= 0:
                        return True
                    self.step(warp)
                    limit -= 1
        return False

    def advance(self, warps: list[Warp], until: int | None = None) -> bool:
        """One lockstep round. A warp that reaches a breakpoint breaks; one that was broken moves on."""
        moved = False
        for warp in warps:
            if warp.ready and warp.pc != until:
                if warp.pc in self.breakpoints and (self.habits.reports_again or not warp.broken):
                    warp.broken = True
                else:
                    self.step(warp)
                    moved = True
        return moved

"""How each kernel is built and launched. All take (in, out, flags, n), except CUTLASS's."""

from __future__ import annotations

import json
import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.conftest import need
from tests.rig import libraries, toolchain
from tests.rig.cubin import Cubin
from tests.rig.interpreter.habits import Habits
from tests.rig.interpreter.machine import Machine, tensor_map

SOURCES = toolchain.KERNELS / "waits"
OPTIMISED, DEBUG = ("-O3", "-lineinfo"), ("-G",)
IN, OUT, FLAGS, BUFFER_SIZE = 0x7F39_0000_0000, 0x7F39_0100_0000, 0x7F39_0200_0000, 1 << 14


@cache
def _compiled(source: Path, arch: str, flags: tuple[str, ...]) -> Cubin:
    need("nvcc")
    return Cubin.compile(source, arch, flags)


@cache
def _compiled_by_triton(source: Path, kernel: str, arch: str) -> tuple[Cubin, int]:
    path = libraries.triton_file(source, kernel, "*i32 *i32 *i32 i32", arch=arch, unaligned=("n",))
    return Cubin(path.read_bytes()), json.loads(path.with_suffix(".json").read_text())["shared"]


@dataclass(frozen=True)
class Program:
    file: str  # in SOURCES
    kernel: str
    arch: str = "sm_90"
    flags: tuple[str, ...] = OPTIMISED
    block: int = 128
    grid: int = 1
    cluster: int = 1
    n: int = 6

    @property
    def name(self) -> str:
        return f"{self.kernel}-{self.arch}" + ("-G" if self.flags == DEBUG else "")

    @property
    def source(self) -> Path:
        return SOURCES / self.file

    def built(self) -> tuple[Cubin, int]:
        """The cubin, and how much dynamic shared memory it needs."""
        if self.source.suffix == ".py":
            return _compiled_by_triton(self.source, self.kernel, self.arch)
        return _compiled(self.source, self.arch, self.flags), 0

    def launched(self, habits: Habits, seed: int | None) -> Machine:
        gpu, (cubin, shared) = Machine(seed), self.built()
        gpu.habits = habits
        gpu.memory |= {address: bytearray(BUFFER_SIZE) for address in (IN, OUT, FLAGS)}
        params = struct.pack("<3Qi", IN, OUT, FLAGS, self.n)
        if self.source.suffix == ".py":
            params += bytes(4) + libraries.TRITON_SCRATCH
        gpu.launch(cubin, cubin.functions[self.kernel], self.grid, self.block, params, shared, self.cluster)
        return gpu


@dataclass(frozen=True)
class CutlassGemm(Program):
    """One cluster of the real GEMM, with `n` tiles along K. It gives OUT = IN * FLAGS.T, of 256 by 128."""

    file: str = "../libraries/pipelined_gemm.cu"
    kernel: str = "cutlass_gemm"
    block: int = 384
    grid: int = 2
    cluster: int = 2
    n: int = 9
    rows_of_a: int = 128  # in the box of A's tensor map. The kernel expects 128.

    def built(self) -> tuple[Cubin, int]:
        return libraries.cutlass_gemm(self.arch), 227 * 1024

    def launched(self, habits: Habits, seed: int | None) -> Machine:
        gpu, (cubin, shared) = Machine(seed), self.built()
        gpu.habits = habits
        entry, first = cubin.entry("device_kernel"), 0x210
        params = bytearray(sum(cubin.parameters(entry)[-1]))
        fields = {  # by their offsets in constant bank 0, as read from the code that nvcc 13.0 makes
            0x28C: 64 * self.n,  # K
            0x500: 2 * 128 * 128,  # the bytes that a stage expects
            **{0x8A8: 1, 0x8B8: 2, 0x8C0: 1, 0x8C8: 2, 0x8D8: 1, 0x8E0: 1},  # the scheduler's divisors and shifts
            0x8F8: self.grid,  # tiles in all
            0x904: 1,  # they go along M
        }
        for offset, value in fields.items():
            struct.pack_into("<I", params, offset - first, value)
        depth = 64 * self.n
        maps = {  # each block of the pair loads half of B for both
            0x300: tensor_map(IN, "f16", (depth, 256, 1), (64, self.rows_of_a, 1), 128),
            0x400: tensor_map(FLAGS, "f16", (depth, 128, 1), (64, 64, 1), 128),
            0x700: tensor_map(OUT, "f16", (128, 256, 1), (32, 128, 1), 64),
        }
        for offset, encoded in maps.items():
            params[offset - first : offset - first + len(encoded)] = encoded
        struct.pack_into("<f", params, 0x5A0 - first, 1)  # alpha
        gpu.memory |= {address: bytearray(2 * 256 * max(depth, 128)) for address in (IN, OUT, FLAGS)}
        gpu.launch(cubin, entry, self.grid, self.block, bytes(params), shared, self.cluster)
        return gpu

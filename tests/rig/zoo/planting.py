"""How a bug is described: its kernel, launch and arguments, and what its author knows to be wrong."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.rig import libraries, toolchain
from tests.rig.cubin import Cubin
from tests.rig.dumpfile import Dim

SOURCES = toolchain.KERNELS / "zoo"
LARGE = 1 << 20  # bytes; a larger buffer is given no contents
ILLEGAL, MISALIGNED, OUT_OF_RANGE = "warp-illegal-address", "warp-misaligned-address", "warp-out-of-range-address"
ASSERT, TRAP = "warp-assert", "warp-trap"
SCATTERED = np.arange(100) * 37 % 100  # indices that are in range for a table of 100
_TRITON_KINDS = {"f": "fp", "i": "i", "u": "u"}


@dataclass(frozen=True, eq=False)
class Buffer:
    """A pointer to device memory. Types are NumPy's, such as f4 or i8, and V24 is a struct of 24 bytes."""

    name: str
    type: str
    count: int
    values: Sequence[int] | np.ndarray | None = None  # repeated to fill it; floats get some of their own
    planted: dict[int, float] = field(default_factory=dict)  # the values that are wrong, by element

    @property
    def size(self) -> int:
        return self.count * np.dtype(self.type).itemsize

    def contents(self) -> bytes:
        if self.values is None and not self.type.startswith("f"):
            return bytes(self.size)
        values = np.linspace(0.1, 0.9, 37) if self.values is None else self.values
        elements = np.resize(values, self.count).astype(self.type)
        for element, value in self.planted.items():
            elements[element] = value
        return elements.tobytes()


class Scalar(NamedTuple):
    name: str
    type: str
    value: float


class Pointer(NamedTuple):
    """A pointer to no device memory, such as a null one or the host's."""

    name: str
    type: str
    address: int


class Table(NamedTuple):
    """A pointer to an array of pointers. None is a null one."""

    name: str
    targets: tuple[Buffer | None, ...]


class Fields(NamedTuple):
    """A struct that is passed by value."""

    name: str
    fields: tuple[Buffer | Scalar | Pointer | Fields, ...]


class InShared(NamedTuple):
    """A __shared__ variable."""

    name: str
    type: str
    count: int
    start: int = 0  # after what the GPU reserves


Argument = Buffer | Scalar | Pointer | Table | Fields


def leaves(argument: Argument) -> list[Argument]:
    return [leaf for part in argument.fields for leaf in leaves(part)] if isinstance(argument, Fields) else [argument]


def floats(name: str, count: int) -> Buffer:
    return Buffer(name, "f4", count)


def integer(name: str, value: int) -> Scalar:
    return Scalar(name, "i4", value)


def indices(name: str, count: int, element: int, value: int, type: str = "i4") -> Buffer:
    """Indices below 100, but for one."""
    return Buffer(name, type, count, SCATTERED, {element: value})


class Element(NamedTuple):
    name: str  # of a Buffer or a Table
    index: int


class Build(NamedTuple):
    cubin: Cubin
    shared: int  # dynamic shared memory


@dataclass(frozen=True, eq=False)
class Bug:
    name: str  # a comment, `bug: NAME`, marks the guilty line of the source
    source: str  # in SOURCES
    kernel: str
    arch: str
    grid: Dim
    block: Dim
    arguments: tuple[Argument, ...]
    pointer: str = ""  # the Buffer or Pointer from which the bad address was worked out, if it was from one
    cause: str = ""  # as the report's key of that name has it
    index_from: Element | None = None  # the load that gave the bad index, or the bad pointer
    finding: str = ILLEGAL  # the id of the finding that it deserves
    message: str = ""  # an assert's
    times_out: bool = False  # the trap ends a polling loop
    blocks: Sequence[int] | None = None  # of a large grid, those that are resident when it faults
    shared: int = 0  # dynamic shared memory; Triton says how much it needs
    flags: tuple[str, ...] = ("-O3", "-lineinfo")  # nvcc's
    shared_arrays: tuple[InShared, ...] = ()  # those that the bug has to do with
    constants: dict[str, int] = field(default_factory=dict)  # Triton's constexpr arguments
    options: dict[str, object] = field(default_factory=dict)  # Triton's, apart from num_warps, which `block` gives

    @property
    def is_triton(self) -> bool:
        return self.source.endswith(".py")

    @property
    def path(self) -> Path:
        return SOURCES / self.source

    @property
    def line(self) -> int:
        lines = self.path.read_text().splitlines()
        (number,) = [n for n, text in enumerate(lines, 1) if re.search(rf"bug: {self.name}$", text)]
        return number

    def members(self) -> Iterator[tuple[int, Argument]]:
        """Each argument with its position. A struct gives its fields, all at the struct's own position."""
        for position, argument in enumerate(self.arguments):
            yield from ((position, member) for member in leaves(argument))

    def member(self, name: str) -> tuple[int | None, Argument | InShared]:
        members = (*self.members(), *((None, array) for array in self.shared_arrays))
        return next((position, member) for position, member in members if member.name == name)

    def build(self) -> Build:
        """Compiles it, or finds it compiled. In a test, it skips if the compiler is not installed."""
        return (
            _triton_build(self) if self.is_triton else Build(_cuda_cubin(self.path, self.arch, self.flags), self.shared)
        )


@cache
def _cuda_cubin(source: Path, arch: str, flags: tuple[str, ...]) -> Cubin:
    from tests.conftest import need

    need("nvcc")
    return Cubin.compile(source, arch, flags)


def _triton_type(argument: Argument) -> str:
    element = np.dtype(argument.type)
    name = f"{_TRITON_KINDS[element.kind]}{8 * element.itemsize}"
    return name if isinstance(argument, Scalar) else f"*{name}"


@cache
def _triton_build(bug: Bug) -> Build:
    """Triton specialises on integers that are multiples of 16, as it would at a real launch."""
    signature = " ".join(map(_triton_type, bug.arguments))
    unaligned = tuple(given.name for given in bug.arguments if isinstance(given, Scalar) and given.value % 16)
    options = bug.options | {"num_warps": bug.block // 32}
    path = libraries.triton_file(bug.path, bug.kernel, signature, bug.constants, bug.arch, unaligned, **options)
    return Build(Cubin(path.read_bytes()), json.loads(path.with_suffix(".json").read_text())["shared"])

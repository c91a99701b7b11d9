"""What a thread knows before it starts: its ids, the shape of its launch, and the kernel's arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from cudaview.analysis.faults.provenance.bits import Bits, known
from cudaview.binary.sass.semantics.evaluation import LANES, Lanes, in_every_lane
from cudaview.binary.sass.semantics.expressions import ConstantLoad, Expression, SpecialRegister
from cudaview.model.c_types import INTEGER
from cudaview.model.formulas import Array, Passed
from cudaview.model.gpu import Dim3, Kernel
from cudaview.model.state import Argument

LEAST_POINTER, PAST_POINTERS = 1 << 32, 1 << 57
MOST_MEMORY = 1 << 38  # more than any GPU has
_NO_INTEGER = re.compile(r"\*|float|double|half|bool")
_MOST_POINTERS = 6
_LANE_NUMBERS = np.arange(LANES, dtype=np.uint64)
_AXES = "xyz"
_FIRST_BLACKWELL = 100
# Where constant bank 0 has the block's shape and the grid's, before Blackwell and from then on.
_SHAPES = {"blockDim": 0x0, "gridDim": 0xC}
_BLACKWELL_SHAPES = {"blockDim": 0x360, "gridDim": 0x370}
_IDS = {"SR_TID": "threadIdx", "SR_CTAID": "blockIdx"}


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    arguments: Sequence[Argument]
    architecture: str  # such as sm_90

    @property
    def capability(self) -> int:
        """The compute capability: 90 for sm_90, and 0 if it is not known."""
        digits = re.search(r"\d+", self.architecture)
        return int(digits[0]) if digits else 0

    def builtin(self, leaf: Expression) -> str:
        """Gives CUDA's name for an id or a shape, such as threadIdx.x. Empty for any other value."""
        if isinstance(leaf, SpecialRegister):
            register, _, axis = leaf.name.partition(".")
            return f"{_IDS[register]}.{axis.lower()}" if register in _IDS and axis in ("X", "Y", "Z") else ""
        if not isinstance(leaf, ConstantLoad) or leaf.bank or leaf.index or leaf.bits != 32 or not self.capability:
            return ""
        for name, start in (_BLACKWELL_SHAPES if self.capability >= _FIRST_BLACKWELL else _SHAPES).items():
            if leaf.offset - start in (0, 4, 8):
                return f"{name}.{_AXES[(leaf.offset - start) // 4]}"
        return ""

    def argument_at(self, offset: int, size: int) -> int | None:
        """The position of the argument that holds these bytes of constant bank 0."""
        for position, argument in enumerate(self.arguments):
            if argument.offset and 0 <= offset - argument.offset <= len(argument.data) - size:
                return position
        return None

    @cached_property
    def members(self) -> dict[Passed, Argument]:
        """Every argument, but that a struct whose fields are known gives those."""
        found = {}
        for position, whole in enumerate(self.arguments):
            passed = Passed(position, whole.name, candidates=whole.candidates)
            for field in whole.fields:
                found[replace(passed, field_at=field.offset - whole.offset, field=field.name)] = field
            found |= {} if whole.fields else {passed: whole}
        return found

    def passed_at(self, offset: int, size: int) -> Passed | None:
        """The argument, or the field of one, that these bytes of constant bank 0 are."""
        position = self.argument_at(offset, size)
        if position is None:
            return None
        argument = self.arguments[position]
        passed, at = Passed(position, argument.name, candidates=argument.candidates), offset - argument.offset
        if not at and len(argument.data) <= 8 and not argument.fields:
            return passed
        names = (field.name for field in argument.fields if field.offset == offset and len(field.data) >= size)
        return replace(passed, field_at=at, field=next(names, ""))

    def type_of(self, array: Array | None) -> str:
        return self.members[array].type if isinstance(array, Passed) and array in self.members else ""

    @cached_property
    def integers(self) -> dict[Passed, int]:
        """The value of each argument or field that may be a count or a stride."""
        sized = ((passed, member) for passed, member in self.members.items() if len(member.data) in (4, 8))
        return {
            passed: int.from_bytes(member.data, "little", signed=True)
            for passed, member in sized
            if not _NO_INTEGER.search(member.type)
        }

    def next_pointer(self, pointer: int) -> tuple[Passed, int] | None:
        """Finds the argument that points to the nearest address above one."""
        offsets = (at.offset + skip for at in self.arguments for skip in range(0, len(at.data) - 7, 8))
        values = ((self.constant(offset, 8) or 0, offset) for offset in offsets if not offset % 8)
        for value, offset in sorted(pair for pair in values if 0 < pair[0] - pointer < MOST_MEMORY):
            if (passed := self.passed_at(offset, 8)) and not INTEGER.fullmatch(self.type_of(passed)):
                return passed, value
        return None

    def given(self, leaf: Expression) -> Bits | None:
        """The value of a constant that is an argument."""
        if isinstance(leaf, ConstantLoad) and leaf.bank == 0 and not leaf.index:
            value = self.constant(leaf.offset, leaf.bits // 8)
            return None if value is None else known(in_every_lane(value))
        return None

    def pointers(self) -> list[int]:
        """The first few words of the arguments that may be addresses."""
        data = [argument.data[at : at + 8] for argument in self.arguments for at in range(0, len(argument.data), 8)]
        values = (int.from_bytes(word, "little") for word in data)
        return [value for value in values if LEAST_POINTER <= value < PAST_POINTERS][:_MOST_POINTERS]

    def constant(self, offset: int, size: int) -> int | None:
        position = self.argument_at(offset, size)
        if position is None:
            return None
        argument = self.arguments[position]
        return int.from_bytes(argument.data[offset - argument.offset :][:size], "little")


class Ids:
    """The values that are given to the lanes of one warp, or of several warps with a row for each."""

    def __init__(self, launch: Launch, blocks: Sequence[Dim3], bases: Sequence[int]) -> None:
        # A base is the position in its block of the thread in lane 0.
        self.launch, shape = launch, launch.kernel.block
        rows = (LANES,) if len(blocks) == 1 else (len(blocks), LANES)
        position = (np.array(bases, np.uint64)[:, None] + _LANE_NUMBERS).reshape(rows)
        width, height = in_every_lane(max(shape.x, 1)), in_every_lane(max(shape.y, 1))
        threads = position % width, position // width % height, position // (width * height)
        self._builtins: dict[str, Lanes] = {}
        for number, axis in enumerate(_AXES):
            self._builtins[f"threadIdx.{axis}"] = threads[number]
            in_grid = np.array([block[number] for block in blocks], np.uint64)
            self._builtins[f"blockIdx.{axis}"] = np.repeat(in_grid, LANES).reshape(rows)
            self._builtins[f"blockDim.{axis}"] = in_every_lane(shape[number])
            self._builtins[f"gridDim.{axis}"] = in_every_lane(launch.kernel.grid[number])

    def __call__(self, leaf: Expression) -> Bits | None:
        if name := self.launch.builtin(leaf):
            return known(self._builtins[name])
        if leaf == SpecialRegister("SR_LANEID"):
            return known(_LANE_NUMBERS)
        return self.launch.given(leaf)

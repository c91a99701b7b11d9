"""Runs the warps of a block that stand at one instruction as one array, which is several times quicker.

The block keeps each register as one array, with a row for each warp, or as a single row if all have the same.
"""

from __future__ import annotations

from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cudaview.binary.sass.operands import Immediate, Instruction, Label, Predicate, parse
from cudaview.binary.sass.semantics.effects import truth
from cudaview.binary.sass.semantics.evaluation import Lanes
from cudaview.emulator import memory, products
from cudaview.emulator.machine import Machine
from cudaview.emulator.module import target_of
from cudaview.emulator.program import is_lanewise
from cudaview.emulator.readers import reader
from cudaview.emulator.state import WORD, Block, Flags, Path, Reader, Step, Unsupported, Values, Warp, as_mask, name_of

_FOR_ANY_SHAPE = (
    memory.load,
    memory.store,
    memory.move_matrices,
    memory.transpose_matrix,
    memory.asynchronous_copy,
    memory.query_space,
    products.multiply,
)
# Lanes that have not parted pass these at once, and so do copies that take no time.
_IDLE = ("BSYNC", "WARPSYNC", "LDGDEPBAR", "DEPBAR", "UTMACMDFLUSH", "YIELD", "WARPGROUP.ARRIVE")


class Row(Values):
    """One warp's view of the block's registers."""

    def __init__(self, whole: Values, position: int, count: int) -> None:
        self._whole, self._position, self._count = whole, position, count

    def __getitem__(self, name: str) -> Lanes:
        value = self._whole[name]
        return value[self._position] if value.ndim == 2 else value

    def __setitem__(self, name: str, value: Lanes) -> None:
        rows = np.empty((self._count, 32), np.uint64)
        rows[:] = self._whole[name]
        rows[self._position] = value
        self._whole[name] = rows

    def copy(self) -> Values:
        return Values({name: self[name] for name in self._whole})


class Gang(Warp):
    """All the warps of a block as one. A set of its lanes has a bit for each thread."""

    def __init__(self, block: Block, values: Values, count: int) -> None:
        super().__init__(block, 0, 0, 0, [Path(0, 0)], values)
        self._shape, self._in_every_warp = (count, 32), ((1 << 32 * count) - 1) // WORD
        self.everyone = 0  # the lanes that have not exited

    @classmethod
    def of(cls, block: Block) -> Gang:
        """Takes over the registers of a block that has not begun."""
        whole, warps = Values(), block.warps
        for name in warps[0].values:
            rows = np.array([warp.values[name] for warp in warps])
            whole[name] = rows[0] if (rows == rows[0]).all() else rows
        for warp in warps:
            warp.values = Row(whole, warp.position, len(warps))
        return cls(block, whole, len(warps))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def flags(self, lanes: int) -> Flags:
        return _flags(lanes, self._shape[0])

    def mask(self, flags: Flags | Lanes) -> int:
        if flags.ndim == 1:
            return as_mask(flags) * self._in_every_warp
        return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")

    def spread(self, value: Lanes) -> Lanes:
        return value if value.ndim == 2 else value[None].repeat(self._shape[0], 0)

    def warps_of(self, lanes: int) -> list[Warp]:
        return [warp for warp in self.block.warps if lanes >> 32 * warp.position & WORD]

    def write(self, name: str, value: Lanes, lanes: int) -> None:
        if lanes != self.everyone:
            flags = self.flags(lanes)
            value = np.where(flags.any(1, keepdims=True) if name[0] == "U" else flags, value, self.values[name])
        self.values[name] = value

    def raise_fault(self, exception: int, guilty: int, **details: Any) -> None:
        raise Unsupported  # so that each warp runs it alone, and the guilty one faults


@lru_cache(1 << 10)
def _flags(lanes: int, count: int) -> Flags:
    packed = np.frombuffer(lanes.to_bytes(4 * count, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little").view(bool).reshape(count, 32)


class Way(Enum):
    """How a gang takes an instruction."""

    RUNS = auto()
    PASSES = auto()  # it does nothing, if all its lanes take it
    BRANCHES = auto()
    MEETS = auto()  # at a barrier, which it passes if it is the whole block
    PARTS = auto()  # each warp must take it alone


class Planned(NamedTuple):
    way: Way
    guard: Reader | None
    step: Step
    target: int = 0


def plan(machine: Machine, pc: int) -> Planned:
    module, (guard, step) = machine.grid.module, machine.compiled(pc)
    instruction = parse(module.text_at(pc))
    opcode, family = instruction.opcode, memory.COMPILERS | products.COMPILERS
    if is_lanewise(instruction) or family.get(opcode) in _FOR_ANY_SHAPE:
        return Planned(Way.RUNS, guard, step)
    if opcode in _IDLE or instruction.mnemonic in _IDLE:
        return Planned(Way.PASSES, guard, step)
    if opcode == "BSSY":
        return Planned(Way.RUNS, guard, _start_convergence(instruction))
    if instruction.modifiers[:1] == ("SYNC",) and instruction.operands == (Immediate(0),):
        return Planned(Way.MEETS, guard, step)
    if opcode == "BRA" and instruction.is_understood and set(instruction.modifiers) <= {"U"}:
        *tests, target = instruction.operands
        if isinstance(target, Immediate | Label) and all(isinstance(test, Predicate) for test in tests):
            conditions = [*filter(None, [guard]), *(reader(truth(test), module) for test in tests)]
            return Planned(Way.BRANCHES, _all_of(conditions), step, target_of(target, module))
    return Planned(Way.PARTS, guard, step)


def _all_of(conditions: list[Reader]) -> Reader | None:
    if len(conditions) < 2:
        return next(iter(conditions), None)
    first, second = conditions
    return lambda warp: first(warp) & second(warp)


def _start_convergence(instruction: Instruction) -> Step:
    name = name_of(instruction.operands[-2])

    def step(gang: Warp, lanes: int) -> None:
        masks = np.frombuffer(lanes.to_bytes(4 * gang.shape[0], "little"), np.uint32)
        gang.write(name, masks.astype(np.uint64).repeat(32).reshape(gang.shape), lanes)

    return step

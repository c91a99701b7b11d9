"""Puts code into SSA form: names the value that each register holds at each point.

Every Variable here is one instruction's result, or a phi, where two paths meet. It stands for the last such value. It
is named only when it is asked for, so the cost follows the question and not the size of the function.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from cudaview.binary.sass import registers
from cudaview.binary.sass.accesses import stack_slots
from cudaview.binary.sass.blocks import Blocks, Edge, Point
from cudaview.binary.sass.cfg import Cfg
from cudaview.binary.sass.graph import postorder
from cudaview.binary.sass.semantics.expressions import Variable

# Some of those that the ABI has a function keep. A call within one section need not follow it.
_CALLEE_SAVED = frozenset(f"R{number}" for number in (1, 2, *range(16, 20), *range(22, 32)))
_IDLE_MOVE = re.compile(r"MOV (R\d+), ?\1")


class ValueKind(Enum):
    RESULT = auto()
    PHI = auto()
    ENTRY = auto()
    LOST = auto()  # the point cannot be reached
    # No register holds these. They are the parts that definitions are written in.
    LOADED = auto()
    UNKNOWN = auto()  # what an instruction with no semantics gives
    BEFORE_LOOP = auto()  # a phi's value on the first iteration
    REACHED = auto()  # whether a lane came to a block


class Definition(NamedTuple):
    origin: ValueKind
    register: str
    point: Point


class Writers(NamedTuple):
    """The instructions whose result a register can hold. A call is one, for all that its callee may write."""

    pcs: list[int]
    may_be_unset: bool  # on some path there is none


class Ssa:
    def __init__(self, blocks: Blocks) -> None:
        self.blocks, self.cfg = blocks, blocks.cfg
        self.defined: dict[Variable, Definition] = {}
        self._writes: dict[int, dict[str, list[int]]] = {}
        self._written_before: dict[Point, set[str]] = {}
        self._clobbered: dict[int, frozenset[str]] = {}

    # What instructions write

    def written(self, pc: int) -> frozenset[str]:
        """Gives what an instruction may write. A slot of the stack counts as a register."""
        if pc in self.cfg.callees and pc not in self.blocks.entered:
            clobbered = self._clobbered_by(self.cfg.callees[pc])
            return clobbered - _CALLEE_SAVED if self.cfg.control[pc].is_absolute_call else clobbered
        if pc in self._spills:
            return frozenset(stack_slots(self.cfg[pc]) or self._every_slot)
        text = self.cfg.text.get(pc, "")
        if text.startswith("MOV") and _IDLE_MOVE.fullmatch(text):  # a build with -G is full of them
            return frozenset()
        names = registers.written_by(text)
        return names | self._every_slot if "R1" in names else names

    def _writes_in(self, block: Point) -> dict[str, list[int]]:
        """Gives the instructions of a block that write each register, in order."""
        if block.pc not in self._writes:
            found = defaultdict(list)
            for pc in self.blocks.pcs(block):
                for name in self.written(pc):
                    found[name].append(pc)
            self._writes[block.pc] = dict(found)
        return self._writes[block.pc]

    @cached_property
    def _spills(self) -> frozenset[int]:
        return self.cfg.named("STL")

    @cached_property
    def _every_slot(self) -> frozenset[str]:
        return frozenset(slot for pc in self._spills for slot in stack_slots(self.cfg[pc]))

    def registers_met(self) -> set[str]:
        """Gives those that the blocks looked at so far write. An instruction that may write them all does not count."""
        return {
            name
            for writes in self._writes.values()
            for name, pcs in writes.items()
            if name in registers.EVERY_REGISTER and len(pcs) > len(writes.get("UR254", ()))  # which no GPU has
        }

    def _clobbered_by(self, routine: int | None) -> frozenset[str]:
        if routine is None:
            return registers.EVERY_REGISTER
        if routine not in self._clobbered:
            self._clobbered[routine] = registers.EVERY_REGISTER  # in case it calls itself
            self._clobbered[routine] = frozenset().union(*map(self.written, self.cfg.body(routine)))
        return self._clobbered[routine]

    def _written_since_dominator(self, block: Point) -> set[str]:
        if block not in self._written_before:
            between = self.blocks.leading_to(self.blocks.incoming[block], self.blocks.dominator.get(block))
            self._written_before[block] = set().union(*map(self._writes_in, between))
        return self._written_before[block]

    # Which value a register holds

    def value(self, point: Point, register: str) -> Variable:
        """Names what a register holds just before an instruction."""
        return self._held(self.blocks.block_of(point), point, register)

    def along(self, edge: Edge, register: str) -> Variable:
        """Names what a register holds as a lane takes an edge."""
        return self._held(edge.source, edge.source._replace(pc=self.blocks.end_of(edge.source)), register)

    def _held(self, block: Point | None, point: Point, register: str) -> Variable:
        origin, point = self._search(block, point.pc, register) if block else (ValueKind.LOST, point)
        return self.named(origin, register, point)

    def named(self, origin: ValueKind, register: str, point: Point, bits: int = 0) -> Variable:
        name = f"{register} {origin.name} {point.pc:#x}{' copy' * point.is_copy}"
        value = Variable(name, bits or (1 if "P" in register else 32))
        self.defined[value] = Definition(origin, register, point)
        return value

    def _search(self, block: Point, pc: int, register: str) -> tuple[ValueKind, Point]:
        blocks = self.blocks
        while True:
            writers = self._writes_in(block).get(register, ())
            if earlier := bisect_left(writers, pc):
                return ValueKind.RESULT, Point(writers[earlier - 1], block.is_copy)
            if block.is_copy and block in blocks.roots:  # a copy goes on from where its original starts
                block, pc = Point(block.pc), block.pc
                if block not in blocks.outgoing:
                    return ValueKind.ENTRY, block
            elif register in self._written_since_dominator(block):
                return ValueKind.PHI, block
            elif block not in blocks.dominator:
                return ValueKind.ENTRY, block
            else:
                block = blocks.dominator[block]
                pc = blocks.end_of(block)

    def writers(self, pc: int, register: str) -> Writers:
        """Finds the reaching definitions of a register, through phis and guarded instructions."""

        def merged(value: Variable) -> list[Variable]:
            origin, _, point = self.defined[value]
            if origin is ValueKind.PHI:
                return [self.along(edge, register) for edge in self.blocks.incoming[point]]
            return [self.value(point, register)] if origin is ValueKind.RESULT and self.cfg[point.pc].guard else []

        found = [self.defined[value] for value in postorder([self.value(Point(pc), register)], merged)]
        others = [point for origin, _, point in found if origin is not ValueKind.RESULT]
        may_be_unset = any(point in self.blocks.roots or not self.blocks.block_of(point) for point in others)
        return Writers(sorted(point.pc for origin, _, point in found if origin is ValueKind.RESULT), may_be_unset)


class Routines:
    """The SSA form of each function in a CFG, made when it is first needed."""

    def __init__(self, cfg: Cfg) -> None:
        self.cfg = cfg
        self._forms: dict[int, Ssa] = {}

    def at(self, pc: int) -> Ssa:
        """Gives the form that holds a PC. Code that its function's entry does not lead to starts at an orphan."""
        entry = self.cfg.routine(pc) or self.cfg.entry
        for start in (entry, *(orphan for orphan in reversed(self.cfg.orphans) if entry < orphan <= pc)):
            if start not in self._forms:
                self._forms[start] = Ssa(Blocks(self.cfg, start))
            if self._forms[start].blocks.block_of(Point(pc)):
                return self._forms[start]
        return self._forms[entry]

    def writers(self, pc: int, register: str) -> Writers:
        return self.at(pc).writers(pc, register)

    def dominates(self, earlier: int, later: int) -> bool:
        """Whether a thread must have run one instruction before it comes to another, even by an indirect jump."""
        blocks = self.at(later).blocks
        jumps = [pc for pc in self.cfg.control if self.cfg.is_indirect(pc) and blocks.block_of(Point(pc))]
        return earlier != later and all(blocks.dominates(Point(earlier), Point(pc)) for pc in (later, *jumps))

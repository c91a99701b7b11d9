"""Runs a warp's next instructions on the CPU, from its registers, to learn what it is about to load and store.

Whatever cannot be known stays unknown, lane by lane: what other warps will write, or what follows a loop or a call.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from cudaview.analysis.faults.provenance.launch import Ids
from cudaview.analysis.faults.provenance.memory import MemoryProbe
from cudaview.binary.sass import registers
from cudaview.binary.sass.accesses import Access, access_of, data_registers
from cudaview.binary.sass.cfg import Cfg
from cudaview.binary.sass.opcodes import Trait, Transfer
from cudaview.binary.sass.operands import Instruction, Predicate
from cudaview.binary.sass.semantics.effects import truth
from cudaview.binary.sass.semantics.evaluation import LANES, Lanes, evaluate, in_every_lane
from cudaview.binary.sass.semantics.expressions import Expression, Leaf, Load, Variable
from cudaview.binary.sass.semantics.floats import computation
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.binary.sass.semantics.memory import address
from cudaview.model.gpu import Warp, bits
from cudaview.model.program import SASS_BYTES
from cudaview.model.state import GpuState

FURTHEST = 512 * SASS_BYTES
_MOST_REGISTERS = 64  # that are read in each lane. Live, each is a command.
_ALL = (1 << LANES) - 1


class Foreseen(NamedTuple):
    addresses: dict[int, int | None]  # by lane. None for one that is masked, and one that is not known is left out.
    data: dict[int, bytes]


class _Unknown(Exception):
    """A value is known in no lane."""


def _mask(values: Lanes) -> int:
    return sum(1 << lane for lane, value in enumerate(values.tolist()) if value)


class LookAhead:
    def __init__(self, state: GpuState, cfg: Cfg, warp: Warp, start: int, ids: Ids, memory: MemoryProbe) -> None:
        self._state, self._cfg, self._warp, self._start, self._ids, self._memory = state, cfg, warp, start, ids, memory
        self.lanes = sum(1 << lane for lane in bits(warp.valid) if warp.lanes[lane].pc == start)
        self._values: dict[str, Lanes] = {}
        self._known: defaultdict[str, int] = defaultdict(int)  # a mask of lanes for each register
        self._usable = 0  # the lanes in which all that has been read for this instruction is known
        self._changing: set[str] = set()  # the spaces that may not stay as they are now

    def run(self, wanted: Collection[int]) -> dict[int, Foreseen]:
        """Follows each lane forwards, as far as the last of some accesses."""
        pcs = range(self._start, max(wanted) + 1, SASS_BYTES)
        useful, found, lost = self._read_registers(pcs, wanted), {}, 0
        waiting = defaultdict(int, {self._start: self.lanes})
        for pc in pcs:
            instruction, here = self._cfg[pc], waiting.pop(pc, 0)
            control = self._cfg.control.get(pc)
            tests = control.conditions if control else tuple(filter(None, [instruction.guard]))
            running, unsure = self._meeting(tests, here)
            if pc in wanted:
                found[pc] = self._foreseen(instruction, here, self.lanes & ~here & ~lost)
            if control:
                target = self._cfg.target(pc) if control.transfer is Transfer.JUMP else None
                unsure |= running * control.is_undecided
                running &= ~unsure
                if target and target > pc:
                    waiting[target] |= running
                elif control.transfer is not Transfer.END:  # a loop, a call or a return
                    lost |= running
                lost, here = lost | unsure, here & ~running & ~unsure
            elif running | unsure:
                self._execute(instruction, running * (pc in useful), running | unsure)
            waiting[pc + SASS_BYTES] |= here
        return found

    def _read_registers(self, pcs: range, wanted: Collection[int]) -> set[int]:
        """Reads those that the accesses depend on, and gives the instructions between."""
        needed, useful = dict[str, None](), set()
        joins = {self._cfg.target(pc) for pc in pcs if pc in self._cfg.control}
        has_jumps = any(target and target > self._start for target in joins)
        for pc in reversed(pcs):
            instruction = self._cfg[pc]
            written = registers.written(instruction)
            if pc in wanted or pc in self._cfg.control or not written.isdisjoint(needed):
                useful.add(pc)
                for name in () if instruction.guard or has_jumps else written:
                    needed.pop(name, None)
                needed |= dict.fromkeys(sorted(registers.read(instruction)))
        seats = [self._warp.seat.lane(lane) for lane in bits(self.lanes)]
        for seat, values in self._state.registers(seats, list(needed)[-_MOST_REGISTERS:]).items():
            for name, value in values.items():
                self._values.setdefault(name, np.zeros(LANES, np.uint64))[seat.lane] = value
                self._known[name] |= 1 << seat.lane
        return useful

    def _value(self, expression: Expression) -> Lanes:
        if (value := evaluate(expression, self._leaf)) is None:
            raise _Unknown
        return value

    def _leaf(self, leaf: Leaf) -> Lanes | None:
        if isinstance(leaf, Variable):
            self._usable &= self._known[leaf.name]
            return self._values.get(leaf.name)
        if isinstance(leaf, Load):
            words = self._loaded(leaf.space, self._value(leaf.address) + np.uint64(leaf.offset), leaf.bits // 8)
            self._usable &= sum(1 << lane for lane in words)
            return np.array([words.get(lane, 0) for lane in range(LANES)], np.uint64)
        return given.value if (given := self._ids(leaf)) else None

    def _loaded(self, space: str, addresses: Lanes, size: int) -> Mapping[int, int]:
        if space in self._changing or (space == "generic" and self._changing):
            return {}
        return self._memory.words(space, {lane: int(addresses[lane]) for lane in bits(self._usable)}, size)

    def _meeting(self, tests: Collection[Predicate], lanes: int) -> tuple[int, int]:
        """Gives those of some lanes that meet some tests, and those that may."""
        self._usable = lanes
        try:
            for test in tests:
                lanes &= _mask(self._value(truth(test))) | ~self._usable
        except _Unknown:
            return 0, lanes
        return lanes & self._usable, lanes & ~self._usable

    def _foreseen(self, instruction: Instruction, here: int, elsewhere: int) -> Foreseen:
        access = access_of(instruction)
        assert access
        running, unsure = self._meeting(access.conditions, here)
        found = Foreseen(dict.fromkeys(bits(elsewhere | here & ~running & ~unsure)), {})
        try:
            self._usable = running
            addresses = self._value(address(access))
            found.addresses.update({lane: int(addresses[lane]) for lane in bits(self._usable)})
            found.data.update(self._data(instruction, access, addresses))
        except _Unknown:
            pass
        return found

    def _data(self, instruction: Instruction, access: Access, addresses: Lanes) -> dict[int, bytes]:
        if access.verb == "reads":
            words = self._loaded(access.space, addresses, access.size)
            return {lane: word.to_bytes(access.size, "little") for lane, word in words.items()}
        names = data_registers(instruction) if access.verb == "writes" else ()
        columns = [in_every_lane(0) if name.endswith("Z") else self._value(Variable(name)) for name in names]
        rows = np.array(columns, "<u4").T
        return {lane: rows[lane].tobytes()[: access.size] for lane in bits(self._usable)} if names else {}

    def _execute(self, instruction: Instruction, lanes: int, touched: int) -> None:
        """Works an instruction out in some lanes. In the rest of those that are `touched`, its results are lost."""
        self._usable, results = lanes, dict[str, Lanes]()
        try:
            if lanes and (effects := lift(instruction)):
                results = {each.name: self._value(each.value) for each in effects.assignments}
            elif lanes and (found := computation(instruction, lambda expression: lambda _: self._value(expression))):
                with np.errstate(all="ignore"):
                    results = dict(zip(found.results, found.compute(None), strict=False))
        except _Unknown:
            pass
        if instruction.has(Trait.COLLECTIVE) and self._usable != _ALL:  # it takes values from other lanes
            results = {}
        for name in registers.written(instruction):
            self._known[name] &= 0 if name[0] == "U" else ~touched
            if name in results:
                chosen = [self._usable >> lane & 1 for lane in range(LANES)]
                self._values[name] = np.where(chosen, results[name], self._values.get(name, in_every_lane(0)))
                self._known[name] |= self._usable
        if instruction.has(Trait.VISIBLE) or instruction.opcode == "BAR":
            written = access_of(instruction, prefer_shared=True)
            self._changing |= {written.space} if written and written.space != "generic" else {"global", "shared"}

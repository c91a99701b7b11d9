"""The registers of a halted warp that tell of its faulting access, and which value of the SSA form each one holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from cudaview.analysis.faults.provenance.bits import Bits, by_lane
from cudaview.analysis.faults.provenance.site import AccessSite
from cudaview.analysis.faults.provenance.solver import Given
from cudaview.analysis.faults.provenance.trees import walk
from cudaview.binary.sass.blocks import Point
from cudaview.binary.sass.semantics.expressions import ConstantLoad, Expression, Variable
from cudaview.binary.sass.ssa import ValueKind
from cudaview.model.gpu import Warp, bits
from cudaview.model.program import SASS_BYTES
from cudaview.model.state import GpuState, Unknown

MOST_REGISTERS = 40  # that are read in each lane. Live, each is a command.
_MOST_CHECKS = 6  # of those
_MOST_HALTS = 4  # At further places, lanes give only the access's own registers.


class LiveRegister(NamedTuple):
    register: str
    value: Variable
    lanes: tuple[int, ...]


class _Relevance(IntEnum):
    """What a value has to do with the access. The lowest tells most."""

    PART = 0
    SOURCE = 1
    RELATED = 2  # it was made from a source too
    CHECK = 3  # it follows from ids and arguments alone, so it shows whether the code is read rightly


class LiveRegisters:
    def __init__(self, state: GpuState, site: AccessSite, warp: Warp, given: Given) -> None:
        self._site, self._warp, self._given = site, warp, given
        self.halts = self._find_halts(state)
        self._parts = set(walk([site.address, site.wanted]))
        self.useful = self._choose()
        self.own = [register for register in self.useful if register.value in self._parts]
        self.if_unwritten = self._holding_the_result()
        seats = [warp.seat.lane(lane) for lane in self.lanes]
        read = state.registers(seats, {register.register for register in [*self.useful, *self.if_unwritten]})
        self._registers = {seat.lane: values for seat, values in read.items()}

    @property
    def lanes(self) -> list[int]:
        """Those that stand where the fault can lead."""
        return [lane for lanes in self.halts.values() for lane in lanes]

    @property
    def lost_register(self) -> str:
        """One of the address's registers that does not hold its value any more. Empty if they all do."""
        return min(self._site.access.registers - {register.register for register in self.own}, default="")

    def held(self, register: LiveRegister) -> Bits:
        values = {lane: self._registers.get(lane, {}).get(register.register) for lane in register.lanes}
        return by_lane(values, register.value.bits)

    def surely_there(self) -> set[int]:
        """The lanes that could not have got to where they stand without passing the instruction."""
        return {
            lane for point, lanes in self.halts.items() if self._site.paths.is_past_fault(point.pc) for lane in lanes
        }

    def _find_halts(self, state: GpuState) -> dict[Point, tuple[int, ...]]:
        """A lane that is in a call which is stepped over counts as just after it."""
        warp, paths, at_pc = self._warp, self._site.paths, defaultdict(list)
        for lane in bits(warp.valid):
            at_pc[warp.lanes[lane].pc or 0].append(lane)
        stacks = state.returns([warp.seat.lane(lanes[0]) for lanes in at_pc.values()])
        halts: defaultdict[Point, tuple[int, ...]] = defaultdict(tuple)
        for (pc, lanes), returns in zip(at_pc.items(), stacks, strict=True):
            outermost_first = () if isinstance(returns, Unknown) else reversed(returns)
            stepped_over = [at for at in outermost_first if at - SASS_BYTES not in paths.entered]
            stands_at = next((at for at in stepped_over if paths.block_of(Point(at))), pc)
            point = Point(stands_at, is_copy=True)
            if paths.block_of(point):
                halts[point] += tuple(lanes)
        return dict(halts)

    def _choose(self) -> list[LiveRegister]:
        site, ssa = self._site, self._site.ssa
        own_names = site.access.registers | {test.name for test in site.access.conditions if not test.is_constant}
        is_converged = len({self._warp.lanes[lane].pc for lane in bits(self._warp.valid)}) == 1
        found = []
        for position, (point, lanes) in enumerate(self.halts.items()):
            found += [LiveRegister(name, ssa.value(point, name), lanes) for name in sorted(own_names)]
            if position < _MOST_HALTS:
                # Lanes elsewhere share the uniform registers, and may have written them.
                names = [name for name in ssa.registers_met() - own_names if is_converged or name[0] != "U"]
                found += [LiveRegister(name, ssa.value(point, name), lanes) for name in sorted(names)]
        with ssa.for_checking():
            site.loops.follow(register.value for register in found)
        relevance = self._relevance([register.value for register in found])
        useful = sorted(
            (register for register in found if register.value in relevance), key=lambda kept: relevance[kept.value]
        )
        telling = [register.register for register in useful if relevance[register.value] < _Relevance.CHECK]
        checks = [register.register for register in useful if relevance[register.value] is _Relevance.CHECK]
        chosen = list(dict.fromkeys([*telling, *checks[:_MOST_CHECKS]]))[:MOST_REGISTERS]
        return [register for register in useful if register.register in chosen]

    def _relevance(self, values: Sequence[Variable]) -> dict[Expression, _Relevance]:
        """A value that is worth nothing is left out."""
        site, inputs_of = self._site, self._site.ssa.inputs
        needed = set(walk(site.roots, inputs_of))
        related: set[Expression] = set()  # made from something that the access needs, and that is not given
        open_ended: set[Expression] = set()  # made from anything that is not given
        for part in walk([*site.roots, *values], inputs_of):
            inputs = inputs_of(part)
            is_free = not inputs and isinstance(part, Variable | ConstantLoad) and not self._given(part)
            if is_free or not open_ended.isdisjoint(inputs):
                open_ended.add(part)
            if (is_free and part in needed) or not related.isdisjoint(inputs):
                related.add(part)
        relevance: dict[Expression, _Relevance] = {}
        for value in set(values) - site.estimates(values):
            if value in self._parts:
                relevance[value] = _Relevance.PART
            elif value in related:
                relevance[value] = _Relevance.SOURCE if value in needed else _Relevance.RELATED
            elif value not in open_ended:
                relevance[value] = _Relevance.CHECK
        return relevance

    def _holding_the_result(self) -> list[LiveRegister]:
        """The registers of the address that only the faulted load itself has written since, as if it had not."""
        ssa, fault = self._site.ssa, self._site.paths.fault
        return [
            LiveRegister(name, ssa.value(fault, name), lanes)
            for point, lanes in self.halts.items()
            for name in sorted(self._site.access.registers)
            if ssa.defined[ssa.value(point, name)] == (ValueKind.RESULT, name, fault)
        ]

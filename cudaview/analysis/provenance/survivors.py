"""The registers of a halted warp that tell of its faulting access, and which value of the history each one holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from cudaview.analysis.provenance.bits import Bits, by_lane
from cudaview.analysis.provenance.routes import Point
from cudaview.analysis.provenance.site import Site
from cudaview.analysis.provenance.solver import Given
from cudaview.analysis.provenance.trees import walk
from cudaview.binary.semantics.expressions import ConstantLoad, Expression, Variable
from cudaview.model.gpu import Warp, bits
from cudaview.model.program import SASS_BYTES
from cudaview.model.state import GpuState, Unknown

MOST_REGISTERS = 40  # that are read in each lane. Live, each is a command.
_MOST_CHECKS = 6  # of those
_MOST_HALTS = 4  # At further places, lanes give only the access's own registers.


class Survivor(NamedTuple):
    register: str
    value: Variable
    lanes: tuple[int, ...]


class _Worth(IntEnum):
    """What a value has to do with the access. The lowest tells most."""

    PART = 0
    SOURCE = 1
    RELATED = 2  # it was made from a source too
    CHECK = 3  # it follows from ids and arguments alone, so it shows whether the code is read rightly


class Survivors:
    def __init__(self, state: GpuState, site: Site, warp: Warp, given: Given) -> None:
        self._site, self._warp, self._given = site, warp, given
        self.halts = self._find_halts(state)
        self._parts = set(walk([site.address, site.wanted]))
        self.useful = self._choose()
        self.own = [survivor for survivor in self.useful if survivor.value in self._parts]
        self.if_unwritten = self._holding_the_result()
        seats = [warp.seat.lane(lane) for lane in self.lanes]
        read = state.registers(seats, {survivor.register for survivor in [*self.useful, *self.if_unwritten]})
        self._registers = {seat.lane: values for seat, values in read.items()}

    @property
    def lanes(self) -> list[int]:
        """Those that stand where the fault can lead."""
        return [lane for lanes in self.halts.values() for lane in lanes]

    @property
    def lost_register(self) -> str:
        """One of the address's registers that does not hold its value any more. Empty if they all do."""
        return min(self._site.access.registers - {survivor.register for survivor in self.own}, default="")

    def held(self, survivor: Survivor) -> Bits:
        values = {lane: self._registers.get(lane, {}).get(survivor.register) for lane in survivor.lanes}
        return by_lane(values, survivor.value.bits)

    def surely_there(self) -> set[int]:
        """The lanes that could not have got to where they stand without passing the instruction."""
        return {
            lane for point, lanes in self.halts.items() if self._site.routes.is_past_fault(point.pc) for lane in lanes
        }

    def _find_halts(self, state: GpuState) -> dict[Point, tuple[int, ...]]:
        """A lane that is in a call which is stepped over counts as just after it."""
        warp, routes, at_pc = self._warp, self._site.routes, defaultdict(list)
        for lane in bits(warp.valid):
            at_pc[warp.lanes[lane].pc or 0].append(lane)
        stacks = state.returns([warp.seat.lane(lanes[0]) for lanes in at_pc.values()])
        halts: defaultdict[Point, tuple[int, ...]] = defaultdict(tuple)
        for (pc, lanes), returns in zip(at_pc.items(), stacks, strict=True):
            outermost_first = () if isinstance(returns, Unknown) else reversed(returns)
            stepped_over = [at for at in outermost_first if at - SASS_BYTES not in routes.entered]
            stands_at = next((at for at in stepped_over if routes.block_of(Point(at))), pc)
            point = Point(stands_at, after_fault=True)
            if routes.block_of(point):
                halts[point] += tuple(lanes)
        return dict(halts)

    def _choose(self) -> list[Survivor]:
        site, history = self._site, self._site.history
        own_names = site.access.registers | {test.name for test in site.access.conditions if not test.is_constant}
        is_converged = len({self._warp.lanes[lane].pc for lane in bits(self._warp.valid)}) == 1
        found = []
        for position, (point, lanes) in enumerate(self.halts.items()):
            found += [Survivor(name, history.value(point, name), lanes) for name in sorted(own_names)]
            if position < _MOST_HALTS:
                # Lanes elsewhere share the uniform registers, and may have written them.
                names = [name for name in history.registers_met() - own_names if is_converged or name[0] != "U"]
                found += [Survivor(name, history.value(point, name), lanes) for name in sorted(names)]
        with history.for_checking():
            site.loops.follow(survivor.value for survivor in found)
        worth = self._worth([survivor.value for survivor in found])
        useful = sorted((survivor for survivor in found if survivor.value in worth), key=lambda kept: worth[kept.value])
        telling = [survivor.register for survivor in useful if worth[survivor.value] < _Worth.CHECK]
        checks = [survivor.register for survivor in useful if worth[survivor.value] is _Worth.CHECK]
        chosen = list(dict.fromkeys([*telling, *checks[:_MOST_CHECKS]]))[:MOST_REGISTERS]
        return [survivor for survivor in useful if survivor.register in chosen]

    def _worth(self, values: Sequence[Variable]) -> dict[Expression, _Worth]:
        """A value that is worth nothing is left out."""
        site, inputs_of = self._site, self._site.history.inputs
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
        worth: dict[Expression, _Worth] = {}
        for value in set(values) - site.estimates(values):
            if value in self._parts:
                worth[value] = _Worth.PART
            elif value in related:
                worth[value] = _Worth.SOURCE if value in needed else _Worth.RELATED
            elif value not in open_ended:
                worth[value] = _Worth.CHECK
        return worth

    def _holding_the_result(self) -> list[Survivor]:
        """The registers of the address that only the faulted load itself has written since, as if it had not."""
        history, fault = self._site.history, self._site.routes.fault
        return [
            Survivor(name, history.value(fault, name), lanes)
            for point, lanes in self.halts.items()
            for name in sorted(self._site.access.registers)
            if history.made_at.get(history.value(point, name)) == fault
        ]

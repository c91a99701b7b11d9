"""Works out each lane's address at a fault, from what is left where the warp halted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from statistics import median_low
from typing import NamedTuple

import numpy as np

from cudaview.analysis.provenance.bits import ALL, ONE, ZERO, Bits, known, masked, ones
from cudaview.analysis.provenance.history import HAS_EXITED
from cudaview.analysis.provenance.launch import Ids
from cudaview.analysis.provenance.loops import joined
from cudaview.analysis.provenance.memory import Memory
from cudaview.analysis.provenance.routes import LONGEST_RUN_ON, Point
from cudaview.analysis.provenance.site import Site
from cudaview.analysis.provenance.solver import Solver
from cudaview.analysis.provenance.trees import parts_of, walk
from cudaview.binary.semantics.evaluation import LANES, in_every_lane
from cudaview.binary.semantics.expressions import ConstantLoad, Expression, Variable
from cudaview.model.gpu import LaneState, Warp
from cudaview.model.program import SASS_BYTES
from cudaview.model.state import GpuState, Unknown

_MOST_REGISTERS, _MOST_CHECKS = 40, 6  # read in each lane; and of those, read only to check the rest
_MOST_HALTS = 4  # places at which the lanes of one warp stand
_DEEPEST_LOADS = 3  # as in a[b[c[i]]]
_FEWEST_BITS_OF_TURNS = 8
_NEAR = 1 << 22  # bytes from an argument
_CLOSE = 1 << 12  # bytes from the other lanes
_FEW_WITNESSES, _MANY_WITNESSES = 3, 8


class Trust(Enum):
    """How much of the warp's state agrees with its code."""

    EVERYTHING = auto()
    ADDRESS = auto()  # other registers contradict the code, so only those of the access itself are used
    REGISTERS_ALONE = auto()  # even they do, so nothing is worked out again


class Address(NamedTuple):
    value: int
    unknown: int = 0  # a mask of the bits that are lost


@dataclass(frozen=True)
class Reading:
    """One time that the warp ran the instruction."""

    addresses: Mapping[int, Address]  # of each lane that made the access, or may have
    doubtful: frozenset[int]  # the lanes that only may have
    solver: Solver
    turns_back: int = 0  # from the last time
    is_first_turn: bool = False
    used_memory: bool = False  # which may have changed since it was loaded
    is_unwritten: bool = False  # the load is taken to have left its own address in place


class _Survivor(NamedTuple):
    """A register at the halt, and the value of the history that it holds in some lanes."""

    register: str
    value: Variable
    lanes: tuple[int, ...]


class Recovery:
    def __init__(self, state: GpuState, site: Site, warp: Warp, ids: Ids, memory: Memory) -> None:
        self.site, self._warp, self._ids, self._memory = site, warp, ids, memory
        self._threads = [number for number, lane in enumerate(warp.lanes) if lane.state is not LaneState.UNUSED]
        self._halts = self._find_halts(state)
        self._roots = [site.address, site.wanted, site.reached]
        self._roots += [part for part in walk(self._roots, site.history.sources) if part in site.history.loads]
        self._roots += [site.history.loads[part].address for part in self._roots[3:] if isinstance(part, Variable)]
        self._own = {*walk([site.address, site.wanted])}
        self._survivors = self._choose_survivors()
        seats = [warp.seat.lane(lane) for lanes in self._halts.values() for lane in lanes]
        self._unwritten = self._holding_the_result()
        read = state.registers(seats, {survivor.register for survivor in [*self._survivors, *self._unwritten]})
        self._registers = {seat.lane: values for seat, values in read.items()}
        self.trust, self.latest = self._most_trusted()

    @property
    def ran_into_other_code(self) -> bool:
        return not self._halts

    @property
    def lost_register(self) -> str:
        """One of the address's registers that does not hold its value any more. Empty if they all do."""
        held = {survivor.register for survivor in self._survivors if survivor.value in self._own}
        return min(self.site.access.registers - held, default="")

    def values(self, reading: Reading) -> Solver:
        """What to read the history by. Registers that contradict the code are no guide to it."""
        return self._solved(()) if self.trust is Trust.REGISTERS_ALONE else reading.solver

    # What survives

    def _find_halts(self, state: GpuState) -> dict[Point, tuple[int, ...]]:
        """The lanes that stand where the fault can lead, by place. One that is in a call counts as just after it."""
        warp, routes, at_pc = self._warp, self.site.routes, defaultdict(list)
        for number, lane in enumerate(warp.lanes):
            if lane.pc is not None and warp.valid >> number & 1:
                at_pc[lane.pc].append(number)
        stacks = state.returns([warp.seat.lane(lanes[0]) for lanes in at_pc.values()])
        halts: defaultdict[Point, tuple[int, ...]] = defaultdict(tuple)
        for (pc, lanes), returns in zip(at_pc.items(), stacks, strict=True):
            outermost_first = () if isinstance(returns, Unknown) else reversed(returns)
            stepped_over = [at for at in outermost_first if at - SASS_BYTES not in routes.entered]
            in_routes = [at for at in stepped_over if routes.block_of(Point(at))]
            point = Point(in_routes[0] if in_routes else pc, after_fault=True)
            if routes.block_of(point):
                halts[point] += tuple(lanes)
        return dict(halts)

    def _choose_survivors(self) -> list[_Survivor]:
        """The registers that can tell most. Live, each costs a command for every lane."""
        site, history = self.site, self.site.history
        own_names = site.access.registers | {test.name for test in site.access.conditions if not test.is_constant}
        is_converged = len({lane.pc for lane in self._warp.lanes if lane.pc is not None}) == 1
        survivors = []
        for position, (point, lanes) in enumerate(self._halts.items()):
            survivors += [_Survivor(name, history.value(point, name), lanes) for name in sorted(own_names)]
            if position < _MOST_HALTS:
                # Lanes elsewhere share the uniform registers, and may have written them.
                names = [name for name in history.registers_met() - own_names if is_converged or name[0] != "U"]
                survivors += [_Survivor(name, history.value(point, name), lanes) for name in sorted(names)]
        site.loops.follow(survivor.value for survivor in survivors)
        ranks = self._ranks([survivor.value for survivor in survivors])
        useful = sorted((survivor for survivor in survivors if survivor.value in ranks), key=lambda s: ranks[s.value])
        telling = [survivor.register for survivor in useful if ranks[survivor.value] < 3]
        checks = [survivor.register for survivor in useful if ranks[survivor.value] == 3][:_MOST_CHECKS]
        chosen = [*dict.fromkeys([*telling, *checks])][:_MOST_REGISTERS]
        return [survivor for survivor in useful if survivor.register in chosen]

    def _holding_the_result(self) -> list[_Survivor]:
        """The registers of the address that only the faulted load itself has written since, as if it had not."""
        history, fault = self.site.history, self.site.routes.fault
        return [
            _Survivor(name, history.value(fault, name), lanes)
            for point, lanes in self._halts.items()
            for name in sorted(self.site.access.registers)
            if history.made_at.get(history.value(point, name)) == fault
        ]

    def _ranks(self, values: Sequence[Variable]) -> dict[Expression, int]:
        """0 for a part of the access, 1 for what it was made from, 2 for what else was, and 3 for a mere check."""
        history = self.site.history
        needed = set(walk(self._roots, history.inputs))
        related: set[Expression] = set()  # made from something that the access needs, and that is not given
        open_ended: set[Expression] = set()  # made from anything that is not given
        for part in walk([*self._roots, *values], history.inputs):
            inputs = history.inputs(part)
            is_free = not inputs and isinstance(part, Variable | ConstantLoad) and not self._ids(part)
            if is_free or not open_ended.isdisjoint(inputs):
                open_ended.add(part)
            if (is_free and part in needed) or not related.isdisjoint(inputs):
                related.add(part)
        ranks: dict[Expression, int] = {}
        for value in set(values) - self.site.estimates(values):
            if value in self._own:
                ranks[value] = 0
            elif value in related:
                ranks[value] = 1 if value in needed else 2
            elif value not in open_ended:
                ranks[value] = 3
        return ranks

    def _held(self, survivor: _Survivor) -> Bits:
        return _by_lane(
            {lane: self._registers.get(lane, {}).get(survivor.register) for lane in survivor.lanes}, survivor.value.bits
        )

    # The last time that the instruction ran

    def _most_trusted(self) -> tuple[Trust, Reading]:
        own = [survivor for survivor in self._survivors if survivor.value in self._own]
        for with_memory in (True, False):
            solver = self._solved(self._survivors)
            used_memory = with_memory and self._load(solver)
            if reading := self._reading(solver, used_memory):
                return Trust.EVERYTHING, self._as_if_unwritten(reading) or reading
            if not used_memory:
                break
        unchecked = self._from_registers([*own, *self._unwritten])
        if self._unwritten and self._look_like_addresses(unchecked):
            own, unchecked = [*own, *self._unwritten], replace(unchecked, is_unwritten=True)
        else:
            unchecked = self._from_registers(own)
        if self._holds_lower_word(own) and (reading := self._reading(self._solved(own), False)):
            return Trust.ADDRESS, replace(reading, is_unwritten=unchecked.is_unwritten)
        return Trust.REGISTERS_ALONE, unchecked

    def _from_registers(self, own: Sequence[_Survivor]) -> Reading:
        solver = Solver(self._roots[:2], parts_of, self._ids)
        for survivor in own:
            solver.learn(survivor.value, self._held(survivor))
        solver.solve()
        return self._lanes_of(solver, self._solved(())[self.site.reached], False)

    def _holds_lower_word(self, own: Sequence[_Survivor]) -> bool:
        """The upper word of an address is the same for almost any index, so it is no check."""
        return {term.register for term in self.site.access.terms} <= {survivor.register for survivor in own}

    def _as_if_unwritten(self, reading: Reading) -> Reading | None:
        """A faulted load may leave its result's register alone. Where that was its address, the other lanes show it."""
        if not any(address.unknown for address in reading.addresses.values()) or not self._unwritten:
            return None
        hoped = self._reading(self._solved([*self._survivors, *self._unwritten]), False)
        if hoped and hoped.addresses.keys() == reading.addresses.keys() and self._look_like_addresses(hoped):
            return replace(hoped, is_unwritten=True)
        return None

    def _look_like_addresses(self, reading: Reading) -> bool:
        """Loaded data would not all be aligned, with several values just past an argument."""
        size, addresses = self.site.access.size, reading.addresses.values()
        if not addresses or any(address.unknown or address.value % size for address in addresses):
            return False
        if not self._ids.launch.arguments:  # then they have only one another to go by
            middle = median_low(address.value for address in addresses)
            close = {address.value for address in addresses if abs(address.value - middle) < _CLOSE}
            return size >= 4 and len(close) >= _MANY_WITNESSES
        for pointer in self._ids.launch.pointers():
            near = {address.value for address in addresses if 0 <= address.value - pointer < _NEAR}
            is_like_data = (pointer + _NEAR) % (1 << 32) < 2 * _NEAR  # its lower word is a small number
            if len(near) >= (_MANY_WITNESSES if is_like_data else _FEW_WITNESSES) and (size >= 4 or not is_like_data):
                return True
        return False

    def _solved(self, survivors: Sequence[_Survivor]) -> Solver:
        roots = [*self._roots, *(survivor.value for survivor in survivors)]
        solver = Solver(roots, self.site.history.inputs, self._ids)
        solver.learn(HAS_EXITED, _by_lane({lane: 1 - (self._warp.valid >> lane & 1) for lane in self._threads}, 1))
        for survivor in survivors:
            solver.learn(survivor.value, self._held(survivor))
        self._settle(solver)
        return solver

    def _settle(self, solver: Solver) -> None:
        """A counter gives only the low bits of the number of turns. It is taken not to have gone all the way round."""
        solver.solve()
        for turns in self.site.loops.turns.values():
            value, unknown = solver[turns]
            is_enough = unknown & ones(_FEWEST_BITS_OF_TURNS) == 0
            if unknown.any() and is_enough.any():
                solver.learn(turns, Bits(value, np.where(is_enough, ZERO, unknown)))
                solver.solve()

    def _load(self, solver: Solver) -> bool:
        """Reads again what the access needs and no register holds. Says whether there was any."""
        history, found = self.site.history, False
        needed = [part for part in walk(self._roots, history.inputs) if isinstance(part, Variable)]
        loads = {part: history.loads[part] for part in needed if part in history.loads}
        for _ in range(_DEEPEST_LOADS):
            learnt = False
            for value, load in loads.items():
                address, old = solver[load.address], solver[value]
                lanes = [lane for lane in self._threads if old.unknown[lane] and not address.unknown[lane]]
                places = {lane: int(address.value[lane]) + load.offset for lane in lanes}
                if read := self._memory.words(load.space, places, value.bits // 8):
                    solver.learn(value, _by_lane(read, value.bits))
                    learnt = found = True
            if not learnt:
                break
            self._settle(solver)
        return found

    def _reading(self, solver: Solver, used_memory: bool) -> Reading | None:
        """None if the registers of a lane that ran the instruction cannot be as the code would have left them."""
        reading = self._lanes_of(solver, solver[self.site.reached], used_memory)
        contradicted = {lane for lane in reading.addresses if solver.contradicted[lane]}
        if contradicted - reading.doubtful or contradicted == reading.addresses.keys():
            return None
        lanes = [lane for lane in reading.addresses if lane not in contradicted]
        for condition in (self.site.reached, self.site.wanted):
            solver.learn(condition, _by_lane(dict.fromkeys(lanes, 1), 1))
        self._settle(solver)
        return Reading(
            self._addresses(solver, lanes),
            reading.doubtful - contradicted,
            solver,
            0,
            self._is_first(solver, lanes),
            used_memory,
        )

    def _lanes_of(self, solver: Solver, reached: Bits, used_memory: bool) -> Reading:
        """Sorts the lanes into those that made the access, those that did not, and those that may have."""
        wanted, surely_there = solver[self.site.wanted], self._surely_there()
        beyond = {lane for lanes in self._halts.values() for lane in lanes}
        lanes, doubtful = [], set()
        for lane in self._threads:
            is_elsewhere = bool(self._warp.valid >> lane & 1 and beyond and lane not in beyond)
            verdicts = {wanted.of_lane(lane), 1 if lane in surely_there else reached.of_lane(lane)}
            if 0 not in verdicts and not is_elsewhere:
                lanes.append(lane)
                if None in verdicts or (self.site.headers and lane not in beyond):
                    doubtful.add(lane)
        return Reading(self._addresses(solver, lanes), frozenset(doubtful), solver, used_memory=used_memory)

    def _surely_there(self) -> set[int]:
        """The lanes that could not have got to where they stand without passing the instruction."""
        routes, sure = self.site.routes, set[int]()
        faulting = routes.block_of(Point(routes.fault.pc))
        for point, lanes in self._halts.items():
            block = routes.block_of(Point(point.pc))
            if faulting and block and routes.dominates(faulting, block):
                sure.update(lanes)
        return sure

    def _addresses(self, solver: Solver, lanes: Iterable[int]) -> dict[int, Address]:
        value, unknown = solver[self.site.address]
        return {lane: Address(int(value[lane]), int(unknown[lane])) for lane in lanes}

    # Earlier times

    def _turns(self, solver: Solver) -> Bits | None:
        turns = self.site.loops.turns.get(self.site.headers[0]) if self.site.headers else None
        return solver[turns] if turns else None

    def _is_first(self, solver: Solver, lanes: Iterable[int]) -> bool:
        turns = self._turns(solver)
        return bool(turns) and all(turns and turns.of_lane(lane) == 0 for lane in lanes)

    @property
    def turns_in_doubt(self) -> int:
        """How many more times the warp can have run the instruction since the fault."""
        shortest = self.site.routes.shortest_turn
        if not shortest or (self.latest.is_first_turn and len(self.site.headers) == 1):
            return 0
        return LONGEST_RUN_ON // shortest

    def earlier(self, back: int) -> Reading | None:
        """The access some turns of the innermost loop before the last. None if the loop's values are not even."""
        site, latest = self.site, self.latest
        turns = self._turns(latest.solver)
        if not turns or self.trust is not Trust.EVERYTHING:
            return None
        header, lanes, steps_back = site.headers[0], list(latest.addresses), in_every_lane(back)
        if counts := {lane: count for lane in lanes if (count := turns.of_lane(lane)) is not None}:
            turn = max(counts.values()) - back  # lanes that left the loop sooner have less far to go back
            lanes = [lane for lane in lanes if 0 <= turn <= counts.get(lane, turn)]
            steps_back = np.where(turns.unknown, steps_back, turns.value - in_every_lane(max(turn, 0)))
        if not lanes:
            return None
        solver = Solver(self._roots, site.history.inputs, self._ids)
        for part in solver.order:
            if isinstance(part, Variable | ConstantLoad) and not self._varies(header, part):
                solver.learn(part, latest.solver[part])
        solver.learn(site.loops.turns[header], masked(turns.value - steps_back, np.where(turns.unknown, ALL, ZERO), 32))
        for words, step in site.loops.steps.items():
            if site.history.merges[words[0]].block == header:
                now, stride = (
                    latest.solver.evaluate(joined(words)),
                    latest.solver.evaluate(step),
                )
                then, lost = now.value - steps_back * stride.value, np.where(now.unknown | stride.unknown, ALL, ZERO)
                for position, word in enumerate(words):
                    solver.learn(word, masked(then >> in_every_lane(32 * position), lost, 32))
        solver.solve()
        used_memory = self._load(solver)
        wanted, reached = solver[site.wanted], solver[site.reached]
        verdicts = {lane: {wanted.of_lane(lane), reached.of_lane(lane)} for lane in lanes}
        lanes = [lane for lane in lanes if 0 not in verdicts[lane]]
        doubtful = frozenset(lane for lane in lanes if None in verdicts[lane])
        return Reading(
            self._addresses(solver, lanes), doubtful, solver, back, self._is_first(solver, lanes), used_memory
        )

    def _varies(self, header: Point, part: Variable | ConstantLoad) -> bool:
        if isinstance(part, ConstantLoad):
            return part.index is not None
        return self.site.loops.changes_in(header, part)


def _by_lane(values: Mapping[int, int | None], bits: int) -> Bits:
    listed = [values.get(lane) for lane in range(LANES)]
    value = np.array([number or 0 for number in listed], np.uint64)
    unknown = np.array([number is None for number in listed])
    if bits == 1:
        value = np.minimum(value, ONE)
    return masked(value, np.where(unknown, ALL, ZERO), bits) if unknown.any() else known(value & ones(bits))

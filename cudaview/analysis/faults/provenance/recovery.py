"""Works out each lane's address the last time that it ran a faulting instruction, from what is left at the halt."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from statistics import median_low
from typing import NamedTuple

import numpy as np

from cudaview.analysis.faults.provenance.bits import ZERO, Bits, by_lane, ones
from cudaview.analysis.faults.provenance.definitions import HAS_EXITED
from cudaview.analysis.faults.provenance.launch import LEAST_POINTER, PAST_POINTERS, Ids
from cudaview.analysis.faults.provenance.live_registers import LiveRegister, LiveRegisters
from cudaview.analysis.faults.provenance.memory import MemoryProbe
from cudaview.analysis.faults.provenance.site import AccessSite
from cudaview.analysis.faults.provenance.solver import Solver
from cudaview.analysis.faults.provenance.trees import parts_of, walk
from cudaview.binary.sass.semantics.expressions import Expression, Variable
from cudaview.model.gpu import LaneState, Warp
from cudaview.model.state import GpuState

_DEEPEST_LOADS = 3  # as in a[b[c[i]]]
_FEWEST_BITS_OF_COUNT = 8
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
class Execution:
    """One time that the warp ran the instruction."""

    addresses: Mapping[int, Address]  # of each lane that made the access, or may have
    doubtful: frozenset[int]  # the lanes that only may have
    solver: Solver
    iterations_back: int = 0  # from the last time
    used_memory: bool = False  # which may have changed since it was loaded
    is_unwritten: bool = False  # the load is taken to have left its own address in place

    @property
    def is_whole(self) -> bool:
        return not any(address.unknown for address in self.addresses.values())


class Recovery:
    def __init__(self, state: GpuState, site: AccessSite, warp: Warp, ids: Ids, memory: MemoryProbe) -> None:
        self.site, self._warp, self.ids, self._memory = site, warp, ids, memory
        self._threads = [number for number, lane in enumerate(warp.lanes) if lane.state is not LaneState.UNUSED]
        self.live = LiveRegisters(state, site, warp, ids)
        self.trust, self.latest = self._most_trusted()

    def values(self, execution: Execution) -> Solver:
        """What to read the SSA form by. Registers that contradict the code are no guide to it."""
        return self._from_ids if self.trust is Trust.REGISTERS_ALONE else execution.solver

    def _most_trusted(self) -> tuple[Trust, Execution]:
        live = self.live
        solver = self._solved(live.useful)
        used_memory = self.load_again(solver)
        execution = self._checked(solver, used_memory)
        if used_memory and not execution:  # it has changed since
            execution = self._checked(self._solved(live.useful))
        if execution:
            return Trust.EVERYTHING, self._as_if_unwritten(execution) or execution

        own, unchecked = [*live.own, *live.if_unwritten], None
        if live.if_unwritten:
            unchecked = replace(self._from_registers(own), is_unwritten=True)
        if not unchecked or not self._look_like_addresses(unchecked):
            own, unchecked = live.own, self._from_registers(live.own)
        # The upper word of an address is the same for almost any index, so only the lower word is a check.
        is_checkable = {term.register for term in self.site.access.terms} <= {register.register for register in own}
        if is_checkable and (execution := self._checked(self._solved(own))):
            return Trust.ADDRESS, replace(execution, is_unwritten=unchecked.is_unwritten)
        return Trust.REGISTERS_ALONE, unchecked

    # Solving

    @cached_property
    def _from_ids(self) -> Solver:
        return self._solved(())

    def _solved(self, live: Sequence[LiveRegister]) -> Solver:
        roots = [*self.site.roots, *(register.value for register in live)]
        solver = Solver(roots, self.site.ssa.inputs, self.ids)
        solver.learn(HAS_EXITED, by_lane({lane: 1 - (self._warp.valid >> lane & 1) for lane in self._threads}, 1))
        for register in live:
            solver.learn(register.value, self.live.held(register))
        self._settle(solver)
        return solver

    def _settle(self, solver: Solver) -> None:
        """Solves for the rest. A counter gives only the low bits of a trip count, and is taken not to have wrapped."""
        solver.solve()
        for iterations in self.site.loops.iterations.values():
            value, unknown = solver[iterations]
            is_enough = unknown & ones(_FEWEST_BITS_OF_COUNT) == 0
            if unknown.any() and is_enough.any():
                solver.learn(iterations, Bits(value, np.where(is_enough, ZERO, unknown)))
                solver.solve()

    def load_again(self, solver: Solver) -> bool:
        """Reads from memory what the access needs and no register holds. Says whether there was any."""
        ssa, found = self.site.ssa, False
        needed = [part for part in walk(self.site.roots, ssa.inputs) if isinstance(part, Variable)]
        loads = {part: ssa.loads[part] for part in needed if part in ssa.loads}
        for _ in range(_DEEPEST_LOADS):
            learnt = False
            for value, load in loads.items():
                address, old = solver[load.address], solver[value]
                lanes = [lane for lane in self._threads if old.unknown[lane] and not address.unknown[lane]]
                places = {lane: int(address.value[lane]) + load.offset for lane in lanes}
                if read := self._memory.words(load.space, places, value.bits // 8):
                    solver.learn(value, by_lane(read, value.bits))
                    learnt = found = True
            if not learnt:
                break
            self._settle(solver)
        return found

    # Which lanes made the access

    @cached_property
    def candidates(self) -> list[int]:
        """The lanes that stand where the instruction can lead, or have exited. If none stands there, any lane may."""
        beyond = self.live.lanes
        return [lane for lane in self._threads if not beyond or lane in beyond or not self._warp.valid >> lane & 1]

    def execution(
        self, solver: Solver, lanes: Iterable[int], reached: Bits, surely_there: Iterable[int] = ()
    ) -> Execution:
        """Sorts some lanes into those that made the access, those that did not, and those that may have."""
        wanted, address, there = solver[self.site.wanted], solver[self.site.address], set(surely_there)
        addresses, doubtful = {}, set()
        for lane in lanes:
            answers = {wanted.of_lane(lane), 1 if lane in there else reached.of_lane(lane)}
            if 0 not in answers:
                addresses[lane] = Address(int(address.value[lane]), int(address.unknown[lane]))
                if None in answers or (self.site.headers and lane not in self.live.lanes):
                    doubtful.add(lane)
        return Execution(addresses, frozenset(doubtful), solver)

    def _checked(self, solver: Solver, used_memory: bool = False) -> Execution | None:
        """Gives each lane's address, checked against the code.

        None if the registers of a lane that ran the instruction cannot be as the code would have left them.
        """
        site, there = self.site, self.live.surely_there()
        first = self.execution(solver, self.candidates, solver[site.reached], there)
        contradicted = {lane for lane in first.addresses if solver.contradicted[lane]}
        if contradicted - first.doubtful or (contradicted and contradicted == first.addresses.keys()):
            return None
        if not first.addresses and (solver.contradicted.any() or not site.headers):
            return None
        lanes = [lane for lane in first.addresses if lane not in contradicted]
        for condition in (site.reached, site.wanted):
            solver.learn(condition, by_lane(dict.fromkeys(lanes, 1), 1))
        self._settle(solver)
        addresses = self.execution(solver, lanes, solver[site.reached], lanes).addresses
        return Execution(addresses, first.doubtful - contradicted, solver, used_memory=used_memory)

    def _from_registers(self, own: Sequence[LiveRegister]) -> Execution:
        solver = Solver([self.site.address, self.site.wanted], parts_of, self.ids)
        for register in own:
            solver.learn(register.value, self.live.held(register))
        solver.solve()
        return self.execution(solver, self.candidates, self._from_ids[self.site.reached], self.live.surely_there())

    # A load whose result goes where its address was

    def _as_if_unwritten(self, execution: Execution) -> Execution | None:
        # A faulted load may leave its result's register alone. If so, the other lanes show it.
        if execution.is_whole or not self.live.if_unwritten:
            return None
        hoped = self._checked(self._solved([*self.live.useful, *self.live.if_unwritten]))
        if (
            hoped
            and hoped.addresses.keys() == execution.addresses.keys()
            and (self._look_like_addresses(hoped) or self._are_spaced_as_computed(hoped))
        ):
            return replace(hoped, is_unwritten=True)
        return None

    def _are_spaced_as_computed(self, execution: Execution) -> bool:
        """Says whether many lanes differ just as their ids make them, where all else that they use is the warp's."""
        site, solver, lanes = self.site, execution.solver, list(execution.addresses)
        free = [
            part
            for part in walk([site.address], site.ssa.inputs)
            if isinstance(part, Variable) and not site.ssa.inputs(part)
        ]

        def is_shared(value: Expression) -> bool:
            held = solver[value]
            return not np.ptp(held.value[lanes]) and not (held.unknown & ones(_FEWEST_BITS_OF_COUNT))[lanes].any()

        are_many = len({address.value for address in execution.addresses.values()}) >= _MANY_WITNESSES
        are_shared = all(
            part in site.ssa.loads and is_shared(part) and is_shared(site.ssa.loads[part].address) for part in free
        )
        # Only the lower word differs among lanes, so only it can show that the load wrote nothing.
        is_shown = {term.register for term in site.access.terms} <= {held.register for held in self.live.if_unwritten}
        is_shown = is_shown and bool(free and self.ids.launch.arguments)
        return is_shown and are_many and are_shared and execution.is_whole and not site.paths.shortest_iteration

    def _look_like_addresses(self, execution: Execution) -> bool:
        # Loaded data would not all be aligned, with several values just past an argument.
        size, addresses = self.site.access.size, {address.value for address in execution.addresses.values()}
        if not addresses or not execution.is_whole or any(address % size for address in addresses):
            return False
        if self.site.paths.shortest_iteration:  # some lanes may have come round again and loaded data, and others not
            return False
        if not self.ids.launch.arguments:  # then they have only one another to go by
            middle = median_low(addresses)
            close = sum(abs(address - middle) < _CLOSE for address in addresses)
            return size >= 4 and close >= _MANY_WITNESSES and LEAST_POINTER <= middle < PAST_POINTERS
        for pointer in self.ids.launch.pointers():
            near = sum(0 <= address - pointer < _NEAR for address in addresses)
            is_like_data = (pointer + _NEAR) % (1 << 32) < 2 * _NEAR  # its lower word is a small number
            if (near >= _MANY_WITNESSES and size >= 4) or (near >= _FEW_WITNESSES and not is_like_data):
                return True
        return False

"""Where threads can still go. Wherever the code leaves doubt, the answer is that they may."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from cudaview.analysis.hangs.releases import Releases
from cudaview.analysis.hangs.sites import WaitSite, WaitSites
from cudaview.binary.sass.barriers import barrier_kind
from cudaview.binary.sass.cfg import Cfg
from cudaview.binary.sass.control import written_target
from cudaview.binary.sass.operands import Predicate
from cudaview.binary.sass.registers import written
from cudaview.binary.sass.ssa import Routines
from cudaview.model.census import Census, Cohort
from cudaview.model.gpu import LANES, Kernel
from cudaview.model.program import SASS_BYTES, ListedInstruction
from cudaview.model.state import GpuState
from cudaview.model.waits import WaitKind

if TYPE_CHECKING:
    from cudaview.analysis.hangs.values import StaticValues


class FunctionCode:
    """One function's code, with all that has been worked out about it."""

    def __init__(self, listing: Sequence[ListedInstruction]) -> None:
        self.cfg = Cfg(listing)
        self.routines = Routines(self.cfg)
        self.releases, self.dominates = Releases(self.routines), self.routines.dominates

    @cached_property
    def sites(self) -> WaitSites:
        return WaitSites(self.cfg)

    def leads(self, starts: frozenset[int], pc: int) -> bool:
        """Whether a way may lead from any of some instructions to a PC."""
        return any((ahead := self._after_running(start)) is None or pc in ahead for start in starts)

    def _after_running(self, start: int) -> frozenset[int] | None:
        """A thread that runs a guarded instruction also takes an exit that has the same guard."""
        cfg, guard = self.cfg, self.cfg[start].guard
        if not guard or (start in cfg.control and start not in cfg.callees):
            return cfg.reached(start)
        for pc in cfg.straight_from(start):
            if pc in cfg.callees or guard.name in written(cfg[pc]):
                break
            if cfg[pc].opcode == "EXIT" and cfg[pc].guard == guard and not cfg.after_if_taken(pc):
                return frozenset(range(start, pc + SASS_BYTES, SASS_BYTES))
        return cfg.reached(start)

    def is_set_once(self, register: str, *pcs: int) -> bool:
        """Says whether a register has one value at all of some PCs, since one instruction outside any loop wrote it."""
        first, *others = (self.routines.writers(pc, register) for pc in pcs)
        is_one = len(first.pcs) == 1 and not first.may_be_unset and all(other == first for other in others)
        return is_one and not self.routines.at(first.pcs[0]).blocks.loops_around(first.pcs[0])

    def by_thread_id(self, kernel: Kernel, warp: int) -> StaticValues:
        """Gives the values that follow from a warp's place in its block."""
        # Imported here, since most dumps never need the meaning of an instruction.
        import numpy as np

        from cudaview.analysis.hangs.values import StaticValues

        last = kernel.block.volume - 1
        threads = [kernel.block.coordinate(min(LANES * warp + lane, last)) for lane in range(LANES)]
        axes = zip("XYZ", zip(*threads, strict=True), strict=True)
        return StaticValues(self.routines, {f"SR_TID.{axis}": np.array(along, np.uint64) for axis, along in axes})

    def holds_inside(self, reconvergence: int, pc: int) -> bool:
        """Says whether a lane at a PC is one that a BSYNC waits for: it has passed its BSSY, and no BREAK since."""
        cfg, name = self.cfg, self.cfg[reconvergence].operands[:1]
        starts = {
            at
            for at in cfg.named("BSSY")
            if cfg[at].operands[:1] == name and written_target(cfg[at]) == reconvergence + SASS_BYTES
        }
        ends = frozenset({reconvergence, *starts})
        breaks = (at for at in cfg.named("BREAK") if cfg[at].operands[-1:] == name)

        def leads_there(start: int) -> bool:
            return pc in (cfg.reached(start + SASS_BYTES, ends) or {pc})

        is_after_its_end = leads_there(reconvergence) or any(map(leads_there, breaks))
        return any(self.dominates(start, pc) for start in starts) and not is_after_its_end

    @cached_property
    def guarded_barriers(self) -> frozenset[int]:
        return frozenset(pc for pc in self.cfg.named("BAR") if self.cfg[pc].guard)

    @cached_property
    def block_barriers(self) -> frozenset[int]:
        """Those at which the whole block has to meet. A guarded one need not."""
        unguarded = self.cfg.named("BAR") - self.guarded_barriers
        return frozenset(pc for pc in unguarded if barrier_kind(self.cfg[pc]) is WaitKind.BARRIER)


Wanted = Callable[[FunctionCode], frozenset[int]]  # picks some instructions of any function


class Candidates(NamedTuple):
    """The waits that a PC can mean."""

    here: WaitSite | None
    behind: WaitSite | None  # a barrier that it has just passed


class Fork(NamedTuple):
    """Where two threads are, in the outermost function in which they differ."""

    function: FunctionCode
    ours: int
    theirs: int


class Ahead(NamedTuple):
    found: frozenset[int]
    is_whole: bool  # no jump, callee or caller was left unread


class Reachability:
    def __init__(self, state: GpuState, census: Census) -> None:
        self._state, self._listings, self._kernels = state, census.functions, census.kernels
        self._skipped: dict[Cohort, frozenset[int]] = {}
        self._functions: dict[int, FunctionCode] = {}
        self._candidates: dict[int, Candidates] = {}

    def function(self, pc: int) -> FunctionCode:
        listing = self._listings.get(pc, ())
        if id(listing) not in self._functions:
            self._functions[id(listing)] = FunctionCode(listing)
        return self._functions[id(listing)]

    def candidates(self, pc: int) -> Candidates:
        if pc not in self._candidates:
            sites = self.function(pc).sites
            self._candidates[pc] = Candidates(sites.at(pc), sites.behind(pc))
        return self._candidates[pc]

    def ahead(self, cohort: Cohort, wanted: Wanted, past_barriers: bool = True) -> Ahead:
        """The wanted instructions that a cohort can still come to, in its function and in its callers."""
        found: set[int] = set()
        is_whole, standing = True, self.candidates(cohort.pc).here
        for start in (cohort.pc, *(cohort.returns or ())):
            function = self.function(start)
            stops = frozenset() if past_barriers else function.block_barriers - {standing.pc if standing else 0}
            reached = function.cfg.reached(start, stops)
            if reached is None:
                return Ahead(frozenset(found), is_whole=False)
            found |= reached & wanted(function)
            found -= self.skipped(cohort) if found & function.guarded_barriers else set()
            is_whole = is_whole and reached.isdisjoint(function.cfg.named("CALL"))
            if reached.isdisjoint(function.cfg.named("RET")):
                return Ahead(frozenset(found), is_whole)
        return Ahead(frozenset(found), is_whole=False)  # it returns to callers that were not read

    def skipped(self, cohort: Cohort) -> frozenset[int]:
        """Gives the barriers of its function whose guard is false for a cohort's warp, whenever it comes there."""
        if cohort.returns != ():  # its callers may call it again, with other values
            return frozenset()
        if cohort not in self._skipped:
            function, kernel, lane = self.function(cohort.pc), self._kernels.get(cohort.kernel), cohort.first_lane
            guards = {pc: guard for pc in function.guarded_barriers if (guard := function.cfg[pc].guard)}
            steady = {pc for pc, guard in guards.items() if function.is_set_once(guard.name, pc, cohort.pc)}
            held = self._state.registers([lane], {guards[pc].name for pc in steady}).get(lane, {}) if steady else {}
            values = (
                function.by_thread_id(kernel, cohort.base // LANES)
                if guards and kernel and cohort.base is not None
                else None
            )

            def holds(pc: int, guard: Predicate) -> bool | None:
                value = held.get(guard.name) if pc in steady else None
                value = values.before(pc, guard.name).constant if value is None and values else value
                return None if value is None else guard.holds({guard.name: value})

            self._skipped[cohort] = frozenset(pc for pc, guard in guards.items() if holds(pc, guard) is False)
        return self._skipped[cohort]

    def may_reach(self, cohort: Cohort, wanted: Wanted, past_barriers: bool = True) -> bool:
        ahead = self.ahead(cohort, wanted, past_barriers)
        return bool(ahead.found) or not ahead.is_whole

    def fork(self, ours: Cohort, our_pc: int, theirs: Cohort) -> Fork | None:
        """Finds where the call stacks of two cohorts part.

        `our_pc` stands in for our own PC. None if that cannot be told, since some callers were not read.
        """
        if ours.returns is None or theirs.returns is None:
            return None
        for our_return, their_return in zip(_outermost_first(ours), _outermost_first(theirs), strict=False):
            if our_return is None or our_return != their_return:
                function = self.function(our_return or ours.pc)
                if function is not self.function(their_return or theirs.pc):
                    return None
                our_place = our_return - SASS_BYTES if our_return else our_pc
                return Fork(function, our_place, their_return - SASS_BYTES if their_return else theirs.pc)
        return None


def _outermost_first(cohort: Cohort) -> list[int | None]:
    """A cohort's return addresses, and then None for its own PC."""
    return [*reversed(cohort.returns or ()), None]

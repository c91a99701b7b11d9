"""Where threads can still go. Wherever the code leaves doubt, the answer is that they may."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from cudaview.analysis.hangs.releases import Releases
from cudaview.analysis.hangs.sites import Sites, WaitSite
from cudaview.binary import sass
from cudaview.binary.sass.flow import Flow
from cudaview.model.census import Cohort
from cudaview.model.program import SASS_BYTES, Instruction


class Function:
    """One function's code, with all that has been worked out about it."""

    def __init__(self, listing: Sequence[Instruction]) -> None:
        self.flow = Flow(listing)
        self.releases = Releases(self.flow)
        self._avoiding: dict[int, frozenset[int] | None] = {}
        self._to_a_barrier: dict[tuple[int, int], frozenset[int] | None] = {}

    @cached_property
    def sites(self) -> Sites:
        return Sites(self.flow)

    def dominates(self, earlier: int, later: int) -> bool:
        """Whether every way from the function's start to one instruction leads through another."""
        if earlier not in self._avoiding:
            self._avoiding[earlier] = self.flow.reached(self.flow.entry, lambda pc: pc == earlier)
        around = self._avoiding[earlier]
        return around is not None and later not in around

    def leads(self, starts: frozenset[int], pc: int) -> bool:
        """Whether a way may lead from any of some instructions to a PC."""
        return any((ahead := self._after_running(start)) is None or pc in ahead for start in starts)

    def _after_running(self, start: int) -> frozenset[int] | None:
        """A thread that runs a guarded instruction also takes an exit that has the same guard."""
        flow, guard = self.flow, sass.decoded(self.flow.text.get(start, "")).guard
        if not guard or flow.name(start) in ("BRA", "EXIT"):
            return flow.reached(start)
        for pc in flow.straight_from(start):
            text = flow.text[pc]
            if flow.name(pc) == "CALL" or guard.removeprefix("!") in sass.written(text):
                break
            if flow.name(pc) == "EXIT" and sass.decoded(text).guard == guard and not flow.after_if_taken(pc):
                return frozenset(range(start, pc + SASS_BYTES, SASS_BYTES))
        return flow.reached(start)

    def up_to_a_barrier(self, start: int, but: int) -> frozenset[int] | None:
        """What can run before the whole block has to meet, other than at the barrier `but`."""
        if (start, but) not in self._to_a_barrier:
            barriers = {pc for pc in self.releases.matching("BAR") if self.flow.is_barrier(pc)} - {but}
            self._to_a_barrier[start, but] = self.flow.reached(start, barriers.__contains__)
        return self._to_a_barrier[start, but]


Wanted = Callable[[Function], frozenset[int]]  # picks some instructions of any function


class Candidates(NamedTuple):
    """The waits that a PC can mean."""

    here: WaitSite | None
    behind: WaitSite | None  # a barrier that it has just passed


class Fork(NamedTuple):
    """Where two threads are, in the outermost function in which they differ."""

    function: Function
    ours: int
    theirs: int


class Ahead(NamedTuple):
    found: frozenset[int]
    is_whole: bool  # no jump, callee or caller was left unread


class Code:
    def __init__(self, listings: Mapping[int, Sequence[Instruction]]) -> None:
        """`listings` has the function that holds each PC."""
        self._listings = listings
        self._functions: dict[int, Function] = {}
        self._candidates: dict[int, Candidates] = {}

    def function(self, pc: int) -> Function:
        listing = self._listings.get(pc, ())
        if id(listing) not in self._functions:
            self._functions[id(listing)] = Function(listing)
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
            if past_barriers:
                reached = function.flow.reached(start)
            else:
                reached = function.up_to_a_barrier(start, but=standing.pc if standing else 0)
            if reached is None:
                return Ahead(frozenset(found), is_whole=False)
            found |= reached & wanted(function)
            is_whole = is_whole and reached.isdisjoint(function.releases.matching("CALL"))
            if reached.isdisjoint(function.releases.matching("RET")):
                return Ahead(frozenset(found), is_whole)
        return Ahead(frozenset(found), is_whole=False)  # it returns to callers that were not read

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

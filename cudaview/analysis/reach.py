"""Where the threads of a census can still go. Wherever the code leaves doubt, the answer is that they may."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from cudaview.binary.flow import Flow
from cudaview.model.census import Census, Cohort
from cudaview.model.program import SASS_BYTES

_ONLY_LEAVING = {"EXIT", "BRA", "BSYNC", "NOP", "MEMBAR", "ERRBAR", "CGAERRBAR", "CCTL", "YIELD", "MOV", "BREAK"}

Wanted = Callable[[Flow, int], bool]  # whether the instruction at a PC is one that is looked for


class Reach:
    """Answers each question once for a stack of PCs."""

    def __init__(self, census: Census) -> None:
        self._census = census
        self._flows: dict[int, Flow] = {}
        self._answers: dict[Hashable, bool] = {}

    def flow(self, pc: int) -> Flow:
        listing = self._census.functions.get(pc, ())
        if id(listing) not in self._flows:
            self._flows[id(listing)] = Flow(listing)
        return self._flows[id(listing)]

    def may_reach(self, cohort: Cohort, barrier: int) -> bool:
        return self._may_meet(cohort, lambda flow, pc: pc == barrier, barrier, up_to_a_barrier=True)

    def may_reach_any_barrier(self, cohort: Cohort) -> bool:
        return self._may_meet(cohort, lambda flow, pc: flow.name(pc) in ("BAR", "CALL"), "barrier")

    def may_reach_a_collective(self, cohort: Cohort) -> bool:
        def is_collective(flow: Flow, pc: int) -> bool:
            return flow.name(pc) == "CALL" or (flow.name(pc) == "WARPSYNC" and flow.barrier_at(pc) is None)

        return self._may_meet(cohort, is_collective, "collective", up_to_a_barrier=True)

    def is_leaving(self, cohort: Cohort) -> bool:
        """Whether it has nothing left to do but exit."""

        def is_work(flow: Flow, pc: int) -> bool:
            return flow.name(pc) not in _ONLY_LEAVING or pc in flow.loop(pc)

        return not self._may_meet(cohort, is_work, "work")

    def has_passed(self, cohort: Cohort, waiter: Cohort) -> bool:
        """Whether every way to it leads through the place where the other waits, which has then just been released."""
        key = ("passed", cohort.pc, cohort.returns, waiter.pc, waiter.returns)
        if key not in self._answers:
            here, there = cohort.pc, waiter.pc
            for ours, theirs in zip(_outermost_first(cohort), _outermost_first(waiter), strict=False):
                if ours != theirs:
                    here, there = ours, theirs
                    break
            flow = self.flow(cohort.pc if here == cohort.pc else here + SASS_BYTES)
            around = flow.reached(flow.entry, lambda pc: pc == there)
            self._answers[key] = around is None or here not in around
        return self._answers[key]

    def _may_meet(self, cohort: Cohort, wanted: Wanted, question: Hashable, up_to_a_barrier: bool = False) -> bool:
        key = (question, cohort.pc, cohort.returns)
        if key not in self._answers:
            self._answers[key] = self._search(cohort, wanted, up_to_a_barrier)
        return self._answers[key]

    def _search(self, cohort: Cohort, wanted: Wanted, up_to_a_barrier: bool) -> bool:
        """True unless every instruction ahead is known, and none is wanted."""
        for start in (cohort.pc, *(cohort.returns or ())):
            flow = self.flow(start)
            ahead = flow.reached(start, flow.is_barrier if up_to_a_barrier else None)
            if ahead is None or any(wanted(flow, pc) for pc in ahead):
                return True
            if not any(flow.name(pc) == "RET" for pc in ahead):
                return False
        return True  # it returns to callers that were not read


def _outermost_first(cohort: Cohort) -> list[int]:
    """The calls that led to a cohort, and then its own PC."""
    return [*(pc - SASS_BYTES for pc in reversed(cohort.returns or ())), cohort.pc]

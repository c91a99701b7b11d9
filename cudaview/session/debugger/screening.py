"""Decides whether a stop at a breakpoint is one for the user, and sees to it that it shows a thread that has hit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudaview.catalogue import known
from cudaview.mi import breakpoints, code, gpu
from cudaview.mi.controller import Controller
from cudaview.model.claims import seen
from cudaview.model.facts.common import Quoted
from cudaview.model.program import Breakpoint
from cudaview.model.stops import Reason, Stop
from cudaview.session.debugger.detours import Onward
from cudaview.session.debugger.hits import Hit, Hits
from cudaview.session.debugger.log_points import LogPoints
from cudaview.session.debugger.steps import Steps
from cudaview.session.state.tracker import Tracker


class Screening:
    """A detour for log points, for the conditions that cudaview tests, and for a breakpoint in one launch."""

    def __init__(self, mi: Controller, tracker: Tracker, hits: Hits, steps: Steps, log_points: LogPoints) -> None:
        self._mi, self._tracker, self._hits, self._steps, self._log_points = mi, tracker, hits, steps, log_points
        self._breakpoints: Sequence[Breakpoint] = ()  # at the stop. A temporary one is deleted just after.
        self._offered: set[int] = set()  # to cuda-gdb, for it to test their conditions

    def claims(self, stop: Stop) -> bool:
        if stop.reason not in (Reason.BREAKPOINT, Reason.LAUNCH):
            return False
        self._breakpoints = [point for point in self._tracker.state.breakpoints if point.is_on]
        own = self._numbered(stop.breakpoint)
        if stop.focus and own and _may_hide(own, self._breakpoints):
            self._tracker.note(known("condition-hides-breakpoint"))
        logs = own and any(point.logs and (stop.focus or point.is_at(stop.place.pc)) for point in self._breakpoints)
        return bool(logs or (own and _is_in_doubt(own, stop)) or (stop.focus and self._hits.launches.is_in_doubt))

    def _numbered(self, number: int | None) -> Breakpoint | None:
        return next((point for point in self._breakpoints if point.number == number), None)

    async def take(self, stop: Stop) -> Stop | Onward:
        hits, own, shown = self._hits, self._numbered(stop.breakpoint), stop
        hits.failure = ""
        await hits.launches.settle_doubt()
        await self._log(stop)
        if own and _is_in_doubt(own, stop):
            hit = await hits.first_of(stop, [point for point in self._breakpoints if not point.logs])
            if not own.logs and (not hit or hit.breakpoint.number != own.number):
                self._tracker.passed_over(own.number)
            await self._hand_over(own, stop)
            if not hit:
                self._tell_of_failure()
                await self._back_to(stop)
                hits.resuming(stop.focus)
                return await self._steps.after(stop)
            if hit.breakpoint.launch and not (hit.warp and hit.warp.kernel in hits.launches.numbers):
                self._tracker.note(known("launches-not-counted"))
            shown = await stop_at(self._mi, hit, stop)
        self._tell_of_failure()
        await self._back_to(shown)
        return shown

    async def _log(self, stop: Stop) -> None:
        log, points = self._log_points.log, [point for point in self._breakpoints if point.logs]
        if points and not log.is_cut:
            await self._log_points.write(await self._hits.of(stop, points))
        if log.is_cut:
            self._tracker.note(known("log-full"))

    async def _hand_over(self, point: Breakpoint, stop: Stop) -> None:
        """Offers a condition to cuda-gdb, once. On a GPU it could hide other breakpoints, or mean a host's names."""
        if not point.defers_condition or point.number in self._offered or self._hits.failure:
            return
        await self._back_to(stop)
        if stop.focus and (len(self._breakpoints) > 1 or await self._hits.needs_spelling(point.condition, stop.focus)):
            return
        self._offered.add(point.number)
        self._tracker.set_breakpoint(point.number, await breakpoints.hand_over_condition(self._mi, point))

    def _tell_of_failure(self) -> None:
        if self._hits.failure:
            self._tracker.note(known("breakpoint-condition", seen(Quoted(self._hits.failure))))

    async def _back_to(self, stop: Stop) -> None:
        if stop.focus:
            await gpu.switch_to_lane(self._mi, stop.focus.seat)


async def stop_at(mi: Controller, hit: Hit, stop: Stop) -> Stop:
    """Turns a stop into that of another of its hits, and moves cuda-gdb's focus there."""
    if focus := hit.focus():
        await gpu.switch_to_lane(mi, focus.seat)
    return replace(stop, breakpoint=hit.breakpoint.number, focus=focus, place=(await code.frames(mi))[0])


def _is_in_doubt(own: Breakpoint, stop: Stop) -> bool:
    # cuda-gdb tries a condition on the threads at every breakpoint, and shows the first that meets it.
    is_elsewhere = stop.focus and own.condition and not own.is_at(stop.place.pc)
    return bool(own.logs or own.launch or own.defers_condition or is_elsewhere)


def _may_hide(own: Breakpoint, breakpoints: Sequence[Breakpoint]) -> bool:
    """Whether one function has this breakpoint and another, and cuda-gdb tests a condition of one of them."""
    functions = {location.function for location in own.locations}
    beside = [point for point in breakpoints if any(location.function in functions for location in point.locations)]
    are_tested = any(point.condition and not point.defers_condition for point in beside)
    return len({point.locations for point in beside}) > 1 and are_tested

"""Prints a log point's message for every thread that stands at it, and lets the program go on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudaview.catalogue import known
from cudaview.mi import code, gpu
from cudaview.mi.controller import Controller, Reply
from cudaview.mi.syntax import console
from cudaview.model.program import Breakpoint
from cudaview.model.stops import Reason, Stop
from cudaview.session.debugger.detours import Onward
from cudaview.session.debugger.hits import Hit, Hits
from cudaview.session.debugger.steps import Steps
from cudaview.session.state.output import Output
from cudaview.session.state.tracker import Tracker
from cudaview.text import counted

MOST_THREADS = 1024  # that log at one stop


class LogPoints:
    """Prints log points, and sees to it that a stop shows a thread that has hit the breakpoint which it names."""

    def __init__(self, mi: Controller, tracker: Tracker, hits: Hits, steps: Steps, console: Output) -> None:
        self._mi, self._tracker, self._hits, self._steps, self._console = mi, tracker, hits, steps, console
        self._breakpoints: Sequence[Breakpoint] = ()  # at the stop. A temporary one is deleted just after.

    def claims(self, stop: Stop) -> bool:
        if stop.reason is not Reason.BREAKPOINT:
            return False
        self._breakpoints = [point for point in self._tracker.state.breakpoints if point.is_on]
        own = self._numbered(stop.breakpoint)
        if stop.focus and own and _may_hide(own, self._breakpoints):
            self._tracker.note(known("condition-hides-breakpoint"))
        logs = [point for point in self._breakpoints if point.printf and (stop.focus or point.is_at(stop.place.pc))]
        # cuda-gdb tries a condition on the threads at every breakpoint, and shows the first that meets it.
        return bool(logs or (stop.focus and own and own.condition and not own.is_at(stop.place.pc)))

    def _numbered(self, number: int | None) -> Breakpoint | None:
        return next((point for point in self._breakpoints if point.number == number), None)

    async def take(self, stop: Stop) -> Stop | Onward:
        await self._log(await self._hits.of(stop, [point for point in self._breakpoints if point.printf]))
        own = self._numbered(stop.breakpoint)
        if own and (own.printf or not own.is_at(stop.place.pc)):
            others = await self._hits.of(stop, [point for point in self._breakpoints if not point.printf])
            if not others:
                await self._back_to(stop)
                self._hits.resuming(stop.focus)
                return await self._steps.after(stop)
            stop = await stop_at(self._mi, others[0], stop)
        await self._back_to(stop)
        return stop

    async def _back_to(self, stop: Stop) -> None:
        if stop.focus:
            await gpu.switch_to_lane(self._mi, stop.focus.seat)

    async def _log(self, hits: Sequence[Hit]) -> None:
        for hit in (hit for hit in hits if not hit.warp):
            self._write("", await self._mi.send(console(hit.breakpoint.printf)))
        threads = [(hit, lane) for hit in hits for lane in hit.lanes]
        logged = [(focus, hit) for hit, lane in threads[:MOST_THREADS] if (focus := hit.focus(lane))]
        replies = await self._hits.in_lanes([(focus.seat, console(hit.breakpoint.printf)) for focus, hit in logged])
        for (focus, _), reply in zip(logged, replies, strict=True):
            self._write(f"block {focus.block} thread {focus.thread}: ", reply)
        if left_out := len(threads) - len(logged):
            self._console.write(f"{counted(left_out, 'more thread')} did not log. To choose, add a condition.\n")
        await self._hits.deal_with(hits)

    def _write(self, who: str, reply: Reply) -> None:
        self._console.write(f"{who}{reply.error}\n" if reply.error else f"{who}{reply.console}")


async def stop_at(mi: Controller, hit: Hit, stop: Stop) -> Stop:
    """Turns a stop into that of another of its hits, and moves cuda-gdb's focus there."""
    if focus := hit.focus():
        await gpu.switch_to_lane(mi, focus.seat)
    return replace(stop, breakpoint=hit.breakpoint.number, focus=focus, place=(await code.frames(mi))[0])


def _may_hide(own: Breakpoint, breakpoints: Sequence[Breakpoint]) -> bool:
    """Whether one function has this breakpoint and another, and one of them has a condition."""
    functions = {location.function for location in own.locations}
    beside = [point for point in breakpoints if any(location.function in functions for location in point.locations)]
    return len({point.locations for point in beside}) > 1 and any(point.condition for point in beside)

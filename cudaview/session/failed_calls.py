"""Notes each CUDA call that fails, and lets the program go on as it was going."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cudaview.analysis.failed_calls import callers_level, failed_call_finding, is_probe
from cudaview.machine.base import Machine
from cudaview.mi import breakpoints, code
from cudaview.mi.control import Motion
from cudaview.mi.controller import Controller
from cudaview.model.facts.cuda_errors import TooManyFailedCalls
from cudaview.model.findings import Finding, Severity
from cudaview.model.program import Place
from cudaview.model.stops import FailedCall, Reason, Stop
from cudaview.report.excerpts import Excerpts
from cudaview.session.detours import Onward
from cudaview.session.tracker import Tracker

MOST_CALLS = 200  # in one run, since each stops the whole program


class _Step(NamedTuple):
    way: Onward
    start: Place


class FailedCalls:
    def __init__(self, mi: Controller, machine: Machine, tracker: Tracker) -> None:
        self._mi, self._machine, self._tracker = mi, machine, tracker
        self._step: _Step | None = None  # the one under way on the host
        self._is_returning = False  # to the frame in which that step began
        self._count = 0
        breakpoints.hear_of_failed_calls(mi, True)

    def new_run(self) -> None:
        if self._count >= MOST_CALLS:
            breakpoints.hear_of_failed_calls(self._mi, True)
        self._count = 0

    async def begin(self, way: Onward, stop: Stop | None) -> Onward:
        """Gives the motion to start with. From inside a failed call, a step first returns to the user's frame."""
        self._step, self._is_returning = None, False
        if not stop or way.motion in (Motion.RUN, Motion.CONTINUE, Motion.INSTRUCTION) or self._tracker.state.focus:
            return way
        shown = self._tracker.snapshot
        is_in_selected_frame = stop.failed_call or way.motion in (Motion.FINISH, Motion.UNTIL)
        self._step = _Step(way, (shown.frame if is_in_selected_frame else None) or stop.place)
        return await self._back_to_step(await code.frames(self._mi)) if stop.failed_call else way

    def claims(self, stop: Stop) -> bool:
        is_back = self._is_returning and stop.reason in (Reason.FINISH, Reason.OTHER)  # OTHER with no symbols
        if not (is_back or stop.failed_call):
            self._step, self._is_returning = None, False
        return is_back or stop.failed_call is not None

    async def take(self, stop: Stop) -> Stop | Onward:
        self._is_returning = False
        if not stop.failed_call:
            assert self._step
            is_done = stop.place.file_line != self._step.start.file_line
            return replace(stop, reason=Reason.STEP, detail="") if is_done else self._step.way
        frames = await code.frames(self._mi)
        wants_stop = self._tracker.state.break_on_failed_calls
        if not is_probe(stop.failed_call, frames):
            await self._note(stop.failed_call, frames)
            if wants_stop:
                return replace(stop, place=frames[callers_level(frames) or 0])
        self._count += 1
        if self._count == MOST_CALLS and not wants_stop:
            breakpoints.hear_of_failed_calls(self._mi, False)
            self._tracker.note(Finding("many-failed-calls", Severity.NOTE, TooManyFailedCalls(MOST_CALLS)))
        return await self._back_to_step(frames)

    async def _note(self, call: FailedCall, frames: Sequence[Place]) -> None:
        finding = failed_call_finding(call, frames)
        source = await asyncio.to_thread(Excerpts(self._machine).excerpt, finding.surfaced_at or Place())
        self._tracker.count(replace(finding, exhibits=(source,)) if source else finding)

    async def _back_to_step(self, frames: Sequence[Place]) -> Onward:
        """cuda-gdb has forgotten the step, so it is taken up again from the frame in which it began."""
        step = self._step
        starts = (level for level, frame in enumerate(frames) if step and _is_in(frame, step.start))
        level = next(starts, 0)
        if not (step and level):
            return Onward()
        self._is_returning = step.way.motion in (Motion.NEXT, Motion.STEP)
        await code.select_frame(self._mi, level - 1 if self._is_returning else level)
        return Onward(Motion.FINISH) if self._is_returning else step.way


def _is_in(frame: Place, start: Place) -> bool:
    return (frame.function, frame.file) == (start.function, start.file)

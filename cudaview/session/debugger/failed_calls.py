"""Notes each CUDA call that fails, and lets the program go on as it was going."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from cudaview.analysis.failed_calls import callers_level, failed_call_finding, is_probe
from cudaview.machine.base import Machine
from cudaview.mi import breakpoints, code
from cudaview.mi.controller import Controller
from cudaview.model.facts.cuda_errors import TooManyFailedCalls
from cudaview.model.findings import Finding, Severity
from cudaview.model.program import Place
from cudaview.model.stops import FailedCall, Stop
from cudaview.report.excerpts import Excerpts
from cudaview.session.debugger.detours import Onward
from cudaview.session.debugger.steps import Steps
from cudaview.session.state.tracker import Tracker

MOST_CALLS = 200  # in one run, since each stops the whole program


class FailedCalls:
    def __init__(self, mi: Controller, machine: Machine, tracker: Tracker, steps: Steps) -> None:
        self._mi, self._machine, self._tracker, self._steps = mi, machine, tracker, steps
        self._count = 0
        breakpoints.hear_of_failed_calls(mi, True)

    def new_run(self) -> None:
        if self._count >= MOST_CALLS:
            breakpoints.hear_of_failed_calls(self._mi, True)
        self._count = 0

    def claims(self, stop: Stop) -> bool:
        return stop.failed_call is not None

    async def take(self, stop: Stop) -> Stop | Onward:
        assert stop.failed_call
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
        return await self._steps.after(stop)

    async def _note(self, call: FailedCall, frames: Sequence[Place]) -> None:
        finding = failed_call_finding(call, frames)
        source = await asyncio.to_thread(Excerpts(self._machine).excerpt, finding.surfaced_at or Place())
        self._tracker.count(replace(finding, exhibits=(source,)) if source else finding)

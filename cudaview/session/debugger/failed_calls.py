"""Notes what the host does wrong with CUDA: a call that fails, and the use of a device pointer."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace

from cudaview.analysis.failed_calls import callers_level, failed_call_finding, host_touched_device, is_probe, past_limit
from cudaview.errors import CommandError
from cudaview.machine.base import Machine
from cudaview.machine.processes import may_read
from cudaview.mi import breakpoints, code, memory
from cudaview.mi.controller import Controller
from cudaview.mi.questions import evaluation
from cudaview.model.facts.cuda_errors import LaunchPastLimit, TooManyFailedCalls
from cudaview.model.findings import Finding, Severity
from cudaview.model.gpu import Dim3
from cudaview.model.numbers import number_in
from cudaview.model.program import Place
from cudaview.model.stops import FailedCall, Stop
from cudaview.report.excerpts import Excerpts
from cudaview.session.debugger.detours import Onward
from cudaview.session.debugger.steps import Steps
from cudaview.session.state.tracker import Tracker

MOST_CALLS = 200  # in one run, since each stops the whole program
_DIM3 = re.compile(r"\{x = (\d+), y = (\d+), z = (\d+)\}")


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

    async def _past_limit(self, frames: Sequence[Place]) -> LaunchPastLimit | None:
        """With -g, the wrappers that nvcc writes round a launch have its shape."""
        found = None
        for level in (level for level, frame in enumerate(frames[: callers_level(frames)]) if frame.line):
            await code.select_frame(self._mi, level)
            for prefix in ("", "__"):
                replies = await asyncio.gather(
                    *(self._mi.send(evaluation(prefix + name)) for name in ("gridDim", "blockDim"))
                )
                shapes = [_DIM3.fullmatch(reply.payload.get("value", "")) for reply in replies]
                if all(shapes):
                    found = found or past_limit(*(Dim3(*map(int, shape.groups())) for shape in shapes if shape))
        await code.select_frame(self._mi, 0)
        return found

    async def _note(self, call: FailedCall, frames: Sequence[Place]) -> None:
        finding = failed_call_finding(call, frames, await self._past_limit(frames) if "Launch" in call.name else None)
        self._tracker.count(
            await asyncio.to_thread(_with_source, self._machine, finding, finding.surfaced_at or Place())
        )


class DevicePointers:
    """A detour that looks at the address of the host's segmentation fault, and then shows the stop."""

    def __init__(self, mi: Controller, machine: Machine, tracker: Tracker) -> None:
        self._mi, self._machine, self._tracker = mi, machine, tracker

    def claims(self, stop: Stop) -> bool:
        return stop.signal == "SIGSEGV" and not (stop.focus or stop.ended)

    async def take(self, stop: Stop) -> Stop:
        with contextlib.suppress(CommandError):
            if finding := await self._finding():
                self._tracker.count(await asyncio.to_thread(_with_source, self._machine, finding, finding.place))
        return stop

    async def _finding(self) -> Finding | None:
        reply = await self._mi.send(evaluation("$_siginfo._sifields._sigfault.si_addr"))
        address, pid = number_in(reply.payload.get("value", "")), self._tracker.pid
        if not isinstance(address, int) or not pid or not await memory.is_global(self._mi, address):
            return None
        # Some GPUs can read all of the host's memory, where a write may fault for other reasons.
        if await memory.can_read(self._mi, "host", address) and await asyncio.to_thread(
            may_read, self._machine, pid, address
        ):
            return None
        return host_touched_device(address, await code.frames(self._mi))


def _with_source(machine: Machine, finding: Finding, place: Place) -> Finding:
    source = Excerpts(machine).excerpt(place)
    return replace(finding, exhibits=(source,)) if source else finding

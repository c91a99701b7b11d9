"""Takes a step up again after a stop that the user does not see. cuda-gdb forgets a step at any stop."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.mi import code, gpu
from cudaview.mi.control import Motion
from cudaview.mi.controller import Controller
from cudaview.model.gpu import Focus
from cudaview.model.program import Place
from cudaview.model.stops import Reason, Stop
from cudaview.session.debugger.detours import Onward
from cudaview.session.state.tracker import Tracker


class _Step(NamedTuple):
    way: Onward
    start: Place
    focus: Focus | None
    thread: int | None


class Steps:
    """As a detour, it claims only the stops by which it returns to a step's frame."""

    def __init__(self, mi: Controller, tracker: Tracker) -> None:
        self._mi, self._tracker = mi, tracker
        self._step: _Step | None = None  # the one under way
        self._is_returning = False

    async def begin(self, way: Onward) -> Onward:
        """Gives the motion to start with. From inside a failed call, a step first returns to the user's frame."""
        self.end()
        state = self._tracker.state
        if not (stop := state.stop) or way.motion in (Motion.RUN, Motion.CONTINUE):
            return way
        is_in_call = stop.failed_call and not state.focus and way.motion is not Motion.INSTRUCTION
        is_selected = is_in_call or way.motion in (Motion.FINISH, Motion.UNTIL) or state.focus != stop.focus
        start = (self._tracker.snapshot.frame if is_selected else None) or stop.place
        self._step = _Step(way, start, state.focus, state.thread)
        return await self._from(await code.frames(self._mi)) if is_in_call else way

    def end(self) -> None:
        """The user sees a stop, so no step is under way."""
        self._step, self._is_returning = None, False

    def claims(self, stop: Stop) -> bool:
        return self._is_returning and stop.reason in (Reason.FINISH, Reason.OTHER)  # OTHER with no symbols

    async def take(self, stop: Stop) -> Stop | Onward:
        assert self._step
        self._is_returning = False
        is_done = stop.place.file_line != self._step.start.file_line
        return replace(stop, reason=Reason.STEP, detail="") if is_done else self._step.way

    async def after(self, stop: Stop) -> Stop | Onward:
        """Gives the way on from an unseen stop, or the step's own end if its thread has come to that."""
        step, self._is_returning = self._step, False
        if not step or (step.focus and not stop.focus):
            return Onward()
        focus, frames = None, tuple[Place, ...]()
        with contextlib.suppress(CommandError):  # its thread has ended
            if step.focus:
                focus = await gpu.switch_to_thread(self._mi, step.focus.kernel, step.focus.block, step.focus.thread)
            elif step.thread:
                await code.select_thread(self._mi, step.thread)
            frames = await code.frames(self._mi)
        if frames and not stop.failed_call and await self._has_ended(step, frames):
            reason = Reason.FINISH if step.way.motion is Motion.FINISH else Reason.STEP
            return Stop(reason, frames[0], focus, step.thread)
        return await self._from(frames)

    async def _has_ended(self, step: _Step, frames: Sequence[Place]) -> bool:
        motion, level = step.way.motion, _level_of(step.start, frames)
        if level is None or motion is Motion.INSTRUCTION:
            return True
        if motion is Motion.UNTIL:
            return (await code.locate(self._mi, step.way.location)).file_line == frames[0].file_line
        is_in_reach = motion is Motion.STEP or (motion is Motion.NEXT and level == 0)
        return is_in_reach and frames[0].file_line not in ("", step.start.file_line)

    async def _from(self, frames: Sequence[Place]) -> Onward:
        """Gives the motion that goes on with the step, from the frame in which it began."""
        step = self._step
        level = _level_of(step.start, frames) if step else None
        if not step or level is None or step.way.motion is Motion.INSTRUCTION:
            return Onward()
        self._is_returning = level > 0 and step.way.motion in (Motion.NEXT, Motion.STEP)
        await code.select_frame(self._mi, level - 1 if self._is_returning else level)
        return Onward(Motion.FINISH) if self._is_returning else step.way


def _level_of(start: Place, frames: Sequence[Place]) -> int | None:
    levels = (
        level for level, frame in enumerate(frames) if (frame.function, frame.file) == (start.function, start.file)
    )
    return next(levels, None)

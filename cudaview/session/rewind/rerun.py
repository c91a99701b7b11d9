"""Runs the program again, unseen, from launch to launch."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from cudaview.emulator.captured import Captured
from cudaview.errors import CommandError
from cudaview.mi import code
from cudaview.mi.console import Command
from cudaview.mi.control import Motion
from cudaview.model.findings import Finding, errors
from cudaview.model.frames import own_frame
from cudaview.model.gpu import Focus, Kernel
from cudaview.model.program import BreakpointRequest, Place
from cudaview.model.python_frames import users_frame
from cudaview.model.snapshot import Scope
from cudaview.model.stops import Reason, Stop
from cudaview.report.words import summary
from cudaview.text import plain_name

if TYPE_CHECKING:
    from cudaview.session.session import Session

_API = re.compile(r"(__)?cu(da)?[A-Z]|.*__device_stub_")
_LAUNCH = re.compile(r"(__)?cu(da)?(Graph)?Launch")
_COPIES = ("cudaMemcpy", "cudaMemcpyAsync", "cudaMemset", "cudaMemsetAsync", "cuMemcpyHtoD_v2", "cuMemcpyHtoDAsync_v2")


class Crashed(CommandError):
    """A kernel has faulted on the way."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(f"{summary(findings[0])}.")
        self.findings = findings


class AtLaunch(NamedTuple):
    focus: Focus
    kernel: Kernel
    number: int  # among those of its kernel


class HostCall(NamedTuple):
    name: str
    place: Place


class Rerun:
    def __init__(self, session: Session) -> None:
        self.session, self.stop = session, Stop(Reason.OTHER)
        self._counts, self._motion = Counter[str](), Motion.RUN

    @classmethod
    @contextlib.asynccontextmanager
    async def of(cls, original: Session, kernel: str = "") -> AsyncIterator[Rerun]:
        """It stops at each launch of one kernel, or else of all."""
        session, settings = original.twin()
        try:
            await session.start(init=[*settings, Command("set cuda launch_blocking on")])
            if failure := (await session.loaded()).failure:
                raise CommandError(f"{summary(failure)}.")
            await (session.breakpoints.add(kernel) if kernel else session.breakpoints.stop_at_launches(True))
            yield cls(session)
        finally:
            await session.close()

    async def _move(self) -> Stop:
        motion, self._motion = self._motion, Motion.CONTINUE
        self.stop = await self.session.move(motion)
        if self.session.latest.has_crashed:
            found = errors((await self.session.diagnose()).findings) if self.stop.fault or self.stop.focus else []
            raise Crashed(found) if found else CommandError(f"The program has crashed: {self.stop}.")
        return self.stop

    async def _at_launch(self) -> AtLaunch | None:
        if not (focus := self.stop.focus) or self.stop.reason not in (Reason.BREAKPOINT, Reason.LAUNCH):
            return None
        kernel = next(each for each in await self.session.kernels() if each.id == focus.kernel)
        self._counts[plain_name(kernel.name)] += 1
        return AtLaunch(focus, kernel, self._counts[plain_name(kernel.name)])

    async def next_launch(self) -> AtLaunch | None:
        """Gives None once the program has ended."""
        while not (await self._move()).ended:
            if launch := await self._at_launch():
                return launch
        return None

    async def captured(self, launch: AtLaunch) -> Captured:
        return await self.session.capturing.launch(launch.focus, launch.number, is_from_start=True)

    async def finish_launch(self, launch: AtLaunch) -> None:
        """Lets the GPU run a launch. Launches block, so it is over when the host's call returns."""
        async with self.session.lock.with_debugger(stopped=True) as mi:
            threads = await code.threads(mi)
        for thread in threads:
            frames = await self.session.values.frames(Scope(thread=thread.id))
            if any(_LAUNCH.match(frame.function) for frame in frames):
                await self._return_from(thread.id, frames, plain_name(launch.kernel.name))
                if all(each.id != launch.kernel.id for each in await self.session.kernels()):
                    return
                break
        raise CommandError("The host does not wait for this launch, as in a CUDA graph, so its end cannot be seen.")

    async def _return_from(self, thread: int | None, frames: Sequence[Place], kernel: str = "") -> None:
        breakpoints, points = self.session.breakpoints, self.session.latest.breakpoints
        frames = [[*inlined][-1] for _, inlined in groupby(frames, lambda frame: frame.pc)]
        # cuda-gdb never stops in a kernel's host stubs.
        are_passed = [_API.match(frame.function) or kernel == (plain_name(frame.function) or None) for frame in frames]
        outermost = max(level for level, is_passed in enumerate(are_passed) if is_passed or not level)
        caller = next((frame.pc for frame in frames[outermost + 1 :]), None)
        if not caller:
            raise CommandError("cuda-gdb cannot tell where the host's call of CUDA returns to.")
        for point in points:
            await breakpoints.enable(point.number, False)
        await self.session.focus.to_host(thread)  # or cuda-gdb takes an address that has no line for the GPU's
        await breakpoints.insert(BreakpointRequest(f"*{caller:#x}", temporary=True, thread=thread))
        while (await self._move()).place.pc != caller:
            if self.stop.ended:
                raise CommandError(f"The program has ended in a call of CUDA: {self.stop}.")
        for point in points:
            await breakpoints.enable(point.number, True)

    async def copies(self) -> AsyncIterator[HostCall | None]:
        """Goes on to the next launch. It pauses before each copy with None, and after it with that call."""
        for name in _COPIES:
            await self.session.breakpoints.add(name)
        while not (await self._move()).ended and not await self._at_launch():
            if self.stop.reason is Reason.BREAKPOINT:
                frames, process = await self.session.values.frames(), await self.session.python_process()
                script = process and process.main_thread
                in_python = users_frame([frame.place for frame in script.frames][::-1]) if script else None
                caller = frames[own_frame(frames[1:]) + 1] if len(frames) > 1 else Place()
                yield None
                await self._return_from(self.stop.thread, frames)
                yield HostCall(frames[0].function, in_python or caller)

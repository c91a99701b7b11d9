"""A session's duty to a process that it has not started: to let go of it unharmed, and to check that it lives."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator

from async_timeout import timeout

from cudaview.catalogue import known
from cudaview.errors import LinkLost
from cudaview.machine import aftercare
from cudaview.machine.base import Machine
from cudaview.machine.processes import state_of
from cudaview.mi import control, events
from cudaview.mi.controller import EXIT_GRACE, Controller
from cudaview.mi.syntax import console
from cudaview.model.claims import seen
from cudaview.model.facts.system import ProcessEnded
from cudaview.model.findings import Finding

_PATIENCE = 30  # seconds for a detach


@contextlib.asynccontextmanager
async def without_own_sigint(mi: Controller, machine: Machine, pid: int) -> AsyncIterator[None]:
    """Keeps cuda-gdb's own SIGINT from a process that it attaches to.

    While the driver is busy, cuda-gdb lets the process run, stops it by SIGINT and tries again. 12.9 and 13.2 then
    deliver that signal. So it is dropped, and the process is stopped by one that does no harm.
    """

    def hear(text: str) -> None:
        if "signal SIGINT" in text:
            asyncio.get_running_loop().run_in_executor(None, machine.signal, pid, "WINCH")

    mi.on_said = hear
    mi.send(console("handle SIGINT nostop print nopass"))
    mi.send(console("handle SIGWINCH stop"))
    try:
        yield
    finally:
        mi.on_said = lambda text: None
        mi.send(console("handle SIGINT stop"))
        mi.send(console("handle SIGWINCH noprint"))


class Attachment:
    def __init__(self, machine: Machine, pid: int) -> None:
        self._machine, self._pid = machine, pid
        self._state_before = ""  # empty until the attach, and for a process that the user has seen to its end
        self._has_detached = False
        self._mending: asyncio.Future[None] | None = None

    async def attach(self, mi: Controller, version: tuple[int, ...]) -> str:
        """Gives what cuda-gdb complained of."""
        self._state_before = await asyncio.to_thread(state_of, self._machine, self._pid)
        async with without_own_sigint(mi, self._machine, self._pid):
            return await control.attach(mi, self._pid, version)

    def on_event(self, mi: Controller, event: events.Event) -> None:
        if isinstance(event, events.Stopped) and event.stop.fault:
            control.keep_device_stopped(mi)
        elif isinstance(event, events.Stopped) and event.stop.ended:
            self._state_before = ""
        elif isinstance(event, events.Gone) and self._state_before and not self._has_detached:
            self._mending = asyncio.ensure_future(asyncio.to_thread(self._mend))

    def _mend(self) -> None:
        with contextlib.suppress(LinkLost, OSError):
            aftercare.mend(self._machine, self._pid, was_stopped=self._state_before == "T")

    async def let_go(self, mi: Controller, has_failed: bool) -> None:
        """Detaches. A running CUDA program is stopped first, since detaching from it fails, and can kill it."""
        with contextlib.suppress(asyncio.TimeoutError):
            async with timeout(EXIT_GRACE if has_failed else _PATIENCE):
                while not await control.has_stopped(mi):
                    await asyncio.sleep(0.05)
                self._has_detached = await control.detach(mi)

    async def check(self) -> Finding | None:
        """Gives an error if the process is gone, now that cuda-gdb has ended."""
        if self._mending:
            await self._mending
        with contextlib.suppress(LinkLost):
            if self._state_before and not await asyncio.to_thread(aftercare.lives, self._machine, self._pid):
                return known("attach-ended-process", seen(ProcessEnded(self._pid)))
        return None

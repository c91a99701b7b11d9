"""The commands of `session.breakpoints`: everything that makes the program stop, or speak, by itself."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from cudaview.errors import CommandError
from cudaview.mi import breakpoints, console, gpu
from cudaview.model.program import Breakpoint, BreakpointKind, BreakpointRequest
from cudaview.model.snapshot import Phase
from cudaview.model.stops import Stop
from cudaview.session.commands.journal import Journal
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.debugger.hits import Hit, Hits
from cudaview.session.debugger.screening import stop_at


class Breakpoints:
    def __init__(self, lock: DebuggerLock, journal: Journal) -> None:
        self._lock, self._tracker, self._journal = lock, lock.tracker, journal

    async def add(
        self,
        location: str,
        condition: str = "",
        enabled: bool = True,
        temporary: bool = False,
        launch: int | None = None,
    ) -> Breakpoint:
        request = BreakpointRequest(location, condition=condition, enabled=enabled, temporary=temporary, launch=launch)
        return await self.insert(request)

    async def add_log_point(
        self, location: str, message: str, condition: str = "", launch: int | None = None
    ) -> Breakpoint:
        """Gives the log a row for each thread that passes, and does not stop the program.

        In the message, `{EXPRESSION}` stands for a value. One that starts with a quote is the arguments of a printf.
        """
        if not message.strip():
            raise CommandError("A log point needs a message, as in: i is {i}.")
        return await self.insert(
            BreakpointRequest(location, BreakpointKind.LOG_POINT, condition, message=message, launch=launch)
        )

    async def add_watchpoint(
        self, expression: str, kind: BreakpointKind = BreakpointKind.WATCHPOINT, condition: str = ""
    ) -> Breakpoint:
        """Stops when the host changes a value. The other kinds of watchpoint stop at a read, or at either."""
        console.refuse_assignment(expression)
        return await self.insert(BreakpointRequest(expression, kind, condition))

    async def insert(self, request: BreakpointRequest) -> Breakpoint:
        if request.launch == 0:
            raise CommandError("Launches count from 1.")
        async with self._lock.with_debugger(live=True) as mi:
            if request.kind.watches and self._tracker.state.focus:
                # cuda-gdb may accept one, but it never fires.
                raise CommandError("The GPU has no watchpoints. Use a breakpoint with a condition, or a log point.")
            added = await breakpoints.insert(mi, request)
            self._tracker.set_breakpoint(added.number, added)
            self._journal.catch_up(self._tracker.state)
            return added

    async def hits(self, wanted: Callable[[Breakpoint], object], tested: bool = True) -> list[Hit]:
        """Gives the hits of some breakpoints at this stop, but for those that have been dealt with.

        Unless they are `tested`, which is slow, all the lanes that stand there count, whatever the condition.
        """
        async with self._roaming() as (hits, stop):
            chosen = [point for point in self._tracker.state.breakpoints if wanted(point)]
            return await (hits.of(stop, chosen) if tested else hits.standing(chosen))

    async def deal_with(self, dealt: Sequence[Hit]) -> None:
        """Keeps these hits from being given again, should their warps stop the GPU without having moved."""
        async with self._roaming() as (hits, _):
            await hits.deal_with(dealt)

    async def still_stands(self, hit: Hit) -> bool:
        """Whether a warp that has been dealt with has stayed where it was, though the program has been resumed."""
        if self._tracker.state.phase is not Phase.STOPPED:
            return False
        async with self._roaming() as (hits, _):
            return await hits.is_unmoved(hit)

    async def show(self, hit: Hit) -> Stop:
        """Makes this stop that of another of its hits."""
        async with self._lock.with_debugger(stopped=True) as mi:
            assert self._tracker.state.stop
            stop = await stop_at(mi, hit, self._tracker.state.stop)
            self._tracker.update(stop=stop, focus=stop.focus, frame_index=0)
            return stop

    @contextlib.asynccontextmanager
    async def _roaming(self) -> AsyncIterator[tuple[Hits, Stop]]:
        async with self._lock.with_debugger(stopped=True, live=True) as mi:
            state = self._tracker.state
            assert state.stop
            try:
                yield self._lock.channel.hits, state.stop
            finally:
                gpu.return_to(mi, *state.scope)

    async def delete(self, number: int) -> None:
        async with self._lock.with_debugger() as mi:
            await breakpoints.delete(mi, number)
            self._tracker.set_breakpoint(number, None)
            self._journal.catch_up(self._tracker.state)

    async def enable(self, number: int, on: bool) -> None:
        async with self._lock.with_debugger() as mi:
            changed = await breakpoints.enable(mi, number, on)
            self._tracker.set_breakpoint(number, changed)
            self._journal.catch_up(self._tracker.state)

    async def stop_at_launches(self, on: bool) -> None:
        async with self._lock.with_debugger(live=True) as mi:
            await breakpoints.set_break_on_launch(mi, on)
            self._tracker.update(break_on_launch=on)

    async def stop_at_failed_calls(self, on: bool) -> None:
        async with self._lock.with_debugger(live=True) as mi:
            breakpoints.hear_of_failed_calls(mi, True)
            self._tracker.update(break_on_failed_calls=on)

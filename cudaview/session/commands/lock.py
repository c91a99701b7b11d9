"""Gives one command at a time the use of cuda-gdb, so that none sees another half done."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from cudaview.errors import CommandError
from cudaview.mi import code
from cudaview.mi.controller import Controller
from cudaview.mi.gpu import return_to, switch_to_lane
from cudaview.model.snapshot import Scope
from cudaview.session.commands.refusals import require
from cudaview.session.debugger.channel import Channel
from cudaview.session.state.gpu_source import GpuSource
from cudaview.session.state.tracker import Tracker


@dataclass(frozen=True)
class DebuggerLock:
    tracker: Tracker
    channel: Channel
    gpu: GpuSource

    @contextlib.asynccontextmanager
    async def with_debugger(self, stopped: bool = False, live: bool = False) -> AsyncIterator[Controller]:
        """Holds cuda-gdb, at the session's focus. It refuses if the program is not stopped, or not live, as asked."""
        require(self.tracker.state, live=live)
        await self.channel.opened()
        async with self.tracker.locked(stopped, live) as state:
            await self.gpu.lead_debugger(state)
            yield self.channel.mi

    @contextlib.asynccontextmanager
    async def reading(self, scope: Scope | None, stopped: bool = True) -> AsyncIterator[tuple[Controller, Scope]]:
        """Holds cuda-gdb in a scope, by default that of the focus. The session's focus stays where it is."""
        async with self.with_debugger(stopped or scope is not None) as mi:
            home = self.tracker.state.scope
            if scope is None or (scope.focus and (scope.focus, scope.level) == (home.focus, home.level)):
                yield mi, home
                return
            try:
                await _enter(mi, scope)
                yield mi, scope
            finally:
                return_to(mi, *home)


async def _enter(mi: Controller, scope: Scope) -> None:
    # cuda-gdb settles for the nearest thread and the outermost frame, and would give their values.
    if not scope.focus:
        await code.select_thread(mi, scope.thread or min(thread.id for thread in await code.threads(mi)))
    elif not (landed := await switch_to_lane(mi, scope.focus.seat)) or landed.seat != scope.focus.seat:
        raise CommandError(f"Block {scope.focus.block} thread {scope.focus.thread} is not on the GPU.")
    if (scope.level or mi.frame_level) and await code.select_frame(mi, scope.level) != scope.level:
        raise CommandError(f"There is no frame {scope.level}.")

"""Gives one command at a time the use of cuda-gdb, so that none sees another half done."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from cudaview.mi.controller import Controller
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
        async with self.tracker.in_turn(stopped, live) as state:
            await self.gpu.lead_debugger(state)
            yield self.channel.mi

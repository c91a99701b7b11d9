"""How a session's commands get their turn with cuda-gdb."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from cudaview.mi.controller import Controller
from cudaview.session.channel import Channel
from cudaview.session.gpu_source import GpuSource
from cudaview.session.refusals import require
from cudaview.session.tracker import Tracker


@dataclass(frozen=True)
class Turns:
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

"""The way to the cuda-gdb that answers a session's questions now. A restart puts another at its end."""

from __future__ import annotations

import asyncio

from cudaview.errors import CommandError
from cudaview.mi.controller import Controller
from cudaview.session.debugger.hits import Hits


class Channel:
    """The way to a session's cuda-gdb, which for a dump may be loading, have crashed, or be missing."""

    hits: Hits  # of the cuda-gdb that is there
    why_none = "That needs cuda-gdb. Findings says why there is none."

    def __init__(self) -> None:
        self._mi: Controller | None = None
        self._settled = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return self._mi is not None

    @property
    def is_coming(self) -> bool:
        return not self._settled.is_set()

    @property
    def mi(self) -> Controller:
        if not self._mi:
            raise CommandError(self.why_none)
        return self._mi

    def expect(self) -> None:
        self._mi = None
        self._settled.clear()

    def settle(self, mi: Controller | None) -> None:
        """Gives those who wait their cuda-gdb. With None, none will come."""
        self._mi = mi
        self._settled.set()

    async def opened(self) -> Controller:
        """Waits for a cuda-gdb that is still loading."""
        await self._settled.wait()
        return self.mi

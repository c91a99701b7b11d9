"""The terminal of a program on this computer."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Callable


class Pty:
    """A Terminal."""

    redirection = ""

    def __init__(self, on_output: Callable[[bytes], None]) -> None:
        # Holding the program's end open keeps ours usable between runs.
        self._ours, self._theirs = os.openpty()
        self.path = os.ttyname(self._theirs)
        self._on_output = on_output
        os.set_blocking(self._ours, False)
        asyncio.get_running_loop().add_reader(self._ours, self.drain)

    def drain(self) -> None:
        # Bounded, so that a program that floods its output leaves time for the screen.
        with contextlib.suppress(BlockingIOError):
            for _ in range(16):
                self._on_output(os.read(self._ours, 1 << 16))

    async def catch_up(self) -> None:
        self.drain()

    def write(self, data: bytes) -> None:
        with contextlib.suppress(BlockingIOError):  # the terminal is full: the program is not reading
            os.write(self._ours, data)

    async def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._ours)
        os.close(self._ours)
        os.close(self._theirs)

"""Holds any process that is about to load some library, with no debugger on it and nothing to compile.

A folder at the front of its LD_LIBRARY_PATH has the library's name, for a FIFO. So the loader waits there.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from shlex import join

from async_timeout import timeout

from cudaview.machine.base import Machine

_LOOKS = 3  # a process may not yet have woken from its open


class Gate:
    def __init__(self, machine: Machine, folder: str, name: str, libraries: Sequence[str]) -> None:
        self._machine, self._fifo, self._script = machine, f"{folder}/{name}", f"{folder}/{name}.sh"
        self._links = [f"{folder}/{library}" for library in libraries]

    def build(self) -> None:
        self._machine.write(self._script, Path(__file__).with_suffix(".sh").read_text())
        self._machine.run(["mkfifo", self._fifo])
        self.shut()

    def shut(self) -> None:
        self._machine.run(["sh", "-c", 'for link; do ln -sf "$0" "$link"; done', self._fifo, *self._links])

    def leave_open(self) -> None:
        """Opens the gate for good, so that not even a linker meets the FIFO."""
        self._machine.run(["rm", "-f", *self._links])

    @contextlib.asynccontextmanager
    async def next_arrivals(self) -> AsyncIterator[list[int]]:
        """Waits for some processes, and holds them until the block ends. Raises EOFError if it cannot."""
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        keeper = await asyncio.create_subprocess_exec(
            *self._machine.new_shell(), stdin=pipe, stdout=pipe, stderr=nowhere, start_new_session=True
        )
        assert keeper.stdin and keeper.stdout
        try:
            keeper.stdin.write(os.fsencode(f"exec {join(['sh', self._script, self._fifo])}\n"))
            await keeper.stdout.readuntil(b"held by ")  # a login script may print before it
            yield await asyncio.to_thread(self._held_by, int(await keeper.stdout.readuntil()))
        finally:
            keeper.stdin.close()
            with contextlib.suppress(asyncio.TimeoutError):
                async with timeout(0 if self._machine.lost else 3):
                    await keeper.wait()

    def _held_by(self, keeper: int) -> list[int]:
        for _ in range(_LOOKS):
            open_files = self._machine.links("/proc/[0-9]*/fd/*").items()
            holders = {int(link.split("/")[2]) for link, path in open_files if path.endswith(self._held_name(keeper))}
            if holders - {keeper}:
                break
        return sorted(holders - {keeper})

    def _held_name(self, keeper: int) -> str:
        # /proc gives the real path, which need not be ours.
        return "/".join(f"{self._fifo}.{keeper}".split("/")[-2:])

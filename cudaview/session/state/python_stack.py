"""The Python frames of a stopped program, which cuda-gdb shows only as the interpreter's own C."""

from __future__ import annotations

import asyncio

from cudaview.machine import stacks
from cudaview.machine.base import Machine
from cudaview.machine.processes import environment_of
from cudaview.model.hosts import HostProcess
from cudaview.model.launchers import is_python
from cudaview.session.state.sources import Sources


class PythonStacks:
    def __init__(self, machine: Machine, sources: Sources) -> None:
        self._machine, self._sources = machine, sources
        self.pid: int | None = None
        self._reading: asyncio.Future[HostProcess] | None = None

    def forget(self) -> None:
        self._reading = None

    async def process(self) -> HostProcess | None:
        """Reads it once for each stop. None unless it is Python."""
        if not (self.pid and is_python(self._sources.program)):
            return None
        self._reading = self._reading or asyncio.ensure_future(asyncio.to_thread(self._read, self.pid))
        return await asyncio.shield(self._reading)

    def _read(self, pid: int) -> HostProcess:
        is_blocking = environment_of(self._machine, pid).get("CUDA_LAUNCH_BLOCKING") == "1"
        return stacks.read(self._machine, HostProcess(pid=pid, blocking=is_blocking), pausing=False)

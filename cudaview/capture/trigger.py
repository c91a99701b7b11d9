"""Asks the driver of a running process for a dump, through its pipe."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import socket
import stat
import time
from pathlib import Path

from cudaview.errors import CudaviewError
from cudaview.guard import variables
from cudaview.guard.targets import running
from cudaview.machine.base import Machine
from cudaview.machine.processes import environment_of, rank_in

NUDGE_AFTER, PATIENCE = 10, 120  # seconds until a dump's file should appear


class Trigger:
    def __init__(self, machine: Machine, pid: int) -> None:
        self.pid, self._env = running(machine, pid).pid, environment_of(machine, pid)
        self._folder = machine.links(f"/proc/{pid}/cwd").get(f"/proc/{pid}/cwd", "")
        if not self._folder:
            raise CudaviewError(f"process {pid} belongs to another user. Run this as that user")
        if self._env.get(variables.TRIGGERED) != "1":
            raise CudaviewError(
                f"process {pid} started without {variables.TRIGGERED}=1. Next time start it with `cudaview catch`. "
                f"For now: cudaview attach {pid}"
            )
        if (template := self._env.get(variables.FILE, "core_%t_%h_%p.nvcudmp")).startswith("|"):
            raise CudaviewError(f"process {pid} pipes its dump to a command, so there would be no file to explain")
        self._files = self._pattern(template)
        # The time in a name cannot be worked out, so the pipe that the process holds open is preferred.
        named = glob.glob(self._pattern(self._env.get(variables.PIPE, "corepipe.cuda.%h.%p")))
        held = {os.path.realpath(target) for target in machine.links(f"/proc/{pid}/fd/*").values()}
        pipes = [path for path in named if stat.S_ISFIFO(os.stat(path).st_mode)]
        if not (pipes := [path for path in pipes if os.path.realpath(path) in held] or pipes):
            raise CudaviewError(f"process {pid} has no pipe for dumps, so it has not started CUDA. Name a worker")
        self._pipe, self.rank = max(pipes, key=os.path.getmtime), rank_in(self._env)
        self.ends_the_job = "skip_abort" not in variables.flags_in(self._env)
        self._before: dict[str, int] = {}

    def _pattern(self, template: str) -> str:
        host = glob.escape(socket.gethostname())
        marks = {"%h": host, "%p": str(self.pid), "%t": "*"}
        pattern = "".join(marks.get(part) or glob.escape(part) for part in re.split("(%[hpt])", template))
        return os.path.join(glob.escape(self._folder), pattern)

    def _stamps(self) -> dict[str, int]:
        return {path: os.stat(path).st_mtime_ns for path in glob.glob(self._files)}

    def _write(self, size: int) -> None:
        pipe = os.open(self._pipe, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, b"1" * size)
        finally:
            os.close(pipe)

    def pull(self) -> None:
        self._before = self._stamps()
        try:
            self._write(1)
        except OSError as error:
            raise CudaviewError(
                f"the driver of process {self.pid} is not reading {self._pipe}: {error.strerror}"
            ) from error

    def dump(self) -> str:
        """Waits for its file to appear. Empty if none does."""
        began, nudged = time.monotonic(), False
        while time.monotonic() - began < PATIENCE:
            try:
                alive = ") Z " not in Path(f"/proc/{self.pid}/stat").read_text()
            except OSError:
                alive = False
            if new := [path for path, stamp in self._stamps().items() if self._before.get(path) != stamp]:
                return new[0]
            if not alive:
                break
            if not nudged and time.monotonic() - began > NUDGE_AFTER:  # some drivers are reported to want more
                nudged = True
                with contextlib.suppress(OSError):
                    self._write(1 << 20)
            time.sleep(0.05)
        return ""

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

NUDGE_AFTER = 10  # seconds without a file, after which the pipe is written to again
PATIENCE = 120  # seconds until a dump's file should have appeared


class Trigger:
    """The dump pipe of one process. Making one raises CudaviewError if that process cannot be asked for a dump."""

    def __init__(self, machine: Machine, pid: int) -> None:
        self.pid = running(machine, pid).pid
        self._folder = machine.links(f"/proc/{pid}/cwd").get(f"/proc/{pid}/cwd", "")
        if not self._folder:
            raise CudaviewError(f"process {pid} belongs to another user. Run this as that user")
        env = environment_of(machine, pid)
        if env.get(variables.TRIGGERED) != "1":
            raise CudaviewError(
                f"process {pid} started without {variables.TRIGGERED}=1. Next time start it with `cudaview catch`. "
                f"For now: cudaview attach {pid}"
            )
        file_template = env.get(variables.FILE, "core_%t_%h_%p.nvcudmp")
        if file_template.startswith("|"):
            raise CudaviewError(f"process {pid} pipes its dump to a command, so there would be no file to explain")
        self.rank = rank_in(env)
        self.ends_the_job = "skip_abort" not in variables.flags_in(env)
        self._file_pattern = self._glob_pattern(file_template)
        self._pipe = self._find_pipe(machine, env.get(variables.PIPE, "corepipe.cuda.%h.%p"))
        self._files_before: dict[str, int] = {}

    def pull(self) -> None:
        """Asks for the dump, and does not wait for it."""
        self._files_before = self._files()
        try:
            self._write_to_pipe(1)
        except OSError as error:
            raise CudaviewError(
                f"the driver of process {self.pid} is not reading {self._pipe}: {error.strerror}"
            ) from error

    def wait_for_file(self) -> str:
        """Gives the dump's path once its file appears, or an empty one if it never does."""
        began, has_nudged = time.monotonic(), False
        while time.monotonic() - began < PATIENCE:
            was_alive = self._is_alive()  # asked first, since it may write its dump and end at any moment
            for path, modified in self._files().items():
                if self._files_before.get(path) != modified:
                    return path
            if not was_alive:
                break
            if not has_nudged and time.monotonic() - began > NUDGE_AFTER:  # some drivers are reported to want more
                has_nudged = True
                with contextlib.suppress(OSError):
                    self._write_to_pipe(1 << 20)
            time.sleep(0.05)
        return ""

    def _glob_pattern(self, template: str) -> str:
        """Fills in a name as the driver does. The time in it cannot be worked out, so any will match."""
        fields = {"%h": glob.escape(socket.gethostname()), "%p": str(self.pid), "%t": "*"}
        pattern = "".join(fields.get(part) or glob.escape(part) for part in re.split("(%[hpt])", template))
        return os.path.join(glob.escape(self._folder), pattern)

    def _find_pipe(self, machine: Machine, template: str) -> str:
        """Takes the newest pipe with the right name, and prefers those that the process holds open."""
        pipes = [path for path in glob.glob(self._glob_pattern(template)) if stat.S_ISFIFO(os.stat(path).st_mode)]
        if not pipes:
            raise CudaviewError(f"process {self.pid} has no pipe for dumps, so it has not started CUDA. Name a worker")
        open_files = {os.path.realpath(target) for target in machine.links(f"/proc/{self.pid}/fd/*").values()}
        held = [path for path in pipes if os.path.realpath(path) in open_files]
        return max(held or pipes, key=os.path.getmtime)

    def _files(self) -> dict[str, int]:
        """Lists the files that could be its dump, each with the time of its last change."""
        return {path: os.stat(path).st_mtime_ns for path in glob.glob(self._file_pattern)}

    def _is_alive(self) -> bool:
        try:
            is_zombie = ") Z " in Path(f"/proc/{self.pid}/stat").read_text()
        except OSError:
            return False
        return not is_zombie

    def _write_to_pipe(self, size: int) -> None:
        pipe = os.open(self._pipe, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, b"1" * size)
        finally:
            os.close(pipe)

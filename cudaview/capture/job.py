"""Runs a job as if nothing stood in between, and keeps the end of its standard error."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import resource
import select
import signal
import subprocess
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine
from cudaview.machine.processes import environment_of, rank_in

KEPT_OUTPUT = 8 << 20
_STDERR = 2
_TICK = 0.1  # seconds between looks at a quiet job
_MOST_READS_AFTER_END = 16  # a process that the job left behind may go on writing
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)


class Ended(NamedTuple):
    status: int  # as a shell gives it
    errors: bytes  # the end of its standard error
    ranks: dict[int, int]  # by process id


def _has_the_keyboard() -> bool:
    """Tells whether we are in the foreground. Then Ctrl-C reaches the job too, since it is in our process group."""
    with contextlib.suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextlib.contextmanager
def _signals_to(job: subprocess.Popen[bytes]) -> Iterator[None]:
    def pass_on(number: int, _: object) -> None:
        if number in _PASSED_ON or not _has_the_keyboard():
            job.send_signal(number)

    before = {number: signal.signal(number, pass_on) for number in (*_PASSED_ON, *_FROM_KEYS)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _error_channel() -> tuple[int, int]:
    """Opens our end and the job's. It is a terminal if ours is one, so that the job keeps its progress bars."""
    if not os.isatty(_STDERR):
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs, termios.TCSANOW)
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, fcntl.ioctl(_STDERR, termios.TIOCGWINSZ, bytes(8)))
    return ours, theirs


class _RankFinder:
    """Notes each process's rank as its dump pipe appears, since a rank can be read only while its process lives."""

    def __init__(self, machine: Machine, folder: Path) -> None:
        self._machine, self._folder = machine, folder
        self._looked_at: set[int] = set()
        self._last_look = 0.0
        self.ranks: dict[int, int] = {}

    def look(self) -> None:
        if time.monotonic() - self._last_look < _TICK:
            return
        self._last_look = time.monotonic()
        for pipe in self._folder.glob("pipe.*"):
            pid = pid_in(pipe.name)
            if pid and pid not in self._looked_at:
                self._looked_at.add(pid)
                rank = rank_in(environment_of(self._machine, pid))
                if rank is not None:
                    self.ranks[pid] = rank


def run(machine: Machine, argv: Sequence[str], env: Mapping[str, str], folder: Path, quiet_stdout: bool) -> Ended:
    """Runs a job whose dump pipes appear in `folder`. With `quiet_stdout`, its output goes to our standard error."""
    # After a dump the driver aborts, and a host core could be larger than the disk.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, hard_limit))
    ours, theirs = _error_channel()
    try:
        job = subprocess.Popen(argv, env=env, stdout=_STDERR if quiet_stdout else None, stderr=theirs)
    except OSError as error:
        os.close(ours)
        raise CudaviewError(f"cannot run {argv[0]}: {error.strerror}") from error
    finally:
        os.close(theirs)
    finder = _RankFinder(machine, folder)
    with _signals_to(job):
        with open(ours, "rb", buffering=0) as channel:
            errors = _relay_errors(job, channel, finder.look)
        status = job.wait()
    return Ended(128 - status if status < 0 else status, errors, finder.ranks)


def _relay_errors(job: subprocess.Popen[bytes], channel: FileIO, meanwhile: Callable[[], None]) -> bytes:
    """Copies the job's standard error to ours until the job ends, and returns the last of it."""
    kept = bytearray()
    reads_after_end = 0
    while reads_after_end < _MOST_READS_AFTER_END:
        meanwhile()
        has_ended = job.poll() is not None
        if has_ended:
            reads_after_end += 1
        readable, _, _ = select.select([channel], [], [], 0 if has_ended else _TICK)
        if not readable:
            continue
        try:
            data = channel.read(1 << 16)
        except OSError:  # which is how a terminal reports its end
            break
        if not data:
            break
        with contextlib.suppress(OSError):
            sys.stderr.buffer.write(data)
            sys.stderr.buffer.flush()
        kept += data
        del kept[:-KEPT_OUTPUT]
    return bytes(kept)


def pid_in(name: str) -> int | None:
    """Reads the process id from the name of a dump or a pipe."""
    match = re.search(r"\.(\d+)$", name)
    return int(match[1]) if match else None

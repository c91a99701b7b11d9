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
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine
from cudaview.machine.processes import environment_of, rank_in

KEPT_OUTPUT = 8 << 20
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)


class Ended(NamedTuple):
    status: int  # as a shell gives it
    errors: bytes
    ranks: dict[int, int]  # by process id


def _has_the_keyboard() -> bool:
    """Then Ctrl-C has reached the job already, since it is in our process group."""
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
    """A terminal if ours is one, so that the job keeps its colours and progress bars."""
    if not os.isatty(2):
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs, termios.TCSANOW)
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, fcntl.ioctl(2, termios.TIOCGWINSZ, bytes(8)))
    return ours, theirs


def run(machine: Machine, argv: Sequence[str], env: Mapping[str, str], folder: Path, quiet_stdout: bool) -> Ended:
    # After a dump the driver aborts, and a host core could be larger than the disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    ours, theirs = _error_channel()
    kept, ranks, seen, looked = bytearray(), dict[int, int](), set[int | None](), 0.0
    try:
        job = subprocess.Popen(argv, env=env, stdout=2 if quiet_stdout else None, stderr=theirs)
    except OSError as error:
        os.close(ours)
        raise CudaviewError(f"cannot run {argv[0]}: {error.strerror}") from error
    finally:
        os.close(theirs)
    with _signals_to(job), open(ours, "rb", buffering=0) as errors, contextlib.suppress(OSError):  # a terminal's end
        last_turns = 16  # a process that the job left behind may go on writing
        while last_turns:
            # Each process makes its pipe as CUDA starts, and only while it lives can its rank be read.
            if time.monotonic() > looked + 0.1:
                looked, started = time.monotonic(), {pid_in(path.name) for path in folder.glob("pipe.*")} - seen
                seen |= started
                found = {pid: rank_in(environment_of(machine, pid)) for pid in started if pid}
                ranks |= {pid: rank for pid, rank in found.items() if rank is not None}
            has_ended = job.poll() is not None
            if select.select([errors], [], [], 0 if has_ended else 0.1)[0]:
                if not (data := errors.read(1 << 16)):
                    break
                with contextlib.suppress(OSError):
                    sys.stderr.buffer.write(data)
                    sys.stderr.buffer.flush()
                kept += data
                del kept[:-KEPT_OUTPUT]
            last_turns -= has_ended
    with _signals_to(job):
        status = job.wait()
    return Ended(128 - status if status < 0 else status, bytes(kept), ranks)


def pid_in(name: str) -> int | None:
    return int(found[1]) if (found := re.search(r"\.(\d+)$", name)) else None

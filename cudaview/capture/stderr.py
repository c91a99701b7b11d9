"""Keeps a job's standard error and output for the report, where they are files or pipes.

The job writes to a pipe, which a process of its own copies on. A file is not read back, since other jobs may write to
it too. A terminal or a socket is left alone, since nothing can stand in for one.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

_STDOUT, _STDERR = 1, 2
_MOST_RESTARTS = 100
_READ_BACK = 8 << 20  # bytes


class Errors(NamedTuple):
    text: bytes
    dropped: int | None = 0  # bytes that are missing from its middle. None if that is not known.


class Tap:
    """What listens to a job's standard error. This base leaves the streams alone, and keeps nothing."""

    stdout: int | None = None  # what the job is to be given in place of ours
    stderr: int | None = None

    def job_started(self) -> None:
        pass

    def kept(self) -> Errors | None:
        """Gives what was kept, once the job has ended and all that it wrote has been delivered."""
        return None


def tap() -> Tap:
    with contextlib.suppress(OSError, RuntimeError):
        mode = os.fstat(_STDERR).st_mode
        if stat.S_ISREG(mode) or stat.S_ISFIFO(mode):
            return _Copied(_STDERR)
    return Tap()


def output_tap() -> Tap:
    """A program may seek in its output, or map it. So a file stays one, and is read only if it is the job's alone."""
    with contextlib.suppress(OSError, RuntimeError):
        status = os.fstat(_STDOUT)
        if stat.S_ISFIFO(status.st_mode):
            return _Copied(_STDOUT)
        if (
            stat.S_ISREG(status.st_mode)
            and not status.st_size
            and not fcntl.fcntl(_STDOUT, fcntl.F_GETFL) & os.O_APPEND
        ):
            return _ReadBack()
    return Tap()


class _ReadBack(Tap):
    def kept(self) -> Errors | None:
        with contextlib.suppress(OSError), open(f"/proc/self/fd/{_STDOUT}", "rb") as file:
            start = file.seek(max(0, os.fstat(_STDOUT).st_size - _READ_BACK))
            return Errors(file.read(_READ_BACK), start)
        return None


class _Copied(Tap):
    """We hold the pipe's reading end too, so that a copier that is killed costs the job nothing: another is started."""

    def __init__(self, stream: int) -> None:
        self._stream, (self._source, self._sink) = stream, os.pipe()
        self._question, self._asking = os.pipe()
        self._errors: Errors | None = None
        self._keeper = threading.Thread(target=self._keep, args=[self._start()], daemon=True)
        self._keeper.start()
        if stream == _STDERR:
            self.stderr = self._sink
        if os.path.sameopenfile(_STDOUT, stream):  # one pipe for both keeps their order
            self.stdout = self._sink

    def _start(self) -> int:
        """Gives the descriptor that its answer comes on. It has no word of ours, so `pkill cudaview` leaves it be."""
        answer, theirs = os.pipe()
        descriptors = (self._source, self._question, theirs)
        argv = [os.path.realpath(sys.executable), "-I", "-S", "-", "copy-stderr", *map(str, descriptors)]
        try:
            with open(Path(__file__).with_name("copier.py"), "rb") as script:
                # In a session of its own, a kill of the job's group loses no last words.
                self._copier = subprocess.Popen(
                    argv,
                    stdin=script,
                    stdout=subprocess.DEVNULL,
                    stderr=self._stream,
                    pass_fds=descriptors,
                    start_new_session=True,
                    cwd="/",
                )
        finally:
            os.close(theirs)
        return answer

    def _keep(self, answer: int) -> None:
        for restarts in range(_MOST_RESTARTS):
            with open(answer, "rb") as file:
                count, newline, text = file.read().partition(b"\n")
            if newline:
                self._errors = Errors(text, None if restarts else int(count))
                break
            try:
                answer = self._start()
            except OSError:
                break
        os.close(self._source)  # if its reader has gone, the job's next write fails, as it would have

    def job_started(self) -> None:
        os.close(self._sink)

    def kept(self) -> Errors | None:
        os.close(self._asking)
        self._keeper.join()
        return self._errors

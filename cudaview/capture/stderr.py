"""Keeps the end of a job's standard error, where that can be done without the job or its reader noticing.

A file is read back afterwards. A pipe is copied by a process of its own, which lasts as long as its writers.
A terminal or a socket is left alone, since nothing can stand in for one.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import socket
import stat

KEPT = 8 << 20  # bytes
_STDOUT, _STDERR = 1, 2
_CHUNK = 1 << 16


class Tap:
    """This one leaves the streams alone, and keeps nothing."""

    stdout: int | None = None  # what the job is to be given in place of ours
    stderr: int | None = None

    def job_started(self) -> None:
        pass

    def kept(self) -> bytes | None:
        """Called once, when the job has ended. All that it wrote has been delivered when this returns."""
        return None


def tap() -> Tap:
    with contextlib.suppress(OSError):
        status = os.fstat(_STDERR)
        if stat.S_ISREG(status.st_mode):
            return _FileTap(status.st_size)
        if stat.S_ISFIFO(status.st_mode):
            return _PipeTap()
    return Tap()


class _FileTap(Tap):
    def __init__(self, start: int) -> None:
        self._start = start

    def kept(self) -> bytes | None:
        with contextlib.suppress(OSError), open(f"/proc/self/fd/{_STDERR}", "rb") as file:
            file.seek(max(self._start, os.fstat(_STDERR).st_size - KEPT))
            return file.read(KEPT)
        return None


class _PipeTap(Tap):
    def __init__(self) -> None:
        with contextlib.ExitStack() as only_the_copiers:
            self._control, theirs = socket.socketpair()
            source, self.stderr = os.pipe()
            only_the_copiers.enter_context(theirs)
            only_the_copiers.callback(os.close, source)
            if os.fork() == 0:
                try:
                    _detach(keep=(_STDERR, source, theirs.fileno()))
                    _Copier(source, theirs).run()
                finally:
                    os._exit(0)
        if os.path.sameopenfile(_STDOUT, _STDERR):  # one pipe for both keeps their order
            self.stdout = self.stderr

    def job_started(self) -> None:
        if self.stderr is not None:
            os.close(self.stderr)

    def kept(self) -> bytes | None:
        with contextlib.suppress(OSError), self._control, self._control.makefile("rb") as answer:
            self._control.shutdown(socket.SHUT_WR)
            return answer.read()
        return None


def _detach(keep: tuple[int, ...]) -> None:
    """Leaves the job's group, so that a kill loses no last words, and holds nothing open that the job closes."""
    os.setsid()
    for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {*keep}:
        with contextlib.suppress(OSError):
            os.close(descriptor)


class _Copier:
    """Copies until the last writer or the reader has gone. It sends what it has kept when `control` is shut."""

    def __init__(self, source: int, control: socket.socket) -> None:
        self._source, self._control = source, control
        self._kept = bytearray()
        self._is_open = True

    def run(self) -> None:
        waiting = select.poll()
        waiting.register(self._source, select.POLLIN)
        waiting.register(self._control, select.POLLIN)
        waiting.register(_STDERR, 0)  # it still tells when its reader has gone
        while self._is_open:
            ready = dict(waiting.poll())
            if _STDERR in ready:
                break
            if self._control.fileno() in ready:
                waiting.unregister(self._control)
                if self._source in ready:
                    self._copy(fcntl.fcntl(self._source, fcntl.F_GETPIPE_SZ))  # all that the pipe can hold
                self._answer()
            else:
                self._copy(_CHUNK)
        os.close(self._source)  # the job's next write fails, as it would have
        self._answer()

    def _copy(self, most: int) -> None:
        data = memoryview(os.read(self._source, most))
        self._is_open = bool(data)
        self._kept += data
        del self._kept[:-KEPT]
        while data and self._is_open:
            try:
                data = data[os.write(_STDERR, data) :]
            except BlockingIOError:  # another program has made the pipe so
                select.select([], [_STDERR], [])
            except BrokenPipeError:
                self._is_open = False

    def _answer(self) -> None:
        with contextlib.suppress(OSError), self._control:
            self._control.sendall(self._kept)

"""Decides when `catch` looks at its job. It is cheap, and loads the rest only for a job that runs long enough."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from cudaview.machine.base import Machine

if TYPE_CHECKING:
    from cudaview.capture.standstill import Standstill

STANDSTILL = "standstill.json"
_POLL = 2.0  # seconds
_MOST_EXTRA, _ONE_MORE_EVERY = 4, 60.0  # looks beside the regular ones; seconds
_GRACE = 30.0  # seconds between SIGTERM and SIGKILL, as Slurm gives
_REDIRECT = re.compile(r".*/attempt_(\d+)/\d+/std(?:out|err)\.log")


class Notes:
    def __init__(self, machine: Machine, folder: Path, every: float, stall: float) -> None:
        self._machine, self._folder, self._stall = machine, folder, stall
        self._every = min(every or stall, stall / 3) if stall else every
        self._over, self._lock = threading.Event(), threading.Lock()
        self._wakes: dict[int, list[int]] = {}  # the last three counts of each process
        self._redirects: dict[str, int] = {}  # torchrun's files, each with its attempt
        self.standstill: Standstill | None = None
        self.has_ended_job = False

    def start(self, job: int) -> None:
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=self._run, args=[job], daemon=True).start()

    def stop(self) -> None:
        """Waits only if the job is being ended."""
        self._over.set()
        with self._lock:
            pass

    @property
    def redirects(self) -> list[str]:
        last = max(self._redirects.values(), default=0)
        return sorted(path for path, attempt in [*self._redirects.items()] if attempt == last)

    def _run(self, job: int) -> None:
        due, extra, pause = time.monotonic() + self._every, float(_MOST_EXTRA), min(1.0, self._every or 1.0)
        while not self._over.wait(pause):
            with contextlib.suppress(Exception):  # nothing that goes wrong here may cost the job
                extra = min(_MOST_EXTRA, extra + pause / _ONE_MORE_EVERY)
                is_early = self._has_changed_pace(job) and extra >= 1 and time.monotonic() < due
                if self._every and (is_early or time.monotonic() >= due):
                    extra, due = extra - is_early, time.monotonic() + self._every
                    due = min(due, time.monotonic() + self._look(job))
            pause = min(_POLL, max(0.1, due - time.monotonic())) if self._every else _POLL

    def _has_changed_pace(self, job: int) -> bool:
        """Tells whether a process has just gone quiet or woken. A hang may end before the next regular look."""
        counts = {pid: count for pid in tree_of(job) if (count := _wakes(pid)) is not None}
        for pid in counts.keys() - {pid for pid, earlier in self._wakes.items() if len(earlier) > 1}:
            for descriptor in (1, 2):
                with contextlib.suppress(OSError):
                    if redirect := _REDIRECT.fullmatch(os.readlink(f"/proc/{pid}/fd/{descriptor}")):
                        self._redirects[redirect[0]] = int(redirect[1])
        self._wakes = {pid: [*self._wakes.get(pid, ())[-2:], count] for pid, count in counts.items()}
        is_still = bool(self.standstill and self.standstill.seconds)
        whole = (each for each in self._wakes.values() if len(each) == 3)
        return any(first == then != now if is_still else first != then == now for first, then, now in whole)

    def _look(self, job: int) -> float:
        """Gives the seconds after which another look is wanted."""
        from cudaview.capture.standstill import Standstill

        self.standstill = still = self.standstill or Standstill(self._machine, self._folder / STANDSTILL, job)
        wanted = still.look(set(self._wakes))
        if self._stall and still.has_stalled_for(self._stall):
            still.last_look()
        with self._lock:
            if not self._over.is_set():
                still.save()
                if self._stall and still.has_stalled_for(self._stall):
                    self.has_ended_job = True
                    _end(job)
        return wanted or self._every


def tree_of(pid: int, of_all_threads: bool = False) -> list[int]:
    children = []
    with contextlib.suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task") if of_all_threads else [pid]:
            with contextlib.suppress(OSError):
                children += Path(f"/proc/{pid}/task/{task}/children").read_text().split()
    return [pid, *(each for child in children for each in tree_of(int(child), of_all_threads))]


def _wakes(pid: int) -> int | None:
    with contextlib.suppress(OSError):
        match = re.search(rb"\nvoluntary_ctxt_switches:\s+(\d+)", Path(f"/proc/{pid}/status").read_bytes())
        return int(match[1]) if match else None
    return None


def _birth(pid: int) -> bytes:
    """Tells a process from a later one with its id. Empty for one that has ended."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
        return b"" if fields[0] in (b"Z", b"X") else fields[19]
    return b""


def _end(job: int) -> None:
    """Ends the whole tree, as a scheduler would. A launcher's workers may be in sessions of their own."""
    births = {pid: birth for pid in tree_of(job, of_all_threads=True) if (birth := _birth(pid))}

    def send(number: int) -> bool:
        living = [pid for pid, birth in births.items() if _birth(pid) == birth]
        for pid in living:
            with contextlib.suppress(OSError):
                os.kill(pid, number)
        return bool(living)

    deadline = time.monotonic() + _GRACE
    send(signal.SIGTERM)
    send(signal.SIGCONT)
    while send(0) and time.monotonic() < deadline:
        time.sleep(0.05)
    send(signal.SIGKILL)

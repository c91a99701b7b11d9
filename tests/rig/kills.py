"""Kills cuda-gdb, py-spy or cudaview at a seeded moment of a command, and sees whether the job runs on."""

from __future__ import annotations

import contextlib
import os
import random
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tests.rig import toolchain

CUDAVIEW = (sys.executable, "-m", "cudaview")
PATIENCE = 60  # seconds
# Each command, with each program that it runs.
PAIRS = [
    ("snap --attach", "cuda-gdb"),
    ("snap --attach", "cudaview"),
    ("snap", "py-spy"),
    ("catch", "cudaview"),
    ("snap --attach", "py-spy"),
    ("snap", "cudaview"),
    ("catch", "py-spy"),
]


class Job:
    """A running `answering.py`, perhaps under some prefix."""

    def __init__(self, process: subprocess.Popen) -> None:
        self.process, self.pid = process, int(process.stdout.readline())

    def tell(self, line: str) -> None:
        self.process.stdin.write(f"{line}\n".encode())

    def answer(self) -> str:
        is_ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
        return self.process.stdout.readline().decode().strip() if is_ready else ""

    def runs_on(self) -> bool:
        """Waits until nothing traces it, since a debugger would hide a breakpoint that has been left."""
        deadline = time.monotonic() + PATIENCE
        try:
            while "TracerPid:\t0" not in Path(f"/proc/{self.pid}/status").read_text() and time.monotonic() < deadline:
                time.sleep(0.01)
            self.tell("go on")
        except OSError:
            return False
        return self.answer().startswith("signals")


@contextlib.contextmanager
def answering(folder: Path, *prefix: str, **env: str) -> Iterator[Job]:
    cubin = toolchain.compile_cubin(toolchain.ROOT / "examples/spin.cu")
    argv = [*prefix, sys.executable, toolchain.KERNELS / "answering.py", toolchain.mock_driver(), cubin]
    with open(folder / "job.err", "ab") as errors:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        with subprocess.Popen(argv, cwd=folder, env=os.environ | env, bufsize=0, **pipes) as process:
            job = Job(process)
            try:
                yield job
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(job.pid, signal.SIGKILL)


def _named(name: str, root: int) -> list[int]:
    """The processes of some program among those that `root` has started."""
    family, found = [root], []
    for pid in family:
        with contextlib.suppress(OSError):
            for task in Path(f"/proc/{pid}/task").iterdir():
                family += map(int, (task / "children").read_text().split())
            if os.readlink(f"/proc/{pid}/exe").rpartition("/")[2].startswith(name):
                found.append(pid)
    return found


def _kill_after(seconds: float, victim: str, command: subprocess.Popen, until_it_ends: bool) -> tuple[float, bool]:
    """Counts only the time in which there is a victim. Gives that time, and whether one was killed."""
    lived, last, has_been = 0.0, time.monotonic(), False
    deadline = last + 5  # py-spy can come and go between two looks
    while command.poll() is None and (
        until_it_ends or (_named("py-spy", command.pid) if has_been else last < deadline)
    ):
        victims = [command.pid] if victim == "cudaview" else _named(victim, command.pid)
        has_been = has_been or (not until_it_ends and bool(_named("py-spy", command.pid)))
        lived, last = lived + (time.monotonic() - last) * bool(victims), time.monotonic()
        if victims and lived >= seconds:
            with contextlib.suppress(ProcessLookupError):
                os.kill(victims[0], signal.SIGKILL)
                return lived, True
        time.sleep(0.001)
    return lived, False


class Outcome(NamedTuple):
    lived: float  # seconds for which the victim ran
    was_killed: bool
    job_runs_on: bool
    said: str


def attempt(command: str, victim: str, seconds: float, gdb: str, folder: Path) -> Outcome:
    if command == "catch":  # the time that counts is from a dump's start until the stack has been read
        with answering(folder, *CUDAVIEW, "catch") as job:
            job.tell("dump")
            lived, was_killed = _kill_after(seconds, victim, job.process, until_it_ends=False)
            return Outcome(lived, was_killed, bool(job.answer()) and job.runs_on(), "")
    with answering(folder) as job, open(folder / "snap.out", "w+") as said:
        argv = [*CUDAVIEW, *command.split(), "--gdb", gdb, str(job.pid)]
        with subprocess.Popen(argv, stdout=said, stderr=said, cwd=folder) as snap:
            lived, was_killed = _kill_after(seconds, victim, snap, until_it_ends=True)
        return Outcome(lived, was_killed, job.runs_on(), Path(said.name).read_text())


def kills(command: str, victim: str, seeds: range, gdb: str, folder: Path) -> Iterator[Outcome]:
    """A run with no kill first shows how long the victim lives. A moment that comes too late is halved."""
    span = attempt(command, victim, float("inf"), gdb, folder).lived
    for seed in seeds:
        seconds = random.Random(seed).uniform(0, span)
        for _ in range(8):
            outcome = attempt(command, victim, seconds, gdb, folder)
            if outcome.was_killed or not outcome.job_runs_on:
                break
            seconds /= 2
        yield outcome

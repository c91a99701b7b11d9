"""Leads from a script to each of its processes that uses CUDA, one after another.

cuda-gdb cannot follow every fork: while several processes run under it, it misses kernels and can crash them. So the
script's children run free, until one comes to a gate. That one is attached to, and the script is held until it ends.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import posixpath
import re
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from cudaview.catalogue import known
from cudaview.errors import CommandError
from cudaview.guard import programs
from cudaview.machine.base import Machine
from cudaview.machine.gate import Gate
from cudaview.mi import control, inferiors
from cudaview.mi.controller import Controller
from cudaview.model.claims import seen
from cudaview.model.facts import programs as facts
from cudaview.model.facts.common import Quoted
from cudaview.model.findings import Finding, Severity
from cudaview.model.launchers import is_shell, starts_workers
from cudaview.model.snapshot import Phase
from cudaview.model.stops import Reason, Stop
from cudaview.session.debugger.detours import Onward
from cudaview.session.state.sources import Sources
from cudaview.session.state.tracker import Tracker

_LAUNCHER = 1  # its inferior
_SETTLING = 2.0  # seconds in which a shell starts the rest of a pipeline, and begins to wait
# The driver is loaded at the first CUDA call. A program from nvcc needs one of the others before its main.
_EARLY = ("libstdc++.so.6", "libcudart.so.11.0", "libcudart.so.12", "libcudart.so.13")


class Launcher:
    def __init__(self, mi: Controller, machine: Machine, tracker: Tracker, sources: Sources, pids: Mapping[int, int]):
        # `pids` is kept up to date with the live processes, by inferior.
        self._mi, self._machine, self._tracker, self._sources, self._pids = mi, machine, tracker, sources, pids
        self.folder = f"{machine.scratch()}/gates-{os.urandom(4).hex()}"
        self._driver = Gate(machine, self.folder, "driver", ["libcuda.so.1"])
        self._early = Gate(machine, self.folder, "early", _EARLY)
        self._version: tuple[int, ...] = ()
        self._one_at_a_time = asyncio.Lock()
        self._arriving: int | None = None  # the id of a child that waits to be attached to
        self._has_attached = asyncio.Event()
        self._child: int | None = None  # the inferior of the one that is being debugged
        self._may_hold = self._has_seen_cuda = self._has_failed = False

    async def start(self, version: tuple[int, ...]) -> None:
        self._version = version
        await asyncio.to_thread(self._machine.run, ["mkdir", self.folder])
        for gate in (self._driver, self._early):
            await asyncio.to_thread(gate.build)
            self._tracker.spawn(self._keep(gate))

    def end_child(self) -> None:
        """Ends the launcher's child, from which cuda-gdb would only detach."""
        if self._child in self._pids and not self._machine.lost:
            self._machine.signal(self._pids[self._child or 0], "KILL")

    # At a gate

    async def _keep(self, gate: Gate) -> None:
        with contextlib.suppress(EOFError, CommandError):  # the link is lost, which is reported as such
            while True:
                async with gate.next_arrivals() as pids, self._one_at_a_time:
                    for pid in pids:
                        await self._meet(pid, gate)

    async def _meet(self, pid: int, gate: Gate) -> None:
        if self._child or not await asyncio.to_thread(self._uses_cuda, pid, gate):
            return
        self._has_seen_cuda = True
        await self._for_both(Gate.leave_open)
        # A launcher that the user has stopped keeps its child waiting.
        await self._tracker.until(lambda now: now.phase is not Phase.STOPPED)
        if pid not in self._pids.values() and _LAUNCHER in self._pids:
            self._may_hold = await asyncio.to_thread(_only_waits_for, self._machine, self._pids[_LAUNCHER], pid)
            self._arriving = pid
            self._has_attached.clear()
            if self._pids:
                await control.interrupt(self._mi)
                await self._has_attached.wait()

    def _uses_cuda(self, pid: int, gate: Gate) -> bool:
        path = _program_of(self._machine, pid)
        if gate is self._driver:
            return not posixpath.basename(path).startswith("nvidia-")  # which only asks for its version
        return bool(programs.images(self._machine, path))

    async def _for_both(self, change: Callable[[Gate], None]) -> None:
        await asyncio.gather(*(asyncio.to_thread(change, gate) for gate in (self._driver, self._early)))

    # At a stop

    def claims(self, stop: Stop) -> bool:
        return stop.ended or (self._arriving is not None and stop.reason is Reason.INTERRUPT)

    async def take(self, stop: Stop) -> Stop | Onward:
        if stop.ended:
            self._has_attached.set()
            return await self._after_an_end(stop)
        pid, self._arriving = self._arriving or 0, None
        try:
            await self._switch_to(pid)
        finally:
            self._has_attached.set()
        return Onward()

    async def _switch_to(self, pid: int) -> None:
        machine = self._machine
        command = (await asyncio.to_thread(machine.text, f"/proc/{pid}/cmdline")).split("\0")
        inferior = await inferiors.add(self._mi)
        try:
            complaint = await control.attach(self._mi, pid, self._version)
        except CommandError as error:
            complaint = str(error)
        if inferior not in self._pids:
            self._tracker.note(known("attach-failed", seen(Quoted(complaint[:400]))))
            await inferiors.select(self._mi, _LAUNCHER)
            return
        self._child, self._tracker.pid = inferior, pid
        self._sources.program_is(await asyncio.to_thread(_program_of, machine, pid))
        if starter := starts_workers(command):
            self._tracker.note(known("kernels-in-child-process", seen(facts.StartsWorkers(starter))))
        if not self._may_hold:
            await inferiors.let_go(self._mi, _LAUNCHER)
            await inferiors.select(self._mi, inferior)
            followed = facts.ChildFollowed(pid, posixpath.basename(command[0]))
            self._tracker.note(Finding("launcher-let-go", Severity.WARNING, followed, advice=(facts.DebugEveryRank(),)))

    async def _after_an_end(self, stop: Stop) -> Stop | Onward:
        # A script often goes on after a crash, and ends well.
        if self._child and _LAUNCHER in self._pids:
            self._child = None
            if stop.exit_code != 0:
                self._has_failed, failed = True, facts.ChildFailed(stop.exit_code, stop.signal)
                self._tracker.note(Finding("child-failed", Severity.WARNING, failed))
            await self._for_both(Gate.shut)
            await inferiors.select(self._mi, _LAUNCHER)
            return Onward()
        if not self._has_seen_cuda:
            self._tracker.note(known("no-child-used-cuda"))
        return replace(stop, child_failed=self._has_failed)


def _program_of(machine: Machine, pid: int) -> str:
    return machine.links(f"/proc/{pid}/exe").get(f"/proc/{pid}/exe", "")


def _only_waits_for(machine: Machine, launcher: int, child: int) -> bool:
    """Whether it is a shell in wait4, whose number is 61 on x86-64 and 260 on Arm, with nothing more to start."""
    ignored = re.search(r"SigIgn:\s*(\w+)", machine.text(f"/proc/{child}/status"))
    is_in_background = not ignored or int(ignored[1], 16) >> (signal.SIGINT - 1) & 1  # as `&` leaves it
    if is_in_background or not is_shell(_program_of(machine, launcher)):
        return False
    deadline = time.monotonic() + _SETTLING
    while machine.text(f"/proc/{launcher}/syscall").partition(" ")[0] not in ("61", "260"):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True

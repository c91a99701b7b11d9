"""Follows a job under `catch` from one look to the next, and keeps the last time that it stood still."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from cudaview.analysis.jobs.pace import Pace, judged
from cudaview.capture import records, sampling
from cudaview.capture.watch import Watch
from cudaview.machine import ranks as finding
from cudaview.machine.activity import Activity, activity_of
from cudaview.machine.base import Machine
from cudaview.machine.local import private
from cudaview.machine.ranks import Rank
from cudaview.model.hosts import HostProcess, Part, Unread

_RATE = 20  # samples in a second
_WORTH_KEEPING = 2.5  # seconds
_HARDLY = 0.02  # of a core


class Standstill:
    def __init__(self, machine: Machine, path: Path, job: int) -> None:
        self._machine, self._path, self._job = machine, path, job
        self._watch, self._tree = Watch(machine, _RATE), set[int]()
        self._members: list[Rank] = []
        self._is_stalled = False
        self._quiet: tuple[float, dict[int, Activity]] = (0, {})  # since when, for ranks that have no stacks
        self.seconds = 0.0  # for which it has stood still now
        self.kept: Sequence[HostProcess] = ()
        self.kept_for = 0.0

    def look(self, tree: set[int]) -> float:
        """Gives the seconds until the next look, if the job stands still. `tree` is its processes."""
        if tree != self._tree:
            self._tree = tree
            self._members = sampling.members_of(self._machine, finding.find(self._machine, [self._job]), [self._job])
        self._watch.add(member for member in self._members if member.part is Part.RANK or self.seconds)
        self._watch.look()
        processes = self._watch.processes()
        processes += sampling.gone(processes, self._members, [self._job])
        if not (job := judged(processes)):
            return self._start_again() if _gone(processes) else self._without_stacks(processes)
        # A parent or a worker may be why every rank rests or stays, and is not watched until then.
        has_more = len(self._members) > len(processes) and all(each.stays for each in job.ranks)
        self._is_stalled = job.pace is Pace.STILL
        if self._is_stalled or job.held:
            self._keep(processes, job.seconds)
        elif has_more and not self.seconds:
            self.seconds = 1
        elif not (job.pace is Pace.IDLE and self.seconds):
            if not _gone(processes) and not any(each.stays and each.sleeps for each in job.ranks):
                self.kept, self.kept_for = (), 0
            return self._start_again()
        else:
            self._watch.start_again()
            return 0
        return self.seconds

    def _start_again(self) -> float:
        self.seconds, self._is_stalled = 0, False
        self._watch.start_again()
        return 0

    def _keep(self, processes: Sequence[HostProcess], seconds: float) -> None:
        self.seconds = max(1, seconds)
        # As a hang ends, the ranks that waited are the first to go.
        if seconds >= _WORTH_KEEPING and not (self.kept and _gone(processes) > _gone(self.kept)):
            self.kept, self.kept_for = processes, seconds

    def _without_stacks(self, processes: Sequence[HostProcess]) -> float:
        """Goes by the kernel's counts alone, which cannot tell who waits for whom."""
        now = activity_of(self._machine, self._tree)
        since, before = self._quiet
        seconds = time.time() - since

        def is_quiet(pid: int) -> bool:
            ours, theirs = (each[pid].threads for each in (now, before))
            cpu = sum(counts.cpu for counts in ours.values()) - sum(counts.cpu for counts in theirs.values())
            is_rank = any(process.pid == pid for process in processes)
            return cpu < _HARDLY * seconds and not (is_rank and ours.get(pid) != theirs.get(pid))

        self._is_stalled = bool(now) and now.keys() == before.keys() and all(map(is_quiet, now))
        if not self._is_stalled:
            self._quiet, self.seconds, self.kept, self.kept_for = (time.time(), now), 0, (), 0
            return 0
        self.seconds = self.kept_for = seconds
        self.kept = [msgspec.structs.replace(each, quiet_for=round(seconds, 1)) for each in processes]
        return 0

    def has_stalled_for(self, seconds: float) -> bool:
        return self._is_stalled and self.seconds >= seconds and bool(self.kept)

    def last_look(self) -> None:
        """Adds native frames, and has the flight records written."""
        asked = [rank for rank in self._members if rank.rank is not None and rank.part is Part.RANK]
        has_records = [records.ask(self._machine, rank.pid, rank.rank or 0, rank.env) for rank in asked]
        self.kept = sampling.with_reasons(self._machine, self.kept, self._members, pausing=True)
        time.sleep(2 * any(has_records))  # PyTorch looks at its pipe once a second

    def save(self) -> None:
        """Keeps it as a report, for the case that `catch` is killed with its job."""
        if not self.kept:
            self._path.unlink(missing_ok=True)
            return
        report = {"schema": 1, "findings": [], "time": time.time(), "processes": self.kept}
        with open(draft := self._path.with_name(f".{self._path.name}"), "wb", opener=private) as file:
            file.write(msgspec.json.encode(report))
        os.replace(draft, self._path)


def _gone(processes: Sequence[HostProcess]) -> int:
    return sum(process.unread is Unread.GONE and process.part is Part.RANK for process in processes)

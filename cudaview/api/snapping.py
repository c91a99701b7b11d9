"""Looks at a running job: its ranks' stacks, flight records and GPUs."""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from cudaview.analysis.hosts import stacks, story
from cudaview.api.explaining import explain_paths
from cudaview.api.inputs import Options
from cudaview.api.jobs import read_record
from cudaview.capture import absence, sampling
from cudaview.capture.trigger import Trigger, pull_all
from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine
from cudaview.machine.ranks import Rank
from cudaview.model.claims import seen
from cudaview.model.facts import hosts as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.hosts import HostProcess, Unread
from cudaview.report.report import Report


class Snapshot:
    """It is taken in steps, so that the user can be asked before one that ends the job."""

    def __init__(self, machine: Machine, ranks: Sequence[Rank], options: Options) -> None:
        self._machine, self._ranks, self._options = machine, ranks, options
        self._time = time.time()
        self._processes = {process.pid: process for process in sampling.sampled(machine, ranks, read_record)}
        self._of_gpus = Report([])
        self._failures: dict[int, Finding] = {}  # by process id
        self._unanswered: list[Finding] = []

    def triggers(self) -> list[Trigger]:
        """Those of the ranks that can be asked for a dump."""
        found = []
        for rank in self._ranks:
            with contextlib.suppress(CudaviewError):
                found.append(Trigger(self._machine, rank))
        return found

    @property
    def has_read_no_gpu(self) -> bool:
        return all(rank.pid in self._failures for rank in self._ranks if rank.has_cuda)

    def attach(self, debugger: str) -> None:
        """cuda-gdb also gives the stack of a rank that is not Python."""
        stackless = (Unread.NOT_PYTHON, Unread.NO_TOOL, Unread.FAILED)
        wanted = [rank for rank in self._ranks if rank.has_cuda or self._processes[rank.pid].unread in stackless]
        wanted = [rank for rank in wanted if not rank.in_kernel]
        if not wanted:
            return
        from cudaview.analysis.hosts.gpus import LiveRank, together
        from cudaview.api import attaching

        looks = attaching.look_at(self._machine, wanted, debugger, self._options.source_map)
        live = []
        for rank, look in zip(wanted, looks, strict=True):
            if look.failure:
                self._failures[rank.pid] = look.failure
            self._processes[rank.pid] = stacks.with_native(self._processes[rank.pid], look.stacks)
            if look.diagnosis:
                live.append(LiveRank(self._processes[rank.pid], look.diagnosis))
        gpus = together(live)
        self._of_gpus = Report(gpus.findings, gpus.groups, waits=gpus.waits)
        self._processes |= {process.pid: process for process in gpus.processes}

    def dump(self, triggers: Sequence[Trigger], written: Callable[[Trigger, str], None]) -> None:
        from cudaview.capture.waiting import once_whole  # NumPy is slow to import

        files, writers = pull_all(self._machine, triggers), {}
        for trigger, path in files.items():
            rank = trigger.rank if trigger.is_under_catch and ".rank" not in path[-12:] else None
            whole = once_whole(self._machine, path, rank)
            written(trigger, whole)
            writers[whole] = self._processes[trigger.pid]
            self._failures.pop(trigger.pid, None)
        if writers:
            self._of_gpus = explain_paths(self._machine, list(writers), self._options._replace(writers=writers))
        self._unanswered = [absence.no_answer(trigger.pid) for trigger in triggers if trigger not in files]
        for process in writers.values():
            unread = None if process.unread is Unread.NOT_PYTHON else process.unread
            collective = _collective_of(process, self._of_gpus.findings)
            self._processes[process.pid] = structs.replace(process, unread=unread, collective=collective)

    def report(self, may_dump: Sequence[Trigger] = ()) -> Report:
        processes = list(self._processes.values())
        unread = _gpus_unread(self._processes, self._failures, may_dump)
        findings = story.told([*self._of_gpus.findings, *self._unanswered, *unread], processes)
        return replace(self._of_gpus, findings=findings, processes=processes, time=self._time)


def _collective_of(process: HostProcess, findings: Sequence[Finding]) -> str | None:
    own = {finding.id: finding for finding in findings if process.rank in finding.ranks}
    if "waiting-in-collective" in own:
        return own["waiting-in-collective"].kernel
    return "" if "no-exception" in own else None


def _gpus_unread(
    processes: Mapping[int, HostProcess], failures: Mapping[int, Finding], may_dump: Sequence[Trigger]
) -> Iterator[Finding]:
    alike = defaultdict(list)
    for pid, failure in failures.items():
        if processes[pid].collective is None:  # or else it has no GPU, and its stack's absence is told of
            alike[failure.id].append(pid)
    for pids in alike.values():
        failure, who = failures[pids[0]], stacks.who(processes[pid] for pid in pids)
        dumpable = tuple(trigger.pid for trigger in may_dump if trigger.pid in pids)
        advice = (*failure.advice, facts.DumpInstead(dumpable)) if dumpable else failure.advice
        claims = (seen(failure.what), *failure.claims)
        yield Finding("gpu-not-read", Severity.WARNING, facts.GpuUnread(who), claims, advice, ranks=who.ranks)

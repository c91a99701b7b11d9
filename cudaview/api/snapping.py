"""Looks at a running job: its ranks' stacks, flight records and GPUs."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from cudaview.analysis.jobs import gpus, stacks
from cudaview.analysis.jobs.joining import joined
from cudaview.analysis.jobs.merging import merged
from cudaview.analysis.jobs.pace import Pace, judged
from cudaview.analysis.jobs.rules import name_of, who
from cudaview.api import ticket
from cudaview.api.explaining import explain_paths
from cudaview.api.jobs import read_record
from cudaview.api.options import Options
from cudaview.capture import absence, ras, sampling
from cudaview.capture.trigger import Trigger, pull_all
from cudaview.errors import CudaviewError
from cudaview.guard.suggestions import cudaview_on
from cudaview.machine.base import Machine
from cudaview.machine.driver import mps_pipe
from cudaview.machine.ranks import Rank
from cudaview.model import secrets
from cudaview.model.claims import Advice, derived, seen
from cudaview.model.facts import hosts as facts
from cudaview.model.findings import Conclusions, Finding, Severity, worst_first
from cudaview.model.hosts import HostProcess, Unread
from cudaview.model.unread import UnreadInput
from cudaview.report.report import Report
from cudaview.report.wording.hosts import why_unread
from cudaview.report.words import summary


def _unchanged(*reports: str) -> list[HostProcess]:
    """Gives what two reports of RAS agree on. The ranks of a job that moves are behind each other all the time."""
    from cudaview.analysis.logs.stacks import processes_in
    from cudaview.logs.reader import read

    before, after = (processes_in(read([report.encode()])) for report in reports)
    return after if before == after else [process for process in after if process.is_silent and process in before]


class Snap:
    """One run of `snap`. It reads the host at once, which harms nothing. `attach` and `dump` each have a cost."""

    def __init__(
        self, machine: Machine, ranks: Sequence[Rank], options: Options, tops: Sequence[int], seconds: float
    ) -> None:
        self._machine, self._ranks, self._options = machine, ranks, options
        self._time = time.time()
        for rank in ranks:
            secrets.remember(rank.command.split(), rank.env)
        first = list[str]()
        sampled, unanswered = sampling.watched(
            machine, ranks, tops, seconds, read_record, lambda: first.append(ras.ask(machine, ranks))
        )
        self._processes = {process.pid: process for process in sampled if process.pid}
        self._others = [process for process in sampled if not process.pid]
        job = judged(sampled)
        self._moves = bool(job and job.pace is not Pace.STILL and not job.held)
        if any(first) and not self._moves:
            self._others += _unchanged(first[0], ras.ask(machine, ranks))
        self._of_gpus: list[Conclusions] = []
        self._tried: set[int] = set()  # the processes whose GPU was asked for
        self._failures: dict[int, Finding] = {}  # by process id
        self._effects: list[Finding] = []
        self._unread = [self._unread_of(pid, "it wrote no flight record when asked") for pid in unanswered]
        self._triggers: list[Trigger] = []
        self._no_triggers: dict[int, str] = {}  # why, by process id
        for rank in ranks:
            try:
                self._triggers.append(Trigger(machine, rank))
            except CudaviewError as error:
                self._no_triggers[rank.pid] = str(error)

    def _unread_of(self, pid: int, why: str) -> UnreadInput:
        process = self._processes[pid]
        rank = "" if process.rank is None else f" (rank {process.rank})"
        return UnreadInput(f"process {pid}{rank} on {process.host}", why)

    def attach(self, debugger: str) -> None:
        """Reads the GPUs with cuda-gdb, which also gives the stack of a rank that is not Python."""
        stackless = (Unread.NOT_PYTHON, Unread.NO_TOOL, Unread.FAILED)
        wanted = [rank for rank in self._ranks if rank.has_cuda or self._processes[rank.pid].unread in stackless]
        stuck = Finding("rank-in-kernel", Severity.WARNING, facts.CannotBeStopped())
        self._failures |= {rank.pid: stuck for rank in wanted if rank.in_kernel}
        self._tried |= {rank.pid for rank in wanted}
        if not (wanted := [rank for rank in wanted if not rank.in_kernel]):
            return
        from cudaview.api import attaching

        for visit in attaching.look_at(self._machine, wanted, debugger, self._options.source_map):
            pid, rank = visit.rank.pid, visit.rank.rank
            if visit.failure:
                self._failures[pid] = visit.failure
            self._effects += [replace(effect, ranks=() if rank is None else (rank,)) for effect in visit.effects]
            self._processes[pid] = stacks.with_native(self._processes[pid], visit.stacks)
            if visit.diagnosis:
                found = gpus.of_process(visit.diagnosis, self._processes[pid])
                (self._processes[pid],) = found.processes
                self._of_gpus.append(replace(found, processes=()))
                self._unread += [self._unread_of(pid, summary(gap)) for gap in visit.diagnosis.gaps]

    def dump(self, written: Callable[[Trigger, str], None]) -> bool:
        """Asks for dumps, which usually ends the job. Says whether any process could be asked."""
        from cudaview.capture.waiting import once_whole  # NumPy is slow to import

        refusing = [
            rank.pid for rank in self._ranks if rank.pid in self._no_triggers and (rank.has_cuda or not self._triggers)
        ]
        self._effects += [absence.cannot_be_asked(pid, self._no_triggers[pid]) for pid in refusing]
        if not self._triggers:
            return False
        files, writers = pull_all(self._machine, self._triggers), {}
        for trigger, path in files.items():
            rank = trigger.rank if trigger.is_under_catch and ".rank" not in path[-12:] else None
            whole = once_whole(self._machine, path, rank)
            written(trigger, whole)
            writers[whole] = self._processes[trigger.pid]
        if writers:
            found = explain_paths(self._machine, list(writers), self._options._replace(writers=writers))
            self._of_gpus = [replace(found, processes=())]
            self._unread += found.unread
            for process in found.processes:
                unread = None if process.unread is Unread.NOT_PYTHON else process.unread
                self._processes[process.pid] = structs.replace(process, unread=unread)
        self._effects += [absence.no_answer(trigger.pid) for trigger in self._triggers if trigger not in files]
        self._tried |= {trigger.pid for trigger in self._triggers}
        return True

    def report(self) -> Report:
        processes = list(self._processes.values())
        ours = Conclusions([*self._failed(), *(() if self._moves else self._not_tried())])
        found = merged([*self._of_gpus, Conclusions(processes=processes)], replace(ours, processes=self._others))
        found = replace(found, findings=worst_first([*joined((), self._effects), *found.findings]))
        unread = [self._unread_of(pid, summary(failure)) for pid, failure in self._failures.items()]
        unread += [
            self._unread_of(process.pid, f"there is no stack, since {why_unread(process.unread)}")
            for process in processes
            if process.unread and process.pid not in self._failures
        ]
        job = ticket.job_facts(self._machine, self._ranks[0].command, processes, began=0)
        report = Report(**vars(found), time=self._time, job=job)
        return report.with_unread([*unread, *self._unread])

    def _who(self, pids: Iterable[int]) -> facts.Who:
        return who(name_of(self._processes[pid]) for pid in pids)

    def _dump_advice(self, pids: Sequence[int]) -> tuple[Advice, ...]:
        triggers = [trigger for trigger in self._triggers if trigger.pid in pids]
        if not triggers:
            return ()
        command = cudaview_on(self._machine, "snap", "--yes", *(str(trigger.pid) for trigger in triggers))
        under_mps = bool(mps_pipe(self._machine, self._machine.environ))
        return (facts.DumpInstead(command, any(trigger.ends_the_job for trigger in triggers), under_mps),)

    def _failed(self) -> Iterator[Finding]:
        """Tells of the GPUs that cuda-gdb could not read."""
        alike = defaultdict(list)
        for rank in self._ranks:
            if rank.has_cuda and rank.pid in self._failures:
                alike[self._failures[rank.pid].id].append(rank.pid)
        for pids in alike.values():
            failure, whose = self._failures[pids[0]], self._who(pids)
            # An attach that began has switched the dumps off.
            is_untouched = not any(effect.id == "attach-stops-dumps" for effect in self._effects)
            advice = (*failure.advice, *(self._dump_advice(pids) if is_untouched else ()))
            claims = (seen(facts.Because(failure.what)), *failure.claims)
            what = facts.GpuUnread(whose, in_part=all(self._processes[pid].collective is not None for pid in pids))
            yield Finding("gpu-not-read", Severity.WARNING, what, claims, advice, ranks=whose.ranks)

    def _not_tried(self) -> Iterator[Finding]:
        """Says what a look at the GPU would add and cost, where the host may only be waiting for it."""
        with_gpu = (self._processes[rank.pid] for rank in self._ranks if rank.has_cuda and rank.pid not in self._tried)
        pids = [process.pid for process in with_gpu if stacks.may_wait_for_gpu(process)]
        if pids:
            attach = facts.AttachInstead(
                cudaview_on(self._machine, "snap", "--attach", *(str(rank.pid) for rank in self._ranks))
            )
            whose, waiting = (
                self._who(pids),
                self._who(pid for pid in pids if stacks.waits_for_gpu(self._processes[pid])),
            )
            claims = [seen(facts.HostWaitsForGpu(waiting))] if waiting != facts.Who() else []
            claims.append(derived(facts.GpuWouldTell()))
            advice = (attach, *self._dump_advice(pids))
            yield Finding(
                "gpu-not-read", Severity.WARNING, facts.GpuUnread(whose), tuple(claims), advice, ranks=whose.ranks
            )

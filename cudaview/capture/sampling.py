"""Watches the host's side of a running job until it is clear how that goes, and asks for its flight records."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from cudaview.analysis.jobs.pace import Judgement, Pace, judged
from cudaview.capture import records
from cudaview.capture.watch import Watch, numbered
from cudaview.errors import CudaviewError
from cudaview.machine import ranks as finding
from cudaview.machine import stacks
from cudaview.machine.base import FileInfo, Machine
from cudaview.machine.ranks import Rank
from cudaview.model.hosts import FlightRecord, HostProcess, Part, SampledThread, Unread

_RATE = 50  # samples in a second
_TO_CALL_SLOW = 5.0  # seconds
_RECORD_PATIENCE = 6.0


def watched(
    machine: Machine,
    ranks: Sequence[Rank],
    tops: Sequence[int],
    seconds: float,
    read_record: records.Reader,
    on_doubt: Callable[[], None] = lambda: None,
) -> tuple[list[HostProcess], list[int]]:
    """Gives a job's processes, which go on running, and the ids of those that wrote no record when asked.

    `tops` are the processes that the user named. `on_doubt` is called if the first second does not show it well.
    """
    watch, deadline = Watch(machine, _RATE), time.monotonic() + seconds
    watch.add(members := members_of(machine, ranks, tops) if any(rank.rank is None for rank in ranks) else list(ranks))
    watch.look()
    job, before = judged(watch.processes()), dict[int, FlightRecord]()
    if job and _is_clear(job):
        return with_reasons(machine, watch.processes(), members), []
    if job:
        watch.add(members := members_of(machine, ranks, tops) if members == list(ranks) else members)
        on_doubt()
        before, _ = recorded(machine, ranks, read_record)
    while job and not _is_clear(job) and time.monotonic() + 0.5 < deadline:
        watch.look()
        job = judged(watch.processes())
    after, unanswered = recorded(machine, ranks, read_record) if not (job and _is_clear(job)) else ({}, [])
    processes = [
        replace(each, record=after.get(each.pid), advanced=_has_advanced(before.get(each.pid), after.get(each.pid)))
        for each in (*watch.processes(), *gone(watch.processes(), members, tops))
    ]
    job = judged(processes)
    is_held = not job or job.pace is Pace.STILL or bool(job.held) or _none_moves(job)
    return with_reasons(machine, processes, members, pausing=is_held), unanswered


def members_of(machine: Machine, ranks: Sequence[Rank], tops: Sequence[int]) -> list[Rank]:
    return numbered(machine, finding.with_relatives(machine, ranks, tops))


def _none_moves(job: Judgement) -> bool:
    """Tells whether all stay where they are, which may be in a wait that only native frames show."""
    return job.pace is not Pace.IDLE and all(each.stays and each.sleeps for each in job.ranks)


def _is_clear(job: Judgement) -> bool:
    """A job that stands still, or has a rank that does, may only be in a long step until the time is up."""
    if job.held or any(each.stays and not each.rests and (each.sleeps or len(job.ranks) == 1) for each in job.ranks):
        return False
    return job.pace is Pace.MOVING or (job.pace in (Pace.SLOW, Pace.IDLE) and job.seconds >= _TO_CALL_SLOW)


def gone(processes: Sequence[HostProcess], members: Sequence[Rank], tops: Sequence[int]) -> list[HostProcess]:
    """Gives the ranks that should be beside these. If the user named ranks, the rest were only left out."""
    ranks = [member for member in members if member.part is Part.RANK]
    if not ranks or any(rank.rank is None or rank.pid in tops for rank in ranks):
        return []
    missing = set(finding.expected_beside(ranks[0])) - {rank.rank for rank in ranks}
    return [HostProcess(processes[0].host, rank=rank, unread=Unread.GONE, sampled=True) for rank in sorted(missing)]


def with_reasons(
    machine: Machine, processes: Sequence[HostProcess], members: Sequence[Rank], pausing: bool = False
) -> list[HostProcess]:
    """Says why a rank has no stack. With `pausing`, which costs a job that stands still nothing, adds native frames."""
    in_kernel = {member.pid for member in members if member.in_kernel}

    def read(process: HostProcess) -> HostProcess:
        may_pause = pausing and not process.is_stopped and process.pid not in in_kernel
        if process.unread or (process.threads and not (may_pause and process.part is Part.RANK)):
            return process
        now = stacks.read(machine, process, may_pause)
        if not process.threads:
            return replace(now, unread=Unread.IN_KERNEL) if process.pid in in_kernel and now.unread else now
        return replace(process, threads=tuple(_with_native(thread, now.threads) for thread in process.threads))

    # More at once than there are processors would only make each pause longer.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [process for process in pool.map(read, processes) if process.part is Part.RANK or process.threads]


def _with_native(thread: SampledThread, now: Sequence[SampledThread]) -> SampledThread:
    """Adds the native frames below the last Python frame, if the thread is still at that."""
    frames = next((each.frames for each in now if each.id == thread.id), ())
    depth = next((level for level, frame in enumerate(frames) if not frame.native), 0)
    is_there = frames and (frames[depth].file, frames[depth].line) == (thread.frames[0].file, thread.frames[0].line)
    return replace(thread, frames=(*frames[:depth], *thread.frames)) if is_there else thread


def _has_advanced(before: FlightRecord | None, after: FlightRecord | None) -> bool | None:
    def position(record: FlightRecord) -> list[object]:
        return [(group.name, group.issued, [call.finished for call in group.operations]) for group in record.groups]

    return position(before) != position(after) if before and after and after.groups else None


def recorded(
    machine: Machine, ranks: Sequence[Rank], read: records.Reader
) -> tuple[dict[int, FlightRecord], list[int]]:
    """Gives the records by process id, and the ids of those that wrote none when asked."""
    asked = {rank.pid: files for rank in ranks if (files := _ask_for_record(machine, rank))}
    found = _records(machine, asked, read, time.monotonic() + _RECORD_PATIENCE)
    return found, sorted(asked.keys() - found.keys())


def _ask_for_record(machine: Machine, rank: Rank) -> dict[str, FileInfo | None]:
    """Gives the files in which it may appear, as they are beforehand."""
    if rank.rank is None or records.PIPE not in rank.env:
        return {}
    paths = records.paths(rank.pid, rank.rank, rank.env)
    before = dict(zip(paths, machine.stat_all(paths), strict=True))
    return before if records.ask(machine, rank.pid, rank.rank, rank.env) else {}


def _records(
    machine: Machine, asked: dict[int, dict[str, FileInfo | None]], read: records.Reader, deadline: float
) -> dict[int, FlightRecord]:
    # A record is rewritten in place, so one that cannot be read may not be whole yet.
    found: dict[int, FlightRecord] = {}
    while True:
        for pid in asked.keys() - found.keys():
            for (path, before), now in zip(asked[pid].items(), machine.stat_all(list(asked[pid])), strict=True):
                if now and now != before:
                    with contextlib.suppress(CudaviewError, OSError):
                        found[pid] = read(machine, path, now)
        if len(found) == len(asked) or time.monotonic() > deadline:
            return found
        time.sleep(0.1)

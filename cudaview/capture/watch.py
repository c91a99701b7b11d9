"""Watches a job's processes a second at a time, without pausing them, and sums up what each thread did."""

from __future__ import annotations

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from cudaview.analysis.jobs.host_waits import FOR_OTHERS, wait_in
from cudaview.catalogue.waits import WaitsFor, waiting_call_in
from cudaview.machine import stacks
from cudaview.machine.activity import Activity, ThreadCounts, activity_of
from cudaview.machine.base import Machine
from cudaview.machine.processes import host_name, world_in
from cudaview.machine.ranks import Rank
from cudaview.model.hosts import Frame, HostProcess, Motion, Part, SampledThread, Unread, own_frame

_Stack = tuple[Frame, ...]
_MUCH = 1 << 20  # bytes in a second
_MOST_SPOTS, _WORTH_NAMING = 3, 0.1
_MOST_STACKS = 1000  # of one thread
_LARGEST_SOURCE = 1 << 20  # bytes
_RANK_IN_TITLE = re.compile(r"(?i)(?:(?<![a-z])TP|rank[_-]?)(\d{1,6})(?!\d)")


@dataclass
class _Thread:
    name: str
    began: float
    first: ThreadCounts
    last: ThreadCounts
    woke: float  # when it was last known to have
    moved: float
    latest: _Stack = ()  # its commonest stack in the last second
    counts: Counter[_Stack] = field(default_factory=Counter)


@dataclass
class _Process:
    began: float
    first: Activity
    last: Activity
    threads: dict[int, _Thread] = field(default_factory=dict)


class Watch:
    def __init__(self, machine: Machine, rate: int) -> None:
        self._machine, self._rate, self._host = machine, rate, host_name(machine)
        self._members: dict[int, Rank] = {}
        self._seen: dict[int, _Process] = {}
        self._gone: set[int] = set()
        self._now = 0.0
        self._lines_of = lru_cache(32)(self._read_source)

    def add(self, members: Iterable[Rank]) -> None:
        self._members |= {member.pid: member for member in members}

    def start_again(self) -> None:
        """Forgets all that was seen, and the processes that have ended."""
        self._members = {pid: member for pid, member in self._members.items() if pid not in self._gone}
        self._seen, self._gone = {}, set()

    def look(self) -> None:
        """Takes a second."""
        pids = [pid for pid in self._members if pid not in self._gone]
        began, new = time.time(), [pid for pid in pids if pid not in self._seen]
        self._seen |= {
            pid: _Process(began, now, now) for pid, now in (activity_of(self._machine, new) if new else {}).items()
        }
        samples = stacks.sample(self._machine, pids, self._rate)
        activity, self._now = activity_of(self._machine, pids), time.time()
        self._gone |= set(pids) - activity.keys()
        for pid in activity.keys() & self._seen.keys():
            self._take(pid, samples.get(pid, []), activity[pid], began)

    def _take(self, pid: int, samples: Sequence[tuple[SampledThread, int]], now: Activity, began: float) -> None:
        process, by_thread = self._seen[pid], defaultdict[tuple[int, str], Counter[_Stack]](Counter)
        process.last = now
        for sampled, count in samples:
            # A forked process may still hold its parent's id for its first thread.
            id = sampled.id if sampled.id in now.threads else pid if sampled.name == "MainThread" else 0
            by_thread[id, sampled.name][self._with_its_call(pid, sampled.frames)] += count
        ended = process.threads.keys() - now.threads.keys()
        process.threads = {id: thread for id, thread in process.threads.items() if id not in ended}
        for (id, name), counts in by_thread.items():
            if id and (whole := without_torn(counts)):
                first = process.first.threads.get(id, now.threads[id])
                thread = process.threads.setdefault(id, _Thread(name, began, first, first, began, began))
                self._update(thread, whole, now.threads[id], began)

    def _update(self, thread: _Thread, counts: Counter[_Stack], now: ThreadCounts, began: float) -> None:
        (latest, _), *others = counts.most_common()
        if others or latest != (thread.latest or latest):
            thread.moved = self._now if others else began
        if now.wakes != thread.last.wakes:
            thread.woke = self._now
        thread.last, thread.latest = now, latest
        thread.counts = Counter(dict((thread.counts + counts).most_common(_MOST_STACKS)))

    def _with_its_call(self, pid: int, frames: _Stack) -> _Stack:
        if not frames or wait_in(frames):
            return frames
        code = self._lines_of(
            f"/proc/{pid}/root" if frames[0].file.startswith("/") else f"/proc/{pid}/cwd/", frames[0].file
        )
        return (
            replace(frames[0], calls=waiting_call_in("".join(code[frames[0].line - 1 : frames[0].line]))),
            *frames[1:],
        )

    def _read_source(self, root: str, file: str) -> list[str]:
        """Reads only the user's own files, and gives up on one whose file system hangs."""
        if "-packages/" in file or not own_frame([Frame("", file)]):
            return []
        done = self._machine.run(["head", "-c", str(_LARGEST_SOURCE), root + file], timeout=1)
        return [] if done.status else done.output.split("\n")

    def processes(self) -> list[HostProcess]:
        return [self._process(member) for member in self._members.values()]

    def _process(self, member: Rank) -> HostProcess:
        process = HostProcess(self._host, member.pid, member.rank, sampled=True, world=world_in(member.env))
        process = replace(process, name=member.title, part=member.part, parent=member.parent, watched_until=self._now)
        if member.pid in self._gone or not (seen := self._seen.get(member.pid)):
            return replace(process, unread=Unread.GONE)
        transfers = seen.last.transferred - seen.first.transferred > _MUCH * (self._now - seen.began)
        threads = tuple(self._summed_up(id, thread, transfers) for id, thread in seen.threads.items())
        main = seen.threads.get(member.pid)
        return replace(
            process,
            threads=threads,
            moved=len(main.counts) > 1 if main else None,
            collective=None if member.has_cuda else "",
            is_stopped=all(
                each.threads.get(member.pid, ThreadCounts()).state in ("T", "t") for each in (seen.first, seen.last)
            ),
        )

    def _summed_up(self, id: int, thread: _Thread, transfers: bool) -> SampledThread:
        seconds, total = self._now - thread.began, thread.counts.total()
        shares, spots = Counter[WaitsFor | None](), Counter[Frame]()
        for stack, count in thread.counts.items():
            kind = wait.kind if (wait := wait_in(stack)) else None
            shares[kind] += count
            if kind not in FOR_OTHERS:
                spots[own_frame(stack) or stack[0]] += count
        motion = Motion(
            round(seconds, 1),
            same_for=round(self._now - thread.moved, 1),
            asleep_for=round(self._now - thread.woke, 1),
            cpu=round((thread.last.cpu - thread.first.cpu) / seconds, 2),
            usual=round(thread.counts[thread.latest] / total, 2),
            waiting=round(sum(shares[kind] for kind in FOR_OTHERS) / total, 2),
            idle=round(shares[WaitsFor.IDLE] / total, 2),
            spots=tuple(
                (frame, round(n / total, 2))
                for frame, n in spots.most_common(_MOST_SPOTS)
                if n >= _WORTH_NAMING * total
            ),
            transfers=transfers,
        )
        return SampledThread(id, thread.latest, thread.name, motion=motion)


def without_torn(counts: Counter[_Stack]) -> Counter[_Stack]:
    """Drops the stacks that were read while they changed. A thread's outermost function is always the same."""
    roots = Counter[tuple[str, str]]()
    for stack, count in counts.items():
        roots.update({(stack[-1].function, stack[-1].file): count} if stack else {})
    root = max(roots, key=roots.__getitem__, default=None)
    return Counter({stack: n for stack, n in counts.items() if stack and (stack[-1].function, stack[-1].file) == root})


def numbered(machine: Machine, members: Sequence[Rank]) -> list[Rank]:
    """Finds the ranks of workers that no launcher has numbered, in their titles or their arguments."""
    ranks = [member for member in members if member.part is Part.RANK]
    if len(ranks) < 2 or any(rank.rank is not None for rank in ranks):
        return list(members)
    titled = [int(match[1]) if (match := _RANK_IN_TITLE.search(rank.title)) else None for rank in ranks]
    numbers = titled if None not in titled else [stacks.rank_in_locals(machine, rank.pid) for rank in ranks]
    found = {rank.pid: number for rank, number in zip(ranks, numbers, strict=True) if numbers.count(number) == 1}
    return [member._replace(rank=found.get(member.pid)) for member in members]

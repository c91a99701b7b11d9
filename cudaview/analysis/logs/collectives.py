"""Puts the ranks' time-outs side by side, and names the rank that is absent, behind, or in another operation."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from cudaview.analysis.jobs.rules import holding_up, odd_ranks
from cudaview.analysis.logs.causes import finished, folded
from cudaview.analysis.logs.events import Event, EventRole
from cudaview.analysis.logs.setup import network_claims
from cudaview.analysis.logs.stacks import where_raised
from cudaview.model.claims import Advice, Claim, Sure, derived, likely, seen
from cudaview.model.facts import collective_logs as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.hosts import HostProcess
from cudaview.model.logs import Entry, Log, Origin, combined
from cudaview.model.logs.programs import (
    DEFAULT_GROUP,
    Collective,
    CollectiveMismatch,
    CollectiveWait,
    CommunicatorSize,
    MissedBarrier,
)
from cudaview.model.python_frames import users_frame

_POINT_TO_POINT = ("SEND", "RECV", "COALESCED")  # each pair of ranks counts and sizes these for itself
_ONE_SIZE = ("ALLREDUCE", "BROADCAST", "REDUCE", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE")
_ROOTED = ("BROADCAST", "REDUCE")  # a rank is done with one as soon as it has passed the data on
_SIZE_SHOWS_GROUP = ("_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE")
_LARGEST_GROUP = 1 << 20
_OF_WATCHDOGS = ("collective-timeout", "collective-mismatch")

_Waits = list[Entry[CollectiveWait]]


class _Blame(NamedTuple):
    claims: list[Claim]
    blamed: tuple[int, ...] = ()
    absent: tuple[int, ...] = ()
    is_mismatch: bool = False
    has_stalled: bool = False  # though every rank had started it


def events(log: Log) -> Iterator[Event]:
    waits = log.of(CollectiveWait)
    groups: defaultdict[Hashable, _Waits] = defaultdict(list)
    for entry in waits:
        groups[_group_of(entry.record, waits)].append(entry)
    everywhere = set(_ranks([entry for entry in waits if entry.record.waits_in]))
    for group in groups.values():
        if any(entry.record.waits_in for entry in group):
            yield _timeout(group, everywhere, log)
    if mismatches := log.of(CollectiveMismatch):
        yield _mismatch(mismatches)
    for ranks in dict.fromkeys(entry.record.ranks for entry in log.of(MissedBarrier)):
        yield _missed_barrier([entry for entry in log.of(MissedBarrier) if entry.record.ranks == ranks])


def _world(log: Log) -> int | None:
    return max((entry.record.ranks for entry in log.of(CommunicatorSize)), default=None)


def processes_in(log: Log) -> list[HostProcess]:
    """Gives where each rank's watchdog said that it stood, as evidence that a saved report keeps."""
    logged = defaultdict(list)
    for entry in log.of(CollectiveWait):
        wait = structs.replace(entry.record, frames=tuple(filter(None, [users_frame(entry.record.frames)])))
        for rank in entry.trail.ranks:
            logged[rank].append(wait)
    return [HostProcess(rank=rank, logged=tuple(waits), world=_world(log)) for rank, waits in sorted(logged.items())]


def redrawn(findings: Sequence[Finding], processes: Sequence[HostProcess]) -> list[Finding]:
    """Puts what the watchdogs of all nodes show in the place of what each node's showed alone."""
    log = Log()
    for process in processes:
        for record in (*process.logged, *([CommunicatorSize(process.world)] if process.world else ())):
            log.add(record, Origin(rank=process.rank), 0)
    old = [found for found in findings if found.id in _OF_WATCHDOGS and found.subject not in ("", "barrier")]
    inputs = tuple(dict.fromkeys(path for found in old for path in found.inputs))
    new = [replace(found, inputs=inputs) for found in map(finished, folded([*events(log)])) if old]
    return [*(found for found in findings if found not in old), *new]


def _missed_barrier(entries: list[Entry[MissedBarrier]]) -> Event:
    ranks, trail = entries[0].record.ranks, combined(entry.trail for entry in entries)
    finding = Finding(
        "collective-timeout",
        Severity.ERROR,
        facts.BarrierMissed(ranks),
        advice=(facts.LookAtRanks(ranks),),
        subject="barrier",
        surfaced_at=users_frame(entries[0].record.traceback.frames),
        ranks=ranks,
        waiting_ranks=trail.ranks,
    )
    return Event(finding, trail, EventRole.ERROR, ends_process=True, is_counted=False)


def _group_of(wait: CollectiveWait, waits: _Waits) -> Hashable:
    # A paste can lack the line that names a rank's group. Then it is that of the ranks in the same collective.
    if not wait.group:
        named = (entry.record for entry in waits if entry.record.group and entry.record.shift == wait.shift)
        wait = next((other for other in named if other.waits_in == wait.waits_in), wait)
    return (wait.group, None) if wait.is_unique else (wait.group, wait.shift)


def _ranks(waits: _Waits) -> tuple[int, ...]:
    return tuple(sorted({rank for entry in waits for rank in entry.trail.ranks}))


def _ranks_by_collective(waits: _Waits) -> dict[Collective, tuple[int, ...]]:
    """Gives the ranks in each collective, the most common first. A rank that gave no details joins those that did."""
    detailed = [wait for entry in waits if (wait := entry.record.waits_in) and wait.operation]
    detailed.sort(key=lambda wait: wait.elements_in is None)
    entries: defaultdict[Collective, _Waits] = defaultdict(list)
    for entry in waits:
        if wait := entry.record.waits_in:
            fuller = (other for other in detailed if _completes(other, wait))
            entries[next(fuller, wait)].append(entry)
    ranks = {collective: _ranks(of) for collective, of in entries.items()}
    return dict(sorted(ranks.items(), key=lambda pair: (-len(pair[1]), -pair[0].sequence)))


def _completes(whole: Collective, cut: Collective) -> bool:
    return cut.elements_in is None and cut.sequence in (0, whole.sequence) and cut.operation in ("", whole.operation)


def _timeout(group: _Waits, waiting_anywhere: set[int], log: Log) -> Event:
    waiting = [entry for entry in group if entry.record.waits_in]
    by_collective = _ranks_by_collective(waiting)
    usual = next(iter(by_collective))
    name = next((entry.record.group for entry in group if entry.record.group), "")
    verdict = (
        _never_started(group, usual, waiting_anywhere)
        or _in_no_known_group(usual, log)
        or _odd_ones(by_collective, is_one_group=bool(name))
        or _absent(group, usual, waiting_anywhere, _world(log) if name == DEFAULT_GROUP else None)
    )
    timeout_ms = next((entry.record.timeout_ms for entry in waiting if entry.record.timeout_ms), None)
    frames = next((entry.record.frames for entry in waiting if entry.record.frames), ())
    called_at, claims = users_frame(frames), verdict.claims
    if called_at:
        claims.append(seen(facts.CollectiveCalledAt(called_at)))
    advice: tuple[Advice, ...] = (facts.LookAtRanks(verdict.blamed), facts.RecordCollectives())
    if verdict.has_stalled and (usual.sequence == 1 or usual.operation in _ROOTED):
        claims = [likely(facts.NeverWorked(len(by_collective[usual])))] if usual.sequence == 1 else claims
        advice = (facts.TryAnotherNetwork(),)
    claims += network_claims(log) if not verdict.blamed else []
    finding = Finding(
        "collective-timeout",
        Severity.ERROR,
        facts.TimedOut(usual, name, timeout_ms),
        claims=tuple(claims),
        advice=advice,
        exhibits=_table(group, verdict.absent),
        subject=f"{name} {usual.operation}".strip(),
        surfaced_at=called_at,
        ranks=verdict.blamed,
        waiting_ranks=tuple(rank for rank in _ranks(waiting) if rank not in verdict.blamed) if verdict.blamed else (),
    )
    if verdict.is_mismatch:
        what, sure = facts.CollectivesDiffer(usual.sequence, name), claims[0].sure
        finding = replace(
            finding, id="collective-mismatch", what=what, sure=sure, advice=(facts.MakeCollectivesAgree(),)
        )
    role = EventRole.ERROR if verdict.is_mismatch and finding.sure is not Sure.LIKELY else EventRole.WAITING
    return Event(finding, combined(entry.trail for entry in waiting), role, is_counted=False)


def _table(group: _Waits, absent: tuple[int, ...]) -> tuple[facts.RanksSideBySide, ...]:
    rows = [facts.RanksAt(ranks, wait, None) for wait, ranks in _ranks_by_collective(group).items() if ranks]
    idle: defaultdict[int | None, _Waits] = defaultdict(list)
    for entry in group:
        if not entry.record.waits_in and entry.trail.ranks:
            idle[entry.record.enqueued].append(entry)
    rows += [facts.RanksAt(_ranks(entries), None, enqueued) for enqueued, entries in idle.items()]
    return (facts.RanksSideBySide(tuple(rows), absent),) if rows else ()


def _never_started(group: _Waits, usual: Collective, waiting_anywhere: set[int]) -> _Blame | None:
    idle = [entry for entry in group if not entry.record.waits_in and (entry.record.enqueued or 0) < usual.sequence]
    if not _ranks(idle) or usual.operation in _POINT_TO_POINT:
        return None
    if not (ranks := tuple(sorted(holding_up(_ranks(idle), waiting_anywhere)))):
        return _Blame([seen(facts.WaitElsewhere(_ranks(idle)))])
    return _Blame([derived(facts.NeverStarted(ranks, usual.sequence))], ranks)


def _in_no_known_group(usual: Collective, log: Log) -> _Blame | None:
    """Is for a rank that says only that it has timed out, and that it is idle in the default group."""
    default = [entry for entry in log.of(CollectiveWait) if entry.record.group == DEFAULT_GROUP]
    counts = {None if entry.record.waits_in else entry.record.enqueued for entry in default}
    if usual != Collective(0) or len(counts) != 1 or (count := counts.pop()) is None:
        return None
    return _Blame([derived(facts.IdleInDefaultGroup(_ranks(default), count))])


def _differs(ours: Collective, theirs: Collective) -> bool:
    if not (ours.operation and theirs.operation):
        return False
    has_sizes = ours.operation in _ONE_SIZE and None not in (ours.elements_in, theirs.elements_in)
    return ours.operation != theirs.operation or (has_sizes and ours.elements_in != theirs.elements_in)


def _odd_ones(by_collective: dict[Collective, tuple[int, ...]], is_one_group: bool) -> _Blame | None:
    """Blames the ranks that differ from the most. Where the log names no group, they may only be in another one."""
    comparable = {
        wait: ranks for wait, ranks in by_collective.items() if ranks and wait.operation not in _POINT_TO_POINT
    }
    if len(comparable) < 2:
        return None
    usual, *others = comparable
    if odd := [wait for wait in others if wait.sequence == usual.sequence and _differs(wait, usual)]:
        sure = Sure.SEEN if is_one_group and usual.sequence else Sure.LIKELY
        claims = [Claim(facts.OddRanks(comparable[wait], wait, usual), sure) for wait in odd[:3]]
        return _Blame(claims, odd_ranks(comparable[wait] for wait in (usual, *odd)), is_mismatch=True)
    out_of_step = [wait for wait in others if wait.sequence not in (0, usual.sequence) and usual.sequence]
    if not out_of_step or not is_one_group:
        return None
    if usual.operation in _ROOTED and all(wait.sequence > usual.sequence for wait in out_of_step):
        ahead = tuple(sorted({rank for wait in out_of_step for rank in comparable[wait]}))
        return _Blame([likely(facts.RunAhead(ahead, usual))], has_stalled=True)
    claims = [seen(facts.OutOfStep(comparable[wait], wait.sequence, usual.sequence)) for wait in out_of_step[:3]]
    return _Blame(claims, tuple(sorted({rank for wait in out_of_step for rank in comparable[wait]})))


def _size_from(collective: Collective) -> int | None:
    # A gather's output is its input from every rank, and a scatter's is the reverse.
    small, large = sorted((collective.elements_in or 0, collective.elements_out or 0))
    if collective.operation in _SIZE_SHOWS_GROUP and small and large % small == 0:
        return large // small
    return None


def _absent(group: _Waits, usual: Collective, waiting_anywhere: set[int], world: int | None) -> _Blame:
    """Looks for gaps in the group's numbering. Many gaps mean a log of only some ranks, and blame nobody."""
    present, size = _ranks(group), _size_from(usual) or world
    shifts = Counter(entry.record.shift for entry in group)
    nobody = _Blame([likely(facts.NobodyStandsOut(present, size))], has_stalled=size == len(present))
    if len(shifts) != 1 or not present or usual.operation in _POINT_TO_POINT:
        return nobody
    (first,) = shifts
    count = max(size or 0, present[-1] - first + 1)
    if count > _LARGEST_GROUP or first < 0 or (len(present) < 2 and not size):
        return nobody
    missing = set(range(first, first + count)) - set(present)
    absent, elsewhere = tuple(sorted(holding_up(missing, waiting_anywhere))), tuple(sorted(missing & waiting_anywhere))
    claims = [seen(facts.WaitElsewhere(elsewhere))] if elsewhere else []
    # Hardly any job has five or seven ranks, so then the last is missing too.
    unseen = len(absent) + 1 if not size and count >= 5 and count % 2 else len(absent)
    if absent and unseen <= max(1, (count + 1) // 4):
        return _Blame([likely(facts.Absent(absent)), *claims], absent, absent)
    return _Blame(claims) if elsewhere and not absent else nobody


def _mismatch(entries: list[Entry[CollectiveMismatch]]) -> Event:
    """Reads PyTorch's own check, in which each rank names itself and the first rank that differs from it."""
    sides = sorted({side for entry in entries for side in entry.record.sides})
    shown = {side.description: side for side in reversed(sides)}
    traceback = entries[0].record.traceback
    runs = [seen(facts.RankRuns(side)) for side in sorted(shown.values())[:4]]
    finding = Finding(
        "collective-mismatch",
        Severity.ERROR,
        facts.CollectivesDiffer(None, ""),
        claims=(*(runs or [derived(facts.GotAnotherSize())]), *where_raised(traceback, False)),
        advice=(facts.MakeCollectivesAgree(),),
        surfaced_at=users_frame(traceback.frames),
        ranks=odd_ranks({side.rank for side in sides if side.description == called} for called in shown)
        if sides
        else (),
    )
    return Event(
        finding, combined(entry.trail for entry in entries), EventRole.ERROR, ends_process=True, is_counted=False
    )

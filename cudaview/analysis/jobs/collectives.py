"""Follows who waits for whom in a job's flight records. A rank is blamed only if it waits for nobody."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from cudaview.analysis.jobs import SUBJECT
from cudaview.analysis.jobs.process_groups import ProcessGroup, needs_all, process_groups, signature
from cudaview.analysis.jobs.rules import Testimony, odd_ranks
from cudaview.model.claims import Claim, Sure, derived, likely, seen
from cudaview.model.facts import hosts as facts
from cudaview.model.facts.hosts import Call, Lag, Lags
from cudaview.model.findings import Finding, Severity
from cudaview.model.hosts import FlightRecord, RecordedCall

_BRIEF = 5.0  # seconds, for which the ranks of a healthy job may wait, and by which their records may differ
_MOST_CLAIMS = 6


class _Wait(NamedTuple):
    group: ProcessGroup
    operation: RecordedCall

    @property
    def call(self) -> Call:
        return self.group.call(self.operation)


class Records:
    """The flight records of a job, by rank."""

    def __init__(self, records: Mapping[int, FlightRecord]) -> None:
        self.records, self.groups = records, process_groups(records)
        self.oldest_wait: dict[int, _Wait] = {}  # by rank
        for group in self.groups:
            for rank in group.of_rank:
                for operation in group.unfinished(rank)[:1]:
                    if rank not in self.oldest_wait or operation.order < self.oldest_wait[rank].operation.order:
                        self.oldest_wait[rank] = _Wait(group, operation)

    def waiting_but(self, blamed: Iterable[int]) -> tuple[int, ...]:
        return tuple(sorted(self.oldest_wait.keys() - set(blamed)))

    def table(self) -> facts.RanksWait:
        alike = defaultdict(list)
        for rank, wait in sorted(self.oldest_wait.items()):
            alike[wait.group, wait.operation.name, wait.operation.number].append(rank)
        rows = [(tuple(ranks), self.oldest_wait[ranks[0]].call) for ranks in alike.values()]
        return facts.RanksWait(tuple(sorted(rows, key=lambda row: row[1].operation.created)))

    def unrecorded(self) -> tuple[int, ...]:
        """The ranks without a record, of the groups in which some rank waits."""
        groups = {wait.group for wait in self.oldest_wait.values()}
        return tuple(sorted({rank for group in groups for rank in group.members} - self.records.keys()))

    def doubt(self) -> Claim | None:
        """Says so if no rank had waited long when the records were written. One that has timed out has."""
        waits = [(self.records[rank].written, wait.operation) for rank, wait in self.oldest_wait.items()]
        if not waits or any(operation.finished or not operation.created for _, operation in waits):
            return None
        longest = max(written - operation.created for written, operation in waits)
        return seen(facts.WaitedBriefly(longest)) if 0 <= longest < _BRIEF else None


def without_a_straggler(job: Records) -> Finding:
    """Says what the records show, if they blame no rank for being late."""
    if not job.oldest_wait:
        return Finding(
            "collectives-finished", Severity.NOTE, facts.NothingUnfinished(len(job.records)), subject=SUBJECT
        )
    finding = replace(_nobody_to_blame(job), exhibits=(job.table(),), subject=SUBJECT)
    if doubt := job.doubt():
        return replace(finding, severity=Severity.WARNING, sure=Sure.LIKELY, claims=(*finding.claims, doubt))
    return finding


def mismatch(job: Records) -> Finding | None:
    """Finds the earliest collective that two ranks called differently."""
    differing = []
    for group in job.groups:
        for of_rank in group.by_number():
            ways: defaultdict[Hashable, list[int]] = defaultdict(list)
            for rank, operation in of_rank.items():
                ways[signature(operation)].append(rank)
            if len(ways) > 1:
                sides = [facts.RanksCalled(tuple(ranks), of_rank[ranks[0]]) for ranks in ways.values()]
                differing.append((group, sorted(sides, key=lambda side: len(side.ranks))))
                break
    if not differing:
        return None
    group, sides = min(differing, key=lambda found: max(side.operation.created for side in found[1]))
    *fewer, most = sides
    blamed = odd_ranks((side.ranks for side in sides), len(group.members))
    called_at = sides[0].operation.called_at
    return Finding(
        "collective-mismatch",
        Severity.ERROR,
        facts.CallsDiffer(group.call(most.operation)),
        claims=tuple(map(seen, [*fewer[:_MOST_CLAIMS], most])),
        advice=(facts.CallTheSame(),),
        subject=SUBJECT,
        surfaced_at=called_at.place if called_at else None,
        ranks=blamed,
        waiting_ranks=job.waiting_but(blamed),
    )


def testimony(job: Records) -> Testimony:
    """Tells which ranks wait, and which lag behind them."""
    lags = [lag for group in job.groups for lag in _lags_in(group, job)]
    lags.sort(key=lambda lag: (not lag.call.operation.number, lag.call.operation.created))
    first_lags: list[Lags] = []
    blamed: set[int] = set()
    for lag in lags:
        if new := set(lag.ranks) - blamed:
            first_lags.append(Lags(tuple(sorted(new)), lag.lag, lag.call, lag.peers))
            blamed |= new
    if not blamed:
        return Testimony(job.oldest_wait.keys())
    claims: list[Claim] = [seen(lag) for lag in first_lags[:_MOST_CLAIMS]]
    older = [rank for lag in first_lags for rank in lag.ranks if _is_older(job.records[rank], lag.call.operation)]
    if older:
        claims.append(likely(facts.RecordIsOlder(tuple(older))))
    if unrecorded := job.unrecorded():
        claims.append(derived(facts.NoRecordOf(unrecorded)))
    on_host = all(lag.lag is Lag.NOT_JOINED for lag in first_lags)
    ranks, called_at = tuple(sorted(blamed)), first_lags[0].call.operation.called_at
    return Testimony(
        job.oldest_wait.keys(),
        # Gloo records no send or receive, so other evidence may show that an absent rank waits.
        outside=blamed,
        lagging={rank for lag in first_lags if lag.lag is not Lag.NOT_JOINED for rank in lag.ranks},
        claims=claims,
        doubt=job.doubt(),
        sure=Sure.DERIVED if on_host and not older else Sure.LIKELY,
        advice=(facts.LookAtStraggler(ranks, on_gpu=not on_host),),
        exhibits=(job.table(),),
        called_at=called_at.place if called_at else None,
    )


def _is_older(record: FlightRecord, operation: RecordedCall) -> bool:
    return 0 < record.written < operation.created - _BRIEF


def _lags_in(group: ProcessGroup, job: Records) -> Iterator[Lags]:
    waits = {rank: group.unfinished(rank) for rank in group.of_rank}
    yield from _not_joined(group, job, waits)
    yield from _not_finished(group, waits)
    yield from _not_started(group, job)
    for rank, operations in waits.items():
        for operation in operations:
            peer = group.peer(operation)
            if peer is not None and peer in job.records and peer not in job.oldest_wait:
                yield Lags((peer,), Lag.NOT_JOINED, group.call(operation), (rank,))


def _not_joined(group: ProcessGroup, job: Records, waits: Mapping[int, list[RecordedCall]]) -> Iterator[Lags]:
    waiters: defaultdict[int, dict[int, RecordedCall]] = defaultdict(dict)  # by number, and then by rank
    for rank, operations in waits.items():
        for operation in operations:
            waiters[operation.number][rank] = operation
    idle = [rank for rank in group.recorded if rank not in job.oldest_wait]
    for number in sorted(waiters.keys() - {0}):
        idle = [rank for rank in idle if not group.may_have_finished(rank, number)]
        absent = [rank for rank in idle if group.issued(rank) < number]
        idle = [rank for rank in idle if group.issued(rank) >= number]
        if absent:
            operation = next(iter(waiters[number].values()))
            yield Lags(tuple(absent), Lag.NOT_JOINED, group.call(operation), tuple(waiters[number]))


def _not_finished(group: ProcessGroup, waits: Mapping[int, list[RecordedCall]]) -> Iterator[Lags]:
    """What a peer has finished lacks nobody, so a rank that is still in it has a fault of its own."""
    furthest = max(group.of_rank, key=group.finished_up_to)
    finished = group.finished_up_to(furthest)
    behind: defaultdict[int, dict[int, RecordedCall]] = defaultdict(dict)
    for rank, operations in waits.items():
        left = (operation for operation in operations if 0 < operation.number <= finished and needs_all(operation))
        if operation := next(left, None):
            behind[operation.number][rank] = operation
    for of_rank in behind.values():
        yield Lags(tuple(of_rank), Lag.NOT_FINISHED, group.call(next(iter(of_rank.values()))), (furthest,))


def _not_started(group: ProcessGroup, job: Records) -> Iterator[Lags]:
    # With timing on, a rank whose GPU has not reached its oldest collective is busy with a kernel of its own.
    for of_rank in group.by_number():
        started = [rank for rank, operation in of_rank.items() if operation.started and not operation.finished]
        oldest = [rank for rank, operation in of_rank.items() if job.oldest_wait.get(rank) == (group, operation)]
        late = sorted({*oldest} - {*started})
        if started and late:
            yield Lags(tuple(late), Lag.NOT_STARTED, group.call(of_rank[started[0]]), tuple(started))


def _nobody_to_blame(job: Records) -> Finding:
    waiting = job.waiting_but(())
    if unrecorded := job.unrecorded():
        claims = (derived(facts.NoRecordOf(unrecorded)),)
        what = facts.WaitsLeadNowhere(len(waiting))
        return Finding("no-record", Severity.WARNING, what, claims, (facts.AddRecords(),), waiting_ranks=waiting)
    whole = [wait for wait in job.oldest_wait.values() if 0 < wait.operation.number <= wait.group.least_issued]
    elsewhere = _waiting_elsewhere(job)
    if elsewhere and not whole:
        return Finding(
            "collective-mismatch",
            Severity.ERROR,
            facts.WaitForEachOther(elsewhere),
            advice=(facts.CallTheSame(),),
            sure=Sure.LIKELY,
            ranks=elsewhere,
            waiting_ranks=job.waiting_but(elsewhere),
        )
    earliest = min(whole or job.oldest_wait.values(), key=lambda wait: wait.operation.created)
    stalled = facts.Unfinished(earliest.call, all_joined=bool(whole))
    advice = (facts.LookAtNetwork(),)
    return Finding("collective-stalled", Severity.ERROR, stalled, advice=advice, waiting_ranks=waiting)


def _waiting_elsewhere(job: Records) -> tuple[int, ...]:
    """The ranks that have not joined a collective in which another waits, since they wait in something else."""
    cycle = set(job.oldest_wait)
    while True:  # one that only waits for a cycle is waited for by nobody in it
        latest: defaultdict[ProcessGroup, int] = defaultdict(int)
        for wait in map(job.oldest_wait.__getitem__, cycle):
            latest[wait.group] = max(latest[wait.group], wait.operation.number)
        absent = {rank for group, number in latest.items() for rank in group.members if group.issued(rank) < number}
        absent |= {
            peer
            for wait in map(job.oldest_wait.__getitem__, cycle)
            if (peer := wait.group.peer(wait.operation)) is not None
        }
        if cycle <= absent:
            return tuple(sorted(cycle))
        cycle &= absent

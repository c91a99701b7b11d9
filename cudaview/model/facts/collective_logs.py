"""Facts from the logs of ranks that waited for each other."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.logs.programs import Collective, NcclTrouble, NcclWarning, RankCollective
from cudaview.model.program import Place


class RanksAt(NamedTuple):
    ranks: tuple[int, ...]
    waits_in: Collective | None
    enqueued: int | None


class TimedOut(Fact, frozen=True):
    collective: Collective
    group: str
    timeout_ms: int | None


class CollectivesDiffer(Fact, frozen=True):
    """The ranks are in different operations, or sizes, under one sequence number."""

    sequence: int | None
    group: str


class OddRanks(Fact, frozen=True):
    ranks: tuple[int, ...]
    theirs: Collective
    usual: Collective


class NeverStarted(Fact, frozen=True):
    ranks: tuple[int, ...]
    sequence: int


class OutOfStep(Fact, frozen=True):
    ranks: tuple[int, ...]
    sequence: int
    usual: int


class Absent(Fact, frozen=True):
    ranks: tuple[int, ...]


class WaitElsewhere(Fact, frozen=True):
    ranks: tuple[int, ...]


class NobodyStandsOut(Fact, frozen=True):
    ranks: tuple[int, ...]
    size: int | None  # of the group


class RunAhead(Fact, frozen=True):
    ranks: tuple[int, ...]
    stalled: Collective


class NeverWorked(Fact, frozen=True):
    ranks: int


class IdleInDefaultGroup(Fact, frozen=True):
    ranks: tuple[int, ...]
    count: int


class UsesNetwork(Fact, frozen=True):
    names: tuple[str, ...]


class GotAnotherSize(Fact, frozen=True):
    pass


class TryAnotherNetwork(Advice, frozen=True):
    pass


class CollectiveCalledAt(Fact, frozen=True):
    place: Place


class RankRuns(Fact, frozen=True):
    side: RankCollective


class BarrierMissed(Fact, frozen=True):
    ranks: tuple[int, ...]


class RanksSideBySide(Exhibit, frozen=True):
    rows: tuple[RanksAt, ...]
    absent: tuple[int, ...]


class LookAtRanks(Advice, frozen=True):
    ranks: tuple[int, ...]


class RecordCollectives(Advice, frozen=True):
    pass


class MakeCollectivesAgree(Advice, frozen=True):
    pass


class NcclWarned(Fact, frozen=True):
    warning: NcclWarning


class WhatTroubleMeans(Fact, frozen=True):
    trouble: NcclTrouble


class ActOnTrouble(Advice, frozen=True):
    trouble: NcclTrouble

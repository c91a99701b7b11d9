"""What watching a job for a while shows."""

from __future__ import annotations

from cudaview.model.claims import Advice, Fact
from cudaview.model.facts.hosts import Who
from cudaview.model.hosts import Frame
from cudaview.model.times import Stamp


class JobMoves(Fact, frozen=True):
    ranks: int
    seconds: float


class JobIdles(Fact, frozen=True):
    ranks: int
    seconds: float


class JobStalled(Fact, frozen=True):
    seconds: float


class KeepsWaiting(Fact, frozen=True):
    who: Who
    others: int


class SpendsTime(Fact, frozen=True):
    who: Who
    spots: tuple[tuple[Frame, float], ...]


class OthersLose(Fact, frozen=True):
    share: float
    seconds: float


class NeverLetOn(Fact, frozen=True):
    seconds: float


class NothingMoved(Fact, frozen=True):
    seconds: float
    since: Stamp


class WaitsForWorker(Fact, frozen=True):
    rank: Who
    worker: Who


class HasGone(Fact, frozen=True):
    who: Who


class IsStopped(Fact, frozen=True):
    who: Who
    pids: tuple[int, ...]


class Computes(Fact, frozen=True):
    who: Who


class NotSeen(Fact, frozen=True):
    ranks: tuple[int, ...]
    world: int


class WaitInDifferentCalls(Fact, frozen=True):
    pass


class KernelShowsNothing(Fact, frozen=True):
    pass


class EndedForStalling(Fact, frozen=True):
    pass


class WatchLonger(Advice, frozen=True):
    pass


class EvenOutWork(Advice, frozen=True):
    pass


class ReadItsLog(Advice, frozen=True):
    pass


class ContinueIt(Advice, frozen=True):
    pid: int


class SeeWhatItAwaits(Advice, frozen=True):
    pass


class LookBeyondHosts(Advice, frozen=True):
    pass

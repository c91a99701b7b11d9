"""Facts about threads that cannot go on."""

from __future__ import annotations

from cudaview.model.census import ThreadSets
from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.gpu import Dim3, Kernel
from cudaview.model.program import Place
from cudaview.model.waits import ExternalReleaser, MbarrierWord, Role, Wait


class BarrierShort(Fact, frozen=True):
    """Some threads of a block wait at a barrier, and others do not come."""

    place: Place
    block: Dim3
    block_size: int
    waiting: int
    absent: int
    elsewhere: tuple[Place, ...]  # where the absent ones are


class CollectiveShort(Fact, frozen=True):
    """The mask of a warp collective names lanes that do not come. The numbers are masks of lanes."""

    place: Place
    named: int
    present: int
    absent: int
    elsewhere: tuple[Place, ...]  # where the absent ones are


class NoPathToBarrier(Fact, frozen=True):
    pass


class LeftTheBarrier(Fact, frozen=True):
    """The absent lanes have left the code that holds it, and wait for the rest of their warp."""


class StayForTheBarrier(Advice, frozen=True):
    pass


class EndlessLoop(Fact, frozen=True):
    place: Place
    block: Dim3
    threads: int


class TestUnchanged(Fact, frozen=True):
    seconds: float
    registers: tuple[tuple[str, int], ...]


class OnlyRegistersEndIt(Fact, frozen=True):
    pass


class LoopCannotEnd(Fact, frozen=True):
    pass


class BoundTheLoop(Advice, frozen=True):
    pass


class NoPathToCollective(Fact, frozen=True):
    pass


class SameInBlocks(Fact, frozen=True):
    blocks: tuple[Dim3, ...]
    grid: Dim3


class SameInWarps(Fact, frozen=True):
    warps: int
    first_block: Dim3


class BarrierCannotOpen(Fact, frozen=True):
    pass


class CollectiveUndefined(Fact, frozen=True):
    pass


class Deadlocked(Fact, frozen=True):
    block: Dim3
    roles: tuple[Role, ...]


class AllWaiting(Fact, frozen=True):
    kernel: str
    roles: tuple[Role, ...]


class RoleWaits(Fact, frozen=True):
    """What some warps wait for, and who signals it."""

    role: Role


class ClusterWaits(Fact, frozen=True):
    """Other blocks only wait for the deadlocked ones, at their cluster's barrier."""

    role: Role


class WarpsExited(Fact, frozen=True):
    warps: tuple[int, ...]


class MbarrierCounts(Fact, frozen=True):
    wait: Wait
    word: MbarrierWord


class OneLookAtMbarriers(Fact, frozen=True):
    """Their words may be stale, so a copy in flight is not ruled out."""


class OneLookCannotTell(Fact, frozen=True):
    external: tuple[ExternalReleaser, ...]  # if there is none, a wait may have only just ended


class NothingMoved(Fact, frozen=True):
    seconds: float


class Moved(Fact, frozen=True):
    """What became of the blocks of an earlier look."""

    seconds: float
    blocks: int
    finished: int
    changed: int


class Spinning(Fact, frozen=True):
    place: Place
    threads: int


class InLoopTwice(Fact, frozen=True):
    seconds: float
    who: ThreadSets | None


class LoopOnlyPolls(Fact, frozen=True):
    pass


class OnlyOthersCanEndIt(Fact, frozen=True):
    pass


class LaneMasks(Exhibit, frozen=True):
    named: int
    present: int


class MoveBarrierOutOfBranch(Advice, frozen=True):
    pass


class NarrowTheMask(Advice, frozen=True):
    pass


class MatchTheCount(Advice, frozen=True):
    pass


class MatchTheArrivals(Advice, frozen=True):
    pass


class BreakTheCycle(Advice, frozen=True):
    pass


class LookAgain(Advice, frozen=True):
    pass


class FindTheWriter(Advice, frozen=True):
    pass


class NoException(Fact, frozen=True):
    running: tuple[Kernel, ...]


class LooksLikeSnapshot(Fact, frozen=True):
    """A dump that was asked for holds no exception."""


class InCollective(Fact, frozen=True):
    kernel: str
    routine: str = ""  # what it really runs, where the kernel's name misleads


class WaitsForAnotherRank(Fact, frozen=True):
    pass


class EarliestError(Fact, frozen=True):
    dumps: int
    outside_collectives: bool


class CollectiveLostItsPeer(Fact, frozen=True):
    pass

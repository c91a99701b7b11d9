"""Facts about threads that cannot go on."""

from __future__ import annotations

from cudaview.model.census import ThreadSets
from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.gpu import Dim3, Kernel
from cudaview.model.program import Place


class BarrierShort(Fact, frozen=True):
    """Some threads of a block wait at a barrier, and others do not come."""

    place: Place
    block: Dim3
    block_size: int
    waiting: int
    absent: int
    elsewhere: tuple[Place, ...]  # empty if the absent ones have exited


class CollectiveShort(Fact, frozen=True):
    """The mask of a warp collective names lanes that do not come. The numbers are masks of lanes."""

    place: Place
    named: int
    present: int
    absent: int
    elsewhere: tuple[Place, ...]  # empty if the absent ones have exited


class NoPathToBarrier(Fact, frozen=True):
    pass


class NoPathToCollective(Fact, frozen=True):
    pass


class SameInBlocks(Fact, frozen=True):
    blocks: tuple[Dim3, ...]
    grid: Dim3


class SameInWarps(Fact, frozen=True):
    warps: int
    first_block: Dim3


class ExitsUsuallyCount(Fact, frozen=True):
    """GPUs count a thread that has exited as arrived."""


class BarrierCannotOpen(Fact, frozen=True):
    pass


class CollectiveUndefined(Fact, frozen=True):
    pass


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


class GuardInPlaceOfReturn(Advice, frozen=True):
    pass


class MoveBarrierOutOfBranch(Advice, frozen=True):
    pass


class NarrowTheMask(Advice, frozen=True):
    pass


class FindTheWriter(Advice, frozen=True):
    pass


class NoException(Fact, frozen=True):
    running: tuple[Kernel, ...]


class LooksLikeSnapshot(Fact, frozen=True):
    """A dump that was asked for holds no exception."""


class InCollective(Fact, frozen=True):
    kernel: str


class WaitsForAnotherRank(Fact, frozen=True):
    pass


class EarliestError(Fact, frozen=True):
    dumps: int
    outside_collectives: bool


class CollectiveLostItsPeer(Fact, frozen=True):
    pass

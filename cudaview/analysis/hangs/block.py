"""One block, as it is examined: each of its cohorts, with its wait and whether that still holds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from cudaview.analysis.hangs.sites import WaitSite
from cudaview.model.census import Cohort
from cudaview.model.gpu import LANES, Dim3, Kernel
from cudaview.model.waits import ExternalReleaser, MbarrierWord, Wait, WaitKind


class WaitState(Enum):
    OVER = auto()  # the wait has ended, or will end by itself
    DOUBTFUL = auto()  # this moment does not tell whether it has ended
    HOLDS = auto()


@dataclass(eq=False)
class BlockCohort:
    cohort: Cohort
    warp: int  # by its position in the block
    site: WaitSite | None = None  # None if it is at work
    wait: Wait | None = None
    wait_state: WaitState = WaitState.OVER
    needs: list[BlockCohort] = field(
        default_factory=list
    )  # all of these must come or exit, if its kind of wait says who
    is_parted: bool = False  # it has left code in which the rest of its warp stands at a block barrier
    external: set[ExternalReleaser] = field(default_factory=set)
    word: MbarrierWord | None = None  # None too if the bytes there make no sense

    @property
    def kind(self) -> WaitKind | None:
        return self.wait.kind if self.wait else None

    def set_to_work(self) -> None:
        self.site, self.wait, self.wait_state = None, None, WaitState.OVER


@dataclass(eq=False)
class Block:
    kernel: Kernel
    members: list[BlockCohort]
    stands_for: list[Dim3]  # itself first, and then blocks in the same state that were not examined

    @property
    def warp_count(self) -> int:
        return -(-self.kernel.block.volume // LANES)

    @property
    def is_idle(self) -> bool:
        """Whether every thread is in a wait that is not known to be over."""
        return all(member.wait_state is not WaitState.OVER for member in self.members)

    def warp_of(self, member: BlockCohort) -> list[BlockCohort]:
        """The other cohorts of the same warp."""
        return [other for other in self.members if other.warp == member.warp and other is not member]


def warps_of(members: Iterable[BlockCohort]) -> tuple[int, ...]:
    return tuple(sorted({member.warp for member in members}))

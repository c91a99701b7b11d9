"""Every resident thread, held as sets of lanes that are alike."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cudaview.model.gpu import Dim3, Kernel, LaneSeat, LaneState, WarpSeat, lowest_bit
from cudaview.model.program import Chain, ListedInstruction, Place
from cudaview.model.waits import Wait, WaitKind


class Cohort(NamedTuple):
    """The lanes of one warp that share a PC, a call stack and a state."""

    seat: WarpSeat
    kernel: int
    block: Dim3
    base: int | None  # the position of the warp's lane 0 in its block
    mask: int
    state: LaneState
    pc: int
    returns: tuple[int, ...] | None = ()  # innermost first; None if the callers were not read
    wait: Wait | None = None  # without its object; a source leaves it out

    def waiting_in(self, wait: Wait) -> Cohort:
        return Cohort(
            self.seat, self.kernel, self.block, self.base, self.mask, LaneState.WAITING, self.pc, self.returns, wait
        )

    @property
    def first_lane(self) -> LaneSeat:
        return self.seat.lane(lowest_bit(self.mask))


class Progress(NamedTuple):
    """How far the count of a live GPU's threads has come, in its present step."""

    done: int
    total: int
    unit: str  # SMs or threads


def threads_in(cohorts: Iterable[Cohort]) -> int:
    return sum(cohort.mask.bit_count() for cohort in cohorts)


@dataclass(frozen=True)
class Census:
    """The threads of one moment, with the code that they stand in."""

    cohorts: Sequence[Cohort] = ()
    kernels: Mapping[int, Kernel] = field(default_factory=dict)
    places: Mapping[int, Place] = field(default_factory=dict)  # by PC
    functions: Mapping[int, Sequence[ListedInstruction]] = field(
        default_factory=dict
    )  # by PC: the function that holds it
    chains: Mapping[int, Chain] = field(default_factory=dict)  # by PC
    wait_places: Mapping[Wait, Place] = field(default_factory=dict)
    sampled: Collection[int] = ()  # PCs whose callers were read in some warps, agreed, and were taken for the rest


class ThreadSet(NamedTuple):
    """The same threads in each of some blocks."""

    blocks: tuple[Dim3, ...]
    mask: int  # a bit for each position in a block


class ThreadSets(NamedTuple):
    kernel: Kernel
    sets: tuple[ThreadSet, ...]  # the one with the most blocks first


@dataclass(frozen=True)
class Group:
    """The threads of a kernel that share a state and a stack of lines."""

    threads: int
    state: LaneState
    place: Place
    callers: tuple[Place, ...] | None  # None if they were not read
    kernel: str
    who: ThreadSets | None = None
    sampled: bool = False  # the callers are those of a sample of its warps
    dumps: int = 1  # that it was merged from
    waits_on: WaitKind | None = None
    cohorts: Sequence[Cohort] = field(default=(), compare=False, repr=False)

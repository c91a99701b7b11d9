"""Every resident thread, held as sets of lanes that are alike."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cudaview.model.gpu import Dim3, Kernel, LaneState
from cudaview.model.program import Instruction, Place


class Cohort(NamedTuple):
    """The lanes of one warp that share a PC, a call stack and a state."""

    device: int
    sm: int
    slot: int
    kernel: int
    block: Dim3
    base: int | None  # the position of the warp's lane 0 in its block
    mask: int
    state: LaneState
    pc: int
    returns: tuple[int, ...] | None = ()  # innermost first; None if the callers were not read

    @property
    def lane(self) -> int:
        return (self.mask & -self.mask).bit_length() - 1


def threads_in(cohorts: Iterable[Cohort]) -> int:
    return sum(cohort.mask.bit_count() for cohort in cohorts)


@dataclass(frozen=True)
class Census:
    cohorts: Sequence[Cohort] = ()
    kernels: Mapping[int, Kernel] = field(default_factory=dict)
    places: Mapping[int, Place] = field(default_factory=dict)  # by PC
    functions: Mapping[int, Sequence[Instruction]] = field(default_factory=dict)  # by PC: the function that holds it
    named_lanes: Mapping[Cohort, int] = field(default_factory=dict)  # the mask of the collective that each stands at
    sampled: Collection[int] = ()  # PCs whose callers were read in some warps, agreed, and were taken for the rest
    faulted_sms: Collection[tuple[int, int]] = ()  # by device and SM, for a fault whose warp has exited


@dataclass(frozen=True)
class Group:
    """The threads of a kernel that share a state and a stack of lines."""

    threads: int
    state: LaneState
    place: Place
    callers: tuple[Place, ...] | None  # None if they were not read
    kernel: str
    who: str  # ranges of blocks and threads
    cohorts: Sequence[Cohort] = field(default=(), compare=False, repr=False)

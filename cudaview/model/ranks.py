"""What the screen shows of a whole job, beside the snapshot of the rank in focus."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from cudaview.model.census import Group
from cudaview.model.program import Place, Variable


class RankState(Enum):
    LOADING = "loading"
    READY = "ready"
    RUNNING = "running"
    STOPPED = "stopped"
    CRASHED = "crashed"
    EXITED = "exited"
    LOST = "lost"  # its cuda-gdb has failed


class RankNow(NamedTuple):
    rank: int
    state: RankState
    device: int | None = None  # of the thread in focus; None on the host
    place: Place = Place()
    value: Variable | None = None  # of the newest watch


@dataclass(frozen=True)
class JobNow:
    ranks: tuple[RankNow, ...]
    focus: int
    moves_all: bool  # commands apply to every rank, and not only to the one in focus
    groups: Sequence[Group] = ()  # the GPU threads of all ranks

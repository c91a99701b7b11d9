"""Facts about an allocation of GPU memory that failed."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Fact
from cudaview.model.logs.programs import MemoryFigures, MemoryUser


class Shortage(Enum):
    """Why an allocation failed."""

    LARGER_THAN_GPU = auto()
    CAPPED = auto()
    HELD_BY_OTHERS = auto()
    FRAGMENTED = auto()
    REFUSED = auto()  # although enough is said to be free
    FULL = auto()
    COMPUTE_BUFFER = auto()  # of ggml
    NO_FIGURES = auto()


class RanOutOfMemory(Fact, frozen=True):
    figures: MemoryFigures
    device: int | None
    call: str


class MemoryInUse(Fact, frozen=True):
    figures: MemoryFigures


class WhyShort(Fact, frozen=True):
    shortage: Shortage
    amount: int = 0  # bytes that others hold, or that lie unused
    holder: MemoryUser | None = None


class FreeSomeMemory(Advice, frozen=True):
    shortage: Shortage
    allocator: str

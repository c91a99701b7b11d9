"""What is known of a rewind: how its run ended, and how it compares with the GPU's."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from msgspec import Struct

from cudaview.model.gpu import Dim3
from cudaview.model.program import Place
from cudaview.text import plain_name


class Ending(Enum):
    FINISHED = "finished"
    FAULT = "fault"
    DEADLOCK = "deadlock"
    TOO_LONG = "too-long"
    TOO_MUCH_MEMORY = "too-much-memory"
    OTHER_BLOCKS = "other-blocks"
    CLOCK = "clock"
    UNKNOWN = "unknown"  # an instruction, or a constant that it needs


class Agreement(Enum):
    EQUAL = "equal"
    CLOSE = "close"  # within the error of some instructions
    DIFFERENT = "different"
    NOT_CHECKED = "not-checked"


class LaunchName(Struct, frozen=True):
    kernel: str
    number: int | None = None  # from 1

    def __str__(self) -> str:
        name = plain_name(self.kernel)
        return f"launch {self.number} of {name}" if self.number else name


class Check(Struct, frozen=True):
    """A rewind held against the GPU."""

    agreement: Agreement = Agreement.NOT_CHECKED
    of_registers: bool = False  # or else of what the block stored
    count: int = 0  # the values, or the warps, that were compared
    differing: int = 0
    inexact: tuple[str, ...] = ()  # the instructions whose results a GPU rounds in its own way

    @property
    def holds(self) -> bool:
        return self.agreement in (Agreement.EQUAL, Agreement.CLOSE)


class ValueNode(NamedTuple):
    """One row of the tree of what made a value."""

    text: str  # the value
    how: str  # as in `2 * 3` or `x[5]`
    place: Place
    thread: Dim3
    moment: int
    key: object = None  # gives the rows under it, unless it is None
    is_bad: bool = False  # a NaN or an Inf


class RewindNow(NamedTuple):
    """Where a rewind stands."""

    moment: int
    last: int
    check: Check
    can_be_left: bool  # for a live session or a dump
    has_tried_orders: bool = False  # of its warps, in search of a race

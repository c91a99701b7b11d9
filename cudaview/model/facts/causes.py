"""Facts about why an address is bad, and what would mend it."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Fact
from cudaview.model.formulas import Formula, Loaded, Passed


class IndexIs(Fact, frozen=True):
    index: Formula
    in_triton: bool
    iteration: int | None = None  # of the loop that it names


class Overflowed(Fact, frozen=True):
    """A part of the index was worked out in 32 bits, and did not fit."""

    part: Formula
    is_whole_index: bool
    is_signed: bool
    wrapped: int
    exact: int | None  # None if only its sign shows it
    in_triton: bool


class WasLoaded(Fact, frozen=True):
    loaded: Loaded
    value: int | None
    is_pointer: bool = False


class PassesCount(Fact, frozen=True):
    """The index, or a part of it such as the row, has reached the value of an integer argument."""

    part: Formula | None  # None for the whole index
    value: int
    count: Passed
    limit: int
    in_triton: bool


class Flaw(Enum):
    NULL = auto()
    UNMAPPED = auto()
    OF_THE_HOST = auto()
    FAULTS_AT_ITS_START = auto()
    MISALIGNED = auto()


class BadPointer(Fact, frozen=True):
    array: Passed | None  # None for one that was loaded, or whose source is not known
    value: int | None
    flaw: Flaw


class PointerInDoubt(Fact, frozen=True):
    """The index is blamed, but nothing shows that the pointer is good."""

    array: Passed | None


class BadRange(Fact, frozen=True):
    """What other warps show of where an argument's memory ends."""

    array: Passed
    last_good: int | None  # the highest element that a warp got past
    first_bad: int  # the lowest element that is surely bad
    healthy_warps: int
    faulted_warps: int


class Widen(Advice, frozen=True):
    narrow: Formula  # the product or the sum to work out in 64 bits
    in_triton: bool


class AvoidUnderflow(Advice, frozen=True):
    part: Formula
    in_triton: bool


class AddBound(Advice, frozen=True):
    count: Passed | None  # None if no argument looks like the bound
    is_tested: bool  # the code already holds the index against it
    in_triton: bool


class CheckLoaded(Advice, frozen=True):
    loaded: Loaded
    in_triton: bool


class MendPointer(Advice, frozen=True):
    array: Passed | None
    flaw: Flaw


class Align(Advice, frozen=True):
    size: int
    in_triton: bool

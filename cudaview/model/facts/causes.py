"""Facts about why an address is bad, and what would mend it."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Fact
from cudaview.model.formulas import Array, Formula, Loaded, Passed, Shared
from cudaview.model.program import Place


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
    tested_at: Place | None = None  # for another access


class LeftItsRow(Fact, frozen=True):
    """The load that gave the index had a column past the end of its row."""

    table: Array
    column: Formula
    value: int
    stride: Passed
    width: int
    in_triton: bool


class BreaksAlignment(Fact, frozen=True):
    term: Formula
    value: int  # in elements
    multiple: int  # that it must be of
    stride: Passed | None  # the one argument among its factors
    in_triton: bool


class LoadInDoubt(Fact, frozen=True):
    """A loaded index overflowed, and nothing shows whether it was sound."""

    loaded: Loaded


class Guard(Enum):
    """What decides which lanes make an access."""

    NONE = auto()
    OTHER = auto()
    TESTS_THE_COUNT = auto()


class Flaw(Enum):
    NULL = auto()
    UNMAPPED = auto()
    OF_THE_HOST = auto()
    FAULTS_AT_ITS_START = auto()
    MISALIGNED = auto()


class BadPointer(Fact, frozen=True):
    array: Array | None  # None for one that was loaded, or whose source is not known
    value: int | None
    flaw: Flaw


class PointerInDoubt(Fact, frozen=True):
    """The index is blamed, but nothing shows that the pointer is good."""

    array: Array | None


class BadRange(Fact, frozen=True):
    """What other warps show of where an argument's memory ends."""

    array: Array
    last_good: int | None  # the highest element that a warp got past
    first_bad: int  # the lowest element that is surely bad
    healthy_warps: int
    faulted_warps: int


class Widen(Advice, frozen=True):
    narrow: tuple[Formula, ...]  # the products or the sums to work out in 64 bits
    is_stepped: bool  # by a loop, where the source has a variable that grows
    in_triton: bool


class AvoidUnderflow(Advice, frozen=True):
    part: Formula
    in_triton: bool


class AddBound(Advice, frozen=True):
    part: Formula | None  # None for an index that cannot be spelled
    count: Passed
    guard: Guard
    in_triton: bool


class CheckBounds(Advice, frozen=True):
    """For an index whose bound is not among the arguments."""

    guard: Guard
    is_just_past: bool
    in_triton: bool


class FitInShared(Advice, frozen=True):
    array: Shared
    elements: int | None


class StayInRow(Advice, frozen=True):
    stray: LeftItsRow


class SkipSentinel(Advice, frozen=True):
    loaded: Loaded
    sentinel: Passed
    in_triton: bool


class SettleByMemory(Advice, frozen=True):
    """Either the index is bad, or the pointer is."""

    for_the_index: Advice
    array: Array | None


class SeeTheLoad(Advice, frozen=True):
    """For an index that came from one load, whose value is lost."""

    loaded: Loaded


class CheckOrWiden(Advice, frozen=True):
    loaded: Loaded
    widen: Advice


class CheckLoaded(Advice, frozen=True):
    suspects: tuple[Loaded, ...]
    in_triton: bool


class MendPointer(Advice, frozen=True):
    array: Array | None
    flaw: Flaw


class Align(Advice, frozen=True):
    size: int
    in_triton: bool
    term: BreaksAlignment | None = None

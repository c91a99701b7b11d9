"""Facts about a kernel that stopped itself, with an assert or a trap."""

from __future__ import annotations

from cudaview.model.claims import Advice, Fact
from cudaview.model.gpu import Dim3
from cudaview.model.program import Place


class Asserted(Fact, frozen=True):
    """The text of an assert, as its program would print it."""

    message: str


class WhoAborted(Fact, frozen=True):
    is_assert: bool  # or else a trap
    lanes: tuple[int, ...]
    thread: Dim3 | None  # of the first lane


class Printed(Fact, frozen=True):
    """What the code prints on its only way to a trap. The values are not filled in."""

    format: str


class TimedOut(Fact, frozen=True):
    """The trap is how a polling loop gives up."""

    poll: Place
    by_clock: bool  # or else by a count of tries
    on_mbarrier: bool


class TrapsInARow(Fact, frozen=True):
    """The next instruction is a trap too, and the PC does not tell which of the two ran."""

    other: Place


class CheckTheCondition(Advice, frozen=True):
    """Find where the values that failed the kernel's own check came from."""


class FindWhoWasLate(Advice, frozen=True):
    """Look at whatever should have ended the wait."""

    on_mbarrier: bool

"""Facts about where a value came from, which a rewind has shown."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Fact
from cudaview.model.gpu import Dim3
from cudaview.model.program import Place
from cudaview.model.rewinds import Check, Ending, LaunchName


class BadValueMade(Fact, frozen=True):
    value: str  # nan, inf or -inf
    place: Place
    launch: LaunchName


class BadValueCopied(Fact, frozen=True):
    """It came from the host, or from something else that is no kernel."""

    value: str
    element: str
    call: str = ""
    place: Place | None = None


class BadValuePassed(Fact, frozen=True):
    value: str
    argument: str
    launch: LaunchName


class BadValueNotFollowed(Fact, frozen=True):
    value: str
    element: str
    launch: LaunchName


class Computes(Fact, frozen=True):
    block: Dim3
    thread: Dim3
    formula: str  # empty for a constant
    tested: tuple[str, ...] = ()  # the values that made the code choose that constant
    turn: int = 0  # of the rewind
    caller: Place | None = None  # of the user's helper that it is in


class FusedProduct(Fact, frozen=True):
    """The line has only the sum of an FMA."""


class OperandFrom(Fact, frozen=True):
    value: str
    formula: str  # or the name of what was loaded. It is empty for a constant
    place: Place
    is_masked: bool = False  # a masked load left it
    is_of_last: bool = False  # it is an operand of the formula just before
    used_at: Place | None = None  # where that tells it from an equal one
    made_from: tuple[str, ...] = ()  # in place of a formula, where a routine such as logf makes it


class Reaches(Fact, frozen=True):
    element: str
    place: Place
    others: int  # bad elements of that array


class PassedOn(Fact, frozen=True):
    launch: LaunchName
    loaded: str
    load: Place
    stored: str


class LeftAlone(Fact, frozen=True):
    launch: LaunchName
    element: str


class RewindChecked(Fact, frozen=True):
    check: Check
    launch: LaunchName | None = None  # where there are several


class RewindEnded(Fact, frozen=True):
    ending: Ending
    place: Place
    detail: str = ""


class IsRewind(Fact, frozen=True):
    block: Dim3
    launch: LaunchName


class InputsOverwritten(Fact, frozen=True):
    pass


class RunsDiffer(Fact, frozen=True):
    pass


class StorerNotFound(Fact, frozen=True):
    tried: int  # blocks


class TooManyLaunches(Fact, frozen=True):
    count: int


class WrongElement(Fact, frozen=True):
    element: str
    launch: LaunchName
    parts_at: Place | None = None
    is_stored: bool = True


class Differs(Fact, frozen=True):
    value: str
    expected: str
    others: int


class StoredBy(Fact, frozen=True):
    block: Dim3
    thread: Dim3
    place: Place


class Split(Enum):
    MASK = auto()
    CHOICE = auto()
    BRANCH = auto()
    LOOP = auto()
    EXIT = auto()
    END_OF_LOOP = auto()


class Parts(Fact, frozen=True):
    """How the thread of a wrong element differs from that of a right one."""

    split: Split
    place: Place
    right: str  # that element
    counts: tuple[int, int] = (0, 0)  # of what happens there, for the wrong one and for the right one


class Decides(Fact, frozen=True):
    place: Place
    test: str  # with its values, as in `49 < 49`
    holds: bool
    is_of_right: bool = False


class SamePath(Fact, frozen=True):
    right: str
    loads: tuple[tuple[str, str], ...]  # the first few of each that differ


class NoneIsRight(Fact, frozen=True):
    pass


class TooLargeToCompare(Fact, frozen=True):
    pass


class PastTheLaunch(Fact, frozen=True):
    """Its thread would be one that the launch does not have."""

    shape: str


class Race(Fact, frozen=True):
    read: Place
    write: Place | None  # None if nothing writes it
    launch: LaunchName


class RaceWitness(Fact, frozen=True):
    block: Dim3
    element: str
    reader: Dim3
    writer: Dim3 | None
    values: tuple[str, str]  # without that write, and with it. Empty for what nothing wrote
    reaches: str


class NothingIsBad(Fact, frozen=True):
    array: str
    kernel: str
    launches: int
    reference: str = ""


class AddBarrier(Advice, frozen=True):
    pass


class WriteFirst(Advice, frozen=True):
    pass


class LookInRewind(Advice, frozen=True):
    block: Dim3


class RewindFirst(Advice, frozen=True):
    pass

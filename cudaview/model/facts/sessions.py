"""Facts about a session itself: what it keeps, and a cuda-gdb that has failed."""

from __future__ import annotations

from cudaview.model.claims import Advice, Fact


class CarryingOut(Fact, frozen=True):
    command: str


class TrafficKept(Fact, frozen=True):
    path: str


class CommandFailed(Fact, frozen=True):
    """One of those that the command line gave."""

    command: str


class NotSaved(Fact, frozen=True):
    pass


class SavedFileDamaged(Fact, frozen=True):
    moved_to: str


class BreakpointsMoved(Fact, frozen=True):
    count: int


class BreakpointMoved(Fact, frozen=True):
    location: str
    line: int


class BreakpointsNotRestored(Fact, frozen=True):
    count: int


class LineHasGone(Fact, frozen=True):
    location: str


class LeftDisabled(Fact, frozen=True):
    """It names an address or a host thread, which another run need not have."""

    location: str
    thread: int | None


class BreakpointRefused(Fact, frozen=True):
    location: str
    reason: str


class ErrorNotExpected(Fact, frozen=True):
    """A recipe went past an error with checks that were about other things."""

    error: Fact


class WarpsLeftOut(Fact, frozen=True):
    count: int


class BeStrict(Advice, frozen=True):
    pass

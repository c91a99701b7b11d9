"""What is known about a program: its source, its workers, and breakpoints that never found their code in it."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.model.claims import Advice, Fact


class NewerThanProgram(Fact, frozen=True):
    paths: tuple[str, ...]


class SourceGone(Fact, frozen=True):
    """A source file is not where the program's debug information has it."""

    path: str


class StartsWorkers(Fact, frozen=True):
    launcher: str


class MissedBreakpoint(NamedTuple):
    number: int
    place: str


class BreakpointsMissed(Fact, frozen=True):
    breakpoints: tuple[MissedBreakpoint, ...]


class FollowsFrom(Fact, frozen=True):
    """Another known failure explains this one."""

    entry: str


class DriverNeverLoaded(Fact, frozen=True):
    pass


class PlaceNeverLoaded(Fact, frozen=True):
    """No module had a breakpoint's place, or else its condition ruled the place out."""

    condition: str = ""


class MapSource(Advice, frozen=True):
    built_in: str  # a folder


class FindFirstError(Advice, frozen=True):
    """Look through what the program printed."""


class DropCondition(Advice, frozen=True):
    pass


class ChildFollowed(Fact, frozen=True):
    """The launcher had more to do meanwhile, so it was let go."""

    pid: int
    name: str


class ChildFailed(Fact, frozen=True):
    status: int | None
    signal: str


class DebugEveryRank(Advice, frozen=True):
    pass

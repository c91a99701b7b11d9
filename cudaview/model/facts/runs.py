"""Facts about a run as a whole: how far it came, how its log ends, and what belongs to another."""

from __future__ import annotations

from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.logs.programs import BadResult
from cudaview.model.logs.tail import Divergence, Line, Sign
from cudaview.model.times import Stamp


class Finished(Fact, frozen=True):
    pass


class Serving(Fact, frozen=True):
    pass


class NoEnding(Fact, frozen=True):
    name: str
    last: Line


class MayStillRun(Fact, frozen=True):
    pass


class LineSays(Fact, frozen=True):
    line: Line


class Reached(Fact, frozen=True):
    sign: Sign


class Stalled(Fact, frozen=True):
    since: Stamp
    seconds: float
    usual: float  # seconds between two lines of progress


class WentOn(Fact, frozen=True):
    line: Line


class NoCauseKnown(Fact, frozen=True):
    pass


class OfEarlierRun(Fact, frozen=True):
    attempt: int | None  # None for a file of its own


class OfLastRun(Fact, frozen=True):
    runs: int


class OfAnotherTime(Fact, frozen=True):
    seconds: float  # from the run, and negative before it


class OfAnotherProcess(Fact, frozen=True):
    is_on_another_host: bool


class LossNotFinite(Fact, frozen=True):
    divergence: Divergence


class LastFinite(Fact, frozen=True):
    sign: Sign


class ResultIsBad(Fact, frozen=True):
    result: BadResult


class WhatBadResultMeans(Fact, frozen=True):
    result: BadResult


class NumberedLines(Exhibit, frozen=True):
    title: str
    lines: tuple[Line, ...]


class SnapIfItRuns(Advice, frozen=True):
    pass


class FindTheStall(Advice, frozen=True):
    pass


class FindTheNan(Advice, frozen=True):
    pass


class ActOnBadResult(Advice, frozen=True):
    result: BadResult


class Untried(Advice, frozen=True):
    """Some advice, less what it says of switches that are set already."""

    advice: Advice
    switches: frozenset[str]

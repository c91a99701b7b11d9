"""Facts, exhibits and advice that any source can give."""

from __future__ import annotations

from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.program import Place


class Quoted(Fact, frozen=True):
    """Somebody else's words, shown as they are: a tool's message, or a sentence that a trace has stored."""

    text: str


class KnownFailure(Fact, frozen=True):
    """An entry of the catalogue has happened, or is about to."""

    entry: str


class KnownCause(Fact, frozen=True):
    """What lies behind an entry of the catalogue."""

    entry: str


class QuotedLines(Exhibit, frozen=True):
    title: str
    lines: tuple[str, ...]


class SourceLines(Exhibit, frozen=True):
    """The lines around a place."""

    place: Place
    first: int  # the number of the first
    lines: tuple[str, ...]
    changed_since: bool = False


class SourceMissing(Fact, frozen=True):
    path: str


class KnownFix(Advice, frozen=True):
    """What the catalogue advises for an entry."""

    entry: str


class QuotedAdvice(Advice, frozen=True):
    """Advice that a trace has stored."""

    text: str


class RebuildWithLines(Advice, frozen=True):
    pass


class RunProgram(Advice, frozen=True):
    pass


class InterruptProgram(Advice, frozen=True):
    pass


class RestartDebugger(Advice, frozen=True):
    pass


class LaunchRanks(Advice, frozen=True):
    pass

"""Facts about how a process stalled or ended, where the log does not name the GPU."""

from __future__ import annotations

from cudaview.model.claims import Advice, Fact
from cudaview.model.logs.programs import ProcessEnded
from cudaview.model.program import Place


class PythonRaised(Fact, frozen=True):
    kind: str
    message: str


class TracebackCut(Fact, frozen=True):
    pass


class TracebackReaches(Fact, frozen=True):
    place: Place


class CauseIsElsewhere(Fact, frozen=True):
    """This only reports that another process has failed."""


class WatchdogFired(Fact, frozen=True):
    program: str
    seconds: int | None


class SomethingHangs(Fact, frozen=True):
    pass


class LostPeer(Fact, frozen=True):
    text: str


class Ended(Fact, frozen=True):
    ended: ProcessEnded


class KilledFromOutside(Fact, frozen=True):
    pass


class ExplainAllLogs(Advice, frozen=True):
    pass


class CheckHostMemory(Advice, frozen=True):
    pass


class DebugInPython(Advice, frozen=True):
    pass


class FindHostCrash(Advice, frozen=True):
    pass

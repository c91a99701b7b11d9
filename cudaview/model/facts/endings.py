"""Facts about how a process stalled or ended, where the log does not name the GPU."""

from __future__ import annotations

from cudaview.model.claims import Advice, Fact
from cudaview.model.logs.programs import FailureKind, ProcessEnded
from cudaview.model.program import Place


class PythonRaised(Fact, frozen=True):
    kind: str
    message: str


class GaveUp(Fact, frozen=True):
    """A compiler, a check or a program has, in its own words."""

    kind: FailureKind | None
    text: str
    place: Place | None = None


class RaisedInNativeCode(Fact, frozen=True):
    place: Place


class MessageMeans(Fact, frozen=True):
    """What a row of the table of messages says."""

    name: str
    named: str


class WeightsTake(Fact, frozen=True):
    weights: str
    free: str


class Interrupted(Fact, frozen=True):
    pass


class StatusMeansSignal(Fact, frozen=True):
    signal: int


class WhyStopped(Fact, frozen=True):
    ended: ProcessEnded


class NamesProcess(Fact, frozen=True):
    pid: int
    name: str


class TracebackCut(Fact, frozen=True):
    pass


class TracebackReaches(Fact, frozen=True):
    place: Place


class CauseIsElsewhere(Fact, frozen=True):
    """This only reports that another process has failed."""


class WatchdogFired(Fact, frozen=True):
    program: str
    seconds: int | None
    waits_for: str = ""


class SomethingHangs(Fact, frozen=True):
    pass


class SetsUpCommunicators(Fact, frozen=True):
    pass


class CrashedAt(Fact, frozen=True):
    place: Place


class LostPeer(Fact, frozen=True):
    text: str


class Ended(Fact, frozen=True):
    ended: ProcessEnded


class KilledFromOutside(Fact, frozen=True):
    pass


class DiedWithoutAWord(Fact, frozen=True):
    pass


class LookInKernelsLog(Advice, frozen=True):
    pass


class SnapNextTime(Advice, frozen=True):
    pass


class ActOnMessage(Advice, frozen=True):
    name: str
    named: str


class ActOnStop(Advice, frozen=True):
    ended: ProcessEnded


class MendTheBuild(Advice, frozen=True):
    pass


class CheckTheCondition(Advice, frozen=True):
    pass


class ExplainAllLogs(Advice, frozen=True):
    pass


class CheckHostMemory(Advice, frozen=True):
    is_sure: bool = False


class DebugInPython(Advice, frozen=True):
    pass


class FindHostCrash(Advice, frozen=True):
    has_stack: bool = False

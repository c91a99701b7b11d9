"""Facts from compute-sanitizer and cuda-memcheck."""

from __future__ import annotations

from cudaview.model.claims import Advice, Fact
from cudaview.model.logs.tools import Defect, NearestAllocation, SanitizerReport
from cudaview.model.program import Place


class DefectFound(Fact, frozen=True):
    report: SanitizerReport
    place: Place  # the user's own line, where there is one


class BadAddress(Fact, frozen=True):
    address: int
    reason: str


class NullPointer(Fact, frozen=True):
    pass


class NearAllocation(Fact, frozen=True):
    nearest: NearestAllocation


class IndexProbablyOverflowed(Fact, frozen=True):
    pass


class FirstUnwritten(Fact, frozen=True):
    offset: int


class CalledFrom(Fact, frozen=True):
    place: Place
    is_launch: bool


class CallFailed(Fact, frozen=True):
    call: str
    number: int
    error: str
    place: Place


class CallFailedBefore(Fact, frozen=True):
    failure: CallFailed


class ErrorMeans(Fact, frozen=True):
    text: str


class UsuallyHandled(Fact, frozen=True):
    by_nccl: bool


class LeakedInAll(Fact, frozen=True):
    size: int


class NotAllPrinted(Fact, frozen=True):
    counted: int
    unprinted: int


class ErrorsLeftOut(Fact, frozen=True):
    counted: int


class SanitizerClean(Fact, frozen=True):
    pass


class SanitizerUnfinished(Fact, frozen=True):
    pass


class SanitizerSays(Fact, frozen=True):
    text: str


class NeitherBugNorClean(Fact, frozen=True):
    pass


class FixDefect(Advice, frozen=True):
    defect: Defect


class WidenTheIndex(Advice, frozen=True):
    pass


class KeepClusterTogether(Advice, frozen=True):
    pass


class CheckEarlierCall(Advice, frozen=True):
    pass


class HideApiErrors(Advice, frozen=True):
    pass


class LaneNotInMask(Fact, frozen=True):
    pass


class CheckTheMask(Advice, frozen=True):
    pass

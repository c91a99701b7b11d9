"""Facts about a log as a whole, and about what cuda-gdb, its back end and the driver's dumps print."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.gpu import Dim3
from cudaview.model.logs.tools import BackendLog, BackendWait, DumpProgress, RunningKernel, ThreadsAt
from cudaview.model.program import Place


class NothingRecognised(Fact, frozen=True):
    name: str


class NotKnownToBeClean(Fact, frozen=True):
    pass


class NotUnderstood(Fact, frozen=True):
    tool: str
    is_partial: bool


class BeyondLimit(Fact, frozen=True):
    limit: int


class Rule(Enum):
    """Why one failure is taken to come from another."""

    SAME_EVENT = auto()  # two programs report one thing
    AFTER_FAULT = auto()  # once a kernel has faulted, every call in its process fails
    PASSED_ON = auto()  # a library's status only passes on an error of CUDA
    LAST_ERROR = auto()
    RAISED_FROM = auto()  # Python raised it while it handled the other
    PEER_FAILED = auto()
    TEARDOWN = auto()
    SAME_INCIDENT = auto()  # of Xids


class Followed(Fact, frozen=True):
    """Another failure in the log, which is folded under this one."""

    what: Fact
    rule: Rule
    times: int = 1
    ranks: tuple[int, ...] = ()
    more: tuple[Followed, ...] = ()  # by the same rule


class MoreFollowed(Fact, frozen=True):
    count: int


class LogAgrees(Fact, frozen=True):
    what: Fact


class SeenInThreads(Fact, frozen=True):
    threads: frozenset[Dim3]
    blocks: frozenset[Dim3]
    limit: int  # a set of this size is not complete


class AddressSpan(Fact, frozen=True):
    lowest: int
    highest: int


class InFunction(Fact, frozen=True):
    function: str


class Backtrace(Exhibit, frozen=True):
    frames: tuple[Place, ...]


class SnapIt(Advice, frozen=True):
    """Run the job again, and take dumps while it hangs."""


class DumpWritten(Fact, frozen=True):
    path: str


class DumpProbablyCut(Fact, frozen=True):
    pass


class LogEndsInDump(Fact, frozen=True):
    progress: DumpProgress


class KilledOrLogCut(Fact, frozen=True):
    pass


class CutCrashedDebugger(Fact, frozen=True):
    message: str


class OtherDumpOpened(Fact, frozen=True):
    pass


class OpenedAndWritten(Fact, frozen=True):
    opened: str
    written: str


class DumpShowsNoException(Fact, frozen=True):
    pass


class ExplainDump(Advice, frozen=True):
    path: str = ""


class CheckDump(Advice, frozen=True):
    path: str


class TakeSmallDump(Advice, frozen=True):
    pass


class HostStopped(Fact, frozen=True):
    signal: str
    meaning: str
    place: Place
    has_crashed: bool


class HostWaitsForGpu(Fact, frozen=True):
    call: str


class NoGpuFaultInLog(Fact, frozen=True):
    pass


class AbortedOverError(Fact, frozen=True):
    pass


class OptimisedBuild(Fact, frozen=True):
    pass


class SourceChanged(Fact, frozen=True):
    pass


class ManagedMemoryTouched(Fact, frozen=True):
    place: Place


class KernelHoldsManagedMemory(Fact, frozen=True):
    pass


class GpuStopped(Fact, frozen=True):
    signal: str
    place: Place


class KernelTrapped(Fact, frozen=True):
    place: Place


class HaltedAt(Fact, frozen=True):
    place: Place


class FocusMayBeInnocent(Fact, frozen=True):
    thread: Dim3


class ThreadsByPlace(Fact, frozen=True):
    rows: tuple[ThreadsAt, ...]


class KernelRuns(Fact, frozen=True):
    kernel: RunningKernel


class NcclKernelWaits(Fact, frozen=True):
    pass


class DebugTheHost(Advice, frozen=True):
    pass


class DebugTheKernel(Advice, frozen=True):
    pass


class ListKernels(Advice, frozen=True):
    pass


class SynchroniseFirst(Advice, frozen=True):
    pass


class LookAtOtherRanks(Advice, frozen=True):
    pass


class BackendLoggedError(Fact, frozen=True):
    text: str


class LaterBackendErrors(Fact, frozen=True):
    count: int


class BackendErrorsOutlived(Fact, frozen=True):
    count: int
    at_start: bool


class BackendLastSaid(Fact, frozen=True):
    text: str


class BackendRecords(Fact, frozen=True):
    records: int
    seconds: float


class BackendWaited(Fact, frozen=True):
    wait: BackendWait


class StopsForEachFunction(Fact, frozen=True):
    functions: int


class LoadedLazily(Fact, frozen=True):
    functions: int
    suspends: int
    resumes: int


class LazyLoadingIsSlow(Fact, frozen=True):
    pass


class BackendTimeline(Exhibit, frozen=True):
    log: BackendLog


class LoadEagerly(Advice, frozen=True):
    pass

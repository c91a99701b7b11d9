"""What the stacks and the flight records of a job's ranks say."""

from __future__ import annotations

from enum import Enum, auto

from msgspec import Struct

from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.hosts import Frame, Launched, RecordedCall, Unread
from cudaview.model.program import Place


class Who(Struct, frozen=True):
    """Some processes: by rank where they have one, else by id, and else by their dumps."""

    ranks: tuple[int, ...] = ()
    pids: tuple[int, ...] = ()
    dumps: tuple[str, ...] = ()
    titled: tuple[str, ...] = ()  # each as its title and its id

    def is_in(self, other: Who) -> bool:
        return all(set(getattr(self, kind)) <= set(getattr(other, kind)) for kind in self.__struct_fields__)


class Call(Struct, frozen=True):
    """An operation in a process group."""

    operation: RecordedCall
    group: str
    description: str = ""


class Lag(Enum):
    NOT_JOINED = auto()  # and it waits in nothing else
    NOT_FINISHED = auto()  # though a peer has
    NOT_STARTED = auto()  # its GPU has not reached it, though a peer's has


class HoldsUp(Fact, frozen=True):
    who: Who
    waiting: int


class HasLaunched(Fact, frozen=True):
    who: Who
    host: str
    pid: int
    launched: Launched


class DoesNotAnswer(Fact, frozen=True):
    who: Who
    host: str
    pid: int


class CountsMayMove(Fact, frozen=True):
    pass


class SnapOnHosts(Advice, frozen=True):
    hosts: tuple[str, ...]


class Lags(Fact, frozen=True):
    ranks: tuple[int, ...]
    lag: Lag
    call: Call
    peers: tuple[int, ...]  # those that have done what it has not


class WaitedBriefly(Fact, frozen=True):
    seconds: float


class RecordIsOlder(Fact, frozen=True):
    """It was written well before the others began to wait."""

    ranks: tuple[int, ...]


class NoRecordOf(Fact, frozen=True):
    ranks: tuple[int, ...]


class WaitsLeadNowhere(Fact, frozen=True):
    """Every rank that has a record waits for another, and some have none."""

    waiting: int


class CallsDiffer(Fact, frozen=True):
    call: Call


class RanksCalled(Fact, frozen=True):
    ranks: tuple[int, ...]
    operation: RecordedCall


class WaitForEachOther(Fact, frozen=True):
    ranks: tuple[int, ...]


class Unfinished(Fact, frozen=True):
    call: Call
    all_joined: bool


class NothingUnfinished(Fact, frozen=True):
    records: int


class RanksWait(Exhibit, frozen=True):
    """The oldest unfinished operation of each rank."""

    rows: tuple[tuple[tuple[int, ...], Call], ...]


class StacksTaken(Fact, frozen=True):
    processes: int
    places: int


class IsAt(Fact, frozen=True):
    who: Who
    frame: Frame
    inside: Frame | None = None  # the innermost, if that is another
    moved: bool | None = None
    thread: str = ""  # if it is not the main one


class InCollectiveCall(Fact, frozen=True):
    who: Who
    call: str
    frame: Frame | None


class Branch(Struct, frozen=True):
    """Frames that some processes share, from the outermost inwards, and where they go from there."""

    who: Who
    frames: tuple[Frame, ...]
    branches: tuple[Branch, ...] = ()
    moving: Who = Who()  # of those that end here


class StackTree(Exhibit, frozen=True):
    branches: tuple[Branch, ...]


class Unreadable(Fact, frozen=True):
    who: Who
    why: Unread


class GpuUnread(Fact, frozen=True):
    who: Who
    in_part: bool = False  # the first of two looks was taken


class Because(Fact, frozen=True):
    """The headline of another finding, as a reason."""

    reason: Fact


class HostWaitsForGpu(Fact, frozen=True):
    who: Who


class GpuWouldTell(Fact, frozen=True):
    pass


class CannotBeStopped(Fact, frozen=True):
    pass


class FirstRankLost(Fact, frozen=True):
    pid: int


class LaunchedAt(Fact, frozen=True):
    frame: Frame


class HostWasAt(Fact, frozen=True):
    """Where the host was as the fault was caught. The kernel may have been launched earlier."""

    frame: Frame


class PythonStack(Exhibit, frozen=True):
    frames: tuple[Frame, ...]  # the innermost first
    own: Frame
    rank: int | None


class NoStackAtDump(Fact, frozen=True):
    why: Unread


class KernelsRun(Fact, frozen=True):
    kernel: str


class GpuInCollective(Fact, frozen=True):
    who: Who
    name: str  # of the routine, or else of the kernel


class GpuIsIn(Fact, frozen=True):
    who: Who
    kernel: str  # empty if none was running
    place: Place
    verdict: str  # the id of its own finding


class MayOnlyBeSlow(Fact, frozen=True):
    pass


class RanksElsewhere(Fact, frozen=True):
    ranks: tuple[int, ...]


class LauncherFailed(Fact, frozen=True):
    status: int


class SnapEveryNode(Advice, frozen=True):
    pass


class LookAtStraggler(Advice, frozen=True):
    ranks: tuple[int, ...]
    on_gpu: bool


class CallTheSame(Advice, frozen=True):
    pass


class AddRecords(Advice, frozen=True):
    pass


class LookAtNetwork(Advice, frozen=True):
    pass


class CatchBlocking(Advice, frozen=True):
    pass


class MakeReadable(Advice, frozen=True):
    why: Unread


class AttachInstead(Advice, frozen=True):
    command: str


class DumpInstead(Advice, frozen=True):
    command: str
    ends_the_job: bool
    under_mps: bool

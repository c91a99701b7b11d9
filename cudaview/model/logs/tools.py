"""The records that NVIDIA's own tools and driver print."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from cudaview.model.gpu import Dim3
from cudaview.model.logs import Record
from cudaview.model.program import Place


class Defect(Enum):
    """What a report of the sanitizer is about."""

    ACCESS = auto()
    UNINITIALIZED_READ = auto()
    UNINITIALIZED_COPY = auto()
    RACE = auto()
    STREAM_RACE = auto()
    BARRIER = auto()
    DEADLOCK = auto()
    TENSOR_MEMORY = auto()
    UVM = auto()
    HARDWARE = auto()  # an exception, by its bare name
    LEAK = auto()
    UNUSED = auto()


class NearestAllocation(NamedTuple):
    start: int
    size: int
    side: str  # `before`, `after` or `inside`
    distance: int


class RaceSide(NamedTuple):
    verb: str
    place: Place


class SanitizerReport(Record, frozen=True):
    defect: Defect
    headline: str = ""  # the tool's own words, where they are more than the other fields say
    verb: str = ""  # `read`, `write` or `atomic`
    space: str = ""
    size: int = 0
    is_potential: bool = False
    is_error: bool = True  # the tool calls some races warnings
    stack: tuple[Place, ...] = ()  # on the GPU, from the innermost frame
    host: tuple[Place, ...] = ()
    block: Dim3 | None = None
    thread: Dim3 | None = None
    address: int | None = None
    reason: str = ""  # what the tool says of the address
    nearest: NearestAllocation | None = None
    sides: tuple[RaceSide, ...] = ()
    copy_start: int | None = None


class ApiFailure(Record, frozen=True):
    """A call that failed under the sanitizer."""

    call: str
    number: int
    name: str  # old logs leave it out
    text: str
    host: tuple[Place, ...]


class SanitizerStarted(Record, frozen=True):
    pass


class SanitizerTotal(Record, frozen=True):
    errors: int
    is_unprinted: bool = False  # the count of those beyond the print limit


class LeakedBytes(Record, frozen=True):
    size: int


class SanitizerStatus(Record, frozen=True):
    """What the sanitizer says of the run itself."""

    text: str
    is_about_target: bool  # as against the tool


class DeviceAssert(Record, frozen=True):
    place: Place
    expression: str  # empty if the log is cut there
    block: Dim3
    thread: Dim3


class Seat(NamedTuple):
    """Where on the GPU something ran. Whatever the log leaves out is None."""

    device: int | None = None
    sm: int | None = None
    warp: int | None = None
    block: Dim3 | None = None
    thread: Dim3 | None = None


class DumpException(Record, frozen=True):
    """An exception that the driver names while it writes a dump."""

    code: int
    pc: int | None
    seat: Seat
    functions: tuple[str, ...]  # from the innermost
    has_exited: bool


class DumpStage(Enum):
    COLLECTING = auto()
    STARTING = auto()
    MEMORY = auto()
    TABLES = auto()
    DONE = auto()


class DumpProgress(Record, frozen=True):
    """How far the driver had come with a process's dump when the log ended."""

    stage: DumpStage
    path: str
    memory: int  # bytes of global memory


class DumpOpened(Record, frozen=True):
    path: str
    has_focus: bool


class KnownMessage(Record, frozen=True):
    """A message that an entry of the catalogue matches."""

    entry: str
    text: str


class GpuStop(Record, frozen=True):
    """cuda-gdb has stopped with its focus on the GPU, or has named an exception."""

    exception: str  # empty for a plain signal
    signal: str
    error_place: Place  # of the instruction that faulted, if that is given
    frames: tuple[Place, ...]  # where the warp halted
    seat: Seat
    bad_address: tuple[str, int] | None = None  # its space and its value, where cuda-gdb checks accesses


class HostStop(Record, frozen=True):
    signal: str
    meaning: str
    frames: tuple[Place, ...]
    is_optimised: bool


class HostStacks(Record, frozen=True):
    """All the host's backtraces in a transcript, as `thread apply all bt` gives many."""

    stacks: tuple[tuple[Place, ...], ...]


class ThreadsAt(NamedTuple):
    place: Place
    threads: int


class ThreadTable(Record, frozen=True):
    """The answer to `info cuda threads`."""

    rows: tuple[ThreadsAt, ...]


class RunningKernel(Record, frozen=True):
    """A row of `info cuda kernels`."""

    name: str
    device: int
    grid: Dim3
    block: Dim3


class XidLine(NamedTuple):
    """The lines of one number in an incident."""

    code: int
    times: int
    reasons: tuple[str, ...]
    address: int | None


class XidIncident(Record, frozen=True):
    """The Xid lines that one GPU logged in a burst, in the order in which each number first came."""

    gpu: str
    lines: tuple[XidLine, ...]
    pid: int | None
    program: str


class GpuLost(Record, frozen=True):
    """The driver says that a GPU has left the bus, in a line with no Xid."""


class BackendWait(NamedTuple):
    after: str  # the record before it, without its numbers
    times: int
    seconds: float


class BackendLog(Record, frozen=True):
    """The sum of an NVLOG. Times are in seconds from its first record."""

    records: int
    seconds: float
    marks: tuple[tuple[str, tuple[tuple[int, int], ...]], ...]  # for each kind of work, how often in which second
    waits: tuple[BackendWait, ...]  # the longest in all first
    errors: tuple[tuple[float, str], ...]
    last: str

    def by_second(self, work: str) -> dict[int, int]:
        return dict(dict(self.marks).get(work, ()))

"""The records that programs, their libraries and their launchers print when they fail."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from cudaview.model.logs import Record
from cudaview.model.program import Place

DEFAULT_GROUP = "default"  # the process group of all ranks
# As on Linux, whatever this machine is.
SIGNALS = {
    1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL",
    11: "SIGSEGV", 15: "SIGTERM",
}  # fmt: skip


class Traceback(NamedTuple):
    """A Python stack, as far as the log holds it."""

    frames: tuple[Place, ...] = ()  # from the outermost
    launching: str = ""  # the Triton or Numba kernel whose launch it runs through
    is_mixed: bool = False  # another process printed its own at the same time, with no prefix
    is_chained: bool = False  # it was raised while the one before it was handled
    is_ignored: bool = False  # Python printed it and went on, as it does in a destructor

    @property
    def is_from_the_top(self) -> bool:
        """Whether it starts where a process does. That of an exception which was caught starts at the `try`."""
        return bool(self.frames) and self.frames[0].function in ("<module>", "_run_module_as_main", "_bootstrap")


class PythonException(Record, frozen=True):
    """An exception whose message says nothing that another record holds."""

    kind: str  # empty if the traceback is cut off
    message: str
    traceback: Traceback
    is_warning: bool = False
    more: tuple[str, ...] = ()  # the message's later lines
    native: Place | None = None  # a line of C++ or CUDA that the message names


class FailureKind(Enum):
    BUILD = "build-error"
    CHECK = "failed-check"
    UNCAUGHT = "uncaught-exception"


class NativeFailure(Record, frozen=True):
    """What a compiler, a check on the host or C++'s runtime prints as it gives up."""

    kind: FailureKind
    text: str
    place: Place | None
    number: int  # of its line in the log
    lines: tuple[str, ...]  # that one, and the next few
    traceback: Traceback = Traceback()


class Shown(Enum):
    SWITCH = auto()  # a variable or an option, as it would be typed
    NETWORK = auto()  # that NCCL uses
    WEIGHTS = auto()  # their size on the GPU
    FREE = auto()  # the GPU's memory, before the weights were loaded
    COMPUTE_BUFFER = auto()  # is what ggml could not get


class Setting(Record, frozen=True):
    """Something that the log shows of the job's set-up."""

    shown: Shown
    value: str


class BadResult(Record, frozen=True):
    """A program's own check has found a NaN, or a collective's wrong values."""

    count: int | None = None  # of wrong values. None for a NaN
    size: int | None = None  # bytes in the collective
    step: int | None = None
    device: int | None = None
    is_repeatable: bool | None = None  # on the same GPU


class Began(Record, frozen=True):
    """A line that is printed once, as a run starts."""


class Size(NamedTuple):
    bytes: int
    printed: str  # as the program wrote it, so that it can be searched for


class MemoryUser(NamedTuple):
    pid: int
    size: Size


class MemoryFigures(NamedTuple):
    """What an allocator says when it gives up. Whatever it leaves out is None."""

    allocator: str
    asked: Size | None = None
    total: Size | None = None
    free: Size | None = None
    allowed: Size | None = None
    own: Size | None = None  # all that this process uses
    allocated: Size | None = None  # in live arrays
    reserved: int | None = None  # bytes that the allocator holds, live or not
    processes: tuple[MemoryUser, ...] = ()


class ReportedError(Record, frozen=True):
    """An error of CUDA or of one of its libraries."""

    error: str  # its name in the table, or empty if it is in none
    said: str = ""  # the program's own words, where they say more than the table's
    call: str = ""
    place: Place | None = None  # what a check macro printed
    device: int | None = None
    launching: str = ""  # a kernel, or an operation of ggml
    traceback: Traceback = Traceback()
    memory: MemoryFigures | None = None
    is_warning: bool = False
    is_in_nccl: bool = False


class UnsupportedGpu(Record, frozen=True):
    """PyTorch's warning that it has no kernels for a GPU."""

    architecture: str


class BuiltFor(Record, frozen=True):
    architectures: tuple[str, ...]


class NcclTrouble(Enum):
    SHARED_MEMORY = auto()
    DUPLICATE_GPU = auto()
    LOCKED_MEMORY = auto()
    INFINIBAND = auto()
    NO_INTERFACE = auto()
    CANNOT_CONNECT = auto()
    SIZES_DIFFER = auto()
    NVLS = auto()
    PEER_ACCESS = auto()
    PEER_GONE = auto()
    ECHO = auto()  # another of NCCL's threads passes on a failure
    OTHER = auto()


class NcclWarning(Record, frozen=True):
    trouble: NcclTrouble
    text: str
    host: str = ""


class Collective(NamedTuple):
    sequence: int
    operation: str = ""
    elements_in: int | None = None
    elements_out: int | None = None


class CollectiveWait(Record, frozen=True):
    """Where some ranks stood in one process group. The trail says which ranks. Saved reports hold these."""

    group: str  # empty if the log does not name it
    is_unique: bool  # older releases give one name to several groups
    shift: int  # a rank's number in the job, less its number in the group
    waits_in: Collective | None  # None if it had completed all that it had started
    enqueued: int | None = None
    timeout_ms: int | None = None
    frames: tuple[Place, ...] = ()  # of the call, from the outermost


class CommunicatorSize(Record, frozen=True):
    ranks: int


class RankCollective(NamedTuple):
    rank: int
    description: str


class CollectiveMismatch(Record, frozen=True):
    """What TORCH_DISTRIBUTED_DEBUG=DETAIL finds, or Gloo."""

    sides: tuple[RankCollective, ...]  # empty where Gloo has only got another size than it expected
    traceback: Traceback = Traceback()


class MissedBarrier(Record, frozen=True):
    ranks: tuple[int, ...]
    traceback: Traceback = Traceback()


class Watchdog(Record, frozen=True):
    """A program has seen that it makes no progress."""

    program: str
    seconds: int | None
    is_fatal: bool = True
    traceback: Traceback = Traceback()
    waits_for: str = ""


class Unstuck(Record, frozen=True):
    """XLA takes back its word that a thread may be stuck."""


class PeerLost(Record, frozen=True):
    """Gloo or PyTorch's store has lost another rank, or has waited for one in vain."""

    text: str
    traceback: Traceback = Traceback()


class Ending(Enum):
    SIGNAL = auto()
    STATUS = auto()
    HOST_MEMORY = auto()
    CHILD_DIED = auto()
    STOPS_THE_REST = auto()
    # The rest come from outside. The one that says most is first.
    TIME_LIMIT = auto()
    PREEMPTED = auto()
    NODE_FAILED = auto()
    CANCELLED = auto()
    TOLD_TO_STOP = auto()  # by a signal that it caught
    INTERRUPTED = auto()
    SHUTS_DOWN = auto()  # a server does

    @property
    def is_from_outside(self) -> bool:
        return self.value >= Ending.TIME_LIMIT.value


class ProcessEnded(Record, frozen=True):
    """What a launcher, a shell or the kernel says of a process's end."""

    ending: Ending
    number: int = 0  # the signal or the status
    local_rank: int | None = None
    name: str = ""  # of the job, or of the process
    library: str = ""  # in which it crashed
    launcher: int | None = None  # for a launcher's last word on its workers: its process id, or 0
    is_of_kernel: bool = False  # then it may be any program's

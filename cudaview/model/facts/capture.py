"""What is known about getting a dump out of a job, and about why there is none."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Fact


class DriverDropsArguments(Fact, frozen=True):
    """This driver leaves a kernel's arguments out of any dump that has no global memory."""

    release: tuple[int, ...]


class LittleRoom(Fact, frozen=True):
    folder: str
    free: int  # bytes
    wanted: int


class JobLeftNoDump(Fact, frozen=True):
    status: int  # as a shell gives it
    signal: int = 0  # the one that ended it, if any did


class ProcessWroteNoDump(Fact, frozen=True):
    pid: int


class AbortedAfterDump(Fact, frozen=True):
    pass


class Absence(Enum):
    CANNOT_WRITE = auto()
    WRITTEN_ELSEWHERE = auto()
    SWITCHED_OFF = auto()
    ATTACHED_EARLIER = auto()
    PEER_ACCESS = auto()
    HARDWARE_ERROR = auto()
    FAULT_WITHOUT_DUMPS = auto()
    DUMP_NOT_BEGUN = auto()
    PLATFORM = auto()
    ERRORS_NOT_READ = auto()


class NoDumpBecause(Fact, frozen=True):
    absence: Absence


class NextTry(Enum):
    KEEP_MEMORY = auto()
    LARGER_DISK = auto()
    WRITABLE_FOLDER = auto()
    SHARED_FOLDER = auto()
    READ_KERNEL_LOG = auto()
    SANITIZER = auto()
    INSIDE_LAUNCHER = auto()
    KEEP_ERRORS = auto()
    DOCTOR = auto()
    WITHOUT_TOOLS = auto()
    UNDER_CATCH = auto()


class CaptureAgain(Advice, frozen=True):
    how: NextTry


class AttachIfRunning(Advice, frozen=True):
    pid: int

"""Why the program is not running."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from cudaview.model.gpu import Focus
from cudaview.model.program import Chain, Place


class Reason(Enum):
    BREAKPOINT = "breakpoint"
    LAUNCH = "launch"
    WATCHPOINT = "watchpoint"
    STEP = "step"
    FINISH = "finish"
    INTERRUPT = "interrupt"
    EXCEPTION = "exception"  # on a device
    SIGNAL = "signal"  # on the host, or a trap
    EXIT = "exit"
    KILLED = "killed"
    EDGE = "edge"  # the start or the end of a rewind, as `detail` says
    OTHER = "other"  # an attach, or a dump with no fault


FATAL_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL", "SIGSYS")


@dataclass(frozen=True)
class Fault:
    name: str
    place: Place  # of the faulting instruction; the warp often halts later
    chain: Chain = ()  # of that instruction, as far as it is known. `place` is the user's own line in it
    focus: Focus | None = None  # a lane of the faulting warp, which need not be the guilty one
    message: str = ""

    @property
    def resumable(self) -> bool:
        """Whether the program can go on. cuda-gdb kills one that is resumed after any other exception."""
        return self.name == "Warp Assert"


@dataclass(frozen=True)
class FailedCall:
    """A call of the CUDA runtime or driver that is about to return an error."""

    name: str
    number: int  # of the error


@dataclass(frozen=True)
class Stop:
    reason: Reason
    place: Place = Place()  # noqa: RUF009 - frozen
    focus: Focus | None = None
    thread: int | None = None  # always a host thread
    breakpoint: int | None = None
    fault: Fault | None = None
    signal: str = ""
    detail: str = ""  # a signal's meaning, or a returned value
    exit_code: int | None = None
    failed_call: FailedCall | None = None  # cuda-gdb reports it as a signal
    child_failed: bool = False  # of a launcher that has ended

    @property
    def ended(self) -> bool:
        return self.reason in (Reason.EXIT, Reason.KILLED)

    def __str__(self) -> str:
        where = self.place.phrase
        match self.reason:
            case Reason.EXCEPTION if self.fault:
                return self.fault.name + self.fault.place.phrase
            case Reason.EXIT if self.child_failed:
                return f"A child failed, and the launcher exited with status {self.exit_code}"
            case Reason.EXIT:
                return f"Exited with status {self.exit_code}"
            case Reason.KILLED:
                return f"Killed by {self.signal}"
            case Reason.BREAKPOINT:
                return f"Breakpoint {self.breakpoint}{where}"
            case Reason.SIGNAL if self.failed_call:
                return f"{self.failed_call.name} failed{where}"
            case Reason.SIGNAL:
                return f"{self.detail} ({self.signal}){where}"
            case Reason.FINISH if self.detail:
                return f"Returned {self.detail}{where}"
            case Reason.LAUNCH:
                return f"Kernel launched{where}"
            case Reason.INTERRUPT:
                return f"Interrupted{where}"
            case Reason.EDGE:
                return f"At the {self.detail} of the rewind"
            case Reason.WATCHPOINT:
                return f"Watchpoint{where}"
        return f"Stopped{where}"

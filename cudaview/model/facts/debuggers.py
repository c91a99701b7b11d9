"""What is known about a cuda-gdb: whether it starts, whether it suits the job, and how it ended."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Fact


class NotInUsualPlaces(Fact, frozen=True):
    """No cuda-gdb is where cudaview looks for one."""


class TrialFailed(Fact, frozen=True):
    """A debugger could not answer a trivial question."""

    path: str
    status: int


class DebuggerBanner(Fact, frozen=True):
    path: str
    first_line: str


class DebuggerRelease(Fact, frozen=True):
    path: str
    version: tuple[int, ...]


class DebuggerChosen(Fact, frozen=True):
    """The first cuda-gdb that was found has a known failure, so another is used."""

    path: str
    version: tuple[int, ...]
    instead_of: str
    failure: str  # an entry of the catalogue


class Demand(Enum):
    CUBIN_ABI = auto()
    EXCEPTION_CODE = auto()
    DRIVER_RELEASE = auto()
    COMPUTE_CAPABILITY = auto()


class Unsupported(Fact, frozen=True):
    """The target or the machine asks for something that a cuda-gdb is too old or too new for."""

    demand: Demand
    version: tuple[int, ...]


class ToolsMissing(Fact, frozen=True):
    names: tuple[str, ...]


class DebuggerEnded(Fact, frozen=True):
    status: int
    signal: int = 0  # the one that ended it, if any did


class InstallDebugger(Advice, frozen=True):
    major_release: int

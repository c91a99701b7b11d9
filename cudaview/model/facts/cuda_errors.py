"""Facts about an error that a program has reported, and about where in its code that was."""

from __future__ import annotations

from cudaview.model.claims import Advice, Fact
from cudaview.model.gpu import Dim3
from cudaview.model.program import Place


class ErrorReported(Fact, frozen=True):
    error: str  # empty if it is not in the table
    said: str = ""
    call: str = ""


class CallFailed(Fact, frozen=True):
    """As a debugger saw it."""

    call: str
    number: int
    place: Place


class TooManyFailedCalls(Fact, frozen=True):
    limit: int


class StopAtFailedCalls(Advice, frozen=True):
    pass


class WhatErrorMeans(Fact, frozen=True):
    error: str


class Surfaced(Fact, frozen=True):
    """Where the host's code got the error."""

    place: Place
    inside: Place | None  # the innermost frame of the library that it had called
    is_late: bool  # the error is of a kernel that may have been launched long before


class CheckedAt(Fact, frozen=True):
    """The line that a check macro printed, where a traceback gives another."""

    place: Place


class WasLaunching(Fact, frozen=True):
    kernel: str
    is_late: bool


class OnDevice(Fact, frozen=True):
    device: int


class AlsoReported(Fact, frozen=True):
    """The same error, from another call or another place."""

    call: str
    place: Place | None
    ranks: tuple[int, ...]
    is_sticky: bool


class OnlyAWarning(Fact, frozen=True):
    pass


class GpuNotInBuild(Fact, frozen=True):
    architecture: str
    built_for: tuple[str, ...]


class NoKernelsForGpu(Fact, frozen=True):
    gpu: GpuNotInBuild


class NcclCouldNotSetUp(Fact, frozen=True):
    pass


class SwitchOffTransports(Advice, frozen=True):
    pass


class ActOnError(Advice, frozen=True):
    error: str
    call: str = ""
    in_python: bool = False


class LaunchPastLimit(Fact, frozen=True):
    grid: Dim3
    block: Dim3
    what: str  # a name such as blockDim.z, or `threads` for all those of a block
    value: int
    limit: int  # 1 for a size that is 0


class HostTouchedDevice(Fact, frozen=True):
    address: int
    place: Place


class CopyToHost(Advice, frozen=True):
    pass

"""How a log ends: its last lines, and the last signs that its job was at work."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from cudaview.model.logs import Origin
from cudaview.model.times import Stamp


class Line(NamedTuple):
    number: int  # from 1, as an editor counts
    at: int  # its offset in the log
    text: str  # without its prefix
    origin: Origin = Origin()
    time: Stamp | None = None


class Unit(Enum):
    STEP = "step"
    ITERATION = "iteration"
    BATCH = "batch"
    EPOCH = "epoch"
    BAR = "bar"
    REQUEST = "request"  # that a server has answered
    REFUSAL = "refusal"  # of a bad request
    STARTED = "started"  # a server has
    IDLE = "idle"  # a server is up

    @property
    def is_of_server(self) -> bool:
        return self in (Unit.REQUEST, Unit.REFUSAL, Unit.STARTED, Unit.IDLE)


class Sign(NamedTuple):
    """A line which shows that a job is at work."""

    line: Line
    unit: Unit
    reached: float = 0
    total: int | None = None
    loss: float | None = None
    label: str = ""  # of a progress bar
    is_flushed: bool = False  # it cannot have waited in a buffer, so its place in the log tells when it was printed


class Divergence(NamedTuple):
    """Where the loss stopped being finite for good."""

    last_finite: Sign | None
    first_bad: Sign


class Tail(NamedTuple):
    last: tuple[Line, ...] = ()
    signs: tuple[Sign, ...] = ()
    suspects: tuple[Line, ...] = ()  # they have a failure's shape
    fatal: Line | None = None  # one of those, with which a program gives up, and after which it says no more
    frames: tuple[Line, ...] = ()  # of the first native backtrace
    finish: Line | None = None
    is_sure_finish: bool = False  # no script would print it after a crash
    divergence: Divergence | None = None
    began: Stamp | None = None
    ended: Stamp | None = None
    is_kernels: bool = False  # it is dmesg's, and no job's

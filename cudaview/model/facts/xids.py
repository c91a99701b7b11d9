"""Facts from the kernel log's Xid lines."""

from __future__ import annotations

from cudaview.model.claims import Advice, Fact
from cudaview.model.logs.tools import XidLine


class XidLogged(Fact, frozen=True):
    gpu: str
    line: XidLine


class FellOffTheBus(Fact, frozen=True):
    pass


class XidProcess(Fact, frozen=True):
    pid: int
    program: str


class XidAddress(Fact, frozen=True):
    address: int


class FailsUnderMany(Fact, frozen=True):
    programs: tuple[str, ...]


class XidBlames(Fact, frozen=True):
    """Whose fault this number usually is."""

    code: int


class ActOnXid(Advice, frozen=True):
    code: int

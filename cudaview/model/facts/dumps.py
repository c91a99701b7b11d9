"""Facts about a dump as a file: how it is damaged, and what could not be read of it."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Fact


class BytesMissing(Fact, frozen=True):
    size: int
    whole: int
    at_least: bool  # the whole may be larger still


class HeaderUnfinished(Fact, frozen=True):
    size: int


class EndsInZeros(Fact, frozen=True):
    size: int


class SectionsCut(Fact, frozen=True):
    sections: int
    missing: int


class WrongHeaderSize(Fact, frozen=True):
    size: int


class TooManySections(Fact, frozen=True):
    claimed: int
    limit: int


class UnsoundTable(Fact, frozen=True):
    section: int
    kind: str
    size: int
    row_size: int


class OrphanTable(Fact, frozen=True):
    kind: str
    parent: str


class Flaw(Enum):
    NO_DEVICES = auto()
    EMPTY_DEVICES = auto()
    GROWING = auto()
    SHRANK = auto()


class Flawed(Fact, frozen=True):
    flaw: Flaw


class OpenForWriting(Fact, frozen=True):
    pid: int


class NoRoomToUnpack(Fact, frozen=True):
    needed: int
    folder: str
    free: int


class Unreadable(Fact, frozen=True):
    reason: str  # the system's


class NoDisassembler(Fact, frozen=True):
    pass


class ReadInPart(Fact, frozen=True):
    """The reading ended early, so the other findings may lack something."""


class NoVerdictRecorded(Fact, frozen=True):
    steps: int


class OpenBesideDump(Advice, frozen=True):
    command: str


class Unpack(Advice, frozen=True):
    command: str  # that writes the dump to its output


class CheckPermissions(Advice, frozen=True):
    pass

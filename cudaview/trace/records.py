"""A trace is JSON Lines: a header, then these records. Users keep traces, so add fields and never change one."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, field

from cudaview.binary.kinds import TRACE_FORMAT
from cudaview.model.gpu import LaneState

FORMAT, VERSION = TRACE_FORMAT, 1
STATE_OF_LETTER = {
    "a": LaneState.ACTIVE,
    "d": LaneState.DIVERGENT,
    "w": LaneState.WAITING,
    "f": LaneState.FAULTED,
    "x": LaneState.EXITED,
    "-": LaneState.UNUSED,
}


class Header(Struct):
    format: str
    version: int
    target: str = ""
    debugger: str = ""


class RecordedPlace(Struct, frozen=True, omit_defaults=True):
    file: str = ""
    line: int = 0
    function: str = ""


class Branch(Struct, frozen=True, array_like=True, gc=False):
    """The lanes of a warp that share a PC."""

    lanes: int  # a mask
    place: int  # an index into the step's places


class RecordedWarp(Struct, omit_defaults=True, gc=False):
    slot: int
    states: str  # a letter for each lane
    branches: tuple[Branch, ...] = field(name="spots")

    @property
    def is_split(self) -> bool:
        return len(self.branches) > 1


class Record(Struct, tag_field="type", tag=str.lower, omit_defaults=True):
    """A line after the header. Its `type` is the name of its class, so those names are part of the format."""


class Step(Record):
    """One stop of the program, with the block that was in focus."""

    what: str  # why it stopped, in words
    here: RecordedPlace
    kernel: str = ""
    block: tuple[int, int, int] | None = None
    block_size: int = 0
    warp: int = 0  # the slot of the one in focus
    lane: int = 0
    warps: list[RecordedWarp] = []  # of the block
    places: list[RecordedPlace] = []
    mask: int | None = None  # of the collective that the lane in focus stands at
    watches: dict[str, dict[int, str]] = {}  # by lane; a reason for having no value is in angle brackets

    def warp_in(self, slot: int | None) -> RecordedWarp | None:
        """The warp in a slot, or else the one that was in focus."""
        by_slot = {warp.slot: warp for warp in self.warps}
        if slot is not None and slot in by_slot:
            return by_slot[slot]
        return by_slot.get(self.warp)


class Source(Record):
    """Lines of a source file, by number, that no earlier record holds."""

    file: str
    lines: dict[int, str]


class Verdicts(Record):
    """What was concluded about a step. A later record for the same step replaces it."""

    step: int
    findings: list[dict[str, Any]]  # as in the report

"""A trace is JSON Lines: a header, then these records. Users keep traces, so add fields and never change one."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from cudaview.model.gpu import LaneState

FORMAT, VERSION = "cudaview-trace", 1
LETTERS = dict(zip("adwfx-", LaneState, strict=True))  # active, divergent, waiting, faulted, exited, unused


class Header(Struct):
    format: str
    version: int
    target: str = ""
    debugger: str = ""


class Spot(Struct, frozen=True, omit_defaults=True):
    file: str = ""
    line: int = 0
    function: str = ""


class Strip(Struct, omit_defaults=True, gc=False):
    slot: int
    states: str  # a letter for each lane
    spots: list[tuple[int, int]]  # a mask of lanes, and the place of the step's that they are at


class Record(Struct, tag_field="type", tag=str.lower, omit_defaults=True):
    pass


class Step(Record):
    what: str
    here: Spot
    kernel: str = ""
    block: tuple[int, int, int] | None = None
    block_size: int = 0
    warp: int = 0  # the slot of the one in focus
    lane: int = 0
    warps: list[Strip] = []  # of the block
    places: list[Spot] = []
    mask: int | None = None  # of the collective that the lane in focus stands at
    watches: dict[str, dict[int, str]] = {}  # by lane; a reason for having no value is in angle brackets


class Source(Record):
    file: str
    lines: dict[int, str]


class Verdicts(Record):
    step: int
    findings: list[dict[str, Any]]  # as in the report

"""A bundle: one file with a dump and all that it takes to open it where its author was.

It is a zip, whose first member is a `Bundle` as JSON. It is a format: add fields, with defaults, and never change one.
"""

from __future__ import annotations

from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from cudaview.model.arrays import Array, ArrayRequest
from cudaview.model.gpu import Device, Kernel
from cudaview.model.program import Format
from cudaview.model.rewinds import Check
from cudaview.model.state import Argument

VERSION = 1
DUMP_MEMBER, MODULE_MEMBER, MEMORY_MEMBER = "gpu.core", "rewind/module.cubin", "rewind/memory.bin"
Count = Annotated[int, Meta(ge=0, lt=1 << 31)]


class BundledSource(Struct, frozen=True):
    member: str
    path: str  # as the dump names it
    is_stale: bool = False


class BundledArray(Struct, frozen=True):
    member: str  # has the bytes of its whole extent
    request: ArrayRequest
    array: Array
    reference: str = ""  # a member that has, as .npy, what it was compared with


class BundledRewind(Struct, frozen=True):
    """What it takes to run a block again. A bundle that has one has no dump."""

    kernel: Kernel
    device: Device
    entry: int
    shared: tuple[Count, Count]  # static and dynamic, in bytes
    params: bytes
    banks: dict[int, bytes]
    pieces: tuple[tuple[int, Count], ...]  # of global memory: the address and size of each, as MEMORY_MEMBER has them
    block: Count
    moment: Count
    thread: Count
    check: Check
    is_from_start: bool
    findings: tuple[dict[str, Any], ...] = ()  # as in the JSON report
    shown: tuple[ArrayRequest, ...] = ()  # the last was on show


class Bundle(Struct, frozen=True):
    version: int = VERSION
    program: str = ""
    seat: tuple[Count, Count, Count, Count] | None = None  # of the focus: its device, SM, warp and lane
    frame: Count = 0
    launch: Count | None = None
    arguments: tuple[Argument, ...] = ()  # of its kernel. Their names and types need more than the dump.
    why_no_locals: str = ""
    watches: tuple[str, ...] = ()
    formats: dict[str, Format] = {}
    sources: tuple[BundledSource, ...] = ()
    arrays: tuple[BundledArray, ...] = ()  # the last was on show
    rewind: BundledRewind | None = None


class Unpacked(NamedTuple):
    bundle: Bundle
    paths: dict[str, str]  # of each member, in a temporary folder
    source_map: list[tuple[str, str]]

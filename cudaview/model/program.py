"""Code and data, on the host or on a device."""

from __future__ import annotations

import os.path
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import overload

from cudaview.text import short_name

SASS_BYTES = 16  # every instruction, from Volta on


def remapped(path: str, source_map: Sequence[tuple[str, str]]) -> str:
    """Where --source-map says that a file is now. Empty if it does not say. `.` stands for every relative path."""
    for old, new in source_map:
        if path.startswith(old.rstrip("/") + "/"):
            return os.path.join(new, path[len(old) :].lstrip("/"))
        if old in (".", "./") and path and not os.path.isabs(path):
            return os.path.join(new, path)
    return ""


@dataclass(frozen=True)
class Place:
    """A point in the code. Whatever is not known is left empty."""

    pc: int | None = None
    function: str = ""
    file: str = ""
    line: int | None = None
    library: str = ""
    may_be_late: bool = False  # Triton 3.9 puts a load a few lines late, and this line could not be checked
    quoted: str = field(default="", compare=False, repr=False)  # the line's text, where a traceback gives it

    @property
    def file_line(self) -> str:
        name = self.file.replace("\\", "/").rpartition("/")[2]  # a log or a cubin may come from Windows
        return f"{name}:{self.line}" if self.file and self.line else ""

    def __str__(self) -> str:
        return self.file_line or short_name(self.function) or ("" if self.pc is None else f"{self.pc:#x}")

    @property
    def phrase(self) -> str:
        """The place as the end of a sentence: ` at a.cu:3`, ` in kernel`, or nothing."""
        return f" {'at' if self.file_line else 'in'} {self}" if str(self) else ""

    @property
    def is_in_host_source(self) -> bool:
        return self.file.endswith((".c", ".cc", ".cpp", ".cxx"))

    def is_in(self, path: str) -> bool:
        """Says whether this place is in a file. `file` may be only the tail of a path, as users type it."""
        return bool(self.file) and (path == self.file or path.endswith("/" + self.file.removeprefix("./")))


# An instruction's own line, and then each line that it is inlined into. Only the first has the PC.
Chain = tuple[Place, ...]


class Format(Enum):
    """How the numbers in a value are written. From FLOAT on, each takes the bits for floating-point numbers."""

    NATURAL = "natural"
    HEX = "hex"
    DECIMAL = "decimal"
    BINARY = "binary"
    FLOAT = "float"
    HALF = "half"
    BFLOAT16 = "bfloat16"
    FP8_E4M3 = "fp8_e4m3"
    FP8_E5M2 = "fp8_e5m2"


@dataclass(frozen=True)
class Variable:
    name: str
    value: str
    type: str = ""
    path: tuple[str, str] | None = None  # its root and the way down from that, if it can be expanded
    children: tuple[Variable, ...] | None = None  # None while it is folded
    omitted: int = 0  # children past the limit
    changed: bool = False
    error: bool = False  # then `value` is the reason
    expression: str = ""  # names it to cuda-gdb. It is empty if an inner variable of the same name hides it
    format: Format = Format.NATURAL
    is_watch: bool = False

    @property
    def key(self) -> str:
        """Names it from stop to stop. A watch's expression may have this launch's arguments in it."""
        return self.name if self.is_watch else self.expression


@dataclass(frozen=True, order=True)
class Function:
    name: str  # with its parameters. It serves as a breakpoint's location
    file: str = ""  # a kernel that was built without -g has none
    line: int = 0
    is_kernel: bool = False


@dataclass(frozen=True)
class ListedInstruction:
    place: Place
    text: str


class Listing(Sequence[ListedInstruction]):
    """A function's instructions, without their lines. Few are ever looked at, so each is made on demand."""

    def __init__(self, start: int, texts: Sequence[str], original: object) -> None:
        # Every copy of the same code has one `original`, wherever its rank has loaded it.
        self.pcs, self.texts = range(start, start + SASS_BYTES * len(texts), SASS_BYTES), texts
        self.original = original

    def __len__(self) -> int:
        return len(self.texts)

    @overload
    def __getitem__(self, position: int) -> ListedInstruction: ...

    @overload
    def __getitem__(self, position: slice) -> tuple[ListedInstruction, ...]: ...

    def __getitem__(self, position: int | slice) -> ListedInstruction | tuple[ListedInstruction, ...]:
        if isinstance(position, slice):
            return tuple(self[each] for each in range(len(self))[position])
        return ListedInstruction(Place(self.pcs[position]), self.texts[position])


@dataclass(frozen=True)
class HostThread:
    id: int
    name: str
    place: Place


class BreakpointState(Enum):
    SET = "set"
    PENDING = "pending"
    DISABLED = "disabled"
    BAD_CONDITION = "bad condition"


class BreakpointKind(Enum):
    BREAKPOINT = "breakpoint"
    LOG_POINT = "log point"
    WATCHPOINT = "watchpoint"
    READ_WATCHPOINT = "read watchpoint"
    ACCESS_WATCHPOINT = "access watchpoint"
    CATCHPOINT = "catchpoint"
    AUTOSTEP = "autostep"

    @property
    def watches(self) -> bool:
        return self in (BreakpointKind.WATCHPOINT, BreakpointKind.READ_WATCHPOINT, BreakpointKind.ACCESS_WATCHPOINT)


@dataclass(frozen=True)
class BreakpointRequest:
    """All that it takes to set a breakpoint, or to set it again in another cuda-gdb."""

    location: str  # `file:line`, a function, a watched expression, or what follows `catch` or `autostep`
    kind: BreakpointKind = BreakpointKind.BREAKPOINT
    condition: str = ""
    enabled: bool = True
    temporary: bool = False
    message: str = ""  # of a log point
    ignore: int = 0  # hits that are still to be passed over
    commands: tuple[str, ...] = ()
    thread: int | None = None  # the only host thread that it stops
    launch: int | None = None  # the only launch of its kernel that it stops, from 1

    @property
    def identity(self) -> tuple[object, ...]:
        """Tells it from others in any cuda-gdb, where its number differs, and however often it has been hit."""
        return self.location, self.kind, self.condition, self.message, self.launch


@dataclass(frozen=True)
class Breakpoint:
    number: int
    request: str  # what was asked for: `file:line`, a function, or a watched expression
    place: Place  # where to show it: the line asked for, not the host stub that cuda-gdb may use meanwhile
    state: BreakpointState
    locations: tuple[Place, ...] = ()  # where it can stop now
    condition: str = ""
    hits: int = 0
    kind: BreakpointKind = BreakpointKind.BREAKPOINT
    temporary: bool = False
    message: str = ""  # of a log point
    ignore: int = 0
    commands: tuple[str, ...] = ()
    thread: int | None = None
    launch: int | None = None
    logs: bool = False  # it is a log point of cudaview's, and no dprintf that was typed
    defers_condition: bool = False  # cuda-gdb stops whatever the condition, and cudaview tests that

    @property
    def short_place(self) -> str:
        return self.place.file_line if self.request.endswith(f":{self.place.line}") else self.request

    @property
    def details(self) -> str:
        parts = (self.message, self.launch and f"launch {self.launch}", self.condition and f"if {self.condition}")
        return " ".join(part for part in parts if part)

    def is_at(self, pc: int | None) -> bool:
        return any(location.pc == pc for location in self.locations)

    @property
    def is_on(self) -> bool:
        """Whether it stops a thread that comes to one of its locations."""
        stops = self.kind is BreakpointKind.BREAKPOINT or self.logs
        return stops and self.state is not BreakpointState.DISABLED

    @property
    def as_request(self) -> BreakpointRequest:
        return BreakpointRequest(
            self.request,
            self.kind,
            self.condition,
            enabled=self.state is not BreakpointState.DISABLED,
            temporary=self.temporary,
            message=self.message,
            ignore=self.ignore,
            commands=self.commands,
            thread=self.thread,
            launch=self.launch,
        )


@dataclass(frozen=True)
class SourceFile:
    path: str
    lines: tuple[str, ...] = ()
    problem: str = ""  # why there are no lines
    missing: bool = False
    stale: bool = False  # changed since the program was built or the dump was written

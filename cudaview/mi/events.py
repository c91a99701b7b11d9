"""What cuda-gdb says without being asked."""

from __future__ import annotations

import re
from dataclasses import dataclass

from cudaview.mi import replies
from cudaview.mi.syntax import Record
from cudaview.model.program import Breakpoint
from cudaview.model.stops import Stop

_KERNEL_EVENT = re.compile(r"\[(?P<what>Launch|Termination) of CUDA Kernel (?P<kernel>\d+) \((?P<name>.*?)<<<")


@dataclass(frozen=True)
class Running:
    pass


@dataclass(frozen=True)
class Stopped:
    stop: Stop


@dataclass(frozen=True)
class RunFailed:
    message: str


@dataclass(frozen=True)
class Stalled:
    """An error that no command caused. If the program was running, no stop will ever be reported."""

    message: str


@dataclass(frozen=True)
class Refused:
    message: str


@dataclass(frozen=True)
class Process:
    pid: int | None  # None once it has ended, or has been let go. A dump's is made up.
    inferior: int = 1  # cuda-gdb's number for it


@dataclass(frozen=True)
class SettingChanged:
    """The user has changed a setting. cuda-gdb announces none of our own changes."""

    name: str
    value: str


@dataclass(frozen=True)
class BreakpointChanged:
    number: int
    breakpoint: Breakpoint | None  # None once it is deleted


@dataclass(frozen=True)
class LibraryLoaded:
    path: str


@dataclass(frozen=True)
class KernelEvent:
    """A launch, or with no name the end of one. cuda-gdb tells of them only if it is asked to."""

    kernel: int
    name: str
    text: str


@dataclass(frozen=True)
class Said:
    text: str  # split at arbitrary points
    is_log: bool = False
    quiet: bool = False  # part of the answer to one of our own queries
    command: str = ""  # the one being carried out


@dataclass(frozen=True)
class Gone:
    status: int
    command: str  # the one being carried out


Event = (
    Running
    | Stopped
    | RunFailed
    | Stalled
    | Refused
    | Process
    | SettingChanged
    | BreakpointChanged
    | LibraryLoaded
    | KernelEvent
    | Said
    | Gone
)


def kernel_event(text: str) -> KernelEvent | None:
    said = _KERNEL_EVENT.match(text)
    return KernelEvent(int(said["kernel"]), said["name"] if said["what"] == "Launch" else "", text) if said else None


def _inferior(name: str) -> int:
    return replies.number(name.removeprefix("i")) or 1


def from_record(record: Record, process: int = 0) -> Event | None:
    payload = record.payload
    match record.text:
        case "running":
            return Running()
        case "stopped":
            return Stopped(replies.stop(payload, process))
        case "thread-group-started":
            return Process(replies.number(payload.get("pid")), _inferior(payload.get("id", "")))
        case "thread-group-exited":
            return Process(None, _inferior(payload.get("id", "")))
        case "cmd-param-changed":
            return SettingChanged(payload.get("param", ""), payload.get("value", ""))
        case "breakpoint-created" | "breakpoint-modified":
            changed = replies.breakpoint(payload["bkpt"])
            return BreakpointChanged(changed.number, changed)
        case "breakpoint-deleted":
            return BreakpointChanged(int(payload["id"]), None)
        case "library-loaded":
            return LibraryLoaded(payload.get("target-name", ""))
        case "cuda-driver-log":
            return Said(f"CUDA driver {payload.get('level', 'log')}: {payload.get('message', '').rstrip()}\n", True)
    return None

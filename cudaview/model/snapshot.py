"""What the panes show of a session."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from cudaview.model.census import Group
from cudaview.model.findings import Finding
from cudaview.model.gpu import Device, Focus, Kernel, LaneSeat, Sm, Warp, bits
from cudaview.model.hosts import Unread
from cudaview.model.program import Breakpoint, HostThread, ListedInstruction, Place, SourceFile, Variable
from cudaview.model.ranks import JobNow
from cudaview.model.rewinds import RewindNow
from cudaview.model.stops import FATAL_SIGNALS, Fault, Stop
from cudaview.model.waits import Role


class Phase(Enum):
    LOADING = "loading"
    IDLE = "idle"  # no process: not started yet, or ended
    RUNNING = "running"
    STOPPED = "stopped"
    FAILED = "failed"  # cuda-gdb is lost, and what is shown is stale


class View(Enum):
    """The parts of a snapshot that can be asked for. Only those that someone looks at are fetched."""

    GPU = auto()
    SOURCE = auto()
    VARIABLES = auto()
    REGISTERS = auto()
    THREADS = auto()
    INSTRUCTIONS = auto()


class Scope(NamedTuple):
    """A frame of one thread, in which expressions are read."""

    focus: Focus | None = None  # None for a thread of the host
    thread: int | None = None  # of the host. By default it is the main one.
    level: int = 0


MAIN_THREAD = Scope()


@dataclass(frozen=True)
class Snapshot:
    """All that the panes show, for one stop and one focus."""

    phase: Phase = Phase.LOADING
    target: str = ""
    debugger: str = ""
    is_dump: bool = False
    entry: Place | None = None  # main
    stop: Stop | None = None
    breakpoints: tuple[Breakpoint, ...] = ()
    break_on_launch: bool = False
    break_on_failed_calls: bool = False
    findings: tuple[Finding, ...] = ()
    job: JobNow | None = None  # if this is one rank of several
    rewind: RewindNow | None = None  # if this is one block, run on the CPU
    failure: Finding | None = None  # why cuda-gdb is lost

    focus: Focus | None = None  # None: the focus is on the host
    thread: int | None = None
    frame_index: int = 0
    launches: Mapping[int, int] = field(default_factory=dict)  # by kernel: which launch of it this is, if that is known

    devices: tuple[Device, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    sms: tuple[Sm, ...] = ()
    warps: tuple[Warp, ...] = ()  # of one SM
    places: Mapping[int, Place] = field(default_factory=dict)  # for the PCs of those warps
    error_place: Place | None = None  # the faulting instruction of the warp in focus
    lane_watches: Mapping[str, Mapping[int, Variable]] = field(default_factory=dict)  # each watch, by lane
    named_lanes: int | None = None  # the mask of the collective that the lane in focus stands at
    groups: tuple[Group, ...] | None = None  # None until the threads of this stop have been counted
    waits: tuple[Role, ...] | None = None  # None until then too; empty if no thread waits

    frames: tuple[Place, ...] = ()
    python_frames: tuple[Place, ...] = ()  # of the host, the innermost first
    python_unread: Unread | None = None
    python_place: Place | None = None  # the user's line of Python, where the frame in focus has no source to show
    variables: tuple[Variable, ...] = ()
    arguments: tuple[Variable, ...] = ()  # of a kernel that has no variables, as it was launched
    why_no_locals: str = ""  # in such a kernel
    watches: tuple[Variable, ...] = ()
    registers: tuple[Variable, ...] = ()
    threads: tuple[HostThread, ...] = ()
    instructions: tuple[ListedInstruction, ...] = ()
    source: SourceFile | None = None  # the file of `place`
    problems: Mapping[str, str] = field(default_factory=dict)  # by field name: why cuda-gdb could not fill it
    complete: bool = False  # nothing more is being fetched

    @property
    def scope(self) -> Scope:
        return Scope(self.focus, self.thread, self.frame_index)

    @property
    def frame(self) -> Place | None:
        return self.frames[self.frame_index] if self.frame_index < len(self.frames) else None

    @property
    def place(self) -> Place | None:
        """The code to show: the faulting instruction if this frame has one, else the frame, else main."""
        if self.python_place:
            return self.python_place
        frame_has_line = bool(self.frame and self.frame.line)
        if self.error_place and self.frame_index == 0 and (self.error_place.line or not frame_has_line):
            return self.error_place
        return self.frame or (self.entry if self.phase is Phase.IDLE and not self.stop else None)

    @property
    def fault(self) -> Fault | None:
        return self.stop.fault if self.stop else None

    @property
    def suspect(self) -> LaneSeat | None:
        """The first lane that evidence blames for the fault."""
        faulted = {sm.seat(slot) for sm in self.sms for slot in bits(sm.faulted)}
        if self.fault and self.fault.focus:
            faulted.add(self.fault.focus.warp_seat)
        for finding in self.findings:
            if finding.lanes and finding.seat and finding.seat in faulted:
                return finding.seat.lane(finding.lanes[0])
        return None

    @property
    def lane_values(self) -> Mapping[int, Variable]:
        """Each lane's value of the newest watch that has one in some lane."""
        in_scope = [lanes for lanes in self.lane_watches.values() if not all(value.error for value in lanes.values())]
        return in_scope[-1] if in_scope else {}

    @property
    def has_crashed(self) -> bool:
        """Whether a live program has crashed, and is still there to be looked at."""
        if self.phase is not Phase.STOPPED or self.is_dump or self.rewind or not self.stop:
            return False
        has_trapped = self.stop.signal == "SIGTRAP" and self.stop.focus is not None
        return self.fault is not None or has_trapped or self.stop.signal in FATAL_SIGNALS

    @property
    def cannot_resume(self) -> bool:
        """Whether resuming would make cuda-gdb kill the program."""
        return bool(self.fault and not self.fault.resumable and not self.is_dump and not self.rewind)

    @property
    def warp(self) -> Warp | None:
        return next((warp for warp in self.warps if self.focus and warp.slot == self.focus.warp), None)

    def kernel(self, kernel_id: int) -> Kernel | None:
        return next((kernel for kernel in self.kernels if kernel.id == kernel_id), None)

"""The evidence for each process of a job: its stacks, its record of collectives, and what its GPU was doing.

A saved report holds these, so they are a format: add fields, with defaults, and never change one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum

from msgspec import Struct

from cudaview.model.logs.programs import CollectiveWait
from cudaview.model.outcomes import Outcome
from cudaview.model.program import Place
from cudaview.model.python_frames import users_frame


class Frame(Struct, frozen=True, omit_defaults=True):
    function: str
    file: str = ""  # for native code without lines, its library
    line: int = 0
    native: bool = False
    calls: str = ""  # a call on its line that may wait, and that has no Python frame of its own

    @property
    def place(self) -> Place:
        if self.native and not self.line:
            return Place(function=self.function, library=self.file)
        return Place(function=self.function, file=self.file, line=self.line or None)


def own_frame(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame of the user's own Python. `frames` has the innermost first."""
    python = {frame.place: frame for frame in reversed(frames) if not frame.native}
    place = users_frame([frame.place for frame in reversed(frames) if not frame.native])
    return python[place] if place else None


class Motion(Struct, frozen=True, omit_defaults=True):
    """What a thread did while it was watched. Times are in seconds, and the rest are shares of that time."""

    seconds: float
    same_for: float = 0.0  # at the end, with one stack
    asleep_for: float = 0.0  # at the end, without waking from a system call. One that spins does not wake either
    cpu: float = 0.0
    usual: float = 1.0  # with its commonest stack
    waiting: float = 0.0  # for other ranks or its GPU
    idle: float = 0.0  # waiting for work
    spots: tuple[tuple[Frame, float], ...] = ()  # where it spent most of the rest
    transfers: bool = False  # its process read or wrote much


class Part(Enum):
    """What a process is in its job."""

    RANK = "rank"
    PARENT = "parent"  # of ranks, as an engine or a spawner is
    WORKER = "worker"  # of a rank, as a DataLoader's are


class SampledThread(Struct, frozen=True, omit_defaults=True):
    id: int  # the kernel's; 0 if it is not known
    frames: tuple[Frame, ...]  # the innermost first
    name: str = ""
    pthread: int = 0
    holds_gil: bool = False
    motion: Motion | None = None


class Unread(Enum):
    """Why a process's stacks are missing."""

    GONE = "gone"
    NOT_PERMITTED = "not-permitted"
    IN_KERNEL = "in-kernel"
    NOT_PYTHON = "not-python"
    NO_TOOL = "no-tool"
    FAILED = "failed"


class RecordedCall(Struct, frozen=True, omit_defaults=True):
    """A collective, a send or a receive, as one rank's flight recorder has it."""

    name: str  # as in all_reduce, or send 0->1
    order: int  # among all of this rank's
    number: int = 0  # in its group, and the same on every rank; 0 for a send or a receive
    finished: bool = False
    started: bool = False  # known only where timing was on
    created: float = 0.0  # seconds since 1970
    sizes: tuple[tuple[int, ...], ...] = ()  # of its inputs
    types: tuple[str, ...] = ()
    called_at: Frame | None = None


class GroupRecord(Struct, frozen=True, omit_defaults=True):
    """What one rank has done in one process group."""

    name: str
    description: str = ""
    backend: str = ""
    members: tuple[tuple[int, int, int], ...] = ()  # as the start, stop and step of ranges; empty if not known
    operations: tuple[RecordedCall, ...] = ()  # only the latest, oldest first
    issued: int = 0  # the number of its latest collective


class FlightRecord(Struct, frozen=True, omit_defaults=True):
    groups: tuple[GroupRecord, ...] = ()
    written: float = 0.0  # seconds since 1970
    idle_after: tuple[int, ...] = ()  # if finished operations are left out: the last number of each idle group


class GpuWork(Struct, frozen=True, omit_defaults=True):
    """What a process's GPU was doing, as far as that bears on the other ranks."""

    source: str  # the dump, or the live process
    has_faulted: bool = False
    routine: str = ""  # of the collective that it was in
    polls_peer: str = ""  # a kernel whose threads all wait, some for a flag that another GPU can write
    deadlocked: tuple[str, ...] = ()  # kernels
    kernel: str = ""  # that of its own verdict, or else the one with most threads
    at: Frame | None = None
    pc: int | None = None
    verdict: str = ""  # the id of that finding

    @property
    def place(self) -> Place:
        return replace(self.at.place if self.at else Place(), pc=self.pc)


class Launched(Struct, frozen=True, omit_defaults=True):
    """How many collectives of one kind a rank has launched in a communicator whose ranks differ, by NCCL's RAS."""

    communicator: str
    operation: str
    count: int
    most: int  # that any rank has
    leaders: int  # ranks that have launched the most


class HostProcess(Struct, frozen=True, omit_defaults=True):
    host: str = ""
    pid: int = 0
    rank: int | None = None
    threads: tuple[SampledThread, ...] = ()
    unread: Unread | None = None
    moved: bool | None = None  # whether its main thread was elsewhere in a second sample
    blocking: bool = False  # its launches wait for their kernels
    sampled: bool = False  # it was looked at while its job ran, and not as it wrote a dump
    record: FlightRecord | None = None
    collective: str | None = None  # the one that its GPU was in; empty if in none, and None if that is not known
    gpu: GpuWork | None = None
    logged: tuple[CollectiveWait, ...] = ()  # where its watchdog said that it stood
    world: int | None = None  # how many ranks its log or its variables say that the job has
    launched: tuple[Launched, ...] = ()
    is_silent: bool = False  # it did not answer NCCL's RAS
    outcome: Outcome | None = None
    attempt: int | None = None
    name: str = ""  # its title, if it has set one
    part: Part = Part.RANK
    parent: int = 0  # the nearest process above it that was sampled
    is_stopped: bool = False  # by a signal
    watched_until: float = 0.0  # seconds since 1970
    quiet_for: float = 0.0  # seconds in which the kernel showed no activity, for one that has no stacks
    advanced: bool | None = None  # whether its count of collectives grew meanwhile

    @property
    def main_thread(self) -> SampledThread | None:
        for thread in self.threads:
            if thread.id == self.pid or thread.name == "MainThread":
                return thread
        return self.threads[0] if len(self.threads) == 1 else None


class JobFacts(Struct, frozen=True, omit_defaults=True):
    """What a ticket needs to say of a job. Times are in ISO 8601."""

    command: str = ""
    hosts: tuple[str, ...] = ()
    versions: dict[str, str] = {}
    began: str = ""
    ended: str = ""  # or when it was looked at

"""Devices, kernels, SMs, warps and lanes."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

LANES = 32


def bits(mask: int) -> list[int]:
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def lowest_bit(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


class WarpSeat(NamedTuple):
    """Where a warp sits. Processes are numbered from 0, since each rank of a job has a device 0 of its own."""

    process: int
    device: int
    sm: int
    warp: int

    def lane(self, lane: int) -> LaneSeat:
        return LaneSeat(*self, lane)


class LaneSeat(NamedTuple):
    """Where a thread sits."""

    process: int
    device: int
    sm: int
    warp: int
    lane: int

    @property
    def warp_seat(self) -> WarpSeat:
        return WarpSeat(self.process, self.device, self.sm, self.warp)


class Dim3(NamedTuple):
    x: int
    y: int = 0
    z: int = 0

    def __str__(self) -> str:
        return f"({self.x},{self.y},{self.z})"

    @property
    def volume(self) -> int:
        return self.x * self.y * self.z

    @property
    def as_size(self) -> str:
        """As a launch would write it: `256` or `(16,16,1)`."""
        return str(self.x) if self.y == self.z == 1 else str(self)

    @property
    def in_order(self) -> tuple[int, int, int]:
        """A key that sorts coordinates as CUDA counts them, with x fastest."""
        return self.z, self.y, self.x

    def position(self, of: Dim3) -> int:
        """The linear position of a coordinate within this extent."""
        return of.x + self.x * (of.y + self.y * of.z)

    def coordinate(self, position: int) -> Dim3:
        return Dim3(position % self.x, position // self.x % self.y, position // (self.x * self.y))


def described(kernel: int, block: Dim3 | None, thread: Dim3 | None) -> str:
    """Spells software coordinates as cuda-gdb takes them, without those that are left open."""
    named = {"kernel": kernel, "block": block, "thread": thread}
    return " ".join(f"{name} {value}" for name, value in named.items() if value is not None)


@dataclass(frozen=True)
class Focus:
    """One GPU thread, by both its hardware and its software coordinates."""

    device: int
    sm: int
    warp: int
    lane: int
    kernel: int
    block: Dim3
    thread: Dim3
    process: int = 0

    @property
    def warp_seat(self) -> WarpSeat:
        return WarpSeat(self.process, self.device, self.sm, self.warp)

    @property
    def seat(self) -> LaneSeat:
        return self.warp_seat.lane(self.lane)


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    architecture: str
    sm_count: int
    warps_per_sm: int
    pci_bus: int | None = field(default=None, compare=False)  # the kernel's log names a GPU by this


@dataclass(frozen=True)
class Kernel:
    id: int
    device: int
    name: str
    grid: Dim3
    block: Dim3
    status: str = "Active"
    cluster: Dim3 | None = None  # its size in blocks, if it is known to have one
    host_thread: int | None = field(default=None, compare=False)  # the id of the thread that launched it
    grid_id: int | None = field(default=None, compare=False)  # the driver's, which tells one launch from the next

    @property
    def launch(self) -> str:
        return f"<<<{self.grid.as_size},{self.block.as_size}>>>"


@dataclass(frozen=True)
class Sm:
    """An SM that holds warps. Each field below is a mask of warp slots."""

    device: int
    index: int
    resident: int
    faulted: int = 0
    at_breakpoint: int = 0
    process: int = 0

    def seat(self, slot: int) -> WarpSeat:
        return WarpSeat(self.process, self.device, self.index, slot)


class LaneState(Enum):
    __hash__ = object.__hash__  # Enum's own is slow, and there is a state for every warp of a GPU

    ACTIVE = "active"
    DIVERGENT = "divergent"
    WAITING = "waiting"  # stands at a barrier instruction
    FAULTED = "faulted"
    EXITED = "exited"
    UNUSED = "unused"  # past the end of a block whose size is no multiple of 32


class Lane(NamedTuple):
    state: LaneState
    thread: Dim3 | None = None
    pc: int | None = None
    exception: str = ""


class Warp(NamedTuple):
    device: int
    sm: int
    slot: int
    kernel: int
    block: Dim3
    pc: int  # of the active lanes
    active: int
    divergent: int
    lanes: tuple[Lane, ...] = ()  # all 32, but only for warps that are on screen
    thread: Dim3 | None = None  # of its first lane
    process: int = 0

    @property
    def seat(self) -> WarpSeat:
        return WarpSeat(self.process, self.device, self.sm, self.slot)

    @property
    def valid(self) -> int:
        return self.active | self.divergent

    @property
    def first_lane(self) -> int:
        return lowest_bit(self.active or self.valid)

    def base(self, kernel: Kernel | None) -> int | None:
        """The position in its block of the thread that lane 0 has, or had."""
        if not (kernel and self.thread):
            return None
        return kernel.block.position(self.thread) - self.first_lane

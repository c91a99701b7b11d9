"""Devices, kernels, SMs, warps and lanes."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

LANES = 32


def bits(mask: int) -> list[int]:
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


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

    def position(self, of: Dim3) -> int:
        """The linear position of a coordinate within this extent."""
        return of.x + self.x * (of.y + self.y * of.z)

    def coordinate(self, position: int) -> Dim3:
        return Dim3(position % self.x, position // self.x % self.y, position // (self.x * self.y))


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

    @property
    def warp_seat(self) -> tuple[int, int, int]:
        return self.device, self.sm, self.warp

    @property
    def seat(self) -> tuple[int, int, int, int]:
        return *self.warp_seat, self.lane


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    architecture: str
    sm_count: int
    warps_per_sm: int


@dataclass(frozen=True)
class Kernel:
    id: int
    device: int
    name: str
    grid: Dim3
    block: Dim3
    status: str = "Active"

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

    @property
    def valid(self) -> int:
        return self.active | self.divergent

    @property
    def first_lane(self) -> int:
        mask = self.active or self.valid
        return (mask & -mask).bit_length() - 1

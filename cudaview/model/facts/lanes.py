"""Facts about which lane of a warp is to blame."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.gpu import Dim3
from cudaview.model.state import Buffer, Unknown


class BadAccess(Fact, frozen=True):
    """What some lanes did wrong. The address is that of the first. Each subclass is one way of being wrong."""

    lanes: tuple[int, ...]
    verb: str  # as sass.Access has it
    size: int
    address: int


class Misaligned(BadAccess, frozen=True):
    pass


class ThroughNull(BadAccess, frozen=True):
    pass


class OutsideShared(BadAccess, frozen=True):
    offset: int  # from the start, so negative before it
    limit: int


class OutsideBuffer(BadAccess, frozen=True):
    buffer: Buffer
    argument: int | None  # that points into it
    only_nearest: bool  # no other lane uses it


class NearNoBuffer(BadAccess, frozen=True):
    pass


class StandsApart(BadAccess, frozen=True):
    distance: int  # from the nearest other lane


class LaneIsThread(Fact, frozen=True):
    lane: int
    thread: Dim3
    block: Dim3


class Obstacle(Enum):
    NO_ACCESS = auto()  # the instruction has no address that is understood
    RAN_INTO_OTHER_CODE = auto()
    NO_REGISTERS = auto()
    ALL_ALIGNED = auto()
    ALL_ALLOCATED = auto()


class NoLaneBlamed(Fact, frozen=True):
    obstacle: Obstacle


class AddressOverwritten(Fact, frozen=True):
    instruction: str
    register: str


class BoundsUnknown(Fact, frozen=True):
    """An address can only be held against the other lanes'."""

    space: str
    why: Unknown | None
    one_stands_apart: bool


class OverwritesOwnAddress(Fact, frozen=True):
    register: str


class LanesMayHaveRejoined(Fact, frozen=True):
    pass


class SharedSizeInDoubt(Fact, frozen=True):
    pass


class LaneAddresses(Exhibit, frozen=True):
    addresses: tuple[tuple[int, int], ...]  # each lane with its address
    blamed: tuple[int, ...]


class FollowTheIndex(Advice, frozen=True):
    """Find where the guilty lane's index or pointer comes from."""

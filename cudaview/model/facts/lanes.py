"""Facts about which lanes of a warp are to blame, and where they read or wrote."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.formulas import Array, Shared
from cudaview.model.gpu import Dim3
from cudaview.model.state import Buffer, Unknown


class Target(NamedTuple):
    """Where one lane's access went. Whatever is not known is None."""

    lane: int
    address: int | None
    offset: int | None = None  # bytes from the argument; the least that it can be, if the address is not known
    element: int | None = None


class Accessed(Fact, frozen=True):
    """What the guilty lanes did, or else what all the lanes did that ran the instruction."""

    targets: tuple[Target, ...]
    verb: str  # as binary.accesses has it
    size: int
    array: Array | None = None
    is_every_lane: bool = False
    are_guilty: bool = True


class ThroughArgument(Fact, frozen=True):
    """Only the pointer is known, and not how far from it the access went."""

    verb: str
    array: Array


class Misaligned(Fact, frozen=True):
    address: int | None
    size: int


class OutsideShared(Fact, frozen=True):
    offset: int  # from the start, so negative before it
    limit: int


class OutsideArray(Fact, frozen=True):
    array: Shared
    offset: int
    element_size: int | None


class OutsideBuffer(Fact, frozen=True):
    offset: int  # from the buffer's start
    buffer: Buffer
    array: Array | None  # that points into it; or else it is the buffer that the other lanes use


class Unmapped(Fact, frozen=True):
    """Nothing lies at the address."""

    is_live: bool


class Ground(Enum):
    """Why lanes are blamed where the bounds of memory are not known."""

    ONLY_LANE = auto()
    ONE_PAGE = auto()
    FAR_OUT = auto()  # well before its argument, or further beyond it than a GPU has memory
    PAST_ANOTHER = auto()  # beyond the array that another argument points to, or by a wild index
    STANDS_APART = auto()
    PAST_A_COUNT = auto()  # an integer argument parts them from the other lanes
    FARTHEST = auto()


class BoundsUnknown(Fact, frozen=True):
    space: str
    why: Unknown | None
    ground: Ground | None  # None if no lane is blamed


class LaneIsThread(Fact, frozen=True):
    lane: int
    thread: Dim3
    block: Dim3
    is_program: bool = False  # as Triton calls a block


class Obstacle(Enum):
    NO_ACCESS = auto()  # the instruction has no address that is understood
    RAN_INTO_OTHER_CODE = auto()
    NO_REGISTERS = auto()
    NO_LANE_RAN = auto()
    MASK_LOST = auto()
    ALL_ALIGNED = auto()
    ALL_ALLOCATED = auto()
    RAN_AGAIN = auto()


class NoLaneBlamed(Fact, frozen=True):
    obstacle: Obstacle


class AddressOverwritten(Fact, frozen=True):
    register: str


class WorkedOutAgain(Fact, frozen=True):
    """The address was no longer in its registers."""

    iterations_back: int
    used_memory: bool


class LoadWroteNothing(Fact, frozen=True):
    """Its result was to go where its address is, and the address seems still to be there."""


class ElementSizeTaken(Fact, frozen=True):
    """The size of a struct is not recorded, so the step of the index stands for it."""

    size: int


class LatestAccess(Fact, frozen=True):
    """What the warp did the last time that it ran the instruction, which need not be the time that it faulted."""

    access: Accessed


class MayHaveFaultedSooner(Fact, frozen=True):
    """The access is bad, but the warp may have run the instruction before, and faulted then."""


class RegistersDisagree(Fact, frozen=True):
    """They are not as the code would have left them."""


class SearchStopped(Fact, frozen=True):
    values: int


class SharedSizeInDoubt(Fact, frozen=True):
    lanes: tuple[int, ...]


class LaneAddresses(Exhibit, frozen=True):
    targets: tuple[Target, ...]
    blamed: tuple[int, ...]
    array: Array | None = None
    are_latest: bool = False  # each lane's last access, which may be of a later iteration than the fault


class FollowTheIndex(Advice, frozen=True):
    """Find where the guilty lane's index or pointer comes from."""

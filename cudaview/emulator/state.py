"""The state of warps and blocks. A set of lanes is an int with a bit for each, and a value is an array of 32."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cudaview.binary.sass.accesses import Access
from cudaview.binary.sass.operands import Barrier, Memory, Operand, Predicate, Register
from cudaview.binary.sass.semantics.evaluation import Lanes, in_every_lane
from cudaview.model.gpu import lowest_bit

if TYPE_CHECKING:
    from cudaview.emulator.launch import Launch

ALL_LANES = WORD = 0xFFFFFFFF
NEXT = 16  # the size of an instruction
LOCAL_END, LOCAL_SIZE = 1 << 24, 1 << 13  # a lane's stack grows down from near the end
SHARED_WINDOW, LOCAL_WINDOW = 0x7F3B_0000_0000, 0x7F3C_0000_0000  # among generic addresses
PARAMETER_WINDOW = 0x7F3E_0000_0000
# CUDBGException_t. A trap has no code.
TRAP, ILLEGAL_INSTRUCTION, OUT_OF_RANGE, MISALIGNED, ASSERT, ILLEGAL_ADDRESS = 0, 4, 5, 6, 12, 14
LANE_NUMBERS = np.arange(32, dtype=np.uint64)
_LANE_BITS = np.uint64(1) << LANE_NUMBERS


class Unsupported(Exception):
    """The emulator does not know this form of an instruction, or a value that it needs. Any text says which."""


Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Offsets = NDArray[np.intp]
_Kind = TypeVar("_Kind", Register, Memory)


def operand_as(kind: type[_Kind], operand: Operand) -> _Kind:
    if not isinstance(operand, kind):
        raise Unsupported
    return operand


def name_of(operand: Operand) -> str:
    if not isinstance(operand, Register | Predicate | Barrier):
        raise Unsupported
    return operand.name


@lru_cache(1 << 12)
def lanes_in(mask: int) -> tuple[int, ...]:
    return tuple(lane for lane in range(32) if mask >> lane & 1)


@lru_cache(1 << 12)
def as_flags(mask: int) -> Flags:
    return (in_every_lane(mask) & _LANE_BITS).astype(bool)


@lru_cache(1 << 12)
def numbers_in(mask: int) -> Offsets:
    """The bits that are set in a mask of any length."""
    return np.flatnonzero(np.unpackbits(np.frombuffer(mask.to_bytes(128, "little"), np.uint8), bitorder="little"))


def as_mask(flags: Flags | Lanes) -> int:
    """The lanes in which a predicate, or an array of booleans, is true."""
    return int(_LANE_BITS.dot(flags))


def by_value(values: Lanes, mask: int) -> dict[int, int]:
    """Splits a set of lanes by the value that each holds."""
    groups: dict[int, int] = {}
    listed = values.tolist()
    for lane in lanes_in(mask):
        groups[listed[lane]] = groups.get(listed[lane], 0) | 1 << lane
    return groups


@dataclass(frozen=True)
class Wait:
    opcode: str  # BSYNC, WARPSYNC, BAR or UCGABAR_WAIT
    barrier: int  # the number of a convergence barrier or a block's barrier, or the lanes that a WARPSYNC names
    place: int = 0  # the PC at which the lanes must meet, if any will not do
    threads: int = 0  # how many a block's barrier counts, or 0 for all that have not exited
    pc: int = field(default=0, compare=False)  # of the instruction that blocks


@dataclass(eq=False)
class Path:
    """Lanes of a warp that are at one instruction. While they wait, `pc` is on the wait or just past it."""

    pc: int
    lanes: int
    wait: Wait | None = None
    opened: int = 0  # the PC of a barrier that has let them go, until they next issue


@dataclass(frozen=True)
class Fault:
    """What happened, which is more than a dump shows."""

    exception: int
    pc: int
    active: int  # the lanes that were at the instruction, whatever their predicates
    guilty: int  # those of them that did the wrong thing
    values: dict[str, Lanes] = field(repr=False)  # the registers as they were before it
    access: Access | None = None
    addresses: dict[int, int] = field(default_factory=dict)  # of each lane that made the access
    message: str = ""  # an assert's, or the text of an instruction that is not supported
    again: list[dict[int, int]] = field(default_factory=list)  # the bad addresses of each later time that it ran


class Values(dict[str, Lanes]):
    """A warp's registers, predicates and special registers by name. An array is replaced, and never changed."""

    leftovers: Lanes = in_every_lane(0)  # what a general register holds before it is first written

    def __missing__(self, name: str) -> Lanes:
        if name.startswith("SR_"):
            raise Unsupported(name)
        return self.leftovers if name.startswith("R") else in_every_lane(0)


@dataclass(eq=False)
class Block:
    launch: Launch
    index: int  # linear, x fastest
    seat: int  # its place among the resident blocks
    shared: bytearray
    warps: list[Warp] = field(default_factory=list)
    cluster: list[Block] = field(default_factory=list)  # by rank, with this block among them
    arrivals: Counter[int] = field(default_factory=Counter)  # threads that BAR.ARV has counted, by barrier
    initial_mbarriers: dict[int, bytes] = field(default_factory=dict)  # by offset in shared memory

    @cached_property
    def local(self) -> Bytes:
        """The last bytes of each thread's local memory."""
        return np.zeros((32 * len(self.warps), LOCAL_SIZE), np.uint8)


@dataclass(eq=False)
class Warp:
    block: Block
    position: int  # in its block
    sm: int
    slot: int
    paths: list[Path]  # the first is active, and it waits only if all do
    values: dict[str, Lanes] = field(default_factory=Values)
    returns: list[tuple[int, ...]] = field(default_factory=lambda: [()] * 32)  # each lane's, innermost first
    fault: Fault | None = None  # the first
    halted: bool = False  # a fault sets this; clear it to let the warp run on, as a real one does for a while
    broken: bool = False  # at a breakpoint or a trap
    turn: int | None = None  # a lane that is to run next, since the active ones have given way
    cluster_arrivals: int = 0
    copies_in_flight: int = 0  # committed groups of them
    products: int = 0  # how many wgmma it has issued

    # `together.Gang` has these for many warps at once.

    @property
    def shape(self) -> tuple[int, ...]:
        return (32,)

    def flags(self, lanes: int) -> Flags:
        return as_flags(lanes)

    def mask(self, flags: Flags | Lanes) -> int:
        return as_mask(flags)

    def spread(self, value: Lanes) -> Lanes:
        """Gives a value a number for every lane."""
        return value

    def warps_of(self, lanes: int) -> list[Warp]:
        return [self]

    @property
    def pc(self) -> int:
        return self.paths[0].pc

    @property
    def active(self) -> int:
        return self.paths[0].lanes

    @property
    def alive(self) -> int:
        return sum(path.lanes for path in self.paths)

    @property
    def ready(self) -> bool:
        return bool(self.paths) and not self.halted and self.paths[0].wait is None

    @property
    def exception(self) -> int:
        return self.fault.exception if self.fault else 0

    def path_of(self, lane: int) -> Path | None:
        return next((path for path in self.paths if path.lanes >> lane & 1), None)

    def read(self, name: str, lane: int) -> int:
        return int(self.values[name][lane])

    def write(self, name: str, value: Lanes, lanes: int) -> None:
        """A uniform register or predicate is the whole warp's, whichever lanes write it."""
        if lanes == ALL_LANES or name[0] == "U":
            self.values[name] = value
        else:
            self.values[name] = np.where(as_flags(lanes), value, self.values[name])

    def split(self, path: Path, lanes: int) -> Path:
        """The path of just these lanes, out of one that holds them."""
        if lanes == path.lanes:
            return path
        path.lanes &= ~lanes
        self.paths.append(Path(path.pc, lanes))
        return self.paths[-1]

    def follow(self, lane: int) -> None:
        """Join paths that have met, and make a lane's path active. If it cannot run, take the lowest that can."""
        joined: dict[tuple[int, Wait | None], Path] = {}
        for path in self.paths:
            joined.setdefault((path.pc, path.wait), path).lanes |= path.lanes
        self.paths = sorted(
            joined.values(), key=lambda path: (bool(path.wait), not path.lanes >> lane & 1, lowest_bit(path.lanes))
        )

    def raise_fault(self, exception: int, guilty: int, **details: Any) -> None:
        """Called while an instruction runs, when the PC is already past it."""
        if self.fault is None:
            self.fault = Fault(exception, self.pc - NEXT, self.active, guilty, self.values.copy(), **details)
            self.halted = self.block.launch.machine.faulted = True
        elif self.pc - NEXT == self.fault.pc and "addresses" in details:
            self.fault.again.append({lane: details["addresses"][lane] for lane in lanes_in(guilty)})


# Runs an instruction for the lanes whose guard is true. They are in the first path, whose PC has already moved on.
Step = Callable[[Warp, int], None]
Reader = Callable[[Warp], Lanes]

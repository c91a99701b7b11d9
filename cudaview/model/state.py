"""One moment of a process's GPUs. A dump and a live cuda-gdb both answer these questions, and conclude nothing."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from cudaview.model.census import Cohort
from cudaview.model.faults import Trap
from cudaview.model.gpu import Device, Kernel, LaneSeat, Warp, WarpSeat
from cudaview.model.program import Chain, ListedInstruction


class Lack(Enum):
    NOT_CAPTURED = auto()  # the dump was written without it
    NOT_OFFERED = auto()  # cuda-gdb has no way to tell
    UNREADABLE = auto()  # cuda-gdb tried, and failed
    NO_CODE = auto()  # no module holds that PC
    SEVERAL_FUNCTIONS = auto()  # its module lists several at that PC; `detail` has their names
    NOT_DISASSEMBLED = auto()  # nvdisasm is missing, or refused


@dataclass(frozen=True)
class Unknown:
    """Stands in place of an answer, and says why there is none."""

    lack: Lack
    detail: str = ""  # a tool's own message


class Threads(NamedTuple):
    """Every resident thread."""

    cohorts: Sequence[Cohort]
    sampled: Collection[int] = ()  # PCs whose callers were read in some warps, agreed, and were taken for the rest


class Argument(NamedTuple):
    """What a kernel was given for one parameter."""

    type: str  # as C spells it; empty if it is not known
    data: bytes
    offset: int = 0  # in constant bank 0
    name: str = ""
    fields: tuple[Argument, ...] = ()  # each scalar of a struct, named as in `shape.rows` or `sizes[2]`
    candidates: tuple[str, ...] | None = None  # see `Passed`


class BankWord(NamedTuple):
    """A place in a constant bank, as in c[0x4][0x8]."""

    bank: int
    offset: int


class Buffer(NamedTuple):
    """An allocation of global memory."""

    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


def buffer_holding(buffers: Sequence[Buffer], address: int, size: int = 1) -> Buffer | None:
    """Finds the buffer that holds all of some bytes, among buffers in order of address."""
    before = bisect_right(buffers, address, key=lambda buffer: buffer.start)
    return buffers[before - 1] if before and address + size <= buffers[before - 1].end else None


class SharedVariable(NamedTuple):
    name: str
    start: int  # in the block's shared memory
    size: int  # 0 for an `extern` array, which has all that the launch adds
    element_size: int | None = None
    declared: str = ""  # as its source has it: `float [TILE][8]`


class Windows(NamedTuple):
    """How much shared memory a block has, and where shared and local memory lie among generic addresses."""

    shared_size: int | None = None
    shared_start: int | None = None
    local_start: int | None = None


class Read(NamedTuple):
    """Some bytes, as one lane would see them."""

    lane: LaneSeat
    space: str  # global or shared
    address: int
    size: int


class GpuState(Protocol):
    """Calls take batches, so that MI is pipelined and a dump stays in NumPy.

    Any call may block, and raises CommandError if the program moves on or the link to it is lost.
    """

    process: int

    def devices(self) -> Sequence[Device]: ...

    def kernels(self) -> Mapping[int, Kernel]:
        """The kernels on any device, by their ids."""

    def traps(self) -> Sequence[Trap]:
        """The exceptions, in the order of their warps. Those whose warp has exited come last."""

    def threads(self) -> Threads: ...

    def warps(self, seats: Sequence[WarpSeat]) -> Sequence[Warp]:
        """Gives these warps, each with all of its lanes."""

    def returns(self, lanes: Sequence[LaneSeat]) -> Sequence[tuple[int, ...] | Unknown]:
        """The return addresses of each lane, innermost first."""

    def blocked(self, lanes: Sequence[LaneSeat]) -> Sequence[bool | Unknown]:
        """Whether the driver says that each lane is held at a barrier. Older drivers do not say."""

    def registers(self, lanes: Sequence[LaneSeat], names: Collection[str]) -> Mapping[LaneSeat, Mapping[str, int]]:
        """Reads registers by their names in SASS: R4, UR8, P0, UP1. One that is not known is left out."""

    def memory(self, reads: Sequence[Read]) -> Sequence[bytes | Unknown]: ...

    def chains(self, pcs: Collection[int]) -> Mapping[int, Chain]:
        """The function and the lines of each PC."""

    def listings(self, pcs: Collection[int]) -> Mapping[int, Sequence[ListedInstruction] | Unknown]:
        """The whole function that holds each PC. The PCs of one function get the very same object."""

    def literal(self, pc: int, pointer: BankWord | int) -> str:
        """A string of the module that holds a PC, by its address or by where its address is kept. Empty if unknown."""

    def source_line(self, pc: int) -> str:
        """The text of a PC's line. Empty if its file is not at hand."""

    def shared_variables(self, pc: int) -> Sequence[SharedVariable]:
        """The __shared__ variables of the kernel that holds a PC, if its cubin tells."""

    def arguments(self, kernel: int) -> Sequence[Argument] | Unknown: ...

    def allocations(self) -> Sequence[Buffer] | Unknown:
        """The allocations of global memory, in order of address."""

    def windows(self, seat: WarpSeat) -> Windows: ...

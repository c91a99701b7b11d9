"""Facts about an exception on the GPU."""

from __future__ import annotations

from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.gpu import Dim3, Kernel
from cudaview.model.program import Chain, ListedInstruction, Place
from cudaview.model.state import Argument, Buffer, Unknown


class Raised(Fact, frozen=True):
    exception: str
    place: Place  # the user's own line, where there is one


class Launched(Fact, frozen=True):
    kernel: Kernel


class Seated(Fact, frozen=True):
    """Where on the GPU it happened, as far as that is known."""

    device: int | None
    sm: int | None
    warp: int | None
    block: Dim3 | None
    is_program: bool = False  # Triton calls a block a program
    pci_bus: int | None = None


class WarpExited(Fact, frozen=True):
    pass


class NoInstruction(Fact, frozen=True):
    """The GPU did not record which instruction faulted."""


class Precision(Fact, frozen=True):
    exact: bool


class LineMayBeLate(Fact, frozen=True):
    """Triton may have put this load on a later line than its own."""


class SeveralFunctions(Fact, frozen=True):
    """The module lists several functions at the PC."""

    names: str  # one on each line


class RanOn(Fact, frozen=True):
    halted_at: Place


class ManyWarps(Fact, frozen=True):
    warps: int


class UsualCauses(Fact, frozen=True):
    exception: str


class ArgumentsUnknown(Fact, frozen=True):
    why: Unknown


class CallChain(Exhibit, frozen=True):
    stack: tuple[Chain, ...]
    own: Place


class Instructions(Exhibit, frozen=True):
    shown: tuple[ListedInstruction, ...]
    pc: int
    halt_pc: int | None


class Arguments(Exhibit, frozen=True):
    arguments: tuple[Argument, ...]
    buffers: tuple[Buffer, ...] | None  # those that they point into; None if the allocations are not known


class KeepWarpsAlive(Advice, frozen=True):
    """Rebuild so that a warp cannot exit before its fault is noticed."""


class CompareLanes(Advice, frozen=True):
    """Look at the index or the pointer in every lane."""

"""GPU exceptions, as a source hands them over."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from cudaview.model.gpu import Dim3, Kernel, WarpSeat
from cudaview.model.program import Chain, Place


class Trap(NamedTuple):
    """An exception as the GPU recorded it, on a warp or only on its SM."""

    exception: str  # its name
    pc: int | None  # of the faulting instruction; the warp often halts later
    process: int = 0
    device: int | None = None
    sm: int | None = None
    warp: int | None = None  # None if the warp has exited
    message: str = ""
    lanes: int = 0  # a mask of those that ran an assert or a trap, if the source can tell
    target_block: Dim3 | None = None  # that a failed access of a cluster was meant for

    @property
    def seat(self) -> WarpSeat | None:
        if self.device is None or self.sm is None or self.warp is None:
            return None
        return WarpSeat(self.process, self.device, self.sm, self.warp)


@dataclass(frozen=True)
class FaultReport:
    """What a dump, a live cuda-gdb or a log says of an exception. Whatever it does not say is left empty."""

    exception: str  # its name
    stack: tuple[Chain, ...] = ()  # the frames, innermost first
    at_fault: bool = True  # the stack starts at the faulting instruction, and not merely where the warp halted
    halted_at: Place | None = None
    kernel: str = ""
    launch: Kernel | None = None
    process: int = 0
    device: int | None = None
    sm: int | None = None
    warp: int | None = None
    block: Dim3 | None = None
    warp_exited: bool = False
    warps: int = 1  # that faulted there
    message: str = ""  # the driver's own
    pci_bus: int | None = None

"""Where a session gets its GPU from: cuda-gdb's tables (live_gpu.py), or a dump's own (dump_gpu.py)."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from cudaview.live.survey import Locked, OnProgress
from cudaview.model.gpu import Device, Dim3, Focus, Kernel, LaneSeat, Sm, Warp
from cudaview.model.program import Chain, ListedInstruction, Place, Variable
from cudaview.model.snapshot import Snapshot
from cudaview.model.state import Argument, GpuState, Read, SharedVariable, Unknown


class Hardware(NamedTuple):
    devices: tuple[Device, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    sms: tuple[Sm, ...] = ()


class Names(NamedTuple):
    """What a kernel's cubin names without debug information."""

    place: Place  # in the kernel
    arguments: Sequence[Argument]
    shared: Sequence[SharedVariable]


class GpuSource(Protocol):
    """What the panes ask of a GPU at each keystroke. These calls are narrower than a GpuState's."""

    def state(self, latest: Snapshot, locked: Locked, on_progress: OnProgress) -> GpuState:
        """The state for a diagnosis of this stop."""

    def stopped_warp(self, latest: Snapshot, locked: Locked) -> GpuState:
        """A state that need hold no more than the warp that caused this stop, and so is quick to read."""

    async def hardware(self) -> Hardware: ...

    async def marked_sms(self, now: Snapshot) -> tuple[Sm, ...]:
        """The snapshot's SMs, with the warps that have faulted or that stand at a breakpoint."""

    async def warps_on(self, device: int, sm: int, with_lanes: bool = True) -> Sequence[Warp]: ...

    async def all_warps(self) -> Sequence[Warp]: ...

    async def error_pc(self, now: Snapshot) -> int | None:
        """The faulting instruction of the warp in focus."""

    async def chains(self, pcs: Collection[int]) -> Mapping[int, Chain]: ...

    async def names(self, focus: Focus) -> Names:
        """Those of the kernel of the thread in focus, as far as they are known."""

    async def start_disassembly(self, pc: int) -> None:
        """Sets nvdisasm to work on the function at a PC whose chain has been read, for a diagnosis that will follow."""

    async def opcodes(self, pcs: Collection[int]) -> Mapping[int, str]: ...

    async def listing(self, pc: int) -> tuple[ListedInstruction, ...]:
        """The function that holds a PC, with a line for each instruction."""

    async def go_to_lane(self, seat: LaneSeat) -> Focus | None: ...

    async def go_to_listed(self, focus: Focus) -> None:
        """Goes to a thread that is known to be there. Any failure is told by `lead_debugger`."""

    async def go_to_thread(self, kernel: int, block: Dim3 | None, thread: Dim3 | None) -> Focus | None:
        """A coordinate that is left out is chosen freely."""

    async def lead_debugger(self, now: Snapshot) -> None:
        """Brings cuda-gdb to the session's focus and frame, before it is asked something."""

    async def follow_debugger(self, focus: Focus | None) -> Focus | None:
        """Takes note that cuda-gdb has moved its focus, and gives that in the session's terms."""

    def forget_threads(self) -> None:
        """Forgets where the warps stand, since any may have moved, even after a step."""

    def forget_code(self) -> None:
        """Forgets the modules, since one may have been unloaded, and another put at its addresses."""

    def close(self) -> None: ...


class OwnGpu(GpuSource, Protocol):
    """A source that can show a thread with no cuda-gdb: a dump, or a rewind."""

    async def frames(self, focus: Focus | None) -> tuple[Place, ...]: ...

    async def registers(self, focus: Focus) -> tuple[Variable, ...]: ...

    async def memory(self, read: Read) -> bytes | Unknown: ...

    async def in_lanes(self, written: str, focus: Focus) -> dict[int, Variable]:
        """Evaluates a watch in a thread's warp. It is empty if that needs cuda-gdb."""

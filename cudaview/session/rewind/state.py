"""One moment of a rewind, as a `GpuState`. Its block sits alone on SM 0, with its warps in order."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from cudaview.emulator import state as emulated
from cudaview.emulator.dataflow import Dataflow
from cudaview.emulator.recording import Moment, of_thread
from cudaview.model.census import Cohort
from cudaview.model.exceptions import TRAP, exception_name
from cudaview.model.faults import Trap
from cudaview.model.gpu import LANES, Device, Focus, Kernel, Lane, LaneSeat, LaneState, Warp, WarpSeat, bits, lowest_bit
from cudaview.model.program import Chain, ListedInstruction
from cudaview.model.rewinds import Ending
from cudaview.model.state import Argument, BankWord, Buffer, Lack, Read, SharedVariable, Threads, Unknown, Windows


def thread_of(seat: LaneSeat) -> int:
    return LANES * seat.warp + seat.lane


class RewindState:
    process = 0

    def __init__(self, flow: Dataflow, turn: int) -> None:
        self.flow, self.turn, self.recording = flow, turn, flow.recording
        self.captured = captured = flow.recording.captured
        self.block, self._module = captured.shape.grid.coordinate(flow.recording.index), captured.module

    @cached_property
    def moment(self) -> Moment:
        return self.recording.moment(self.turn)

    def focus(self, thread: int) -> Focus:
        captured, (warp, lane) = self.captured, divmod(thread, LANES)
        return Focus(
            captured.device.index,
            0,
            warp,
            lane,
            captured.kernel.id,
            self.block,
            captured.shape.block.coordinate(thread),
        )

    def _seat(self, warp: emulated.Warp) -> WarpSeat:
        return WarpSeat(0, self.captured.device.index, 0, warp.position)

    @property
    def resident(self) -> list[WarpSeat]:
        return [self._seat(warp) for warp in self.moment.warps if warp.paths]

    def path(self, thread: int) -> emulated.Path | None:
        warps = self.moment.warps
        return warps[thread // LANES].path_of(thread % LANES) if 0 <= thread < LANES * len(warps) else None

    def devices(self) -> Sequence[Device]:
        return [self.captured.device]

    def kernels(self) -> Mapping[int, Kernel]:
        return {self.captured.kernel.id: self.captured.kernel}

    def _fault(self, warp: emulated.Warp) -> emulated.Fault | None:
        return warp.fault if self.recording.ending is Ending.FAULT else None

    def traps(self) -> list[Trap]:
        faults = ((self._seat(warp), fault) for warp in self.moment.warps if (fault := self._fault(warp)))
        return [
            Trap(
                exception_name(fault.exception) if fault.exception else TRAP,
                fault.pc,
                *seat,
                lanes=0 if fault.access else fault.guilty,
            )
            for seat, fault in faults
        ]

    def _state(self, warp: emulated.Warp, path: emulated.Path) -> LaneState:
        if path is not warp.paths[0]:
            return LaneState.DIVERGENT
        return LaneState.FAULTED if self._fault(warp) else LaneState.ACTIVE

    def threads(self) -> Threads:
        cohorts = []
        for warp in self.moment.warps:
            for path in warp.paths:
                for returns in {warp.returns[lane] for lane in bits(path.lanes)}:
                    mask = sum(1 << lane for lane in bits(path.lanes) if warp.returns[lane] == returns)
                    where = self._seat(warp), self.captured.kernel.id, self.block, LANES * warp.position
                    cohorts.append(Cohort(*where, mask, self._state(warp, path), path.pc, returns))
        return Threads(cohorts)

    def warps(self, seats: Sequence[WarpSeat]) -> list[Warp]:
        return [self._warp(self.moment.warps[seat.warp]) for seat in seats]

    def _warp(self, warp: emulated.Warp) -> Warp:
        shape, first = self.captured.shape.block, LANES * warp.position
        lanes = [Lane(LaneState.EXITED if first + lane < shape.volume else LaneState.UNUSED) for lane in range(LANES)]
        for path in warp.paths:
            for lane in bits(path.lanes):
                lanes[lane] = Lane(self._state(warp, path), shape.coordinate(first + lane), path.pc)
        _, device, sm, slot = self._seat(warp)
        thread, others = shape.coordinate(first + lowest_bit(warp.active)), warp.alive & ~warp.active
        return Warp(
            device, sm, slot, self.captured.kernel.id, self.block, warp.pc, warp.active, others, tuple(lanes), thread
        )

    def returns(self, lanes: Sequence[LaneSeat]) -> list[tuple[int, ...]]:
        return [self.moment.warps[seat.warp].returns[seat.lane] for seat in lanes]

    def blocked(self, lanes: Sequence[LaneSeat]) -> list[bool]:
        return [
            bool((path := self.path(thread_of(seat))) and path.wait and path.wait.opcode == "BAR") for seat in lanes
        ]

    def is_set(self, thread: int, name: str) -> bool:
        """Whether a thread has written a register yet. Until then, what it holds on a GPU is not known."""
        return self.flow.history.writer(self.turn, thread, name)[0] is not None

    def registers(self, lanes: Sequence[LaneSeat], names: Collection[str]) -> dict[LaneSeat, dict[str, int]]:
        values, threads = self.moment.values, {seat: thread_of(seat) for seat in lanes}
        return {
            seat: {name: of_thread(values[name], thread) for name in names if self.is_set(thread, name)}
            for seat, thread in threads.items()
        }

    def bytes_at(self, space: str, address: int, size: int) -> bytes | None:
        if space == "shared":
            data = self.moment.shared[address : address + size]
            return data if len(data) == size and address >= 0 else None
        return self.recording.global_bytes(self.moment, address, size) if space == "global" else None

    def memory(self, reads: Sequence[Read]) -> list[bytes | Unknown]:
        return [self.bytes_at(*read[1:]) or Unknown(Lack.NOT_CAPTURED) for read in reads]

    def chains(self, pcs: Collection[int]) -> dict[int, Chain]:
        return {pc: self._module.chain(pc) for pc in pcs}

    def listings(self, pcs: Collection[int]) -> Mapping[int, Sequence[ListedInstruction] | Unknown]:
        return self._module.code.listings(pcs)

    def literal(self, pc: int, pointer: BankWord | int) -> str:
        return self._module.code.literal(pc, pointer)

    def source_line(self, pc: int) -> str:
        return self._module.code.source_line(pc)

    def shared_variables(self, pc: int) -> Sequence[SharedVariable]:
        return self._module.code.shared_variables(pc)

    def arguments(self, kernel: int) -> Sequence[Argument]:
        return self.captured.arguments

    def allocations(self) -> Sequence[Buffer] | Unknown:
        return Unknown(Lack.NOT_OFFERED)

    def windows(self, seat: WarpSeat) -> Windows:
        return Windows(len(self.moment.shared), emulated.SHARED_WINDOW, emulated.LOCAL_WINDOW)

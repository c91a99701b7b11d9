"""A machine as a GpuState with no dump between, so that thousands of snapshots cost little."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from cudaview.binary.elf import Elf
from cudaview.binary.source import InMemory
from cudaview.dump.cohorts import BLOCK_SCOPES
from cudaview.dump.gpu import GpuDump
from cudaview.dump.sections import Sections
from cudaview.dump.state import DumpState
from cudaview.emulator.state import Path as LanePath
from cudaview.emulator.state import Warp, lanes_in
from cudaview.model import gpu as model
from cudaview.model.census import Cohort
from cudaview.model.gpu import Dim3, LaneSeat, LaneState, WarpSeat
from cudaview.model.state import Lack, Read, Threads, Unknown
from tests.rig.dumpfile import Dump, coordinates
from tests.rig.interpreter.capture import (
    BLOCKED_ON_ALL,
    SCOPES,
    barrier_scope,
    captured,
    shown_pc,
    shown_shared,
    thread_state,
)
from tests.rig.interpreter.machine import BadAddress, Machine

_first_dumps: dict[object, DumpState] = {}


def opened(dump: Dump, process: int = 0) -> DumpState:
    """A dump, written and then read by the product's own reader."""
    with tempfile.TemporaryDirectory() as folder:
        dump.write(path := Path(folder, "gpu.core"))
        return DumpState(GpuDump(Sections(Elf(InMemory(path.read_bytes()))), process=process))


def state_of(gpu: Machine, global_memory: bool = True) -> MachineState:
    """It answers as a dump of this moment would, until the machine runs on."""
    launch = gpu.grid
    key = (launch.cubin, launch.entry, launch.grid, launch.block, launch.params)
    if key not in _first_dumps:
        _first_dumps[key] = opened(captured(gpu))
    return MachineState(gpu, _first_dumps[key], global_memory)


class MachineState:
    """What never changes, such as the code and the arguments, comes from one dump of the same launch."""

    def __init__(self, gpu: Machine, fixed: DumpState, global_memory: bool) -> None:
        self._gpu, self._fixed, self._has_global_memory = gpu, fixed, global_memory

    def __getattr__(self, name: str):
        return getattr(self._fixed, name)

    def _warp(self, seat: WarpSeat | LaneSeat) -> Warp:
        return self._gpu.warps[seat.sm, seat.warp]

    def _block_of(self, warp: Warp) -> Dim3:
        return Dim3(*coordinates(warp.block.index, self._gpu.grid.grid))

    def _state(self, warp: Warp, path: LanePath) -> LaneState:
        if path is not warp.paths[0]:
            return LaneState.DIVERGENT
        is_told = self._gpu.habits.driver >= 590 and barrier_scope(path) in BLOCK_SCOPES
        return LaneState.WAITING if is_told else LaneState.ACTIVE

    def threads(self) -> Threads:
        cohorts = []
        for (sm, slot), warp in sorted(self._gpu.warps.items()):
            alike: dict[tuple, int] = {}
            for path in warp.paths:
                state, pc = self._state(warp, path), shown_pc(warp, path)
                for lane in lanes_in(path.lanes):
                    key = (state, pc, warp.returns[lane])
                    alike[key] = alike.get(key, 0) | 1 << lane
            seat, block = WarpSeat(0, 0, sm, slot), self._block_of(warp)
            cohorts += [Cohort(seat, 0, block, 32 * warp.position, mask, *key) for key, mask in alike.items()]
        return Threads(cohorts)

    def warps(self, seats: Sequence[WarpSeat]) -> list[model.Warp]:
        return [self._as_model(self._warp(seat)) for seat in seats]

    def _as_model(self, warp: Warp) -> model.Warp:
        lanes = [model.Lane(LaneState.EXITED)] * 32
        for path in warp.paths:
            state = LaneState.ACTIVE if path is warp.paths[0] else LaneState.DIVERGENT
            for lane in lanes_in(path.lanes):
                thread = Dim3(*coordinates(32 * warp.position + lane, self._gpu.grid.block))
                lanes[lane] = model.Lane(state, thread, shown_pc(warp, path))
        first, divergent = lanes[lanes_in(warp.active)[0]], warp.alive & ~warp.active
        block = self._block_of(warp)
        return model.Warp(0, warp.sm, warp.slot, 0, block, first.pc, warp.active, divergent, tuple(lanes), first.thread)

    def returns(self, lanes: Sequence[LaneSeat]) -> list[tuple[int, ...]]:
        return [self._warp(lane).returns[lane.lane] for lane in lanes]

    def blocked(self, lanes: Sequence[LaneSeat]) -> list[bool | Unknown]:
        return [self._blocked(self._warp(lane), lane.lane) for lane in lanes]

    def _blocked(self, warp: Warp, lane: int) -> bool | Unknown:
        driver, path = self._gpu.habits.driver, next(path for path in warp.paths if path.lanes >> lane & 1)
        if driver >= 580 and thread_state(warp, path) == BLOCKED_ON_ALL:
            return True
        if driver >= 590 and path is warp.paths[0] and barrier_scope(path) != SCOPES["BSYNC"]:
            return barrier_scope(path) != 0
        return Unknown(Lack.NOT_CAPTURED)

    def registers(self, lanes: Sequence[LaneSeat], names: Collection[str]) -> dict[LaneSeat, dict[str, int]]:
        kept = [name for name in names if name.rstrip("0123456789") in ("R", "P", "UR", "UP") and name[-1].isdigit()]
        return {lane: {name: self._warp(lane).read(name, lane.lane) for name in kept} for lane in lanes}

    def memory(self, reads: Sequence[Read]) -> list[bytes | Unknown]:
        found = [self._read(read) for read in reads]
        return [
            data if len(data) == read.size else Unknown(Lack.NOT_CAPTURED)
            for data, read in zip(found, reads, strict=True)
        ]

    def _read(self, read: Read) -> bytes:
        if read.space == "shared" and read.address >= 0:
            return shown_shared(self._warp(read.lane).block)[read.address : read.address + read.size]
        try:
            return bytes(self._gpu.view(read.address, read.size)) if self._has_global_memory else b""
        except BadAddress:
            return b""

    def allocations(self):
        return self._fixed.allocations() if self._has_global_memory else Unknown(Lack.NOT_CAPTURED)

    def windows(self, seat: WarpSeat):
        return self._fixed.windows(next(iter(self._fixed.dump.seats)))

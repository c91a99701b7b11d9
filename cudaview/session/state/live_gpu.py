"""A session's GPU, as cuda-gdb tells of it."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from cudaview.live.code import LiveCode
from cudaview.live.state import LiveState
from cudaview.live.survey import Locked, OnProgress, Surveyor
from cudaview.mi import code, gpu, memory
from cudaview.mi.controller import Reply
from cudaview.model.gpu import Dim3, Focus, LaneSeat, Sm, Warp, WarpSeat
from cudaview.model.program import Chain, ListedInstruction
from cudaview.model.snapshot import Snapshot
from cudaview.session.debugger.channel import Channel
from cudaview.session.state.gpu_source import Hardware, Names


class LiveGpu:
    """A GpuSource."""

    def __init__(self, channel: Channel, program: LiveCode) -> None:
        self._channel, self.code = channel, program
        self._hardware: Hardware | None = None
        self._marked = False
        self._switch: asyncio.Future[Reply] | None = None  # that nothing has waited for

    def state(self, latest: Snapshot, locked: Locked, on_progress: OnProgress) -> LiveState:
        return LiveState(Surveyor(self._channel.mi, locked, on_progress), self.code, latest.stop)

    def stopped_warp(self, latest: Snapshot, locked: Locked) -> LiveState:
        only = latest.stop.focus.warp_seat if latest.stop and latest.stop.focus else None
        return LiveState(Surveyor(self._channel.mi, locked, only=only), self.code, latest.stop)

    async def hardware(self) -> Hardware:
        if not self._hardware:
            mi = self._channel.mi
            (devices, sms), kernels = await asyncio.gather(gpu.devices_and_sms(mi), gpu.kernels(mi))
            self._hardware = Hardware(devices, kernels, sms)
        return self._hardware

    async def marked_sms(self, now: Snapshot) -> tuple[Sm, ...]:
        stops = {location.pc for breakpoint in now.breakpoints for location in breakpoint.locations}
        if self._marked or not now.sms or not (now.fault or stops):
            return now.sms
        warps = await gpu.all_warps(self._channel.mi, now.sms)
        faulted = _masks(await gpu.exceptions(self._channel.mi, warps) if now.fault else ())
        stopped = _masks(warp.seat for warp in warps if warp.pc in stops)
        sms = tuple(
            replace(sm, faulted=faulted[sm.device, sm.index], at_breakpoint=stopped[sm.device, sm.index])
            for sm in now.sms
        )
        if self._hardware:
            self._hardware, self._marked = self._hardware._replace(sms=sms), True
        return sms

    async def warps_on(self, device: int, sm: int, with_lanes: bool = True) -> Sequence[Warp]:
        read = gpu.warps_with_lanes if with_lanes else gpu.warps
        return await read(self._channel.mi, device, sm)

    async def all_warps(self) -> Sequence[Warp]:
        return await gpu.all_warps(self._channel.mi, (await self.hardware()).sms)

    async def error_pc(self, now: Snapshot) -> int | None:
        return await code.error_pc(self._channel.mi) if now.fault and now.focus else None

    async def chains(self, pcs: Collection[int]) -> Mapping[int, Chain]:
        return await self.code.chains(self._channel.mi, pcs)

    async def names(self, focus: Focus) -> Names:
        mi = self._channel.mi
        pc = next((frame.pc for frame in reversed(await code.frames(mi)) if frame.pc), 0)
        place = (await self.chains([pc]))[pc][-1]
        parameters, shared = await asyncio.to_thread(lambda: (self.code.parameters(pc), self.code.shared_variables(pc)))
        if not parameters:
            return Names(place, (), shared)
        data = await memory.read(mi, "parameter", parameters.start, parameters.size)
        return Names(place, parameters.arguments(data), shared)

    async def start_disassembly(self, pc: int) -> None:
        await asyncio.to_thread(self.code.start_disassembly, pc)

    async def opcodes(self, pcs: Collection[int]) -> Mapping[int, str]:
        texts = await asyncio.gather(*(code.opcode(self._channel.mi, pc) for pc in pcs))
        return dict(zip(pcs, texts, strict=True))

    async def listing(self, pc: int) -> tuple[ListedInstruction, ...]:
        return await code.disassemble(self._channel.mi, pc)

    async def go_to_lane(self, seat: LaneSeat) -> Focus | None:
        return await gpu.switch_to_lane(self._channel.mi, seat)

    async def go_to_listed(self, focus: Focus) -> None:
        mi = self._channel.mi
        self._switch, mi.frame_level = mi.send(gpu.switch_command(focus.seat)), 0
        mi.send("-stack-select-frame 0")

    async def go_to_thread(self, kernel: int, block: Dim3 | None, thread: Dim3 | None) -> Focus | None:
        return await gpu.switch_to_thread(self._channel.mi, kernel, block, thread)

    async def lead_debugger(self, now: Snapshot) -> None:
        switch, self._switch = self._switch, None  # every move of the focus has gone through it
        if switch:
            (await switch).checked()

    async def follow_debugger(self, focus: Focus | None) -> Focus | None:
        return focus

    def forget_threads(self) -> None:
        self._hardware, self._marked = None, False

    def forget_code(self) -> None:
        self.code.forget()

    def close(self) -> None:
        self.code.close()


def _masks(seats: Iterable[WarpSeat]) -> defaultdict[tuple[int, int], int]:
    """The slots of some warps, by device and SM."""
    masks: defaultdict[tuple[int, int], int] = defaultdict(int)
    for seat in seats:
        masks[seat.device, seat.sm] |= 1 << seat.warp
    return masks

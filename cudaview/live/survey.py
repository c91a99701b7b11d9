"""Reads many threads of a stopped GPU over MI. It works in short turns, so that the user's commands need not wait."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeVar

from cudaview.errors import CommandError, DebuggerGone
from cudaview.mi import gpu, memory, replies
from cudaview.mi.controller import Controller
from cudaview.mi.syntax import Payload
from cudaview.model.census import Cohort, Progress
from cudaview.model.exceptions import canonical
from cudaview.model.faults import Trap
from cudaview.model.gpu import Device, Kernel, LaneSeat, LaneState, Warp, WarpSeat
from cudaview.model.numbers import number_in
from cudaview.model.snapshot import Snapshot
from cudaview.model.state import Lack, Read, Threads, Unknown

T = TypeVar("T")
Locked = Callable[[], AbstractAsyncContextManager[Snapshot]]
OnProgress = Callable[[Progress], None]

SAMPLE = 32  # warps at one PC whose callers are read. If their callers disagree, all are read.
_LANES_IN_A_TURN = 256
_DEEPEST_STACK = 64


class Overview(NamedTuple):
    devices: Sequence[Device]
    kernels: Sequence[Kernel]
    warps: Sequence[Warp]  # without their lanes
    exceptions: dict[WarpSeat, str]


def spread(items: Sequence[T], most: int) -> Sequence[T]:
    """An even sample."""
    return items[:: max(1, -(-len(items) // most))]


class Surveyor:
    def __init__(
        self,
        mi: Controller,
        locked: Locked,
        on_progress: OnProgress = lambda progress: None,
        only: WarpSeat | None = None,
    ) -> None:
        # `locked` gives the session's state, and raises CommandError once the program has moved.
        # With `only`, the GPU seems to hold no other warp.
        self._only = only
        self.mi, self.locked, self._on_progress = mi, locked, on_progress

    @contextlib.asynccontextmanager
    async def _roaming(self) -> AsyncIterator[None]:
        """Holds cuda-gdb for questions that move its focus, which is put back."""
        async with self.locked() as state:
            try:
                yield
            finally:
                gpu.return_to(self.mi, state.focus, state.thread, state.frame_index)

    async def in_lane(self, lane: LaneSeat, work: Callable[[], Awaitable[T]]) -> T | Unknown:
        """Does some work with the focus on a lane."""
        async with self._roaming():
            try:
                await self.mi.call(gpu.switch_command(lane))
                return await work()
            except DebuggerGone:
                raise
            except CommandError as error:
                return Unknown(Lack.UNREADABLE, str(error))

    async def _asked_of_each(self, lanes: Sequence[LaneSeat], commands: Sequence[str]) -> list[list[Payload]]:
        # For each lane, the answer to each command.
        answers: list[list[Payload]] = []
        for first in range(0, len(lanes), _LANES_IN_A_TURN):
            if first:
                self._on_progress(Progress(first, len(lanes), "threads"))
            async with self._roaming():
                batch = ((lane, commands) for lane in lanes[first : first + _LANES_IN_A_TURN])
                answers += [[reply.payload for reply in own] for own in await gpu.asked_of_each(self.mi, batch)]
        return answers

    async def overview(self, any_faulted: bool) -> Overview:
        async with self.locked():
            (devices, sms), kernels = await asyncio.gather(gpu.devices_and_sms(self.mi), gpu.kernels(self.mi))
            if only := self._only:
                warps = [warp for warp in await gpu.warps(self.mi, only.device, only.sm) if warp.seat == only]
            else:
                warps = await gpu.all_warps(self.mi, sms) if sms else []
            return Overview(devices, kernels, warps, await gpu.exceptions(self.mi, warps) if any_faulted else {})

    async def traps(self, overview: Overview) -> list[Trap]:
        faulted = [warp for warp in overview.warps if warp.seat in overview.exceptions]
        answers = await self._asked_of_each([warp.seat.lane(warp.first_lane) for warp in faulted], [_value("errorpc")])
        return [
            Trap(canonical(overview.exceptions[warp.seat]), replies.number(answer.get("value")) or None, *warp.seat)
            for warp, (answer,) in zip(faulted, answers, strict=True)
        ]

    async def warps(self, seats: Collection[WarpSeat]) -> dict[WarpSeat, Warp]:
        """Reads some warps with their lanes. The other warps of their SMs come too."""
        found: dict[WarpSeat, Warp] = {}
        sms = sorted({(seat.device, seat.sm) for seat in seats})
        for done, (device, sm) in enumerate(sms):
            if done:
                self._on_progress(Progress(done, len(sms), "SMs"))
            async with self.locked():
                found |= {warp.seat: warp for warp in await gpu.warps_with_lanes(self.mi, device, sm)}
        return found

    async def returns(self, lanes: Sequence[LaneSeat]) -> list[tuple[int, ...] | None]:
        stacks: list[tuple[int, ...] | None] = []
        for (answer,) in await self._asked_of_each(lanes, [f"-stack-list-frames 0 {_DEEPEST_STACK - 1}"]):
            # An inlined function's frame has the PC of the frame that it is inlined into.
            pcs = dict.fromkeys(replies.number(frame.get("addr")) for frame in answer.get("stack", ()))
            stacks.append(tuple(pc for pc in list(pcs)[1:] if pc) if pcs else None)
        return stacks

    async def blocked(self, lanes: Sequence[LaneSeat]) -> list[bool]:
        async with self._roaming():
            return list(await asyncio.gather(*(gpu.is_blocked(self.mi, lane) for lane in lanes)))

    async def registers(self, lanes: Sequence[LaneSeat], names: Sequence[str]) -> dict[LaneSeat, dict[str, int]]:
        values = {}
        for lane, answers in zip(lanes, await self._asked_of_each(lanes, [*map(_value, names)]), strict=True):
            numbers = zip(names, (number_in(answer.get("value", "")) for answer in answers), strict=True)
            values[lane] = {name: int(number) & 0xFFFFFFFF for name, number in numbers if number is not None}
        return values

    async def memory(self, reads: Sequence[Read]) -> list[bytes | Unknown]:
        answers: list[bytes | Unknown] = []
        for lane, alike in groupby(reads, lambda read: read.lane):
            batch = list(alike)
            found = await self.in_lane(lane, partial(self._read_together, batch))
            answers += [found for _ in batch] if isinstance(found, Unknown) else found
        return answers

    async def _read_together(self, reads: Sequence[Read]) -> list[bytes | Unknown]:
        return await asyncio.gather(*map(self._read, reads))

    async def _read(self, read: Read) -> bytes | Unknown:
        try:
            return await memory.read(self.mi, read.space, read.address, read.size)
        except DebuggerGone:
            raise
        except CommandError as error:
            return Unknown(Lack.UNREADABLE, str(error))

    async def threads(self, overview: Overview) -> Threads:
        # Only the lanes' table has the PCs of lanes that are not active.
        with_lanes = await self.warps([warp.seat for warp in overview.warps if warp.divergent])
        kernels, at_pc = {kernel.id: kernel for kernel in overview.kernels}, defaultdict(list)
        cohorts = []
        for warp in overview.warps:
            seat = warp.seat
            cohorts += _cohorts(with_lanes.get(seat, warp), seat, kernels.get(warp.kernel), seat in overview.exceptions)
        for position, cohort in enumerate(cohorts):
            at_pc[cohort.pc].append(position)

        sampled = set()
        for pc, positions in at_pc.items():
            stacks, is_sample = await self._stacks([cohorts[position] for position in positions])
            for position, stack in zip(positions, stacks, strict=True):
                if stack != ():
                    cohorts[position] = cohorts[position]._replace(returns=stack)
            if is_sample:
                sampled.add(pc)
        return Threads(cohorts, sampled)

    async def _stacks(self, cohorts: Sequence[Cohort]) -> tuple[list[tuple[int, ...] | None], bool]:
        """The return addresses of cohorts at one PC, and whether some were taken from a sample."""
        if await self.returns([cohorts[0].first_lane]) == [()]:  # the PC is in the kernel itself
            return [()] * len(cohorts), False
        sample = await self.returns([cohort.first_lane for cohort in spread(cohorts, SAMPLE)])
        if len(set(sample)) == 1:
            return sample[:1] * len(cohorts), len(sample) < len(cohorts) and sample[0] is not None
        return await self.returns([cohort.first_lane for cohort in cohorts]), False


def _value(register: str) -> str:
    return f"-data-evaluate-expression ${register}"


def _cohorts(warp: Warp, seat: WarpSeat, kernel: Kernel | None, faulted: bool) -> list[Cohort]:
    base = warp.base(kernel)
    if not warp.lanes:
        state = LaneState.FAULTED if faulted else LaneState.ACTIVE
        return [Cohort(seat, warp.kernel, warp.block, base, warp.valid, state, warp.pc)]
    masks: defaultdict[tuple[LaneState, int], int] = defaultdict(int)
    for number, lane in enumerate(warp.lanes):
        if lane.pc is not None:
            masks[LaneState.FAULTED if faulted else lane.state, lane.pc] |= 1 << number
    return [Cohort(seat, warp.kernel, warp.block, base, mask, state, pc) for (state, pc), mask in masks.items()]

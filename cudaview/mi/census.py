"""A census of a stopped GPU, over MI. It is taken in short turns, so that the user's commands need not wait for it."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager

from cudaview.analysis.lanes import waiting_marked
from cudaview.binary import sass
from cudaview.errors import CommandError, DebuggerGone
from cudaview.mi import code, gpu, replies
from cudaview.mi.controller import Controller
from cudaview.mi.syntax import Payload
from cudaview.model.census import Census, Cohort
from cudaview.model.frames import own_line
from cudaview.model.gpu import Kernel, LaneState, Warp, bits
from cudaview.model.numbers import number_in
from cudaview.model.program import Instruction, Place
from cudaview.model.snapshot import Snapshot

SAMPLE = 32  # warps at one PC whose callers and masks are read. If their callers disagree, all are read.
Turn = Callable[[], AbstractAsyncContextManager[Snapshot]]


def _cohorts(warp: Warp, kernel: Kernel | None, faulted: bool) -> list[Cohort]:
    base = kernel.block.position(warp.thread) - warp.first_lane if kernel and warp.thread else None
    masks: defaultdict[tuple[LaneState, int], int] = defaultdict(int)
    for number, lane in enumerate(warp.lanes):
        if lane.pc is not None:
            masks[lane.state, lane.pc] |= 1 << number
    alike = masks or {(LaneState.FAULTED if faulted else LaneState.ACTIVE, warp.pc): warp.valid}
    return [Cohort(*warp[:5], base, mask, state, pc) for (state, pc), mask in alike.items()]


def _spread(cohorts: Sequence[Cohort]) -> Sequence[Cohort]:
    return cohorts[:: -(-len(cohorts) // SAMPLE)]


class Surveyor:
    def __init__(self, mi: Controller, turn: Turn) -> None:
        """`turn` gives the session's state, and raises CommandError once the program has moved."""
        self._mi, self._turn = mi, turn

    @contextlib.asynccontextmanager
    async def _roaming(self) -> AsyncIterator[None]:
        """A turn in which the focus may be moved."""
        async with self._turn() as state:
            try:
                yield
            finally:
                at = state.focus
                self._mi.send(gpu.switch_command(*at.seat) if at else f"-thread-select {state.thread or 1}")
                self._mi.send(f"-stack-select-frame {state.frame_index}")

    async def take(self, faulted: bool) -> Census:
        cohorts, kernels = await self._everyone(faulted)
        at_pc = defaultdict(list)
        for cohort in cohorts:
            at_pc[cohort.pc].append(cohort)
        places: dict[int, Place] = {}
        functions: dict[int, Sequence[Instruction]] = {}
        returns: dict[Cohort, tuple[int, ...] | None] = {}
        named: dict[Cohort, int] = {}
        sampled: set[int] = set()
        for pc, there in at_pc.items():
            async with self._roaming():
                stacks = await self._stacks(there[:1], places)
                if stacks[there[0]] != ():  # it is inside a call
                    stacks = await self._stacks(_spread(there), places)
                for each in (pc, *{caller for stack in stacks.values() for caller in stack or ()}):
                    functions[each] = await self._function(each, there[0], functions)
                text = next((one.text for one in functions[pc] if one.place.pc == pc), "")
                named |= await self._masks(there, sass.lane_mask(text))
            agreed = len(set(stacks.values())) == 1
            for first in () if agreed else range(0, len(there), 256):
                async with self._roaming():
                    stacks |= await self._stacks(there[first : first + 256], places)
            sampled |= {pc} if len(stacks) < len(there) and stacks[there[0]] else set()
            returns |= dict.fromkeys(there, stacks[there[0]]) | stacks if stacks[there[0]] != () or not agreed else {}

        texts = {one.place.pc or 0: one.text for pc in at_pc for one in functions[pc] if one.place.pc == pc}
        marked = waiting_marked(
            (one._replace(returns=returns[one]) if one in returns else one for one in cohorts), texts
        )
        masks = {new: named[old] for old, new in zip(cohorts, marked, strict=True) if old in named} if named else {}
        return Census(marked, kernels, places, functions, masks, sampled)

    async def registers(self, seat: tuple[int, int, int], names: set[str]) -> tuple[Warp, dict[int, dict[str, int]]]:
        """A warp, and those registers that can be read in each of its active lanes."""
        async with self._roaming():
            warp = next(one for one in await gpu.warps_with_lanes(self._mi, *seat[:2]) if one.slot == seat[2])
            lanes = [Cohort(*warp[:5], None, 1 << lane, LaneState.FAULTED, warp.pc) for lane in bits(warp.active)]
            asked = (self._asked_of_each(lanes, f"-data-evaluate-expression ${name}") for name in sorted(names))
            answers = dict(zip(sorted(names), await asyncio.gather(*asked), strict=True))
        values: dict[int, dict[str, int]] = {one.lane: {} for one in lanes}
        for name, of_each in answers.items():
            for one, answer in zip(lanes, of_each, strict=True):
                if (number := number_in(answer.get("value", ""))) is not None:
                    values[one.lane][name] = int(number) & 0xFFFFFFFF
        return warp, values

    async def _everyone(self, any_faulted: bool) -> tuple[list[Cohort], dict[int, Kernel]]:
        mi = self._mi
        async with self._turn():
            (_, sms), listed = await asyncio.gather(gpu.devices_and_sms(mi), gpu.kernels(mi))
            warps = await gpu.all_warps(mi, sms) if sms else []
            faulted = set(await gpu.faulted_warps(mi, warps)) if any_faulted else set()
        kernels, split = {kernel.id: kernel for kernel in listed}, {warp[:2] for warp in warps if warp.divergent}
        cohorts = [
            one
            for warp in warps
            if warp[:2] not in split
            for one in _cohorts(warp, kernels.get(warp.kernel), warp in faulted)
        ]
        for device, sm in sorted(split):  # only the lanes' table has the PCs of lanes that are not active
            async with self._turn():
                for warp in await gpu.warps_with_lanes(mi, device, sm):
                    cohorts += _cohorts(warp, kernels.get(warp.kernel), False)
        return cohorts, kernels

    async def _asked_of_each(self, cohorts: Sequence[Cohort], command: str) -> list[Payload]:
        """After a failed switch the answer would be another lane's, so it is dropped."""
        sent = [(self._mi.send(gpu.switch_command(*one[:3], one.lane)), self._mi.send(command)) for one in cohorts]
        return [{} if (await switch).error else (await answer).payload for switch, answer in sent]

    async def _stacks(
        self, cohorts: Sequence[Cohort], places: dict[int, Place]
    ) -> dict[Cohort, tuple[int, ...] | None]:
        stacks: dict[Cohort, tuple[int, ...] | None] = {}
        for cohort, payload in zip(cohorts, await self._asked_of_each(cohorts, "-stack-list-frames 0 63"), strict=True):
            # An inlined function's frame has the PC of the frame that it is inlined into.
            chains = defaultdict(list)
            for frame in map(replies.place, payload.get("stack", ())):
                chains[frame.pc or cohort.pc].append(frame)
            places |= {pc: own_line(chain) for pc, chain in chains.items()}
            stacks[cohort] = tuple(chains)[1:] if chains else None
        return stacks

    async def _function(
        self, pc: int, cohort: Cohort, known: dict[int, Sequence[Instruction]]
    ) -> Sequence[Instruction]:
        for listing in known.values():
            if listing and (listing[0].place.pc or 0) <= pc <= (listing[-1].place.pc or 0):
                return listing
        try:
            await self._mi.call(gpu.switch_command(*cohort[:3], cohort.lane))
            return await code.disassemble(self._mi, pc)
        except DebuggerGone:
            raise
        except CommandError:  # then nothing is concluded about these threads
            return ()

    async def _masks(self, cohorts: Sequence[Cohort], operand: int | str | None) -> dict[Cohort, int]:
        if not isinstance(operand, str):
            return {} if operand is None else dict.fromkeys(cohorts, operand)
        sample = _spread(cohorts)
        answers = await self._asked_of_each(sample, f"-data-evaluate-expression ${operand}")
        numbers = (number_in(answer.get("value", "")) for answer in answers)
        return {one: int(mask) & 0xFFFFFFFF for one, mask in zip(sample, numbers, strict=True) if mask is not None}

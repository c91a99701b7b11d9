"""Finds every warp that stands at a breakpoint. cuda-gdb reports one thread, and a stop can hold thousands of warps.

Whether the others pass the breakpoint on `continue`, or stop the GPU again, is the driver's affair. So a warp that has
been dealt with is known again by its registers.
"""

from __future__ import annotations

import asyncio
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cudaview.errors import CommandError, DebuggerGone
from cudaview.mi import code, data, gpu
from cudaview.mi.controller import Controller, Reply
from cudaview.mi.questions import Questions, evaluation
from cudaview.mi.spelling import Symbols, has_names
from cudaview.mi.syntax import console
from cudaview.model.gpu import Dim3, Focus, Kernel, LaneSeat, Warp, WarpSeat, bits
from cudaview.model.numbers import number_in
from cudaview.model.program import Breakpoint
from cudaview.model.stops import Stop
from cudaview.session.debugger.launches import Launches

if TYPE_CHECKING:
    from cudaview.session.state.arguments import KernelArguments

_LANES_AT_ONCE = 2048
_COORDINATE = re.compile(r"\b(threadIdx|blockIdx)\.([xyz])\b")
_ARITHMETIC = re.compile(r"[\d\s()<>=!&|+*/%^-]*")


class Hit(NamedTuple):
    """The lanes of one warp that stand at a breakpoint, and meet its condition. On the host there is no warp."""

    breakpoint: Breakpoint
    warp: Warp | None = None
    kernel: Kernel | None = None
    lanes: tuple[int, ...] = ()

    @property
    def key(self) -> tuple[int, Hashable]:
        return self.breakpoint.number, self.warp and _where(self.warp)

    def focus(self, lane: int | None = None) -> Focus | None:
        """Gives the focus on one of the warp's lanes, by default the first that has hit."""
        if not (self.warp and self.kernel):
            return None
        warp, lane = self.warp, self.lanes[0] if lane is None else lane
        thread = self.kernel.block.coordinate((warp.base(self.kernel) or 0) + lane)
        return Focus(warp.device, warp.sm, warp.slot, lane, warp.kernel, warp.block, thread, warp.process)


def _where(warp: Warp) -> Hashable:
    return warp.seat, warp.kernel, warp.block, warp.pc, warp.active


class Hits:
    """The warps that stand at breakpoints. Its questions move cuda-gdb's focus, and leave it anywhere."""

    def __init__(self, mi: Controller, arguments: KernelArguments, launches: Launches) -> None:
        self._mi, self._arguments, self.launches = mi, arguments, launches
        self.failure = ""  # why the latest condition that had no value had none
        self._listed_at = -1  # a count of resumes
        self._warps: list[Warp] = []
        self._kernels: dict[int, Kernel] = {}
        self._registers: dict[Hashable, str] = {}  # of each warp that has been dealt with, by where it stood
        self._done: set[tuple[int, Hashable]] = set()  # the keys of those hits
        self._stepped: WarpSeat | None = None

    def resuming(self, focus: Focus | None) -> None:
        """Notes the warp that cuda-gdb steps past its breakpoint: if it is there again, it has come round."""
        self._stepped = focus.warp_seat if focus else None

    async def standing(self, breakpoints: Iterable[Breakpoint]) -> list[Hit]:
        """Gives each warp at one of these that has not been dealt with, whatever the conditions, in CUDA's order."""
        await self._list()
        await self.launches.settle_doubt()
        at, launches = defaultdict(list), self.launches.numbers
        for breakpoint in breakpoints:
            for pc in {location.pc for location in breakpoint.locations} if breakpoint.is_on else ():
                at[pc].append(breakpoint)
        hits = (
            Hit(breakpoint, warp, self._kernels[warp.kernel], tuple(bits(warp.active)))
            for warp in self._warps
            for breakpoint in at.get(warp.pc, ())
            if not breakpoint.launch or launches.get(warp.kernel) in (None, breakpoint.launch)
        )
        return [hit for hit in hits if hit.key not in self._done]

    async def of(self, stop: Stop, breakpoints: Collection[Breakpoint]) -> list[Hit]:
        """Gives the hits of these breakpoints that have not been dealt with."""
        if stop.focus:
            standing = await self.standing(breakpoints)
            return [hit for hit in await self._tested(standing) if hit.lanes]
        hits = []
        for breakpoint in breakpoints:
            is_here = breakpoint.is_on and breakpoint.is_at(stop.place.pc)
            may_stop = is_here and not breakpoint.ignore and breakpoint.thread in (None, stop.thread)
            has_stopped = breakpoint.number == stop.breakpoint and not breakpoint.defers_condition
            if has_stopped or (may_stop and await self._holds_on_host(breakpoint.condition)):
                hits.append(Hit(breakpoint))
        return hits

    async def first_of(self, stop: Stop, breakpoints: Collection[Breakpoint]) -> Hit | None:
        """Gives the first of those, and tests no more threads than that takes."""
        if not stop.focus:
            return next(iter(await self.of(stop, breakpoints)), None)
        standing, start, count = await self.standing(breakpoints), 0, 1
        while batch := standing[start : start + count]:
            if hit := next((hit for hit in await self._tested(batch) if hit.lanes), None):
                return hit
            start, count = start + count, 4 * count
        return None

    async def symbols(self, hit: Hit, expression: str) -> Symbols:
        focus = hit.focus()
        assert focus
        if has_names(expression) and not self._arguments.knows(focus):
            await gpu.switch_to_lane(self._mi, focus.seat)
        return await self._arguments.needed(expression, focus)

    async def needs_spelling(self, condition: str, focus: Focus) -> bool:
        symbols = await self._arguments.of(focus)
        return bool(symbols.why_no_locals) or symbols.spelled(condition).text != condition

    async def deal_with(self, hits: Sequence[Hit]) -> None:
        """Takes note of some hits of this stop, so that they are not given again."""
        new = [hit.warp for hit in hits if hit.warp and _where(hit.warp) not in self._registers]
        self._registers |= await self._registers_of(new)
        self._done |= {hit.key for hit in hits if hit.warp}

    async def is_unmoved(self, hit: Hit) -> bool:
        await self._list()
        return hit.key in self._done

    async def in_lanes(self, asked: Sequence[tuple[LaneSeat, str]]) -> list[Reply]:
        """Runs a command in the innermost frame of each of many lanes."""
        replies = []
        self._mi.send("-stack-select-frame 0")
        for first in range(0, len(asked), _LANES_AT_ONCE):
            batch = ((lane, [command]) for lane, command in asked[first : first + _LANES_AT_ONCE])
            replies += [reply for (reply,) in await gpu.asked_of_each(self._mi, batch)]
        if replies and replies[-1].kind == "gone":
            raise DebuggerGone(replies[-1].error)
        return replies

    async def _list(self) -> None:
        if self._listed_at == self._mi.resumes:
            return
        (_, sms), kernels = await asyncio.gather(gpu.devices_and_sms(self._mi), gpu.kernels(self._mi))
        warps = [warp for warp in (await gpu.all_warps(self._mi, sms) if sms else ()) if warp.active]
        self._kernels = {kernel.id: kernel for kernel in kernels}
        self._warps = sorted(
            warps, key=lambda warp: (warp.kernel, warp.block.in_order, (warp.thread or Dim3(0)).in_order)
        )
        known = [warp for warp in warps if _where(warp) in self._registers and warp.seat != self._stepped]
        now = await self._registers_of(known)
        self._registers = {where: text for where, text in now.items() if text == self._registers[where]}
        self._done = {key for key in self._done if key[1] in self._registers}
        self._listed_at = self._mi.resumes

    async def _registers_of(self, warps: Sequence[Warp]) -> dict[Hashable, str]:
        replies = await self.in_lanes([(warp.seat.lane(warp.first_lane), console("info registers")) for warp in warps])
        return {_where(warp): reply.console for warp, reply in zip(warps, replies, strict=True)}

    async def _holds_on_host(self, condition: str) -> bool:
        if not condition:
            return True
        await code.select_frame(self._mi, 0)
        try:
            condition = await data.spelled(Questions(self._mi), condition, on_device=False)
        except CommandError as error:
            return self._is_true(Reply("error", {"msg": str(error)}), Symbols())
        return self._is_true(await self._mi.send(evaluation(f"!!({condition})")), Symbols())

    def _is_true(self, reply: Reply, symbols: Symbols) -> bool:
        """A condition that cannot be evaluated stops the program, in cuda-gdb too."""
        if reply.error:
            self.failure = symbols.explained(reply.error)
        value = reply.payload.get("value", "")
        return value != "false" and number_in(value) != 0

    async def _tested(self, hits: Sequence[Hit]) -> list[Hit]:
        """Leaves each hit with the lanes that meet its condition."""
        masks: dict[str, asyncio.Future[Reply]] = {}  # the warps of different blocks often ask the same
        by_mask, asked = {}, []
        spellings: dict[tuple[int, int], tuple[str, Symbols]] = {}  # by breakpoint and kernel
        by_lane: dict[int, Symbols] = {}
        for number, hit in enumerate(hits):
            if not (hit.breakpoint.condition and hit.warp):
                continue
            if (key := (hit.breakpoint.number, hit.warp.kernel)) not in spellings:
                spellings[key] = await self._spelled(hit)
            condition, symbols = spellings[key]
            if _ARITHMETIC.fullmatch(_COORDINATE.sub("", condition)):
                mask = _as_mask(hit, condition)
                by_mask[number] = masks[mask] = masks.get(mask) or self._mi.send(evaluation(mask))
            else:
                asked += [(hit.warp.seat.lane(lane), evaluation(f"!!({condition})")) for lane in hit.lanes]
                by_lane[number] = symbols
        answers, tested = iter(await self.in_lanes(asked)), []
        for number, hit in enumerate(hits):
            if number in by_mask:
                reply = await by_mask[number]
                met, self.failure = number_in(reply.payload.get("value", "")), reply.error or self.failure
                hit = hit if met is None else hit._replace(lanes=tuple(bits(int(met))))
            elif number in by_lane:
                hit = hit._replace(
                    lanes=tuple(lane for lane in hit.lanes if self._is_true(next(answers), by_lane[number]))
                )
            tested.append(hit)
        return tested

    async def _spelled(self, hit: Hit) -> tuple[str, Symbols]:
        symbols = await self.symbols(hit, hit.breakpoint.condition)
        try:
            return symbols.spelled(hit.breakpoint.condition).text, symbols
        except CommandError as error:
            self.failure = str(error)
            return "1", symbols


def _as_mask(hit: Hit, condition: str) -> str:
    """Writes a condition that has only coordinates as one expression for all the lanes, which needs no focus."""

    def in_lane(lane: int) -> str:
        focus = hit.focus(lane)
        assert focus
        named = {"threadIdx": focus.thread, "blockIdx": focus.block}
        with_numbers = _COORDINATE.sub(lambda at: f"{getattr(named[at[1]], at[2])}u", condition)
        return f"!!({with_numbers}) * {1 << lane}u"

    return " | ".join(map(in_lane, hit.lanes))

"""Finds every warp that stands at a breakpoint. cuda-gdb reports one thread, and a stop can hold thousands of warps.

Whether the others pass the breakpoint on `continue`, or stop the GPU again, is the driver's affair. So a warp that has
been dealt with is known again by its registers.
"""

from __future__ import annotations

import asyncio
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from cudaview.errors import DebuggerGone
from cudaview.mi import code, gpu
from cudaview.mi.controller import Controller, Reply
from cudaview.mi.questions import evaluation
from cudaview.mi.syntax import console
from cudaview.model.gpu import Dim3, Focus, Kernel, LaneSeat, Warp, WarpSeat, bits
from cudaview.model.numbers import number_in
from cudaview.model.program import Breakpoint
from cudaview.model.stops import Stop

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

    def __init__(self, mi: Controller) -> None:
        self._mi = mi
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
        at = defaultdict(list)
        for breakpoint in breakpoints:
            for pc in {location.pc for location in breakpoint.locations} if breakpoint.is_on else ():
                at[pc].append(breakpoint)
        hits = (
            Hit(breakpoint, warp, self._kernels[warp.kernel], tuple(bits(warp.active)))
            for warp in self._warps
            for breakpoint in at.get(warp.pc, ())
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
            if breakpoint.number == stop.breakpoint or (may_stop and await self._holds_on_host(breakpoint.condition)):
                hits.append(Hit(breakpoint))
        return hits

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
        return _is_true(await self._mi.send(evaluation(f"!!({condition})")))

    async def _tested(self, hits: Sequence[Hit]) -> list[Hit]:
        """Leaves each hit with the lanes that meet its condition."""
        masks: dict[str, asyncio.Future[Reply]] = {}  # the warps of different blocks often ask the same
        by_mask, asked = {}, []
        for number, hit in enumerate(hits):
            condition = hit.breakpoint.condition
            if condition and _ARITHMETIC.fullmatch(_COORDINATE.sub("", condition)):
                mask = _as_mask(hit)
                by_mask[number] = masks[mask] = masks.get(mask) or self._mi.send(evaluation(mask))
            elif condition and hit.warp:
                asked += [(hit.warp.seat.lane(lane), evaluation(f"!!({condition})")) for lane in hit.lanes]
        answers, tested = iter(await self.in_lanes(asked)), []
        for number, hit in enumerate(hits):
            if number in by_mask:
                met = number_in((await by_mask[number]).payload.get("value", ""))
                hit = hit if met is None else hit._replace(lanes=tuple(bits(int(met))))
            elif hit.breakpoint.condition:
                hit = hit._replace(lanes=tuple(lane for lane in hit.lanes if _is_true(next(answers))))
            tested.append(hit)
        return tested


def _is_true(reply: Reply) -> bool:
    """A condition that cannot be evaluated stops the program, in cuda-gdb too."""
    value = reply.payload.get("value", "")
    return value != "false" and number_in(value) != 0


def _as_mask(hit: Hit) -> str:
    """Writes a condition that has only coordinates as one expression for all the lanes, which needs no focus."""

    def in_lane(lane: int) -> str:
        focus = hit.focus(lane)
        assert focus
        named = {"threadIdx": focus.thread, "blockIdx": focus.block}
        condition = _COORDINATE.sub(lambda at: f"{getattr(named[at[1]], at[2])}u", hit.breakpoint.condition)
        return f"!!({condition}) * {1 << lane}u"

    return " | ".join(map(in_lane, hit.lanes))

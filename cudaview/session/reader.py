"""Fills a snapshot from a stopped cuda-gdb. Queries go in two waves, each of them one round trip."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from cudaview.analysis.lanes import refined
from cudaview.binary import sass
from cudaview.errors import CommandError
from cudaview.mi import code, data, gpu
from cudaview.mi.controller import Controller
from cudaview.model.frames import own_frame
from cudaview.model.gpu import Sm, Warp, bits
from cudaview.model.numbers import number_in
from cudaview.model.program import Instruction, Place, Variable
from cudaview.model.snapshot import Snapshot, View
from cudaview.session.changes import Changes
from cudaview.session.sources import Sources

T = TypeVar("T")


class Reader:
    mi: Controller

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.views: set[View] = set()
        self.watches: list[str] = []
        self.opened: set[tuple[str, str]] = set()
        self.changes = Changes()
        self._tree = data.Tree()
        self._problems: dict[str, str] = {}
        self._last_sm: tuple[int, int] | None = None
        self._places: dict[int, Place] = {}
        self._opcodes: dict[int, str] = {}
        self._listing: tuple[Instruction, ...] = ()
        self._gpu: dict[str, Any] = {}
        self._surveyed = False

    def forget_gpu(self) -> None:
        """Any warp may have moved, even after a step."""
        self._gpu, self._surveyed = {}, False

    def forget_code(self) -> None:
        """A module may have been unloaded, and another put at its addresses."""
        self._places, self._opcodes, self._listing = {}, {}, ()

    async def read(self, base: Snapshot, pick_frame: bool, publish: Callable[[Snapshot], None]) -> None:
        """Publish the snapshot twice: with its quick parts, and whole."""
        if not (self.views or self.watches):
            publish(replace(base, complete=True))
            return
        self._problems = {}
        now = await self._first_wave(base)
        if pick_frame and not now.error_place and (level := own_frame(now.frames)):
            await code.select_frame(self.mi, level)
            now = await self._first_wave(replace(base, frame_index=level))

        new = sorted(pcs_in(now) - self._places.keys())
        places = asyncio.gather(*(self._tried("places", self._locate(pc), Place(pc)) for pc in new))
        values = asyncio.ensure_future(self._tried("lane_values", self._lane_watches(now), {}))
        # These queue behind the others. cuda-gdb's first disassembly takes half a second, and so can the survey.
        slow = asyncio.gather(self._disassembly(now), self._survey(now))
        self._places.update(zip(new, await places, strict=True))
        now = await self._with_lines(replace(now, lane_watches=await values))
        if not slow.done():
            publish(self._refined(now))
        instructions, sms = await slow
        if now.source and now.source.problem and not instructions:
            instructions = await self._instructions(now)
        named = await self._tried("named_lanes", self._named_lanes(now), None)
        publish(self._refined(replace(now, instructions=instructions, sms=sms, named_lanes=named, complete=True)))

    async def _named_lanes(self, now: Snapshot) -> int | None:
        pc = now.warp.lanes[now.focus.lane].pc if now.warp and now.focus else None
        if not isinstance(operand := sass.lane_mask(self._opcodes.get(pc or 0, "")), str):
            return operand
        mask = number_in(await data.innermost_value(self.mi, f"${operand}"))
        return None if mask is None else int(mask) & 0xFFFFFFFF

    async def _locate(self, pc: int) -> Place:
        return await code.locate(self.mi, f"*{pc:#x}")

    async def _tried(self, part: str, query: Awaitable[T], otherwise: T) -> T:
        """One pane's failure leaves the others to be shown."""
        try:
            return await query
        except CommandError as error:
            self._problems[part] = str(error)
            return otherwise

    async def _first_wave(self, base: Snapshot) -> Snapshot:
        mi, views = self.mi, self.views
        queries: dict[str, Awaitable[Any]] = {"frames": code.frames(mi)}
        if View.VARIABLES in views:
            queries["variables"] = data.variables(mi)
        if self.watches:
            queries["watches"] = asyncio.gather(*(data.watch(mi, one) for one in self.watches))
        if View.REGISTERS in views:
            queries["registers"] = data.registers(mi)
        if View.THREADS in views:
            queries["threads"] = code.threads(mi)
        roots = sorted({root for root, way in self.opened if not way}) if View.VARIABLES in views else []
        parts, trees, overview, error_pc = await asyncio.gather(
            asyncio.gather(*(self._tried(part, query, ()) for part, query in queries.items())),
            asyncio.gather(*(self._tree.fetch(mi, root, self.opened) for root in roots)),
            self._tried("sms", self._overview(base), {}),
            self._error_pc(base),
        )
        found = dict(zip(queries, parts, strict=True))
        frames = found["frames"]
        function = frames[base.frame_index].function if base.frame_index < len(frames) else ""
        scope = (base.focus or base.thread, function, len(frames) - base.frame_index)
        listings = dict(zip(roots, trees, strict=True))
        for part in found.keys() & {"variables", "watches", "registers"}:
            whole = (data.expanded(one, listings.get(one.name, {}), self.opened) for one in found[part])
            found[part] = self.changes.marked((scope, part), whole)
        return replace(base, **found, **overview, error_place=Place(error_pc) if error_pc else None)

    async def _error_pc(self, base: Snapshot) -> int | None:
        return await code.error_pc(self.mi) if base.fault and base.focus else None

    async def _overview(self, base: Snapshot) -> dict[str, Any]:
        if View.GPU not in self.views:
            return {}
        if base.focus:
            self._last_sm = (base.focus.device, base.focus.sm)
        overview, warps = await asyncio.gather(self._devices(), self._warps(self._last_sm))
        if not warps and overview["sms"]:  # the focus is on the host
            self._last_sm = (overview["sms"][0].device, overview["sms"][0].index)
            warps = await self._warps(self._last_sm)
        return {**overview, "warps": warps}

    async def _devices(self) -> dict[str, Any]:
        if not self._gpu:
            (devices, sms), kernels = await asyncio.gather(gpu.devices_and_sms(self.mi), gpu.kernels(self.mi))
            self._gpu = {"devices": devices, "sms": sms, "kernels": kernels}
        return self._gpu

    async def _warps(self, sm: tuple[int, int] | None) -> tuple[Warp, ...]:
        return await self._tried("warps", gpu.warps_with_lanes(self.mi, *sm), ()) if sm else ()

    async def _with_lines(self, now: Snapshot) -> Snapshot:
        places = {pc: self._places.get(pc, Place(pc)) for pc in pcs_in(now)}
        now = replace(now, places=places, error_place=now.error_place and places[now.error_place.pc or 0])
        if View.SOURCE in self.views and now.place and now.place.file:
            now = replace(now, source=await self.sources.get(now.place.file))
        return now

    async def _lane_watches(self, now: Snapshot) -> dict[str, dict[int, Variable]]:
        if not (self.watches and now.focus and now.warp):
            return {}
        lanes, watches = bits(now.warp.valid), list(self.watches)
        found = await data.lane_values(self.mi, watches, now.focus, now.frame_index, lanes)
        scope = (now.focus.kernel, now.focus.block, now.focus.warp, now.frame and now.frame.function)
        return {
            expression: {lane: self.changes.marked((scope, lane), [one])[0] for lane, one in values.items()}
            for expression, values in zip(watches, found, strict=True)
        }

    async def _disassembly(self, now: Snapshot) -> tuple[Instruction, ...]:
        new = sorted(pcs_in(now) - self._opcodes.keys()) if now.focus else []
        wanted = View.INSTRUCTIONS in self.views or (View.SOURCE in self.views and now.frame and not now.frame.line)
        instructions, opcodes = await asyncio.gather(
            self._instructions(now) if wanted else asyncio.sleep(0, ()),
            asyncio.gather(*(self._tried("opcodes", code.opcode(self.mi, pc), "") for pc in new)),
        )
        self._opcodes.update(zip(new, opcodes, strict=True))
        return instructions

    async def _instructions(self, now: Snapshot) -> tuple[Instruction, ...]:
        place = now.error_place if now.error_place and now.frame_index == 0 else now.frame
        if not place or place.pc is None:
            return ()
        if not any(instruction.place.pc == place.pc for instruction in self._listing):
            self._listing = await self._tried("instructions", code.disassemble(self.mi, place.pc), ())
        return self._listing

    async def _survey(self, now: Snapshot) -> tuple[Sm, ...]:
        """Mark the SMs that hold a faulted warp, or one that stands at a breakpoint."""
        stops = {location.pc for breakpoint in now.breakpoints for location in breakpoint.locations}
        if self._surveyed or not now.sms or not (now.fault or stops):
            return now.sms
        warps = await self._tried("sms", gpu.all_warps(self.mi, now.sms), [])
        faulted = _masks(await self._tried("sms", gpu.faulted_warps(self.mi, warps), []) if now.fault else [])
        stopped = _masks(warp for warp in warps if warp.pc in stops)
        sms = tuple(
            replace(sm, faulted=faulted[sm.device, sm.index], at_breakpoint=stopped[sm.device, sm.index])
            for sm in now.sms
        )
        if self._gpu:
            self._gpu["sms"], self._surveyed = sms, True
        return sms

    def _refined(self, now: Snapshot) -> Snapshot:
        warps = tuple(refined(warp, now.kernel(warp.kernel), self._opcodes) for warp in now.warps)
        return replace(now, warps=warps, problems=dict(self._problems))


def pcs_in(snapshot: Snapshot) -> set[int]:
    pcs = {lane.pc for warp in snapshot.warps for lane in warp.lanes}
    return {pc for pc in (*pcs, snapshot.error_place.pc if snapshot.error_place else None) if pc is not None}


def _masks(warps: Iterable[Warp]) -> defaultdict[tuple[int, int], int]:
    masks: defaultdict[tuple[int, int], int] = defaultdict(int)
    for warp in warps:
        masks[warp.device, warp.sm] |= 1 << warp.slot
    return masks

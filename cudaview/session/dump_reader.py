"""Fills a snapshot from a dump's own tables, and from cuda-gdb only what needs debug information."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cudaview.dump.census import called_from
from cudaview.dump.gpu import GpuDump
from cudaview.mi import code, gpu
from cudaview.model.frames import own_frame, own_line
from cudaview.model.gpu import Focus, Sm
from cudaview.model.program import Instruction, Place, Variable
from cudaview.model.snapshot import Snapshot, View
from cudaview.session.reader import Reader, pcs_in
from cudaview.session.sources import Sources


class DumpReader(Reader):
    LOADING = "cuda-gdb is still loading the dump, for its variables…"

    def __init__(self, sources: Sources, dump: GpuDump) -> None:
        super().__init__(sources)
        self.dump = dump
        self.absent = self.LOADING  # empty once it can answer
        self.followed: object = None  # the focus and frame that cuda-gdb has

    async def follow(self, state: Snapshot) -> None:
        """The focus moves without cuda-gdb, which catches up only when it is asked something."""
        if (at := state.focus) and self.followed != (at, state.frame_index):
            self.followed = (at, state.frame_index)
            self.mi.send(gpu.switch_command(*at.seat))
            await code.select_frame(self.mi, state.frame_index)

    def _row(self, focus: Focus) -> int:
        return self.dump.seats[focus.warp_seat]

    def frames(self, focus: Focus | None) -> tuple[Place, ...]:
        if not focus:
            return ()
        lane = self.dump.lanes_of(self._row(focus))[focus.lane]
        callers = (place for pc in self.dump.returns.get(lane, ())[:256] for place in called_from(self.dump, pc))
        return (*self.dump.code.chain(int(self.dump.lanes["pc"][lane])), *callers)

    async def read(self, base: Snapshot, pick_frame: bool, publish: Callable[[Snapshot], None]) -> None:
        if not self.absent and (base.focus or not base.fault or base.thread):
            await self.follow(base)
            await super().read(base, pick_frame, publish)
            self.followed = (base.focus, self.mi.frame_level)
            return
        error_pc, frames = await self._error_pc(base), self.frames(base.focus)
        now = replace(
            base, **await self._overview(base), frames=frames, error_place=Place(error_pc) if error_pc else None
        )
        if pick_frame and not error_pc:
            now = replace(now, frame_index=own_frame(frames))
        if base.focus and View.REGISTERS in self.views:
            values = self.dump.registers(self._row(base.focus))[base.focus.lane]
            now = replace(
                now, registers=tuple(Variable(name, hex(value), str(value)) for name, value in values.items())
            )
        self._problems = dict.fromkeys(("variables", "threads"), self.absent or "The faulting thread is not known.")
        self._places |= {pc: await self._locate(pc) for pc in pcs_in(now)}
        now = await self._with_lines(now)
        publish(self._refined(now))
        publish(self._refined(replace(now, instructions=await self._disassembly(now), complete=True)))

    async def _locate(self, pc: int) -> Place:
        return own_line(self.dump.code.chain(pc))

    async def _error_pc(self, base: Snapshot) -> int | None:
        if not base.focus:
            return base.fault.place.pc if base.fault and not base.thread else None
        return trap.pc if (trap := self.dump.trap_of.get(self._row(base.focus))) else None

    async def _overview(self, base: Snapshot) -> dict[str, Any]:
        dump, first = self.dump, next(iter(self.dump.seats), (0, 0))
        self._last_sm = (base.focus.device, base.focus.sm) if base.focus else self._last_sm or first[:2]
        return {
            "devices": dump.devices,
            "kernels": dump.kernels,
            "sms": dump.sms,
            "warps": dump.warps_on(*self._last_sm),
        }

    async def _survey(self, now: Snapshot) -> tuple[Sm, ...]:
        return now.sms

    async def _disassembly(self, now: Snapshot) -> tuple[Instruction, ...]:
        new = pcs_in(now) - self._opcodes.keys()
        self._opcodes |= await asyncio.to_thread(lambda: {pc: self.dump.code.text(pc) for pc in new})
        wanted = View.INSTRUCTIONS in self.views or (
            View.SOURCE in self.views and not (now.source and now.source.lines)
        )
        return await self._instructions(now) if wanted else ()

    async def _instructions(self, now: Snapshot) -> tuple[Instruction, ...]:
        if now.thread and not now.focus:
            return await super()._instructions(now)
        place = now.error_place if now.error_place and now.frame_index == 0 else now.frame
        pc = next((at.pc for at in (place, *now.frames[: now.frame_index][::-1]) if at and at.pc), None)
        if pc and not any(instruction.place.pc == pc for instruction in self._listing):
            listing = await asyncio.to_thread(self.dump.code.listing, pc)
            self._listing = tuple(
                Instruction(own_line(self.dump.code.chain(one.place.pc or 0)), one.text) for one in listing
            )
        return self._listing if pc else ()

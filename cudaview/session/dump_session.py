"""A session on a dump on this machine. It shows the GPU at once, and goes on if cuda-gdb is missing or crashes."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Sequence

from cudaview.analysis.groups import grouped
from cudaview.catalogue import known
from cudaview.dump.census import census
from cudaview.dump.explain import conclusions
from cudaview.dump.gpu import GpuDump
from cudaview.dump.sections import Sections
from cudaview.errors import CommandError, DebuggerGone
from cudaview.machine.base import Machine
from cudaview.machine.debugger import Debugger
from cudaview.mi import code
from cudaview.model.census import Census
from cudaview.model.exceptions import exception_name
from cudaview.model.findings import Finding
from cudaview.model.frames import own_line
from cudaview.model.gpu import Dim3, Focus, Warp
from cudaview.model.program import Place
from cudaview.model.snapshot import Snapshot
from cudaview.model.stops import Fault, Reason, Stop
from cudaview.model.target import Dump
from cudaview.session.dump_reader import DumpReader
from cudaview.session.refusals import require
from cudaview.session.session import Session, chosen
from cudaview.session.sources import Sources


class DumpSession(Session):
    reader: DumpReader
    target: Dump

    def __init__(
        self,
        machine: Machine,
        debugger: Debugger | None,
        target: Dump,
        source_map: Sequence[tuple[str, str]] = (),
        findings: Sequence[Finding] = (),
        sections: Sections | None = None,
    ) -> None:
        """With no debugger, a finding should say why."""
        self.dump = GpuDump(sections or Sections.mapped(target.unpacked or target.path), source_map)
        # A process that ends at once stands for no debugger, so that every command is refused in the usual way.
        super().__init__(machine, debugger or Debugger(("true",)), target, source_map, findings)
        self._has_debugger, self._ready = debugger is not None, asyncio.Event()
        self.tracker.fault_finding = lambda snapshot, suspect: None  # the census brings a fuller one

    def _new_reader(self, sources: Sources) -> DumpReader:
        return DumpReader(sources, self.dump)

    def _stop(self) -> Stop:
        dump, trap = self.dump, next(iter(self.dump.traps), None)
        row = trap.warp if trap else next(iter(dump.seat_of), None)
        focus = None if row is None else dump.focus(row)
        halt = self.reader.frames(focus)[0] if focus else Place()
        if not trap:
            return Stop(Reason.OTHER, halt, focus)
        fault = Fault(
            exception_name(trap.code), own_line(dump.code.chain(trap.pc)) if trap.pc else Place(), focus=focus
        )
        return Stop(Reason.EXCEPTION, halt, focus, fault=fault)

    async def _show_tables(self, restoring: Snapshot | None) -> None:
        self.tracker.forget_restoring()
        self.tracker.stopped(self._stop())
        if restoring and restoring.focus:
            self.tracker.update(focus=restoring.focus, frame_index=restoring.frame_index)

    async def _load(self, restoring: Snapshot | None) -> None:
        self._ready.clear()
        self.reader.absent, self.reader.followed = DumpReader.LOADING, None
        # cuda-gdb is the slowest part, so it gets its work before anything else runs.
        shown = asyncio.ensure_future(self._show_tables(restoring))
        try:
            await self._open(self.target)
            self._name_debugger(await code.banner(self.mi))
            if not self.tracker.state.failure:
                self.reader.absent, self._unrestored = "", None
        except DebuggerGone:
            pass  # its end is reported as such
        except CommandError as error:
            self._fail(known("target-not-loaded", str(error)))
        self._ready.set()
        await shown
        await self.census()
        self.loading = False
        self.tracker.update()

    def _give_up(self, finding: Finding) -> None:
        if not self.tracker.state.failure:
            self.reader.absent = "Variables need cuda-gdb. Findings says why there is none."
            self._ready.set()
            if self._has_debugger:
                self.tracker.update(failure=finding)

    async def _count(self, moves: int) -> Census:
        def work() -> tuple[Census, list[Finding]]:
            threads = census(self.dump)
            return threads, conclusions(self.dump, threads, os.path.getmtime(self.target.path))

        threads, findings = await asyncio.to_thread(work)
        self.tracker.counted(grouped(threads), tuple(findings))
        return threads

    @contextlib.asynccontextmanager
    async def _turn(self, stopped: bool = False, live: bool = False) -> AsyncIterator[Snapshot]:
        require(self.tracker.state, live=live)
        await self._ready.wait()
        if self.reader.absent:
            raise CommandError("That needs cuda-gdb. Findings says why there is none.")
        async with super()._turn(stopped, live) as state:
            await self.reader.follow(state)
            yield state

    async def _catch_up(self) -> None:
        await super()._catch_up()
        # cuda-gdb numbers its kernels in its own way.
        at, self.reader.followed = self.tracker.state.focus, None
        row = self.dump.seats.get(at.warp_seat) if at else None
        self.tracker.update(focus=self.dump.focus(row, at.lane) if at and row is not None else None)

    async def focus_hardware(
        self, device: int | None = None, sm: int | None = None, warp: int | None = None, lane: int | None = None
    ) -> Focus:
        async with self.tracker.turn:
            now, seat = self.tracker.state.focus or self.tracker.last_focus, list[int]()
            for what, asked in (("device", device), ("SM", sm), ("warp", warp)):
                there = [one[len(seat)] for one in self.dump.seats if list(one[: len(seat)]) == seat]
                seat.append(chosen(what, asked, there, now))
            row = self.dump.seats[seat[0], seat[1], seat[2]]
            return self._focused(self.dump.focus(row, chosen("lane", lane, list(self.dump.lanes_of(row)), now)))

    async def focus_thread(
        self, block: Dim3 | None = None, thread: Dim3 | None = None, kernel: int | None = None
    ) -> Focus:
        async with self.tracker.turn:
            now = self.tracker.state.focus or self.tracker.last_focus
            kernel = kernel if kernel is not None else now.kernel if now else 0
            if block is None and thread is not None and now and now.kernel == kernel:
                block = now.block
            if not (found := self.dump.find(kernel, block, thread)):
                where = f"kernel {kernel}" + f" block {block}" * bool(block) + f" thread {thread}" * bool(thread)
                raise CommandError(f"No {where} is on the GPU in this dump.")
            return self._focused(found)

    async def focus_host(self, thread: int | None = None) -> None:
        await super().focus_host(thread)
        self.reader.followed = None

    async def select_frame(self, level: int) -> None:
        if not self.reader.absent:
            await super().select_frame(level)
            return
        self.tracker.pick_frame = False
        self.tracker.update(frame_index=max(0, min(level, len(await self.frames()) - 1)))

    async def frames(self) -> tuple[Place, ...]:
        return self.reader.frames(self.tracker.state.focus) if self.reader.absent else await super().frames()

    async def warps(self) -> list[Warp]:
        """They are put in the terms of the dump's own kernels."""
        homes, seats = self.dump.homes, self.dump.seats
        listed = (warp for warp in await super().warps() if warp[:3] in seats)
        return [warp._replace(kernel=homes[self.dump.block_of_warp[seats[warp[:3]]]][0]) for warp in listed]

"""Diagnoses each stop of a session once, beside the event loop, and compares one interrupt with the last."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from cudaview.analysis.diagnosis import examined_faults, stages
from cudaview.analysis.hangs.spin import compared
from cudaview.analysis.jobs.launches import with_stack
from cudaview.errors import CommandError
from cudaview.live.survey import Locked
from cudaview.machine.base import Machine
from cudaview.model.census import Progress
from cudaview.model.findings import Diagnosis, Finding
from cudaview.model.line_accesses import LineAccess
from cudaview.model.snapshot import Snapshot
from cudaview.model.state import GpuState
from cudaview.model.stops import Reason
from cudaview.report.excerpts import Excerpts
from cudaview.session.commands.refusals import require
from cudaview.session.state.reader import Reader
from cudaview.session.state.tracker import Tracker
from cudaview.session.threads import in_own_thread


class _Sample(NamedTuple):
    diagnosis: Diagnosis
    running_time: float


class Diagnoser:
    def __init__(self, tracker: Tracker, reader: Reader, machine: Machine, dump_path: str) -> None:
        self._tracker, self._gpu, self._machine, self._dump_path = tracker, reader.gpu, machine, dump_path
        self._python, self._arguments = reader.python, reader.arguments
        self._task: asyncio.Task[Diagnosis] | None = None
        self._moves = -1  # the stop that the task is for
        self.progress: Progress | None = None  # while a long count goes on
        self._sample: _Sample | None = None  # from the last interrupt
        self._first_look: asyncio.Task[None] | None = None  # at the warp that stopped a live program
        self._first_look_at = -1
        tracker.on_fault = self._start_first_look

    def _start_first_look(self) -> None:
        # On a full GPU, any question about all the warps takes a second. So the one that faulted is examined first.
        relax, self._first_look_at = self._tracker.hurry(), self._tracker.moves
        self._first_look = self._tracker.spawn(self._look_at_stopped_warp(self._tracker.moves))
        self._first_look.add_done_callback(lambda _: relax())

    def _locked_at(self, moves: int) -> Locked:
        @contextlib.asynccontextmanager
        async def locked() -> AsyncIterator[Snapshot]:
            async with self._tracker.locked(stopped=True) as state:
                if moves != self._tracker.moves:
                    raise CommandError("The program has moved.")
                yield state

        return locked

    async def accesses(self) -> list[LineAccess]:
        """Gives the loads and stores on the line of the thread in focus, unless its kernel has variables."""
        from cudaview.analysis.values.lines import accesses_on_line

        locked = self._locked_at(self._tracker.moves)
        async with locked() as latest:
            if not (focus := latest.focus) or not latest.stop:
                raise CommandError("The focus is on the host, which has no lanes.")
            symbols = await self._arguments.of(focus)
            state = self._gpu.stopped_warp(replace(latest, stop=replace(latest.stop, focus=focus)), locked)
        if not symbols.why_no_locals:
            return []
        return await in_own_thread(lambda: accesses_on_line(state, focus, symbols.arguments))

    async def _look_at_stopped_warp(self, moves: int) -> None:
        locked = self._locked_at(moves)
        with contextlib.suppress(CommandError):  # the whole diagnosis will say what it can
            async with locked() as latest:  # by now the fault has its line
                state = self._gpu.stopped_warp(latest, locked)
            found = await in_own_thread(lambda: Excerpts(self._machine).added(examined_faults(state), None))
            if moves == self._tracker.moves and not self._has_begun(moves):
                self._tracker.diagnosed(found)

    @property
    def is_at_work(self) -> bool:
        return self._task is not None and not self._task.done()

    def _has_begun(self, moves: int) -> bool:
        return self._task is not None and self._moves == moves

    async def blamed(self) -> None:
        """Waits until the lane that is to blame for a fault is known, or it is known that there is none."""
        if self._first_look and self._first_look_at == self._tracker.moves:
            await asyncio.wait([self._first_look])
            if not self._has_begun(self._tracker.moves):
                return
        whole = asyncio.ensure_future(self.diagnose())
        named = asyncio.ensure_future(self._tracker.until(lambda snapshot: snapshot.suspect))
        try:
            done, _ = await asyncio.wait([whole, named], return_when=asyncio.FIRST_COMPLETED)
            with contextlib.suppress(CommandError):  # the faulting warp is still known
                await asyncio.gather(*done)
        finally:
            whole.cancel()
            named.cancel()

    async def diagnose(self) -> Diagnosis:
        require(self._tracker.state, stopped=True)
        if not self._task or self._moves != self._tracker.moves:
            self.progress = None
            self._moves, self._task = self._tracker.moves, asyncio.create_task(self._diagnose(self._tracker.moves))
            self._task.add_done_callback(lambda done: done.cancelled() or done.exception())  # those who wait hear of it
        return await asyncio.shield(self._task)

    def cancel(self) -> None:
        """Abandons the diagnosis. Its thread ends at its next question."""
        self._moves = -1
        if self._task:
            self._task.cancel()

    def stop(self) -> None:
        """Ends the diagnosis at its next question, with an error for those who wait. It can be asked for again."""
        self._task = self.progress = None

    async def _diagnose(self, moves: int) -> Diagnosis:
        task = asyncio.current_task()

        def note(progress: Progress | None) -> None:
            if task is self._task:
                self.progress = progress

        def check() -> None:
            if not moves == self._moves == self._tracker.moves:
                raise CommandError("The program has moved.")
            if task is not self._task:
                raise CommandError("Counting the threads was stopped.")

        @contextlib.asynccontextmanager
        async def locked() -> AsyncIterator[Snapshot]:
            check()
            async with self._tracker.locked(stopped=True) as state:
                check()
                yield state

        latest, running_time = self._tracker.state, self._tracker.running_time
        work = self._stages(self._gpu.state(latest, locked, note), latest, running_time)
        diagnosis = Diagnosis()
        try:
            while fuller := await in_own_thread(lambda: next(work, None)):
                check()
                diagnosis = await self._with_python(fuller)
                check()
                # An early stage must not take back the lane that the first look has named.
                if diagnosis.census or _names_lanes(diagnosis.findings) or not _names_lanes(self._tracker.conclusions):
                    self._tracker.diagnosed(diagnosis)
        finally:
            note(None)
        return diagnosis

    async def _with_python(self, diagnosis: Diagnosis) -> Diagnosis:
        process = await self._python.process() if diagnosis.faults and diagnosis.census else None
        if not process:
            return diagnosis
        return replace(diagnosis, faults=tuple(with_stack(fault, process) for fault in diagnosis.faults))

    def _stages(self, state: GpuState, latest: Snapshot, running_time: float) -> Iterator[Diagnosis]:
        excerpts = Excerpts(self._machine)
        dump = self._machine.stat(self._dump_path) if self._dump_path else None
        for diagnosis in stages(state):
            if diagnosis.census and latest.stop and latest.stop.reason in (Reason.INTERRUPT, Reason.OTHER):
                before, self._sample = self._sample, _Sample(diagnosis, running_time)
                if before:
                    diagnosis = compared(before.diagnosis, diagnosis, running_time - before.running_time)
                    self._sample = _Sample(diagnosis, running_time)
            yield excerpts.added(diagnosis, dump.modified if dump else None)


def _names_lanes(findings: Iterable[Finding]) -> bool:
    return any(finding.lanes for finding in findings)

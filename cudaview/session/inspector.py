"""The commands of a session that only look."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path

from cudaview.analysis.groups import grouped
from cudaview.analysis.spin import spins
from cudaview.analysis.verdicts import verdicts
from cudaview.errors import CommandError
from cudaview.mi import code, console, data, gpu, memory
from cudaview.mi.census import Surveyor
from cudaview.model.arrays import Array
from cudaview.model.census import Census
from cudaview.model.findings import Finding
from cudaview.model.gpu import Warp, bits
from cudaview.model.program import Place, SourceFile, Variable
from cudaview.model.snapshot import Phase, Snapshot, View
from cudaview.model.stops import Reason
from cudaview.session.connection import Connection
from cudaview.session.refusals import refusal, require
from cudaview.session.suspect import suspect

_LEAST_SAMPLE = 0.2  # seconds of running, below which a wait is no spin


class Inspector(Connection):
    """Commands take turns, and each is followed by a new snapshot. A refusal raises CommandError."""

    _census: tuple[int, asyncio.Task[Census]] | None = None  # with the count of moves that it is good for
    _sample: tuple[Census, float] | None = None  # from the last interrupt, with the running time until then

    @property
    def snapshot(self) -> Snapshot:
        return self.tracker.snapshot

    @property
    def latest(self) -> Snapshot:
        """The phase, stop, focus and breakpoints as they are now. It lacks the parts that have to be fetched."""
        return self.tracker.state

    @property
    def up_to_date(self) -> bool:
        """Whether `snapshot` shows the latest stop and focus."""
        return self.tracker.up_to_date

    @property
    def moves(self) -> int:
        """Grows with each resume and each stop."""
        return self.tracker.moves

    @property
    def conclusions(self) -> list[Finding]:
        """The findings that are about this stop."""
        return self.tracker.conclusions

    @property
    def watches(self) -> list[str]:
        return self.reader.watches

    @property
    def busy(self) -> bool:
        return self.mi.busy

    @property
    def link_lost(self) -> bool:
        return bool(self.machine.lost)

    def note(self, finding: Finding) -> None:
        self.tracker.note(finding)

    def raise_bug(self) -> None:
        self.tracker.raise_bug()

    def listen(self, listener: Callable[[Snapshot], None]) -> Callable[[], None]:
        """Calls the listener with each new snapshot, until the function that it returns is called."""
        self.tracker.listeners.append(listener)
        return lambda: self.tracker.listeners.remove(listener)

    async def until(self, condition: Callable[[Snapshot], object]) -> Snapshot:
        return await self.tracker.until(condition)

    def save_recipe(self, path: Path) -> int:
        """Saves what has been done so far, and gives the number of steps."""
        self.journal.save(path, self.machine, self.target)
        return len(self.journal.steps)

    async def settled(self) -> Snapshot:
        """Waits, for as long as it takes, until the program is not running and its snapshot is whole."""
        return await self.tracker.until(lambda snapshot: snapshot.complete)

    async def loaded(self) -> Snapshot:
        """Waits until cuda-gdb has the target, or has failed."""
        return await self.tracker.until(lambda now: now.complete and (now.failure or not self.loading))

    async def answered(self) -> Snapshot:
        """As `settled`, but the slow parts may still be to come."""
        return await self.tracker.until(lambda snapshot: snapshot.phase not in (Phase.RUNNING, Phase.LOADING))

    @contextlib.asynccontextmanager
    async def _turn(self, stopped: bool = False, live: bool = False) -> AsyncIterator[Snapshot]:
        if self.tracker.state.phase is Phase.FAILED:  # the turn may be held by a command that will never end
            require(self.tracker.state)
        async with self.tracker.turn:
            require(self.tracker.state, stopped, live)
            yield self.tracker.state

    async def evaluate(self, expression: str) -> str:
        async with self._turn():
            return await data.evaluate(self.mi, expression)

    async def lane_values(self, expression: str) -> dict[int, Variable]:
        """An expression in every live lane of the warp in focus."""
        console.refuse_assignment(expression)
        async with self._turn(stopped=True) as state:
            if not (focus := state.focus):
                raise CommandError("The focus is on the host, which has no lanes.")
            shown = self.snapshot.warp if self.tracker.up_to_date else None
            warp = shown or next(
                one for one in await gpu.warps(self.mi, focus.device, focus.sm) if one.slot == focus.warp
            )
            return (await data.lane_values(self.mi, [expression], focus, state.frame_index, bits(warp.valid)))[0]

    async def frames(self) -> tuple[Place, ...]:
        async with self._turn(stopped=True):
            return await code.frames(self.mi)

    async def warps(self) -> list[Warp]:
        """Of every SM."""
        async with self._turn(stopped=True):
            return await gpu.all_warps(self.mi, (await gpu.devices_and_sms(self.mi))[1])

    async def locate_array(self, array: Array) -> Array:
        console.refuse_assignment(array.expression)
        async with self._turn(stopped=True) as state:
            return await memory.located(self.mi, array, bool(state.focus))

    async def read_array(self, array: Array, first: int, count: int) -> bytes:
        async with self._turn(stopped=True):
            return await memory.read(self.mi, array, first, count)

    async def show(self, views: Iterable[View]) -> None:
        """Choose the parts of a snapshot to fetch from now on."""
        async with self.tracker.turn:
            added = set(views) - self.reader.views
            self.reader.views = set(views)
            if added:
                self.tracker.update()

    async def watch(self, expression: str, on: bool = True) -> None:
        console.refuse_assignment(expression)
        async with self._turn() as state:
            if on:
                self.journal.add("watch", expression)
            if on and state.focus:
                self.journal.add("lanes", expression)
            self.reader.watches = [one for one in self.reader.watches if one != expression] + [expression] * on
            self.tracker.update()

    async def expand(self, variable: Variable, on: bool = True) -> None:
        async with self._turn():
            if variable.path:
                (self.reader.opened.add if on else self.reader.opened.discard)(variable.path)
                self.tracker.update()

    async def source(self, path: str) -> SourceFile:
        return await self.reader.sources.get(path)

    async def source_files(self) -> list[str]:
        return await code.source_files(self.mi)

    # Many threads

    async def census(self) -> Census:
        """Counts the threads of this stop, once, and adds their groups and the verdicts to the snapshot."""
        require(self.tracker.state, stopped=True)
        if not self._census or self._census[0] != self.tracker.moves:
            task = asyncio.create_task(self._count(self.tracker.moves))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())  # those who wait will hear of it
            self._census = (self.tracker.moves, task)
        return await asyncio.shield(self._census[1])

    async def _count(self, moves: int) -> Census:
        @contextlib.asynccontextmanager
        async def turn() -> AsyncIterator[Snapshot]:
            async with self._turn(stopped=True) as state:
                if moves != self.tracker.moves:
                    raise CommandError("The program has moved.")
                yield state

        surveyor, fault = Surveyor(self.mi, turn), self.tracker.state.fault
        census = await surveyor.take(bool(fault))
        to_blame = await suspect(surveyor, census, fault)
        async with turn() as state:
            # Where the exception's warp has gone, its absence would look like an early exit.
            judged = () if state.fault and not state.fault.focus else verdicts(census)
            self.tracker.counted(grouped(census), (*judged, *self._spins(census, state)), to_blame)
        return census

    def _spins(self, census: Census, state: Snapshot) -> tuple[Finding, ...]:
        before, ran = self._sample, self.tracker.running_time
        if not state.stop or state.stop.reason not in (Reason.INTERRUPT, Reason.OTHER):
            return ()
        self._sample = (census, ran)
        return spins(before[0], census, ran - before[1]) if before and ran - before[1] >= _LEAST_SAMPLE else ()

    async def thread_values(
        self, expression: str, whole_kernel: bool = False
    ) -> AsyncIterator[tuple[Warp, dict[int, Variable], int]]:
        """Warp by warp, through the block in focus or its kernel. The last item of each is the number of warps."""
        console.refuse_assignment(expression)
        moves, start = self.tracker.moves, self.tracker.state
        if not (focus := start.focus):
            raise refusal(start, stopped=True) or CommandError("The focus is on the host, which has no lanes.")
        warps = [
            one
            for one in await self.warps()
            if one.kernel == focus.kernel and (whole_kernel or one.block == focus.block)
        ]
        for warp in sorted(warps, key=lambda one: (one.block[::-1], (one.thread or ())[::-1])):
            async with self._turn(stopped=True) as state:
                if (moves, focus, start.frame_index) != (self.tracker.moves, state.focus, state.frame_index):
                    raise CommandError("The focus has moved, so the search has ended.")
                seats = {lane: (*warp[:3], lane) for lane in bits(warp.valid)}
                (values,) = await data.values_in(self.mi, [expression], focus, state.frame_index, seats)
            yield warp, values, len(warps)

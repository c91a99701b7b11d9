"""The commands of `session.values`: expressions, watches and memory, in one thread or in many."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.mi import console, data, memory
from cudaview.model import formats
from cudaview.model.arrays import Array
from cudaview.model.gpu import LANES, Dim3, Focus, Warp, bits
from cudaview.model.program import Format, Variable
from cudaview.session.commands.itinerary import Itinerary
from cudaview.session.commands.journal import Journal
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.commands.refusals import refusal
from cudaview.session.state.reader import Reader


class WarpValues(NamedTuple):
    warp: Warp
    values: dict[int, Variable]  # by lane
    warps: int  # how many there are to go through


class Values:
    def __init__(self, lock: DebuggerLock, reader: Reader, journal: Journal) -> None:
        self._lock, self._tracker, self._reader, self._journal = lock, lock.tracker, reader, journal

    @property
    def watches(self) -> list[str]:
        return self._reader.watches

    @property
    def _is_on_device(self) -> bool:
        return bool(self._tracker.state.focus)

    async def evaluate(self, expression: str) -> str:
        async with self._lock.with_debugger() as mi:
            if console.assigns(expression):
                self._reader.forget_threads()
            return await data.evaluate(mi, expression, self._is_on_device)

    async def watch(self, expression: str, on: bool = True) -> None:
        console.refuse_assignment(expression)
        async with self._lock.with_debugger():
            self._reader.watches = [other for other in self.watches if other != expression]
            if on:
                self._reader.watches.append(expression)
                self._journal.watched(expression, in_lanes=self._is_on_device)
            self._tracker.update()

    async def expand(self, variable: Variable, on: bool = True) -> None:
        async with self._lock.with_debugger():
            if variable.path:
                change = self._reader.opened.add if on else self._reader.opened.discard
                change(variable.path)
                self._tracker.update()

    async def next_format(self, variable: Variable) -> Format:
        """Shows a variable, a watch or a register in the next format that suits it, from now on."""
        chosen = formats.following(variable)
        await self.set_format(variable, chosen)
        return chosen

    async def set_format(self, variable: Variable, chosen: Format) -> None:
        """Its parts follow it, unless they have a format of their own."""
        if not variable.expression:
            raise CommandError(f"`{variable.name}` is hidden by another variable of that name.")
        async with self._tracker.in_turn():
            self._reader.formats[variable.expression] = chosen
            self._tracker.update()

    async def assign(self, variable: Variable, value: str) -> str:
        """Sets a variable, a part of one, a watch or a register in the thread in focus. Gives what it then holds."""
        if not variable.expression:
            raise CommandError(f"`{variable.name}` is hidden by another variable of that name.")
        if self._tracker.state.is_dump:
            raise CommandError("A dump cannot be changed. It holds one moment of the program.")
        async with self._lock.with_debugger(stopped=True) as mi:
            try:
                held = await data.assign(mi, variable, value, self._is_on_device)
                self._journal.add("gdb", f"set var {variable.expression} = {value}")
                return held
            finally:
                self._reader.forget_threads()
                self._tracker.update()

    def _device_focus(self) -> Focus:
        state = self._tracker.state
        if not state.focus:
            raise refusal(state, stopped=True) or CommandError("The focus is on the host, which has no lanes.")
        return state.focus

    async def in_lanes(self, expression: str) -> dict[int, Variable]:
        """Evaluates an expression in every live lane of the warp in focus."""
        console.refuse_assignment(expression)
        tracker, itinerary = self._tracker, self._reader.itinerary
        if (
            (at := tracker.state.focus)
            and not tracker.state.frame_index
            and (expression, at.warp_seat) in itinerary.values
        ):
            return itinerary.values.pop((expression, at.warp_seat))
        async with self._lock.with_debugger(stopped=True) as mi:
            focus, level = self._device_focus(), tracker.state.frame_index
            warps = [] if level else self._reader.itinerary.to_read(expression, focus.warp_seat)
            if not warps and tracker.up_to_date and tracker.snapshot.warp:
                warps = [tracker.snapshot.warp]
            elif not warps:
                resident = await self._lock.gpu.warps_on(focus.device, focus.sm, with_lanes=False)
                warps = [warp for warp in resident if warp.slot == focus.warp]
            seats = {
                LANES * n + lane: warp.seat.lane(lane) for n, warp in enumerate(warps) for lane in bits(warp.valid)
            }
            values = await data.lane_values(mi, expression, focus, level, seats)
            own, *ahead = (
                {lane: values[LANES * n + lane] for lane in bits(warp.valid)} for n, warp in enumerate(warps)
            )
            for warp, read in zip(warps[1:], ahead, strict=True):
                self._reader.itinerary.values[expression, warp.seat] = read
            return own

    def will_visit(self, warps: Sequence[Warp]) -> None:
        """Lets `in_lanes` read ahead in these warps, for as long as nothing changes."""
        self._reader.itinerary = Itinerary(warps)

    async def in_threads(self, expression: str, whole_kernel: bool = False) -> AsyncIterator[WarpValues]:
        """Evaluates an expression in the block in focus, or in its kernel, warp by warp."""
        console.refuse_assignment(expression)
        tracker = self._tracker
        moves, focus, level = tracker.moves, self._device_focus(), tracker.state.frame_index
        async with tracker.in_turn(stopped=True):
            of_kernel = [warp for warp in await self._lock.gpu.all_warps() if warp.kernel == focus.kernel]
        warps = [warp for warp in of_kernel if whole_kernel or warp.block == focus.block]
        for warp in sorted(warps, key=lambda warp: (warp.block.in_order, (warp.thread or Dim3(0)).in_order)):
            async with self._lock.with_debugger(stopped=True) as mi:
                if (moves, focus, level) != (tracker.moves, tracker.state.focus, tracker.state.frame_index):
                    raise CommandError("The focus has moved, so the search has ended.")
                seats = {lane: warp.seat.lane(lane) for lane in bits(warp.valid)}
                values = await data.lane_values(mi, expression, focus, level, seats)
            yield WarpValues(warp, values, len(warps))

    async def locate_array(self, array: Array) -> Array:
        console.refuse_assignment(array.expression)
        async with self._lock.with_debugger(stopped=True) as mi:
            return await memory.located(mi, array, self._is_on_device)

    async def read_array(self, array: Array, first: int, count: int) -> bytes:
        async with self._lock.with_debugger(stopped=True) as mi:
            return await memory.read(mi, array, first, count)

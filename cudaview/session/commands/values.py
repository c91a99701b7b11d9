"""The commands of `session.values`: expressions and watches, in one thread or in many.

A read names its `Scope`, which by default is that of the focus, and moves no focus.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.mi import code, console, data
from cudaview.model import formats
from cudaview.model.gpu import LANES, Dim3, Focus, Warp, bits
from cudaview.model.program import Format, Place, Variable
from cudaview.model.snapshot import Scope
from cudaview.session.commands.itinerary import Itinerary
from cudaview.session.commands.journal import Journal
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.commands.refusals import refusal
from cudaview.session.state.gpu_source import OwnGpu
from cudaview.session.state.reader import Reader


class WarpValues(NamedTuple):
    warp: Warp
    values: dict[int, Variable]  # by lane
    warps: int  # how many there are to go through
    threads: dict[int, Dim3]


class Values:
    def __init__(self, lock: DebuggerLock, reader: Reader, journal: Journal, dump: OwnGpu | None) -> None:
        self._dump = dump
        self._lock, self._tracker, self._reader, self._journal = lock, lock.tracker, reader, journal

    @property
    def watches(self) -> list[str]:
        return self._reader.watches

    @property
    def _is_on_device(self) -> bool:
        return bool(self._tracker.state.focus)

    async def frames(self, scope: Scope | None = None) -> tuple[Place, ...]:
        if self._dump and not self._lock.channel.is_open:
            return await self._dump.frames((scope or self._tracker.state).focus)
        async with self._lock.reading(scope) as (mi, _):
            return await code.frames(mi)

    async def evaluate(self, expression: str, scope: Scope | None = None) -> str:
        value = None if console.assigns(expression) else await self._read_ahead(expression, scope)
        if value and not value.error and "{" not in value.value:  # a container takes more questions
            return value.value
        async with self._lock.reading(scope, stopped=False) as (mi, scope):
            if console.assigns(expression):
                self._reader.forget_threads()
            return await data.evaluate(mi, expression, await self._reader.arguments.named_in(expression, scope.focus))

    async def _read_ahead(self, expression: str, scope: Scope | None) -> Variable | None:
        """Gives a value in a warp that a loop is going through, and reads it in the next warps at the same time."""
        itinerary, (at, _, level) = self._reader.itinerary, scope or self._tracker.state.scope
        if not at or level:
            return None
        warps = [] if (expression, at.seat) in itinerary.firsts else itinerary.to_read(expression, at.warp_seat)
        if len(warps) > 1 and at.lane == warps[0].first_lane:
            seats = dict(enumerate(warp.seat.lane(warp.first_lane) for warp in warps))
            async with self._lock.reading(scope) as (mi, _):
                symbols = await self._reader.arguments.needed(expression, at)
                values = await data.lane_values(mi, expression, symbols, at, 0, seats)
            itinerary.firsts |= {(expression, seats[number]): value for number, value in values.items()}
        return itinerary.firsts.pop((expression, at.seat), None)

    async def watch(self, expression: str, on: bool = True) -> None:
        console.refuse_assignment(expression)
        if on:
            formats.asked_for(expression)
        has_lanes = False
        if on and self._is_on_device:
            with contextlib.suppress(CommandError):
                has_lanes = bool(await self.evaluate(expression))
        async with self._tracker.locked() if self._tracker.state.rewind else self._lock.with_debugger():
            self._reader.watches = [other for other in self.watches if other != expression]
            if on:
                self._reader.watches.append(expression)
                self._journal.watched(expression, in_lanes=has_lanes)
            self._tracker.update()

    async def expand(self, variable: Variable, on: bool = True) -> None:
        async with self._tracker.locked():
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
        """Sets a value's format. Its parts follow it, unless they have a format of their own."""
        if not variable.key:
            raise CommandError(f"`{variable.name}` is hidden by another variable of that name.")
        async with self._tracker.locked():
            self._reader.formats[variable.key] = chosen
            self._tracker.update()

    async def assign(self, variable: Variable, value: str) -> str:
        """Sets a variable, a part of one, a watch or a register in the thread in focus. Gives what it then holds."""
        arguments = (each for whole in self._tracker.snapshot.arguments for each in (whole, *(whole.children or ())))
        if variable in arguments or (variable.is_watch and not variable.expression):
            raise CommandError(f"`{variable.name}` cannot be changed.")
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

    def _on_device(self, scope: Scope) -> Focus:
        if not scope.focus:
            refused = refusal(self._tracker.state, stopped=True)
            raise refused or CommandError("The focus is on the host, which has no lanes.")
        return scope.focus

    async def in_lanes(self, expression: str, scope: Scope | None = None) -> dict[int, Variable]:
        """Evaluates an expression in every live lane of a thread's warp."""
        console.refuse_assignment(expression)
        tracker, read_ahead = self._tracker, self._reader.itinerary.values
        at, _, level = scope or tracker.state.scope
        if at and not level and (expression, at.warp_seat) in read_ahead:
            return read_ahead.pop((expression, at.warp_seat))
        async with self._lock.reading(scope) as (mi, scope):
            focus, level, shown = self._on_device(scope), scope.level, tracker.snapshot.warp
            warps = [] if level else self._reader.itinerary.to_read(expression, focus.warp_seat)
            if not warps and tracker.up_to_date and shown and shown.seat == focus.warp_seat:
                warps = [shown]
            elif not warps:
                resident = await self._lock.gpu.warps_on(focus.device, focus.sm, with_lanes=False)
                warps = [warp for warp in resident if warp.slot == focus.warp]
            seats = {
                LANES * n + lane: warp.seat.lane(lane) for n, warp in enumerate(warps) for lane in bits(warp.valid)
            }
            symbols = await self._reader.arguments.needed(expression, focus)
            values = await data.lane_values(mi, expression, symbols, focus, level, seats)
            own, *ahead = (
                {lane: values[LANES * n + lane] for lane in bits(warp.valid)} for n, warp in enumerate(warps)
            )
            for warp, read in zip(warps[1:], ahead, strict=True):
                self._reader.itinerary.values[expression, warp.seat] = read
            return own

    def will_visit(self, warps: Sequence[Warp]) -> None:
        """Lets `in_lanes` read ahead in these warps, for as long as nothing changes."""
        self._reader.itinerary = Itinerary(warps)

    async def in_threads(
        self, expression: str, is_search: bool = False, scope: Scope | None = None
    ) -> AsyncIterator[WarpValues]:
        """Evaluates an expression in a thread's block, warp by warp, or a search's condition in its kernel."""
        console.refuse_assignment(expression)
        tracker, scope = self._tracker, scope or self._tracker.state.scope
        moves, focus = tracker.moves, self._on_device(scope)
        self._journal.add("find" if is_search else "threads", expression)
        expression = f"!!({expression})" if is_search else expression
        async with tracker.locked(stopped=True):
            gpu = self._lock.gpu  # a block lies on one SM
            listed = await (gpu.all_warps() if is_search else gpu.warps_on(focus.device, focus.sm, with_lanes=False))
            kernel = next(each for each in (await gpu.hardware()).kernels if each.id == focus.kernel)
        warps = [warp for warp in listed if warp.kernel == focus.kernel and (is_search or warp.block == focus.block)]
        for warp in sorted(warps, key=lambda warp: (warp.block.in_order, (warp.thread or Dim3(0)).in_order)):
            async with self._lock.reading(scope) as (mi, _):
                if moves != tracker.moves:
                    raise CommandError("The program has moved, so the search has ended.")
                seats = {lane: warp.seat.lane(lane) for lane in bits(warp.valid)}
                symbols = await self._reader.arguments.needed(expression, focus)
                values = await data.lane_values(mi, expression, symbols, focus, scope.level, seats)
            base = warp.base(kernel) or 0
            yield WarpValues(warp, values, len(warps), {lane: kernel.block.coordinate(base + lane) for lane in values})

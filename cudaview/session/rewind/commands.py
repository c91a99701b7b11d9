"""The commands for values, memory and breakpoints, as a rewind carries them out with no cuda-gdb."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudaview.emulator.dataflow import Held
from cudaview.emulator.state import numbers_in
from cudaview.errors import CommandError
from cudaview.mi import console, log_points
from cudaview.mi.arrays import Locator, Storage
from cudaview.model import formats
from cudaview.model.arrays import Array, ArrayRequest
from cudaview.model.frames import own_line
from cudaview.model.gpu import LANES, Focus
from cudaview.model.program import Breakpoint, BreakpointKind, BreakpointRequest, BreakpointState, Place, Variable
from cudaview.model.snapshot import Scope
from cudaview.model.state import Read
from cudaview.session.commands.breakpoints import Breakpoints
from cudaview.session.commands.journal import Journal
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.commands.memory import Memory
from cudaview.session.commands.values import Values, WarpValues
from cudaview.session.debugger.hits import Hit
from cudaview.session.rewind.evaluating import Evaluator
from cudaview.session.rewind.gpu import RewindGpu
from cudaview.session.rewind.state import thread_of
from cudaview.session.state.log import MESSAGE, Log, LogRow
from cudaview.session.threads import Tick, Ticker, in_own_thread


class RewindValues(Values):
    gpu: RewindGpu

    def _focus(self, scope: Scope | None) -> Focus:
        return self._on_device(scope or self._tracker.state.scope)

    async def evaluate(self, expression: str, scope: Scope | None = None) -> str:
        value = formats.formatted((await self._plain(expression, scope))[self._focus(scope).lane], {})
        if value.error:
            raise CommandError(value.value)
        return value.value

    async def _plain(self, expression: str, scope: Scope | None) -> dict[int, Variable]:
        if console.assigns(expression):
            raise CommandError("A rewind cannot be changed. It shows what the block did.")
        return await self.gpu.in_lanes(expression, self._focus(scope))

    async def in_lanes(self, expression: str, scope: Scope | None = None) -> dict[int, Variable]:
        return {lane: formats.formatted(value, {}) for lane, value in (await self._plain(expression, scope)).items()}

    async def assign(self, variable: Variable, value: str) -> str:
        return await self.evaluate(f"{variable.name} = 0")

    async def in_threads(
        self, expression: str, is_search: bool = False, scope: Scope | None = None
    ) -> AsyncIterator[WarpValues]:
        self._journal.add("find" if is_search else "threads", expression)
        now, warps = self.gpu.now, await self.gpu.all_warps()
        for warp in warps:
            at = Scope(now.focus(LANES * warp.slot + warp.first_lane))
            values = await self.in_lanes(f"!!({expression})" if is_search else expression, at)
            yield WarpValues(
                warp, values, len(warps), {lane: now.focus(LANES * warp.slot + lane).thread for lane in values}
            )


class _Locator(Locator):
    def __init__(self, evaluator: Evaluator, gpu: RewindGpu) -> None:
        self._evaluator, self._symbols = evaluator, gpu.symbols

    async def _number(self, expression: str) -> int | str:
        try:
            return int((await in_own_thread(lambda: self._evaluator.value(expression))).numbers[0])
        except (CommandError, ValueError, OverflowError) as error:
            return str(error)

    async def _address(self, storage: Storage) -> int:
        return int(storage.start)

    async def storage(self, expression: str) -> Storage:
        if expression in self._symbols.shared:
            return await super().storage(expression)
        value = await in_own_thread(lambda: self._evaluator.value(self._symbols.wrapped_pointer(expression)))
        whole = "" if value.element else "pointer with no type" if value.space else "number"
        return Storage(
            str(int(value.numbers[0])), f"@{value.space or 'global'} {value.element}", value.sizes, whole=whole
        )


class RewindMemory(Memory):
    gpu: RewindGpu

    async def locate(self, request: ArrayRequest, scope: Scope | None = None) -> Array:
        focus = (scope or self._tracker.state).focus
        locator = _Locator(self.gpu.evaluator([thread_of(focus.seat) if focus else 0]), self.gpu)
        storage = await locator.storage(request.expression)
        if storage.is_extern_shared:
            storage = storage._replace(bytes=self.gpu.captured.shape.dynamic_shared)
        return await locator.array(request, storage)

    async def locate_anywhere(self, request: ArrayRequest) -> Array:
        return await self.locate(request)

    async def read(self, array: Array, offset: int, size: int) -> bytes:
        found = await self.gpu.memory(Read(self.gpu.now.focus(0).seat, array.space, array.address + offset, size))
        if not isinstance(found, bytes):
            raise CommandError(
                f"The rewind does not have all of {array.expression}, {array.type}. Give a smaller shape."
            )
        return found


class Watched(NamedTuple):
    space: str
    address: int
    size: int


class Found(NamedTuple):
    turn: int
    thread: int
    breakpoint: Breakpoint


class RewindBreakpoints(Breakpoints):
    """They are the rewind's own. A log point gives all its rows at once, and a watchpoint works on the GPU's memory."""

    def __init__(self, lock: DebuggerLock, journal: Journal, gpu: RewindGpu, log: Log) -> None:
        super().__init__(lock, journal)
        self._gpu, self._log, self._recording = gpu, log, gpu.flow.recording
        self._watched: dict[int, Watched] = {}

    def _locations(self, location: str) -> tuple[Place, ...]:
        """Gives the first instruction that ran of a line, in each place where that is inlined."""
        module, line = self._gpu.captured.module, re.fullmatch(r"(?:(.*):)?(\d+)", location.strip())
        firsts: dict[object, Place] = {}
        for pc in sorted({turn.pc for turn in self._recording.kinds}):
            chain = module.chain(pc)
            for level, place in enumerate(chain):
                is_line = line and place.line == int(line[2]) and (not line[1] or Place(file=line[1]).is_in(place.file))
                if is_line or location in (f"*{pc:#x}", re.split(r"[<(]", place.function)[0].split(" ")[-1]):
                    firsts.setdefault(tuple(each.file_line for each in chain[level + 1 :]), replace(place, pc=pc))
        return tuple(firsts.values())

    async def insert(self, request: BreakpointRequest, number: int = 0) -> Breakpoint:
        """With a `number`, it takes over one of the live session's."""
        state, locations = self._tracker.state, tuple[Place, ...]()
        is_new, number = not number, number or 1 + max((point.number for point in state.breakpoints), default=0)
        if request.launch and self._gpu.captured.number not in (None, request.launch):
            raise CommandError(f"This is a rewind of launch {self._gpu.captured.number}.")
        if request.kind is BreakpointKind.WATCHPOINT and state.focus:
            evaluator = self._gpu.evaluator([thread_of(state.focus.seat)])
            held = await in_own_thread(lambda: evaluator.held(request.location))
            if held.home not in self._recording.stores:
                raise CommandError("A watchpoint needs an element of global or shared memory, such as y[7].")
            self._watched[number] = Watched(held.home, held.offset, held.size)
        elif not (locations := self._locations(request.location)) or request.kind.watches:
            raise CommandError(
                f"This block never runs {request.location}."
                if not request.kind.watches
                else "A rewind can watch only writes."
            )
        point = Breakpoint(
            number,
            request.location,
            locations[0] if locations else Place(),
            BreakpointState.SET if request.enabled else BreakpointState.DISABLED,
            locations,
            request.condition,
            kind=request.kind,
            message=request.message,
            launch=request.launch,
            logs=request.kind is BreakpointKind.LOG_POINT,
        )
        if point.logs and request.enabled:
            with Ticker(lambda done: None) as tick:
                await in_own_thread(lambda: self._write_rows(point, tick))
        elif point.condition:
            await in_own_thread(lambda: self._gpu.evaluator([0]).value(point.condition))
        self._tracker.set_breakpoint(number, point)
        if is_new:
            self._journal.catch_up(self._tracker.state)
        return point

    def _write_rows(self, point: Breakpoint, tick: Tick) -> None:
        if log_points.printf_parts(point.message):
            raise CommandError("In a rewind, write a log point's values in braces, as in: i is {i}.")
        log, expressions, now = self._log, log_points.expressions_in(point.message), self._gpu.now
        for turn, threads in self._passes(point, range(len(self._recording)), tick):
            evaluator = self._gpu.evaluator(threads := threads[: log.room], turn) if log.room else None
            if not evaluator:
                log.is_cut = True
                break
            columns = [
                [formats.formatted(each, {}) for each in evaluator.variables(written)] for written in expressions
            ]
            for n, thread in enumerate(threads):
                texts = (f"<{column[n].value}>" if column[n].error else column[n].value for column in columns)
                values = dict(zip(expressions, texts, strict=True)) or {MESSAGE: log_points.filled(point.message, {})}
                log.rows.append(LogRow(point, values, now.focus(thread), self._gpu.captured.number))

    def _passes(self, point: Breakpoint, turns: range, tick: Tick) -> Iterator[tuple[int, list[int]]]:
        """Gives the turns at which threads meet a breakpoint and its condition, in the order of `turns`."""
        history, pcs = self._gpu.flow.history, {location.pc for location in point.locations}
        if watched := self._watched.get(point.number):
            candidates = sorted(set(history.stores_near(len(self._recording), watched.space, watched.address)))
        else:
            candidates = history.where(lambda turn, _: turn.pc in pcs).tolist()
        for turn in (turn for turn in candidates[:: turns.step] if turn in turns):
            tick(turn)
            threads = (
                self._storers(turn, watched) if watched else numbers_in(self._recording.turn(turn).issued).tolist()
            )
            if threads and point.condition:
                threads = self._gpu.evaluator(threads, turn + bool(watched)).holds(point.condition)
            if threads:
                yield turn, threads

    def _storers(self, turn: int, watched: Watched) -> list[int]:
        flow = self._gpu.flow
        step = flow.step(Held(turn + 1, 0, *watched, "", 0))
        return [step.thread] if step.turn == turn else []

    def first_among(self, turns: range, thread: int, tick: Tick, also: str = "") -> Found | None:
        """Finds the first hit. It is this thread's if it can be. `also` is one more place to stop at."""
        points = [
            each for each in self._tracker.state.breakpoints if each.state is BreakpointState.SET and not each.logs
        ]
        if also:
            if not (locations := self._locations(also)):
                raise CommandError(f"This block never runs {also}.")
            points.append(Breakpoint(0, also, own_line(locations), BreakpointState.SET, locations))
        found = None
        for point in points:
            for turn, threads in self._passes(point, turns, tick):
                found, turns = (
                    Found(turn, thread if thread in threads else threads[0], point),
                    range(turns.start, turn, turns.step),
                )
                break
        return found

    async def hits(self, wanted: Callable[[Breakpoint], object], tested: bool = True) -> list[Hit]:
        return []  # warps that pass a breakpoint together stop once

    async def deal_with(self, dealt: Sequence[Hit]) -> None:
        pass

    async def delete(self, number: int) -> None:
        self._watched.pop(number, None)
        self._tracker.set_breakpoint(number, None)
        self._journal.catch_up(self._tracker.state)

    async def enable(self, number: int, on: bool) -> None:
        for point in (point for point in self._tracker.state.breakpoints if point.number == number):
            self._tracker.set_breakpoint(
                number, replace(point, state=BreakpointState.SET if on else BreakpointState.DISABLED)
            )

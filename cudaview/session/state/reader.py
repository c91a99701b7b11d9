"""Fills a snapshot for one stop and one focus. Queries go in two waves, each of them one round trip."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from cudaview.analysis.lanes import refined
from cudaview.binary.sass.barriers import lane_mask
from cudaview.binary.sass.operands import parse
from cudaview.binary.signatures import without_comments
from cudaview.errors import CommandError
from cudaview.mi import code, data
from cudaview.mi.questions import Questions
from cudaview.mi.spelling import Symbols
from cudaview.model.formats import formatted, like
from cudaview.model.frames import own_frame, own_line
from cudaview.model.gpu import Focus, Warp, bits
from cudaview.model.numbers import number_in
from cudaview.model.program import Format, ListedInstruction, Place, Variable
from cudaview.model.python_frames import users_frame
from cudaview.model.snapshot import Snapshot, View
from cudaview.session.commands.itinerary import Itinerary
from cudaview.session.debugger.channel import Channel
from cudaview.session.state.arguments import KernelArguments
from cudaview.session.state.changes import Changes
from cudaview.session.state.gpu_source import GpuSource, Hardware, OwnGpu
from cudaview.session.state.python_stack import PythonStacks
from cudaview.session.state.sources import Sources
from cudaview.text import short_name

T = TypeVar("T")
_LONGEST_FUNCTION = 1000  # lines


class Reader:
    """Fetches a snapshot's parts: the GPU from the session's source, and variables from cuda-gdb."""

    def __init__(
        self, gpu: GpuSource, dump: OwnGpu | None, channel: Channel, sources: Sources, python: PythonStacks
    ) -> None:
        # `dump` gives a thread's frames and registers while cuda-gdb cannot.
        self.gpu, self._dump, self._channel, self.sources = gpu, dump, channel, sources
        self.python = python
        self.views: set[View] = set()
        self.watches: list[str] = []
        self.opened: set[tuple[str, str]] = set()
        self.formats: dict[str, Format] = {}  # by expression
        self.changes, self.itinerary = Changes(), Itinerary()
        self.arguments = KernelArguments(gpu, channel)
        self._questions: Questions | None = None  # of the latest refresh
        self._asked_on_device = False
        self._problems: dict[str, str] = {}
        self._last_sm: tuple[int, int] | None = None
        self._opcodes: dict[int, str] = {}
        self._listing: tuple[ListedInstruction, ...] = ()

    def forget_threads(self) -> None:
        self.itinerary = Itinerary()
        self.gpu.forget_threads()

    def forget_code(self) -> None:
        self._opcodes, self._listing = {}, ()
        self.gpu.forget_code()

    async def read(
        self, base: Snapshot, pick_frame: bool, publish: Callable[[Snapshot], None], quick_only: bool = False
    ) -> None:
        """Publishes the snapshot twice: with its quick parts, and whole."""
        if not (self.views or self.watches):
            publish(replace(base, complete=True))
            return
        self._problems = {}
        # Where the faulting warp has exited, cuda-gdb's focus is on some innocent thread.
        thread_is_lost = bool(base.fault) and not (base.focus or base.thread)
        dump = self._dump if thread_is_lost or not self._channel.is_open else None
        now = await self._first_wave(base, dump)
        if pick_frame and not now.error_place and (level := _users_level(now)):
            if not dump:
                await code.select_frame(self._channel.mi, level)
            now = await self._first_wave(replace(base, frame_index=level), dump)

        chains = self._tried("places", self.gpu.chains(_pcs_in(now)), {})
        if View.VARIABLES in self.views and now.focus and not now.variables:
            symbols = await self._tried("variables", self.arguments.of(now.focus), Symbols())
            now = replace(now, arguments=symbols.variables(self.opened), why_no_locals=symbols.why_no_locals)
        values = self._tried("lane_values", self._lane_watches(now, dump), {})
        variables = self._tried("variables", self._variables(now), ())
        # These queue behind the others. The first disassembly takes half a second, and so can marking the SMs.
        slow = None
        if not quick_only:
            slow = asyncio.gather(self._disassembly(now), self._tried("sms", self.gpu.marked_sms(now), now.sms))
        places = {pc: Place(pc) for pc in _pcs_in(now)} | {pc: own_line(chain) for pc, chain in (await chains).items()}
        error_place = now.error_place and places[now.error_place.pc or 0]
        now = replace(now, places=places, error_place=error_place, lane_watches=await values, variables=await variables)
        if View.SOURCE in self.views and now.place and now.place.file:
            now = replace(now, source=await self.sources.get(now.place.file))
            now = replace(now, variables=_as_written(now))
        if not slow or not slow.done():
            publish(self._refined(now))
        if not slow:
            return

        instructions, sms = await slow
        if View.SOURCE in self.views and not (now.source and now.source.lines) and not instructions:
            instructions = await self._instructions(now)
        named = None if dump else await self._tried("named_lanes", self._named_lanes(now), None)
        if View.SOURCE in self.views and not (base.is_dump or base.rewind):
            now = await self._tried("python", self._with_python(now), now)
        publish(self._refined(replace(now, instructions=instructions, sms=sms, named_lanes=named, complete=True)))

    async def _with_python(self, now: Snapshot) -> Snapshot:
        """Adds the Python frames of the host thread in focus. For a thread of the GPU, they are the main thread's."""
        process = await self.python.process()
        if not process:
            return now
        thread = process.main_thread
        if now.thread and not now.focus:
            own_id = await code.kernels_id_of(self._channel.mi, now.thread)
            thread = next((candidate for candidate in process.threads if candidate.id == own_id), None)
        frames = tuple(frame.place for frame in thread.frames) if thread else ()
        return await self._with_python_source(replace(now, python_frames=frames, python_unread=process.unread))

    async def _with_python_source(self, now: Snapshot) -> Snapshot:
        # A script's own line tells more than the machine code of whatever it has called.
        place = users_frame(now.python_frames[::-1])
        if not place or now.focus or View.INSTRUCTIONS in self.views or (now.source and now.source.lines):
            return now
        source = await self.sources.get(place.file)
        return replace(now, python_place=place, source=source) if source.lines else now

    def _tried(self, part: str, query: Awaitable[T], otherwise: T) -> asyncio.Task[T]:
        """Starts a query. One pane's failure leaves the others to be shown."""

        async def answer() -> T:
            try:
                return await query
            except CommandError as error:
                self._problems[part] = str(error)
                return otherwise

        task = asyncio.create_task(answer())
        if isinstance(query, Coroutine):  # if the session closes before it has begun, Python would warn of that
            task.add_done_callback(lambda _: query.close())
        return task

    async def _first_wave(self, base: Snapshot, dump: OwnGpu | None) -> Snapshot:
        if not dump:
            await self.gpu.lead_debugger(base)
        now, (hardware, warps), error_pc = await asyncio.gather(
            self._thread_in_dump(base, dump) if dump else self._thread_in_debugger(base),
            self._tried("sms", self._overview(base), (Hardware(), ())),
            self.gpu.error_pc(base),
        )
        return replace(now, **hardware._asdict(), warps=warps, error_place=Place(error_pc) if error_pc else None)

    async def _thread_in_dump(self, base: Snapshot, dump: OwnGpu) -> Snapshot:
        if self._channel.is_open:
            why = "The faulting thread is not known."
        elif self._channel.is_coming:
            why = "cuda-gdb is still loading the dump, for its variables…"
        elif base.rewind:
            why = "A rewind has only its block."
        else:
            why = "Variables need cuda-gdb. Findings says why there is none."
        self._problems |= {"variables": why, "threads": why}
        registers = await dump.registers(base.focus) if base.focus and View.REGISTERS in self.views else ()
        registers = tuple(replace(register, expression=f"${register.name}") for register in registers)
        now = replace(base, frames=await dump.frames(base.focus))
        in_lanes = await self._own_lanes(dump, base.focus)
        watches = [lanes[base.focus.lane] for lanes in in_lanes if lanes and base.focus]
        return replace(
            now,
            watches=self.changes.marked((_scope(now), "watches"), watches),
            registers=self.changes.marked((_scope(now), "registers"), registers),
        )

    async def _own_lanes(self, dump: OwnGpu, focus: Focus | None) -> list[dict[int, Variable]]:
        return [await dump.in_lanes(written, focus) for written in self.watches] if focus else []

    async def _thread_in_debugger(self, base: Snapshot) -> Snapshot:
        mi, views = self._channel.mi, self.views
        queries: dict[str, Awaitable[Any]] = {"frames": code.frames(mi)}
        questions = self._new_questions(bool(base.focus))
        if View.VARIABLES in views:
            queries["variables"] = data.listed_variables(mi)
        if self.watches:
            queries["watches"] = self._watches(questions, base.focus)
        if View.REGISTERS in views:
            queries["registers"] = data.registers(mi)
        if View.THREADS in views:
            queries["threads"] = code.threads(mi)
        parts = await asyncio.gather(*(self._tried(part, query, ()) for part, query in queries.items()))
        answers: dict[str, Any] = dict(zip(queries, parts, strict=True))
        now = replace(base, **answers)
        watches_now = self.changes.marked((_scope(now), "watches"), now.watches)
        registers = self.changes.marked((_scope(now), "registers"), now.registers)
        return replace(now, watches=watches_now, registers=registers)

    async def _watches(self, questions: Questions, focus: Focus | None) -> Sequence[Variable]:
        symbols = await self.arguments.named_in(", ".join(self.watches), focus)
        return await asyncio.gather(*(data.watch(questions, written, symbols, self.opened) for written in self.watches))

    def _new_questions(self, on_device: bool) -> Questions:
        earlier = self._questions
        is_alike = earlier and earlier.mi is self._channel.mi and on_device == self._asked_on_device
        self._questions = Questions(self._channel.mi, earlier.asked if earlier and is_alike else ())
        self._asked_on_device = on_device
        return self._questions

    async def _variables(self, now: Snapshot) -> tuple[Variable, ...]:
        # The first wave has only listed them.
        if not now.variables or not self._questions:
            return ()
        variables = await data.readable(self._questions, now.variables, self.opened)
        return self.changes.marked((_scope(now), "variables"), variables)

    async def _overview(self, base: Snapshot) -> tuple[Hardware, tuple[Warp, ...]]:
        """All of the hardware, and the warps of the SM that was last in focus."""
        if View.GPU not in self.views:
            return Hardware(), ()
        if base.focus:
            self._last_sm = (base.focus.device, base.focus.sm)
        hardware, warps = await asyncio.gather(self.gpu.hardware(), self._warps_of_last_sm())
        if not warps and hardware.sms:  # the focus is on the host
            self._last_sm = (hardware.sms[0].device, hardware.sms[0].index)
            warps = await self._warps_of_last_sm()
        return hardware, warps

    async def _warps_of_last_sm(self) -> tuple[Warp, ...]:
        return tuple(await self._tried("warps", self.gpu.warps_on(*self._last_sm), ())) if self._last_sm else ()

    async def _lane_watches(self, now: Snapshot, dump: OwnGpu | None) -> dict[str, dict[int, Variable]]:
        if not (now.watches and now.focus and now.warp):
            return {}
        seats = {lane: now.warp.seat.lane(lane) for lane in bits(now.warp.valid)}
        if dump:
            found = await self._own_lanes(dump, now.focus)
        else:
            found = await data.watches_in(self._channel.mi, now.watches, now.focus, now.frame_index, seats)
        scope = (now.focus.kernel, now.focus.block, now.focus.warp, now.frame and now.frame.function)
        return {
            watch.name: {lane: self.changes.marked((scope, lane), [value])[0] for lane, value in values.items()}
            for watch, values in zip(now.watches, found, strict=True)
        }

    async def _named_lanes(self, now: Snapshot) -> int | None:
        pc = now.warp.lanes[now.focus.lane].pc if now.warp and now.focus else None
        operand = lane_mask(parse(self._opcodes.get(pc or 0, "")))
        if not isinstance(operand, str):
            return operand
        mask = number_in(await data.innermost_value(self._channel.mi, f"${operand}"))
        return None if mask is None else int(mask) & 0xFFFFFFFF

    async def _disassembly(self, now: Snapshot) -> tuple[ListedInstruction, ...]:
        """Reads the instruction at each lane's PC, and gives the whole function if that is to be shown."""
        new = sorted(_pcs_in(now) - self._opcodes.keys()) if now.focus or self._dump else []
        wanted = View.INSTRUCTIONS in self.views or (View.SOURCE in self.views and now.frame and not now.frame.line)
        instructions, opcodes = await asyncio.gather(
            self._instructions(now) if wanted else asyncio.sleep(0, ()),
            self._tried("opcodes", self.gpu.opcodes(new), dict.fromkeys(new, "")),
        )
        self._opcodes.update(opcodes)
        return instructions

    async def _instructions(self, now: Snapshot) -> tuple[ListedInstruction, ...]:
        place = now.error_place if now.error_place and now.frame_index == 0 else now.frame
        # A function that another is inlined into may have no PC of its own.
        pc = next((at.pc for at in (place, *reversed(now.frames[: now.frame_index])) if at and at.pc), None)
        if pc is None:
            return ()
        if not any(instruction.place.pc == pc for instruction in self._listing):
            on_host = now.thread and not now.focus
            listing = code.disassemble(self._channel.mi, pc) if on_host else self.gpu.listing(pc)
            self._listing = await self._tried("instructions", listing, ())
        return self._listing

    def _refined(self, now: Snapshot) -> Snapshot:
        warps = tuple(refined(warp, now.kernel(warp.kernel), self._opcodes) for warp in now.warps)
        return self._formatted(replace(now, warps=warps, problems=dict(self._problems)))

    def _formatted(self, now: Snapshot) -> Snapshot:
        def each(variables: Iterable[Variable]) -> tuple[Variable, ...]:
            return tuple(formatted(variable, self.formats) for variable in variables)

        watches = each(now.watches)
        in_lanes = {
            watch.name: {lane: like(watch, value) for lane, value in now.lane_watches[watch.name].items()}
            for watch in watches
            if watch.name in now.lane_watches
        }
        now = replace(now, watches=watches, lane_watches=in_lanes)
        if not self.formats:
            return now
        return replace(now, variables=each(now.variables), arguments=each(now.arguments), registers=each(now.registers))


def _scope(now: Snapshot) -> Hashable:
    """Stays the same from stop to stop, for as long as one thread is in one call."""
    return (now.focus or now.thread, now.frame and now.frame.function, len(now.frames) - now.frame_index)


def _as_written(now: Snapshot) -> tuple[Variable, ...]:
    """Orders a kernel's variables by where its source first names each, since cuda-gdb lists them in no order."""
    if not (now.focus and now.frame and now.frame.line and now.source and now.source.path == now.frame.file):
        return now.variables
    name = re.split(r"[<(]", short_name(now.frame.function))[0].split("::")[-1].split()[-1:]
    lines, line = now.source.lines, min(now.frame.line, len(now.source.lines))
    opening = re.compile(rf"\b{re.escape(''.join(name))}\s*\(")
    first = next(
        (at for at in range(line - 1, max(-1, line - _LONGEST_FUNCTION), -1) if opening.search(lines[at])), None
    )
    if first is None:
        return now.variables
    words = re.findall(r"(?<![\w.])\w+", without_comments("\n".join(lines[first : line + _LONGEST_FUNCTION // 10])))
    order = {word: position for position, word in enumerate(dict.fromkeys(words))}
    return tuple(sorted(now.variables, key=lambda variable: order.get(variable.name, len(order))))


def _users_level(now: Snapshot) -> int:
    if now.stop and now.stop.failed_call and now.stop.place in now.frames:
        return now.frames.index(now.stop.place)
    return own_frame(now.frames)


def _pcs_in(snapshot: Snapshot) -> set[int]:
    pcs = {lane.pc for warp in snapshot.warps for lane in warp.lanes}
    return {pc for pc in (*pcs, snapshot.error_place.pc if snapshot.error_place else None) if pc is not None}

"""The threads and the stacks that an editor sees. A GPU has the thread in focus, and one for each other place."""

from __future__ import annotations

import itertools
import os
import posixpath
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from cudaview.dap.requests import Arguments, Initialize, OfSource, OfThread, handles
from cudaview.dap.wire import Json
from cudaview.errors import CommandError
from cudaview.model.census import Group
from cudaview.model.frames import is_library
from cudaview.model.gpu import Focus
from cudaview.model.program import Place
from cudaview.model.snapshot import Phase, Scope
from cudaview.session.job.job import Job
from cudaview.session.session import Session
from cudaview.text import counted, short_name

T = TypeVar("T")
MOST_PLACES = 20


class Handles(Generic[T]):
    """Numbers for what a client may ask about later. None is used twice, so a stale one names nothing."""

    def __init__(self, noun: str) -> None:
        self._noun, self._numbers = noun, itertools.count(1)
        self.held: dict[int, T] = {}

    def add(self, thing: T) -> int:
        self.held[number := next(self._numbers)] = thing
        return number

    def of(self, thing: T) -> int:
        return next((number for number, held in self.held.items() if held == thing), 0) or self.add(thing)

    def __getitem__(self, number: int) -> T:
        if number not in self.held:
            raise CommandError(f"There is no {self._noun} {number} at this stop.")
        return self.held[number]


class Thread(NamedTuple):
    rank: int
    host: int | None = None  # None on the GPU
    place: int | None = None  # its row among the places. None for the thread in focus


class Frame(NamedTuple):
    rank: int
    scope: Scope


class Threads:
    def __init__(self, job: Job, client: Initialize) -> None:
        self._job, self._client = job, client
        self._threads, self._sources = Handles[Thread]("thread"), Handles[str]("source")
        self.frames = Handles[Frame]("frame")
        self._at_pc: dict[int, Frame] = {}

    def forget(self) -> None:
        self.frames.held.clear()
        self._at_pc.clear()

    def session_of(self, rank: int) -> Session:
        return self._job.session if rank == self._job.focus else self._job.sessions[rank]

    def frame(self, number: int | None = None, pc: int | None = None) -> Frame:
        """By default it is the frame in focus."""
        own = Frame(self._job.focus, self._job.session.latest.scope)
        return self.frames[number] if number is not None else self._at_pc.get(pc or 0, own)

    @property
    def in_focus(self) -> int:
        latest = self._job.session.latest
        return self._threads.of(Thread(self._job.focus, None if latest.focus else latest.thread or 1))

    def other_places(self, rank: int) -> dict[int, tuple[Group, Focus]]:
        """Gives each by its thread's id. They are known once this stop's threads have been counted."""
        latest, found = self.session_of(rank).latest, {}
        for row, group in enumerate((latest.groups or ())[:MOST_PLACES]):
            if group.who and group.cohorts and (first := group.cohorts[0]).base is not None:
                seat = first.first_lane
                thread = group.who.kernel.block.coordinate(first.base + seat.lane)
                focus = Focus(*seat[1:], first.kernel, first.block, thread, seat.process)
                own = latest.focus
                if not own or not any(at.seat == own.warp_seat and at.mask >> own.lane & 1 for at in group.cohorts):
                    found[self._threads.of(Thread(rank, None, row))] = group, focus
        return found

    def _frame_of(self, number: int) -> Frame:
        rank, host, place = self._threads[number]
        if host is not None:
            return Frame(rank, Scope(thread=host))
        focus = self.session_of(rank).latest.focus if place is None else None
        if not (focus := focus or self.other_places(rank).get(number, (None, None))[1]):
            raise CommandError("That thread is not there at this stop.")
        return Frame(rank, Scope(focus))

    async def choose(self, frame: Frame) -> None:
        """Moves the focus, as a step, a change or a command of the console needs."""
        if frame.rank != self._job.focus:
            self._job.choose(frame.rank)
        session, (focus, thread, level) = self._job.session, frame.scope
        if focus and focus != session.latest.focus:
            await session.focus.to_seat(focus.seat)
        elif not focus and (session.latest.focus or thread not in (None, session.latest.thread)):
            await session.focus.to_host(thread)
        if level != session.latest.frame_index:
            await session.focus.to_frame(level)

    async def choose_thread(self, number: int) -> None:
        await self.choose(self._frame_of(number))

    @handles("threads")
    async def listed(self, arguments: Arguments) -> Json:
        names: dict[int, str] = {}
        for rank in [self._job.focus] if self._job.rewinding.session else self._job.sessions:
            session, own = self.session_of(rank), dict[int, str]()
            if focus := session.latest.focus:
                where = f"block {focus.block} thread {focus.thread}"
                own[self._threads.of(Thread(rank))] = f"{'Rewind' if session.latest.rewind else 'GPU'} {where}"
            for number, (group, first) in self.other_places(rank).items():
                many = f"{counted(group.threads, 'GPU thread')} {group.state.value}"
                own[number] = f"{group.place}: {many}, as block {first.block} thread {first.thread}"
            hosts = await session.inspect.host_threads() if session.latest.phase is Phase.STOPPED else ()
            own |= {self._threads.of(Thread(rank, host.id)): f"Host {host.id}: {host.name}" for host in hosts}
            own = own or {self._threads.of(Thread(rank, 1)): session.latest.target}  # for a client to pause
            names |= {number: f"Rank {rank}: " * self._job.has_ranks + name for number, name in own.items()}
        return {"threads": [{"id": number, "name": name} for number, name in names.items()]}

    @handles("stackTrace")
    async def stack(self, arguments: OfThread) -> Json:
        rank, scope = self._frame_of(arguments.thread_id)
        session, frames = self.session_of(rank), []
        places, fault = list(await session.values.frames(scope)), session.latest.fault
        if fault and fault.place.line and scope.focus and fault.focus and fault.focus.seat[:4] == scope.focus.seat[:4]:
            places[:1] = [replace(fault.place, function=fault.place.function or places[0].function)]  # it halts later
        first = arguments.start_frame or 0
        for level, place in list(enumerate(places))[first:][: arguments.levels or None]:
            frame = Frame(rank, scope._replace(level=level))
            shown = {"id": self.frames.add(frame), "name": short_name(place.function) or str(place)}
            if place.pc is not None:
                self._at_pc[place.pc], shown["instructionPointerReference"] = frame, hex(place.pc)
            frames.append({**shown, "line": 0, "column": 0, **self.located(place)})
        return {"stackFrames": frames, "totalFrames": len(places)}

    # Source

    def located(self, place: Place) -> Json:
        """Gives `source`, `line` and `column`, or nothing."""
        if not (place.file and place.line):
            return {}
        source: Json = {"name": posixpath.basename(place.file), "path": place.file}
        if self._job.session.machine.name or not os.path.isfile(place.file):
            source["sourceReference"] = self._sources.of(place.file)
        if is_library(place.file):
            source["presentationHint"] = "deemphasize"
        line = place.line - (not self._client.lines_start_at1)
        return {"source": source, "line": line, "column": int(self._client.columns_start_at1)}

    def location(self, path: str, reference: int, line: int) -> str:
        """An editor's own copy of a file lies elsewhere than that of another machine, so it goes by its name."""
        if reference:
            path = self._sources[reference]
        elif self._job.session.machine.name and path not in self._sources.held.values():
            path = path.replace("\\", "/").rpartition("/")[2]
        return f"{path}:{line + (not self._client.lines_start_at1)}"

    @handles("source")
    async def source(self, arguments: OfSource) -> Json:
        found = await self._job.session.source(self._sources[arguments.source_reference])
        if not found.lines:
            raise CommandError(found.problem or "That file is empty.")
        return {"content": "\n".join(found.lines)}

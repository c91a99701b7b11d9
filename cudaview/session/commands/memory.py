"""The commands of `session.memory`: finds arrays, reads their bytes, and keeps the one that is on show."""

from __future__ import annotations

import asyncio
import contextlib
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cudaview.errors import CommandError, DebuggerGone
from cudaview.machine.base import Machine
from cudaview.machine.processes import may_read
from cudaview.mi import code, console, memory
from cudaview.mi.arrays import Locator
from cudaview.mi.controller import Controller
from cudaview.mi.questions import Questions
from cudaview.mi.spelling import Symbols
from cudaview.model.arrays import LAST_STOP, Array, ArrayRequest
from cudaview.model.snapshot import MAIN_THREAD, Phase, Scope
from cudaview.model.state import Read
from cudaview.session.commands.journal import Journal
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.state.gpu_source import OwnGpu
from cudaview.session.state.reader import Reader

KEPT_UNASKED, KEPT_AT_MOST = 1 << 18, 1 << 26  # bytes of an array, for a comparison with the last stop
_MOST_SHARED = 1 << 19  # bytes, which is more than any SM has
_MOST_KEPT = 4  # arrays
_MOST_AS_TEXT = 1 << 14  # bytes. More go through a file, which is many times quicker.
_OF_A_THREAD = ("shared", "local", "constant", "generic")


class Copy(NamedTuple):
    """An array with the bytes of its whole extent."""

    array: Array
    data: bytes


class Shown(NamedTuple):
    request: ArrayRequest
    array: Array
    function: str  # in which it was named
    moves: int  # the session's count when it was last found


class Memory:
    def __init__(
        self, lock: DebuggerLock, reader: Reader, journal: Journal, machine: Machine, dump: OwnGpu | None
    ) -> None:
        self._lock, self._tracker, self._reader, self._machine, self._dump = lock, lock.tracker, reader, machine, dump
        self._journal = journal
        self.folder = Path()  # from which a reference's path starts
        self.opened: dict[str, Shown] = {}  # by what was asked for. The last is on show.
        self.at_last_stop: dict[str, Copy] = {}  # by expression
        self.copies: list[Copy] = []  # that came in a bundle
        self.references: dict[tuple[str, str], Path] = {}  # and theirs, by the array's name and the reference's

    @property
    def shown(self) -> Shown | None:
        return next(reversed(self.opened.values()), None)

    async def show(self, request: ArrayRequest, is_asked_for: bool = True) -> Array:
        """Finds an array, and makes it the one that is followed from stop to stop."""
        copied = [copy.array for copy in self.copies]
        alike = (each for name, each in self.opened.items() if str(request) in (name, each.request.expression))
        shown = next((each for each in alike if each.array in copied), None)
        array = shown.array if shown else await self.locate(request)
        request = replace(shown.request, against=request.against) if shown else request
        self.opened.pop(str(request), None)
        self.opened[str(request)] = Shown(request, array, await self._function(), self._tracker.moves)
        if is_asked_for:
            self._journal.showed(request)
        return array

    async def follow(self, shown: Shown) -> Array:
        """Finds an array again after a move, since a new launch may have another. Elsewhere it stays as it is."""
        name, moves = str(shown.request), self._tracker.moves
        if shown.moves == moves or self.copies or shown.function != await self._function():
            return shown.array
        with contextlib.suppress(CommandError):
            shown = shown._replace(array=await self.locate(shown.request))
        self.opened[name] = self.opened[name]._replace(array=shown.array, moves=moves)
        return shown.array

    async def _function(self) -> str:
        if not self._lock.channel.is_open:
            return ""
        async with self._lock.reading(None) as (mi, scope):
            return (await code.frames(mi))[scope.level].function

    async def before_resume(self) -> None:
        """Keeps the latest arrays as they are at this stop."""
        if self._tracker.state.phase is Phase.RUNNING:
            return
        self.at_last_stop = {}
        for shown in list(self.opened.values())[-_MOST_KEPT:] if self._tracker.state.phase is Phase.STOPPED else ():
            if shown.array.extent <= (KEPT_AT_MOST if shown.request.against == LAST_STOP else KEPT_UNASKED):
                with contextlib.suppress(CommandError):
                    array = await self.follow(shown)
                    self.at_last_stop[array.expression] = Copy(array, await self.read(array, 0, array.extent))

    # Finding

    async def locate(self, request: ArrayRequest, scope: Scope | None = None) -> Array:
        console.refuse_assignment(str(request))
        async with self._lock.reading(scope) as (mi, scope):
            symbols = await self._reader.arguments.of(scope.focus) if scope.focus else Symbols()
            locator = Locator(Questions(mi), symbols, bool(scope.focus))
            with symbols.explaining():
                storage = await locator.storage(request.expression)
            if storage.is_extern_shared and scope.focus:
                storage = storage._replace(bytes=await self._dynamic_shared_size(mi, scope.focus.device))
            array = await locator.array(request, storage)
            array = array if array.space else replace(array, space=await self._space_of(mi, array.address, scope))
            return await _as_far_as_readable(mi, array) if array.is_open_ended else array

    async def _dynamic_shared_size(self, mi: Controller, device: int) -> int:
        """Gives what the launch has added, from where compiled code reads it, or 0 if that is not known."""
        named = (each.architecture for each in (await self._lock.gpu.hardware()).devices if each.index == device)
        is_blackwell = int(re.sub(r"\D", "", next(named, "")) or 0) >= 100
        with contextlib.suppress(CommandError):
            size = int.from_bytes(await memory.read(mi, "parameter", 0x2AC if is_blackwell else 0x2C, 4), "little")
            return size if size <= _MOST_SHARED else 0
        return 0

    async def locate_anywhere(self, request: ArrayRequest) -> Array:
        """Looks in the frame in focus, and then in those of the host's main thread, innermost first."""
        try:
            return await self.locate(request)
        except CommandError as error:
            if not _lacks_a_symbol(error):
                raise
            missing = error
        with contextlib.suppress(ValueError):  # a dump has no host thread
            async with self._lock.reading(MAIN_THREAD) as (mi, _):
                frames = await code.frames(mi)
            for level in (level for level, frame in enumerate(frames) if frame.line):
                try:
                    return await self.locate(request, MAIN_THREAD._replace(level=level))
                except CommandError as error:
                    if not _lacks_a_symbol(error):
                        raise
        raise missing

    async def _space_of(self, mi: Controller, address: int, scope: Scope) -> str:
        if scope.focus:
            return "global" if await memory.is_global(mi, address) else "generic"
        # The driver reserves a device's addresses in the process too, and a debugger reads zeros there.
        pid = None if self._tracker.state.is_dump else self._tracker.pid
        is_readable = await memory.can_read(mi, "host", address)
        if is_readable and (not pid or await asyncio.to_thread(may_read, self._machine, pid, address)):
            return "host"
        return "global" if await memory.is_global(mi, address) else "host"

    # Reading

    async def read(self, array: Array, offset: int, size: int) -> bytes:
        """Reads bytes from an array's start on. A thread's own memory is that of the one last in focus."""
        address, state = array.address + offset, self._tracker.state
        focus = state.focus or self._tracker.last_focus
        for copy in self.copies:
            is_same = (copy.array.space, copy.array.address) == (array.space, array.address)
            if is_same and offset + size <= len(copy.data):
                return copy.data[offset : offset + size]
        if self._dump and focus and array.space in ("global", "shared"):
            found = await self._dump.memory(Read(focus.seat, array.space, address, size))
            if isinstance(found, bytes):
                return found
        scope = MAIN_THREAD if array.space == "host" and state.focus else None
        if array.space in _OF_A_THREAD and not state.focus:
            if not focus or self._tracker.last_focus_at != self._tracker.moves:
                raise CommandError(
                    f"{array.space.capitalize()} memory is a GPU thread's, and the focus is on the host."
                )
            scope = Scope(focus)
        async with self._lock.reading(scope) as (mi, _):
            if size > _MOST_AS_TEXT and (data := await self._through_a_file(mi, array.space, address, size)):
                return data
            return await memory.read(mi, array.space, address, size)

    async def _through_a_file(self, mi: Controller, space: str, address: int, size: int) -> bytes:
        """Gives nothing if there is no room for it, or whatever else is wrong."""
        path = f"{await asyncio.to_thread(self._machine.scratch)}/memory-{mi.process}"
        try:
            await memory.copy_to_file(mi, space, address, size, path)
            data = await asyncio.to_thread(self._machine.read, path, size)
        except DebuggerGone:
            raise
        except (CommandError, OSError):
            return b""
        return data if len(data) == size else b""


async def _as_far_as_readable(mi: Controller, array: Array) -> Array:
    """Cuts the first page of an array where its memory ends."""
    readable, unreadable, count = 0, array.count + 1, array.count
    while unreadable - readable > 1:
        if await memory.can_read(mi, array.space, array.address + count * array.item_size - 1):
            readable = count
        else:
            unreadable = count
        count = (readable + unreadable) // 2
    return replace(array, shape=(readable,)) if readable else array


def _lacks_a_symbol(error: CommandError) -> bool:
    return bool(re.match(r"No symbol|`\w+` is not there", str(error)))

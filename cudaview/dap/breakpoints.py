"""Keeps a job's breakpoints as an editor wants them. It sends each file's, or each kind's, as a whole."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

from cudaview.dap.requests import OfVariables, SetBreakpoints, SetFilters, Wanted, handles
from cudaview.dap.threads import Handles, Threads
from cudaview.dap.values import Values
from cudaview.dap.wire import Json, Wire
from cudaview.errors import CommandError
from cudaview.model.program import Breakpoint, BreakpointKind, BreakpointRequest, BreakpointState, Place
from cudaview.session.job.job import Job

FILTERS = {"launch": "Every kernel launch", "failed-calls": "Every CUDA call that fails"}
_WATCHES = {"read": BreakpointKind.READ_WATCHPOINT, "readWrite": BreakpointKind.ACCESS_WATCHPOINT}
_WHY_NOT_SET = {
    BreakpointState.PENDING: "It waits for its code to be loaded.",
    BreakpointState.BAD_CONDITION: "Its condition is not valid here.",
}


def _request(location: str, wanted: Wanted, kind: BreakpointKind = BreakpointKind.BREAKPOINT) -> BreakpointRequest:
    if not (count := re.fullmatch(r"(?:(launch +)?([1-9]\d{0,8}))?", (wanted.hit_condition or "").strip())):
        raise CommandError("Write the hit to stop from, as in `5`, or a kernel's launch, as in `launch 3`.")
    number, message = int(count[2] or 1), wanted.log_message or ""
    request = BreakpointRequest(location, BreakpointKind.LOG_POINT if message else kind, wanted.condition or "")
    return replace(request, message=message, launch=number if count[1] else None, ignore=0 if count[1] else number - 1)


class Breakpoints:
    def __init__(self, job: Job, wire: Wire, threads: Threads, values: Values) -> None:
        self._job, self._wire, self._threads, self._values = job, wire, threads, values
        self._wanted: dict[Hashable, list[BreakpointRequest]] = {}  # by file or kind
        self._ids = Handles[Hashable]("breakpoint")  # by identity, since each rank and rewind has its own numbers
        self._told: dict[int, Json] = {}
        self._dropped: list[BreakpointRequest] = []  # in a rewind, so that the program still has them

    def _point(self, request: BreakpointRequest) -> Breakpoint | None:
        points = self._job.session.latest.breakpoints
        return next((each for each in points if each.as_request.identity == request.identity), None)

    def ids_of(self, number: int | None) -> list[int]:
        own = [each.as_request.identity for each in self._job.session.latest.breakpoints if each.number == number]
        return [id for id, identity in self._ids.held.items() if identity in own]

    def _described(self, request: BreakpointRequest, refusal: str = "") -> Json:
        point, id = self._point(request), self._ids.of(request.identity)
        shown: Json = {"id": id, "verified": bool(point and point.state is BreakpointState.SET)}
        if why := refusal or (point and _WHY_NOT_SET.get(point.state)):
            shown["message"] = why
        asked = re.fullmatch(r"(.+):(\d+)", request.location)  # Helix needs a line, even for one that is not set
        place = (
            point.place
            if point and point.place.line
            else Place(file=asked[1], line=int(asked[2]))
            if asked
            else Place()
        )
        located = self._threads.located(place)
        return shown | ({"line": located["line"]} if located else {})

    def tell_of_changes(self) -> None:
        for request in (request for group in self._wanted.values() for request in group if self._point(request)):
            if (now := self._described(request)) != self._told.get(now["id"], now):
                self._wire.event("breakpoint", reason="changed", breakpoint=now)
                self._told[now["id"]] = now

    async def _drop(self, requests: Sequence[BreakpointRequest]) -> None:
        for point in filter(None, map(self._point, requests)):
            await self._job.session.breakpoints.delete(point.number)

    async def _put(self, request: BreakpointRequest) -> Json:
        try:
            if not self._point(request):
                await self._job.session.breakpoints.insert(request)
            shown = self._described(request)
        except CommandError as error:
            shown = self._described(request, str(error))
        self._told[shown["id"]] = shown
        return shown

    async def after_a_rewind(self) -> None:
        """Gives the program what was changed in a rewind, but for watchpoints, which the GPU does not have."""
        async with self._job.mirroring():
            await self._drop(self._dropped)
            self._dropped = []
            for request in (each for group in self._wanted.values() for each in group if not each.kind.watches):
                await self._put(request)

    async def _replace(self, group: Hashable, places: Sequence[tuple[str, Wanted]], watches: bool = False) -> Json:
        requests: list[BreakpointRequest | str] = []
        for location, wanted in places:
            kind = _WATCHES.get(wanted.access_type or "", BreakpointKind.WATCHPOINT)
            try:
                requests.append(_request(location, wanted, kind if watches else BreakpointKind.BREAKPOINT))
            except CommandError as error:
                requests.append(str(error))
        valid = [each for each in requests if isinstance(each, BreakpointRequest)]
        gone = [each for each in self._wanted.pop(group, ()) if each not in valid]
        self._dropped += gone if self._job.rewinding.session else []
        async with self._job.mirroring():
            await self._drop(gone)
            shown = [
                {"verified": False, "message": at} if isinstance(at, str) else await self._put(at) for at in requests
            ]
        self._wanted[group] = valid
        return {"breakpoints": shown}

    @handles("setBreakpoints")
    async def on_lines(self, arguments: SetBreakpoints) -> Json:
        if not (source := arguments.source) or not (source.path or source.source_reference):
            raise CommandError("Breakpoints on lines need a source with a path.")
        where = self._threads.location
        places = [(where(source.path, source.source_reference, at.line), at) for at in arguments.breakpoints or ()]
        return await self._replace(source, places)

    @handles("setFunctionBreakpoints")
    async def on_functions(self, arguments: SetBreakpoints) -> Json:
        return await self._replace("functions", [(each.name, each) for each in arguments.breakpoints or ()])

    @handles("setInstructionBreakpoints")
    async def on_instructions(self, arguments: SetBreakpoints) -> Json:
        try:
            places = [
                (f"*{int(at.instruction_reference, 16) + at.offset:#x}", at) for at in arguments.breakpoints or ()
            ]
        except ValueError:
            raise CommandError("An instruction's reference is its address.") from None
        return await self._replace("instructions", places)

    @handles("dataBreakpointInfo")
    async def may_watch(self, arguments: OfVariables) -> Json:
        expression, frame = arguments.name, self._threads.frame(arguments.frame_id)
        if arguments.variables_reference:
            frame, variable = self._values.named(arguments)
            expression = variable.key
        is_rewind = self._job.session.latest.rewind
        if not expression or (frame.scope.focus and not is_rewind):
            return {"dataId": None, "description": "The GPU has watchpoints only in a rewind. Step back to start one."}
        await self._threads.choose(frame)
        kinds = ["write"] if is_rewind else ["write", *_WATCHES]
        return {"dataId": expression, "description": expression, "accessTypes": kinds}

    @handles("setDataBreakpoints")
    async def on_data(self, arguments: SetBreakpoints) -> Json:
        return await self._replace("data", [(each.data_id, each) for each in arguments.breakpoints or ()], watches=True)

    @handles("setExceptionBreakpoints")
    async def on_events(self, arguments: SetFilters) -> None:
        session = self._job.sessions[self._job.focus]
        async with self._job.mirroring():
            if not session.latest.is_dump and ("launch" in arguments.filters) != session.latest.break_on_launch:
                await session.breakpoints.stop_at_launches("launch" in arguments.filters)
            if (
                not session.latest.is_dump
                and ("failed-calls" in arguments.filters) != session.latest.break_on_failed_calls
            ):
                await session.breakpoints.stop_at_failed_calls("failed-calls" in arguments.filters)

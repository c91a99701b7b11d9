"""Commands that set, change and delete breakpoints."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from cudaview.errors import CommandError
from cudaview.mi import log_points, replies
from cudaview.mi.controller import Controller
from cudaview.mi.spelling import has_names
from cudaview.mi.syntax import quote
from cudaview.model.program import Breakpoint, BreakpointKind, BreakpointRequest, Place

_WATCH_OPTIONS = {
    BreakpointKind.WATCHPOINT: "",
    BreakpointKind.READ_WATCHPOINT: "-r ",
    BreakpointKind.ACCESS_WATCHPOINT: "-a ",
}


async def insert(mi: Controller, request: BreakpointRequest) -> Breakpoint:
    note = log_points.Note(request.message, launch=request.launch)
    log_points.expressions_in(note.message)
    if request.kind.watches:
        added = await _insert_watchpoint(mi, request)
    elif request.kind in (BreakpointKind.CATCHPOINT, BreakpointKind.AUTOSTEP):
        added = await _insert_by_console(mi, request)
    elif _may_need_arguments(request):
        # When the kernel loads, cuda-gdb would switch off a breakpoint whose names it lacks, and run on.
        added = await _insert_in_code(mi, replace(request, condition=""))
        if added.locations and all(place.is_in_host_source for place in added.locations):
            await _set_condition(mi, added.number, request.condition)
            added = await read(mi, added.number)
        else:
            note = note._replace(condition=request.condition)
    else:
        added = await _insert_in_code(mi, request)
    if request.ignore:
        await mi.call(f"-break-after {added.number} {request.ignore}")
    if commands := note.as_commands() or request.commands:
        await _set_commands(mi, added.number, commands)
    return await read(mi, added.number) if request.ignore or commands else added


def _may_need_arguments(request: BreakpointRequest) -> bool:
    is_on_host = Place(file=request.location.rpartition(":")[0]).is_in_host_source or request.thread
    return has_names(request.condition) and not (is_on_host or request.temporary or request.ignore or request.commands)


async def _set_commands(mi: Controller, number: int, commands: Sequence[str]) -> None:
    await mi.call(" ".join([f"-break-commands {number}", *map(quote, commands)]))


async def hand_over_condition(mi: Controller, point: Breakpoint) -> Breakpoint:
    """Leaves a condition to cuda-gdb from now on, which is quicker, if it is valid in every place."""
    if (await mi.send(f"-break-condition {point.number} {quote(point.condition)}")).error:
        return await read(mi, point.number)
    if len((await read(mi, point.number)).locations) < len(point.locations):
        await mi.call(f"-break-condition {point.number}")
    else:
        await _set_commands(mi, point.number, log_points.Note(point.message, launch=point.launch).as_commands())
    return await read(mi, point.number)


async def _insert_by_console(mi: Controller, request: BreakpointRequest) -> Breakpoint:
    # MI has no command for an autostep, nor for most catchpoints.
    verb = "autostep" if request.kind is BreakpointKind.AUTOSTEP else "tcatch" if request.temporary else "catch"
    if "\n" in request.location:
        raise CommandError("A place cannot have more than one line.")
    await mi.text(f"{verb} {request.location}")
    listed = (await mi.call("-break-list"))["BreakpointTable"]["body"]
    number = max(replies.number(row.get("number")) or 0 for row in listed)
    if request.condition:
        await _set_condition(mi, number, request.condition)
    return await enable(mi, number, request.enabled)


async def _insert_in_code(mi: Controller, request: BreakpointRequest) -> Breakpoint:
    # It is always allowed to stay pending, since device code is unknown until its module loads.
    line = re.fullmatch(r"(.+):(\d+)", request.location)
    where = f"--source {quote(line[1])} --line {line[2]} --" if line else f"-- {quote(request.location)}"
    command = "-break-insert -f"
    if not request.enabled:
        command += " -d"
    if request.temporary:
        command += " -t"
    if request.thread:
        command += f" -p {request.thread}"
    plain, conditional = f"{command} {where}", f"{command} -c {quote(request.condition)} {where}"
    if not request.condition:
        return replies.breakpoint((await mi.call(plain))["bkpt"])
    # At a kernel's host stub, -c creates nothing before 13.
    if created := (await mi.call(conditional)).get("bkpt"):
        return replies.breakpoint(created)
    created = (await mi.call(plain))["bkpt"]
    number = int(created["number"])
    if "pending" in created:  # cuda-gdb would disable it, silently, if its condition came late
        await delete(mi, number)
        return replies.breakpoint((await mi.call(conditional))["bkpt"])
    await _set_condition(mi, number, request.condition)
    return await read(mi, number)


async def _insert_watchpoint(mi: Controller, request: BreakpointRequest) -> Breakpoint:
    created = await mi.call(f"-break-watch {_WATCH_OPTIONS[request.kind]}-- {quote(request.location)}")
    number = int(next(iter(created.values()))["number"])  # under a name that depends on its kind
    if request.condition:
        await _set_condition(mi, number, request.condition)
    return await enable(mi, number, request.enabled)


async def _set_condition(mi: Controller, number: int, condition: str) -> None:
    """A breakpoint whose condition is refused is deleted, since it would stop every time."""
    try:
        await mi.call(f"-break-condition --force {number} {quote(condition)}")
    except CommandError:
        await delete(mi, number)
        raise


async def read(mi: Controller, number: int) -> Breakpoint:
    return replies.breakpoint((await mi.call(f"-break-info {number}"))["BreakpointTable"]["body"][0])


async def delete(mi: Controller, number: int) -> None:
    await mi.call(f"-break-delete {number}")


async def enable(mi: Controller, number: int, on: bool) -> Breakpoint:
    await mi.call(f"-break-{'enable' if on else 'disable'} {number}")
    return await read(mi, number)


async def set_break_on_launch(mi: Controller, on: bool) -> None:
    await mi.call(f"-gdb-set cuda break_on_launch {'application' if on else 'none'}")


def hear_of_failed_calls(mi: Controller, on: bool) -> None:
    """Has cuda-gdb stop at a failed CUDA call. 13.2 prints no warning, and a warning has no stack."""
    mi.send(f"-gdb-set cuda api_failures {'stop' if on else 'ignore'}")


async def breaks_on_launch(mi: Controller) -> bool:
    return bool((await mi.send("-gdb-show cuda break_on_launch")).payload.get("value", "none") != "none")

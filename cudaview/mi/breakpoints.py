"""Commands that set, change and delete breakpoints."""

from __future__ import annotations

import re
from dataclasses import replace

from cudaview.errors import CommandError
from cudaview.mi import log_points, replies
from cudaview.mi.controller import Controller
from cudaview.mi.syntax import console, quote
from cudaview.model.program import Breakpoint, BreakpointKind, BreakpointRequest

_WATCH_OPTIONS = {
    BreakpointKind.WATCHPOINT: "",
    BreakpointKind.READ_WATCHPOINT: "-r ",
    BreakpointKind.ACCESS_WATCHPOINT: "-a ",
}


async def insert(mi: Controller, request: BreakpointRequest) -> Breakpoint:
    if request.kind is BreakpointKind.LOG_POINT:
        prints_any_value = not (await mi.send(console('printf "%V", 0'))).error
        commands = log_points.as_commands(log_points.printf_for(request.message, prints_any_value))
        request = replace(request, commands=commands)
    if request.kind.watches:
        added = await _insert_watchpoint(mi, request)
    elif request.kind in (BreakpointKind.CATCHPOINT, BreakpointKind.AUTOSTEP):
        added = await _insert_by_console(mi, request)
    else:
        added = await _insert_in_code(mi, request)
    if request.ignore:
        await mi.call(f"-break-after {added.number} {request.ignore}")
    if request.commands:
        await mi.call(f"-break-commands {added.number} {' '.join(map(quote, request.commands))}")
    return await read(mi, added.number) if request.ignore or request.commands else added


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

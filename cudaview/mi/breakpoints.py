"""Commands that set, change and delete breakpoints."""

from __future__ import annotations

import re

from cudaview.errors import CommandError
from cudaview.mi import replies
from cudaview.mi.controller import Controller
from cudaview.mi.syntax import quote
from cudaview.model.program import Breakpoint


async def insert(mi: Controller, location: str, condition: str = "", enabled: bool = True) -> Breakpoint:
    """Always allowed to stay pending, since device code is unknown until its module loads."""
    line = re.fullmatch(r"(.+):(\d+)", location)
    where = f"--source {quote(line[1])} --line {line[2]}" if line else f"-- {quote(location)}"
    command = "-break-insert -f" + ("" if enabled else " -d")
    # A condition added later makes cuda-gdb disable a pending breakpoint, silently, when the program starts.
    created = await mi.call(f"{command} -c {quote(condition)} {where}" if condition else f"{command} {where}")
    if "bkpt" in created:
        return replies.breakpoint(created["bkpt"])
    # Before 13, -c creates nothing at a kernel's host stub. That breakpoint is not pending, so the late way is safe.
    plain = replies.breakpoint((await mi.call(f"{command} {where}"))["bkpt"])
    try:
        await mi.call(f"-break-condition --force {plain.number} {quote(condition)}")
    except CommandError:
        await delete(mi, plain.number)
        raise
    return await read(mi, plain.number)


async def read(mi: Controller, number: int) -> Breakpoint:
    return replies.breakpoint((await mi.call(f"-break-info {number}"))["BreakpointTable"]["body"][0])


async def delete(mi: Controller, number: int) -> None:
    await mi.call(f"-break-delete {number}")


async def enable(mi: Controller, number: int, on: bool) -> Breakpoint:
    await mi.call(f"-break-{'enable' if on else 'disable'} {number}")
    return await read(mi, number)


async def set_break_on_launch(mi: Controller, on: bool) -> None:
    await mi.call(f"-gdb-set cuda break_on_launch {'application' if on else 'none'}")


async def breaks_on_launch(mi: Controller) -> bool:
    return bool((await mi.send("-gdb-show cuda break_on_launch")).payload.get("value", "none") != "none")

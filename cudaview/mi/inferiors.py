"""Commands for a cuda-gdb that holds several processes. Only one of them ever runs."""

from __future__ import annotations

import re

from cudaview.mi.controller import Controller
from cudaview.mi.syntax import console


async def add(mi: Controller) -> int:
    """Makes room for one more process, and selects that."""
    inferior = int(re.sub(r"\D", "", (await mi.call("-add-inferior"))["inferior"]))
    await select(mi, inferior)
    return inferior


async def let_go(mi: Controller, inferior: int) -> None:
    await mi.call(console(f"detach inferiors {inferior}"))


async def select(mi: Controller, inferior: int) -> None:
    await mi.call(console(f"inferior {inferior}"))

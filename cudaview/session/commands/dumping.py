"""Saves a dump of a stopped program: for its owner only, and whole or not at all."""

from __future__ import annotations

import asyncio

from cudaview.errors import CommandError
from cudaview.machine.base import Machine
from cudaview.mi import control
from cudaview.mi.controller import Controller
from cudaview.report.words import summary


async def save(mi: Controller, machine: Machine, path: str, with_memory: bool, has_kernel: bool) -> None:
    if await asyncio.to_thread(machine.stat, path):
        raise CommandError(f"{path} exists already. Choose another name.")
    # It holds the program's memory, so it is private before the driver writes a byte.
    await asyncio.to_thread(machine.run, ["sh", "-c", 'umask 77 && : >"$0"', path])
    try:
        warning = await control.save_dump(mi, path, with_memory)
        await asyncio.to_thread(
            _require_whole, machine, path, warning if has_kernel else "No kernel is on the GPU. Stop in one first."
        )
    except CommandError:
        await asyncio.to_thread(machine.run, ["rm", "-f", "--", path])
        raise


def _require_whole(machine: Machine, path: str, warning: str) -> None:
    # cuda-gdb reports success whatever has become of a dump.
    from cudaview.guard.dumps import damage_of  # NumPy is slow to import

    if not ((info := machine.stat(path)) and info.size):
        raise CommandError(f"No dump was written. {warning or 'Check the folder, and its free space.'}")
    if damage := [flaw for flaw in damage_of(machine, path) if flaw.id != "dump-compressed"]:
        raise CommandError(f"{summary(damage[0])}, so it was not kept. The disk may be full. {warning}".strip())
    machine.run(["chmod", "600", "--", path])

"""Waits for dumps that are still being written. A launcher can end before its workers have finished theirs."""

from __future__ import annotations

import contextlib
import sys
import time

from cudaview.guard import dumps
from cudaview.machine.base import Machine
from cudaview.model.findings import errors
from cudaview.text import printable

STILL = 3.0  # seconds without growth, after which a writer on another node is taken to have died


def once_whole(machine: Machine, path: str, rank: int | None) -> str:
    """Gives the dump's path, with any rank added to its name, which then keeps it wherever it is copied.

    `catch` and `snap` may both be at it, so the file can get that name at any moment.
    """
    with contextlib.suppress(OSError):
        _wait_for(machine, path)
    if rank is None:
        return path
    named = f"{path}.rank{rank}"
    machine.run(["mv", "-n", "--", path, named])
    return named if machine.stat(named) else path


def _wait_for(machine: Machine, path: str) -> None:
    last_size, last_progress, has_told = -1, 0.0, False
    while damage := errors(dumps.damage_of(machine, path)):
        size = info.size if (info := machine.stat(path)) else 0
        if size != last_size or damage[0].id == "dump-being-written":
            last_size, last_progress = size, time.monotonic()
        elif time.monotonic() - last_progress > STILL:
            return
        if not has_told:
            print(f"cudaview: waiting until {printable(path)} is whole", file=sys.stderr, flush=True)
            has_told = True
        time.sleep(0.25)

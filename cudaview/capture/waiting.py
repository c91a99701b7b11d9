"""Waits for dumps that are still being written. A launcher can end before its workers have finished theirs."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence

from cudaview.guard import dumps
from cudaview.machine.base import Machine
from cudaview.model.findings import errors
from cudaview.text import printable

STILL = 3.0  # seconds without growth, after which a writer on another node is taken to have died


def until_whole(machine: Machine, paths: Sequence[str]) -> None:
    for path in paths:
        _wait_for(machine, path)


def _wait_for(machine: Machine, path: str) -> None:
    last_size, last_progress, has_told = -1, 0.0, False
    while damage := errors(dumps.examine(machine, path).findings):
        size = os.path.getsize(path)
        if size != last_size or damage[0].id == "dump-being-written":
            last_size, last_progress = size, time.monotonic()
        elif time.monotonic() - last_progress > STILL:
            return
        if not has_told:
            print(f"cudaview: waiting until {printable(path)} is whole", file=sys.stderr, flush=True)
            has_told = True
        time.sleep(0.25)

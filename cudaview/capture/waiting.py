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
    """A launcher can end before its workers have finished their dumps."""
    for path in paths:
        size, changed, told = -1, 0.0, False
        while damage := errors(dumps.examine(machine, path).findings):
            if size != (size := os.path.getsize(path)) or damage[0].id == "dump-being-written":
                changed = time.monotonic()
            elif time.monotonic() - changed > STILL:
                break
            if not told:
                print(f"cudaview: waiting until {printable(path)} is whole", file=sys.stderr, flush=True)
                told = True
            time.sleep(0.25)

"""Says, before a job starts, what its dumps would lack and whether they would fit.

Findings are slow to import, and most jobs have none, so each is imported only once it is needed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from cudaview.capture.settings import room_wanted
from cudaview.machine.base import Machine
from cudaview.machine.driver import mps_pipe

if TYPE_CHECKING:
    from cudaview.model.findings import Finding


def before_start(
    machine: Machine, env: Mapping[str, str], folder: str, cuda: tuple[int, ...], memory: bool
) -> Iterator[Finding]:
    if cuda and cuda < (12, 6) and not memory:
        yield _too_thin(cuda)
    wanted, free = room_wanted(machine, memory), machine.free_space(folder)
    if free is not None and free < wanted:
        yield _little_room(folder, free, wanted)
    if mps_pipe(machine, env):
        from cudaview.guard.system import mps_findings

        yield from mps_findings(machine, env)


def _too_thin(cuda: tuple[int, ...]) -> Finding:
    from cudaview.catalogue import known
    from cudaview.model.claims import seen
    from cudaview.model.facts.capture import CaptureAgain, DriverDropsArguments, NextTry

    return known("coredump-too-thin", seen(DriverDropsArguments(cuda)), advice=CaptureAgain(NextTry.KEEP_MEMORY))


def _little_room(folder: str, free: int, wanted: int) -> Finding:
    from cudaview.catalogue import known
    from cudaview.model.claims import seen
    from cudaview.model.facts.capture import CaptureAgain, LittleRoom, NextTry
    from cudaview.model.findings import Severity

    room = LittleRoom(folder, free, wanted)
    return known("coredump-path", seen(room), advice=CaptureAgain(NextTry.LARGER_DISK), severity=Severity.WARNING)

"""Says where a traceback ends, and gives the stacks that a log holds to their processes."""

from __future__ import annotations

from cudaview.model.claims import Claim, likely, seen
from cudaview.model.facts.cuda_errors import Surfaced, WasLaunching
from cudaview.model.hosts import HostProcess
from cudaview.model.logs import Log
from cudaview.model.logs.looks import LoggedStacks, RasReport
from cudaview.model.logs.programs import Traceback
from cudaview.model.python_frames import telling_frames, users_frame


def where_raised(traceback: Traceback, is_late: bool) -> list[Claim]:
    """Says where a traceback ends, and which kernel it was launching. `is_late` is for a kernel's crash."""
    claims = []
    if place := users_frame(traceback.frames):
        innermost = telling_frames(traceback.frames)[-1]
        surfaced = Surfaced(place, None if innermost == place else innermost, is_late)
        claims.append(likely(surfaced) if traceback.is_mixed else seen(surfaced))
    if traceback.launching:
        claims.append(seen(WasLaunching(traceback.launching, is_late)))
    return claims


def processes_in(log: Log) -> list[HostProcess]:
    """Gives what other tools saw of a job that was running, as `snap` would have it."""
    processes = [process for entry in log.of(RasReport)[-1:] for process in entry.record.processes]
    for entry in log.of(LoggedStacks):
        for origin in entry.trail.first if entry.record.crashed is None else ():
            processes.append(HostProcess(origin.host, origin.pid, origin.rank, entry.record.threads, sampled=True))
    return processes

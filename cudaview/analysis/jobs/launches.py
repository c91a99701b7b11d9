"""Ties a fault to the host's stack, as it was when the fault was caught."""

from __future__ import annotations

from dataclasses import replace

from cudaview.model.claims import derived, likely, seen
from cudaview.model.facts import hosts as facts
from cudaview.model.facts.faults import Launched, Raised
from cudaview.model.findings import Finding
from cudaview.model.hosts import HostProcess, SampledThread, Unread, own_frame

_LOW_HALF = 0xFFFFFFFF


def with_stack(finding: Finding, process: HostProcess) -> Finding:
    """Adds the host's line to a fault. It is the launch's only if that blocks, and only in the thread that made it."""
    if not finding.fact(Raised) or finding.surfaced_at or finding.launched_at:
        return finding
    if process.unread:
        told = () if process.unread is Unread.NOT_PYTHON else (seen(facts.NoStackAtDump(process.unread)),)
        return replace(finding, claims=(*finding.claims, *told))
    launched = finding.fact(Launched)
    launcher_id = launched.kernel.host_thread if launched else None
    launcher = _thread_with(process, launcher_id)
    thread = launcher if launcher and own_frame(launcher.frames) else process.main_thread
    frame = own_frame(thread.frames) if thread else None
    if not (thread and frame):
        return finding
    finding = replace(finding, exhibits=(*finding.exhibits, facts.PythonStack(thread.frames, frame, process.rank)))
    if process.blocking and thread is launcher:
        return replace(finding, launched_at=frame.place, claims=(*finding.claims, derived(facts.LaunchedAt(frame))))
    if process.blocking and len(process.threads) == 1:
        return replace(finding, launched_at=frame.place, claims=(*finding.claims, likely(facts.LaunchedAt(frame))))
    advice = finding.advice if process.blocking else (*finding.advice, facts.CatchBlocking())
    claims = (*finding.claims, seen(facts.HostWasAt(frame)))
    return replace(finding, surfaced_at=frame.place, claims=claims, advice=advice)


def _thread_with(process: HostProcess, launcher: int | None) -> SampledThread | None:
    # It is not known whether the driver notes the kernel's id of a thread, or half of its pthread.
    matching = (thread for thread in process.threads if launcher in (thread.id, thread.pthread & _LOW_HALF))
    return next(matching, None) if launcher else None

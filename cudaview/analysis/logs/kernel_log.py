"""Tells which of the kernel's lines are not about the job, by their time, host and process."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.analysis.logs.events import Event, EventRole
from cudaview.model.claims import Claim, derived, likely
from cudaview.model.facts.runs import OfAnotherProcess, OfAnotherTime
from cudaview.model.times import Stamp


def why_apart(event: Event, errors: Sequence[Event], span: Sequence[Stamp]) -> Claim | None:
    """Gives what sets an event apart from a run, which has those errors of its own and that span of time."""
    if not event.is_of_kernel:
        return None
    times = event.trail.times
    if span and times and times[0].outside(span) * times[-1].outside(span) > 0:
        return derived(OfAnotherTime(times[0].outside(span)))
    if any(ours.coincides(theirs) for ours in times for error in errors for theirs in error.trail.times):
        return None
    causes = [error for error in errors if error.role is not EventRole.TEARDOWN] or errors
    ours, theirs = list(event.trail.first), [origin for error in causes for origin in error.trail.first]
    if _differ([_short(origin.host) for origin in ours], [_short(origin.host) for origin in theirs]):
        return likely(OfAnotherProcess(is_on_another_host=True))
    # A fault of the hardware is logged under whichever process was using the GPU.
    if event.role is not EventRole.HARDWARE and _differ([each.pid for each in ours], [each.pid for each in theirs]):
        return likely(OfAnotherProcess(is_on_another_host=False))
    return None


def _short(host: str) -> str:
    """Gives what all the names of a host have in common. An address cannot be held against a name."""
    return "" if host[:1].isdigit() else host.partition(".")[0]


def _differ(ours: Sequence[object], theirs: Sequence[object]) -> bool:
    return bool(theirs) and all((*ours, *theirs)) and set(ours).isdisjoint(theirs)

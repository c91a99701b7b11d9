"""Finds the flight records that an earlier run has left among those of a later one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cudaview.model.hosts import HostProcess
from cudaview.model.times import Stamp

_LONGEST_WAIT = 6 * 3600  # seconds. No rank lags so far behind a collective that the others have finished


def stale(processes: Mapping[str, HostProcess], span: Sequence[Stamp]) -> dict[str, Stamp]:
    """Gives the time of each record that ends before a logged run began, or long before what its peers finished."""
    groups = {name: process.record.groups for name, process in processes.items() if process.record}
    finished: dict[str, float] = {}
    for group in (group for own in groups.values() for group in own):
        times = (call.created for call in group.operations if call.finished and call.number)
        finished[group.name] = max(finished.get(group.name, 0), *times, 0)
    found = {}
    for name, own in groups.items():
        last = Stamp(max((call.created for group in own for call in group.operations), default=0), has_zone=True)
        is_behind = any(finished[group.name] - last.seconds > _LONGEST_WAIT for group in own)
        # A log's first time may be that of the time-out, which comes long after the last collective.
        if last.seconds and (is_behind or (span and last.outside(span) < -_LONGEST_WAIT)):
            found[name] = last
    return found

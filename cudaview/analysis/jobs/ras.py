"""Tells from NCCL's RAS which ranks have launched fewer collectives than the rest, or do not answer."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.analysis.jobs.rules import Testimony, name_of, who
from cudaview.model.claims import likely, seen
from cudaview.model.facts import hosts as facts
from cudaview.model.hosts import HostProcess

_MOST_CLAIMS = 4


def testimony(processes: Sequence[HostProcess], has_stood_still: bool) -> Testimony:
    """A rank that leads in one communicator waits there, whatever it lags behind in."""
    counts = [(process, launched) for process in processes for launched in process.launched]
    behind = [(process, launched) for process, launched in counts if launched.count < launched.most]
    silent = [process for process in processes if process.is_silent]
    if not (behind or silent):
        return Testimony(frozenset())
    claims = [seen(facts.DoesNotAnswer(who([name_of(process)]), process.host, process.pid)) for process in silent]
    claims += [
        seen(facts.HasLaunched(who([name_of(each)]), each.host, each.pid, launched)) for each, launched in behind
    ]
    suspects = silent or [process for process, _ in behind]
    return Testimony(
        {name_of(process) for process, launched in counts if launched.count == launched.most},
        outside={name_of(process) for process, _ in behind if not silent},
        lagging=set(map(name_of, silent)),
        claims=[*claims[:_MOST_CLAIMS], *([] if silent or has_stood_still else [likely(facts.CountsMayMove())])],
        doubt=None,
        advice=(facts.SnapOnHosts(tuple(sorted({process.host for process in suspects}))),),
        unnamed=max((launched.leaders for _, launched in behind), default=0),
    )

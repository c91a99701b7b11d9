"""Findings from the debugger back end's log: where its time went."""

from __future__ import annotations

from collections.abc import Iterator

from cudaview.analysis.logs.events import Event
from cudaview.model.claims import Claim, likely, seen
from cudaview.model.facts import logs as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Log
from cudaview.model.logs.tools import BackendLog

_MANY_FUNCTIONS = 100
_SLOW = 5  # seconds


def events(log: Log) -> Iterator[Event]:
    return (Event(finding, entry.trail) for entry in log.of(BackendLog) for finding in backend_findings(entry.record))


def backend_findings(log: BackendLog) -> Iterator[Finding]:
    loads = log.by_second("functions")
    first_load, last_load = min(loads, default=0), max(loads, default=0)
    claims = [seen(facts.BackendWaited(wait)) for wait in log.waits[:2] if wait.seconds > 0.05 * log.seconds]

    # An error that the work outlived did not stop it.
    outlived = [time for time, _ in log.errors if time < last_load]
    if outlived:
        at_start = max(outlived) <= first_load + max(_SLOW, log.seconds / 10)
        claims.append(seen(facts.BackendErrorsOutlived(len(outlived), at_start)))
    if fatal := [text for time, text in log.errors if time >= last_load]:
        later: tuple[Claim, ...] = (likely(facts.LaterBackendErrors(len(fatal) - 1)),) if len(fatal) > 1 else ()
        yield Finding("backend-error", Severity.WARNING, facts.BackendLoggedError(fatal[0]), claims=later)

    size, timeline = seen(facts.BackendRecords(log.records, log.seconds)), (facts.BackendTimeline(log),)
    functions, suspends, resumes = (sum(log.by_second(work).values()) for work in ("functions", "suspends", "resumes"))
    if functions >= _MANY_FUNCTIONS and last_load - first_load > max(_SLOW, log.seconds / 2):
        lazily = seen(facts.LoadedLazily(functions, suspends, resumes))
        yield Finding(
            "lazy-loading",
            Severity.WARNING,
            facts.StopsForEachFunction(functions),
            claims=(size, lazily, *claims, likely(facts.LazyLoadingIsSlow())),
            advice=(facts.LoadEagerly(),),
            exhibits=timeline,
        )
    else:
        what = facts.BackendLastSaid(log.last)
        yield Finding("backend-log", Severity.NOTE, what, claims=(size, *claims), exhibits=timeline)

"""From the records of logs to findings. Each module reads one family, and causes.py relates what they find."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from cudaview.analysis.logs import (
    asserts,
    backend,
    collectives,
    console,
    cuda_errors,
    dumps,
    endings,
    nccl,
    sanitizer,
    xids,
)
from cudaview.analysis.logs.causes import in_order_of_cause
from cudaview.analysis.logs.events import Event
from cudaview.model.claims import seen
from cudaview.model.facts import logs as facts
from cudaview.model.facts.common import QuotedLines
from cudaview.model.findings import Finding, Severity, worst_first
from cudaview.model.logs import MOST_RECORDS, Entry, Log, TooMany, Unread, combined

NOTHING_RECOGNISED = "nothing-recognised"
_MOST_QUOTED = 10


def diagnose_log(log: Log) -> list[Finding]:
    """Gives the findings of a log, with the likeliest cause first."""
    families = (asserts, sanitizer, dumps, console, xids, cuda_errors, nccl, collectives, endings, backend)
    events = [event for family in families for event in family.events(log)]
    return in_order_of_cause([*events, *_not_understood(log)])


def diagnose_logs(logs: Mapping[str, Log]) -> list[Finding]:
    """Gives the findings of several files by their names, relating those that may be of one job."""
    findings = []
    for names in _by_job({name: log.ranks for name, log in logs.items()}):
        job = Log()
        for name in names:
            job.absorb(logs[name], name)
        findings += diagnose_log(job)
    return list(worst_first(findings))


def _by_job(ranks: Mapping[str, set[int]]) -> list[list[str]]:
    # Two files that both speak for one rank are of different runs. One with no ranks, such as dmesg, fits any.
    jobs: list[list[str]] = [[]]
    taken: set[int] = set()
    for name, own in ranks.items():
        if own & taken:
            jobs.append([])
            taken = set()
        jobs[-1].append(name)
        taken |= own
    return jobs


def nothing_recognised(name: str) -> Finding:
    return Finding(
        NOTHING_RECOGNISED,
        Severity.WARNING,
        facts.NothingRecognised(name),
        claims=(seen(facts.NotKnownToBeClean()),),
        advice=(facts.CatchIt(),),
    )


def _not_understood(log: Log) -> Iterator[Event]:
    by_tool: defaultdict[facts.NotUnderstood, list[Entry[Unread]]] = defaultdict(list)
    for entry in log.of(Unread):
        by_tool[facts.NotUnderstood(entry.record.tool, entry.record.is_partial)].append(entry)
    for what, entries in by_tool.items():
        quoted = QuotedLines("As it stands", tuple(entry.record.text for entry in entries[:_MOST_QUOTED]))
        severity = Severity.NOTE if what.is_partial else Severity.WARNING
        finding = Finding("unrecognised-record", severity, what, exhibits=(quoted,), subject=what.tool)
        yield Event(finding, combined(entry.trail for entry in entries))
    for beyond in log.of(TooMany):
        yield Event(Finding("more-reports", Severity.WARNING, facts.BeyondLimit(MOST_RECORDS)), beyond.trail)

"""From the records of logs to findings. Each module reads one family, and causes.py relates what they find."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from cudaview.analysis.logs import (
    asserts,
    backend,
    collectives,
    console,
    cuda_errors,
    dumps,
    endings,
    exceptions,
    nccl,
    outcomes,
    progress,
    sanitizer,
    setup,
    stacks,
    xids,
)
from cudaview.analysis.logs.causes import finished, folded
from cudaview.analysis.logs.events import Event, EventRole, beside_the_point
from cudaview.analysis.logs.kernel_log import why_apart
from cudaview.model.claims import likely, seen
from cudaview.model.facts import logs as facts
from cudaview.model.facts.common import QuotedLines
from cudaview.model.facts.runs import OfEarlierRun, OfLastRun, WentOn
from cudaview.model.findings import Conclusions, Finding, Severity, errors, worst_first
from cudaview.model.logs import MOST_RECORDS, Entry, Log, TooMany, Unread, combined
from cudaview.model.logs.programs import ProcessEnded
from cudaview.model.outcomes import worst

_FAMILIES = (
    asserts,
    sanitizer,
    dumps,
    console,
    xids,
    cuda_errors,
    nccl,
    collectives,
    exceptions,
    endings,
    progress,
    backend,
)
_MOST_QUOTED = 10
_SLURM_JOB = re.compile(r"(?:^|/)slurm-(\d+)\.(?:out|err)")


def diagnose_run(log: Log) -> Conclusions:
    """Says how a log's last run ended and why, with the likeliest cause first, and then what is beside the point."""
    events = [*(event for family in _FAMILIES for event in family.events(log)), *_not_understood(log)]
    own_errors, span = [event for event in events if event.is_error and not event.is_of_kernel], log.span
    apart = {event: why for event in events if (why := why_apart(event, own_errors, span))}
    survived = {event: likely(WentOn(line)) for event in events if (line := progress.went_on_at(event, log))}
    events = [event for event in events if event not in apart and event not in survived]
    if not any(event.is_error and event.role < EventRole.WAITING for event in events):
        events += islice(exceptions.last_lines(log), 1)
    events = folded(events)
    if events and (first := events[0]).is_error and not first.is_of_kernel:
        outcomes.add_last_words(events, log)
        if first.role is not EventRole.OTHER:
            progress.add_progress(first, log)
        if log.attempt > 1:
            first.add(seen(OfLastRun(log.attempt)))
    switches, attempt = setup.switches_of(log), log.attempt if log.attempt > 1 else None
    findings = [replace(setup.without_what_was_tried(finished(event), switches), attempt=attempt) for event in events]
    findings += [beside_the_point(finished(event), survived[event]) for event in folded([*survived])]
    findings += [finding for run in reversed(log.earlier) for finding in _of_earlier(diagnose_run(run), run.attempt)]
    findings += [beside_the_point(finished(event), why) for event, why in apart.items()]
    outcome = outcomes.outcome_of(events, log)
    processes = [
        *outcomes.processes_of(events, log, outcome),
        *collectives.processes_in(log),
        *stacks.processes_in(log),
    ]
    return Conclusions(worst_first(findings), processes=processes, outcome=outcome)


def _of_earlier(run: Conclusions, attempt: int | None) -> list[Finding]:
    findings = []
    for cause in errors(run.findings)[:1]:
        claims = tuple(claim for claim in cause.claims if not isinstance(claim.fact, OfLastRun | facts.Followed))
        findings.append(beside_the_point(replace(cause, claims=claims, attempt=attempt), seen(OfEarlierRun(attempt))))
    return findings


def jobs_of(logs: Mapping[str, Log]) -> list[Log]:
    """Joins the files that may be of one job. The latest job is last, as far as their times tell."""
    of_kernel = [name for name, log in logs.items() if all(tail.is_kernels for tail in log.tails.values())]
    names = [name for name in logs if name not in of_kernel]
    spans = {name: logs[name].span for name in names}
    if names and all(spans.values()):
        names.sort(key=lambda name: spans[name][0].outside(spans[next(iter(spans))]))
    jobs, taken, last = [Log()], set[int](), ""
    for name in names:
        ranks, numbers = (
            _speakers(logs[name]),
            {match[1] for each in (name, last) if (match := _SLURM_JOB.search(each))},
        )
        # Two files that both speak for one rank are of different runs. One with no ranks fits any.
        if ranks & taken or len(numbers) > 1 or (last and _ends_before(logs[last], logs[name])):
            jobs.append(Log())
            taken = set()
        jobs[-1].absorb(logs[name], name)
        taken, last = taken | ranks, name
    for name in of_kernel:
        jobs[-1].absorb(logs[name], name)
    return jobs


def _speakers(log: Log) -> set[int]:
    """Leaves out the ranks that only a launcher names, since they may have files of their own."""
    return {rank for entry in log.entries if not isinstance(entry.record, ProcessEnded) for rank in entry.trail.ranks}


def _ends_before(one: Log, other: Log) -> bool:
    return bool(one.span and other.span) and other.span[0].outside(one.span) > 0


def diagnose_jobs(jobs: list[Log]) -> Conclusions:
    """Leads with the last job. One that is known to have ended before that began only gets a mention."""
    *others, last = jobs
    ours, theirs = [diagnose_run(job) for job in jobs if not _ends_before(job, last)], []
    for job in reversed(others):
        theirs += _of_earlier(diagnose_run(job), None) if _ends_before(job, last) else []
    return Conclusions(
        worst_first([*(finding for job in ours for finding in job.findings), *theirs]),
        processes=[process for job in ours for process in job.processes],
        outcome=worst(job.outcome for job in ours),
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

"""The one merge: of the dumps, live ranks, logs, records and saved reports of a job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import TypeVar

from msgspec import structs

from cudaview.analysis import groups
from cudaview.analysis.jobs import SUBJECT, story
from cudaview.analysis.jobs.gpus import has_collective_name
from cudaview.analysis.jobs.joining import joined, summed
from cudaview.analysis.jobs.rules import name_of
from cudaview.model.claims import Claim, likely
from cudaview.model.facts import hangs as facts
from cudaview.model.facts.common import QuotedLines, SourceMissing
from cudaview.model.findings import Conclusions, Finding, Severity, worst_first
from cudaview.model.hosts import HostProcess, Unread
from cudaview.model.outcomes import Outcome, worst
from cudaview.model.waits import Role

T = TypeVar("T")


def merged(gpus: Sequence[Conclusions], others: Conclusions, saved: Sequence[Conclusions] = ()) -> Conclusions:
    """Tells one story of a job. `others` is what its logs and records say. Each sequence has the earliest first."""
    if not (gpus or saved or any(process.record or _was_looked_at(process) for process in others.processes)):
        processes = [_one_record(same) for same in _alike(others.processes, _identity)]
        # Logs have their own order of causes.
        return Conclusions(joined((), others.findings), processes=processes, outcome=worst([others.outcome]))
    raw = [*gpus, others]
    news = [_without_what_is_here(report, raw) for report in saved]
    processes = [process for part in (*saved, *raw) for process in part.processes]
    if saved or others.processes:
        processes = [_one_record(same) for same in _alike(filter(_is_evidence, processes), _identity)]
    # Only a GPU's findings have an SM. The rest come from logs, which add to those.
    of_gpus = [[_with_source(found, saved) for found in part.findings if not _is_drawn(found)] for part in gpus]
    of_gpus += [[found for found in part.findings if found.sm is not None] for part in news]
    of_logs = [*others.findings, *(found for part in news for found in part.findings if found.sm is None)]
    if sum(any(process.logged for process in part.processes) for part in (others, *saved)) > 1:
        from cudaview.analysis.logs.collectives import redrawn

        of_logs = redrawn(of_logs, processes)
    parts = [*gpus, *(part for part in news if part.findings)]
    return Conclusions(
        story.told(joined(_of_gpus(of_gpus), of_logs), processes),
        groups.merged([part.groups for part in parts]),
        _waits(role for part in parts for role in part.waits),
        processes,
        worst([*(part.outcome for part in (*saved, *raw)), *map(outcome_of, processes)]),
    )


def _was_looked_at(process: HostProcess) -> bool:
    return bool(process.sampled or process.launched or process.is_silent)


def outcome_of(process: HostProcess) -> Outcome | None:
    if process.gpu and process.gpu.has_faulted:
        return Outcome.DIED
    return Outcome.RUNNING if _was_looked_at(process) and process.unread is not Unread.GONE else None


def _alike(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterable[list[T]]:
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return found.values()


def _is_drawn(finding: Finding) -> bool:
    """Whether a finding follows from the evidence of processes, and so gives way to what all of them show."""
    return finding.subject == SUBJECT or finding.id == "straggler"


def _without_what_is_here(report: Conclusions, raw: Sequence[Conclusions]) -> Conclusions:
    """Leaves out what will be drawn again, and what a report says of files that are here too."""
    ranks: defaultdict[str, set[int]] = defaultdict(set)
    for finding in (finding for part in raw for finding in part.findings):
        ranks[finding.key].update(finding.ranks)

    def is_new(finding: Finding) -> bool:
        if _is_drawn(finding) and any(finding.subject or process.gpu for process in report.processes):
            return False
        return finding.key not in ranks or not ranks[finding.key].issuperset(finding.ranks)

    return replace(report, findings=[*filter(is_new, report.findings)])


def _with_source(finding: Finding, saved: Sequence[Conclusions]) -> Finding:
    """Takes the lines from a saved report of the same finding, where a folder has been moved away from its source."""
    if not (missing := finding.fact(SourceMissing)):
        return finding
    exhibits = (shown for part in saved for same in part.findings if same.key == finding.key for shown in same.exhibits)
    source = next(
        (each for each in exhibits if isinstance(each, QuotedLines) and each.title.startswith(missing.path)), None
    )
    claims = tuple(claim for claim in finding.claims if claim.fact is not missing)
    return replace(finding, claims=claims, exhibits=(source, *finding.exhibits)) if source else finding


def _is_evidence(process: HostProcess) -> bool:
    return bool(_was_looked_at(process) or process.record or process.gpu or process.logged or process.outcome)


def _identity(process: HostProcess) -> Hashable:
    return name_of(process), process.host if process.rank is None else ""


def _one_record(same: Sequence[HostProcess]) -> HostProcess:
    """Joins the latest of each kind of evidence for one process."""
    latest = same[::-1]
    looked_at = next((process for process in latest if process.gpu or process.collective is not None), latest[0])
    logged = next((process for process in latest if process.logged), latest[0])
    told = next((process for process in latest if process.outcome), latest[0])
    asked = next((process for process in latest if process.launched or process.is_silent), latest[0])
    named = (process for process in latest if process.pid or process.threads)
    base = next((process for process in latest if process.sampled), next(named, latest[0]))
    return structs.replace(
        base,
        host=base.host or told.host,
        launched=asked.launched,
        is_silent=asked.is_silent,
        outcome=told.outcome,
        attempt=told.attempt,
        record=max(filter(None, (process.record for process in latest)), key=attrgetter("written"), default=None),
        collective=looked_at.collective,
        gpu=looked_at.gpu,
        logged=logged.logged,
        world=logged.world or base.world,
    )


def _waits(roles: Iterable[Role]) -> list[Role]:
    return [
        replace(same[0], ranks=tuple(sorted({rank for role in same for rank in role.ranks})))
        for same in _alike(roles, lambda role: (role.likeness, role.blocks[0], len(role.blocks) + role.unnamed_blocks))
    ]


def _is_about_the_file(finding: Finding) -> bool:
    return finding.id.startswith("dump-") or finding.id == "link-lost"


def _of_gpus(of_each: Sequence[Sequence[Finding]]) -> Sequence[Finding]:
    """Makes one finding of the equal ones, with the likely first cause first."""
    if len(of_each := [findings for findings in of_each if findings]) < 2:
        return next(iter(of_each), ())
    together = map(summed, _alike((finding for findings in of_each for finding in findings), attrgetter("key")))
    first, *later = worst_first(
        sorted(together, key=lambda one: (_is_about_the_file(one), has_collective_name(one.kernel)))
    )
    if not later or first.severity is not Severity.ERROR or _is_about_the_file(first):
        return [first, *later]
    outside = not has_collective_name(first.kernel)
    explained = [_claiming(first, likely(facts.EarliestError(len(of_each), outside)))]
    for finding in later:
        follows = outside and finding.severity is Severity.ERROR and has_collective_name(finding.kernel)
        explained.append(_claiming(finding, likely(facts.CollectiveLostItsPeer())) if follows else finding)
    return explained


def _claiming(finding: Finding, claim: Claim) -> Finding:
    return replace(finding, claims=(*finding.claims, claim))

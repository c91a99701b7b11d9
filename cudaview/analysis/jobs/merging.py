"""Merges the findings and the evidence of a job's ranks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from msgspec import structs

from cudaview.analysis.jobs import SUBJECT, kernels
from cudaview.analysis.jobs.kernels import has_collective_name
from cudaview.model.claims import Claim, likely, seen
from cudaview.model.facts import hangs as facts
from cudaview.model.facts.hosts import KernelsRun
from cudaview.model.findings import Diagnosis, Finding, Severity, worst_first
from cudaview.model.hosts import HostProcess


def _is_about_the_file(finding: Finding) -> bool:
    return finding.id.startswith("dump-") or finding.id == "link-lost"


def no_exception(diagnosis: Diagnosis) -> Finding:
    """What the GPU was doing, in a dump that holds no fault."""
    running, moved = tuple(kernels.running(diagnosis)), (seen(diagnosis.moved),) if diagnosis.moved else ()
    if inside := kernels.in_collective(diagnosis):
        claims = (*moved, likely(facts.WaitsForAnotherRank()))
        return Finding("waiting-in-collective", Severity.NOTE, inside, claims=claims, kernel=inside.kernel)
    return Finding(
        "no-exception",
        Severity.NOTE,
        facts.NoException(running),
        claims=(*moved, seen(facts.LooksLikeSnapshot())),
        kernel=running[0].name if running else "",
    )


def kernels_run(diagnosis: Diagnosis) -> Finding:
    """The same for a live GPU, on which nothing is wrong as far as can be seen."""
    running, moved = tuple(kernels.running(diagnosis)), (seen(diagnosis.moved),) if diagnosis.moved else ()
    return Finding("kernels-run", Severity.NOTE, KernelsRun(running[0].name), moved, kernel=running[0].name)


def merged(of_each_dump: Sequence[Sequence[Finding]], processes: Sequence[HostProcess]) -> tuple[Finding, ...]:
    """Makes one finding of the equal ones, with the likely first cause first. The dumps come earliest first."""
    alike = defaultdict(list)
    for findings in of_each_dump:
        for finding in findings:
            alike[finding.key].append(finding)
    together = [
        replace(
            same[0],
            count=sum(finding.count for finding in same),
            inputs=tuple(dict.fromkeys(path for finding in same for path in finding.inputs)),
            ranks=tuple(sorted({rank for finding in same for rank in finding.ranks})),
        )
        for same in alike.values()
    ]
    together.sort(key=lambda finding: (_is_about_the_file(finding), has_collective_name(finding.kernel)))
    if straggler := kernels.straggler(processes):
        return (straggler, *worst_first(together))
    return _with_order_explained(worst_first(together), len(of_each_dump))


def _with_order_explained(findings: tuple[Finding, ...], dumps: int) -> tuple[Finding, ...]:
    if len(findings) < 2 or findings[0].severity is not Severity.ERROR or _is_about_the_file(findings[0]):
        return findings
    first, *later = findings
    outside = not has_collective_name(first.kernel)
    explained = [_claiming(first, likely(facts.EarliestError(dumps, outside)))]
    for finding in later:
        follows = outside and finding.severity is Severity.ERROR and has_collective_name(finding.kernel)
        explained.append(_claiming(finding, likely(facts.CollectiveLostItsPeer())) if follows else finding)
    return tuple(explained)


def _claiming(finding: Finding, claim: Claim) -> Finding:
    return replace(finding, claims=(*finding.claims, claim))


def one_for_each_rank(evidence: Sequence[HostProcess]) -> list[HostProcess]:
    """Joins a rank's latest sample, flight record and look at its GPU. The evidence comes earliest first."""
    alike: defaultdict[object, list[HostProcess]] = defaultdict(list)
    for process in evidence:
        if process.sampled or process.record or process.gpu:
            unranked = (process.host, process.pid or (process.gpu and process.gpu.source))
            alike[unranked if process.rank is None else process.rank].insert(0, process)
    return [
        structs.replace(
            next((process for process in same if process.sampled), same[0]),
            record=max(filter(None, (process.record for process in same)), key=attrgetter("written"), default=None),
            gpu=next(filter(None, (process.gpu for process in same)), None),
        )
        for same in alike.values()
    ]


def with_straggler_redrawn(findings: Sequence[Finding], processes: Sequence[HostProcess]) -> Sequence[Finding]:
    """What the GPUs of some nodes showed gives way to what those of all the nodes do."""
    others = [finding for finding in findings if finding.id != "straggler" or finding.subject == SUBJECT]
    return [*filter(None, [kernels.straggler(processes)]), *others]

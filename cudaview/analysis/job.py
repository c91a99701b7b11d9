"""What the dumps of one job say together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cudaview.analysis import ranks
from cudaview.analysis.ranks import has_collective_name
from cudaview.model.claims import Claim, likely, seen
from cudaview.model.facts import hangs as facts
from cudaview.model.facts.hosts import KernelsRun
from cudaview.model.findings import Diagnosis, Finding, Severity, worst_first


def _is_about_the_file(finding: Finding) -> bool:
    return finding.id.startswith("dump-") or finding.id == "link-lost"


def no_exception(diagnosis: Diagnosis) -> Finding:
    """What the GPU was doing, in a dump that holds no fault."""
    running, moved = tuple(ranks.running(diagnosis)), (seen(diagnosis.moved),) if diagnosis.moved else ()
    if inside := ranks.in_collective(diagnosis):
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
    running, moved = tuple(ranks.running(diagnosis)), (seen(diagnosis.moved),) if diagnosis.moved else ()
    return Finding("kernels-run", Severity.NOTE, KernelsRun(running[0].name), moved, kernel=running[0].name)


def merged(of_each_dump: Sequence[Sequence[Finding]], looks: Sequence[ranks.Look]) -> tuple[Finding, ...]:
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
    if straggler := ranks.straggler(looks):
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

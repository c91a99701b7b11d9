"""What the dumps of one job say together."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cudaview.model.claims import Claim, likely, seen
from cudaview.model.facts import hangs as facts
from cudaview.model.findings import Finding, Severity, worst_first
from cudaview.model.gpu import Kernel

_COLLECTIVE = re.compile(r"(?i)nccl|nvshmem|all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|cross_device_reduce")
_FROM_INDUCTOR = re.compile(r"triton_(poi|red|per|tem|for|spl|unk)_")


def _is_collective(kernel: str) -> bool:
    """Inductor names a kernel after the nodes of a graph, even those whose work it does not do."""
    return bool(_COLLECTIVE.search(kernel)) and not _FROM_INDUCTOR.match(kernel)


def _is_about_the_file(finding: Finding) -> bool:
    return finding.id.startswith("dump-") or finding.id == "link-lost"


def no_exception(kernels: Iterable[Kernel]) -> Finding:
    """What the GPU was doing, in a dump that holds no fault."""
    running = tuple(kernel for kernel in kernels if kernel.status == "Active")
    for kernel in running:
        if _is_collective(kernel.name):
            what, claims = facts.InCollective(kernel.name), (likely(facts.WaitsForAnotherRank()),)
            return Finding("waiting-in-collective", Severity.NOTE, what, claims=claims, kernel=kernel.name)
    return Finding(
        "no-exception",
        Severity.NOTE,
        facts.NoException(running),
        claims=(seen(facts.LooksLikeSnapshot()),),
        kernel=running[0].name if running else "",
    )


def merged(of_each_dump: Sequence[Sequence[Finding]]) -> tuple[Finding, ...]:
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
    together.sort(key=lambda finding: (_is_about_the_file(finding), _is_collective(finding.kernel)))
    return _with_order_explained(worst_first(together), len(of_each_dump))


def _with_order_explained(findings: tuple[Finding, ...], dumps: int) -> tuple[Finding, ...]:
    if len(findings) < 2 or findings[0].severity is not Severity.ERROR or _is_about_the_file(findings[0]):
        return findings
    first, *later = findings
    outside = not _is_collective(first.kernel)
    explained = [_claiming(first, likely(facts.EarliestError(dumps, outside)))]
    for finding in later:
        follows = outside and finding.severity is Severity.ERROR and _is_collective(finding.kernel)
        explained.append(_claiming(finding, likely(facts.CollectiveLostItsPeer())) if follows else finding)
    return tuple(explained)


def _claiming(finding: Finding, claim: Claim) -> Finding:
    return replace(finding, claims=(*finding.claims, claim))

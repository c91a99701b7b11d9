"""One report for a whole job, from its dumps and logs, the saved reports of its nodes, and its stacks and records."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cudaview.analysis import groups
from cudaview.analysis.jobs import merging, story
from cudaview.analysis.jobs.joining import joined
from cudaview.model.findings import Finding
from cudaview.model.hosts import HostProcess
from cudaview.report.report import Report


def merged(raw: Report, saved: Sequence[Report], processes: Sequence[HostProcess]) -> Report:
    """Merges saved reports into that of the other inputs.

    `saved` has the earliest first. What one of them says of files that are here too is taken from the files.
    """
    of_raw: defaultdict[str, set[int]] = defaultdict(set)
    for finding in raw.findings:
        of_raw[finding.key].update(finding.ranks)

    def is_new(finding: Finding) -> bool:
        return finding.key not in of_raw or not of_raw[finding.key].issuperset(finding.ranks)

    news = [[finding for finding in report.findings if is_new(finding)] for report in saved]
    findings = raw.findings
    if any(news):
        # Only a GPU's findings have a device and an SM. The rest come from logs, which add to those.
        each = [raw.findings, *news]
        of_gpus = merging.merged([[found for found in some if found.sm is not None] for some in each], ())
        findings = joined(of_gpus, [found for some in each for found in some if found.sm is None])
    if any(process.gpu for report in saved for process in report.processes):
        findings = merging.with_straggler_redrawn(findings, processes)
    threads = groups.merged([raw.groups, *(report.groups for report, new in zip(saved, news, strict=True) if new)])
    return replace(raw, findings=story.told(findings, processes), groups=threads if any(news) else raw.groups)

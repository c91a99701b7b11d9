from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cudaview.model.census import Group
from cudaview.model.findings import Finding, errors
from cudaview.text import numbered, short_name

MOST_GROUPS = 20  # in text; JSON has them all


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]  # the likeliest cause first
    groups: Sequence[Group] = ()
    all_clear: str = ""  # said when there is no finding

    @property
    def status(self) -> int:
        return int(bool(errors(self.findings)))


def times(finding: Finding) -> str:
    return f" ({finding.count:,} times)" * (finding.count > 1)


def sentences(finding: Finding) -> list[str]:
    """What was seen, where, and what is inferred from it."""
    said = (*finding.evidence, _origin(finding), *(f"Inferred: {one}" for one in finding.inferred))
    return [sentence for sentence in said if sentence]


def _origin(finding: Finding) -> str:
    ranks = numbered("rank", finding.ranks) if finding.ranks else ""
    files = ", ".join(finding.inputs[:3]) + f" and {len(finding.inputs) - 3} more" * (len(finding.inputs) > 3)
    return "From " + ", in ".join(filter(None, (ranks, files))) + "." if ranks or files else ""


def group_lines(groups: Sequence[Group]) -> list[str]:
    lines = []
    for group in groups[:MOST_GROUPS]:
        callers = "".join(f" < {caller}" for caller in group.callers or ())
        function = f"  {short_name(group.place.function)}" if group.place.line else ""
        lines.append(f"{group.threads:>9,}  {group.state.value:<8} {group.place}{callers}{function}  {group.who}")
    if rest := groups[MOST_GROUPS:]:
        lines.append(f"{sum(group.threads for group in rest):>9,}  at {len(rest):,} other places")
    return lines

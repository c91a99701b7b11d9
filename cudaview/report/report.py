"""What a command has found, ready to be printed in any form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cudaview.model.census import Group
from cudaview.model.findings import Finding, errors
from cudaview.report.words import Face
from cudaview.text import short_name

MOST_GROUPS = 20  # in text; JSON has them all


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]  # the likeliest cause first
    groups: Sequence[Group] = ()
    all_clear: str = ""  # said when there is no finding
    face: Face = Face.REPORT

    @property
    def status(self) -> int:
        return int(bool(errors(self.findings)))


def group_lines(groups: Sequence[Group]) -> list[str]:
    lines = []
    for group in groups[:MOST_GROUPS]:
        callers = "".join(f" < {caller}" for caller in group.callers or ())
        function = f"  {short_name(group.place.function)}" if group.place.line else ""
        lines.append(f"{group.threads:>9,}  {group.state.value:<8} {group.place}{callers}{function}  {group.who}")
    if rest := groups[MOST_GROUPS:]:
        lines.append(f"{sum(group.threads for group in rest):>9,}  at {len(rest):,} other places")
    return lines

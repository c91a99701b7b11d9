"""Findings: each in full, or a list of their headlines."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.model.findings import Finding
from cudaview.model.snapshot import Snapshot
from cudaview.report.words import Face, summary, worded
from cudaview.text import printable
from cudaview.tui import glyphs
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.requests import (
    Send,
    ShowFinding,
)
from cudaview.tui.rows import Row, wrapped


def _finding_rows(finding: Finding, width: int) -> list[Row]:
    glyph, roles = glyphs.SEVERITIES[finding.severity]
    words = worded(finding, Face.SCREEN)
    first, *rest = wrapped(words.headline, width - 4, "bold") or [[]]
    rows: list[Row] = [[(f" {glyph} ", roles), *first], *([("   ", ""), *row] for row in rest)]
    for sentence in words.body:
        rows += wrapped(sentence, width - 1, "", "   ")
    rows += wrapped(words.fix, width - 1, "accent", "   ")
    for title, lines in words.exhibits:
        rows += [[(f"   {title}", "muted bold")], *([(f"     {line}", "muted")] for line in lines)]
    return rows


def _finding_text(finding: Finding) -> str:
    """As a report words it, for someone who does not have this screen."""
    words = worded(finding)
    lines = [f"{finding.severity.value}: {words.headline} [{finding.id}]", *(f"  {line}" for line in words.body)]
    if words.fix:
        lines.append(f"  Fix: {words.fix}")
    for title, shown in words.exhibits:
        lines += [f"  {title}", *(f"    {line}" for line in shown)]
    return "\n".join(map(printable, lines))


class FindingsPane(Pane):
    label = "Findings"
    has_cursor = False

    def show(self, snapshot: Snapshot) -> None:
        if snapshot.findings[:1] != self.snapshot.findings[:1]:
            self.top = 0
        super().show(snapshot)

    def build(self) -> list[Row]:
        return [row for finding in self.snapshot.findings for row in _finding_rows(finding, self.columns)]

    def text_at_cursor(self) -> str:
        """The finding that is at the top of the pane."""
        rows_so_far = 0
        for finding in self.snapshot.findings:
            rows_so_far += len(_finding_rows(finding, self.columns))
            if rows_so_far > self.top:
                return _finding_text(finding)
        return ""

    def whole_text(self) -> str:
        return "\n\n".join(map(_finding_text, self.snapshot.findings))

    def why_empty(self) -> str:
        return "Faults and warnings are explained here. There are none so far."


class HeadlinesPane(Pane):
    """One row for each finding of a log. After the last comes the first."""

    label = "Log"

    def __init__(self, appearance: Appearance, send: Send, findings: Sequence[Finding]) -> None:
        super().__init__(appearance, send)
        self._findings = findings

    def count(self) -> int:
        return len(self._findings)

    def row(self, index: int) -> Row:
        finding, chosen = self._findings[index], index == self.cursor
        glyph, roles = glyphs.SEVERITIES[finding.severity]
        marker = glyphs.FOCUS if chosen else " "
        return [(marker, "accent"), (f"{glyph} ", roles), (summary(finding), "bold" if chosen else "")]

    def move(self, by: int) -> None:
        if abs(by) == 1:
            by = (self.cursor + by) % self.count() - self.cursor
        super().move(by)

    def moved(self) -> None:
        self.send(ShowFinding(self.cursor))

    def hint(self) -> Row:
        return [("Up and Down choose a finding. Tab goes to the next pane.", "muted")]

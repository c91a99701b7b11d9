from __future__ import annotations

from cudaview.model.findings import Finding
from cudaview.model.snapshot import Snapshot
from cudaview.report.words import Face, worded
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane, Row, wrapped


def finding_rows(finding: Finding, width: int) -> list[Row]:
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


class FindingsPane(Pane):
    label = "Findings"
    has_cursor = False

    def show(self, snapshot: Snapshot) -> None:
        if snapshot.findings[:1] != self.snapshot.findings[:1]:
            self.top = 0
        super().show(snapshot)

    def build(self) -> list[Row]:
        return [row for finding in self.snapshot.findings for row in finding_rows(finding, self.columns)]

    def why_empty(self) -> str:
        return "Faults and warnings are explained here. There are none so far."
